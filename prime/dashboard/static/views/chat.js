// Conversations with one soul. Each is a task, so it goes on through a reload, a pause or a restart.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../prose.js";
import { href, isLive, state } from "../state.js";
import { ago, card, empty, withCode } from "../ui.js";
import { versioned } from "../versions.js";
import { askerOf, cancelButton, carriedFiles, chatAddress, composer, isOpen, labels, liveRuns, retryButton, short, spent, waitOf } from "../work.js";

const NEW = "new";
const ENTRIES = 100;

export default function chat(soul, query) {
  const live = liveRuns();
  const loadTalk = versioned("conversation", (talk) => ({ ...talk, bubbles: talk.entries.map((entry) => bubble(entry, soul)) }));
  let [id, last] = [query.task, ENTRIES];

  async function load() {
    const listed = await read("conversations", { soul });
    id ??= listed.find((other) => other.id === sessionStorage.getItem(`chat ${soul}`))?.id ?? NEW;
    const talk = id === NEW ? null : await loadTalk({ id, last });
    sessionStorage.setItem(`chat ${soul}`, talk?.task.id ?? NEW);
    if (talk?.unread.length && isLive() && !document.hidden) await call("mark_read", { ids: talk.unread });
    return { listed, talk };
  }

  async function send(text, thread) {
    const address = location.hash;
    const task = await call("detach", { soul, text, thread });
    document.querySelector(".talk")?.scrollTo(0, 0);
    if (thread) return;
    id = task.id;
    sessionStorage.setItem(`chat ${soul}`, id);
    if (location.hash === address) history.replaceState(null, "", chatAddress(soul, id));
  }

  function earlier({ earlier: number }) {
    const onclick = () => ((last += ENTRIES), state.refresh());
    return number > 0 && h("button.quiet", { onclick }, `Show earlier messages (${number})`);
  }

  function ending(talk) {
    const { task, running } = talk;
    return isOpen(task) ? pending(talk, live(task.id, running), soul) : task.state !== "done" && h("div", retryButton(task));
  }

  function render({ listed, talk }) {
    const task = talk?.task;
    const advice = state.status.model ? "It answers with its own tools and budget." : "No model is set. Set one with `zoo model set`.";
    const choices = task?.question ? talk.entries.findLast((entry) => entry.choices.length && entry.is_open)?.choices : [];
    return h("div.chat",
      card(null, null,
        h("header", task ? summary(task) : h("h2", "New conversation"), task && isOpen(task) && cancelButton(task)),
        h("div.talk", { key: task?.id ?? NEW, tabindex: 0, role: "log", "aria-label": "Conversation" },
          talk ? h("div.bubbles", earlier(talk), talk.bubbles, ending(talk)) : empty(`Ask ${soul} something`, advice)),
        composer(`chat-${soul}`, (text) => send(text, task?.id ?? (id === NEW ? null : id)), { label: "Message", button: "Send", choices })),
      list(soul, listed, task?.id));
  }
  return { load, render };
}

function summary(task) {
  return h("p.summary", h("a", { href: href(["task", task.id]) }, `Task ${short(task.id)}`), h("span.dim", spent(task)), labels(task));
}

function list(soul, listed, current) {
  const link = ({ id, opening, updated }) =>
    h("a", { key: id, href: chatAddress(soul, id), "aria-current": id === current && "page", "data-row": true }, h("span.clamp", opening), ago(updated));
  return h("nav.card.conversations", { "aria-label": "Conversations" },
    h("a.button", { href: chatAddress(soul, NEW) }, "New conversation"),
    listed.map(link),
    listed.length >= ENTRIES && h("a", { href: href(["tasks"], { soul }) }, "Older ones are among the tasks"));
}

function bubble(entry, soul) {
  const { kind, text, tree, by, error, run, message, files, choices } = entry;
  if (kind === "mine") return h("div.bubble.mine", text);
  if (kind === "asked") return h("div.bubble.mine", text, h("footer", `Asked by ${askerOf({ asker: by })}`));
  return h("div.bubble",
    kind === "message" && by && h("header", by),
    tree?.length > 0 && prose(tree),
    choices.length > 0 && h("p.dim", choices.map((choice, index) => `${index + 1}. ${choice}`).join("\n")),
    kind === "reply" && !tree.length && !error && h("p.dim", "It ended well, with nothing to say."),
    kind === "cancelled" && h("p.dim", "Cancelled."),
    error && h("p.failed", withCode(error)),
    carriedFiles(message, files),
    run && h("footer", kind === "reply" && by !== soul && `${by} · `, h("a", { href: href(["run", run]) }, `Run ${run}`), kind === "reply" && ` · ${spent(entry)}`));
}

/** The reply as it is being written, or what the task waits for. */
function pending({ task, fault }, runs, soul) {
  const doing = runs.filter((run) => run.call || run.soul !== soul).map((run) => `${run.soul} ${run.call ? `is using ${run.call}` : "is at work"}`);
  const notes = [task.state === "queued" && "This is queued.", doing.join("; "), waitOf(task)].filter(Boolean);
  return h("div.bubble", { class: task.state === "waiting" ? "waits" : null, "aria-busy": String(task.state !== "waiting") },
    task.state !== "waiting" && h("p.writing", runs.map((run) => run.said).join("")),
    fault && h("p.failed", withCode(fault)),
    notes.map((note) => h("footer", note)));
}
