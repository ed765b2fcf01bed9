// What the reader can do: select, fold, and step. Each changes `state`, and keeps the reader's place.

let resting = null; // the place from which "follow" led away

function select(item) {
  state.selected = item;
  refresh();
  tell(item ? describeItem(item) : describePage());
}

// Change what is open, with `place` staying where it is on the screen.
function refold(change, place) {
  change();
  rearrange();
  returnTo(place);
  refresh();
}

function toggle(box) {
  refold(() => {
    if (isOpen(box)) state.unfolded.delete(box);
    else state.unfolded.add(box);
    state.followed = state.followed.filter((other) => other !== box);
    for (const outer of around(box)) state.unfolded.add(outer); // it may have been open only for a step
  }, placeOf(box));
  if (!isInView(box)) bringIntoView(box);
  select(box);
}

function reveal(item) {
  const wasInView = scene.frames.has(item) && isInView(item);
  refold(() => around(item).forEach((box) => state.unfolded.add(box)), placeOf(item));
  if (!wasInView) centreOn(middleOf(headOf(item)));
  bringIntoView(item);
  select(item);
}

function unfoldOnly(wanted) {
  const place = placeOf(state.selected && isInView(shown(state.selected)) ? state.selected : nearest());
  refold(() => Object.assign(state, { unfolded: new Set(wanted), followed: [] }), place);
  settle();
}

// The next item down the page, or up it if `direction` is -1.
function selectNeighbour(direction) {
  const inOrder = [...scene.frames].sort(([, a], [, b]) => a.top - b.top || a.left - b.left).map(([item]) => item);
  const from = state.selected ?? currentStep()?.receiver;
  const item = from ? inOrder[clamp(inOrder.indexOf(shown(from)) + direction, 0, inOrder.length - 1)] : nearest();
  bringIntoView(item);
  select(item);
}

function goTo(number, follow = byId("follow").checked) {
  Object.assign(state, { position: clamp(number, 0, steps.length), selected: null });
  const step = currentStep();
  if (follow && step) {
    resting ??= placeOf();
    refold(() => {
      state.followed = [step.giver, step.receiver].flatMap(around);
    }, placeOf(step.giver));
    bringIntoView(step.receiver, step.giver);
  } else {
    refold(() => {
      state.followed = [];
    }, resting ?? placeOf());
    resting = null;
  }
  tell(step ? describeStep(step) : describePage());
}
