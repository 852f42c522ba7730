// What every script shares: delegated events, messages, and redrawing from the server.

export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

let toastTimer;
export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 2500 + 40 * text.length);
}

// Replace the matching parts of the page by what the server would draw now.
export async function redraw(selector) {
  const response = await fetch(location.href);
  if (!response.ok || response.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // Swapping a button while it is held down would swallow the click.
  if (selector !== "main" && document.querySelector("main :active")) return;
  const focused = document.activeElement;
  const row = all("[data-row]").indexOf(focused.closest("[data-row]"));
  const opened = all("details[open][id]").map((details) => details.id);
  const drafts = all("textarea[id]").map((area) => [area.id, area.value]);
  const scrolled = all(".scroll[id]").map((box) => [box.id, box.scrollTop]);
  for (const part of all(selector)) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !replacement.isEqualNode(part)) part.replaceWith(replacement);
  }
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  for (const [id, value] of drafts) Object.assign(document.getElementById(id) ?? {}, { value });
  for (const [id, top] of scrolled) document.getElementById(id)?.scrollTo({ top });
  if (!focused.isConnected) restoreFocus(focused, row);
  document.dispatchEvent(new Event("redrawn"));
}

// If the row itself has left the list, the one that moved up into its place is next.
function restoreFocus(lost, row) {
  const rows = all("[data-row]");
  const twin = document.getElementById(lost.id) ?? all("main :is(a, button)").find((one) => one.isEqualNode(lost));
  const neighbour = rows[Math.min(row, rows.length - 1)]?.querySelector("a.title");
  (twin ?? neighbour)?.focus({ preventScroll: true });
}
