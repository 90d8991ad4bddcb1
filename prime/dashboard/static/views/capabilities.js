// What one holder has, each grant with its own revoke button.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { brief, relative } from "../format.js";
import { action, card, dialog, empty, pill, soulLink, table, withCode } from "../ui.js";

const FILE_WRITES = ["file_write", "file_append", "file_move", "file_remove"];

/** The waiting methods that matter to folders of these modes. Where all are read-only, a write is denied unasked. */
export const waitsWithin = (modes, waits) => waits.filter((method) => modes.includes("rw") || !FILE_WRITES.includes(method));

/** Loads what `soul` holds, or with none what everyone does. */
export function holdings(soul) {
  let known = {};
  return async () => (known = { ...known, ...(await read("caps", { soul, seen: known.version })) }).holders;
}

export default function capabilities(soul) {
  const render = ([held = { grants: [], reach: [] }]) => [
    card(null, null, held.grants.length
      ? table("caps", ["Capability", "Covers", "From", "Approval", ""], held.grants.toSorted((a, b) => a.cap.localeCompare(b.cap)).map(row))
      : empty("It holds nothing", `Give it a capability with \`zoo grant ${soul} CAP VALUE\`.`)),
    held.reach.length > 0 && card("Within its reach", h("span.dim", "It can borrow these from other souls"), reach(held.reach)),
  ];
  return { load: holdings(soul), render };
}

function row(grant) {
  const { id, soul, cap, scope } = grant;
  const waits = waitsWithin(Object.values(scope), grant.waits);
  const isStanding = grant.from === "zoo.toml";
  const name = isStanding ? cap : grant.preapproved ? `the approval of ${cap}` : `the loan of ${cap}`;
  const covers = scope !== true && h("code", brief(scope));

  async function revoke() {
    const text = `Its calls stop at once, and all that was handed on from it is revoked too. Other grants of ${cap} stay.`;
    const body = [h("p", covers), h("p", withCode(`${text} Only \`zoo ${grant.preapproved ? "approve" : "grant"}\` gives it back.`))];
    if (!(await dialog(`Revoke ${name} from ${soul}?`, body, "Revoke"))) return null;
    const ended = await call("revoke", { soul, cap, id });
    return ended.length ? `${soul} has lost ${name}.` : "That grant had already ended.";
  }
  return h("tr", { key: id },
    h("td", h("span.name", cap)),
    h("td.wrap", covers, " ", h("span.dim", limitsOf(grant).join(" · "))),
    h("td.dim", isStanding ? grant.from : `lent by ${grant.from}`),
    h("td.waits", waits.length > 0 && [pill("waiting", "needs approval"), waits[0] !== cap && h("span.dim", ` for ${waits.join(", ")}`)]),
    h("td.number", action("Revoke", revoke, { id: `revoke ${id}`, kind: "danger", name: `Revoke ${name}` })));
}

function limitsOf({ methods, uses_left: left, expires, rate, preapproved }) {
  return [
    methods && `only ${methods.join(", ")}`,
    left !== null && (left ? `${left} left` : "spent"),
    expires && `ends ${relative(expires)}`,
    rate && `at most ${rate}`,
    preapproved && "approved beforehand",
  ].filter(Boolean);
}

function reach(others) {
  const gained = (gains) => Object.entries(gains).map(([cap, scope]) => h("div", cap, scope !== true && [" ", h("code", brief(scope))]));
  return table("reach", ["Soul", "By way of", "Would gain"], others.map(({ soul, via, gains }) =>
    h("tr", h("td", soulLink(soul)), h("td.wrap.dim", via.join("; ")), h("td.wrap", Object.keys(gains).length ? gained(gains) : h("span.dim", "nothing new")))));
}
