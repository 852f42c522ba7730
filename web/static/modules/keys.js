// Keyboard shortcuts. An element with data-key is clicked, or focused if it takes text.

import { answered, isBusy } from "./actions.js";
import { refuse } from "./messages.js";
import { all, takesText } from "./page.js";
import { boxUnderCursor } from "./selection.js";
import { stepping } from "./trail.js";

let previous = "";

const elementFor = (key) => all("[data-key]").find((element) => element.dataset.key === key);

function move(step) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(0, Math.min(at + step, rows.length - 1))]?.querySelector("a.title")?.focus();
}

async function undo() {
  await answered();
  if (elementFor("z")) elementFor("z").click();
  else refuse("There is nothing to undo.");
}

const COMMANDS = { j: () => move(1), k: () => move(-1), x: () => boxUnderCursor()?.click(), z: undo };

// Whether the key meant anything.
function press(letter, isHeld) {
  if (stepping) return stepping.then((arrived) => typeAhead(letter, arrived)), true;
  const key = previous === "g" ? `g ${letter}` : letter;
  const isEcho = isHeld || (key === previous && isBusy());
  previous = key;
  if (Object.hasOwn(COMMANDS, key)) return COMMANDS[key](), true;
  const element = elementFor(key);
  if (!element) return false;
  if (takesText(element)) element.focus();
  else if (!(element.dataset.api && isEcho)) element.click();
  return true;
}

// Keys that were typed during a step are meant for the finding that it leads to.
function typeAhead(letter, arrived) {
  const field = document.activeElement;
  if (!arrived) refuse("The next finding did not open, so the keys after that did nothing.");
  else if (takesText(field)) field.setRangeText(letter, field.selectionStart, field.selectionEnd, "end");
  else press(letter);
}

document.addEventListener("keydown", (event) => {
  const typing = takesText(event.target);
  if (typing && event.key === "Escape") event.target.blur();
  if (typing && event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.key.length === 1 && press(event.key, event.repeat)) event.preventDefault();
});
