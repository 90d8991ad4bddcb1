// The bus, live.

import { read } from "../api.js";
import { h } from "../dom.js";
import { brief, clock } from "../format.js";
import { href, state } from "../state.js";
import { card, chooser, empty, heading, pager, pill, searchBox, soulLink } from "../ui.js";

const TYPES = ["request", "response", "task_complete", "alert", "publish", "store_update", "config_change", "heartbeat"];
const SHOWN = 100;

export default function signals({ query }) {
  const { type, soul, thread, text, verified, before } = query;
  const unfolded = new Set();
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
        searchBox("text", "Search their data"),
        chooser("type", "Any type", TYPES),
        chooser("soul", "Anyone", ["operator", "prime", ...state.status.souls.map((entry) => entry.name)]),
        chooser("verified", "Verified or not", [["true", "Verified"], ["false", "Unverified"]])),
      found.length
        ? h("ol.signals", (thread ? found.toReversed() : found).map((signal) => item(signal, unfolded)))
        : isFiltered
          ? empty("No signal matches", "One that does will appear here as it is sent.")
          : empty("No signals yet", "Send one with `zoo send`, or run a soul."),
      pager(found, "seq")),
  ];
  return { load, render };
}

function item(signal, unfolded) {
  function ontoggle(event) {
    event.target.open ? unfolded.add(signal.seq) : unfolded.delete(signal.seq);
    state.redraw();
  }
  const gist = typeof signal.data.text === "string" ? signal.data.text : brief(signal.data);
  return h("li", { key: signal.seq, class: signal.verified ? null : "unverified" },
    h("details", { ontoggle },
      h("summary", { "data-row": true },
        h("time.dim", clock(signal.received)),
        h("span", pill(signal.signal)),
        h("span.route", sender(signal), h("span.dim", "→"), h("span", signal.to)),
        h("span.gist", gist.slice(0, 300))),
      unfolded.has(signal.seq) && details(signal)));
}

/** Anyone who can drop a file can write any name in it, so the mark comes first, where no name can push it away. */
function sender({ from, verified }) {
  if (verified) return [h("span.tick", { title: "Its signature is verified", role: "img", "aria-label": "verified" }, "✓"), h("span.name", from)];
  return [pill("unverified"), h("em", { title: "A dropped file: the name is only a claim" }, from)];
}

function details(signal) {
  return h("div.more",
    h("pre", JSON.stringify(signal.data, null, 2)),
    h("p.dim",
      signal.verified ? ["Signed by ", soulLink(signal.from)] : "Not signed, so its sender is only a claim",
      ` · hop ${signal.hops} · id `, h("code", signal.id.slice(0, 16)), " · ",
      h("a", { href: href(["signals"], { thread: signal.thread }) }, "Show its thread")));
}
