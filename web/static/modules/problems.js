// Puts each refusal where the user is looking: beside its field, else under its form, else in a message.

import { fieldsOf, pathOf } from "./fields.js";
import { refuse } from "./messages.js";
import { all } from "./page.js";

function reveal(field) {
  const details = field.closest("details");
  if (details) details.open = true;
}
document.addEventListener("invalid", ({ target }) => reveal(target), true);

export function clearProblems(form) {
  for (const place of all(".problem", form)) place.textContent = "";
  for (const field of all("[aria-invalid]", form)) field.removeAttribute("aria-invalid");
}

// `problems` are the API's: { loc: ["body", "job", "seed"], advice }.
export function showProblems(form, problems, sent) {
  const fields = form?.isConnected ? fieldsOf(form) : [];
  for (const { loc = [], advice } of problems) {
    const field = fields.find((field) => `${loc.slice(1).join(".")}.`.startsWith(`${pathOf(field)}.`));
    const place = field?.closest(".field")?.querySelector(".problem") ?? fields[0]?.form.querySelector(".problem.general");
    const file = sent instanceof FormData && sent.getAll(loc[1])[loc[2]]?.name;
    field?.setAttribute("aria-invalid", "true");
    if (field) reveal(field);
    if (place) place.append(Object.assign(document.createElement("span"), file ? { textContent: `${file}: ${advice}` } : { textContent: advice, className: "sentence" }));
    else refuse(advice);
  }
  form?.querySelector("[aria-invalid]")?.focus();
  form?.querySelector(".problem:not(:empty)")?.scrollIntoView({ block: "nearest" });
}

// What the server could not tell: it takes no choice for the default, and never gets an unreadable file.
export async function ownProblems(form) {
  const problems = [];
  const add = (field, advice) => problems.push({ loc: ["body", ...pathOf(field).split(".")], advice });
  for (const group of all("[data-needs-one]:not(:has(:checked))", form)) add(group.querySelector("input"), group.dataset.needsOne);
  for (const field of all("[type=file]", form)) {
    // The server would refuse these at once, but a browser reads no answer until it has sent all.
    if ([...field.files].reduce((sum, file) => sum + file.size, 0) > field.dataset.mostBytes) add(field, field.dataset.tooLarge);
    for (const file of [...field.files]) {
      // A browser refuses to read a file that has changed since it was chosen.
      await file.slice(0, 1).arrayBuffer().catch(() => {
        field.value = "";
        add(field, `The file ${file.name} has changed since you chose it. Choose the files again.`);
      });
    }
  }
  return problems;
}
