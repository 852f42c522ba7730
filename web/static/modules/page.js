// What every script shares: finding elements, delegated events, and the user's pace.

export const all = (selector, root = document) => [...root.querySelectorAll(selector)];
export const main = () => document.getElementById("main");
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const takesText = (element) => element.matches("input:not([type=checkbox]), textarea, select");

// Whether another page is on its way.
export const visit = { isEnding: false };

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// Now and after each redraw, which undoes what scripts have done to the page.
export function whenDrawn(adjust) {
  adjust();
  document.addEventListener("redrawn", adjust);
}

// Keys typed in a run, and both halves of a double click, are aimed at the page as it was.
const DOUBLE_CLICK_MILLISECONDS = 500;
let restsAt = 0;
const stir = () => (restsAt = performance.now() + DOUBLE_CLICK_MILLISECONDS);
on("pointerdown", "button, select, input", stir);
on("keydown", "*", (element, { key }) => (key === "Enter" || !takesText(element)) && stir());

// Whatever moves rows or buttons waits for this.
export async function handsAtRest() {
  while (performance.now() < restsAt) await pause(restsAt - performance.now());
}
