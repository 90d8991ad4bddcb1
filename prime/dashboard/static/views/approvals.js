// Calls that wait for the operator. Each is shown whole, and what is on the screen is what gets approved.
// A card keeps its place and its size once it is decided, so that no other slides under the pointer.

import { call, read } from "../api.js";
import { diff } from "../diff.js";
import { h, visible } from "../dom.js";
import { brief, capitalised, count } from "../format.js";
import { href, isLive, state } from "../state.js";
import { action, ago, avatar, card, dialog, empty, heading, pill, soulLink, table, withCode } from "../ui.js";
import { askerOf, titleOf } from "../work.js";
import { editedArguments, editsOf, fields, keepEdits, passOnEdits, strayEdits, UNSEEN } from "./edits.js";

const TIMES = [["10 minutes", 600], ["1 hour", 3600], ["8 hours", 28_800]];
const COMPARE_MS = 10_000;
const reasons = new Map(); // For a denial, by approval.
let editedAt = 0; // An edit gives a card a new approval, of which a list that was read meanwhile may not know.

addEventListener("resize", () => document.querySelectorAll(".approval").forEach((element) => (element.style.minHeight = "")));

export default function approvals({ query }) {
  let places = []; // The cards on the screen. Each has its `approval`, and may have a `diff`.

  async function load() {
    const began = performance.now();
    const lists = await read("approvals");
    if (began > editedAt) arrange(lists);
    for (const place of places) await compare(place);
    return lists;
  }
  function arrange({ pending, decided }) {
    const now = new Map([...decided, ...pending].map((approval) => [approval.id, approval]));
    for (const place of places) {
      const known = place.approval;
      place.approval = { ...known, ...(now.get(known.id) ?? (known.state === "pending" && { state: "gone" })) };
    }
    const fresh = pending.filter(({ id }) => !places.some((place) => place.approval.id === id));
    if (!places.length) fresh.sort((a, b) => (b.id === Number(query.id)) - (a.id === Number(query.id)));
    places.push(...fresh.map((approval) => ({ key: `approval-${approval.id}`, approval })));
    passOnEdits(pending);
  }
  function clear() {
    places = places.filter(({ approval }) => approval.state === "pending");
    state.redraw();
  }
  const render = ({ pending, decided }) => [
    heading("Approvals", `${pending.length ? `${count(pending.length, "call")} waiting` : "No call waits"}. An approved call is carried out once, as shown.`,
      h("button", { disabled: places.every(({ approval }) => approval.state === "pending"), onclick: clear }, "Clear the decided")),
    h("div.view", places.length
      ? places.map(waiting)
      : card(null, null, empty("Nothing waits for you", "A call that a soul's `approve` list names stops here until you decide."))),
    strayEdits(places.map(({ approval }) => approval)),
    decided.length > 0 && card("Decided lately", null, table("decided", ["When", "Soul", "Call", "Outcome", "What"], decided.map(decision))),
  ];
  return { load, render };
}

/** Give a waiting write its diff, and now and then a new one, since the file may change. */
async function compare(place) {
  const { id, method, state: standing } = place.approval;
  const isFresh = place.compared?.id === id && performance.now() - place.compared.at < COMPARE_MS;
  if (method !== "file_write" || standing !== "pending" || isFresh) return;
  const drawn = (lines) => (lines.length ? diff(lines.map((line) => visible(line, UNSEEN)), "What it would change") : h("p.dim", "It would change nothing."));
  place.diff = await read("approval_diff", { id }).then(drawn, (error) => h("p.dim", `No diff can be shown: ${error.message}`));
  place.compared = { id, at: performance.now() };
}

function waiting(place) {
  const { approval } = place;
  const { id, soul, method, asked, expires, state: standing } = approval;
  const isPending = standing === "pending";
  const [about, ...preview] = visible(approval.provenance, UNSEEN).split("\n");
  const effect = place.diff ?? (preview.some((line) => line.startsWith("+++ ")) ? diff(preview, "What it would change") : preview.length > 0 && h("pre", preview.join("\n")));
  const fact = (label, ...value) => [h("dt", label), h("dd", value)];
  return h("section.card.approval", { key: place.key, id: place.key, class: isPending ? null : "settled", "aria-label": isPending ? `Approval ${id}` : `Decided: ${id}`, tabindex: -1, "data-row": true },
    h("header",
      h("h2", avatar(soul), h("span", soulLink(soul), method === "request_access" ? " asks for a loan of access" : [" asks for ", h("code", method)])),
      h("span.dim", `#${id} · `, ago(asked), h("span.lapse", " · lapses ", ago(expires)))),
    h("dl.grounds",
      fact("Source", source(approval)),
      fact("Why it waits", withCode(approval.rule), about && h("p", { class: approval.party ? "banner wait" : null }, about))),
    effect && h("div.effect", effect),
    fields(approval, isPending && isLive()),
    h("footer", h("div.tools", { inert: !isPending }, choices(place, Boolean(effect))), !isPending && outcome(approval)));
}

function source({ task, run, origin, soul, helper }) {
  return [
    task ? [`${capitalised(askerOf(task))} asked: `, h("a", { href: href(["task", task.id]) }, titleOf(task))] : origin && origin !== soul ? `Work for ${askerOf({ asker: origin })}` : "Its own work",
    h("span.dim", helper && " · by a helper", run > 0 && [" · ", h("a", { href: href(["run", run]) }, `run ${run}`)]),
  ];
}

function outcome(approval) {
  const { state: standing, reason, result } = approval;
  const text = standing === "gone" ? "It was edited or decided elsewhere." : reason || (standing !== "done" && result) || "";
  return h("p.outcome", { role: "status" }, pill(standing, standing === "gone" ? "no longer waits" : standing), h("span.clamp", text, editsOf(approval).size > 0 && " Your edit is kept."));
}

/** The choices of `zoo approve`. An edit that changes what the card shows of a call's effect is saved and read first. */
function choices(place, hasEffect) {
  const { id, soul, method, party, may_repeat: mayRepeat } = place.approval;
  const isEdited = editsOf(place.approval).size > 0;
  const button = (label, act, options) => action(label, () => deciding(place, act), { id: `decide ${place.key}`, ...options });
  const isUnread = (isEdited && hasEffect) || (method === "file_write" && place.compared?.id !== id);
  const yes = (label, act, options) => button(label, act, { disabled: isUnread, ...options });
  const verb = method === "request_access" ? "Grant" : "Approve";

  async function trust() {
    const text = `${soul} will send anything there unasked, and take its words for yours. That lasts until you change its grant of trusted.`;
    return (await dialog(`Trust ${party}?`, h("p", text), "Trust")) ? approve(place, { allow: "always" }) : null;
  }
  async function repeat() {
    let seconds = 3600;
    const times = h("select", { key: Symbol(), value: seconds, onchange: (event) => (seconds = Number(event.target.value)) }, TIMES.map(([label, value]) => h("option", { value }, label)));
    const body = h("label", `Every other `, h("code", method), ` of ${soul}'s will pass unasked for `, times);
    return (await dialog("Approve this and its like?", body, "Approve")) ? approve(place, { seconds }) : null;
  }
  async function deny() {
    settle(place, await call("deny", { id, reason: reasons.get(id) ?? "" }));
    return `Approval ${id} is denied.`;
  }
  const save = () => saveEdits(place).then(() => `Your edit is saved. It waits as approval ${place.approval.id}.`);
  const onreason = (event) => reasons.set(id, event.target.value);
  return [
    yes(isEdited && !hasEffect ? "Approve as edited" : verb, () => approve(place, {}), { kind: "solid" }),
    mayRepeat && yes("Allow for a time…", repeat),
    party && [yes(`Allow ${party} for the task`, () => approve(place, { allow: "task" })), yes(`Trust ${party}`, trust)],
    isEdited && [button(hasEffect ? "Save and review" : "Save the edit", save), h("button", { onclick: () => keepEdits(place.approval, null) }, "Undo edits")],
    h("div.denial", { key: "denial" },
      h("input", { placeholder: "Reason (optional)", "aria-label": "Reason for a denial", maxlength: 1000, value: reasons.get(id) ?? "", oninput: onreason }),
      button("Deny", deny, { kind: "danger" })),
  ];
}

/** Hold a card's height, which dropping an edit could change. Once its buttons have gone, it takes their focus. */
async function deciding(place, act) {
  if (place.approval.state !== "pending") return null;
  const element = document.getElementById(place.key);
  element.style.minHeight = `${element.getBoundingClientRect().height}px`;
  try {
    return await act();
  } finally {
    if (place.approval.state === "pending") element.style.minHeight = "";
    else if (document.activeElement === document.body || element.contains(document.activeElement)) element.focus({ preventScroll: true });
  }
}

function settle(place, decided) {
  keepEdits(place.approval, null);
  place.approval = { ...place.approval, ...decided };
}

async function saveEdits(place) {
  const edited = editedArguments(place.approval);
  editedAt = Infinity;
  try {
    settle(place, await call("edit_approval", { id: place.approval.id, arguments: edited }));
  } finally {
    editedAt = performance.now();
  }
}

async function approve(place, terms) {
  if (editsOf(place.approval).size) await saveEdits(place);
  const done = await call("approve", { id: place.approval.id, ...terms });
  settle(place, done);
  if (done.state === "queued") return `Approval ${done.id} is queued. ${done.reason}`;
  if (done.state !== "done") throw new Error(`Approval ${done.id} is ${done.state}: ${done.reason || done.result}`);
  return `Approval ${done.id} is carried out.`;
}

function decision({ id, soul, method, state: standing, decided, arguments: given, result, reason }) {
  return h("tr", { key: id },
    h("td.dim", ago(decided)),
    h("td", soulLink(soul)),
    h("td", h("code", method)),
    h("td", pill(standing)),
    h("td.wrap", reason && h("p.dim", reason),
      h("details", h("summary.clamp", brief(given.command ?? given.url ?? given.path ?? given.text ?? given.reason ?? given).slice(0, 200)), h("pre", JSON.stringify(given, null, 2)), h("pre", result))));
}
