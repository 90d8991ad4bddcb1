// Lays a graph out in ranks: lines run from rank to rank, and each rank is ordered so that few of them cross.
// `along` is the way that the chart flows, and `across` lies at right angles to it.
// Boxes have the even ranks. A line has a bend in each rank that it passes, and one of those carries its label.

import { groupsAround, Undrawable } from "./parse.js";

const MOST_BENDS = 10_000;
const [SWEEPS, ROUNDS] = [8, 40];
const MARGIN = { box: 8, bend: 4, group: 8 };
const PADDING = 12; // Inside a group.

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
const membersOf = (end) => end.members ?? [end];

/**
 * Give each node and group its middle, `along` and `across`, each group its `length` and `breadth`, and each edge its `route`.
 * Nodes and labels come with their `length` and `breadth`, and groups with the room that their titles need on each side.
 */
export function layOut({ nodes, edges, groups }) {
  rank(nodes, edges);
  for (const group of groups) {
    const ranks = group.members.map((node) => node.first);
    Object.assign(group, { first: Math.min(...ranks), last: Math.max(...ranks), margin: MARGIN.group });
  }
  for (const node of nodes) Object.assign(node, { last: node.first, margin: MARGIN.box, before: [], after: [] });
  const points = [...nodes, ...bends(edges)];
  const ranks = Map.groupBy(points.toSorted((a, b) => a.first - b.first), (point) => point.first);
  order([...ranks.values()]);
  spreadAcross(points, groups);
  spreadAlong(ranks, groups);
}

/** Put each node after all that lead to it, but for the lines that close a cycle. */
function rank(nodes, edges) {
  const next = new Map(nodes.map((node) => [node, new Set()]));
  for (const { from, to } of edges) for (const a of membersOf(from)) for (const b of membersOf(to)) next.get(a).add(b);
  const [seen, finished] = [new Set(), new Set()];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    for (const other of next.get(node)) seen.has(other) && !finished.has(other) ? next.get(node).delete(other) : visit(other);
    finished.add(Object.assign(node, { first: 0 }));
  }
  nodes.forEach(visit);
  for (const node of [...finished].reverse()) for (const other of next.get(node)) other.first = Math.max(other.first, node.first + 2);
  for (const node of finished) {
    const later = [...next.get(node)].map((other) => other.first);
    if (!node.first && later.length) node.first = Math.min(...later) - 2; // A source moves up to what it feeds.
  }
}

/** Give each edge its route, in the order of the ranks. Lines that leave one box with the same label share it. */
function bends(edges) {
  const [made, shared] = [[], new Map()];
  for (const edge of edges) {
    edge.isBackward = edge.from.first > edge.to.first;
    const [early, late] = edge.isBackward ? [edge.to, edge.from] : [edge.from, edge.to];
    const start = membersOf(early).find((node) => node.first === early.last);
    const end = membersOf(late).find((node) => node.first === late.first);
    const around = [...groupsAround(early), ...groupsAround(late)];
    const key = edge.label && !edge.isBackward && early !== late && JSON.stringify([early.id, edge.label, edge.style, edge.tail]);
    edge.route = [start];
    for (let first = start.first + 1; first < Math.max(end.first, start.first + 2); first++) {
      const isLabel = edge.route.length === 1;
      const group = around.find((group) => group.first <= first && first <= group.last);
      let bend = isLabel && key && shared.get(key);
      if (!bend) made.push((bend = { first, last: first, group, length: 0, breadth: 4, margin: MARGIN.bend, before: [], after: [], ...(isLabel && edge.size) }));
      if (isLabel) shared.set(key, bend);
      edge.route.push(bend);
    }
    edge.route.push(end);
    edge.route.slice(1).forEach((point, index) => {
      point.before.push(edge.route[index]);
      edge.route[index].after.push(point);
    });
    if (made.length > MOST_BENDS) throw new Undrawable("This diagram is too large to draw");
  }
  return made;
}

/** Sweep down and up, and sort each rank by where its neighbours lie. */
function order(ranks) {
  function line(rank) {
    let place = -rank.reduce((sum, point) => sum + point.breadth + 2 * point.margin, 0) / 2;
    for (const point of rank) {
      point.across = place + point.margin + point.breadth / 2;
      place += point.breadth + 2 * point.margin;
    }
  }
  ranks.forEach(line);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const rank of sweep % 2 ? ranks.toReversed() : ranks) {
      for (const point of rank) if (point[side].length) point.across = mean(point[side].map((other) => other.across));
      line(rank.sort((a, b) => a.across - b.across));
    }
  }
}

/** Draw each point towards its neighbours. A group is packed first, and then moves as one piece. */
function spreadAcross(points, groups) {
  const inside = Map.groupBy([...points, ...groups], (item) => item.group);
  const shift = (item, by) => {
    item.across += by;
    inside.get(item)?.forEach((inner) => shift(inner, by));
  };
  function settle(group, isFirstRound) {
    const items = inside.get(group);
    for (const item of items) if (item.members) settle(item, isFirstRound);
    if (isFirstRound) items.sort((a, b) => a.across - b.across);
    const [up, down] = [packed(items, 1), packed(items.toReversed(), -1).reverse()];
    items.forEach((item, index) => shift(item, (up[index] + down[index]) / 2 - item.across)); // Neither overlaps, so nor does their mean.
    if (!group) return;
    const low = Math.min(...items.map((item) => item.across - item.breadth / 2)) - PADDING - group.room.side;
    const high = Math.max(...items.map((item) => item.across + item.breadth / 2)) + PADDING;
    Object.assign(group, { across: (low + high) / 2, breadth: Math.max(high - low, group.room.breadth) });
  }
  for (let round = 0; round < ROUNDS; round++) {
    settle(undefined, !round);
    const wishes = points.map((point) => mean([point, ...point.before, ...point.after].map((other) => other.across)));
    points.forEach((point, index) => (point.across = wishes[index]));
  }
  settle(undefined, false);
}

/** Give each item its own place, or else the nearest free one in the direction of `sign`. */
function packed(items, sign) {
  const taken = [];
  return items.map(({ first, last, across, breadth, margin }) => {
    let place = sign * across;
    for (let rank = first; rank <= last; rank++) place = Math.max(place, (taken[rank] ?? -Infinity) + margin + breadth / 2);
    for (let rank = first; rank <= last; rank++) taken[rank] = place + breadth / 2 + margin;
    return sign * place;
  });
}

/** Lay the ranks one after another. The gap grows with the steepest line in it, and with the groups that open or close there. */
function spreadAlong(ranks, groups) {
  let place = 0;
  for (const [rank, points] of ranks) {
    const steepest = Math.max(0, ...points.flatMap((point) => point.before.map((other) => Math.abs(other.across - point.across))));
    const depth = Math.max(...points.map((point) => point.length));
    place += Math.min(22 + steepest / 6, 170);
    const opening = groups.filter((group) => group.first === rank);
    const closing = groups.filter((group) => group.last === rank);
    const nested = (group, among, side) =>
      PADDING + group.room[side] + Math.max(0, ...among.filter((inner) => inner.group === group).map((inner) => nested(inner, among, side)));
    place += Math.max(0, ...opening.map((group) => nested(group, opening, "start")));
    for (const group of opening) group.start = place - nested(group, opening, "start");
    const span = Math.max(depth, ...closing.map((group) => group.start + group.room.length - place - PADDING));
    for (const point of points) Object.assign(point, { along: place + span / 2, span });
    place += span;
    for (const group of closing) {
      group.length = place + nested(group, closing, "end") - group.start;
      group.along = group.start + group.length / 2;
    }
    place += Math.max(0, ...closing.map((group) => nested(group, closing, "end")));
  }
}
