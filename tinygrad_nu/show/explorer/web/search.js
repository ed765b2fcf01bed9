// Finding items by name, op or place. Case, spaces and punctuation do not matter.

const squeezed = (text) => text.toLowerCase().replace(/[\s._\-]/g, "");

// How well an item matches: 0 is best, and -1 is not at all.
function rank(item, query) {
  const wanted = squeezed(query),
    op = squeezed(item.op);
  const whole = around(item).some((box) => box.name === item.name) ? "" : item.name; // a layer's result is named after it
  const name = squeezed(whole),
    own = [squeezed(whole.split(".").at(-1)), name];
  return [
    () => whole === query,
    () => own.includes(wanted),
    () => op === wanted && Boolean(item.layout),
    () => op === wanted,
    () => item.attention && name.startsWith(wanted),
    () => own.some((word) => word.startsWith(wanted)),
    () => op.includes(wanted) || own.some((word) => word.includes(wanted)),
    () => name.includes(wanted),
  ].findIndex((test) => test());
}

function matchesOf(query) {
  if (!squeezed(query)) return [];
  const ranked = items.slice(1).map((item) => [item, rank(item, query)]);
  const best = ranked
    .filter(([, place]) => place >= 0)
    .sort((a, b) => a[1] - b[1])
    .map(([item]) => item);
  const words = query.split(/\s+/).map(squeezed); // failing those, each word may be anywhere
  const hasAll = (item) => words.every((word) => squeezed(`${item.name}|${item.op}|${pathOf(item)}`).includes(word));
  return best.length ? best : items.slice(1).filter(hasAll);
}

function search() {
  const query = byId("search").value.trim();
  Object.assign(state, { matches: matchesOf(query), selected: null });
  refresh();
  tell(query ? describeMatches(state.matches) : describePage());
}

// `direction` is 1 or -1.
function nextMatch(direction) {
  const { matches, selected } = state,
    at = matches.indexOf(selected);
  if (matches.length) reveal(matches.at(at < 0 ? Math.min(direction, 0) : (at + direction) % matches.length));
}

function matchCount() {
  const at = state.matches.indexOf(state.selected);
  if (!byId("search").value.trim()) return "";
  return at < 0 ? `${state.matches.length} found` : `${at + 1} of ${state.matches.length}`;
}
