// Attention weights, (..., heads, queries, keys), in the panel: a map for each head, and any weight with its tokens.

const attentions = nodes.filter((node) => node.attention);
const MOST_TICKS = 32; // labels on one axis of the map

const root = (weight) => Math.sign(weight) * Math.sqrt(Math.abs(weight)); // keeps the small weights of a long row visible
const visibly = (token) => token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
const layerOf = (node) => pathOf(node) || node.name;

function attentionSection(layers) {
  const shown = element("div", "", ...attentionMaps(layers[0]));
  const choice = element("select", "", ...layers.map((node) => element("option", "", layerOf(node))));
  choice.setAttribute("aria-label", "Attention layer");
  choice.onchange = () => shown.replaceChildren(...attentionMaps(layers[choice.selectedIndex]));
  const title = element("h3", "", "Attention in ", layers.length > 1 ? choice : layerOf(layers[0]));
  return element("section", "attention", title, shown);
}

function attentionMaps({ value: tensor, attention: labels }) {
  const [queries, keys] = tensor.shape.slice(-2),
    heads = tensor.shape.at(-3) ?? 1;
  const sequences = tensor.size / (heads * queries * keys),
    at = { sequence: 0, head: 0, query: queries - 1, key: 0 };
  const firstOf = (head) => (at.sequence * heads + head) * queries * keys;
  const token = (axis, position) => labels[axis] && visibly(labels[axis][at.sequence % labels[axis].length][position]);
  const named = (axis, position) => (labels[axis] ? `${position} “${token(axis, position)}”` : position);
  const headMap = (head) => matrixMap(tensor, firstOf(head), queries, keys, root);

  const map = pointable(queries, keys, (query, key) => point({ query, key }));
  const [readout, row] = [element("p", "readout"), element("div", "tokens")];
  const [choices, keyTicks, queryTicks] = ["heads", "keys", "queries"].map((name) => element("div", name));
  const ticks = (axis, count) => {
    const every = Math.ceil(count / (labels[axis] ? MOST_TICKS : MOST_TICKS / 2));
    return range(Math.ceil(count / every)).map((n) => {
      const made = element("span", "", token(axis, n * every) ?? String(n * every));
      made.style[axis === "keys" ? "left" : "top"] = `${(100 * (n * every + 0.5)) / count}%`;
      return made;
    });
  };

  function point(changes) {
    Object.assign(at, changes);
    const weightOf = (key) => entryAt(tensor, firstOf(at.head) + at.query * keys + key);
    map.pointAt(at.query, at.key);
    readout.textContent = `query ${named("queries", at.query)} → key ${named("keys", at.key)}: weight ${written(weightOf(at.key))}`;
    row.replaceChildren(
      ...range(labels.keys ? keys : 0).map((key) => {
        const made = element("span", key === at.key ? "here" : "", token("keys", key));
        made.style.background = colourOf(0.8 * root(weightOf(key) ?? 0)); // paler than the map, behind dark text
        return made;
      }),
    );
  }
  function showHead(head) {
    [...choices.children].forEach((choice, n) => choice.setAttribute("aria-pressed", n === head));
    map.show(headMap(head));
    point({ head });
  }
  function showSequence(sequence) {
    at.sequence = sequence;
    choices.replaceChildren(
      ...range(heads).map((head) => button("", () => showHead(head), headMap(head), `head ${head}`)),
    );
    keyTicks.replaceChildren(...ticks("keys", keys));
    keyTicks.classList.toggle(
      "upright",
      [...keyTicks.children].some((tick) => tick.textContent.length > (labels.keys ? 1 : 2)),
    );
    queryTicks.replaceChildren(...ticks("queries", queries));
    showHead(at.head);
  }
  showSequence(0);
  map.style.aspectRatio = clamp(keys / queries, 1, 12);
  return [
    sequences > 1 &&
      element("div", "index", "sequence", indexInput("Sequence", sequences, showSequence), `of 0 to ${sequences - 1}`),
    tensor.held < tensor.size &&
      element(
        "p",
        "left-out",
        `The page holds only the first ${tensor.held.toLocaleString("en")} of ${counted(tensor.size, "weight")}. The rest are grey.`,
      ),
    choices,
    readout,
    element("div", "labelled", element("span"), keyTicks, queryTicks, map),
    colourScale([0, 1 / 16, 1 / 4, 9 / 16, 1], root),
    row,
    note(
      `A row is a query, and a column is a key. They are labelled with ${labels.kind}. Point at a cell for its weight.`,
    ),
  ].filter(Boolean);
}
