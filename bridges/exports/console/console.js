// Shows what the sturdyref allows. Whatever the Zoo sends is put in the page as text, never as markup.

import { enliven } from "./vat.js";

const REFRESH_MS = 5000;
const $ = (selector) => document.querySelector(selector);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fault(text) {
  $("#fault").hidden = !text;
  $("#fault").textContent = text;
}

function end(why) {
  for (const section of document.querySelectorAll("section")) section.inert = true;
  $("#holding").textContent = "This tab holds nothing now.";
  fault(why);
}

function isDead(error) {
  return error.kind === "denied" && error.message.startsWith("this reference is");
}

async function showStatus(call) {
  const section = $("#status");
  section.hidden = false;
  while (!section.inert) {
    try {
      const status = await call("fleet_status");
      $("#alerts").replaceChildren(...status.alerts.map((alert) => element("li", alert.text)));
      $("tbody").replaceChildren(...status.souls.map((soul) => {
        const row = element("tr", "");
        const cells = [soul.name, soul.state, soul.queued, soul.tokens_today.toLocaleString()];
        row.append(...cells.map((cell) => element("td", cell)));
        return row;
      }));
      fault("");
    } catch (error) {
      (isDead(error) ? end : fault)(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    // Each call is audited, so a tab that nobody sees makes none.
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
  }
}

function showChat(call, souls) {
  const form = $("#chat form");
  const { soul, text } = form.elements;
  const conversation = crypto.randomUUID();
  $("#chat").hidden = false;
  soul.append(...souls.map((name) => element("option", name)));
  soul.hidden = souls.length === 1;
  text.focus();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const said = text.value, reply = element("li", "");
    $("#chat ol").append(element("li", said, "ours"), reply);
    text.value = "";
    form.querySelector("button").disabled = true;
    try {
      reply.textContent = await call("chat_send", { soul: soul.value, text: said, conversation }, (part) => reply.append(part));
    } catch (error) {
      reply.replaceWith(element("li", error.message, "failed"));
      text.value ||= said;
      if (isDead(error)) end(error.message);
    }
    form.querySelector("button").disabled = false;
    form.scrollIntoView({ block: "nearest" });
  };
}

async function open(sturdyref) {
  const call = await enliven(sturdyref, () => end("The link to the Zoo was lost. Reload the page to connect again."));
  const { cap, scope } = await call("describe");
  const holding = { fleet: "the fleet's status", chat: `chat with ${[scope].flat().join(", ")}` }[cap];
  $("#holding").textContent = holding ? `This tab holds ${holding}, and nothing else.` : `The console has no view for ${cap}.`;
  if (cap === "fleet") showStatus(call);
  if (cap === "chat") showChat(call, scope);
}

function askForSturdyref(why) {
  $("#holding").textContent = "Paste a sturdyref from `zoo ocapn export`.";
  $("#enter").hidden = false;
  fault(why);
}

// The sturdyref leaves the address bar at once. This tab alone keeps it, so that a reload works.
function keep(sturdyref) {
  sessionStorage.setItem("sturdyref", sturdyref.trim());
  history.replaceState(null, "", location.pathname);
}

$("#enter").onsubmit = (event) => {
  event.preventDefault();
  keep(event.target.elements.sturdyref.value);
  location.reload();
};
addEventListener("hashchange", () => location.reload());

if (location.hash) keep(location.hash.slice(1));
const held = sessionStorage.getItem("sturdyref");
if (!isSecureContext) end("A browser gives this page cryptography only on localhost or over HTTPS.");
else if (!held) askForSturdyref("");
else open(held).catch((error) => askForSturdyref(
  error.message === "no such object" ? "This sturdyref is wrong, or its grant has ended." : error.message));
