// Reads Mermaid's flowcharts: boxes, lines and subgraphs. Styles and click actions are passed over.

const MOST = 600; // Of boxes, and of lines.
const MAX_CHARS = 100_000;
const HEADER = /(?:flowchart|graph)(?:-elk)?(?:[ \t]+(TB|TD|BT|LR|RL))?(?=[\s;]|$)/y;
const IGNORED = /%%.*|(?:classDef|class|style|linkStyle|click|direction)[ \t]+(?![-=&~<])[^\n;]*|acc(?:Title|Descr)[ \t]*(?::.*|\{[^}]*\})/y;
const ID = /[\p{L}\p{M}\p{N}_]+(?:[-./][\p{L}\p{M}\p{N}_]+)*/uy;
const LINE = /([<ox]?)(-{2,}[>ox]|-{3,}|={2,}[>ox]|={3,}|-\.+-[>ox]?|~{3,})/y;
const WORDED_LINE = /([<ox]?)(?:--|==|-\.)("[^"]*"|[^\n]{1,500}?)[ \t]*(-{2,}[>ox]|-{3,}|={2,}[>ox]|={3,}|\.+-[>ox]?)/y;
const HEADS = { ">": "arrow", "<": "arrow", o: "dot", x: "cross" };
const ENTITIES = { quot: '"', amp: "&", lt: "<", gt: ">", nbsp: " ", apos: "'" };

// How each shape opens and closes, the longest first.
const BRACKETS = [
  ["(((", ")))", "circle"], ["((", "))", "circle"], ["([", "])", "stadium"], ["[[", "]]", "subroutine"], ["[(", ")]", "cylinder"],
  ["{{", "}}", "hexagon"], ["[/", "/]", "slanted"], ["[\\", "\\]", "slanted"], ["[/", "\\]", "slanted"], ["[\\", "/]", "slanted"],
  ["[", "]", "box"], ["(", ")", "rounded"], ["{", "}", "diamond"], [">", "]", "box"],
];
const escaped = (text) => text.replace(/./g, "\\$&");
const SHAPES = BRACKETS.map(([opens, closes, shape]) =>
  [new RegExp(`${escaped(opens)}( *"[^"]*" *|[^"${escaped(closes.at(-1))}]{0,1000}?)${escaped(closes)}`, "y"), shape]);
const NAMED_SHAPES = { diam: "diamond", decision: "diamond", cyl: "cylinder", db: "cylinder", database: "cylinder", hex: "hexagon" };

/** Its message says why a diagram is not drawn. */
export class Undrawable extends Error {}

/** Give `{ direction, nodes, edges, groups }`. Nodes and groups know the `group` that holds them, and an edge may end at either. */
export function parse(source) {
  if (source.length > MAX_CHARS) throw new Undrawable("This diagram is too large to draw");
  const text = source.replace(/^\s*---\n[^]*?\n---\n|%%\{[^%]*\}%%|^[ \t]*%%.*/gm, (found) => found.replace(/.+/g, ""));
  const [nodes, groups, edges, around] = [new Map(), new Map(), [], []];
  let place = 0;

  function take(pattern) {
    while (text[place] === " " || text[place] === "\t") place++;
    pattern.lastIndex = place;
    const found = pattern.exec(text);
    if (found) place = pattern.lastIndex;
    return found;
  }
  function need(pattern) {
    const found = take(pattern);
    if (!found) throw new Undrawable(`Line ${text.slice(0, place).split("\n").length} of this flowchart cannot be read`);
    return found;
  }
  function readShape() {
    for (const [pattern, shape] of SHAPES) {
      const found = take(pattern);
      if (found) return { shape, label: labelOf(found[1]) };
    }
    const data = take(/@\{((?:"[^"]*"|[^"}])*)\}/y)?.[1] ?? "";
    const [shape, label] = [data.match(/shape:\s*([\w-]+)/)?.[1], data.match(/label:\s*("[^"]*"|[^,]*)/)?.[1]];
    return { ...(shape && { shape: NAMED_SHAPES[shape] ?? shape }), ...(label && { label: labelOf(label) }) };
  }
  function readNodes() {
    const ids = [];
    do {
      const [id] = need(ID);
      const node = Object.assign(nodes.get(id) ?? { id, label: id, shape: "box" }, readShape());
      if (!node.group || around.includes(node.group)) node.group = around.at(-1);
      take(/:::\w+(?:-\w+)*/y);
      nodes.set(id, node);
      ids.push(id);
    } while (take(/&/y));
    return ids;
  }
  function readLine() {
    const bare = take(LINE);
    const [, tail, words, stroke] = bare ? [null, bare[1], take(/\|( *"[^"]*" *|[^|\n]*)\|/y)?.[1], bare[2]] : (take(WORDED_LINE) ?? []);
    if (!stroke) return null;
    const style = stroke.includes(".") ? "dotted" : { "=": "thick", "~": "unseen" }[stroke[0]] ?? "solid";
    return { label: labelOf(words ?? ""), style, tail: HEADS[tail], head: HEADS[stroke.at(-1)] };
  }
  function readChain() {
    for (let sources = readNodes(), line; take(/\s*(?=[-=~<])/y), (line = readLine()); ) {
      take(/\s*/y);
      const targets = readNodes();
      if (edges.length + sources.length * targets.length > MOST) throw new Undrawable("This diagram is too large to draw");
      edges.push(...sources.flatMap((from) => targets.map((to) => ({ ...line, from, to }))));
      sources = targets;
    }
  }
  function readGroup() {
    const [, name, title] = need(/("[^"]*"|[^\n;[]*)(?:\[("[^"]*"|[^\]\n]*)\])?/y);
    const group = { id: name.trim(), label: labelOf(title ?? name), group: around.at(-1) };
    groups.set(groups.has(group.id) ? groups.size : group.id, group);
    around.push(group);
  }

  take(/\s*/y);
  const header = take(HEADER);
  if (!header) throw new Undrawable("Only flowcharts are drawn");
  while (take(/[\s;]*/y) && place < text.length) {
    if (take(/subgraph\b/y)) readGroup();
    else if (take(/end(?=[\s;]|$)/y)) around.pop();
    else if (!take(IGNORED)) readChain();
    need(/[\n;]|%%.*|$/y);
    if (nodes.size + groups.size > MOST) throw new Undrawable("This diagram is too large to draw");
  }
  return joined(header[1] ?? "TB", nodes, edges, groups);
}

/** Tell the names of subgraphs from those of boxes. A subgraph that holds no box is drawn as one. */
function joined(direction, nodes, edges, groups) {
  const boxes = [...nodes.values()].filter((node) => !groups.has(node.id));
  for (const group of [...groups.values()].reverse()) {
    group.members = boxes.filter((box) => groupsAround(box).includes(group));
    if (!group.members.length) boxes.push(Object.assign(group, { members: null, shape: "box" }));
  }
  if (!boxes.length) throw new Undrawable("This flowchart is empty");
  const named = (id) => groups.get(id) ?? nodes.get(id);
  return {
    direction,
    nodes: boxes,
    edges: edges.map((edge) => ({ ...edge, from: named(edge.from), to: named(edge.to) })),
    groups: [...groups.values()].filter((group) => group.members),
  };
}

/** The innermost first. */
export const groupsAround = ({ group }) => (group ? [group, ...groupsAround(group)] : []);

function labelOf(written) {
  const character = (code) => (code > 0 && code <= 0x10ffff ? String.fromCodePoint(code) : null);
  return written.trim()
    .replace(/^"([^]*)"$/, "$1")
    .replace(/^`([^]*)`$/, (_, markdown) => markdown.replace(/\*+/g, ""))
    .replace(/<br *\/?>|\\n/gi, "\n")
    .replace(/<\/?(?:b|i|em|strong|small|code)>|\bfa[bs]?:fa-[\w-]+ */gi, "")
    .replace(/(?:&#?|#)(\w+);/g, (whole, name) => character(Number(name)) ?? (Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : whole));
}
