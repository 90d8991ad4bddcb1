// A unified diff, as lines that are marked by colour and by their sign.

import { h } from "./dom.js";

const KINDS = { "+": "good", "-": "bad", "@": "work" };

export function diff(lines, label) {
  return h("pre.diff", { role: "group", "aria-label": label }, lines.map((line) => h("span", { class: KINDS[line[0]] }, `${line}\n`)));
}
