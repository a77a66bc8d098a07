// The only ways in which the dashboard writes to the page. None of them parses markup.

export const byId = (id) => document.getElementById(id);

/** Makes an element. Children that are strings become text nodes. */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Leaves equal text alone, so that a selection survives and nothing is announced twice. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Sets attributes, and removes those that are undefined. */
export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) node.removeAttribute(name);
    else if (node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  }
  return node;
}

/** Sets the colour that says how things stand: good, busy, idle, warn or bad. */
export const setTone = (node, tone) => setAttributes(node, { 'data-tone': tone });

const shown = new WeakMap();

/** Fills a list with render(item) for each item, unless it shows the same items already. */
export function setItems(list, items, render) {
  const key = JSON.stringify(items);
  if (shown.get(list) === key) return;
  shown.set(list, key);
  list.replaceChildren(...items.map(render));
}
