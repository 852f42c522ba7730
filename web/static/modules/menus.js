// A menu with data-acts fires "chosen" when the user has made a choice.
// Keys change a closed menu one option at a time, so they only choose with Enter.

import { drawn, enter, isEdited } from "./fields.js";
import { hint } from "./messages.js";
import { on } from "./page.js";

const MENUS = "select[data-acts]";

let byKey = false;
let undecided = null;

function choose(menu) {
  undecided = null;
  menu.dispatchEvent(new Event("chosen", { bubbles: true }));
}

// The browser fires "change" while it handles the key.
function noteKey() {
  byKey = true;
  setTimeout(() => (byKey = false));
}
on("keypress", MENUS, noteKey);
on("keydown", MENUS, (menu, event) => {
  if (event.key !== "Enter" || menu !== undecided || !isEdited(menu)) return noteKey();
  event.preventDefault();
  choose(menu);
});
on("change", MENUS, (menu) => {
  if (!byKey) return choose(menu);
  undecided = menu;
  hint("Press Enter to apply it");
});
on("focusout", MENUS, (menu) => menu === undecided && enter(menu, drawn(menu)));
