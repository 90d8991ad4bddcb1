// Describes elements, and brings the document in line with a description.
// A string only ever becomes a text node, and the page's CSP forbids every call that would parse one as HTML.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]/g;
const drawn = new WeakMap(); // Each node's last description.

/** Spell out the characters that could hide or reorder their neighbours. */
export function visible(text, pattern = INVISIBLE) {
  return text.replace(pattern, (found) => `\\u${found.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** A class, so that no JSON from outside can pass for an element. */
class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

/** `h("a.quiet", { href }, "text")`. A child that is false or null keeps its place, as empty text. */
export function h(selector, ...rest) {
  const names = selector.split(".");
  const tag = names.shift();
  const props = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  if (names.length) props.class = names.join(" ") + (props.class ? ` ${props.class}` : "");
  return new Description(tag, props, rest.flat(Infinity).map(described));
}

function described(child) {
  if (child instanceof Description) return child;
  if (child === false || child == null) return "";
  return visible(typeof child === "string" ? child : JSON.stringify(child));
}

/** Nodes are kept where they can be, and with them focus, selection, scrolling and what is unfolded. */
export function patch(parent, children) {
  if (!parent.firstChild) return children.forEach((child) => parent.appendChild(update(create(child), child)));
  const keyed = new Map();
  const plain = [];
  for (const node of parent.childNodes) {
    const key = drawn.get(node)?.props?.key;
    key === undefined ? plain.push(node) : keyed.set(key, node);
  }
  plain.reverse();
  const nodes = children.map((child) => {
    const old = child.props?.key === undefined ? plain.pop() : keyed.get(child.props.key);
    keyed.delete(child.props?.key);
    return update(old && drawn.get(old)?.tag === child.tag ? old : create(child), child);
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) node === next ? (next = next.nextSibling) : parent.insertBefore(node, next);
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, wanted) {
  const before = drawn.get(node);
  if (before === wanted) return node;
  drawn.set(node, wanted);
  if (!wanted.tag) {
    node.data = wanted;
    return node;
  }
  const follows = wanted.props.follow && node.scrollHeight - node.scrollTop - node.clientHeight < 40;
  patch(node, wanted.children);
  for (const name of Object.keys(before ? { ...before.props, ...wanted.props } : wanted.props)) {
    if (before?.props[name] !== wanted.props[name]) setProp(node, name, wanted.props[name]);
  }
  if (follows) queueMicrotask(() => (node.scrollTop = node.scrollHeight));
  return node;
}

function setProp(node, name, value) {
  if (name === "key" || name === "follow") return;
  if (name.startsWith("on")) node[name] = value;
  else if (name === "value") node.value = value ?? "";
  else if (name === "checked") node.checked = Boolean(value);
  else if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
