// What every view shares: the Zoo's status, the address, and the means to ask for a new drawing.

export const state = {
  status: null,
  link: "connecting", // Then "live", "lost" or "signed-out".
  redraw() {},
  async refresh() {}, // Loads the view's data again, and redraws.
};

export const isLive = () => state.link === "live" && state.status.running;
export const soulNamed = (name) => state.status.souls.find((soul) => soul.name === name);

/** `#/soul/scribe/log?x=1` gives `{ path: ["soul", "scribe", "log"], query: { x: "1" } }`. */
export function route() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { path: path.split("/").filter(Boolean).map(decoded), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

export function href(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${given && "?"}${given}`;
}

/** Filters live in the address, so a filtered view can be reloaded and bookmarked. */
export function setFilter(name, value) {
  const { path, query } = route();
  location.replace(href(path, { ...query, before: "", [name]: value }));
}
