// Markdown on the page. The server parses it, and sends a tree of known tags.

import { markdownTrees } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const MOST_KEPT = 1000;
const BATCH_CHARS = 150_000; // Even in escapes, it is less than a request may have.
const made = new Map(); // By text, the least recently shown first.
const wanted = new Set();
let isAsking = false;

/** Draw a tree that a query made with `safe_tree`. Keep the result: to draw it again then costs nothing. */
export const prose = (tree) => h("div.prose", tree.map(drawn));

function drawn(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  return h(tag, attributes, children.map(drawn));
}

/** Draw any text as Markdown, from within `render`. It is plain until its tree has come, or if none can. */
export function markdown(text) {
  const known = made.get(text);
  if (known) {
    made.delete(text);
    made.set(text, known);
  } else if (text.length <= BATCH_CHARS && state.link === "live") {
    wanted.add(text);
    queueMicrotask(ask);
  }
  return known ?? plain(text);
}

const plain = (text) => h("div.prose", h("p.said", text));

async function ask() {
  if (isAsking || !wanted.size) return;
  let room = BATCH_CHARS;
  const texts = [...wanted].filter((text) => (room -= text.length + 10) >= -10);
  isAsking = true;
  const trees = await markdownTrees(texts.map((text) => text.toWellFormed())).catch(() => []);
  isAsking = false;
  texts.forEach((text, index) => made.set(text, trees[index] ? prose(trees[index]) : plain(text)));
  for (const text of made.keys()) if (made.size > MOST_KEPT) made.delete(text);
  wanted.clear(); // The next drawing asks for what it still lacks, and not for a reply that has grown since.
  state.redraw();
}
