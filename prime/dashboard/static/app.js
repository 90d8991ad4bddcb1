// The frame around the views, and the loop that keeps them live.

import { nextStatus, signIn, SignedOut, Unreachable } from "./api.js";
import { h, patch } from "./dom.js";
import { capitalised, clock, relative } from "./format.js";
import { listenForKeys, showKeys } from "./keys.js";
import { href, isLive, route, state } from "./state.js";
import { health } from "./troubles.js";
import { empty, notLoaded, pill, withCode } from "./ui.js";
import { MENU, VIEWS } from "./views.js";

const THEMES = ["auto", "light", "dark"];
const MOST_VISITED = 30;
const PAUSE_MS = { shown: 250, lost: 1000, hidden: 20_000 };

let opening = null; // The page that the address names.
let shown = null; // The page on screen, which stays until the next one has its data.
const visited = new Map(); // The latest pages that had their data, by address, for when the Zoo is down.
let fetching = null; // The other views, which could not be fetched once the Zoo is down.
let unfolded = false; // The menu, in a narrow window.
let wake = () => {};

function navigate() {
  const address = route();
  const name = address.path[0] ?? "overview";
  opening = { name, address, hash: location.hash, key: address.path.join("/") };
  unfolded = false;
  return refresh();
}

async function viewNamed(name) {
  const lost = () => ({ render: () => empty("There is no such page", "Choose one from the menu.") });
  if (!VIEWS.has(name)) return lost;
  return (await import(`./views/${name}.js`).catch(() => ({}))).default;
}

/** One load at a time for each page. A call during a load is answered by another after it. */
function refresh() {
  const page = opening;
  page.next ??= Promise.resolve(page.loading).then(() => {
    page.next = null;
    return (page.loading = load(page));
  });
  return page.next;
}

async function load(page) {
  const make = page.view || (await viewNamed(page.name));
  if (!state.status || page !== opening) return draw();
  try {
    if (!make) throw new Unreachable("This page's script could not be fetched. Reload the page.");
    page.view ??= make(page.address);
    const loading = page.view.load?.();
    if (!shown && page.view.renderBare) show(page);
    Object.assign(page, { data: await loading, error: null, loaded: true });
    remember(page);
  } catch (error) {
    if (error instanceof TypeError) reportError(error);
    page.error = error instanceof TypeError ? "This page has failed. Reload it." : capitalised(error.message);
    const last = error instanceof Unreachable && !page.loaded && visited.get(page.hash);
    if (last) Object.assign(page, { view: last.view, data: last.data, loaded: true });
  }
  if (page === opening) show(page);
  fetching ??= setTimeout(() => [...VIEWS.keys()].forEach(viewNamed), 200); // Once this page is painted.
}

function remember(page) {
  visited.delete(page.hash);
  visited.set(page.hash, page);
  if (visited.size > MOST_VISITED) visited.delete(visited.keys().next().value);
}

function show(page) {
  const before = shown;
  shown = page;
  draw();
  if (before && before.key !== page.key) {
    scrollTo(0, 0);
    if (!document.querySelector("main")?.contains(document.activeElement)) focusMain();
  }
}

const waiting = () => MENU.reduce((sum, view) => sum + (view.badge?.(state.status) ?? 0), 0);

function draw() {
  const { status, link } = state;
  const needs = status ? waiting() : 0;
  document.title = `${needs ? `(${needs}) ` : ""}Zoo of Souls`;
  document.documentElement.dataset.theme = theme();
  const body = link === "signed-out" || !shown ? [gate()] : [menu(), main()];
  patch(document.getElementById("app"), body);
}

function gate() {
  const advice = {
    "signed-out": ["This page needs its token", "Run `zoo dashboard`, and open the address that it prints."],
    lost: ["Prime does not answer", "This page keeps trying. `zoo status` says whether the Zoo runs."],
  }[state.link];
  return h("div.gate", advice && [h("img", { src: "/static/icon.svg", alt: "" }), empty(...advice)]);
}

function main() {
  const error = shown.error && state.link === "live" && h("p.banner.bad", { role: "alert" }, withCode(shown.error));
  return h("main", { class: isLive() ? null : "stale", tabindex: -1 }, banner(), error, h("div.view", { key: shown.key }, content()));
}

function content() {
  if (shown.loaded) return shown.view.render(shown.data);
  if (state.link === "live" && shown.error) return null;
  return shown.view?.renderBare?.() ?? notLoaded();
}

function banner() {
  const { status, link } = state;
  const say = (tone, title, text) => h("p.banner", { class: tone, role: "status" }, h("strong", title), " ", withCode(text));
  const age = !isLive() && status.updated ? `This is its state at ${clock(status.updated)} (${relative(status.updated)}), read-only.` : "";
  if (link === "lost") return say("wait", "Stale: the Zoo does not answer.", `${age} Reconnecting…`);
  if (!status.running) return say("wait", "Stale: the Zoo is not running.", `${age} Start it with \`zoo up\`.`);
  if (status.sandbox !== "enforced") return say("bad", "No sandbox.", "Souls run unconfined, because of `--no-sandbox`.");
  return status.paused && say("wait", "The Zoo is paused.", "Signals wait in their queues until you resume it.");
}

function menu() {
  const { status } = state;
  const current = VIEWS.get(shown.name)?.under ?? shown.name;
  const badge = (number) => number > 0 && h("span.badge", number);
  const entry = ({ name, badge: counted }) =>
    h("a", { href: href([name]), "aria-current": name === current && "page" }, capitalised(name), badge(counted?.(status)));
  const toggle = () => ((unfolded = !unfolded), draw());
  return h("aside", { class: unfolded && "unfolded" },
    h("button.skip", { onclick: focusMain }, "Skip to the content"),
    h("a.brand", { href: "#/" }, h("img", { src: "/static/icon.svg", alt: "" }), "Zoo of Souls"),
    h("button.unfold", { "aria-expanded": String(unfolded), onclick: toggle }, "Menu", badge(waiting())),
    h("nav", { "aria-label": "Views" }, [...Map.groupBy(MENU, (view) => view.group)].map(([group, views]) =>
      h("div", h("h2", { "aria-hidden": "true" }, group), views.map(entry)))),
    h("div.health", isLive() ? pill(...health(status)) : pill("paused", "stale")),
    h("div.options",
      h("button.quiet", { onclick: nextTheme }, `Theme: ${theme()}`),
      h("button.quiet.wide-only", { onclick: showKeys }, "Keys")));
}

const focusMain = () => document.querySelector("main")?.focus({ preventScroll: true });
const theme = () => localStorage.getItem("theme") ?? "auto";

function nextTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  draw();
}

async function stayLive() {
  for (;;) {
    try {
      state.status = await nextStatus(state.link === "live" && !document.hidden ? state.status.version : "");
      state.link = "live";
    } catch (error) {
      state.link = error instanceof SignedOut ? "signed-out" : "lost";
    }
    const wanted = state.link === "live" && (!document.hidden || !shown);
    await (wanted ? refresh() : Promise.resolve().then(draw)).catch(reportError);
    const pause = document.hidden ? "hidden" : state.link === "live" ? "shown" : "lost";
    await new Promise((resolve) => setTimeout((wake = resolve), PAUSE_MS[pause]));
  }
}

let frame = 0;
state.redraw = () => (frame ||= requestAnimationFrame(() => ((frame = 0), draw())));
state.refresh = refresh;
addEventListener("hashchange", navigate);
addEventListener("resize", state.redraw);
document.addEventListener("visibilitychange", () => wake());
listenForKeys();
signIn();
navigate();
stayLive();
