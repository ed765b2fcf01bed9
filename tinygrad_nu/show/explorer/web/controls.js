// The toolbar and the keys, and the start of the page.

const PAN = 80; // pixels for one press of a key
const atFirst = boxes.filter((box) => box.isOpenAtFirst);

const buttons = {
  first: () => goTo(0),
  previous: () => goTo(state.position - 1),
  next: () => goTo(state.position + 1),
  last: () => goTo(steps.length, false),
  fit,
  "zoom-in": () => zoom(1.25),
  "zoom-out": () => zoom(0.8),
  "fold-all": () => unfoldOnly(atFirst),
  "unfold-all": () => unfoldOnly(boxes),
  help: () => select(null),
};
const press = (id) => () => byId(id).click();
const walk = (direction) => () => {
  view.focus();
  selectNeighbour(direction);
};
const keys = {
  Home: press("first"),
  ArrowLeft: press("previous"),
  ArrowRight: press("next"),
  End: press("last"),
  ArrowUp: walk(-1),
  ArrowDown: walk(1),
  Escape: buttons.help,
  "?": buttons.help,
  "/": () => byId("search").select(),
  PageUp: () => pan(0, 0.8 * camera.height),
  PageDown: () => pan(0, -0.8 * camera.height),
  f: fit,
  F: fit,
  "+": buttons["zoom-in"],
  "=": buttons["zoom-in"],
  "-": buttons["zoom-out"],
};

// A button that is `disabled` would drop the focus, so these only say that they are.
function refreshToolbar() {
  const { position } = state;
  byId("position").value = position;
  byId("counter").textContent = `step ${position} / ${steps.length}`;
  byId("found").textContent = matchCount();
  for (const id of ["first", "previous"]) byId(id).ariaDisabled = position === 0;
  for (const id of ["next", "last"]) byId(id).ariaDisabled = position === steps.length;
  for (const id of ["fold-all", "unfold-all"]) byId(id).ariaDisabled = !boxes.length;
}

function actionFor({ key, shiftKey, target }) {
  if (target.matches("select, input[type=number], input[type=search]")) return undefined;
  if (byId("panel").contains(target) && /Up|Down/.test(key)) return undefined; // these scroll the panel
  if (shiftKey && ARROWS[key]) return () => pan(-PAN * ARROWS[key][1], -PAN * ARROWS[key][0]);
  const item = state.selected && shown(state.selected);
  if (target === view && (key === "Enter" || key === " ")) return item?.layout && (() => toggle(item));
  return keys[key];
}

document.onkeydown = (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
for (const [id, action] of Object.entries(buttons))
  byId(id).onclick = () => {
    if (byId(id).ariaDisabled !== "true") action();
  };
byId("position").max = steps.length;
byId("position").oninput = (event) => goTo(Number(event.target.value));
byId("search").oninput = search;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") nextMatch(event.shiftKey ? -1 : 1);
  if (event.key !== "Escape") return;
  event.preventDefault(); // which would empty the box
  view.focus();
};

state.unfolded = new Set(atFirst);
showAlarm();
rearrange();
resized();
select(null);
new ResizeObserver(resized).observe(view);
