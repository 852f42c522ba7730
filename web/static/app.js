import "./forms.js";
import "./keys.js";
import "./trail.js";
import { all, on, redraw, toast } from "./page.js";

// A part with data-live is redrawn after that many seconds, until the server drops the attribute.
async function keepLive() {
  const seconds = Math.min(...all("[data-live]").map((part) => Number(part.dataset.live)));
  await new Promise((resolve) => setTimeout(resolve, 1000 * (isFinite(seconds) ? seconds : 1)));
  const reading = document.hidden || !getSelection().isCollapsed;
  if (document.querySelector("[data-live]") && !reading) await redraw("[data-live]").catch(() => {});
  keepLive();
}
keepLive();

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
    toast("Copied");
  } catch {
    toast("Could not copy. Download it instead.");
  }
});

on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());

// Filters live in the URL, without the ones that are not set.
on("submit", "form.filters", (form, event) => {
  event.preventDefault();
  location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
});
on("change", "form.filters select", (select) => select.form.requestSubmit());

on("change", "#select-all", ({ checked }) => {
  for (const box of all("[data-row] [type=checkbox]")) box.checked = checked;
});
on("change", "#selection", (form) => {
  const count = all("[data-row] :checked", form).length;
  form.querySelector(".bulk").hidden = !count;
  form.querySelector(".bulk output").textContent = `${count} selected`;
  form.querySelector("#merge").disabled = count < 2;
});

on("input", "[data-narrows]", (search) => {
  const wanted = search.value.trim().toLowerCase();
  for (const choice of document.getElementById(search.dataset.narrows).children) {
    choice.hidden = !choice.textContent.toLowerCase().includes(wanted) && !choice.querySelector(":checked");
  }
});
on("keydown", "[data-narrows]", (_, event) => event.key === "Enter" && event.preventDefault());

// The campaign form says what its schedule means while it is typed.
let previews = 0;
async function previewSchedule() {
  const { cron, timezone } = document.getElementById("campaign").elements;
  const mine = ++previews;
  const html = await textAt(`/campaigns/schedule?${new URLSearchParams({ cron: cron.value, timezone: timezone.value })}`);
  if (mine === previews) document.getElementById("schedule").innerHTML = html;
}
on("input", "#campaign :is([name=cron], [name=timezone])", () => previewSchedule().catch(() => {}));
on("click", "[data-cron]", (button) => {
  button.form.elements.cron.value = button.dataset.cron;
  previewSchedule().catch(() => {});
});
const zone = document.querySelector("[data-local-zone]");
if (zone) {
  zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  previewSchedule().catch(() => {});
}
