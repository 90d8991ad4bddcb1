// First what needs the operator, then every soul.

import { call, read, sparing } from "../api.js";
import { hourLabels, timeline, timelineLegend, tokenChart } from "../charts.js";
import { h } from "../dom.js";
import { brief, count, dollars, megabytes } from "../format.js";
import { matcher } from "../matching.js";
import { href, isLive, soulNamed, state } from "../state.js";
import { hasFailed, troubles } from "../troubles.js";
import { action, ago, avatar, budget, card, costBudget, empty, heading, notLoaded, pill, searchBox, soulLink, withCode } from "../ui.js";

const TIERS = { 1: "always awake", 2: "wake when needed", 3: "wake when needed" };
const SHOWN_APPROVALS = 4;
const SCREENFUL = 16; // The souls that are drawn at once. The rest come with the timelines.

/** Only the newest slots are read again, and each timeline is described once for each reading. */
const loadActivity = sparing(async (known) => {
  const news = await read("activity", { since: known?.settled });
  const kept = known?.slots.filter((slot) => slot.start < known.settled && slot.start > news.now - 86400) ?? [];
  const named = ([soul, start, runs, running, ok, partial, failed, run]) => ({ soul, start, runs, running, ok, partial, failed, run });
  const slots = [...kept, ...news.slots.map(named)];
  const timelines = new Map([...Map.groupBy(slots, (slot) => slot.soul)].map(([soul, own]) => [soul, timeline(own, news.now)]));
  return { ...news, slots, timelines };
});

export default function overview({ query }) {
  const load = () => Promise.all([loadActivity(), state.status.approvals ? read("approvals") : { pending: [] }]);
  const render = ([activity, { pending }]) => [
    heading("Overview", summary(state.status), pauseButton(state.status)),
    h("div.split", needs(troubles(state.status), pending), tokens(state.status, activity)),
    souls(matcher(query.find ?? ""), activity),
  ];
  return { load, render, renderBare: () => render([loadActivity.known(), { pending: [] }]) };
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
  const resumed = (held) => `The Zoo is resumed.${held.length ? ` Still paused by name: ${held.join(", ")}.` : ""}`;
  return paused
    ? action("Resume the Zoo", () => call("resume").then(resumed), { kind: "solid" })
    : action("Pause the Zoo", () => call("pause").then(() => "The Zoo is paused."));
}

function needs(alerts, pending) {
  const isUrgent = (alert) => alert.fault || hasFailed(alert);
  const more = (state.status.approvals ?? 0) - Math.min(pending.length, SHOWN_APPROVALS);
  const items = [
    ...alerts.filter(isUrgent).map(alertItem),
    ...pending.slice(0, SHOWN_APPROVALS).map(approvalItem),
    ...(more > 0 ? [h("li", h("a", { href: href(["approvals"]) }, `${count(more, "more approval")} →`))] : []),
    ...alerts.filter((alert) => !isUrgent(alert)).map(alertItem),
  ];
  const total = alerts.length + (state.status.approvals ?? 0);
  return card("Needs you", total > 0 && h("span.badge", total),
    total ? h("ul.needs", items) : empty("Nothing needs you", "Failures, alerts and calls that wait for your approval, appear here."));
}

export function alertItem(alert) {
  const { cause, text, fault, since, soul, failure } = alert;
  const open = (label, path) => h("a.button", { href: href(path), "data-row": true }, label);
  return h("li", { key: cause },
    fault ? pill("failed", "fault") : pill(hasFailed(alert) ? "failed" : "alert"),
    h("p", withCode(text), " ", h("span.dim", ago(since))),
    h("div.tools",
      failure ? open(`Run ${failure.run}`, ["run", failure.run]) : soulNamed(soul) && open("Open", ["soul", soul]),
      failure && retryButton(failure)));
}

/** It does the same work again, so a success clears the alert. */
function retryButton({ task, soul, run, kind, is_open }) {
  const isNotice = kind === "notice";
  const retry = () => (isNotice ? call("retry_notices", { run }) : call("retry_task", { id: task })).then(() => `${soul} is trying again.`);
  const awaitsModel = state.status.waiting?.some((group) => group.soul === soul && group.waiting_for === "model");
  if (is_open && !awaitsModel && !isNotice) return pill("pending", "not over yet");
  return (task || isNotice) && action("Retry", retry, { id: `retry run ${run}`, kind: "solid", name: `Retry run ${run}` });
}

function approvalItem({ id, soul, method, arguments: given }) {
  return h("li", { key: id },
    pill("busy", "approval"),
    h("p.clamp", soulLink(soul), " asks for ", h("code", method), " ", h("span.dim", brief(given.path ?? given.command ?? given.url ?? given.text ?? given).slice(0, 300))),
    h("a.button.solid", { href: href(["approvals"], { id }), "data-row": true }, "Review"));
}

function tokens({ model, tokens_today, daily_tokens, cost_today, daily_cost }, activity) {
  const advice = model ? "Each day's spending appears here, by soul." : "No model is set. Set one with `zoo model set`.";
  return card("Spending", null,
    h("dl.today", h("dt", "Tokens today"), h("dd", budget(tokens_today, daily_tokens)), h("dt", "Cost today"), h("dd", costBudget(cost_today, daily_cost))),
    !activity ? notLoaded() : activity.spent.length ? tokenChart(activity) : empty("None spent in two weeks", advice));
}

function souls(matches, activity) {
  const found = state.status.souls.filter((soul) => matches(`${soul.name} ${soul.role} ${soul.state}`));
  const drawn = activity || state.link !== "live" ? found : found.slice(0, SCREENFUL);
  const head = h("tr",
    h("th", "Soul"), h("th", "State"), h("th.day", "Runs in 24 hours"), h("th.number", "Last run"), h("th.number", "Next"),
    h("th.number.extra", "Queue"), h("th.number.extra", "Memory"), h("th.spend", "Tokens today"), h("th.number", "Cost today"));
  const tiers = [...Map.groupBy(drawn, (soul) => soul.tier)].map(([tier, members], index) =>
    h("tbody", { key: tier },
      h("tr.tier",
        h("th", { colspan: 2, scope: "rowgroup" }, `Tier ${tier}`, h("span.dim", ` · ${TIERS[tier]}`)),
        h("td.day", index === 0 && activity && hourLabels(activity.now)),
        h("td", { colspan: 6 })),
      members.map((soul) => soulRow(soul, activity))));
  return card("Souls", searchBox("find", "Filter souls"),
    found.length ? h("table.rows.souls", h("thead", head), tiers) : empty("No soul matches", "Filter by name, role or state."),
    activity && timelineLegend());
}

function soulRow(soul, activity) {
  const cell = (kind, label, ...content) => h(`td.${kind}`, { "data-label": label }, content);
  return h("tr", { key: soul.name },
    h("td.who", h("a", { href: href(["soul", soul.name]), "data-row": true }, avatar(soul.name), h("span.name", soul.name), h("span.dim", soul.role))),
    h("td.state", pill(soul.state)),
    h("td.day", activity && (activity.timelines.get(soul.name) ?? timeline([], activity.now))),
    cell("number", "last", ago(soul.last_run), ["failed", "partial"].includes(soul.last_outcome) && h("strong.failed", { title: soul.last_error }, ` ${soul.last_outcome}`)),
    cell("number", "next", ago(isLive() && soul.next_run)),
    cell("number.extra", "queue", h("span", { class: soul.queued ? null : "dim" }, soul.queued)),
    cell("number.extra", "memory", h("span", { class: soul.memory_bytes ? null : "dim" }, megabytes(soul.memory_bytes))),
    h("td.spend", { "data-label": "tokens" }, budget(soul.tokens_today, soul.daily_tokens)),
    cell("number", "cost", h("span", { class: soul.cost_today ? null : "dim" }, dollars(soul.cost_today))));
}
