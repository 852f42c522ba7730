// What is typed and not sent comes back with Back or a reload. With data-lasting, on any return.

import { drawn, enter, entered, fieldsOf, isEdited, takeAsDrawn } from "./fields.js";
import { all, main } from "./page.js";

const storageKey = () => `drafts of ${main().dataset.path}`;
const keyOf = (field) => (field.type === "checkbox" ? `${field.name}=${field.value}` : field.name);
const fieldsIn = (forms) => all(forms).flatMap(fieldsOf).filter((field) => field.type !== "file");

export function keepDrafts() {
  const drafts = fieldsIn("form[data-api]").filter(isEdited).map((field) => [keyOf(field), drawn(field), entered(field)]);
  if (drafts.length) sessionStorage[storageKey()] = JSON.stringify(drafts);
  else sessionStorage.removeItem(storageKey());
}

export function restoreDrafts() {
  const isReturn = performance.getEntriesByType("navigation")[0].type !== "navigate";
  const fields = fieldsIn(isReturn ? "form[data-api]" : "form[data-lasting]");
  for (const [key, seen, typed] of JSON.parse(sessionStorage[storageKey()] ?? "[]")) {
    const field = fields.find((field) => keyOf(field) === key);
    if (!field || drawn(field) === typed) continue;
    takeAsDrawn(field, seen);
    enter(field, typed);
  }
}

addEventListener("pagehide", keepDrafts);
