// Messages at the foot of the page. Those too fresh to have been read go along to the next page.

const READING_MILLISECONDS = 4_000;
const ACTING_MILLISECONDS = 15_000; // For a refusal, or an offer to undo.

let messages = [];

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function draw({ text, undo, refusal }) {
  const element = make("p", { textContent: text[0].toUpperCase() + text.slice(1), className: refusal ? "refusal" : "" });
  if (undo) {
    const button = element.appendChild(make("button", { type: "button", textContent: "Undo", className: "slim" }));
    Object.assign(button.dataset, { api: "POST /api/findings/changes", body: undo, done: "Undone", key: "z" });
  }
  return element;
}

function drop(unwanted) {
  for (const message of messages.filter(unwanted)) message.element.remove();
  messages = messages.filter((message) => !unwanted(message));
}

// Good news replaces good news, and never hides a refusal.
function show(message) {
  drop((earlier) => earlier.text === message.text || !(earlier.refusal || message.refusal));
  message.element = document.getElementById("toast").appendChild(draw(message));
  messages.push(message);
  const dismiss = () => drop((one) => one === message);
  if (message.refusal) message.element.addEventListener("click", dismiss);
  setTimeout(dismiss, message.refusal || message.undo ? ACTING_MILLISECONDS : READING_MILLISECONDS);
}

export const tell = (text, changes) => show({ text, undo: changes?.length && JSON.stringify(changes), at: Date.now() });
export const hint = (text) => show({ text }); // For this page only.
export const refuse = (text) => show({ text, refusal: true, at: Date.now() });

addEventListener("pagehide", () => {
  const unread = messages.filter(({ at }) => Date.now() - at < READING_MILLISECONDS);
  sessionStorage.messages = JSON.stringify(unread.map(({ text, undo, refusal }) => ({ text, undo, refusal })));
});
JSON.parse(sessionStorage.messages ?? "[]").forEach(show);
