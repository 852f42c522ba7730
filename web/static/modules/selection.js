// The list's bar acts on the ticked findings or, with none, on the one under the cursor.

import { act } from "./actions.js";
import { refuse } from "./messages.js";
import { all, on, whenDrawn } from "./page.js";

const BOXES = "#selection [data-row] [type=checkbox]";

export const boxUnderCursor = () => document.activeElement.closest("[data-row]")?.querySelector("[type=checkbox]");

function showSelection() {
  const bar = document.querySelector(".bulk");
  if (!bar) return;
  const [count, total] = [all(`${BOXES}:checked`).length, all(BOXES).length];
  bar.hidden = !count;
  bar.querySelector("output").textContent = `${count} selected`;
  for (const box of all("#select-all")) Object.assign(box, { checked: count === total, indeterminate: 0 < count && count < total });
}

function tick(boxes, checked) {
  for (const box of boxes) box.checked = checked;
  showSelection();
}

// Ticks are used up at once, so that the next key does not hit the same rows.
async function actOnSelection(source) {
  const ticked = all(`${BOXES}:checked`);
  const boxes = ticked.length ? ticked : [boxUnderCursor()].filter(Boolean);
  if (!boxes.length) return refuse("Select a finding first, or go to one with j.");
  tick(ticked, false);
  const outcome = await act(source, boxes.map((box) => Number(box.value)));
  if (outcome === "unanswered") tick(ticked, true);
}

whenDrawn(showSelection);
on("change", BOXES, showSelection);
on("change", "#select-all", ({ checked }) => tick(all(BOXES), checked));
on("click", ".bulk button", actOnSelection);
on("chosen", ".bulk select", (menu) => {
  const [option] = menu.selectedOptions;
  menu.selectedIndex = 0;
  if (option.dataset.api) actOnSelection(option);
});
