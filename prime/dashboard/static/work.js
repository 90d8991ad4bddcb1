// The pieces that show and steer a task, for the views of tasks, chats, jobs and the inbox.

import { call, read } from "./api.js";
import { h } from "./dom.js";
import { draftOf, keepDraft } from "./drafts.js";
import { capitalised, count, dollars } from "./format.js";
import { href, isLive, state } from "./state.js";
import { action, withCode } from "./ui.js";

const LOOK_MS = 250;
const refusals = new Map(); // Why each box's text was not sent.

export const isOpen = (task) => ["queued", "running", "waiting"].includes(task.state);
export const short = (id) => id.slice(0, 8);
export const spent = ({ tokens, cost }) => count(tokens, "token") + (cost ? ` · ${dollars(cost)}` : "");
export const titleOf = ({ title }) => (title === "(its duty)" ? "Its duty" : title);
export const askerOf = ({ asker }) => ({ operator: "you", prime: "a schedule", local: "a dropped file" })[asker] ?? asker;
export const chatAddress = (soul, task) => href(["soul", soul, "chat"], { task });

export function labels({ label_sources: sources }) {
  return Object.entries(sources).map(([label, source]) => h("span.label", { title: `It has read ${source}` }, label));
}

/** What an open task waits for, with the way to each approval. */
export function waitOf({ waiting_for: cause, approvals }) {
  return cause && [`This waits for ${cause.replace(/(^|; )(model|budget)\b(?!,)/g, "$1the $2")}.`, approvals.map((id) => [" ", h("a", { href: href(["approvals"], { id }) }, `Review approval ${id}`)])];
}

export function cancelButton({ id }, options) {
  const cancel = () => call("cancel_task", { id }).then(() => `Task ${short(id)} is cancelled. What it had done by then stays done.`);
  return action("Cancel", cancel, { id: `cancel ${id}`, kind: "danger", ...options });
}

export function retryButton({ id }, options) {
  const retry = () => call("retry_task", { id }).then(() => `Task ${short(id)} starts again.`);
  return action("Retry", retry, { id: `retry ${id}`, ...options });
}

/**
 * Give a function for `render`, which says how far a task's runs have come.
 * Each look is a short request, and draws the page for the next. So the looks end with the view, or when it is hidden.
 */
export function liveRuns() {
  let [known, isLooking] = [[], false];
  async function look(id) {
    isLooking = true;
    const found = await call("live_runs", { id }).catch(() => []);
    known = [...found, ...known.filter(({ run }) => !found.some((live) => live.run === run))].slice(0, 50);
    state.redraw();
    await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
    isLooking = false;
    state.redraw();
  }
  return (task, running) => {
    if (running.length && isLive() && !isLooking) look(task);
    return known.filter(({ run }) => running.includes(run));
  };
}

/** A box whose text outlasts a reload, and goes only once `send` has succeeded. Enter sends it. */
export function composer(name, send, { label, button, choices = [] }) {
  function type(text) {
    const box = document.getElementById(name);
    if (box && box.value !== text) box.value = text;
    keepDraft(name, text);
    refusals.delete(name);
    state.redraw();
  }
  async function submit() {
    const text = draftOf(name) ?? "";
    if (!text.trim()) return;
    try {
      await send(text.replace(/^\s*\n/, "").trimEnd()); // Pasted code keeps its first line's indent.
    } catch (error) {
      return void refusals.set(name, capitalised(error.message)); // A toast would cover the button.
    }
    const now = draftOf(name) ?? "";
    type(now.startsWith(text) ? now.slice(text.length) : now); // What was typed meanwhile stays.
  }
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.parentNode.querySelector("button.solid").click();
  }
  const text = draftOf(name) ?? "";
  const choice = (words) => h("button", { "aria-pressed": String(words === text), onclick: () => type(words) }, words);
  const placeholder = "Enter sends; Shift+Enter starts a new line";
  return h("div.composer",
    refusals.has(name) && h("p.failed", { role: "alert" }, "Not sent. ", withCode(refusals.get(name))),
    choices.length > 0 && h("div.choices", { role: "group", "aria-label": "Choices" }, choices.map(choice)),
    h("textarea", { id: name, rows: 2, "aria-label": label, placeholder, value: text, oninput: (event) => type(event.target.value), onkeydown }),
    action(button, submit, { id: `send ${name}`, kind: "solid" }));
}

/** The files of a message in the inbox. A soul chose their names and bytes, so they are saved and never opened. */
export function carriedFiles(message, files) {
  async function save({ id, name }) {
    const bytes = Uint8Array.from(atob(await read("inbox_file", { message, id })), (letter) => letter.charCodeAt(0));
    const address = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href: address, download: name.replace(/^\.+/, "") || "file" }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  }
  const row = (file) => h("li", h("code", file.name), h("span.dim", count(file.size, "byte")), file.kept
    ? action("Save", () => save(file), { id: `save ${file.id}`, name: `Save ${file.name}`, reads: true })
    : h("span.dim", "no longer kept"));
  return files.length > 0 && h("ul.files", files.map(row));
}
