// The drawing of authority: holders on the left, what they hold on the right, and a line for each grant.

import { h } from "./dom.js";
import { brief } from "./format.js";
import { href, soulNamed, state } from "./state.js";
import { waitsWithin } from "./views/capabilities.js";

const ROW = 32;
const WIDE = { width: 960, left: 190, right: 690 };
const NARROW = { width: 380, left: 112, right: 205 };
const GROUP_ABOVE = 16; // With more holders than this, those that hold the same share a row.
const KINDS = { files: "folder", web: "host", ask: "" };
const LEGEND = { use: "may use or read", write: "may write", partly: "some calls wait for you", approval: "each call waits for you" };

let lit = null; // The node under the pointer or the focus.

/** What a holder has, one thing at a time. Where two grants cover one thing, the one that allows more unasked is drawn. */
function edgesOf({ grants }) {
  const edges = grants.filter((grant) => grant.state === "live" && !grant.preapproved).flatMap(({ cap, scope, waits }) => {
    const items = Array.isArray(scope) ? scope.map((item) => [brief(item)]) : typeof scope === "object" ? Object.entries(scope) : [[""]];
    const labelOf = (item) => ({ ask: `ask ${item === "*" ? "any soul" : item}`, publish: `kind ${item}` })[cap] ?? item;
    return items.map(([item, mode]) => ({
      id: `${cap} ${item}`,
      kind: item && (KINDS[cap] ?? cap),
      label: labelOf(item) || cap,
      style: styleOf(cap, mode, waits),
    }));
  });
  const freedom = (edge) => ["approval", "use", "partly", "write"].indexOf(edge.style);
  return [...Map.groupBy(edges, (edge) => edge.id).values()].map((same) => same.sort((a, b) => freedom(b) - freedom(a))[0]);
}

function styleOf(cap, mode, waits) {
  if (waits.includes(cap)) return "approval";
  if (waitsWithin([mode], waits).length) return "partly";
  return mode === "rw" ? "write" : "use";
}

function holdersOf(holdings) {
  const sameness = (held) => (holdings.length > GROUP_ABOVE && soulNamed(held.soul) ? JSON.stringify(edgesOf(held)) : held.soul);
  return [...Map.groupBy(holdings, sameness).values()].map((alike) => ({
    id: alike[0].soul,
    names: alike.map((held) => held.soul),
    edges: edgesOf(alike[0]),
  }));
}

/** Each thing lies level with its holders, so that few lines cross. What every soul holds alike comes first, and needs none. */
function thingsOf(holders) {
  const souls = holders.filter((holder) => soulNamed(holder.id));
  const edges = holders.flatMap((holder, row) => holder.edges.map((edge) => ({ ...edge, holder, row })));
  const things = [...Map.groupBy(edges, (edge) => edge.id).values()].map((lines) => {
    const isCommon = souls.length > 2 && lines.length === souls.length && lines.every((line) => line.style === "use" && souls.includes(line.holder));
    return { ...lines[0], lines, isCommon, level: isCommon ? -1 : lines.reduce((sum, line) => sum + line.row, 0) / lines.length };
  });
  return things.sort((a, b) => a.level - b.level);
}

export function graph(holdings) {
  const { width, left, right } = innerWidth > 760 ? WIDE : NARROW;
  const holders = holdersOf(holdings);
  const things = thingsOf(holders);
  const height = Math.max(holders.length, things.length) * ROW;
  const places = new Map([holders, things].flatMap((side) => side.map(({ id }, index) => [id, ((index + 0.5) * height) / side.length])));
  const isLit = (line) => line.id === lit || line.holder.id === lit;
  const lines = things.flatMap((thing) => thing.lines.filter((line) => !thing.isCommon || isLit(line)));
  const near = new Set([lit, ...lines.filter(isLit).flatMap((line) => [line.id, line.holder.id])]);
  const shade = (isNear) => (places.has(lit) ? (isNear ? "lit" : "faint") : "");

  function curve(line) {
    const [from, to, middle] = [places.get(line.holder.id), places.get(line.id), (left + right) / 2];
    return h("path.edge", { class: `${line.style} ${shade(isLit(line))}`, d: `M${left} ${from}C${middle} ${from} ${middle} ${to} ${right} ${to}` });
  }
  const place = (id, x, across) => ({ id, x, y: places.get(id), across, shade: shade(near.has(id)) });
  return h("figure.graph",
    h("div", h("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": "Who holds what" },
      h("g", lines.map(curve)),
      holders.map((holder) => box(place(holder.id, 1, left - 1), aboutHolder(holder))),
      things.map((thing) => box(place(thing.id, right, width - right - 1), aboutThing(thing))))),
    h("figcaption",
      Object.entries(LEGEND).map(([style, text]) => h("span", h("svg", h("path.edge.lit", { class: style, d: "M0 5h26" })), text)),
      h("span.dim", "A write to a host, or a call that could leak, may wait too. Open a holder to revoke.")));
}

function aboutHolder({ id, names, edges }) {
  return {
    label: id === "local" ? "dropped files" : id,
    aside: names.length > 1 ? `+${names.length - 1}` : "",
    title: `${names.join(", ")}: ${edges.map((edge) => edge.id.trim()).join(", ") || "nothing"}`,
    address: soulNamed(id) ? href(["soul", id, "capabilities"]) : href(["authority"], { soul: id }),
  };
}

function aboutThing({ id, label, kind, lines, isCommon }) {
  const title = `${id.trim()}: held by ${lines.flatMap((line) => line.holder.names).join(", ")}`;
  return { label, aside: isCommon ? "every soul" : kind, title };
}

function box({ id, x, y, across, shade }, { label, aside, title, address }) {
  const light = (value) => () => {
    lit = value;
    state.redraw();
  };
  function open() {
    lit = null;
    if (address) location.hash = address;
  }
  const props = {
    class: shade,
    transform: `translate(${x} ${y})`,
    tabindex: 0,
    role: address ? "link" : "img",
    "data-row": true,
    onpointerenter: light(id),
    onfocus: light(id),
    onpointerleave: light(null),
    onblur: light(null),
    onclick: address && open,
    onkeydown: (event) => void (event.key === "Enter" && open()),
  };
  const room = Math.floor((across - 18 - 6 * aside.length) / 7);
  return h("g.node", props,
    h("title", title),
    h("rect", { y: -13, width: across, height: 26, rx: 7 }),
    h("text", { x: 10, y: 4.5 }, label.length > room ? `${label.slice(0, Math.max(1, room - 1))}…` : label),
    h("text.aside", { x: across - 9, y: 4 }, aside));
}
