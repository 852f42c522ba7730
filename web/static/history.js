// Back can bring a page out of the browser's memory, as it was before a change or a sign-out.
addEventListener("pagehide", ({ persisted }) => persisted && (document.documentElement.hidden = true));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
