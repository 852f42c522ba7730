// A finding's page can step through the list that it was opened from.

import { all, on } from "./page.js";

on("click", 'a.title[href^="/findings/"]', () => {
  const findings = all('a.title[href^="/findings/"]').map((link) => link.pathname);
  sessionStorage.trail = JSON.stringify({ list: location.pathname + location.search, findings });
});

function offerSteps() {
  const { list, findings = [] } = JSON.parse(sessionStorage.trail ?? "{}");
  const at = findings.indexOf(location.pathname);
  if (at < 0) return;
  if (list.startsWith("/findings")) document.getElementById("list")?.setAttribute("href", list);
  for (const [id, href] of [["previous", findings[at - 1]], ["next", findings[at + 1]]]) {
    const link = document.getElementById(id);
    if (link && href) Object.assign(link, { href, hidden: false });
  }
}
offerSteps();
document.addEventListener("redrawn", offerSteps);
