// The drawing of authority: souls on the left, what they hold on the right, and a line for each grant.

import { h } from "./dom.js";
import { brief } from "./format.js";
import { href, state } from "./state.js";

const ROW = 32;
const [WIDTH, LEFT, RIGHT] = [960, 190, 690];
const GROUP_ABOVE = 16; // With more souls than this, those that hold the same share a row.
const KINDS = { files: "folder", web: "host", ask: "signal", publish: "publish" };
const LEGEND = { use: "may use or read", write: "may write", approval: "each call waits for you" };

let lit = null; // The node under the pointer or the focus.

/** What a soul holds, one thing at a time. */
function edgesOf({ caps, approve }) {
  return Object.entries(caps).flatMap(([cap, scope]) => {
    const items = scope === true ? [[""]] : Array.isArray(scope) ? scope.map((item) => [brief(item)]) : Object.entries(scope);
    return items.map(([item, mode]) => ({
      id: `${cap} ${item}`,
      kind: item ? (KINDS[cap] ?? cap) : "",
      label: item === "*" ? "any" : cap === "publish" ? `kind ${item}` : item || cap,
      style: approve.includes(cap) ? "approval" : mode === "rw" ? "write" : "use",
    }));
  });
}

function holdersOf(holdings) {
  const sameness = (held) => (holdings.length > GROUP_ABOVE ? JSON.stringify([held.caps, held.approve]) : held.soul);
  return [...Map.groupBy(holdings, sameness).values()].map((alike) => ({
    id: alike[0].soul,
    names: alike.map((held) => held.soul),
    edges: edgesOf(alike[0]),
  }));
}

export function graph(holdings) {
  const holders = holdersOf(holdings);
  const things = [...new Map(holders.flatMap((holder) => holder.edges).map((edge) => [edge.id, edge])).values()];
  things.sort((a, b) => a.kind.localeCompare(b.kind) || a.label.localeCompare(b.label));
  const height = Math.max(holders.length, things.length) * ROW;
  const places = new Map([holders, things].flatMap((side) => side.map(({ id }, index) => [id, ((index + 0.5) * height) / side.length])));
  const links = holders.flatMap((holder) => holder.edges.map((edge) => ({ ends: [holder.id, edge.id], style: edge.style })));
  const near = new Set(links.filter(({ ends }) => ends.includes(lit)).flatMap(({ ends }) => ends));
  const shade = (isNear) => (places.has(lit) ? (isNear ? "lit" : "faint") : "");

  function line({ ends, style }) {
    const [from, to] = ends.map((id) => places.get(id));
    const middle = (LEFT + RIGHT) / 2;
    return h("path.edge", { class: `${style} ${shade(ends.includes(lit))}`, d: `M${LEFT} ${from}C${middle} ${from} ${middle} ${to} ${RIGHT} ${to}` });
  }
  function node(id, [x, width], { label, aside, about, open }) {
    const light = (value) => () => ((lit = value), state.redraw());
    const props = {
      class: shade(id === lit || near.has(id)),
      transform: `translate(${x} ${places.get(id)})`,
      tabindex: 0,
      role: open ? "link" : "img",
      "data-row": true,
      onpointerenter: light(id), onfocus: light(id), onpointerleave: light(null), onblur: light(null),
      onclick: open, onkeydown: (event) => event.key === "Enter" && open?.(),
    };
    const room = Math.floor(width / 8.5) - aside.length;
    return h("g.node", props,
      h("title", about),
      h("rect", { y: -13, width, height: 26, rx: 7 }),
      h("text", { x: 11, y: 4.5 }, label.length > room ? `${label.slice(0, room - 1)}…` : label),
      h("text.aside", { x: width - 10, y: 4 }, aside));
  }
  const holderNode = ({ id, names, edges }) => node(id, [1, LEFT - 1], {
    label: id,
    aside: names.length > 1 ? `+${names.length - 1} alike` : "",
    about: `${names.join(", ")}: ${edges.map((edge) => edge.id.trim()).join(", ") || "nothing"}`,
    open: () => ((lit = null), (location.hash = href(["soul", id, "capabilities"]))),
  });
  const thingNode = ({ id, label, kind }) => node(id, [RIGHT, WIDTH - RIGHT - 1], {
    label,
    aside: kind,
    about: `${id.trim()}: held by ${holders.filter((holder) => holder.edges.some((edge) => edge.id === id)).flatMap((holder) => holder.names).join(", ")}`,
  });
  return h("figure.graph",
    h("div", h("svg", { viewBox: `0 0 ${WIDTH} ${height}`, "aria-label": "Who holds what" }, links.map(line), holders.map(holderNode), things.map(thingNode))),
    h("figcaption",
      Object.entries(LEGEND).map(([style, text]) => h("span", h("svg", h("path.edge.lit", { class: style, d: "M0 5h26" })), text)),
      h("span.dim", "Point at a box to follow its lines. Open a soul to revoke.")));
}
