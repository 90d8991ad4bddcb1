// First what needs the operator, then every soul.

import { call, read, sparing } from "../api.js";
import { hourLabels, timeline, tokenChart } from "../charts.js";
import { h } from "../dom.js";
import { brief, count, megabytes } from "../format.js";
import { href, isLive, soulNamed, state } from "../state.js";
import { action, ago, avatar, budget, card, empty, heading, pill, searchBox, soulLink, withCode } from "../ui.js";

const TIERS = { 1: "always awake", 2: "wake when needed", 3: "wake when needed" };
const SHOWN_APPROVALS = 4;

/** Only the newest slots are read again, and each timeline is described once for each reading. */
const loadActivity = sparing(async (known) => {
  const news = await read("activity", { since: known?.settled });
  const kept = known?.slots.filter((slot) => slot.start < known.settled && slot.end > news.now - 86400) ?? [];
  const slots = [...kept, ...news.slots];
  const timelines = new Map([...Map.groupBy(slots, (slot) => slot.soul)].map(([soul, own]) => [soul, timeline(own, news.now)]));
  return { ...news, slots, timelines };
});

export default function overview({ query }) {
  const load = () => Promise.all([loadActivity(), state.status.approvals ? read("approvals") : { pending: [] }]);
  const render = ([activity, { pending }]) => [
    heading("Overview", summary(state.status), pauseButton(state.status)),
    h("div.split", needs(state.status.alerts, pending), tokens(state.status, activity)),
    souls(query.find?.trim().toLowerCase() ?? "", activity),
  ];
  return { load, render };
}

function summary({ souls, model, sandbox, running, nostr, peers }) {
  const awake = souls.filter((soul) => soul.pid).length;
  const relays = nostr?.relays ?? [];
  return [
    running ? `${awake} of ${count(souls.length, "soul")} awake` : count(souls.length, "soul"),
    running && `sandbox ${sandbox}`,
    model ? `model ${model}` : "no model",
    running && relays.length && `${relays.filter((relay) => relay.connected).length} of ${count(relays.length, "relay")} connected`,
    peers?.length && count(peers.length, "linked Zoo"),
  ].filter(Boolean).join(" · ");
}

function pauseButton({ paused }) {
  return paused
    ? action("Resume the Zoo", () => call("resume").then(() => "The Zoo is resumed."), { kind: "solid" })
    : action("Pause the Zoo", () => call("pause").then(() => "The Zoo is paused."));
}

function needs(alerts, pending) {
  const more = pending.length - SHOWN_APPROVALS;
  const items = [
    ...alerts.filter((alert) => alert.fault).map(alertItem),
    ...pending.slice(0, SHOWN_APPROVALS).map(approvalItem),
    ...(more > 0 ? [h("li", h("a", { href: href(["approvals"]) }, `${count(more, "more approval")} →`))] : []),
    ...alerts.filter((alert) => !alert.fault).map(alertItem),
  ];
  const total = alerts.length + pending.length;
  return card("Needs you", total > 0 && h("span.badge", total),
    total ? h("ul.needs", items) : empty("Nothing needs you", "Alerts, and calls that wait for your approval, appear here."));
}

function alertItem({ cause, text, fault, since, soul }) {
  return h("li", { key: cause },
    fault ? pill("failed", "fault") : pill("alert"),
    h("p", withCode(text), " ", h("span.dim", ago(since))),
    soulNamed(soul) && h("a.button", { href: href(["soul", soul]), "data-row": true }, "Open"));
}

function approvalItem({ id, soul, method, arguments: given }) {
  return h("li", { key: id },
    pill("busy", "approval"),
    h("p.clamp", soulLink(soul), " asks for ", h("code", method), " ", h("span.dim", brief(given.text ?? given).slice(0, 300))),
    h("a.button.solid", { href: href(["approvals"], { id }), "data-row": true }, "Review"));
}

function tokens({ model, tokens_today, daily_tokens, cost_today }, activity) {
  const advice = model ? "Each day's spending appears here, by soul." : "No model is set. Set one with `zoo model set`.";
  const today = [h("span.dim", cost_today ? `today, costing ${cost_today.toFixed(2)}` : "today"), budget(tokens_today, daily_tokens)];
  return card("Tokens", today, activity.spent.length ? tokenChart(activity) : empty("None spent in two weeks", advice));
}

function souls(wanted, activity) {
  const found = state.status.souls.filter((soul) => `${soul.name} ${soul.role} ${soul.state}`.includes(wanted));
  const head = h("tr",
    h("th", "Soul"), h("th", "State"), h("th.day", "Runs in 24 hours"), h("th.number", "Last run"), h("th.number", "Next"),
    h("th.number.extra", "Queue"), h("th.number.extra", "Memory"), h("th.spend", "Tokens today"));
  const tiers = [...Map.groupBy(found, (soul) => soul.tier)].map(([tier, members], index) =>
    h("tbody", { key: tier },
      h("tr.tier",
        h("th", { colspan: 2, scope: "rowgroup" }, `Tier ${tier}`, h("span.dim", ` · ${TIERS[tier]}`)),
        h("td.day", index === 0 && hourLabels(activity.now)),
        h("td", { colspan: 5 })),
      members.map((soul) => soulRow(soul, activity))));
  return card("Souls", searchBox("find", "Filter souls"),
    found.length ? h("table.rows.souls", h("thead", head), tiers) : empty("No soul matches", "Filter by name, role or state."));
}

function soulRow(soul, { timelines, now }) {
  const cell = (kind, label, ...content) => h(`td.${kind}`, { "data-label": label }, content);
  return h("tr", { key: soul.name },
    h("td.who", h("a", { href: href(["soul", soul.name]), "data-row": true }, avatar(soul.name), h("span.name", soul.name), h("span.dim", soul.role))),
    h("td.state", pill(soul.state)),
    h("td.day", timelines.get(soul.name) ?? timeline([], now)),
    cell("number", "last", ago(soul.last_run), ["failed", "partial"].includes(soul.last_outcome) && h("strong.failed", { title: soul.last_error }, " !")),
    cell("number", "next", ago(isLive() && soul.next_run)),
    cell("number.extra", "queue", h("span", { class: soul.queued ? null : "dim" }, soul.queued)),
    cell("number.extra", "memory", h("span", { class: soul.memory_bytes ? null : "dim" }, megabytes(soul.memory_bytes))),
    h("td.spend", budget(soul.tokens_today, soul.daily_tokens)));
}
