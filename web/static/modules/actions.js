// Every change is a call of the REST API, which a form or a button names:
//   data-api="POST /api/jobs/7/again"   data-body='{}'   data-then="/jobs/{id}"   data-done="Saved"
// A call is fixed when it is asked for, and made once, after those before it.

import { entered, fieldsOf, jsonBody, multipartBody, takeAsDrawn } from "./fields.js";
import { redraw } from "./live.js";
import { refuse, tell } from "./messages.js";
import { handsAtRest, on, visit } from "./page.js";
import { clearProblems, ownProblems, showProblems } from "./problems.js";
import { isUploading, upload } from "./uploads.js";

const PATIENCE_MILLISECONDS = 120_000; // Later calls and links wait meanwhile.

let queue = Promise.resolve();
let unanswered = 0;
let refusals = 0;
let latest = null; // The last call, until the page shows what came of it.

export const isBusy = () => latest !== null;

// Whether the calls made so far all went through.
export async function answered() {
  const before = refusals;
  await queue;
  return refusals === before;
}

// A refusal keeps the user on the page that it is about.
export async function leave(url) {
  visit.isEnding = true;
  if (await answered()) location.assign(url);
  else visit.isEnding = false;
}

function describe(source, ids) {
  const { api, body: fixed, then, done } = source.dataset;
  const [method, url] = api.split(" ");
  const form = source instanceof HTMLFormElement ? source : null;
  const request = { method, body: fixed, keepalive: !form };
  if (form) request.body = form.enctype === "multipart/form-data" ? multipartBody(form) : JSON.stringify(jsonBody(form));
  if (ids) request.body = JSON.stringify({ ...JSON.parse(fixed ?? "{}"), ids });
  if (typeof request.body === "string") request.headers = { "Content-Type": "application/json" };
  const label = (form?.querySelector("button:not([type=button])") ?? source).textContent.trim();
  const name = ids ? `${label} ${ids.length > 3 ? `${ids.length} findings` : `#${ids.join(", #")}`}` : label;
  const values = form ? fieldsOf(form).map((field) => [field, entered(field)]) : [];
  return { url, request, form, values, name, then, done, signature: `${api} ${request.body}` };
}

// "done", "refused", "conflict" or "unanswered".
async function send({ url, request, form, values, name, then, done }) {
  if (form) clearProblems(form);
  const problems = form ? await ownProblems(form) : [];
  if (problems.length) return showProblems(form, problems), "refused";
  const sent = request.body instanceof FormData
    ? upload(url, request, form.querySelector("progress"), PATIENCE_MILLISECONDS)
    : fetch(url, { ...request, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  const response = await sent.catch(() => null);
  const answer = (await response?.json().catch(() => null)) ?? {};
  if (!response?.ok && !answer.detail) {
    refuse(`No answer to “${name}”. See whether it was done before you try again.`);
    return "unanswered";
  }
  if (!response.ok) {
    showProblems(form, Array.isArray(answer.detail) ? answer.detail : [{ advice: answer.detail }], request.body);
    return response.status === 409 ? "conflict" : "refused";
  }
  for (const [field, value] of values) takeAsDrawn(field, value);
  if (done || answer.undo) tell(done ?? answer.summary, answer.undo);
  if (then) await handsAtRest().then(() => location.assign(then.replace("{id}", answer.id)));
  return "done";
}

// `ids` are the findings that a button acts on. Gives what `send` gave, if the call was made.
export async function act(source, ids) {
  const call = describe(source, ids);
  if (call.signature === latest?.signature) return;
  if (visit.isEnding) return refuse(`“${call.name}” was not done, because another page was loading.`);
  if (source.dataset.confirm && !confirm(source.dataset.confirm)) return;
  latest = call;
  visit.isEnding = Boolean(call.then);
  count(1);
  queue = queue.then(async () => {
    const outcome = await send(call);
    if (outcome !== "done") refusals++;
    return outcome;
  });
  const outcome = await queue;
  count(-1);
  if (call.then && outcome === "done") return outcome;
  if (call.then) visit.isEnding = false;
  if (outcome === "done") await redraw();
  // The user has now been told what others did, so the next try may replace that.
  if (outcome === "conflict") await redraw(call.form);
  if (latest === call) latest = null;
  return outcome;
}

function count(change) {
  unanswered += change;
  document.body.classList.toggle("waiting", unanswered > 0);
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  act(form);
});
on("click", "button[data-api]:not(.bulk *)", (button) => act(button));
// A button may be gone by the second half of a double click, which would land on a link beneath.
let onButton = false;
document.addEventListener("click", (event) => {
  if (event.detail > 1 && onButton) event.preventDefault();
  else onButton = event.target.matches("button[data-api]");
}, true);
// Browsers would send the form.
on("keydown", "[type=checkbox], [data-narrows]", (_, event) => event.key === "Enter" && event.preventDefault());

// Links wait for the calls before them. Those with data-step are trail.js's.
export const opensHere = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
on("click", 'a:is([href^="/"], [href^="?"]):not([download], [data-step])', (link, event) => {
  if (!opensHere(event) || event.defaultPrevented) return;
  visit.isEnding = true;
  if (!unanswered) return;
  event.preventDefault();
  leave(link.href);
});

// The call under way arrives even so, unless it is an upload, but those behind it would be lost.
addEventListener("beforeunload", (event) => (unanswered > 1 || isUploading()) && event.preventDefault());

// The user has stopped the loading.
window.navigation?.addEventListener("navigateerror", () => ([visit.isEnding, latest] = [false, null]));
