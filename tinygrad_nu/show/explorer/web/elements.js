// Making elements. Strings only ever become text nodes, so a name cannot become markup.

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const range = (length, first = 0) => Array.from({ length }, (_, n) => first + n);
const counted = (count, word, words = `${word}s`) => `${count.toLocaleString("en")} ${count === 1 ? word : words}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return made;
}

function svg(tag, attributes) {
  const made = document.createElementNS(byId("edges").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const note = (words) => element("p", "", words);
const heading = (words) => element("h3", "", words);

// A box for a whole number from 0 to `count - 1`.
function indexInput(label, count, changed) {
  const input = Object.assign(element("input"), { type: "number", min: 0, max: count - 1, value: 0 });
  input.setAttribute("aria-label", label);
  input.oninput = () => changed(clamp(Math.round(input.value), 0, count - 1));
  input.onchange = () => {
    input.value = clamp(Math.round(input.value), 0, count - 1);
  };
  return input;
}

function placed(made, frame) {
  for (const [side, length] of Object.entries(frame)) made.style[side] = `${length}px`;
  return made;
}
