// The wiki: its pages by folder or by a search, beside the one that is open.
// In the address, `find` is the search, `part` a part of a long page, and `at` or `show` the place to scroll to.

import { read, sparing } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { prose } from "../prose.js";
import { href, state } from "../state.js";
import { ago, card, empty, heading, searchBox } from "../ui.js";

const FIRST_PAGES = ["index.md", "README.md", "log.md"];
const FEW_PAGES = 40; // Up to so many, the top folders start open.
const TYPING_MS = 150;
const HITS_KEPT_MS = 20_000; // So that opening one match after another searches once.
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

// These outlast a change of the address, which each letter of a search makes.
const loadPages = sparing(async () => (await read("wiki_pages")).sort(byName));
const folds = new Map(); // Whether the operator left a folder open.
let open = {};
let search = {};
let current = null;

export default function wiki({ path: [, ...steps], query: { find = "", part, at, show } }) {
  const place = JSON.stringify([steps, part, at, show]);
  const isTyping = current?.place === place && current.find !== find;
  const view = (current = { place, find, isUnfolded: Boolean(find) && (isTyping || !steps.length) });
  if (!isTyping) loadPages.expire();

  const load = sparing(async (known) => {
    if (isTyping && !known) await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    if (view !== current) return known;
    const pages = await loadPages();
    const path = steps.join("/") || (FIRST_PAGES.find((name) => pages.includes(name)) ?? pages[0]);
    const [page, found] = await Promise.all([path && loadPage({ path, part, at, show }), known?.found ?? loadHits(find)]);
    if (!known && !isTyping) requestAnimationFrame(reveal);
    return { pages, path, page, found };
  });
  const render = ({ pages, path, page, found }) => [
    heading("Wiki", `${count(pages.length, "page")} that you and the souls keep.`),
    page
      ? h("div.wiki", navigation(view, found.hits ? hits(found, path) : folders(pages, path)), article(path, page, find))
      : card(null, null, empty("The wiki is empty", "Scribe writes the first page. Try `zoo run scribe`.")),
  ];
  return { load, render };
}

async function loadPage(place) {
  const key = JSON.stringify(place);
  const known = open.key === key ? open : {};
  const { modified, article } = await read("wiki_page", { ...place, seen: known.modified });
  if (modified === null) return { body: empty("There is no such page", "It may have been moved or renamed. Search for it.") };
  return article ? (open = { key, modified, ...article, body: prose(article.tree) }) : known;
}

async function loadHits(find) {
  if (find === search.find && performance.now() < search.until) return search;
  return (search = { find, ...(find.trim() && (await read("wiki_search", { find }))), until: performance.now() + HITS_KEPT_MS });
}

/** Scroll to the place that the address names, and the list to the open page. */
function reveal() {
  const [listing, entry, target] = [".listing", ".pages [aria-current]", "article .target"].map((selector) => document.querySelector(`.wiki ${selector}`));
  if (entry && Math.abs(entry.offsetTop - listing.scrollTop - listing.clientHeight / 2) > listing.clientHeight / 2) {
    listing.scrollTop = entry.offsetTop - listing.clientHeight / 2;
  }
  target ? target.scrollIntoView({ block: "center" }) : scrollTo(0, 0);
}

const addressOf = (path, query) => href(["wiki", ...path.split("/")], query);
const folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);

function article(path, { modified, body, part, parts }, find) {
  const step = (label, to) => (to === part || to < 1 || to > parts ? h("span.dim", label) : h("a", { href: addressOf(path, { find, part: to }) }, label));
  const pager = parts > 1 && h("nav.pager.parts", { "aria-label": "Parts" },
    step("First", 1), step("← Previous", part - 1), h("span", `Part ${part} of ${parts}`), step("Next →", part + 1), step("Last", parts));
  return card(path, modified && h("span.dim", "changed ", ago(modified)), pager, h("article", body), pager);
}

function navigation(view, listing) {
  function onclick() {
    view.isUnfolded = !view.isUnfolded;
    state.redraw();
  }
  return h("nav.card.pages", { "aria-label": "Pages", class: view.isUnfolded && "unfolded" },
    h("div.finder", searchBox("find", "Search pages"), h("button", { "aria-expanded": String(view.isUnfolded), onclick }, view.find ? "Matches" : "All pages")),
    h("div.listing", listing));
}

function entry(path, openPath, query, ...notes) {
  return h("a", { key: path, href: addressOf(path, query), "aria-current": path === openPath && "page", "data-row": true },
    path.slice(folderOf(path).length, -".md".length), notes.filter(Boolean).map((note) => h("small", note)));
}

/** List the pages in a folder, and then its folders. What a closed folder holds is not drawn. */
function folders(pages, openPath, parent = "") {
  const inside = Map.groupBy(pages, (path) => path.slice(0, path.indexOf("/", parent.length) + 1));
  return [...inside].sort(([a], [b]) => byName(a, b)).map(([folder, paths]) => {
    if (!folder) return paths.map((path) => entry(path, openPath));
    const isOpen = folds.get(folder) ?? ((!parent && pages.length <= FEW_PAGES) || openPath.startsWith(folder));
    function ontoggle(event) {
      if (event.target.open !== isOpen) folds.set(folder, event.target.open);
      state.redraw();
    }
    return h("details", { key: folder, open: isOpen, ontoggle },
      h("summary", { "data-row": true }, folder.slice(parent.length, -1), h("small", whole(paths.length))),
      isOpen && folders(paths, openPath, folder));
  });
}

function hits({ find, hits, unread }, openPath) {
  return [
    h("p.dim", { role: "status" }, hits.length ? count(hits.length, "page") : "No page matches.", unread > 0 && ` ${count(unread, "page")} could not be searched.`),
    hits.map(({ path, excerpt }) => entry(path, openPath, { find, show: find }, folderOf(path), excerpt)),
  ];
}
