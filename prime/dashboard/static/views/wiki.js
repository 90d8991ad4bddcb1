// The wiki's pages. The server sends each as a tree of known tags.

import { read } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { href } from "../state.js";
import { ago, card, empty, heading, searchBox } from "../ui.js";

const FIRST_PAGES = ["index.md", "README.md", "log.md"];
const LISTED = 300;
const FRESH_MS = 3000;

let listing = { asked: -Infinity };

export default function wiki({ path: [, ...steps], query }) {
  let page = { asked: -Infinity };

  async function load() {
    if (performance.now() - listing.asked > FRESH_MS) listing = { pages: await read("wiki_pages"), asked: performance.now() };
    const path = steps.join("/") || (FIRST_PAGES.find((name) => listing.pages.includes(name)) ?? listing.pages[0]);
    if (!path || performance.now() - page.asked < FRESH_MS) return;
    const found = await read("wiki_page", { path, seen: page.path === path ? page.modified : null });
    page = { ...page, ...found, asked: performance.now() };
    if (found.tree) page.drawn = h("article.prose", found.tree.map(drawn));
  }
  const render = () => [
    heading("Wiki", `${count(listing.pages.length, "page")} that the souls keep.`),
    page.drawn
      ? h("div.wiki",
        card(page.path, h("span.dim", "changed ", ago(page.modified)), page.cut && h("p.banner.plain", "This page is long, so only its end is shown."), page.drawn),
        index(page.path, query.find ?? ""))
      : card(null, null, empty("The wiki is empty", "Scribe writes the first page. Try `zoo run scribe`.")),
  ];
  return { load, render };
}

function drawn(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  return h(tag, attributes, children.map(drawn));
}

function index(current, find) {
  const found = listing.pages.filter((path) => path.toLowerCase().includes(find.toLowerCase()));
  const folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);
  const link = (path) => h("a", { href: href(["wiki", ...path.split("/")], { find }), "aria-current": path === current && "page", "data-row": true },
    path.slice(folderOf(path).length, -".md".length));
  const folders = [...Map.groupBy(found.slice(0, LISTED), folderOf)].sort(([a], [b]) => a.localeCompare(b));
  return h("nav.card.pages", { "aria-label": "Pages" },
    searchBox("find", "Filter pages"),
    folders.map(([folder, paths]) => [folder && h("h3", folder), paths.map(link)]),
    found.length > LISTED && h("p.dim", `${found.length - LISTED} more; filter to find them.`),
    !found.length && h("p.dim", "No page matches."));
}
