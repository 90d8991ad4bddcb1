// What the fleet has been taught, and by whom.

import { call, sparing } from "../api.js";
import { h } from "../dom.js";
import { brief, count } from "../format.js";
import { matcher } from "../matching.js";
import { isLive } from "../state.js";
import { action, ago, card, dialog, empty, heading, pill, searchBox } from "../ui.js";

const SHOWN = 200;
const SEARCHED = 5000; // The newest. Of older ones, the bank's own search finds whole words.

const fetched = (limit) => sparing((known) => (isLive() ? call("lessons", { limit }) : known));
const [loadNewest, loadMany] = [fetched(SHOWN), fetched(SEARCHED)];
const notes = ({ strikes, only }) => [strikes > 0 && count(strikes, "strike"), only && `for ${only} alone`].filter(Boolean).map((note) => ` · ${note}`).join("");
const wordsOf = (lesson) => `${lesson.text} Source: ${brief(lesson.source)}${notes(lesson)} ${lesson.hot ? "hot" : ""}`;

export default function lessons({ query: { find = "" } }) {
  const load = sparing(async () => {
    if (!find) return loadNewest();
    const newest = await loadMany();
    const older = newest?.length >= SEARCHED && isLive() ? await call("lessons", { query: find, limit: SHOWN }) : [];
    const matches = matcher(find);
    return newest && [...new Map([...newest, ...older].map((lesson) => [lesson.id, lesson])).values()].filter((lesson) => matches(wordsOf(lesson))).slice(0, SHOWN);
  });
  if (!find) for (const loader of [loadNewest, loadMany]) loader.expire();

  async function retract({ id, text }) {
    if (!(await dialog("Retract this lesson?", [h("p.clamp", text), h("p.dim", "It will be in no new prompt of any soul.")], "Retract"))) return null;
    await call("retract_lesson", { id });
    for (const loader of [load, loadNewest, loadMany]) loader.expire();
    return "The lesson is retracted.";
  }
  const item = (lesson) => h("li", { key: lesson.id, tabindex: -1, "data-row": true },
    h("div",
      h("p.said", lesson.text),
      h("p.dim",
        `Source: ${brief(lesson.source)}`, " · ", ago(Date.parse(lesson.ts) / 1000),
        notes(lesson), " ", lesson.hot && pill("alert", "hot"))),
    action("Retract", () => retract(lesson), { id: `retract ${lesson.id}`, kind: "danger" }));

  function nothing(found) {
    if (!found) return empty("Lessons need a running Zoo", "Until then, `zoo lessons list` shows them.");
    return find ? empty("No lesson matches", "Try other words.") : empty("No lessons yet", 'Teach one with `zoo correct scribe "Write dates as 2026-01-31."`.');
  }
  const render = (found) => [
    heading("Lessons", "Correct one soul, and the others get the lesson in related prompts.", searchBox("find", "Search lessons")),
    card(null, null,
      found?.length ? h("ul.lessons", found.map(item)) : nothing(found),
      found?.length >= SHOWN && h("footer.pager.dim", `These are the newest ${SHOWN}; search for others.`)),
  ];
  return { load, render };
}
