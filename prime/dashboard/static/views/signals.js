// The bus, live.

import { read } from "../api.js";
import { h } from "../dom.js";
import { brief, clock } from "../format.js";
import { prose } from "../prose.js";
import { href, state } from "../state.js";
import { card, chooser, empty, heading, pager, pill, searchBox, soulLink } from "../ui.js";

const TYPES = ["request", "response", "task_complete", "alert", "publish", "store_update", "config_change", "heartbeat"];
const SHOWN = 100;
const unfolded = new Map(); // The fields of each open signal, as drawn. A row stays open when the filters change.

export default function signals({ query }) {
  const { type, soul, thread, text, verified, before } = query;
  let found = [];
  let latest = null;
  let held = false;

  async function load() {
    if (held || (before && latest !== null)) return;
    const news = await read("signals", { type, soul, thread, text, verified, before, after: latest });
    found = [...news.signals, ...found].slice(0, SHOWN);
    latest = news.latest;
  }
  function hold() {
    held = !held;
    state.refresh();
  }
  const isFiltered = [type, soul, thread, text, verified, before].some(Boolean);
  const render = () => [
    thread
      ? heading("Thread", [h("code", thread.slice(0, 16)), ", oldest first."], h("a.button", { href: href(["signals"]) }, "All signals"))
      : heading("Signals", "All that crosses the bus, newest first.", h("button", { onclick: hold }, held ? "Follow" : "Hold still")),
    card(null, null,
      h("div.filters",
        searchBox("text", "Search signals"),
        chooser("type", "Any type", TYPES),
        chooser("soul", "Anyone", ["operator", "prime", ...state.status.souls.map((entry) => entry.name)]),
        chooser("verified", "Verified or not", [["true", "Verified"], ["false", "Unverified"]])),
      found.length
        ? h("ol.signals", (thread ? found.toReversed() : found).map(item))
        : isFiltered
          ? empty("No signal matches", "One that does will appear here as it is sent.")
          : empty("No signals yet", "Send one with `zoo send`, or run a soul."),
      pager(found, "seq")),
  ];
  return { load, render };
}

function item(signal) {
  async function ontoggle({ target }) {
    target.open ? unfolded.set(signal.seq, await fields(signal)) : unfolded.delete(signal.seq);
    state.redraw();
  }
  const gist = typeof signal.data.text === "string" ? signal.gist : brief(signal.data);
  return h("li", { key: signal.seq, class: signal.verified ? null : "unverified" },
    h("details", { ontoggle },
      h("summary", { "data-row": true },
        h("time.dim", clock(signal.received)),
        h("span", pill(signal.signal)),
        h("span.route", sender(signal), h("span.dim", "→"), h("span", signal.to)),
        h("span.gist", gist.slice(0, 300))),
      unfolded.has(signal.seq) && details(signal, unfolded.get(signal.seq))));
}

/** Anyone who can drop a file can write any name in it, so the mark comes first, where no name can push it away. */
function sender({ from, verified }) {
  if (verified) return [h("span.tick", { title: "Its signature is verified", role: "img", "aria-label": "verified" }, "✓"), h("span.name", from)];
  return [pill("unverified"), h("em", { title: "A dropped file: the name is only a claim" }, from)];
}

/** Its text comes first, and then its other fields by name. If the Zoo does not answer, they are plain text. */
async function fields({ id, data }) {
  const trees = await read("signal_fields", { id }).catch(() => Object.entries(data).map(([name, value]) => [name, [["p", { class: "said" }, brief(value)]]]));
  const others = trees.filter(([name]) => name !== "text");
  return [
    trees.filter(([name]) => name === "text").map(([, tree]) => prose(tree)),
    others.length > 0 && h("dl", others.map(([name, tree]) => [h("dt.dim", name), h("dd", prose(tree))])),
  ];
}

function details(signal, fields) {
  return h("div.more",
    fields,
    h("p.dim",
      signal.verified ? ["Signed by ", soulLink(signal.from)] : "Not signed, so its sender is only a claim",
      ` · hop ${signal.hops} · id `, h("code", signal.id.slice(0, 16)), " · ",
      h("a", { href: href(["signals"], { thread: signal.thread }) }, "Show its thread")));
}
