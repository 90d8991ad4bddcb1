// Calls that wait for the operator. Each is shown whole, and what is on the screen is what gets approved.

import { call, read } from "../api.js";
import { h, visible } from "../dom.js";
import { brief, count } from "../format.js";
import { href, isLive, state } from "../state.js";
import { action, ago, avatar, card, dialog, empty, heading, pill, soulLink, table } from "../ui.js";

const UNSEEN = /[^\P{Cc}\n\t]|[\p{Cf}\p{Default_Ignorable_Code_Point}\u2028\u2029\u2800]/gu;
const drafts = new Map(); // By approval: the edited fields, as text, and the reason for a denial.

export default function approvals({ query }) {
  const first = Number(query.id);
  const render = ({ pending, decided }) => [
    heading("Approvals", pending.length ? `${count(pending.length, "call")} waiting. An approved call is carried out once, as shown.` : "Nothing is published or run until you say so."),
    h("div.view", pending.length
      ? pending.toSorted((a, b) => (b.id === first) - (a.id === first)).map(waiting)
      : card(null, null, empty("Nothing waits for you", "A call that a soul's `approve` list names stops here until you decide."))),
    decided.length > 0 && card("Decided lately", null, table("decided", ["When", "Soul", "Call", "Outcome", "What"], decided.map(decision))),
  ];
  return { load: () => read("approvals"), render };
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function waiting(approval) {
  const { id, soul, method, asked, expires, run, origin, party } = approval;
  if (!drafts.has(id)) drafts.set(id, { fields: new Map(), reason: "" });
  const draft = drafts.get(id);
  const isEdited = draft.fields.size > 0;

  async function deny() {
    await call("deny", { id, reason: draft.reason });
    return `Approval ${id} is denied.`;
  }
  async function trust() {
    const text = `${soul} will send anything there unasked, and take its words for yours. That lasts until you change its grant of trusted.`;
    return (await dialog(`Trust ${party}?`, h("p", text), "Trust")) ? approve(approval, draft, "always") : null;
  }
  function undo() {
    draft.fields.clear();
    state.redraw();
  }
  function onreason(event) {
    draft.reason = event.target.value;
  }
  const [about, ...preview] = approval.provenance.split("\n");
  return h("section.card.approval", { key: id, "aria-label": `Approval ${id}`, tabindex: -1, "data-row": true },
    h("header",
      h("h2", avatar(soul), h("span", soulLink(soul), " asks for ", h("code", method))),
      h("span.dim", `#${id} · `, ago(asked), origin && ` · on behalf of ${origin}`, Boolean(expires) && [" · lapses ", ago(expires)], " · ", h("a", { href: href(["run", run]) }, `run ${run}`))),
    about && h("p.banner.wait", visible(about, UNSEEN)),
    preview.length > 0 && h("pre.preview", visible(preview.join("\n"), UNSEEN)),
    h("div.fields", Object.entries(approval.arguments).map(([name, value]) => field(name, value, draft.fields))),
    h("footer.tools",
      action(isEdited ? "Approve as edited" : "Approve", () => approve(approval, draft), { id: `decide ${id}`, kind: "solid" }),
      party && [
        action(`Allow ${party} for the task`, () => approve(approval, draft, "task"), { id: `decide ${id}` }),
        action(`Trust ${party}`, trust, { id: `decide ${id}` }),
      ],
      isEdited && h("button", { onclick: undo }, "Undo edits"),
      h("div.denial",
        h("input", { placeholder: "Reason (optional)", "aria-label": "Reason for a denial", maxlength: 1000, value: draft.reason, oninput: onreason }),
        action("Deny", deny, { id: `decide ${id}`, kind: "danger" }))));
}

function field(name, original, edits) {
  const text = edits.get(name) ?? asText(original);
  const spelled = visible(text, UNSEEN);

  function oninput(event) {
    event.target.value === asText(original) ? edits.delete(name) : edits.set(name, event.target.value);
    state.redraw();
  }
  // The box grows with a copy of its text, so that no part of a draft can lie out of sight.
  return h("div.field", { key: name, class: name === "text" || asText(original).length > 30 ? "long" : null },
    h("label", h("span.dim", name),
      h("span.growing", { "data-text": text }, h("textarea", { rows: 1, "aria-label": name, value: text, readonly: !isLive(), oninput }))),
    spelled !== text && h("p.banner.wait", h("strong", "It holds characters that do not show. "), "Spelled out: ", h("code", spelled)));
}

async function approve(approval, draft, allow = "once") {
  let { id } = approval;
  if (draft.fields.size) {
    const edited = [...draft.fields].map(([name, text]) => [name, typeof approval.arguments[name] === "string" ? text : parsed(name, text)]);
    ({ id } = await call("edit_approval", { id, arguments: Object.fromEntries(edited) }));
  }
  const done = await call("approve", { id, allow });
  if (done.state === "queued") return `Approval ${id} is queued. ${done.reason}`;
  if (done.state !== "done") throw new Error(`Approval ${id} is ${done.state}: ${done.reason || done.result}`);
  return `Approval ${id} is carried out.`;
}

function parsed(name, text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`The field \`${name}\` must be JSON, such as 1, true or ["a"].`);
  }
}

function decision({ id, soul, method, state: outcome, decided, arguments: given, result, reason }) {
  return h("tr", { key: id },
    h("td.dim", ago(decided)),
    h("td", soulLink(soul)),
    h("td", h("code", method)),
    h("td", pill(outcome)),
    h("td.wrap", reason && h("p.dim", reason), h("details", h("summary.clamp", brief(given.text ?? given).slice(0, 200)), h("pre", JSON.stringify(given, null, 2)), h("pre", result))));
}
