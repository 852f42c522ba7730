// Makes an element equal to a freshly drawn one in place, so that focus, scrolling and edits stay.

import { drawn, enter, entered, isEdited } from "./fields.js";

// A button never turns into one that does something else, nor a row into another row.
const IDENTITY = ["id", "class", "name", "data-row", "data-api", "data-body"];
const THE_USERS = ["open", "aria-invalid"];

function keyOf(node) {
  if (node instanceof Element) return [node.tagName, ...IDENTITY.map((name) => node.getAttribute(name))].join();
  return `before ${node.nextElementSibling && keyOf(node.nextElementSibling)}`;
}

// An edited field goes on comparing with the value that its user saw, unless it is in `rebased`.
export function morph(old, fresh, rebased) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.data = fresh.data);
  if (old.matches(".problem")) return;
  const isField = old.matches("input, select, textarea");
  const edit = isField && isEdited(old) ? entered(old) : null;
  if (edit !== null && !rebased?.contains(old)) return;
  morphAttributes(old, fresh);
  morphChildren(old, fresh, rebased);
  if (isField) enter(old, edit ?? drawn(old));
}

function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_USERS.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh, rebased) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let place = old.firstChild;
  for (const [twin, child] of pairs) {
    if (twin) morph(twin, child, rebased);
    if (twin === place) place = place.nextSibling;
    else old.insertBefore(twin ?? child, place);
  }
}
