// What souls have told the operator: messages, questions and results.

import { call } from "../api.js";
import { h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { count } from "../format.js";
import { prose } from "../prose.js";
import { href, soulNamed, state } from "../state.js";
import { action, ago, avatar, card, empty, heading, pager, pill } from "../ui.js";
import { versioned } from "../versions.js";
import { carriedFiles, chatAddress, composer, short } from "../work.js";

export default function inbox({ query: { all, before } }) {
  const loadMessages = versioned("inbox", (found) => found.map((its) => ({ ...its, body: h("div.words", prose(its.tree)) })));
  const pinned = new Set(); // The questions that were open here. They stay on top once answered, so that nothing moves.
  let shown = [];

  async function load() {
    shown = await loadMessages({ everything: Boolean(all), before, shown: shown.slice(0, 100).map(({ id }) => id).join() });
    for (const { id, open } of shown) if (open) pinned.add(id);
    return shown;
  }
  function render(messages) {
    const unread = messages.filter((its) => !its.read && !its.open).map(({ id }) => id);
    const { inbox: total = 0, questions = 0 } = state.status;
    const tab = (label, value) => h("a", { href: href(["inbox"], { all: value }), "aria-current": Boolean(all) === Boolean(value) && "page" }, label);
    const waiting = [total > 0 && count(total, "unread message"), questions > 0 && count(questions, "open question")].filter(Boolean);
    return [
      heading("Inbox", waiting.length ? `${waiting.join("; ")}.` : "What souls have told you: messages, questions and results.",
        action("Mark these as read", () => markRead(unread), { disabled: !unread.length })),
      h("nav.tabs", { "aria-label": "Which messages" }, tab("Unread", ""), tab("All", "1")),
      h("div.view", messages.length
        ? messages.toSorted((a, b) => pinned.has(b.id) - pinned.has(a.id)).map(message)
        : card(null, null, empty(all ? "The inbox is empty" : "Nothing is unread", "Messages, questions and the results of jobs arrive here."))),
      pager(messages.slice(0, 100)),
    ];
  }
  return { load, render };
}

const markRead = (ids) => call("mark_read", { ids });

function message({ id, at, kind, soul, origin, task, has_task: hasTask, heading: title, body, choices, files, read, open }) {
  const answer = (text) => call("answer_question", { id, text });
  const box = `answer-${task}-${id}`; // It stays while it holds text, even if the question has closed.
  const canReply = hasTask && !origin && soulNamed(soul) && !open;
  return h("article.card.message", { key: id, class: read && !open ? null : "unread", "aria-label": `Message ${id}`, tabindex: -1, "data-row": true },
    h("header",
      h("h2", avatar(soul), h("span", title), kind === "failure" && pill("failed"), kind === "question" && (open ? pill("waiting", "open") : pill("closed"))),
      h("div.tools",
        h("span.dim", ago(at), hasTask && [" · ", h("a", { href: href(["task", task]) }, `task ${short(task)}`)], canReply && [" · ", h("a", { href: chatAddress(soul, task) }, "Reply")]),
        !open && action(read ? "Read" : "Mark as read", () => markRead([id]), { id: `read ${id}`, kind: "mark", disabled: read }))),
    body,
    !open && choices.length > 0 && h("p.said.dim", choices.map((choice, index) => `${index + 1}. ${choice}`).join("\n")),
    carriedFiles(id, files),
    (open || draftOf(box)) && composer(box, answer, { label: `Answer to question ${id}`, button: "Answer", choices }));
}
