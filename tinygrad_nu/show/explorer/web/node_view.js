// The element for one node or folded box, and the tab of an open box.

const TITLE_LENGTH = 28,
  NOTE_LENGTH = 38,
  LINE_LENGTH = 25; // the characters that fit across a node

// As many whole facts as fit. The panel has the rest.
function caption(facts) {
  const lines = range(facts.length, 1).map((count) => facts.slice(0, count).join(" · "));
  return lines.findLast((line) => line.length <= NOTE_LENGTH) ?? lines[0];
}

// A layer's path, without the part that the box around it shows.
function layerName(box) {
  const outer = `${around(box).find(({ role }) => role === "module")?.name}.`;
  return box.name.startsWith(outer) ? box.name.slice(outer.length) : box.name;
}

// What a node is called from afar: its op says more than a name such as v12. It may break after a dot or underscore.
function briefName(item, name) {
  const words = item.role === "module" ? layerName(item) : /^v\d+$/.test(name) ? item.op : name;
  return element("span", "", ...words.split(/(?<=[._])/).flatMap((part) => [part, element("wbr")]));
}

function row(role, className, lines, picture) {
  const numbers = element("span", "numbers", lines.join("\n"));
  return element("div", `row ${className}`, element("span", "role", role), picture, numbers);
}

function tensorRow(role, className, tensor) {
  const { size, statistics, trouble, masked, zero, heat } = tensor;
  if (!size) return row(role, className, ["empty"]);
  if (zero && className === "gradient") return row(role, "zero", [size > 1 ? "all zero" : "0"]);
  const whole = inTwoLines(tensor, LINE_LENGTH),
    facts = Object.entries(statistics)
      .slice(0, 2)
      .map((fact) => fact.join(" "));
  const lines = whole ?? trouble?.split(", ") ?? masked?.split(/ (?=by)/) ?? facts;
  return row(role, trouble ? "trouble" : className, lines, !whole && thumbnail(heat));
}

function derivativeRow(node) {
  const role = graph.isForward ? "tangent" : "grad",
    now = derivativeNow(node);
  if (!node.derivative) return row("", "waiting", [`no ${DERIVATIVE}`]);
  return now ? tensorRow(role, "gradient", now) : row(role, "waiting", ["not yet"]);
}

// The graph is one stop for the Tab key, and has keys of its own for what these buttons do.
const mouseButton = (title, ...rest) => Object.assign(button(...rest), { title, tabIndex: -1 });

function nodeElement(item) {
  const node = resultOf(item),
    step = latestStep(node),
    origin = originIn.get(item);
  const [name, formula] = item.title.split(/ = (.*)/s),
    isLong = item.title.length > TITLE_LENGTH - (item.layout ? 5 : 0);
  const isLayer = item.role === "module",
    facts = item.notes.flatMap((line) => line.split(" · "));
  const made = element(
    "div",
    `node ${item.kind}`,
    element("b", "title", isLong ? (isLayer ? layerName(item) : name) : item.title),
    element("small", "", caption(isLong && formula && !isLayer ? [formula, shapeText(node.value.shape)] : facts)),
    tensorRow("value", "", node.value),
    derivativeRow(node),
    element("b", "brief", briefName(item, name)),
    step?.contributions > 1 && element("span", "tally", `${step.contribution} of ${step.contributions} added`),
    origin &&
      mouseButton(
        "Go to the op",
        "badge",
        () => goToOrigin(origin),
        `${origin.kind} begins ${item.layout ? "inside" : "here"}`,
      ),
    item.layout && mouseButton("Unfold", "unfold", () => toggle(item), "+"),
  );
  made.title = [item.title, ...item.notes].join("\n");
  made.onclick = () => select(item);
  if (item.layout) made.ondblclick = () => toggle(item);
  return made;
}

function tabElement(box) {
  const made = mouseButton(
    `Fold ${box.name}`,
    "tab",
    () => toggle(box),
    `− ${box.title}`,
    element("small", "", box.notes.at(-1)),
  );
  made.classList.toggle("trouble", originIn.has(box));
  return made;
}
