// The operator's edits of waiting calls. Each is kept with the call that it changes, so that it outlasts a reload or
// a lapse, and passes to the same call if its soul asks again.

import { parseExactly } from "../api.js";
import { h, visible } from "../dom.js";
import { draftOf, draftsNamed, keepDraft } from "../drafts.js";
import { state } from "../state.js";
import { card, soulLink } from "../ui.js";

export const UNSEEN = /[^\P{Cc}\n\t]|[\p{Cf}\p{Default_Ignorable_Code_Point}\u2028\u2029\u2800]/gu;
const MONOSPACED = ["command", "url", "body", "path"];

const nameOf = ({ id, asked }) => `approval ${id} ${asked}`; // Another Zoo on this port has the same ids.
const callOf = ({ soul, method, arguments: given }) => JSON.stringify([soul, method, given]);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** The edited fields of an approval, as text. */
export const editsOf = (approval) => new Map(draftOf(nameOf(approval))?.fields);

export function keepEdits(approval, fields) {
  keepDraft(nameOf(approval), fields?.size > 0 && { id: approval.id, call: callOf(approval), fields: [...fields] });
  state.redraw();
}

export function editedArguments(approval) {
  const parsed = ([name, text]) => {
    try {
      return [name, typeof approval.arguments[name] === "string" ? text : parseExactly(text)];
    } catch {
      throw new Error(`The field \`${name}\` must be JSON, such as 1, true or ["a"].`);
    }
  };
  return Object.fromEntries([...editsOf(approval)].map(parsed));
}

/** Pass each edit whose approval is over to the same call, if that waits again. */
export function passOnEdits(pending) {
  for (const name of strays(pending)) {
    const { call, fields } = draftOf(name);
    const heir = pending.find((approval) => callOf(approval) === call && !editsOf(approval).size);
    if (!heir) continue;
    keepEdits(heir, new Map(fields));
    keepDraft(name, null);
  }
}

const strays = (shown) => draftsNamed("approval ").filter((name) => !shown.some((approval) => nameOf(approval) === name));

export function strayEdits(shown) {
  return strays(shown).map((name) => {
    const { id, call, fields } = draftOf(name);
    const [soul, method] = JSON.parse(call);
    const discard = h("button", { onclick: (event) => event.detail < 2 && (keepDraft(name, null), state.redraw()) }, "Discard");
    return card(["Your edit of ", soulLink(soul), "'s ", h("code", method), ` (#${id})`], discard,
      h("p.banner", "That call no longer waits. If the same one is asked for again, it gets this edit."),
      h("div.fields", fields.map(([field, text]) => box(field, text, { readonly: true }, true))));
  });
}

/** Each argument of a call, in full. */
export function fields(approval, isEditable) {
  const edits = editsOf(approval);
  const isSwitch = ([, value]) => typeof value === "boolean";
  return h("div.fields", Object.entries(approval.arguments).sort((a, b) => isSwitch(a) - isSwitch(b)).map(([name, original]) => {
    const text = edits.get(name) ?? asText(original);
    function edit(value) {
      const now = editsOf(approval);
      value === asText(original) ? now.delete(name) : now.set(name, value);
      keepEdits(approval, now);
    }
    if (typeof original === "boolean") {
      const onchange = (event) => edit(String(event.target.checked));
      return h("label.switch", { key: name }, h("input", { type: "checkbox", checked: text === "true", disabled: !isEditable, onchange }), name);
    }
    const isLong = name === "text" || MONOSPACED.includes(name) || asText(original).length > 30;
    return box(name, text, { readonly: !isEditable, oninput: (event) => edit(event.target.value) }, isLong);
  }));
}

/** The box grows with a copy of its text, so that no part of it can lie out of sight. */
function box(name, text, props, isLong) {
  const spelled = visible(text, UNSEEN);
  return h("div.field", { key: name, class: isLong ? "long" : null },
    h("label", h("span.dim", name),
      h("span.growing", { "data-text": text, class: MONOSPACED.includes(name) ? "mono" : null }, h("textarea", { rows: 1, "aria-label": name, value: text, ...props }))),
    spelled !== text && h("p.banner.wait", h("strong", "It holds characters that do not show. "), "Spelled out: ", h("code", spelled)));
}
