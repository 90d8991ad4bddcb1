// What the fleet has been taught, and by whom.

import { call } from "../api.js";
import { h } from "../dom.js";
import { brief, count } from "../format.js";
import { isLive } from "../state.js";
import { action, ago, card, dialog, empty, heading, pill, searchBox, soulLink } from "../ui.js";

const SHOWN = 200;
const FRESH_MS = 3000;

export default function lessons({ query: { find = "" } }) {
  let known = { asked: -Infinity };

  async function load() {
    if (isLive() && performance.now() - known.asked > FRESH_MS) {
      known = { all: await call("lessons", { query: find, limit: SHOWN }), asked: performance.now() };
    }
  }
  async function retract({ id, text }) {
    if (!(await dialog("Retract this lesson?", [h("p.clamp", text), h("p.dim", "It will be in no new prompt of any soul.")], "Retract"))) return null;
    await call("retract_lesson", { id });
    known.asked = -Infinity;
    return "The lesson is retracted.";
  }
  const item = (lesson) => h("li", { key: lesson.id, tabindex: -1, "data-row": true },
    h("div",
      h("p.said", lesson.text),
      h("p.dim",
        `Source: ${brief(lesson.source)}`, lesson.agent && [" · ", soulLink(lesson.agent)], lesson.harness && ` · ${lesson.harness}`,
        " · ", ago(Date.parse(lesson.ts) / 1000), lesson.strikes > 0 && ` · ${count(lesson.strikes, "strike")}`, " ", lesson.hot && pill("alert", "hot"))),
    action("Retract", () => retract(lesson), { id: `retract ${lesson.id}`, kind: "danger" }));

  function nothing() {
    if (!known.all) return empty("Lessons need a running Zoo", "Until then, `zoo lessons list` shows them.");
    return find ? empty("No lesson matches", "Try other words.") : empty("No lessons yet", 'Teach one with `zoo correct scribe "Write dates as 2026-01-31."`.');
  }
  const render = () => [
    heading("Lessons", "Correct one soul, and the others get the lesson in related prompts.", searchBox("find", "Search lessons")),
    card(null, null,
      known.all?.length ? h("ul.lessons", known.all.map(item)) : nothing(),
      known.all?.length >= SHOWN && h("footer.pager.dim", `These are the newest ${SHOWN}; search for others.`)),
  ];
  return { load, render };
}
