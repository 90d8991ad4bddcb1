// Markdown on the page. The server parses it, and sends a tree of known tags.

import { h } from "./dom.js";
import { diagram } from "./flowchart/draw.js";

/** Draw a tree that a query made with `to_tree`. Keep the result: to draw it again then costs nothing. */
export const prose = (tree) => h("div.prose", tree.map(drawn));

function drawn(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  return attributes.class === "mermaid" ? diagram(children[0]) : h(tag, attributes, children.map(drawn));
}
