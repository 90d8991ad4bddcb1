// Draws a Mermaid flowchart as SVG. Any other diagram is shown as its source.

import { h, visible } from "../dom.js";
import { layOut } from "./layout.js";
import { parse, Undrawable } from "./parse.js";

const [LINE_HEIGHT, WRAP_AT, TITLE_HEIGHT] = [17, 190, 18];
const SHRINKS_UP_TO = 1100; // A wider chart scrolls, since it would shrink past reading.
const HEADS = { arrow: "M0 0L-8 -4V4Z", dot: "M0 0a4 4 0 1 0 -8 0a4 4 0 1 0 8 0", cross: "M-1 -4L-9 4M-1 4L-9 -4" };

const box = (radius) => (x, y) => h("rect", { x: -x, y: -y, width: 2 * x, height: 2 * y, rx: radius ?? y });
const outline = (d) => (x, y) => h("path", { d: d(x, y) });
// Each shape: the size that it needs around a text, and its outline by half of its width and height.
const SHAPES = {
  box: [(w, t) => [w + 24, t + 14], box(3)],
  rounded: [(w, t) => [w + 24, t + 14], box(9)],
  stadium: [(w, t) => [w + 30, t + 14], box()],
  circle: [(w, t) => Array(2).fill(Math.hypot(w, t) + 14), box()],
  diamond: [(w, t) => [1.5 * w + 2 * t, 2 * t + w / 4 + 10], outline((x, y) => `M${-x} 0L0 ${-y}L${x} 0L0 ${y}Z`)],
  hexagon: [(w, t) => [w + 40, t + 14], outline((x, y) => `M${-x} 0l12 ${-y}H${x - 12}L${x} 0l-12 ${y}H${12 - x}Z`)],
  slanted: [(w, t) => [w + 40, t + 14], outline((x, y) => `M${-x} ${y}L${10 - x} ${-y}H${x}L${x - 10} ${y}Z`)],
  subroutine: [(w, t) => [w + 36, t + 14], outline((x, y) => `M${-x} ${-y}H${x}V${y}H${-x}ZM${6 - x} ${-y}V${y}M${x - 6} ${-y}V${y}`)],
  cylinder: [(w, t) => [w + 24, t + 36], outline((x, y) => `M${-x} ${5 - y}A${x} 5 0 0 1 ${x} ${5 - y}V${y - 5}A${x} 5 0 0 1 ${-x} ${y - 5}ZM${x} ${5 - y}A${x} 5 0 0 1 ${-x} ${5 - y}`)],
};
const shapeOf = (node) => (Object.hasOwn(SHAPES, node.shape) ? SHAPES[node.shape] : SHAPES.box);

export function diagram(source) {
  try {
    return figure(parse(source), source);
  } catch (error) {
    if (!(error instanceof Undrawable)) throw error;
    return h("figure", h("pre", source), h("figcaption.dim", `${error.message}, so this is its source.`));
  }
}

function figure(chart, source) {
  const { direction, nodes, edges, groups } = chart;
  const isSideways = direction === "LR" || direction === "RL";
  const sign = direction === "RL" || direction === "BT" ? -1 : 1;
  const turned = (a, b) => (isSideways ? [a, b] : [b, a]);
  const xy = (along, across) => turned(sign * along, across).map((number) => Math.round(number * 10) / 10);
  measure(chart, isSideways, sign);
  layOut(chart);

  const lines = edges.filter((edge) => edge.style !== "unseen");
  const halves = (item) => turned(item.length / 2, item.breadth / 2);
  const placed = (item) => ({ transform: `translate(${xy(item.along, item.across)})` });
  const ends = (...among) => ({ "data-ends": among.flatMap((edge) => [edge.from, edge.to]).map((end) => nodes.indexOf(end)).join(" ") });
  const port = ports(lines);
  const labels = Map.groupBy(lines.filter((edge) => edge.label), (edge) => edge.route[1]);

  const corners = [...nodes, ...groups, ...edges.flatMap((edge) => edge.route)].flatMap((item) =>
    [-0.5, 0.5].map((half) => xy(item.along + half * item.length, item.across + half * item.breadth)));
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const sorted = corners.map((corner) => corner[axis]).sort((a, b) => a - b);
    return [sorted[0] - 8, Math.ceil(sorted.at(-1) - sorted[0]) + 16];
  });
  const svg = h("svg", { width, height, viewBox: `${left} ${top} ${width} ${height}`, class: width <= SHRINKS_UP_TO && "shrinks", role: "img", "aria-label": "Flowchart", onpointerover: light, onpointerleave: light },
    groups.map((group) => h("g.cluster", placed(group), box(8)(...halves(group)), h("text", { x: 10 - halves(group)[0], y: 18 - halves(group)[1] }, group.label))),
    lines.map((edge) => h("g.wire", { class: edge.style, ...ends(edge) }, h("title", [edge.from.label, edge.label, "→", edge.to.label].filter(Boolean).join(" ")), wire(edge, port, xy))),
    [...labels].map(([bend, among]) => h("g.words", { ...placed(bend), ...ends(...among) }, box(4)(...halves(bend)), rowsOf(among[0]))),
    nodes.map((node, index) => h("g.shape", { ...placed(node), "data-node": index }, shapeOf(node)[1](...halves(node)), rowsOf(node))));
  return h("figure.flowchart", h("div", { tabindex: 0 }, svg), h("details", h("summary.dim", "Source"), h("pre", source)));
}

/** Wrap each label, and note the room that it needs in the layout's own terms. */
function measure({ nodes, edges, groups }, isSideways, sign) {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.font = `13px ${getComputedStyle(document.body).fontFamily}`;
  const widthOf = (text) => pen.measureText(visible(text)).width;
  const sized = (width, height) => (isSideways ? { length: width, breadth: height } : { length: height, breadth: width });
  function wrap(item) {
    item.rows = item.label.split("\n").flatMap((line) => line.trim().split(/ +/).reduce((rows, word) =>
      (rows.length && widthOf(`${rows.at(-1)} ${word}`) <= WRAP_AT ? rows.with(-1, `${rows.at(-1)} ${word}`) : [...rows, word]), []));
    return [Math.max(...item.rows.map(widthOf)), item.rows.length * LINE_HEIGHT];
  }
  for (const node of nodes) Object.assign(node, sized(...shapeOf(node)[0](...wrap(node))));
  for (const edge of edges.filter((edge) => edge.label)) edge.size = sized(...wrap(edge).map((size, axis) => size + (axis ? 0 : 8)));
  const top = isSideways ? "side" : sign > 0 ? "start" : "end";
  for (const group of groups) group.room = { side: 0, start: 0, end: 0, [top]: TITLE_HEIGHT, ...sized(widthOf(group.label) + 20, 0) };
}

const rowsOf = ({ rows }) => rows.map((row, index) => h("text", { y: (index - (rows.length - 1) / 2) * LINE_HEIGHT + 4.5 }, row));

/** Give a function for where a line meets a box or group. The lines on one side keep apart, in the order of their bends. */
function ports(edges) {
  const sides = new Map();
  const sideOf = (end, bend) => `${Math.sign(bend.along - end.along)} ${end.id}`;
  for (const { route } of edges) {
    for (const [end, bend] of [[route[0], route[1]], [route.at(-1), route.at(-2)]]) sides.set(sideOf(end, bend), (sides.get(sideOf(end, bend)) ?? new Set()).add(bend));
  }
  return (whole, end, bend, nudge) => {
    const bends = [...sides.get(sideOf(end, bend))].sort((a, b) => a.across - b.across);
    const offset = (bends.indexOf(bend) - (bends.length - 1) / 2) * Math.min(14, (0.7 * end.breadth) / bends.length) + nudge;
    const share = Math.min(1, Math.abs((2 * offset) / end.breadth));
    const reach = whole.shape === "diamond" ? 1 - share : whole.shape === "circle" ? Math.sqrt(1 - share ** 2) : 1;
    const side = Math.sign(bend.along - end.along);
    return { side, along: whole.along + (side * reach * whole.length) / 2, clear: whole.along + (side * (whole.span ?? whole.length)) / 2, across: end.across + offset };
  };
}

/** A line runs straight through each rank, where it can meet no box, and curves between the ranks. */
function wire({ from, to, route, isBackward, head, tail }, port, xy) {
  const [early, late] = isBackward ? [to, from] : [from, to];
  const loop = route[0] === route.at(-1) ? 7 : 0;
  const [start, end] = [port(early, route[0], route[1], -loop), port(late, route.at(-1), route.at(-2), loop)];
  const curve = (a, b) => `C${xy((a.along + b.along) / 2, a.across)} ${xy((a.along + b.along) / 2, b.across)} ${xy(b.along, b.across)}`;
  let last = { along: start.clear, across: start.across };
  let d = `M${xy(start.along, start.across)}L${xy(last.along, last.across)}`;
  for (const { along, span, across } of route.slice(1, -1).filter((bend) => bend.span || bend.along > end.along)) {
    d += `${curve(last, { along: along - span / 2, across: across - loop })}L${xy(along + span / 2, across - loop)}`;
    last = { along: along + span / 2, across: across + loop };
    if (loop) d += `L${xy(last.along, last.across)}`;
  }
  d += `${curve(last, { along: end.clear + 8 * end.side, across: end.across })}L${xy(end.along, end.across)}`;
  const tip = (kind, { along, across, side }) => kind && h("path.tip", { d: HEADS[kind], transform: `matrix(${xy(-side, 0)} ${xy(0, 1)} ${xy(along, across)})` });
  return [h("path", { d }), tip(isBackward ? tail : head, end), tip(isBackward ? head : tail, start)];
}

/** Fade the lines that do not touch the box under the pointer. */
function light({ target, currentTarget }) {
  const node = target.closest("[data-node]")?.dataset.node;
  for (const line of currentTarget.querySelectorAll("[data-ends]")) line.classList.toggle("faint", Boolean(node) && !line.dataset.ends.split(" ").includes(node));
}
