// What the operator has typed and not sent. It is kept in the browser, so that a reload loses none of it.

const PREFIX = "draft ";
const unstored = new Map(); // What a full storage has refused.

export const draftOf = (name) => unstored.get(name) ?? JSON.parse(localStorage.getItem(PREFIX + name));

/** An empty value removes the draft. */
export function keepDraft(name, value) {
  unstored.delete(name);
  localStorage.removeItem(PREFIX + name);
  try {
    if (value) localStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    unstored.set(name, value);
  }
}

export function draftsNamed(start) {
  const stored = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
  return [...stored, ...unstored.keys()].filter((name) => name.startsWith(start)).sort();
}
