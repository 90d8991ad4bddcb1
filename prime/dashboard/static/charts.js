// The overview's drawings: a day of runs, and two weeks of tokens.

import { h } from "./dom.js";
import { clock, compact, count, day, dollars, whole } from "./format.js";
import { href } from "./state.js";

const DAY = 86400;
const WIDTH = 1440; // Of a timeline, in its own units: one for each minute.
const MARK = 24; // A slot of 30 minutes, less a gap.
const NAMED_SOULS = 4; // In the chart of tokens. The others share a colour.

const placeOf = (moment, now) => ((moment - now + DAY) / DAY) * WIDTH;

/** The local hours, divisible by six, of the day before `now`. */
function quarters(now) {
  const date = new Date(now * 1000);
  date.setHours(date.getHours() - (date.getHours() % 6), 0, 0, 0);
  return [0, 1, 2, 3].map((back) => new Date(date).setHours(date.getHours() - 6 * back) / 1000);
}

export function hourLabels(now) {
  const labels = quarters(now).map((moment) => [(placeOf(moment, now) / WIDTH) * 100, new Date(moment * 1000).getHours()]);
  return h("svg.hours", { "aria-hidden": "true" },
    labels.filter(([x]) => x > 9 && x < 80).map(([x, hour]) => h("text", { x: `${x}%`, y: 11 }, `${hour}:00`)),
    h("text.now", { x: "100%", y: 11 }, "now"));
}

export function timelineLegend() {
  const tones = { good: "ok", work: "running", wait: "partly failed or cancelled", bad: "failed" };
  return h("footer.legend.marks", "Runs:", Object.entries(tones).map(([tone, words]) => h("span", { class: tone }, words)));
}

/** One path for each tone, however many runs there were. A click opens the nearest run. */
export function timeline(slots, now) {
  const partly = (runs) => (runs ? `, ${runs} partly failed` : "");
  const toneOf = (slot) => (slot.failed ? "bad" : slot.partial ? "wait" : slot.running ? "work" : slot.ok ? "good" : "wait");
  const left = (slot) => Math.round(Math.min(placeOf(slot.start, now), WIDTH - MARK));
  const mark = (slot) => `M${left(slot)} 2h${MARK}v14H${left(slot)}z`;
  const sum = (key) => slots.reduce((total, slot) => total + slot[key], 0);

  function nearest(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const gap = (slot) => Math.abs(left(slot) + MARK / 2 - ((event.clientX - box.left) / box.width) * WIDTH);
    return slots.filter((slot) => gap(slot) < 60).sort((a, b) => gap(a) - gap(b))[0];
  }
  function onpointermove(event) {
    const slot = nearest(event);
    event.currentTarget.title = slot ? `${clock(slot.start).slice(0, -3)}: ${count(slot.runs, "run")}, ${slot.failed} failed${partly(slot.partial)}` : "";
  }
  const onclick = (event) => nearest(event) && (location.hash = href(["run", nearest(event).run]));
  const label = `${count(sum("runs"), "run")} in 24 hours, ${sum("failed")} failed${partly(sum("partial"))}`;
  return h("div.timeline", { onpointermove, onclick },
    h("svg", { viewBox: `0 0 ${WIDTH} 18`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      h("path.grid", { d: quarters(now).map((moment) => `M${placeOf(moment, now).toFixed()} 0v18`).join("") }),
      [...Map.groupBy(slots, toneOf)].map(([tone, alike]) => h("path.mark", { class: tone, d: alike.map(mark).join("") }))));
}

/** Stacked bars, by day and by soul. */
export function tokenChart({ days, spent }) {
  const total = (rows) => rows.reduce((sum, row) => sum + row.tokens, 0);
  const cost = (rows) => rows.reduce((sum, row) => sum + row.cost, 0);
  const bySoul = [...Map.groupBy(spent, (row) => row.soul)].sort((a, b) => total(b[1]) - total(a[1]));
  const series = bySoul.slice(0, NAMED_SOULS);
  if (bySoul.length > NAMED_SOULS) series.push(["others", bySoul.slice(NAMED_SOULS).flatMap(([, rows]) => rows)]);
  const stacks = days.map((date) => series.map(([, rows]) => total(rows.filter((row) => row.day === date))));
  const top = roundedUp(Math.max(1, ...stacks.map((stack) => stack.reduce((a, b) => a + b, 0))));
  const y = (tokens) => 104 - (tokens / top) * 96;
  const x = (index) => `${11 + (index * 89) / days.length}%`;
  const named = (date) => day(new Date(`${date}T12:00`));

  function bar(stack, index) {
    let below = 0;
    return stack.map((tokens, rank) => tokens > 0 &&
      h("rect", { class: `series-${rank}`, x: x(index), width: "4.8%", y: y((below += tokens)), height: y(0) - y(tokens) },
        h("title", `${named(days[index])}, ${series[rank][0]}: ${whole(tokens)} tokens, ${dollars(cost(series[rank][1].filter((row) => row.day === days[index])))}`)));
  }
  return h("figure.chart",
    h("svg", { role: "img", "aria-label": `${whole(total(spent))} tokens in ${days.length} days` },
      [0, top / 2, top].map((tokens) => [
        h("line", { x1: "10%", x2: "100%", y1: y(tokens), y2: y(tokens) }),
        h("text.end", { x: "8.5%", y: y(tokens) + 4 }, compact(tokens)),
      ]),
      stacks.map(bar),
      [0, 4, 8].map((index) => h("text", { x: x(index), y: 120 }, named(days[index]))),
      h("text.end", { x: "99%", y: 120 }, "today")),
    h("figcaption.legend", `Tokens by day, and the cost of ${days.length} days:`,
      series.map(([name, rows], rank) => h("span", { class: `series-${rank}` }, `${name} ${dollars(cost(rows))}`))));
}

function roundedUp(number) {
  const step = 10 ** Math.floor(Math.log10(number));
  return Math.ceil(number / step) * step;
}
