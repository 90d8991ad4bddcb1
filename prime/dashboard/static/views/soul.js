// One soul: its facts and buttons, above one of four tabs.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { brief, capitalised, clock, dollars, duration, megabytes, whole } from "../format.js";
import { href, isLive, soulNamed, state } from "../state.js";
import { troubles } from "../troubles.js";
import { action, ago, avatar, budget, card, costBudget, empty, notLoaded, pager, pill, table, toast } from "../ui.js";
import capabilities from "./capabilities.js";
import chat from "./chat.js";
import { alertItem } from "./overview.js";

const TABS = new Map(Object.entries({ runs, chat, log, capabilities }));

export default function soul({ path: [, name = "", wanted], query }) {
  const current = TABS.has(wanted) ? wanted : "runs";
  const tab = TABS.get(current)(name, query);
  const load = () => Promise.all([read("soul", { name }), tab.load?.()]);

  function page(settings, body) {
    const entry = soulNamed(settings.name);
    if (!entry) return empty(`${settings.name} has not run yet`, "It appears here once the Zoo has started it.");
    const own = troubles(state.status).filter((alert) => alert.soul === entry.name);
    return [
      h("header.heading",
        h("div.title", avatar(entry.name),
          h("div", h("h1", entry.name, pill(entry.state)), h("p.dim", `${capitalised(entry.role)}, tier ${entry.tier}. ${settings.about}`))),
        h("div.tools", buttons(entry))),
      own.length > 0 && card(null, null, h("ul.needs", own.map(alertItem))),
      facts(entry, settings),
      h("nav.tabs", { "aria-label": "About this soul" }, [...TABS.keys()].map((key) =>
        h("a", { href: href(["soul", name, key]), "aria-current": key === current && "page" }, capitalised(key)))),
      body(),
    ];
  }
  return {
    load,
    render: ([settings, data]) => page(settings, () => tab.render(data)),
    renderBare: () => page({ name, about: "", schedule: "–" }, () => card(null, null, notLoaded())),
  };
}

/** Pause and Stop act on the soul's own holds, which a pause of the whole Zoo leaves as they are. */
function buttons({ name, state: now, holds = [] }) {
  const button = (label, method, say, options) =>
    action(label, () => call(method, { soul: name }).then(say), { id: `${method} ${name}`, ...options });
  const became = (done) => (after) => (after.state === "paused" ? `${name} is no longer stopped, but is still paused.` : `${name} is ${done}.`);
  const resumed = (held) => (held.length ? `${name} goes on once you resume the Zoo.` : `${name} is resumed.`);
  const isDown = now === "stopped" || now === "failed";

  async function runNow() {
    const run = await call("run_duty", { soul: name });
    if (run.outcome !== "ok") throw new Error(`Run ${run.id} of ${name} ${run.outcome === "partial" ? "partly failed" : run.outcome}: ${run.error}`);
    return `Run ${run.id} of ${name} is done. ${run.reply.slice(0, 200)}`;
  }
  return [
    action("Run now", runNow, { id: `run ${name}`, kind: "solid", disabled: isDown || now === "paused" }),
    button("Restart", "restart", became("restarted"), { disabled: now === "paused" }),
    holds.includes("paused") ? button("Resume", "resume", resumed) : button("Pause", "pause", () => `${name} is paused until you resume it.`),
    isDown ? button("Start", "start", became("started")) : button("Stop", "stop", became("stopped")),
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
    fact("Cost today", costBudget(entry.cost_today, entry.daily_cost)),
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
    h("td.number.extra", dollars(run.cost)),
    h("td.rest", h("a.plain", { href: href(["run", run.id]), tabindex: -1 }, run.question && [h("q.dim", brief(run.question).slice(0, 70)), " "], run.result)));
  const headings = ["Run", "Started", "Trigger.extra", "Outcome", "Took.number.extra", "Tokens.number.extra", "Cost.number.extra", "Question and result"];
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
