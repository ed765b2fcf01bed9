// The mouse and fingers on the graph: one drags it, two pinch it, and the wheel zooms.

const pointers = new Map(); // where each one that is down was last seen, in the view's pixels
const SLIP = 4; // pixels that a click may move

function pointIn(event) {
  const { left, top } = view.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

// The middle of the pointers, and how far apart they are.
function grip() {
  const frame = bounds([...pointers.values()]);
  return [...middleOf(frame), Math.hypot(frame.width, frame.height)];
}

view.onpointerdown = (event) => {
  if (!event.button) pointers.set(event.pointerId, pointIn(event));
};
view.onmousedown = (event) => {
  // a button in the graph may soon be gone, so the graph itself takes the focus
  event.preventDefault();
  view.focus({ preventScroll: true, focusVisible: false });
};
view.onpointermove = (event) => {
  if (!event.buttons) pointers.delete(event.pointerId);
  if (!pointers.has(event.pointerId)) return;
  const from = pointers.get(event.pointerId),
    to = pointIn(event);
  if (!view.hasPointerCapture(event.pointerId) && Math.hypot(to[0] - from[0], to[1] - from[1]) < SLIP) return;
  view.setPointerCapture(event.pointerId); // a drag is then no click on a node
  view.classList.add("dragged");
  const [x, y, spread] = grip();
  pointers.set(event.pointerId, to);
  const [newX, newY, newSpread] = grip();
  if (spread && newSpread) zoom(newSpread / spread, x, y);
  pan(newX - x, newY - y);
};
view.onpointerup = view.onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  view.classList.remove("dragged");
};
view.onwheel = (event) => {
  event.preventDefault();
  if (event.shiftKey) pan(0, -event.deltaY - event.deltaX);
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(-event.deltaX, 0);
  else zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), ...pointIn(event));
};
