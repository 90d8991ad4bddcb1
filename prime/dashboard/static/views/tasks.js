// The open tasks, and the finished ones.

import { read } from "../api.js";
import { h } from "../dom.js";
import { capitalised, compact, count, dollars } from "../format.js";
import { href, state } from "../state.js";
import { ago, card, chooser, empty, heading, pager, pill, searchBox, soulLink, table, withCode } from "../ui.js";
import { askerOf, labels, titleOf } from "../work.js";

const HEADINGS = ["State", "Soul", "Task", "Tokens.number", "Cost.number", "Updated"];

export default function tasks({ query: { soul, find, state: ending, duties, before } }) {
  const render = ({ open, finished }) => [
    heading("Tasks", "A task is a request with all that follows from it, across souls, approvals and restarts.",
      searchBox("find", "Search tasks"), chooser("soul", "All souls", state.status.souls.map(({ name }) => name))),
    !before && card("Open", open.length > 0 && h("span.dim", open.length < 100 ? count(open.length, "task") : "The latest 100"),
      open.length ? table("tasks", HEADINGS, open.map(row)) : empty(soul || find ? "No such task is open" : "No task is open", "Start one in a soul's chat, or with `zoo ask`.")),
    card("Finished",
      [chooser("state", "Any ending", ["done", "failed", "cancelled"].map((word) => [word, capitalised(word)])), chooser("duties", "Requests and jobs", [["1", "Duties"]])],
      finished.length ? table("tasks", HEADINGS, finished.map(row)) : empty("No such task has finished", "Old ones are forgotten after `oversight.keep_days`."),
      pager(finished, "updated")),
  ];
  return { load: () => read("tasks", { soul, find, state: ending, duties, before }), render };
}

function row(task) {
  const note = task.waiting_for ? `waits for ${task.waiting_for}` : task.error;
  return h("tr", { key: task.id },
    h("td.state", pill(task.state)),
    h("td", soulLink(task.soul)),
    h("td.wrap",
      h("a.plain.clamp", { href: href(["task", task.id]), "data-row": true }, titleOf(task)),
      h("p.dim.clamp", labels(task), `Asked by ${askerOf(task)}`, note && [" · ", h("span", { class: task.waiting_for ? null : "failed" }, withCode(note))])),
    h("td.number.extra", compact(task.tokens)),
    h("td.number", dollars(task.cost)),
    h("td.dim", ago(task.updated)));
}
