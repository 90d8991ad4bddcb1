// The keyboard's short cuts. None of them changes the Zoo.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { href } from "./state.js";
import { dialog } from "./ui.js";
import { MENU } from "./views.js";

export function showKeys() {
  const keys = [
    ...MENU.map(({ name, key }) => [`g ${key}`, capitalised(name)]),
    ["j", "Next row"],
    ["k", "Previous row"],
    ["Enter", "Open the row"],
    ["/", "Filter, or write"],
    ["Esc", "Leave a field"],
    ["?", "This list"],
  ];
  dialog("Keys", h("dl.keys", keys.map(([key, does]) => [h("dt", h("kbd", key)), h("dd", does)])));
}

export function listenForKeys() {
  let last = null;
  const keys = new Map([
    ...MENU.map(({ name, key }) => [`g ${key}`, () => (location.hash = href([name]))]),
    ["j", () => step(1)],
    ["k", () => step(-1)],
    ["/", () => document.querySelector("main :is(input[type=search], textarea)")?.focus()],
    ["?", showKeys],
  ]);
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const pressed = last === "g" ? `g ${event.key}` : event.key;
    last = null;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") event.target.blur();
    } else if (keys.has(pressed)) {
      event.preventDefault();
      keys.get(pressed)();
    } else last = event.key;
  });
}

function step(by) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(document.activeElement) + by))]?.focus();
}
