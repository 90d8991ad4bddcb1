// One run: what came of it, what the model said and called, and what the gate recorded.

import { read } from "../api.js";
import { h } from "../dom.js";
import { capitalised, clock, dollars, duration, whole } from "../format.js";
import { prose } from "../prose.js";
import { href } from "../state.js";
import { card, heading, pill, soulLink, withCode } from "../ui.js";
import { auditTable } from "./authority.js";

const FOLDED_CHARS = 600;

export default function run({ path: [, id] }) {
  let found = null;
  const load = async () => (found = found?.outcome ? found : await read("run", { id }));
  return { load, render };
}

function render(run) {
  const fact = (label, ...value) => h("div", h("dt", label), h("dd", value));
  return [
    heading([`Run ${run.id}`, pill(run.outcome ?? "running")], ["Of ", soulLink(run.soul), `, at ${clock(run.started)}.`],
      run.task && h("a.button", { href: href(["task", run.task]) }, "Its task"),
      h("a.button", { href: href(["signals"], { thread: run.thread }) }, "Its thread of signals")),
    h("dl.card.facts",
      fact("Trigger", run.trigger),
      fact("Kind", run.kind),
      fact("Attempt", run.attempt),
      fact("Took", run.ended ? duration(Math.max(0, run.ended - run.started)) : "–"),
      fact("Tokens", whole(run.tokens)),
      fact("Cost", dollars(run.cost)),
      run.files.length > 0 && h("div.npub", h("dt", "Wrote"), h("dd", run.files.map(fileLink)))),
    run.prompt && card(run.kind === "question" ? "Question" : "It was told", null, h("p.said", run.prompt)),
    run.error && card(run.outcome === "cancelled" ? "Why it ended" : "Error", null, h("p.said.failed", withCode(run.error))),
    run.reply && card("Reply", null, h("div.said", prose(run.reply_tree))),
    run.transcript.length > 0 && card("Transcript", h("span.dim", "As the soul reported it"), h("ol.transcript", run.transcript.map(message))),
    run.calls.length > 0 && card("Calls", h("span.dim", "As Prime recorded them"), auditTable(run.calls)),
  ];
}

function fileLink(path) {
  const [folder, ...rest] = path.split("/");
  return folder === "wiki" && path.endsWith(".md") ? h("a", { href: href(["wiki", ...rest]) }, h("code", path)) : h("code", path);
}

/** A soul reports its own transcript, so no part of it can be relied on to have its usual shape. */
function message({ role, content, tool_calls: calls }) {
  const isResult = role === "tool";
  const text = content == null ? "" : asText(content);
  const body = h(isResult ? "pre" : "p.said", text);
  return h("li",
    h("span.role", isResult ? "Result" : role === "user" ? "Prompt" : role === "assistant" ? "Model" : capitalised(asText(role))),
    h("div",
      text && (isResult && text.length > FOLDED_CHARS ? h("details", h("summary", `${whole(text.length)} characters`), body) : body),
      Array.isArray(calls) && calls.map((call) =>
        h("pre.call", h("strong", asText(call?.function?.name)), " ", asText(call?.function?.arguments)))));
}

const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
