// Fits Graphviz's layouts of single boxes into each other, for whichever boxes are open.

const ROW_GAP = 34,
  MARGIN = 24,
  ARROW = 9;

// The smallest frame that holds some points.
function bounds(points) {
  const xs = points.map(([x]) => x),
    ys = points.map(([, y]) => y),
    left = Math.min(...xs),
    top = Math.min(...ys);
  return { left, top, width: Math.max(...xs) - left, height: Math.max(...ys) - top };
}

// A map of x that keeps order and shrinks no distance, and that gives each place room for its width.
function widen(places) {
  const half = graph.nodeSize.width / 2;
  const spans = places
    .filter((place) => place.inner)
    .flatMap(({ x, width }) => [
      { from: x - half, to: x, room: width / 2 },
      { from: x, to: x + half, room: width / 2 },
    ]);
  const knots = [...new Set(spans.flatMap((span) => [span.from, span.to]))].sort((a, b) => a - b);
  const moved = new Map();
  knots.forEach((x, i) => {
    const needs = spans.filter((span) => span.to === x).map((span) => moved.get(span.from) + span.room);
    moved.set(x, Math.max(i ? moved.get(knots[i - 1]) + x - knots[i - 1] : x, ...needs));
  });
  return (x) => {
    const left = knots.findLast((knot) => knot <= x),
      right = knots.find((knot) => knot > x);
    if (left === undefined) return x;
    const slope = right === undefined ? 1 : (moved.get(right) - moved.get(left)) / (right - left);
    return moved.get(left) + (x - left) * slope;
  };
}

// The size of an open box, and the centres of its places from its own top left corner.
function measure(box, open) {
  const places = box.layout.places.map((place) => {
    const item = items[place.item];
    const inner = place.role === "node" && open.has(item) ? measure(item, open) : null;
    const { width, height } = inner ?? (place.role === "node" ? graph.nodeSize : { width: 0, height: 0 });
    return { ...place, item, inner, width, height };
  });
  const widened = widen(places);
  const xs = [
    ...places.flatMap(({ x, width }) => [widened(x) - width / 2, widened(x) + width / 2]),
    ...box.layout.edges.flatMap((edge) => edge.crossings.map(widened)),
  ];
  const left = Math.min(...xs) - MARGIN,
    across = (x) => widened(x) - left;

  const rows = [];
  for (const place of places) (rows[place.row] ??= { places: [] }).places.push(place);
  let y = rows[0].places[0].role === "in" ? 0 : ROW_GAP;
  for (const row of rows) {
    row.top = y;
    row.bottom = y + Math.max(...row.places.map((place) => place.height));
    for (const place of row.places) Object.assign(place, { x: across(place.x), y: (row.top + row.bottom) / 2 });
    y = row.bottom + ROW_GAP;
  }
  const height = rows.at(-1).bottom + (rows.at(-1).places[0].role === "out" ? 0 : MARGIN);
  const edges = box.layout.edges.map((edge) => ({
    ...edge,
    tail: places[edge.tail],
    head: places[edge.head],
    crossings: edge.crossings.map(across),
  }));
  return { places, rows, edges, height, width: Math.max(...xs) + MARGIN - left };
}

// Where an edge meets a place: at an open box's own way in or out, or beside the node's other edges.
function meeting(edge, end, edges) {
  const place = edge[end];
  if (place.inner) {
    const role = end === "head" ? "in" : "out";
    const port = place.inner.places.find((port) => port.role === role && port.item === items[edge.value]);
    return place.x - place.width / 2 + port.x;
  }
  const towards = (other) =>
    end === "head" ? (other.crossings.at(-1) ?? other.tail.x) : (other.crossings[0] ?? other.head.x);
  const together = edges.filter((other) => other[end] === place).sort((a, b) => towards(a) - towards(b));
  const spacing = Math.min(28, (0.8 * place.width) / together.length);
  return place.x + (together.indexOf(edge) - (together.length - 1) / 2) * spacing;
}

// An edge runs straight down through each row, and bends only in the gaps between rows.
function route(edge, { rows, edges }) {
  const { tail, head } = edge,
    direction = Math.sign(head.row - tail.row);
  const start = meeting(edge, "tail", edges),
    end = meeting(edge, "head", edges);
  const waypoints = edge.crossings.flatMap((x, i) => {
    const row = rows[tail.row + direction * (i + 1)];
    return direction > 0
      ? [
          [x, row.top],
          [x, row.bottom],
        ]
      : [
          [x, row.bottom],
          [x, row.top],
        ];
  });
  const straight = (place) => (place.role === "node" ? ARROW : 0);
  return [
    [start, tail.y + tail.height / 2],
    [start, rows[tail.row].bottom + straight(tail)],
    ...waypoints,
    [end, rows[head.row].top - straight(head)],
    [end, head.y - head.height / 2],
  ];
}

// Everything that shows, in the page's coordinates: a frame for each node or open box, and the edges.
function arrange(open) {
  const whole = measure(PAGE, open),
    frames = new Map(),
    edges = [];
  const isNode = (place) => place.role === "node" && !place.inner;
  (function visit(box, left, top) {
    for (const edge of box.edges) {
      const points = route(edge, box).map(([x, y]) => [left + x, top + y]);
      edges.push({
        points,
        frame: bounds(points),
        steps: edge.steps,
        fromNode: isNode(edge.tail),
        toNode: isNode(edge.head),
      });
    }
    for (const { role, item, inner, x, y, width, height } of box.places) {
      const frame = { left: left + x - width / 2, top: top + y - height / 2, width, height };
      if (role === "node") frames.set(item, frame);
      if (inner) visit(inner, frame.left, frame.top);
    }
  })(whole, 0, 0);
  return { frames, edges, width: whole.width, height: whole.height };
}
