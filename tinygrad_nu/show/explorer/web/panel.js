// What the side panel says about a node, a box, a step or a search.

const MOST_LINKS = 50;
const capitalised = (words) => words[0].toUpperCase() + words.slice(1);

function tell(parts) {
  const panel = byId("panel"),
    hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren(...parts.filter(Boolean));
  panel.scrollTop = 0;
  if (hadFocus) panel.focus();
}

// A long list shows its beginning, and a button for more.
function links(things, link) {
  const rest = things.slice(MOST_LINKS);
  const more = button(
    "link",
    () => {
      const next = links(rest, link);
      more.replaceWith(...next);
      next[0].focus();
    },
    `… and ${rest.length.toLocaleString("en")} more`,
  );
  return [...things.slice(0, MOST_LINKS).map(link), ...(rest.length ? [more] : [])];
}

const listed = (title, things, link) => (things.length ? [heading(title), ...links(things, link)] : []);
const ruleLink = (step) => button("link rule", () => goTo(step.number, true), step.rule);
const originLink = (origin) => button("link trouble", () => goToOrigin(origin), originText(origin));

function itemLink(item) {
  const facts = [item.op, pathOf(item)].filter(Boolean).join(" in ");
  return button("link", () => reveal(item), item.name, element("small", "", facts));
}

function sourceSection({ source, layerSource }) {
  const cite = (title, line) =>
    line ? [element("h3", "", title, element("small", "", line[0])), line[1] && element("pre", "source", line[1])] : [];
  return [...cite("The layer's line", layerSource), ...cite("Your line", source)];
}

// The node shows the sum so far. Until that is complete, the panel says which is which.
function derivativeSections(node) {
  const step = latestStep(node),
    now = derivativeNow(node),
    word = capitalised(DERIVATIVE);
  if (!node.derivative) return [heading(`No ${DERIVATIVE} reaches here`)];
  if (now === node.derivative && (!step || step === node.received.at(-1))) return [tensorSection(word, now)];
  return [
    step
      ? tensorSection(`${word} so far, ${step.contribution} of ${step.contributions} added`, now)
      : heading(`${word} so far: none yet`),
    tensorSection(`${word} at the end of the pass`, node.derivative),
  ];
}

function describeItem(item) {
  const node = resultOf(item),
    layers = attentions.filter((other) => holds(item, other));
  return [
    element("h2", "", item.name),
    note(
      [...item.notes.filter((line) => line !== item.name), pathOf(item) && `in ${pathOf(item)}`]
        .filter(Boolean)
        .join(" · "),
    ),
    ...links(
      origins.filter((origin) => holds(item, origin.node)),
      originLink,
    ),
    item.formula && element("pre", "", item.formula),
    layers.length && attentionSection(layers),
    ...listed("Its rules", item.rules, ruleLink),
    ...sourceSection(item.layout ? { source: node.source } : node),
    tensorSection(item.layout ? `Result, ${node.name}` : "Value", node.value),
    ...derivativeSections(node),
    ...listed(`The ${DERIVATIVE} comes from`, node.received, ruleLink),
    ...listed("Inputs", [...new Set(item.inputs)], itemLink),
    ...listed("Used by", [...new Set(node.users)], itemLink),
  ];
}

function describeStep(step) {
  const { receiver, giver, contribution, contributions } = step;
  const tally = `Contribution ${contribution} of ${contributions} to the ${DERIVATIVE} of ${receiver.name}`;
  return [
    element("h2", "", `Step ${step.number} of ${steps.length}`),
    pathOf(step.node) && note(`in ${pathOf(step.node)}`),
    ...origins
      .filter((origin) => origin.step === step)
      .map((origin) => element("p", "trouble", `The ${origin.kind} begins in this rule.`)),
    element("pre", "", step.node.formula),
    element("pre", "rule", step.rule),
    step.summedFrom && note(`Σ ${receiver.name} was broadcast, so its gradient is summed from ${step.summedFrom}.`),
    note(tally + (contribution === contributions ? ", which is now complete." : ".")),
    ...sourceSection(step.node),
    tensorSection(`Arriving from ${giver.name}`, step.arriving),
    tensorSection(`Added to ${receiver.name}`, step.adds),
    contribution > 1 && tensorSection("Sum so far", step.after),
  ];
}

function describeMatches(matches) {
  return [
    element("h2", "", counted(matches.length, "match", "matches")),
    note(
      matches.length
        ? "The best come first. Enter goes to the next, and Shift+Enter back."
        : "Try part of a name, an op or a layer's class.",
    ),
    ...links(matches, itemLink),
  ];
}

function describePage() {
  const sum = (key) => tensors.reduce((total, tensor) => total + tensor[key], 0).toLocaleString("en");
  const start = OUTPUT.value.size === 1 ? OUTPUT.name : `the sum of ${OUTPUT.name}`;
  const pass =
    `${graph.isForward ? `Forward mode up to ${OUTPUT.name}` : `The backward pass from ${start}`} has ${counted(steps.length, "step")}. ` +
    "Press Next or → to apply one rule, and ← to undo it.";
  return [
    element("h2", "", `The graph of ${OUTPUT.name}`),
    note(`${counted(nodes.length, "node")}. ${steps.length ? pass : `No ${DERIVATIVE} flows through it.`}`),
    sum("held") !== sum("size") &&
      element(
        "p",
        "left-out",
        `Some entries were left out: the page holds ${sum("held")} of ${sum("size")}, and its limit is ${graph.mostEntries.toLocaleString("en")}. ` +
          "Small tensors are whole, and large ones keep their first entries.",
      ),
    attentions.length && button("link", () => tell([attentionSection(attentions)]), "Show the attention maps"),
    byId("legend").content.cloneNode(true),
  ];
}
