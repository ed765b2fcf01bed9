// Which part of the graph the window shows. A point of the scene is at `camera.x + camera.scale * x` on the screen.

const view = byId("view");
const SMALLEST = 0.25,
  LEGIBLE = 0.85,
  LARGEST = 3; // below LEGIBLE, a node shows only its name
const PADDING = 8; // pixels kept around what is brought into view
const camera = { x: 0, y: 0, scale: 1, width: 0, height: 0 };

const middleOf = ({ left, top, width, height }) => [left + width / 2, top + height / 2];
const overlap = (a, b) =>
  a.left < b.left + b.width && b.left < a.left + a.width && a.top < b.top + b.height && b.top < a.top + a.height;

// The part of the scene that the window shows, with a margin in pixels.
function windowFrame(margin = 0) {
  const { x, y, scale, width, height } = camera;
  return {
    left: (-x - margin) / scale,
    top: (-y - margin) / scale,
    width: (width + 2 * margin) / scale,
    height: (height + 2 * margin) / scale,
  };
}

const isInView = (item) => overlap(scene.frames.get(item), windowFrame(-PADDING));

// The graph can go most of the way off the screen, but not all of it.
function move(x, y, scale = camera.scale) {
  const held = (at, length, room) => clamp(at, room / 4 - length * scale, (3 * room) / 4);
  Object.assign(camera, { x: held(x, scene.width, camera.width), y: held(y, scene.height, camera.height), scale });
  const world = byId("world");
  world.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${scale})`;
  world.style.setProperty("--pixel", `${1 / scale}px`);
  world.classList.toggle("far", scale < LEGIBLE - 1e-6);
  paint();
}

const pan = (across, down) => move(camera.x + across, camera.y + down);

function zoom(factor, x = camera.width / 2, y = camera.height / 2) {
  const ratio = clamp(factor, SMALLEST / camera.scale, LARGEST / camera.scale);
  move(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, camera.scale * ratio);
}

function centreOn([x, y], scale = camera.scale) {
  move(camera.width / 2 - x * scale, camera.height / 2 - y * scale, scale);
}

const scaleFor = ({ width, height }, padding = 0) =>
  Math.min((camera.width - 2 * padding) / width, (camera.height - 2 * padding) / height);

// Centre each direction in which the graph fits, and waste no room in the others.
function settle(x = camera.x, y = camera.y, scale = camera.scale) {
  const settled = (at, spare) => (spare >= 0 ? spare / 2 : clamp(at, spare, 0));
  move(settled(x, camera.width - scene.width * scale), settled(y, camera.height - scene.height * scale), scale);
}

// The whole graph if it can be read so, and otherwise its beginning.
function openingView() {
  const scale = clamp(scaleFor(scene), LEGIBLE, 1.25);
  const [x] = middleOf(scene.frames.get(nearest([scene.width / 2, -1e9]))); // in the top row
  settle(camera.width / 2 - x * scale, 0, scale);
}

function fit() {
  centreOn(middleOf(windowFrame()), clamp(scaleFor(scene), SMALLEST, 1.25));
  settle();
}

// The node or folded box nearest to a point.
function nearest([x, y] = middleOf(windowFrame())) {
  const distance = (item) => {
    const [across, down] = middleOf(scene.frames.get(item));
    return Math.hypot(across - x, down - y);
  };
  return [...scene.frames.keys()].filter((item) => !isOpen(item)).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

// A place outlives a change of layout: it says where on the screen the top of an item is.
function placeOf(item = nearest()) {
  const { left, top, width } = scene.frames.get(shown(item)),
    { x, y, scale } = camera;
  return { item, scale, x: x + (left + width / 2) * scale, y: y + top * scale };
}

function returnTo({ item, x, y, scale }) {
  const { left, top, width } = scene.frames.get(shown(item));
  move(x - (left + width / 2) * scale, y - top * scale, scale);
  if (!isInView(nearest())) bringIntoView(nearest());
}

// The frame of a node, or the top of an open box, with room for a tab or a badge.
function headOf(item) {
  const frame = scene.frames.get(item),
    { width, height } = graph.nodeSize;
  return { left: middleOf(frame)[0] - width / 2, top: frame.top - 14, width, height: height + 28 };
}

// Move as little as shows `item` legibly, and `other` with it if there is room.
function bringIntoView(item, other = item) {
  const corners = ({ left, top, width, height }) => [
    [left, top],
    [left + width, top + height],
  ];
  const both = bounds([item, other].map(headOf).flatMap(corners));
  const frame = scaleFor(both, PADDING) >= LEGIBLE ? both : headOf(item);
  const scale = Math.max(Math.min(camera.scale, scaleFor(frame, PADDING)), LEGIBLE);
  if (scale !== camera.scale || !overlap(frame, windowFrame())) return centreOn(middleOf(frame), scale);
  const within = (at, start, length, room) =>
    clamp(at, PADDING - start * scale, room - PADDING - (start + length) * scale);
  move(
    within(camera.x, frame.left, frame.width, camera.width),
    within(camera.y, frame.top, frame.height, camera.height),
  );
}

// What was in the middle stays there. A page that opens hidden, as in a notebook, gets its first size later.
function resized() {
  const { clientWidth: width, clientHeight: height } = view,
    middle = camera.width && middleOf(windowFrame());
  if (!width || !height) return;
  Object.assign(camera, { width, height });
  if (middle) centreOn(middle);
  else openingView();
}
