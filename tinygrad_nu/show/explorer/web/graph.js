// The data that Python wrote, with its indices turned into references. An item is a node or a box of items.

const graph = JSON.parse(document.getElementById("graph").textContent);
const { items, steps, tensors } = graph;
const PAGE = items[0],
  OUTPUT = items[graph.output];
const DERIVATIVE = graph.isForward ? "tangent" : "gradient";
const nodes = items.filter((item) => !item.layout),
  boxes = items.filter((item) => item.layout && item !== PAGE);

items.forEach((item, id) =>
  Object.assign(item, { id, parent: items[item.parent], users: [], rules: [], received: [] }),
);
for (const box of boxes) box.result = items[box.result];
for (const node of nodes) {
  for (const key of ["value", "seed", "derivative"]) node[key] = tensors[node[key]];
  node.inputs = node.inputs.map((id) => items[id]);
  for (const input of node.inputs) input.users.push(node);
}
// In a step, the rule of `node` takes the derivative of `giver`, and adds to that of `receiver`.
steps.forEach((step, n) => {
  step.number = n + 1;
  for (const key of ["node", "giver", "receiver"]) step[key] = items[step[key]];
  for (const key of ["arriving", "adds", "after"]) step[key] = tensors[step[key]];
  step.node.rules.push(step);
  step.receiver.received.push(step);
});

const resultOf = (item) => item.result ?? item;

// The boxes around an item, from the innermost out.
function around(item) {
  return item.parent === PAGE ? [] : [item.parent, ...around(item.parent)];
}

const holds = (outer, item) => outer === item || around(item).includes(outer);

// What the reader has done so far.
const state = {
  position: 0, // how many steps have been applied
  unfolded: new Set(), // by the reader
  followed: [], // the boxes that are open only for the current step
  selected: null,
  matches: [],
};

const isOpen = (item) => state.unfolded.has(item) || state.followed.includes(item);
const currentStep = () => steps[state.position - 1];
const latestStep = (node) => node.received.findLast((step) => step.number <= state.position);
const derivativeNow = (node) => latestStep(node)?.after ?? node.seed;

// Where an item lies, in words: the innermost module, and any steps of loops inside that.
function pathOf(item) {
  const outer = around(item).filter(({ role }) => role === "module" || role === "step");
  const module = outer.findIndex(({ role }) => role === "module");
  return outer
    .slice(0, module < 0 ? undefined : module + 1)
    .map((box) => box.name)
    .reverse()
    .join(" › ");
}
