// A finding's page steps through the list that it was opened from, as that list was then.
// A step keeps the scripts running, so that no key is lost between two findings.

import { answered, opensHere } from "./actions.js";
import { fetchPage, show } from "./live.js";
import { refuse } from "./messages.js";
import { all, handsAtRest, main, on, whenDrawn } from "./page.js";

// While a step is under way: whether it will have arrived.
export let stepping = null;

on("click", "[data-trail] a.title", (link) => {
  const findings = link.closest("[data-trail]").dataset.trail.split(" ");
  sessionStorage.trail = JSON.stringify({ list: location.pathname + location.search, findings });
});

whenDrawn(() => {
  const { list, findings = [] } = JSON.parse(sessionStorage.trail ?? "{}");
  const at = findings.findIndex((id) => main().dataset.path === `/findings/${id}`);
  if (at < 0) return;
  if (list.startsWith("/findings")) document.getElementById("list")?.setAttribute("href", list);
  for (const place of all("#place")) place.textContent = `${at + 1} of ${findings.length}`;
  for (const link of all("[data-step]")) {
    const id = findings[at + Number(link.dataset.step)];
    if (id) Object.assign(link, { href: `/findings/${id}`, hidden: false });
  }
});

async function arrive(url) {
  const fresh = (await answered()) && (await fetchPage(url));
  stepping = null;
  if (!fresh) return false;
  if (url !== location.href) history.pushState(null, "", url);
  show(fresh.page);
  return true;
}

// Keys typed right behind this one are meant for a finding that does not come.
async function endOfList() {
  refuse("The list has no more findings that way.");
  await handsAtRest();
  stepping = null;
  return false;
}

on("click", "[data-step]", (link, event) => {
  if (!opensHere(event)) return;
  event.preventDefault();
  stepping ??= link.hidden ? endOfList() : arrive(link.href);
});
addEventListener("popstate", () => {
  if (location.pathname !== main().dataset.path) stepping = arrive(location.href);
});
