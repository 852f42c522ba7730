// Keeps the page as the server would draw it now, or says that it cannot.

import { keepDrafts, restoreDrafts } from "./drafts.js";
import { morph } from "./morph.js";
import { all, handsAtRest, main, on, pause, visit } from "./page.js";

const PATIENCE_MILLISECONDS = 15_000;
const RETRY_SECONDS = 3;

let asked = 0;
let shown = 0;
let trueAt = new Date();

// The page at `url`. If there is none, the banner says why.
export async function fetchPage(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return { page, url: response.url, redirected: response.redirected };
    markStale({ 401: "You are signed out.", 404: "This is no longer there." }[response.status]);
  } catch {
    markStale();
  }
}

function markStale(reason = "The server does not answer.") {
  const banner = document.getElementById("stale");
  banner.querySelector("span").textContent = `${reason} This page shows how things stood at ${trueAt.toLocaleTimeString()}.`;
  banner.hidden = false;
  for (const state of all(".state:is(.running, .queued)")) Object.assign(state, { className: "state", textContent: "Unknown" });
}

export async function redraw(rebased) {
  const [number, url] = [++asked, location.href];
  const fresh = await fetchPage(url);
  await handsAtRest();
  if (!fresh || number < shown || url !== location.href) return;
  shown = number;
  if (fresh.redirected) history.replaceState(null, "", fresh.url);
  show(fresh.page, rebased);
}

export function show(page, rebased) {
  const fresh = page.getElementById("main");
  if (fresh.dataset.path === main().dataset.path) keepingFocus(() => morph(main(), fresh, rebased));
  else {
    keepDrafts();
    main().replaceWith(fresh);
    restoreDrafts();
    scrollTo(0, 0);
    fresh.focus({ preventScroll: true });
  }
  document.title = page.title;
  document.getElementById("stale").hidden = true;
  trueAt = new Date();
  document.dispatchEvent(new Event("redrawn"));
}

// If the row under the cursor leaves the list, the cursor goes to the nearest that stays.
function keepingFocus(change) {
  const focused = document.activeElement;
  const rows = all("[data-row]");
  const at = rows.indexOf(focused.closest("[data-row]"));
  const nearest = at < 0 ? [] : [...rows.slice(at), ...rows.slice(0, at).reverse()];
  change();
  const heir = focused.isConnected ? focused : nearest.find((row) => row.isConnected)?.querySelector("a.title");
  if (heir !== document.activeElement) heir?.focus({ preventScroll: true });
}

// A page with data-live is redrawn after that many seconds. Any other only tries to catch up.
async function keepLive() {
  for (let waited = 1; ; waited++) {
    await pause(1000);
    const seconds = Number(main().dataset.live) || (document.getElementById("stale").hidden ? Infinity : RETRY_SECONDS);
    if (document.hidden || visit.isEnding || waited < seconds) continue;
    await redraw();
    waited = 0;
  }
}
keepLive();
on("click", "#stale button", () => location.reload());
