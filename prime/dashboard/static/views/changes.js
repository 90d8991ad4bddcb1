// What a task has changed in the granted folders, as a diff, and the way to take it back.

import { call } from "../api.js";
import { diff } from "../diff.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { state } from "../state.js";
import { action, card, dialog, withCode } from "../ui.js";
import { versioned } from "../versions.js";
import { short } from "../work.js";

const UNFOLDED_LINES = 600; // Files start folded once so many lines are in view.
const MOST_NAMED = 50;
const HEADING = /^(diff --git |--- |\+\+\+ |similarity index |(new|deleted) file mode 1006|rename (from|to) )/;

export default function changes() {
  const loadChanges = versioned("changes", prepared);
  const [kept, toggled] = [new Set(), new Map()]; // By path: what an undo is to leave, and what was folded or unfolded.
  let refused = null; // An undo that met later edits, and those that it was already told to go on without.
  let left = [];

  async function undo(task, options, spared = []) {
    const done = await call("undo", { task, ...options });
    [refused, left] = [done.conflicts.length ? { redo: options.redo, spared, conflicts: done.conflicts } : null, done.left];
    if (refused) return null;
    kept.clear();
    const [did, what] = options.redo ? ["Redid", "redo"] : ["Undid", "undo"];
    return done.undone ? `${did} the changes to ${count(done.undone, "path")}.` : `Nothing is left to ${what}.`;
  }

  const ticked = (files) => files.filter((file) => kept.has(file.path)).flatMap((file) => [file.path, file.moved_from ?? []].flat());

  function buttons({ files, standing, undone }, { id, state: now }) {
    const keep = ticked(files);
    const text = `${keep.length ? "All but the files that you keep go" : "The files go"} back to what they were. Redo brings the changes back. Nothing that was sent or pushed is undone.`;
    const confirmed = async () => ((await dialog(`Undo task ${short(id)}?`, h("p", text), "Undo")) ? undo(id, { keep }) : null);
    const options = (disabled) => ({ id: `undo ${id}`, disabled: disabled || now === "running" });
    return [action("Redo", () => undo(id, { redo: true }), options(!undone)), action("Undo", confirmed, { ...options(!standing), kind: "danger" })];
  }

  function conflicts(task, files) {
    const { redo, spared, conflicts: found } = refused;
    const [keep, named] = [[...spared, ...(redo ? [] : ticked(files))], found.map(({ path }) => path)];
    async function overwrite() {
      const outcome = await undo(task, { redo, keep }, spared); // Files may have been edited since these were named.
      return refused?.conflicts.every(({ path }) => named.includes(path)) ? undo(task, { redo, keep, force: true }) : outcome;
    }
    return h("div.banner.wait.obstacles", { role: "alert" },
      h("strong", "Nothing was changed, since that could overwrite what is not this task's."),
      obstacles(found),
      h("div.tools",
        action("Go on without these", () => undo(task, { redo, keep: [...keep, ...named] }, [...spared, ...named]), { id: `undo ${task}` }),
        action("Overwrite them", overwrite, { id: `undo ${task}`, kind: "danger" })));
  }

  function file({ path, moved_from: from, action: did, undone, unsure, lines, added, removed, startsOpen, unshown_lines: unshown }, task) {
    const open = toggled.get(path) ?? startsOpen;
    const ontoggle = (event) => (toggled.set(path, event.target.open), state.redraw());
    const onchange = (event) => (event.target.checked ? kept.add(path) : kept.delete(path), state.redraw());
    return h("div.change", { key: path },
      h("details", { open, ontoggle },
        h("summary", { "data-row": true },
          h("code", from ? `${from} → ${path}` : path),
          [h("span.dim", did), added > 0 && h("span.good", `+${added}`), removed > 0 && h("span.bad", `−${removed}`),
            undone && h("span.pill.wait", "undone"), unsure && h("span.pill.wait", "unsure")].map((note) => [" ", note])),
        did === "denied" && h("p.dim", "This change was denied and put back, since its path is protected."),
        unsure && h("p.dim", "Another task, or you, may have made this change."),
        open && lines,
        unshown > 0 && h("p.dim", withCode(`${count(unshown, "more line")}; \`zoo changes ${short(task)}\` shows all.`))),
      !undone && did !== "denied" && h("label.dim", h("input", { type: "checkbox", "aria-label": `Keep ${path}`, checked: kept.has(path), onchange }), "Keep"));
  }

  function render(found, task) {
    const { files, unshown_files: unshown, in_git: inGit } = found;
    const notes = [unshown > 0 && count(unshown, "more path"), inGit > 0 && `${count(inGit, "path")} inside .git`].filter(Boolean);
    if (!files.length && !notes.length) {
      return !["queued", "running"].includes(task.state) && task.runs.some((run) => run.files.length) &&
        card("Changes", null, h("p.said.dim", "This task wrote files, but no change of it is on record. Nothing can be shown or undone."));
    }
    return card("Changes", [task.state === "running" && h("span.dim", "It is still at work."), buttons(found, task)],
      refused && conflicts(task.id, files),
      left.length > 0 && h("div.banner.obstacles", h("strong", "These were left as they are."), obstacles(left)),
      files.map((change) => file(change, task.id)),
      notes.length > 0 && h("p.said.dim", withCode(`And ${notes.join(" and ")}, which \`zoo changes ${short(task.id)} --all\` shows. An undo takes those back too.`)));
  }
  return { load: (task) => loadChanges({ task }), render };
}

function prepared(found) {
  let room = UNFOLDED_LINES;
  const files = found.files.map((file) => {
    const all = file.diff.split("\n").slice(0, -1);
    const start = all.findIndex((line) => line.startsWith("@@"));
    const lines = all.filter((line, index) => (start >= 0 && index >= start) || !HEADING.test(line));
    const signed = (sign) => lines.filter((line) => line[0] === sign).length;
    const fits = lines.length <= room;
    room -= fits ? lines.length : 0;
    return { ...file, lines: lines.length > 0 && diff(lines, `Changes to ${file.path}`), added: signed("+"), removed: signed("-"), startsOpen: fits };
  });
  return { ...found, files };
}

function obstacles(found) {
  return h("ul",
    found.slice(0, MOST_NAMED).map(({ path, why }) => h("li", h("code", path), ` ${why}`)),
    found.length > MOST_NAMED && h("li", `and ${count(found.length - MOST_NAMED, "more path")}`));
}
