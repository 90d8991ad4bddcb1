// The jobs of zoo.toml, and the jobs and reminders that souls have set.

import { call, read } from "../api.js";
import { h } from "../dom.js";
import { clock, count } from "../format.js";
import { href, isLive, soulNamed } from "../state.js";
import { action, ago, card, dialog, empty, heading, pill, soulLink, table } from "../ui.js";
import { isOpen, short } from "../work.js";

const HEADINGS = ["Soul", "Job", "Schedule", "Next", "Last", "Actions.unseen"];

export default function jobs() {
  async function load() {
    const [stored, planned] = await Promise.all([read("stored_jobs"), isLive() ? call("jobs") : []]);
    return stored.map((job) => ({ ...job, next: planned.find(({ id }) => id === job.id)?.next }));
  }
  function render(found) {
    const { operator = [], soul = [] } = Object.groupBy(found, (job) => job.by);
    const listed = (some, title, advice) => (some.length ? table("jobs", HEADINGS, some.map(row)) : empty(title, advice));
    return [
      heading("Jobs", "A job is a prompt that a soul gets at one time, or on a schedule."),
      card("Yours", h("span.dim", "From zoo.toml"), listed(operator, "You have set no job", "Add `[[souls.NAME.jobs]]` to zoo.toml, with a `schedule` and a `prompt`.")),
      card("Set by souls", null, listed(soul, "No reminders", "Tell courier in its chat: “Remind me at nine to call home.”")),
    ];
  }
  return { load, render };
}

function row(job) {
  const { id, soul, by, name, prompt, schedule, deliver, runs_left: left, last } = job;
  const run = () => call("run_job", { id }).then((task) => `It is queued, as task ${short(task)}. Its own times stand.`);
  async function remove() {
    if (!(await dialog(`Remove this job of ${soul}?`, h("p.clamp", name || prompt), "Remove"))) return null;
    await call("remove_job", { id });
    return `Job ${id} of ${soul} is removed.`;
  }
  return h("tr", { key: id, "aria-label": `Job ${id}` },
    h("td", soulLink(soul)),
    h("td.wrap",
      h("details", h("summary.clamp", { "data-row": true }, name && h("strong", name, " "), prompt), h("p.said", prompt), h("p.dim", `Job ${id}`)),
      h("p.dim", deliver === "none" ? "Its result goes to nobody" : `Its result goes to ${deliver === "inbox" ? "the inbox" : deliver}`)),
    h("td", schedule, left > 0 && h("p.dim", `${count(left, "run")} left`)),
    h("td", { "data-label": "Next" }, next(job)),
    h("td", { "data-label": "Last" }, last ? h("a.last", { href: href(["task", last.id]), title: clock(last.updated) }, pill(last.state), ago(last.updated)) : h("span.dim", "–")),
    h("td", h("div.tools",
      by === "soul" && action("Remove", remove, { id: `remove job ${id}`, kind: "danger" }),
      action("Run now", run, { id: `run job ${id}`, disabled: Boolean(last && isOpen(last)) }))));
}

/** A soul that is held promises no run. */
function next({ soul, state: standing, next: moment }) {
  if (standing !== "active") return pill(standing === "missed" ? "failed" : standing, standing);
  const held = ["paused", "stopped", "failed"].find((word) => word === soulNamed(soul)?.state);
  return held ? pill(held, `${soul} is ${held}`) : ago(moment);
}
