// The element for one edge. In a backward pass it points forward until its gradient has flowed, and then back.

function edgeState({ steps: numbers }) {
  if (numbers.includes(state.position)) return "current";
  return numbers.some((number) => number < state.position) ? "done" : numbers.length ? "ahead" : "unreached";
}

function edgeElement({ points, fromNode, toNode, isLoose }, look) {
  const isTurned = !graph.isForward && (look === "done" || look === "current");
  const [x, y] = isTurned ? points[0] : points.at(-1),
    back = isTurned ? ARROW : -ARROW;
  const hasArrow = isTurned ? fromNode : toNode,
    wing = look === "current" ? 9 : 5;
  const line = points.with(isTurned ? 0 : -1, [x, hasArrow ? y + back : y]);
  const curves = line.slice(1).map(([toX, toY], i) => {
    const middle = (line[i][1] + toY) / 2;
    return `C${line[i][0]},${middle} ${toX},${middle} ${toX},${toY}`;
  });
  const group = svg("g", { class: `edge ${look}${isLoose ? " loose" : ""}` });
  group.append(svg("path", { d: `M${line[0]} ${curves.join(" ")}` }));
  if (hasArrow) group.append(svg("path", { class: "arrow", d: `M${x},${y} l${wing},${back} h${-2 * wing} z` }));
  return group;
}

// The edges that the layout leaves out, as from a weight to every time step, show for the selection and the step.
function looseEdges() {
  const found = new Map();
  for (const [value, user, numbers] of graph.looseEdges) {
    const [tail, head] = [value, user].map((id) => shown(items[id])),
      key = `${tail.id} ${head.id}`;
    if (tail === head || !([tail, head].includes(state.selected) || numbers.includes(state.position))) continue;
    const from = scene.frames.get(tail),
      to = scene.frames.get(head);
    const points = [
      [from.left + from.width / 2, from.top + from.height],
      [to.left + to.width / 8, to.top],
    ];
    if (!found.has(key))
      found.set(key, { points, frame: bounds(points), steps: [], fromNode: true, toNode: true, isLoose: true });
    found.get(key).steps.push(...numbers);
  }
  return [...found.values()];
}
