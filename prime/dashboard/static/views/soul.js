// One soul: its facts and buttons, above one of four tabs.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { capitalised, clock, duration, megabytes, whole } from "../format.js";
import { href, isLive, soulNamed, state } from "../state.js";
import { action, ago, avatar, budget, card, empty, pager, pill, table, toast } from "../ui.js";
import capabilities from "./capabilities.js";
import chat from "./chat.js";

const TABS = new Map(Object.entries({ runs, chat, log, capabilities }));

export default function soul({ path: [, name = "", wanted], query }) {
  const current = TABS.has(wanted) ? wanted : "runs";
  const tab = TABS.get(current)(name, query);
  const load = () => Promise.all([read("soul", { name }), tab.load?.()]);

  function render([settings, data]) {
    const entry = soulNamed(settings.name);
    if (!entry) return empty(`${settings.name} has not run yet`, "It appears here once the Zoo has started it.");
    return [
      h("header.heading",
        h("div.title", avatar(entry.name),
          h("div", h("h1", entry.name, pill(entry.state)), h("p.dim", `${capitalised(entry.role)}, tier ${entry.tier}. ${settings.about}`))),
        h("div.tools", buttons(entry))),
      facts(entry, settings),
      h("nav.tabs", { "aria-label": "About this soul" }, [...TABS.keys()].map((key) =>
        h("a", { href: href(["soul", name, key]), "aria-current": key === current && "page" }, capitalised(key)))),
      tab.render(data),
    ];
  }
  return { load, render };
}

function buttons({ name, state: now }) {
  const button = (label, method, done, options) =>
    action(label, () => call(method, { soul: name }).then(() => `${name} is ${done}.`), { id: `${method} ${name}`, ...options });
  const isDown = now === "stopped" || now === "failed";

  async function runNow() {
    const run = await call("run_duty", { soul: name });
    if (run.outcome !== "ok") throw new Error(`Run ${run.id} of ${name} ${run.outcome === "partial" ? "partly failed" : run.outcome}: ${run.error}`);
    return `Run ${run.id} of ${name} is done. ${run.reply.slice(0, 200)}`;
  }
  return [
    action("Run now", runNow, { id: `run ${name}`, kind: "solid", disabled: isDown || now === "paused" }),
    button("Restart", "restart", "restarted", { disabled: now === "paused" }),
    now === "paused" ? button("Resume", "resume", "resumed") : button("Pause", "pause", "paused"),
    isDown ? button("Start", "start", "started") : button("Stop", "stop", "stopped"),
  ];
}

function facts(entry, settings) {
  const copy = () => navigator.clipboard.writeText(entry.npub).then(() => toast("The npub is copied."));
  const fact = (label, ...value) => h("div", h("dt", label), h("dd", value));
  return h("dl.card.facts",
    fact("Schedule", settings.schedule),
    fact("Next run", ago(isLive() && entry.next_run)),
    fact("Queue", entry.queued),
    fact("Restarts", entry.restarts),
    fact("Process", entry.pid ? `${entry.pid} · ${megabytes(entry.memory_bytes)}` : "none"),
    fact("Tokens today", budget(entry.tokens_today, entry.daily_tokens)),
    h("div.npub", h("dt", "Nostr key"),
      h("dd", h("code", entry.npub ?? "damaged; see zoo doctor"), entry.npub && h("button.quiet", { onclick: copy }, "Copy"))));
}

function runs(soul, { before }) {
  const row = (run) => h("tr", { key: run.id },
    h("td", h("a", { href: href(["run", run.id]), "data-row": true }, `#${run.id}`)),
    h("td.dim", clock(run.started)),
    h("td.extra", run.trigger),
    h("td", pill(run.outcome ?? "running")),
    h("td.number.extra", run.ended && duration(Math.max(0, run.ended - run.started))),
    h("td.number.extra", whole(run.tokens)),
    h("td.rest", h("a.plain", { href: href(["run", run.id]), tabindex: -1 }, run.result)));
  const headings = ["Run", "Started", "Trigger.extra", "Outcome", "Took.number.extra", "Tokens.number.extra", "Result"];
  return {
    load: () => read("runs", { soul, before }),
    render: (found) => card(null, null,
      found.length ? table("runs", headings, found.map(row)) : empty("No runs yet", "Run now does its duty once, and Chat puts a question to its model."),
      pager(found)),
  };
}

function log(soul) {
  const advice = () => (state.status.running ? "New lines appear here as it writes them." : "It wrote nothing while the Zoo ran.");
  return {
    load: () => read("log", { soul }),
    render: (lines) => card(null, null, lines.length
      ? h("pre.log", { follow: true, tabindex: 0, "aria-label": "Log" }, lines.join("\n"))
      : empty("The log is empty", advice())),
  };
}
