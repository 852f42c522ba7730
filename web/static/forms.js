// Every change goes through the REST API. A form or button names its call:
//   data-api="PATCH /api/findings/7"   data-body='{"state": "ignored"}'   data-then="/jobs/{id}"
// A field's name is its path in the JSON body; "[]" marks a list.

import { all, on, redraw, toast } from "./page.js";

const pathOf = (field) => field.name.replace("[]", "");

function valueOf(field) {
  if (field.type === "checkbox" && !field.name.endsWith("[]")) return field.checked;
  if (field.value === "") return "nullable" in field.dataset ? null : undefined;
  const isNumber = field.type === "number" || "number" in field.dataset;
  // A seed may have more digits than a JavaScript number holds.
  if (isNumber && JSON.rawJSON && /^[1-9]\d*$/.test(field.value)) return JSON.rawJSON(field.value);
  return isNumber ? Number(field.value) : field.value;
}

const isUntouched = (field) => field.selectedOptions?.[0].defaultSelected ?? field.value === field.defaultValue;

function jsonBody(form, body) {
  for (const field of form.elements) {
    // Sending only what was changed leaves alone what others changed meanwhile.
    if ("changesOnly" in form.dataset && isUntouched(field)) continue;
    if (!field.name) continue;
    const path = pathOf(field).split(".");
    const last = path.pop();
    const parent = path.reduce((object, key) => (object[key] ??= {}), body);
    if (!field.name.endsWith("[]")) parent[last] = valueOf(field);
    else (parent[last] ??= []).push(...(field.checked ? [valueOf(field)] : []));
  }
  return body;
}

// Pasted text travels as a file, so that the server reads it exactly as typed.
function multipartBody(form) {
  const body = new FormData();
  for (const [name, value] of new FormData(form)) {
    if (value instanceof File ? !value.name : !value.trim()) continue;
    const pasted = typeof value === "string" && form.querySelector(`textarea[name="${name}"]`);
    body.append(name, pasted ? new File([value], "pasted program") : value);
  }
  return body;
}

function showProblems(form, detail, sent) {
  const problems = Array.isArray(detail) ? detail : [{ loc: [], msg: detail }];
  const fields = [...(form?.elements ?? [])].filter((field) => field.name);
  for (const { loc, msg } of problems) {
    const path = `${loc.slice(1).join(".")}.`;
    const field = fields.find((field) => path.startsWith(`${pathOf(field)}.`));
    const place = field?.closest(".field")?.querySelector(".problem") ?? form?.querySelector(".problem.general");
    const files = sent instanceof FormData ? sent.getAll(loc[1]) : [];
    const which = files.length > 1 && files[loc[2]]?.name;
    field?.setAttribute("aria-invalid", "true");
    if (place) place.append(which ? `${which}: ${msg} ` : `${msg} `);
    else toast(msg);
  }
  form?.querySelector("[aria-invalid]")?.focus();
}

async function call(source, form, button) {
  const { api, then, confirm: question, done, body: fixed } = { ...source.dataset, ...button?.dataset };
  if (question && !confirm(question)) return;
  const [method, url] = api.split(" ");
  // With keepalive, a shortcut that is followed at once by "next" still arrives.
  const request = { method, keepalive: !form };
  if (form?.enctype === "multipart/form-data") request.body = multipartBody(form);
  else if (form || fixed) {
    const body = JSON.parse(fixed ?? "{}");
    request.body = JSON.stringify(form ? jsonBody(form, body) : body);
    request.headers = { "Content-Type": "application/json" };
  }
  for (const place of all(".problem")) place.textContent = "";
  for (const field of all("[aria-invalid]")) field.removeAttribute("aria-invalid");
  const response = await fetch(url, request);
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) return showProblems(form, answer.detail ?? response.statusText, request.body);
  if (then) return location.assign(then.replace("{id}", answer.id));
  if (method === "POST") form?.reset();
  await redraw("main");
  if (done) toast(done);
}

// One call at a time, or a double click would start two jobs.
let busy = false;
async function guarded(...parts) {
  if (busy) return;
  busy = true;
  try {
    await call(...parts);
  } catch {
    toast("The server did not answer. Try again.");
  } finally {
    busy = false;
  }
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  guarded(form, form, event.submitter);
});
on("change", "select[data-submits]", ({ form, selectedOptions: [option] }) => option.dataset.body && guarded(form, form, option));
on("click", "button[type=button][data-api]", (button) => guarded(button));
