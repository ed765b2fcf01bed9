// What is on the screen. Only what lies near the window has an element, so a large graph moves as a small one does.

const NEARBY = 200; // pixels around the window
let scene = null,
  loose = [];
const painted = { boxes: new Map(), edges: new Map(), nodes: new Map() }; // for each layer: thing -> {look, made}

// The item itself, or the folded box that hides it.
const shown = (item) => [item, ...around(item)].find((outer) => scene.frames.has(outer));

function rearrange() {
  const open = boxes
    .filter(isOpen)
    .map((box) => box.id)
    .join();
  if (open !== scene?.open) scene = { ...arrange({ has: isOpen }), open };
}

// Give a layer an element for each thing. One is made again only if its `lookOf` has changed.
function fill(layer, things, lookOf, make) {
  const before = painted[layer],
    now = new Map();
  for (const thing of things) {
    const look = lookOf(thing),
      kept = before.get(thing);
    now.set(thing, kept?.look === look ? kept : { look, made: byId(layer).appendChild(make(thing, look)) });
  }
  for (const [thing, old] of before) if (now.get(thing) !== old) old.made.remove();
  painted[layer] = now;
}

// A tab slides along the top of its box to stay in view.
function tabFrame({ left, top, width }) {
  const inset = clamp(windowFrame().left - left, 0, width - graph.nodeSize.width) + 10;
  return { left: left + inset, top, maxWidth: width - inset - 10 };
}

function paint() {
  const near = windowFrame(NEARBY),
    isNear = (frame) => overlap(frame, near);
  const nearby = [...scene.frames.keys()].filter((item) => isNear(scene.frames.get(item)));
  const framed = (item) => Object.values(scene.frames.get(item)).join();
  fill("boxes", nearby.filter(isOpen), framed, (box) => {
    const made = placed(element("div", around(box).length % 2 ? "box inner" : "box"), scene.frames.get(box));
    made.style.zIndex = around(box).length;
    return made;
  });
  fill(
    "edges",
    [...scene.edges, ...loose].filter((edge) => isNear(edge.frame)),
    edgeState,
    edgeElement,
  );
  fill(
    "nodes",
    nearby,
    (item) => `${framed(item)} ${isOpen(item)} ${latestStep(resultOf(item))?.number}`,
    (item) => {
      const made = isOpen(item) ? tabElement(item) : placed(nodeElement(item), scene.frames.get(item));
      Object.assign(made, { id: `item-${item.id}`, role: "treeitem" }).dataset.name = item.name;
      if (item.layout) made.ariaExpanded = isOpen(item);
      return made;
    },
  );
  for (const box of nearby.filter(isOpen)) placed(painted.nodes.get(box).made, tabFrame(scene.frames.get(box)));
  mark();
  paintMinimap();
}

let marks = {};

function mark() {
  for (const [item, { made }] of painted.nodes) {
    for (const [name, marked] of Object.entries(marks)) made.classList.toggle(name, marked.has(item));
  }
}

// Bring everything but the panel up to date with `state`.
function refresh() {
  rearrange();
  const step = currentStep(),
    all = (...found) => new Set(found.filter(Boolean).map(shown));
  marks = {
    selected: all(state.selected),
    current: all(step?.node),
    receiver: all(step?.receiver),
    match: all(...state.matches),
  };
  loose = looseEdges();
  view.setAttribute("aria-activedescendant", state.selected ? `item-${shown(state.selected).id}` : "");
  paint();
  refreshToolbar();
}
