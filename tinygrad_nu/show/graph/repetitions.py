"""Boxes for the steps of a loop, and for identical blocks: the first, those in the middle, and the last."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from ...value import Value
from ..operands import place_of
from .loops import FEWEST_STEPS, Loops
from .outline import Box, Item, Outline, nodes_of, whole_weight

MOST_IN_A_MIDDLE = 12


def group_repetitions(outline: Outline) -> None:
    for node in outline.nodes:  # `scan` halves a long sequence again and again, on the way to its steps
        users = outline.users[node]
        is_cut = node.op.name == "getitem" and len(users) > 1 and all(user.op is node.op for user in users)
        if is_cut and all(place_of(user) == place_of(node) for user in users):
            outline.pieces[node] = outline.pieces.get(node.inputs[0], node.inputs[0])
    for box in list(outline.page.inwards()):
        _group_in(outline, box)


def _group_in(outline: Outline, box: Box) -> None:
    members = [x for x in box.members if isinstance(x, Box) or (x.inputs and x not in outline.pieces)]
    plain_labels = {item: _label(item) for item in members}
    if max(Counter(plain_labels.values()).values(), default=0) < FEWEST_STEPS:
        return
    last = {node: n for n, node in enumerate(box.nodes)}
    position = {item: last[nodes_of(item)[-1]] for item in members}
    members.sort(key=position.__getitem__)
    holder = {node: item for item in members for node in nodes_of(item)}
    reads = {item: [x for x in _read_by(outline, item) if holder.get(x) is not item] for item in members}
    inputs = {item: [holder[x] for x in reads[item] if x in holder] for item in members}
    weights = _nearest_weights(inputs, reads)
    labels = {item: (plain_labels[item], weights.get(item)) for item in members}
    layers: set[Item] = {item for item in members if isinstance(item, Box) and item.parameters}
    for steps in list(Loops(inputs, labels, layers, _inside_calls(outline, members))):
        repetition = _repetition(outline, [sorted(step, key=position.__getitem__) for step in steps])
        repetition.steps_differ = (
            len({frozenset(Counter(map(labels.get, s)).items()) for s in steps[1:-1]}) > 1
        )


def _read_by(outline: Outline, item: Item) -> list[Value]:
    return [outline.pieces.get(x, x) for node in nodes_of(item) for _, x in outline.inputs(node)]


def _label(item: Item) -> Hashable:
    """What an op or a module has in common with its like in another step."""
    if isinstance(item, Value):
        rule = item.origin and (item.origin[0].op, item.origin[1])
        return (
            item.op,
            place_of(item),
            item._layer_site and place_of(item, in_layer=True),
            rule,
            _stem(item.name),
        )
    shapes = tuple(x.shape for _, x in item.module.named_parameters()) if item.module else ()
    return item.kind, item.order, _stem(item.path), shapes


def _stem(name: str | None) -> str:
    return re.sub(r"\d+", "", str(name)) if name else ""


def _inside_calls(outline: Outline, members: list[Item]) -> set[Item]:
    """The nameless ops of library calls that run several, all of which have the place of the call."""
    places = {item: place_of(item) for item in members if isinstance(item, Value)}
    kinds = Counter(place for place, _ in {(place, node.op) for node, place in places.items()})
    inner = [x for x, place in places.items() if kinds[place] > 1 and not x.name]
    return {
        x for x in inner if any(x.scope is not y.scope or places[x] == place_of(y) for y in outline.users[x])
    }


def _nearest_weights(inputs: dict[Item, list[Item]], reads: dict[Item, list[Value]]) -> dict[Item, Value]:
    """The shared weight nearest before each item. It tells apart two layers that run the same code."""
    readers = Counter(x for values in reads.values() for x in set(values))
    shared = {x for x, count in readers.items() if count >= FEWEST_STEPS and whole_weight(x) is not None}
    nearest: dict[Item, tuple[int, Value]] = {}
    for item, needed in inputs.items():
        if own := [x for x in reads[item] if x in shared]:
            nearest[item] = 0, max(own, key=readers.__getitem__)
        elif known := [nearest[x] for x in needed if x in nearest]:
            distance, weight = min(known, key=lambda pair: pair[0])
            nearest[item] = distance + 1, weight
    return {item: weight for item, (_, weight) in nearest.items()}


def _repetition(outline: Outline, found: list[list[Item]]) -> Box:
    steps = []
    for number, items in enumerate(found, start=1):
        only = items[0] if len(items) == 1 else None
        steps.append(only if isinstance(only, Box) else outline.enclose("step", items))
        steps[-1].steps = range(number, number + 1)
    repetition = outline.enclose("repetition", [steps[0], _middle(outline, steps[1:-1]), steps[-1]])
    repetition.steps = range(1, len(steps) + 1)

    readers: dict[Value, list[Box]] = {}
    for step in steps:
        ops = {node for node in step.nodes if node.inputs}
        for x in dict.fromkeys(x for x in _read_by(outline, step) if x not in ops):
            readers.setdefault(x, []).append(step)
    repetition.shared = {x for x, reading in readers.items() if len(reading) > max(2, len(steps) // 3)}

    # A leaf that one step reads, as each other step reads its own, lies in that step: x_t, but not h_0.
    own = [x for x, reading in readers.items() if x.is_leaf and not outline.users_outside(x, reading[0])]
    roles = {leaf: _role(outline, leaf) for leaf in own}
    counts = Counter(roles.values())
    for leaf, role in roles.items():
        if counts[role] >= len(steps) - 1 and readers[leaf][0] not in outline.home[leaf].outwards():
            outline.home[leaf] = readers[leaf][0]
    for step in steps:
        if step.role == "step":
            _group_in(outline, step)
    return repetition


def _role(outline: Outline, leaf: Value) -> Hashable:
    user = outline.users[leaf][0]
    return _label(user), leaf.requires_grad, [x is leaf for x in user.inputs].index(True), leaf.shape


def _middle(outline: Outline, steps: Sequence[Box]) -> Box:
    """Many steps are grouped in tens, so that no box holds more than can be laid out."""
    if len(steps) > MOST_IN_A_MIDDLE:
        return _middle(outline, [_middle(outline, steps[n : n + 10]) for n in range(0, len(steps), 10)])
    if len(steps) == 1:
        return steps[0]
    middle = outline.enclose("middle", steps)
    middle.steps = range(steps[0].steps.start, steps[-1].steps.stop)
    return middle
