// The graph on the screen, and what the mouse and the keys do to it.

const byId = (id) => document.getElementById(id);
const view = byId("view");
const SMALLEST = 0.02, LEGIBLE = 0.75, LARGEST = 3;

const camera = { x: 0, y: 0, scale: 1 };
const unfolded = new Set(); // by the reader
const kept = new Map(); // each item's element, and the state that it shows
const onScreen = new Map(); // each item's element, or its tab if it is open
let followed = []; // the boxes that are open only for the current step
let position = 0; // how many steps have been applied
let selected = null, matches = [], scene = null;

const isOpen = (item) => unfolded.has(item) || followed.includes(item);
const shown = (item) => [item, ...around(item)].find((outer) => scene.frames.has(outer));

// Drawing

function tensorRow(role, className, index) {
  const { numbers, isSmall, statistics, trouble, zero, heat } = tensors[index];
  if (zero && role === "grad") return row(role, "zero", "all zero");
  if (trouble) className = "trouble";
  if (isSmall) return row(role, className, table(numbers));
  const facts = "std" in statistics ? `${statistics.mean} ± ${statistics.std}` : Object.entries(statistics).flat().join(" ");
  return row(role, className, trouble ?? (heat ? facts : "empty"), heat && heatMap(heat));
}

function row(role, className, words, picture) {
  return element("div", `row ${className}`, element("span", "role", role), picture, element("span", "numbers", words));
}

function gradientRow(node, latest) {
  if (node.gradient === null) return row("", "waiting", "no gradient");
  const index = node === items[graph.output] ? node.gradient : latest.get(node)?.after;
  return index === undefined ? row("grad", "waiting", "not yet") : tensorRow("grad", "gradient", index);
}

// Long words shrink before they are cut. `room` is the most that the font's size times their length can be.
function fitted(made, size, room) {
  made.style.fontSize = `${Math.max(Math.min(size, room / made.textContent.length), 8.5)}px`;
  return made;
}

function nodeElement(item, latest, hidesNaN) {
  const node = resultOf(item), step = latest.get(node);
  const isLong = item.title.length > 36 && item.title.includes(" = "); // its formula then joins the notes
  const [title, formula] = isLong ? item.title.split(/ = (.*)/) : [item.title];
  const made = element(
    "div", `node ${item.kind}`,
    fitted(element("b", "title", title), 14, item.layout ? 320 : 375),
    fitted(element("small", "", [formula, ...item.notes].filter(Boolean).join(" · ")), 10.5, 440),
    tensorRow("value", "", node.value),
    gradientRow(node, latest),
    step?.contributions > 1 && element("span", "tally", `+ ${step.contribution} of ${step.contributions}`),
    hidesNaN.has(item) && element("span", "badge", "NaN inside"),
    item.layout && Object.assign(button("unfold", () => toggle(item), "+"), { title: "Unfold" }),
  );
  made.title = [item.name, ...item.notes].join("\n");
  made.onclick = () => select(item);
  if (item.layout) made.ondblclick = () => toggle(item);
  return made;
}

// A step changes one or two nodes, so the others are kept as they are.
function keptElement(item, latest, hidesNaN) {
  const state = `${latest.get(resultOf(item))?.contribution} ${hidesNaN.has(item)}`;
  if (kept.get(item)?.state !== state) kept.set(item, { state, made: nodeElement(item, latest, hidesNaN) });
  return kept.get(item).made;
}

function svg(tag, attributes) {
  const made = document.createElementNS(byId("edges").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// An edge points forward until its gradient has flowed, and then back.
function edgeShape({ points, steps: numbers, fromNode, toNode }) {
  const isDone = numbers.some((number) => number <= position);
  const state = numbers.includes(position) ? "current" : isDone ? "done" : numbers.length ? "" : "unreached";
  const [x, y] = isDone ? points[0] : points.at(-1), back = isDone ? ARROW : -ARROW;
  const hasArrow = isDone ? fromNode : toNode, wing = state === "current" ? 9 : 5;
  const line = points.with(isDone ? 0 : -1, [x, hasArrow ? y + back : y]);
  const curves = line.slice(1).map(([toX, toY], i) => {
    const middle = (line[i][1] + toY) / 2;
    return `C${line[i][0]},${middle} ${toX},${middle} ${toX},${toY}`;
  });
  const group = svg("g", { class: `edge ${state}` });
  group.append(svg("path", { d: `M${line[0]} ${curves.join(" ")}` }));
  if (hasArrow) group.append(svg("path", { class: "arrow", d: `M${x},${y} l${wing},${back} h${-2 * wing} z` }));
  return group;
}

function placed(made, frame) {
  for (const [side, length] of Object.entries(frame)) made.style[side] = `${length}px`;
  return made;
}

function draw() {
  scene = arrange({ has: isOpen });
  const applied = steps.slice(0, position);
  const latest = new Map(applied.map((step) => [items[step.input], step]));
  const hasNaN = (index) => tensors[index]?.trouble?.includes("NaN");
  const hidesNaN = new Set(items.filter((item) => hasNaN(item.value) || hasNaN(latest.get(item)?.after)).flatMap(around));
  const current = position && shown(items[applied.at(-1).node]), found = new Set(matches.map(shown));
  const boxes = [], before = [...onScreen.values()];
  onScreen.clear();
  for (const [item, frame] of scene.frames) {
    const made = isOpen(item) ? tab(item, frame) : placed(keptElement(item, latest, hidesNaN), frame);
    if (isOpen(item)) boxes.push(placed(element("div", around(item).length % 2 ? "box inner" : "box"), frame));
    made.dataset.name = item.name;
    made.classList.toggle("selected", item === selected);
    made.classList.toggle("current", item === current);
    made.classList.toggle("match", found.has(item));
    onScreen.set(item, made);
  }
  byId("boxes").replaceChildren(...boxes);
  const wanted = new Set(onScreen.values());
  for (const made of before) if (!wanted.has(made)) made.remove();
  byId("nodes").append(...[...wanted].filter((made) => !made.isConnected));
  byId("edges").replaceChildren(...scene.edges.map(edgeShape));
  byId("position").value = position;
  byId("counter").textContent = `step ${position} / ${steps.length}`;
  byId("first").disabled = byId("previous").disabled = position === 0;
  byId("last").disabled = byId("next").disabled = position === steps.length;
}

function tab(box, { left, top, width }) {
  const made = button("tab", () => toggle(box), `− ${box.title}`, element("small", "", box.notes.at(-1)));
  made.title = `Fold ${box.name}`;
  return placed(made, { left: left + 10, top: top - 12, maxWidth: width - 20 });
}

function tell(parts) {
  byId("panel").replaceChildren(...parts.filter(Boolean));
  byId("panel").scrollTop = 0;
}

// The camera

function move(x, y, scale = camera.scale) {
  Object.assign(camera, { x, y, scale });
  byId("world").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

function centre({ left, top, width, height }, scale) {
  move(view.clientWidth / 2 - (left + width / 2) * scale, view.clientHeight / 2 - (top + height / 2) * scale, scale);
}

function fit() {
  const { width, height } = scene;
  centre({ left: 0, top: 0, width, height }, Math.min(view.clientWidth / width, view.clientHeight / height, 1.25));
}

function zoom(factor, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const ratio = Math.min(Math.max(factor, SMALLEST / camera.scale), LARGEST / camera.scale);
  move(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, camera.scale * ratio);
}

// Redraw, with the top of `item` staying where it is on the screen.
function drawAround(item) {
  const anchor = shown(item), before = scene.frames.get(anchor);
  draw();
  const after = scene.frames.get(anchor) ?? before;
  const sideways = after.left + after.width / 2 - before.left - before.width / 2;
  move(camera.x - sideways * camera.scale, camera.y - (after.top - before.top) * camera.scale);
}

function bringIntoView(item) {
  const { left, top, width } = scene.frames.get(item), { x, y, scale } = camera;
  const frame = { left, top: top - graph.nodeSize.height - ROW_GAP, width, height: 2 * graph.nodeSize.height + ROW_GAP };
  const fitsAcross = x + left * scale > 0 && x + (left + width) * scale < view.clientWidth;
  const fitsDown = y + frame.top * scale > 0 && y + (frame.top + frame.height) * scale < view.clientHeight;
  if (!fitsAcross || !fitsDown || scale < LEGIBLE) centre(frame, Math.max(scale, LEGIBLE));
}

// Actions

function select(item) {
  selected = item;
  for (const [other, made] of onScreen) made.classList.toggle("selected", other === item);
  tell(describeItem(item));
}

function toggle(box) {
  if (isOpen(box)) unfolded.delete(box);
  else unfolded.add(box);
  followed = followed.filter((other) => other !== box);
  drawAround(box);
  select(box);
}

function reveal(item) {
  for (const box of around(item)) unfolded.add(box);
  draw();
  bringIntoView(item);
  select(item);
}

function unfoldOnly(boxes) {
  unfolded.clear();
  followed = [];
  for (const box of boxes) unfolded.add(box);
  draw();
  fit();
}

function goTo(number, follow = byId("follow").checked) {
  position = Math.min(Math.max(number, 0), steps.length);
  const node = items[position ? steps[position - 1].node : graph.output], isFollowing = follow && position > 0;
  selected = null;
  followed = isFollowing ? around(node) : [];
  drawAround(node);
  if (isFollowing) bringIntoView(node);
  tell(position ? describeStep(position) : describePage());
}

function jumpTo(number) {
  goTo(number, false);
  fit();
}

function search() {
  const words = byId("search").value.trim().toLowerCase();
  const has = (item) => [item.name, item.op].some((text) => text.toLowerCase().includes(words));
  const isExact = (item) => item.name.toLowerCase() === words;
  matches = words ? items.slice(1).filter(has).sort((a, b) => isExact(b) - isExact(a)) : [];
  selected = null;
  draw();
  tell(words ? describeMatches(matches) : describePage());
}

// The mouse and the keys

const outermost = items.filter((item) => item.layout && item.parent === 0);
const parts = outermost.filter((box) => box.layout.places.some((place) => items[place.item].layout));
const buttons = {
  first: () => jumpTo(0),
  previous: () => goTo(position - 1),
  next: () => goTo(position + 1),
  last: () => jumpTo(steps.length),
  fit,
  "fold-all": () => unfoldOnly(parts),
  "unfold-all": () => unfoldOnly(items.filter((item) => item.layout)),
};
const keys = {
  Home: buttons.first, ArrowLeft: buttons.previous, ArrowRight: buttons.next, End: buttons.last,
  f: fit, F: fit, "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), "/": () => byId("search").select(),
};

for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;
byId("position").max = steps.length;
byId("position").oninput = (event) => goTo(Number(event.target.value));
byId("search").oninput = search;
byId("search").onkeydown = (event) => {
  event.stopPropagation();
  if (event.key === "Enter" && matches.length) reveal(matches[(matches.indexOf(selected) + 1) % matches.length]);
  if (event.key === "Escape") event.target.blur();
};
document.onkeydown = (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
};
view.onwheel = (event) => {
  event.preventDefault();
  const { left, top } = view.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), event.clientX - left, event.clientY - top);
};
view.onpointerdown = (start) => {
  const { x, y } = camera;
  view.onpointermove = (event) => {
    const across = event.clientX - start.clientX, down = event.clientY - start.clientY;
    if (!event.buttons || (Math.hypot(across, down) < 4 && !view.hasPointerCapture(event.pointerId))) return;
    view.setPointerCapture(event.pointerId); // a drag is then no click on a node
    move(x + across, y + down);
  };
};
view.onpointerup = () => { view.onpointermove = null; };

buttons["fold-all"]();
tell(describePage());
new ResizeObserver(fit).observe(view);
