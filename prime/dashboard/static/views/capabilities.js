// What one holder has, each with its revoke button.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { brief } from "../format.js";
import { action, card, dialog, empty, pill, soulLink, table, withCode } from "../ui.js";

/** Loads what `soul` holds, or with none what everyone does. */
export function holdings(soul) {
  let known = {};
  return async () => (known = { ...known, ...(await read("caps", { soul, seen: known.version })) }).holders;
}

export default function capabilities(soul) {
  const render = ([held = { caps: {}, approve: [], reach: [] }]) => [
    card(null, null, Object.keys(held.caps).length
      ? table("caps", ["Capability", "Grants", "", ""], Object.keys(held.caps).map((cap) => row(held, cap)))
      : empty("It holds nothing", `Give it a capability with \`zoo grant ${soul} CAP VALUE\`.`),
      held.approve.some((name) => !(name in held.caps)) && h("footer.pager.dim", `These wait for your approval: ${held.approve.join(", ")}`)),
    held.reach.length > 0 && card("Within its reach", h("span.dim", "It can borrow these from other souls"), reach(held.reach)),
  ];
  return { load: holdings(soul), render };
}

function row({ soul, approve, grants }, cap) {
  async function revoke() {
    const undo = `zoo grant ${soul} ${cap} VALUE`;
    const text = `Its calls stop at once, and all that it handed on is revoked too. Only \`${undo}\` gives it back.`;
    if (!(await dialog(`Revoke ${cap} from ${soul}?`, h("p", withCode(text)), "Revoke"))) return null;
    await call("revoke", { soul, cap });
    return `${soul} no longer holds ${cap}.`;
  }
  const terms = (grant) => h("div",
    grant.scope !== true && [h("code", brief(grant.scope)), " "],
    h("span.dim", [`from ${grant.from}`, grant.limits, grant.preapproved && "approved beforehand"].filter(Boolean).join(" · ")));
  return h("tr", { key: cap },
    h("td", h("span.name", cap)),
    h("td.wrap", grants.filter((grant) => grant.cap === cap && grant.state === "live").map(terms)),
    h("td", approve.includes(cap) && pill("waiting", "needs approval")),
    h("td.number", action("Revoke", revoke, { id: `revoke ${soul} ${cap}`, kind: "danger", name: `Revoke ${cap}` })));
}

function reach(others) {
  const gained = (gains) => Object.entries(gains).map(([cap, scope]) => h("div", cap, scope !== true && [" ", h("code", brief(scope))]));
  return table("reach", ["Soul", "By way of", "Would gain"], others.map(({ soul, via, gains }) =>
    h("tr", h("td", soulLink(soul)), h("td.wrap.dim", via.join("; ")), h("td.wrap", Object.keys(gains).length ? gained(gains) : h("span.dim", "nothing new")))));
}
