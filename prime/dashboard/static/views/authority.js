// Who holds what, and the audit log of what they did with it.

import { read } from "../api.js";
import { h } from "../dom.js";
import { clock } from "../format.js";
import { graph } from "../graph.js";
import { href, state } from "../state.js";
import { card, chooser, empty, heading, pager, pill, soulLink, table } from "../ui.js";
import capabilities, { holdings } from "./capabilities.js";

const EVENTS = ["denied", "call", "failed", "waiting", "approved", "edited", "granted", "revoked", "expired", "withdrawn"];

export default function authority({ path: [, tab], query: { soul, event, before } }) {
  const page = (body, ...tools) => [
    heading("Authority", "A soul can do only what it was handed, and each use is recorded.",
      chooser("soul", "Every soul", state.status.souls.map((entry) => entry.name)), tools),
    h("nav.tabs", { "aria-label": "About authority" },
      h("a", { href: href(["authority"], { soul }), "aria-current": tab !== "audit" && "page" }, "Who holds what"),
      h("a", { href: href(["authority", "audit"], { soul }), "aria-current": tab === "audit" && "page" }, "Audit log")),
    body,
  ];
  if (tab === "audit") {
    const nothing = () => empty("No entry matches", "Every call, denial and change of authority is recorded here.");
    return {
      load: () => read("audit", { soul, event, before }),
      render: (entries) => page(card(null, null, entries.length ? auditTable(entries) : nothing(), pager(entries)), chooser("event", "Any event", EVENTS)),
    };
  }
  const held = holdings(soul);
  const load = () => Promise.all([held(), read("audit", { soul, event: "denied" })]);
  const render = ([holders, denials]) => page([
    card(null, null, graph(holders)),
    soul && capabilities(soul).render(holders),
    card("Latest denials", h("a", { href: href(["authority", "audit"], { soul, event: "denied" }) }, "All denials →"),
      denials.length ? auditTable(denials.slice(0, 5)) : empty("Nothing was denied", "A call that goes beyond its grant, or that you deny, appears here.")),
  ]);
  return { load, render };
}

export function auditTable(entries) {
  return table("audit", ["Time", "Soul", "Event", "Call", "Detail", "Run.number"], entries.map((entry) =>
    h("tr", { key: entry.id },
      h("td.dim", clock(entry.at)),
      h("td", soulLink(entry.soul)),
      h("td", pill(entry.event)),
      h("td", h("code", (entry.method || entry.cap).slice(0, 40))),
      h("td.wrap", entry.detail !== "{}" && entry.detail),
      h("td.number", entry.run > 0 && h("a", { href: href(["run", entry.run]), "data-row": true }, `#${entry.run}`)))));
}
