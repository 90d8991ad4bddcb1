// The pieces that views are made of.

import { h, patch } from "./dom.js";
import { capitalised, clock, compact, dollars, relative } from "./format.js";
import { href, isLive, route, setFilter, soulNamed, state } from "./state.js";

const TONES = {
  good: "idle ok done healthy approved granted",
  work: "busy starting running request",
  wait: "paused stopped backoff cancelled waiting pending unverified unknown alert failing expired partial queued withdrawn",
  bad: "failed hung denied unhealthy refused revoked",
};
const TONE = new Map(Object.entries(TONES).flatMap(([tone, words]) => words.split(" ").map((word) => [word, tone])));
const working = new Set(); // The actions under way, by id.

export const toneOf = (word) => TONE.get(word) ?? "plain";
export const pill = (word, label = word) => h("span.pill", { class: toneOf(word) }, label);
export const ago = (moment) => (moment ? h("time", { onpointerenter: ({ target }) => (target.title = clock(moment)) }, relative(moment)) : h("span.dim", "–"));
export const empty = (title, advice) => h("div.empty", h("strong", title), h("p", withCode(advice)));
export const notLoaded = () => state.link !== "live" && empty("This was not open while the Zoo ran", "`zoo dashboard` shows it read-only, and `zoo up` starts the Zoo.");

/** Prime's messages set commands in backticks. */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

export function heading(title, about, ...tools) {
  return h("header.heading", h("div", h("h1", title), h("p.dim", about)), h("div.tools", tools));
}

export function card(title, tools, ...body) {
  return h("section.card", title && h("header", h("h2", title), h("div.tools", tools)), body);
}

export function avatar(name) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 0) % 8;
  return h("span.avatar", { class: `hue-${hue}`, "aria-hidden": "true" }, capitalised(name.slice(0, 2)));
}

export function soulLink(name) {
  return soulNamed(name) ? h("a.name", { href: href(["soul", name]) }, name) : h("span.name", name);
}

/** What is spent of a budget, as a bar and in figures. `spell` gives an amount with its unit. */
function meter(spent, limit, spell, unit = "") {
  if (!limit) return h("span.budget", spell(spent));
  const share = spent / limit;
  const label = `${spell(spent)} of ${spell(limit)}${unit} spent today`;
  return h("span.budget", { title: label },
    h("progress", { value: Math.min(share, 1), "aria-label": label, class: share >= 0.95 ? "bad" : share >= 0.75 ? "wait" : null }),
    h("span", spell(spent), h("span.dim", ` / ${spell(limit)}`)));
}

export const budget = (spent = 0, limit = 0) => meter(spent, limit, compact, " tokens");
export const costBudget = (spent = 0, limit = 0) => meter(spent, limit, dollars);

/** A heading is `"Label"` or `"Label.class"`. */
export function table(kind, headings, rows) {
  const cells = headings.map((text) => h(["th", ...text.split(".").slice(1)].join("."), text.split(".")[0]));
  return h(`table.rows.${kind}`, h("thead", h("tr", cells)), h("tbody", rows));
}

export function searchBox(name, label) {
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
    value: route().query[name] ?? "",
    oninput: (event) => setFilter(name, event.target.value),
  });
}

/** A choice is a value, or `[value, label]`. */
export function chooser(name, label, choices) {
  const chosen = route().query[name] ?? "";
  const options = new Map([["", label], ...choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]))]);
  if (!options.has(chosen)) options.set(chosen, chosen);
  const onchange = (event) => setFilter(name, event.target.value);
  return h("select", { "aria-label": label, value: chosen, onchange },
    [...options].map(([value, text]) => h("option", { value }, text)));
}

/** A button that changes the Zoo. What `act` returns or throws is shown as a toast. One that only `reads` needs no Prime. */
export function action(label, act, { id = label, kind = null, name = null, disabled = false, reads = false } = {}) {
  async function onclick(event) {
    // The second half of a double click could land on the next item, which has just moved up.
    if (working.has(id) || event.detail > 1) return;
    working.add(id);
    state.redraw();
    try {
      const outcome = await act();
      if (outcome) toast(outcome);
    } catch (error) {
      toast(capitalised(error.message), "bad");
    }
    working.delete(id);
    await state.refresh();
  }
  const busy = working.has(id) && "true";
  return h("button", { class: kind, "aria-label": name, "aria-busy": busy, disabled: disabled || !(reads || isLive()), onclick }, label);
}

let toasts = [];

export function toast(text, tone = "good") {
  const show = (list) => patch(document.getElementById("toasts"), (toasts = list));
  const dismiss = () => show(toasts.filter((other) => other !== made));
  const made = h("div.toast", { key: Symbol(), class: tone, onclick: dismiss }, withCode(text.slice(0, 600)));
  show([...toasts.slice(-2), made]);
  setTimeout(dismiss, tone === "bad" ? 15_000 : 4000);
}

/** Resolves to whether the operator chose `yes`. With no `yes` it only informs. */
export function dialog(title, body, yes) {
  const element = document.getElementById("dialog");
  const button = (label, value, props) => h("button", { ...props, onclick: () => element.close(value) }, label);
  patch(element, [
    h("h2", { id: "dialog-title" }, title),
    h("div", body),
    h("footer.tools", button(yes ? "Cancel" : "Close", "", { autofocus: true }), yes && button(yes, "yes", { class: "danger solid" })),
  ]);
  element.returnValue = "";
  element.showModal();
  return new Promise((resolve) => (element.onclose = () => resolve(element.returnValue === "yes")));
}

const PAGE = 100;

/** The server gives a long list a page at a time, newest first. `before` in the address picks the page. */
export function pager(rows, column = "id") {
  const { path, query } = route();
  if (rows.length < PAGE && !query.before) return null;
  return h("footer.pager",
    query.before && h("a", { href: href(path, { ...query, before: "" }) }, "← Newest"),
    rows.length >= PAGE && h("a", { href: href(path, { ...query, before: rows.at(-1)[column] }) }, "Older →"));
}
