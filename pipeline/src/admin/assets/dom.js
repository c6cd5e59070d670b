// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

const HANDLERS = ['onclick', 'onchange', 'onsubmit'];

// Returns a function that builds an element from a tag, optional attributes and children. The tag may carry classes, as in `div.card`.
const elementFactory = namespace => (tag, ...children) => {
  const [name, ...classes] = tag.split('.').filter(Boolean);
  const element = document.createElementNS(namespace, name);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) element.append(child);
  }
  return element;
};

export const h = elementFactory('http://www.w3.org/1999/xhtml');
export const svg = elementFactory('http://www.w3.org/2000/svg');

const keyOf = node => node.getAttribute?.('data-key');

// Makes `old` look like `fresh`, and keeps the nodes that it can, with their focus, selection and scrolling.
export function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  [...old.childNodes].filter(child => keyOf(child) && !keys.has(keyOf(child))).forEach(child => child.remove());
  // The loop goes from sibling to sibling, since each change makes a browser count `childNodes` from the start again.
  let present = old.firstChild;
  for (const child of wanted) {
    if (!present || keyOf(child) && keyOf(present) !== keyOf(child)) {
      old.insertBefore(child, present);
      continue;
    }
    const next = present.nextSibling;
    if (present.nodeName !== child.nodeName) present.replaceWith(child);
    else morph(present, child);
    present = next;
  }
  while (present) {
    const next = present.nextSibling;
    present.remove();
    present = next;
  }
}

// Updates one node, with its attributes and children, to match a node of the same kind.
function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches('select:focus')) return;
  // While someone picks from a list that moves quickly, its rows stay where they are.
  // A new value of `data-holds` ends the hold, and a row whose subject has left the list is marked as outdated.
  if (old.matches('[data-holds]:is(:hover, :focus-within)') && old.dataset.holds === fresh.dataset.holds) {
    const rows = new Map([...fresh.querySelectorAll('[data-key]')].map(row => [keyOf(row), row]));
    for (const row of old.querySelectorAll('[data-key]')) {
      if (rows.has(keyOf(row))) morph(row, rows.get(keyOf(row)));
      else row.classList.add('outdated');
    }
    return;
  }
  old.getAttributeNames().filter(name => !fresh.hasAttribute(name)).forEach(name => old.removeAttribute(name));
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === 'value') old.value = value;
  }
  if (old.type === 'checkbox') old.checked = fresh.checked;
  HANDLERS.forEach(name => (old[name] = fresh[name]));
  const chosen = fresh.nodeName === 'SELECT' ? fresh.value : null;
  morphChildren(old, fresh);
  if (chosen !== null) old.value = chosen;
}
