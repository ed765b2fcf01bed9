// A plan of the whole graph beside the window, which marks the part in view. A press on it goes there.

const minimap = byId("minimap");
let planned = {};

function paintMinimap() {
  const seen = windowFrame(1),
    lens = minimap.lastElementChild;
  const sides = {
    left: seen.left / scene.width,
    right: 1 - (seen.left + seen.width) / scene.width,
    top: seen.top / scene.height,
    bottom: 1 - (seen.top + seen.height) / scene.height,
  };
  minimap.classList.toggle(
    "idle",
    Object.values(sides).every((part) => part <= 0),
  );
  for (const [side, part] of Object.entries(sides)) lens.style[side] = `${100 * clamp(part, 0, 1)}%`;
  if (planned.scene === scene && planned.height === camera.height) return;
  planned = { scene, height: camera.height };

  const canvas = Object.assign(minimap.firstElementChild, {
    width: 2 * minimap.clientWidth,
    height: 2 * camera.height,
  });
  const pen = canvas.getContext("2d", { willReadFrequently: true }),
    across = canvas.width / scene.width,
    down = canvas.height / scene.height;
  for (const [item, { left, top, width, height }] of scene.frames) {
    const isOrigin = originIn.has(item) && !isOpen(item);
    pen.fillStyle = isOpen(item) ? "#4b3a7c1c" : isOrigin ? "#d9b600" : "#aab3be";
    pen.fillRect(left * across, top * down, width * across, Math.max(height * down, isOrigin ? 8 : 1));
  }
}

minimap.onpointerdown = minimap.onpointermove = (event) => {
  if (!event.buttons) return;
  minimap.setPointerCapture(event.pointerId);
  const { left, top, width, height } = minimap.getBoundingClientRect();
  const point = [
    clamp((event.clientX - left) / width, 0, 1) * scene.width,
    clamp((event.clientY - top) / height, 0, 1) * scene.height,
  ];
  centreOn(point);
  if (scene.width * camera.scale < camera.width) settle();
};
