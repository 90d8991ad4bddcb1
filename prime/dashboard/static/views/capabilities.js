// What one soul holds, each with its revoke button.

import { call } from "../api.js";
import { h } from "../dom.js";
import { brief } from "../format.js";
import { action, card, dialog, empty, pill, soulLink, table, withCode } from "../ui.js";

export default function capabilities(soul) {
  const load = async () => (await call("caps", { soul }))[0];
  const render = (held) => [
    card(null, null, Object.keys(held.caps).length
      ? table("caps", ["Capability", "Covers", ""], Object.entries(held.caps).map(([cap, scope]) => row(held, cap, scope)))
      : empty("It holds nothing", `Give it a capability with \`zoo grant ${soul} CAP VALUE\`.`)),
    held.reach.length > 0 && card("Within its reach", h("span.dim", "It can borrow these from other souls"), reach(held.reach)),
  ];
  return { load, render };
}

function row({ soul, approve, grants }, cap, scope) {
  async function revoke() {
    const undo = `zoo grant ${soul} ${cap} VALUE`;
    const text = `Its calls stop at once, and all that it handed on is revoked too. Only \`${undo}\` gives it back.`;
    if (!(await dialog(`Revoke ${cap} from ${soul}?`, h("p", withCode(text)), "Revoke"))) return null;
    await call("revoke", { soul, cap });
    return `${soul} no longer holds ${cap}.`;
  }
  const limits = grants.filter((grant) => grant.cap === cap && grant.limits).map((grant) => h("span.dim", ` · ${grant.limits}`));
  return h("tr", { key: cap },
    h("td", h("span.name", cap)),
    h("td.wrap", scope === true ? h("span.dim", "all of it") : h("code", brief(scope)), limits, " ", approve.includes(cap) && pill("waiting", "needs approval")),
    h("td.number", action("Revoke", revoke, { id: `revoke ${soul} ${cap}`, kind: "danger", name: `Revoke ${cap}` })));
}

function reach(others) {
  const gained = (gains) => Object.entries(gains).map(([cap, scope]) => h("div", cap, scope !== true && [" ", h("code", brief(scope))]));
  return table("reach", ["Soul", "By way of", "Would gain"], others.map(({ soul, via, gains }) =>
    h("tr", h("td", soulLink(soul)), h("td.wrap.dim", via.join("; ")), h("td.wrap", gained(gains)))));
}
