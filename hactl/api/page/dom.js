// Views describe elements with `h`, and `patch` changes the document only where it differs from the description.
// So a live update leaves focus, selection, scroll and typed text alone. A string is always a text node.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const PROPERTIES = new Set(["value", "checked"]);
const described = new WeakMap();

/** Describes an element: `h("a.quiet", {href}, "text")`. Siblings that come and go need a `key`. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Description(tag, `${selector} ${key ?? ""}`, attributes, rest);
}

class Description {
  constructor(tag, key, attributes, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

export function patch(parent, children) {
  const spare = Map.groupBy(parent.childNodes, (node) => described.get(node)?.key);
  const nodes = children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Description ? element : text)(child, spare.get(child.key)?.shift()));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  arrange(parent, nodes);
}

function text(value, node = document.createTextNode("")) {
  if (node.data !== String(value)) node.data = value;
  return node;
}

function element(description, node) {
  const { tag, attributes } = description;
  node ??= SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const before = described.get(node)?.attributes ?? {};
  patch(node, description.children);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (PROPERTIES.has(name)) {
      if (node[name] !== value) node[name] = value;
    } else if (value === before[name]) continue;
    else if (name.startsWith("on")) node[name] = value;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  described.set(node, description);
  return node;
}

/** An element that is moved loses the focus and the selection, so the others move around the one that has them. */
function arrange(parent, nodes) {
  if (nodes.every((node, index) => parent.childNodes[index] === node)) return;
  const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  const pinned = parent.isConnected && nodes.find(inUse);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === pinned) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
