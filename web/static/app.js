import "./history.js";
import { leave } from "./modules/actions.js";
import { restoreDrafts } from "./modules/drafts.js";
import "./modules/keys.js";
import "./modules/menus.js";
import { refuse, tell } from "./modules/messages.js";
import { all, on, whenDrawn } from "./modules/page.js";

for (const zone of all("[data-local-zone]")) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
restoreDrafts();

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers offer no clipboard API over plain HTTP, except on loopback.
  const area = Object.assign(document.createElement("textarea"), { value: text, className: "unseen" });
  document.querySelector(".top").append(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  if (!copied) throw new Error();
}

async function textAt(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error();
  return response.text();
}

on("click", "[data-copy], [data-copy-from]", async ({ dataset }) => {
  try {
    await copy(dataset.copy ?? (await textAt(dataset.copyFrom)));
    tell("Copied");
  } catch {
    refuse("Could not copy. Download it instead.");
  }
});

on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());

// Filters live in the URL, without the ones that are not set.
on("submit", "form.filters", (form, event) => {
  event.preventDefault();
  leave(`?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
});
on("chosen", "form.filters select", (select) => select.form.requestSubmit());

function narrow(search) {
  const wanted = search.value.trim().toLowerCase();
  for (const choice of document.getElementById(search.dataset.narrows).children) {
    choice.hidden = !choice.textContent.toLowerCase().includes(wanted) && !choice.querySelector(":checked");
  }
}
on("input", "[data-narrows]", narrow);
whenDrawn(() => all("[data-narrows]").forEach(narrow));

// The campaign form says what its schedule means while it is typed.
let previews = 0;
async function previewSchedule({ elements: { cron, timezone } }) {
  const mine = ++previews;
  const query = new URLSearchParams({ cron: cron.value, timezone: timezone.value });
  const html = await textAt(`/campaigns/schedule?${query}`).catch(() => "");
  if (mine === previews) document.getElementById("schedule").innerHTML = html;
}
on("input", "#campaign :is([name=cron], [name=timezone])", ({ form }) => previewSchedule(form));
on("click", "[data-cron]", ({ form, dataset }) => {
  form.elements.cron.value = dataset.cron;
  previewSchedule(form);
});
whenDrawn(() => all("#campaign").forEach(previewSchedule));
