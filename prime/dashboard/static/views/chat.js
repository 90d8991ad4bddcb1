// A conversation with one soul. It lasts until the page is reloaded; each turn stays among the soul's runs.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { href, isLive, state } from "../state.js";
import { card, empty, withCode } from "../ui.js";

const LOOK_MS = 1500;
const OPEN = ["queued", "running", "waiting"];
const chats = new Map();
const fresh = () => ({ thread: null, turns: [], draft: "", cancel: null });

export default function chat(soul) {
  if (!chats.has(soul)) chats.set(soul, fresh());
  const talk = chats.get(soul);

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send(soul, talk);
  }
  function oninput(event) {
    talk.draft = event.target.value;
    state.redraw();
  }
  function forget() {
    Object.assign(talk, fresh());
    state.redraw();
  }
  const advice = () => (state.status.model ? "It answers with its own tools and budget." : "No model is set. Set one with `zoo model set`.");
  const render = () => card(null, null,
    h("div.talk", { follow: true }, talk.turns.length ? talk.turns.map(turn) : empty(`Ask ${soul} something`, advice())),
    h("div.composer",
      h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Enter sends; Shift+Enter starts a new line", value: talk.draft, oninput, onkeydown }),
      h("div.tools",
        h("button", { disabled: !talk.turns.length || Boolean(talk.cancel), onclick: forget }, "New conversation"),
        talk.cancel
          ? h("button.danger", { onclick: talk.cancel }, "Cancel")
          : h("button.solid", { disabled: !isLive(), onclick: () => send(soul, talk) }, "Send"))));
  return { render };
}

async function send(soul, talk) {
  const text = talk.draft.trim();
  if (!text || talk.cancel || !isLive()) return;
  const asked = { text, reply: "", run: null, done: false };
  const control = new AbortController();
  Object.assign(talk, { draft: "", turns: [...talk.turns, asked], cancel: () => control.abort() });
  document.querySelector(".composer textarea").value = "";
  state.redraw();

  function onEvent(piece) {
    talk.thread = piece.task;
    if (piece.event !== "text") return;
    asked.reply = (piece.run === asked.run ? asked.reply : "") + piece.text; // A new run starts the answer again.
    asked.run = piece.run;
    state.redraw();
  }
  try {
    const run = await call("ask", { soul, text, thread: talk.thread }, { onEvent, signal: control.signal });
    Object.assign(asked, { run: run.id, reply: run.reply || asked.reply, error: run.error, tokens: run.tokens });
    asked.wait = run.waiting_for ? run : null;
  } catch (error) {
    asked.error = control.signal.aborted ? "Cancelled." : error.message;
  }
  asked.done = true;
  talk.cancel = null;
  state.redraw();
  await watch(talk, asked);
}

/** Keep the latest turn up to date while its task waits or goes on, and show the result. */
async function watch(talk, asked) {
  const isLatest = () => talk.turns.at(-1) === asked;
  while (asked.wait && isLatest()) {
    await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
    const task = isLatest() && isLive() && (await call("task", { id: talk.thread }).catch(() => null));
    if (!task || !isLatest()) continue;
    asked.wait = OPEN.includes(task.state) ? task : null;
    if (!asked.wait) {
      const error = task.state === "cancelled" ? "Cancelled." : task.error;
      Object.assign(asked, { reply: task.result ?? asked.reply, error, run: task.runs.at(-1)?.id, tokens: task.runs.at(-1)?.tokens });
    }
    state.redraw();
  }
}

/** A question stays in view. Any other wait is told only for the latest turn, as no other is kept up to date. */
function waiting({ waiting_for, approvals, question }, isLatest) {
  return [
    question && h("p", question),
    isLatest && h("footer", waiting_for ? `This waits for ${waiting_for}. ` : "This goes on. ",
      approvals.length > 0 && h("a", { href: href(["approvals"]) }, "See the approvals")),
  ];
}

function turn({ text, reply, run, done, error, tokens, wait }, index, turns) {
  return [
    h("div.bubble.mine", text),
    h("div.bubble", { class: done ? null : "writing" }, reply,
      error && h("p.failed", withCode(error)),
      wait && waiting(wait, index === turns.length - 1),
      done && run && h("footer", h("a", { href: href(["run", run]) }, `Run ${run}`), tokens != null && ` · ${count(tokens, "token")}`)),
  ];
}
