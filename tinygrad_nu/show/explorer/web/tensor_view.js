// A tensor in the panel: its statistics, a map, and a window on its entries that can be moved to any of them.

const WINDOW_ROWS = 6,
  WINDOW_COLUMNS = 4,
  WINDOW_OF_A_VECTOR = 16,
  WIDEST_MAP = 8192;

function tensorSection(title, tensor) {
  const { shape, dtype, size, statistics, trouble, masked, zero } = tensor;
  const made = element(
    "section",
    "tensor",
    element("h3", "", title, element("small", "", `${shapeText(shape)} ${dtype}`)),
  );
  const add = (...parts) => made.append(...parts.filter(Boolean));
  const facts = Object.entries(statistics)
    .map((fact) => fact.join("\u00a0"))
    .join(" · ");
  if (trouble)
    add(
      element(
        "p",
        "trouble",
        trouble,
        shape.length && `, first at [${indexOf(shape, tensor.firstTrouble).join(", ")}]`,
      ),
    );
  if (masked) add(note(masked));
  if (!size || (zero && size > 1)) add(note(size ? "all zero" : "empty"));
  else if (size === 1) add(element("p", "readout", entryText(tensor, 0)));
  else
    add(
      facts && note(trouble || masked ? `Of the finite entries: ${facts}` : facts),
      ...leftOutNote(tensor),
      ...entryBrowser(tensor),
    );
  return made;
}

function leftOutNote(tensor) {
  if (tensor.held === tensor.size) return [];
  const words =
    `The page holds only the first ${tensor.held.toLocaleString("en")} of these ${counted(tensor.size, "entry", "entries")}. ` +
    "The statistics and this map of block means cover them all:";
  return [element("p", "left-out", words), element("div", "overview", thumbnail(tensor.heat))];
}

function entryBrowser(tensor) {
  const { shape, largest } = tensor,
    index = shape.map(() => 0);
  const columns = shape.at(-1),
    rows = shape.at(-2) ?? 1,
    scaled = (x) => x / (largest || 1);
  if (
    shape.length === 1
      ? columns <= WINDOW_OF_A_VECTOR
      : rows * columns === tensor.size && rows <= WINDOW_ROWS && columns <= WINDOW_COLUMNS
  ) {
    return [entryWindow(tensor, index, false)];
  }
  const mapRows = Math.min(rows, Math.ceil(tensor.held / columns) + WINDOW_ROWS, WIDEST_MAP);
  const map =
    columns <= WIDEST_MAP &&
    pointable(mapRows, columns, (row, column) => {
      index[shape.length - 1] = column;
      if (shape.length > 1) index[shape.length - 2] = row;
      update();
    });
  const inputs = shape.map((size, axis) =>
    indexInput(`Index on axis ${axis}`, size, (i) => {
      index[axis] = i;
      update(axis);
    }),
  );
  const entry = element("output", "readout"),
    entries = element("div", "scroll");
  let mapped;
  function update(typedAxis) {
    const at = flatPosition(shape, index),
      first = at - (at % (rows * columns));
    inputs.forEach((input, axis) => {
      if (axis !== typedAxis) input.value = index[axis];
    });
    entry.textContent = entryText(tensor, at);
    entries.replaceChildren(entryWindow(tensor, index, true));
    if (!map) return;
    if (first !== mapped) map.show(matrixMap(tensor, (mapped = first), mapRows, columns, scaled));
    map.pointAt(Math.min(index.at(-2) ?? 0, mapRows - 1), index.at(-1));
  }
  update();
  const reading = element("div", "index", "entry [", ...inputs, "] =", entry);
  if (!map) return [reading, entries];
  const cell = Math.min(340 / columns, 150 / mapRows, 16);
  placed(map, {
    width: Math.max(cell * columns, Math.min(16 * columns, 96)),
    height: Math.max(cell * mapRows, Math.min(12 * mapRows, 48)),
  });
  const isSigned = parseFloat(tensor.statistics.min) < 0;
  return [
    map,
    colourScale(isSigned ? [-largest, 0, largest] : [0, largest], scaled),
    shape.length > 2 && note("The map and the table show the last two axes."),
    mapRows < rows && note(`The map shows the first ${counted(mapRows, "row")}.`),
    reading,
    entries,
  ];
}

// The entries around `index`, each under its own index. An ellipsis marks each side on which there are more.
function entryWindow(tensor, index, isMarked) {
  const { shape } = tensor,
    here = flatPosition(shape, index);
  const cell = (tag, at) => element(tag, isMarked && at === here ? "here" : "", entryText(tensor, at));
  const stretch = (axis, length) => {
    const size = shape.at(axis),
      first = index.at(axis) - (index.at(axis) % length);
    return [first > 0 && null, ...range(Math.min(length, size - first), first), first + length < size && null].filter(
      (i) => i !== false,
    );
  };
  if (shape.length === 1) {
    const entry = (i) =>
      element("div", "", ...(i === null ? ["…"] : [element("small", "", `[${i}]`), cell("span", i)]));
    return element("div", "vector", ...stretch(-1, WINDOW_OF_A_VECTOR).map(entry));
  }
  const columns = stretch(-1, WINDOW_COLUMNS),
    label = (i) => element("th", "", String(i ?? "…"));
  const entry = (row, column) =>
    row === null || column === null
      ? element("td")
      : cell("td", flatPosition(shape, [...index.slice(0, -2), row, column]));
  const rows = stretch(-2, WINDOW_ROWS).map((row) =>
    element("tr", "", label(row), ...columns.map((column) => entry(row, column))),
  );
  return element("table", "", element("tr", "", element("th"), ...columns.map(label)), ...rows);
}
