// Messages at the foot of the page. They outlast a move to another page, so that none is missed.

const SECONDS = { note: 4, undoable: 15, refusal: 15 };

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
  setTimeout(dismiss, message.until - Date.now());
}

const after = (kind) => Date.now() + 1000 * SECONDS[kind];

export function tell(text, changes = []) {
  const undo = changes.length ? JSON.stringify(changes) : null;
  show({ text, undo, until: after(undo ? "undoable" : "note") });
}

export const refuse = (text) => show({ text, refusal: true, until: after("refusal") });

addEventListener("pagehide", () => (sessionStorage.messages = JSON.stringify(messages)));
for (const message of JSON.parse(sessionStorage.messages ?? "[]")) if (message.until > Date.now()) show(message);
