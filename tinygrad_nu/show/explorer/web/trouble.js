// Where each NaN or infinity begins: at an op that got none from its inputs, or at a rule that got none.

const kindsIn = (tensor) => ["NaN", "inf"].filter((kind) => tensor.trouble?.includes(kind));

// What `made` has that its sources do not explain. A NaN explains anything, and an infinity only another.
function newTrouble(made, sources) {
  if (!made.trouble) return undefined;
  const given = sources.flatMap(kindsIn);
  return given.includes("NaN") ? undefined : kindsIn(made).find((kind) => !given.includes(kind));
}

const valuesOf = (node) => node.inputs.map((input) => input.value);
const origins = [
  ...nodes.map((node) => ({ node, kind: newTrouble(node.value, valuesOf(node)) })),
  ...steps.map((step) => {
    const { node, arriving, after, receiver, contribution } = step;
    const before = receiver.received[contribution - 2]?.after;
    const kind = newTrouble(after, [arriving, before, node.value, ...valuesOf(node)].filter(Boolean));
    return { node, step, kind: kind && `${kind} ${DERIVATIVE}` };
  }),
].filter((origin) => origin.kind);

// The first origin that each item is or holds.
const originIn = new Map(
  origins.toReversed().flatMap((origin) => [origin.node, ...around(origin.node)].map((item) => [item, origin])),
);

function originText({ node, step, kind }) {
  const where = pathOf(node) ? `, in ${pathOf(node)}` : "";
  return `${kind} begins ${step ? "in the rule of" : "at"} ${node.title}${where}`;
}

function goToOrigin({ node, step }) {
  if (step) goTo(step.number, true);
  else reveal(node);
}

function showAlarm(number = 0) {
  if (!origins.length) return;
  const next = () => {
    goToOrigin(origins[(number + 1) % origins.length]);
    showAlarm((number + 1) % origins.length);
  };
  byId("alarm").hidden = false;
  byId("origin").textContent = originText(origins[number]);
  byId("to-origin").onclick = () => goToOrigin(origins[number]);
  Object.assign(byId("next-origin"), {
    hidden: origins.length < 2,
    onclick: next,
    textContent: `${number + 1} of ${origins.length} ›`,
  });
}
