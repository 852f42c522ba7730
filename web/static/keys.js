// Keyboard shortcuts. An element with data-key is clicked, or focused if it takes text.

import { all } from "./page.js";

let prefix = "";

function move(step) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(0, Math.min(at + step, rows.length - 1))]?.querySelector("a.title")?.focus();
}

function press(key) {
  const box = document.activeElement.closest("[data-row]")?.querySelector("[type=checkbox]");
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1), true;
  if (key === "x") return box?.click(), true;
  const element = all("[data-key]").find((element) => element.dataset.key === key);
  if (!element) return false;
  if (element.closest(".bulk")?.hidden) {
    // With nothing selected, a bulk action applies to the row under the cursor.
    if (!box) return false;
    box.click();
  }
  if (element.matches("[type=search], textarea")) element.focus();
  else element.click();
  return true;
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing && event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = prefix + event.key;
  prefix = key === "g" ? "g " : "";
  if (press(key)) event.preventDefault();
});
