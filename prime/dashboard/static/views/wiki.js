// The wiki's pages. The server sends each as a tree of known tags.

import { read, sparing } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { href } from "../state.js";
import { ago, card, empty, heading, searchBox } from "../ui.js";

const FIRST_PAGES = ["index.md", "README.md", "log.md"];
const LISTED = 300;
const loadPages = sparing(() => read("wiki_pages"));

export default function wiki({ path: [, ...steps], query: { find = "" } }) {
  if (!find) loadPages.expire();
  const load = sparing(async (known) => {
    const pages = await loadPages();
    const path = steps.join("/") || (FIRST_PAGES.find((name) => pages.includes(name)) ?? pages[0]);
    const page = path && (await read("wiki_page", { path, seen: known?.path === path ? known.modified : null }));
    return page?.tree ? { ...page, pages, article: h("article.prose", page.tree.map(drawn)) } : { ...(page && known), pages };
  });
  const render = ({ pages, path, modified, cut, article }) => [
    heading("Wiki", `${count(pages.length, "page")} that the souls keep.`),
    article
      ? h("div.wiki",
        card(path, h("span.dim", "changed ", ago(modified)), cut && h("p.banner", "This page is long, so only its end is shown."), article),
        index(pages, path, find))
      : card(null, null, empty("The wiki is empty", "Scribe writes the first page. Try `zoo run scribe`.")),
  ];
  return { load, render };
}

function drawn(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  return h(tag, attributes, children.map(drawn));
}

function index(pages, current, find) {
  const found = pages.filter((path) => path.toLowerCase().includes(find.toLowerCase()));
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
