// One task: its request, a live tree of its runs, its result, and what it has changed.

import { h } from "../dom.js";
import { capitalised, clock, dollars, duration, whole } from "../format.js";
import { prose } from "../prose.js";
import { href, soulNamed } from "../state.js";
import { ago, avatar, card, empty, heading, pill, soulLink, withCode } from "../ui.js";
import { versioned } from "../versions.js";
import { askerOf, cancelButton, chatAddress, isOpen, liveRuns, retryButton, short, spent, waitOf } from "../work.js";
import changes from "./changes.js";

const LABELS = { outside: "a stranger's words", private: "private data" };

export default function task({ path: [, id = ""] }) {
  const [live, changed] = [liveRuns(), changes()];
  const loadTask = versioned("task", (found) => ({ ...found, request: h("div.words", prose(found.asked)), reply: h("div.words", prose(found.answered)) }));

  async function load() {
    const found = await loadTask({ id });
    return [found, await changed.load(found.id)];
  }
  function render([found, files]) {
    const running = live(found.id, found.runs.filter((run) => !run.outcome).map((run) => run.id));
    const canChat = ["operator", "prime"].includes(found.asker) && soulNamed(found.soul);
    return [
      heading([`Task ${short(found.id)}`, pill(found.state)], [`${capitalised(askerOf(found))} asked `, soulLink(found.soul), `, first at ${clock(found.opened)}.`],
        canChat && h("a.button", { href: chatAddress(found.soul, found.id) }, "Open as a chat"),
        retryButton(found, { disabled: isOpen(found) }),
        cancelButton(found, { disabled: !isOpen(found) })),
      found.waiting_for && h("p.banner.wait", waitOf(found), found.question && [" ", h("a", { href: href(["inbox"]) }, "Answer in the inbox")]),
      facts(found),
      found.asked.length > 0 && card("Request", null, found.request),
      card("Runs", null, found.runs.length
        ? h("ol.tree", nested(found.runs, 0, (run) => runLine(run, running.find((its) => its.run === run.id))))
        : empty("It has no run", isOpen(found) ? "Its first appears here as it starts." : "It ended before one began.")),
      found.error && card("Error", null, h("p.said.failed", withCode(found.error))),
      found.answered.length > 0 && card("Result", null, found.reply),
      changed.render(files, found),
    ];
  }
  return { load, render };
}

function facts({ tokens, cost, runs, updated, label_sources: sources }) {
  const fact = (label, ...value) => h("div", h("dt", label), h("dd", value));
  const label = ([name, source]) => h("p", h("span.label", name), `It has read ${LABELS[name]}: ${source}`);
  return h("dl.card.facts.task-facts",
    fact("Cost", dollars(cost)),
    fact("Tokens", whole(tokens)),
    fact("Runs", runs.length),
    fact("Updated", ago(updated)),
    fact("Labels", Object.keys(sources).length ? Object.entries(sources).map(label) : "none"));
}

/** Runs come depth first. Those that lie deeper than one are the work that it handed on. */
function nested(runs, depth, line) {
  const groups = [];
  for (const run of runs) run.depth > depth && groups.length ? groups.at(-1).push(run) : groups.push([run]);
  return groups.map(([run, ...below]) => h("li", { key: run.id }, line(run), below.length > 0 && h("ol", nested(below, depth + 1, line))));
}

function runLine(run, live) {
  const doing = live?.call ? `Using ${live.call}…` : live?.said.slice(-300);
  return h("div.run",
    avatar(run.soul),
    h("div",
      h("p.summary",
        soulLink(run.soul),
        h("a", { href: href(["run", run.id]), "data-row": true }, `Run ${run.id}`),
        pill(run.outcome ?? "running"),
        h("span.dim.spent", run.ended && `${duration(Math.max(0, run.ended - run.started))} · `, spent(run))),
      h("p.clamp", { class: run.error && run.outcome !== "cancelled" ? "failed" : "dim" }, run.error || run.reply || doing)));
}
