// What the side panel says about a node, a module, a step or a search. Names only ever become text nodes.

const MOST_RESULTS = 50;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.onclick = (event) => { event.stopPropagation(); action(); };
  return made;
}

const note = (words) => element("p", "", words);
const heading = (words) => element("h3", "", words);
const table = (rows) => element("table", "", ...rows.map((row) => element("tr", "", ...row.map((x) => element("td", "", x)))));
const resultOf = (item) => (item.layout ? items[item.result] : item);

// The boxes around an item, from the innermost out.
function around(item) {
  return item.parent ? [items[item.parent], ...around(items[item.parent])] : [];
}

// The pixel for each byte of a heat map, from "#rrggbb".
const channels = (colour) => [...colour.match(/\w\w/g).map((digits) => parseInt(digits, 16)), 255];
const PALETTE = new Uint32Array(Uint8Array.from(graph.colours.flatMap(channels)).buffer);

function heatMap({ rows, columns, cells }) {
  const image = new ImageData(columns, rows);
  const bytes = atob(cells), pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < bytes.length; i++) pixels[i] = PALETTE[bytes.charCodeAt(i)];
  const canvas = Object.assign(element("canvas"), { width: columns, height: rows });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0); // not on the GPU, which is slow to start
  return canvas;
}

function tensorSection(title, index, withCorner = true) {
  const { shape, dtype, size, numbers, statistics, trouble, zero, heat } = tensors[index];
  const isWhole = numbers.flat().length === size;
  const parts = [heading(`${title}  ${shape} ${dtype}`), trouble && element("p", "trouble", trouble)];
  if (zero && size > 1) return [...parts, note("all zero")];
  if (!isWhole) {
    const canvas = heatMap(heat), cell = Math.min(300 / heat.columns, 120 / heat.rows, 16);
    const width = Math.max(cell * heat.columns, Math.min(16 * heat.columns, 64)); // a tall tensor's columns stay legible
    Object.assign(canvas.style, { width: `${width}px`, height: `${Math.max(cell * heat.rows, 14)}px` });
    parts.push(canvas, note(Object.entries(statistics).map((fact) => fact.join(" ")).join(" · ")));
  }
  if (isWhole || withCorner) {
    parts.push(!isWhole && note("first entries:"), element("div", "scroll", table(numbers)));
  }
  return parts;
}

function sourceSection({ source }) {
  return source ? [heading(`Source  ${source[0]}`), source[1] && element("pre", "", source[1])] : [];
}

function attentionSection(node) {
  const figures = node.heads.map((head, n) => element("figure", "", heatMap(head), `head ${n}`));
  return [
    heading(`Attention in ${around(node)[0]?.name ?? node.name}`),
    note("A row is a query, and a column is a key. The shade is the square root of the weight."),
    element("div", "heads", ...figures),
  ];
}

function rulesSection(title, isWanted) {
  const links = steps.flatMap((step, n) => (isWanted(step) ? [button("link rule", () => goTo(n + 1), step.rule)] : []));
  return links.length ? [heading(title), ...links] : [];
}

function describeItem(item) {
  const node = resultOf(item), own = steps.find((step) => items[step.node] === item);
  const attention = items.filter((other) => other.heads && [other, ...around(other)].includes(item));
  return [
    element("h2", "", item.name),
    note([...item.notes, ...around(item).slice(0, 1).map((box) => `in ${box.name}`)].join(" · ")),
    own && element("pre", "", own.forward),
    ...rulesSection("Its rules", (step) => items[step.node] === item),
    ...sourceSection(node),
    ...attention.flatMap(attentionSection),
    ...tensorSection(item.layout ? "Result" : "Value", node.value),
    ...(node.gradient === null ? [heading("No gradient reaches here")] : tensorSection("Gradient", node.gradient)),
    ...rulesSection("The gradient comes from", (step) => items[step.input] === node),
  ];
}

function describeStep(number) {
  const step = steps[number - 1], input = items[step.input];
  const tally = `Contribution ${step.contribution} of ${step.contributions} to the gradient of ${input.name}`;
  return [
    element("h2", "", `Step ${number} of ${steps.length}`),
    element("pre", "", step.forward),
    element("pre", "rule", step.rule),
    step.summedFrom && note(`Σ ${input.name} was broadcast, so its gradient is summed from ${step.summedFrom}.`),
    note(tally + (step.contribution === step.contributions ? ", which is now complete." : ".")),
    ...sourceSection(items[step.node]),
    ...tensorSection("Arriving", step.arriving, false),
    ...tensorSection("Adds", step.adds, false),
    ...(step.contribution > 1 ? tensorSection("Sum so far", step.after, false) : []),
  ];
}

function describeMatches(matches) {
  const links = matches.slice(0, MOST_RESULTS).map((item) => {
    const where = item.layout || !item.parent ? "" : ` in ${items[item.parent].name}`;
    return button("link", () => reveal(item), `${item.name}  (${item.op}${where})`);
  });
  return [
    element("h2", "", `${matches.length} ${matches.length === 1 ? "match" : "matches"}`),
    matches.length > 0 && note("Enter goes to each in turn."),
    ...links,
  ];
}

function describePage() {
  const output = items[graph.output], nodes = items.filter((item) => !item.layout);
  const start = tensors[output.value].size === 1 ? output.name : `the sum of ${output.name}`;
  const pass = `The backward pass from ${start} has ${steps.length} steps. Press Next or → to apply one rule, and ← to undo it.`;
  return [
    element("h2", "", `The graph of ${output.name}`),
    note(`${nodes.length} nodes. ${steps.length ? pass : "Nothing in it requires a gradient."}`),
    heading("Looking around"),
    note("Click a node for its numbers, rules and source line. + unfolds a module, and its title folds it again."),
    note("Drag to move, scroll to zoom, and press F to fit the window."),
    heading("Heat maps"),
    note("Blue is negative, red is positive, and black is NaN or infinite. Each map has its own scale."),
  ];
}
