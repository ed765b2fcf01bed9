"""Boxes that no module made: for the steps of a loop, for a run of reshapes, and for a whole formula."""

import re
from collections import Counter
from collections.abc import Container, Hashable, Sequence

from ...value import Value
from ..operands import span_of
from .outline import Box, Item, Outline, Role
from .repetitions import FEWEST_STEPS, Loops

RESHAPES = {"reshape", "swapaxes", "transpose", "moveaxis", "expand_dims", "squeeze"}
MOST_IN_A_MIDDLE, MOST_IN_A_FORMULA, MOST_SHARED_WEIGHTS = 12, 14, 4


def grouped(outline: Outline, nameless: Container[Value] | None = None) -> Outline:
    """Add boxes for repetitions and reshapes. Ops that are `nameless` join the formula that reads them."""
    for box in list(outline.page.inwards()):
        _group_repetitions(outline, box)
    if nameless is None:
        reshapes = {node for node in outline.nodes if node.op.name in RESHAPES}
        _merge(outline, "reshapes", {x for x in reshapes if not x.name and reshapes >= {*outline.users[x]}})
    else:
        _note_slices(outline, nameless)
        _merge(outline, "formula", nameless)
        outline.fill_boxes()
        _group_weights(outline)
    outline.fill_boxes()
    return outline


def _group_repetitions(outline: Outline, box: Box) -> None:
    members = [x for x in box.members if isinstance(x, Box) or (x.inputs and not is_piece(outline, x))]
    if len(members) < FEWEST_STEPS:
        return
    holder = {node: item for item in members for node in _nodes(item)}
    reads = {item: [x for x in _read_by(outline, item) if holder.get(x) is not item] for item in members}
    position = {node: n for n, node in enumerate(box.nodes)}
    members.sort(key=lambda item: position[_nodes(item)[-1]])
    inputs = {item: [holder[x] for x in reads[item] if x in holder] for item in members}
    weights = _nearest_weights(inputs, reads)
    labels = {item: (_label(outline, item), weights.get(item)) for item in members}
    layers: set[Item] = {item for item in members if isinstance(item, Box) and item.parameters}
    for steps in list(Loops(inputs, labels, layers, _inside_calls(outline, members))):
        repetition = _repetition(
            outline, box, [sorted(s, key=lambda x: position[_nodes(x)[-1]]) for s in steps]
        )
        repetition.steps_differ = (
            len({frozenset(Counter(map(labels.get, s)).items()) for s in steps[1:-1]}) > 1
        )


def _nodes(item: Item) -> list[Value]:
    return item.nodes if isinstance(item, Box) else [item]


def _read_by(outline: Outline, item: Item) -> list[Value]:
    return [_uncut(outline, x) for node in _nodes(item) for _, x in outline.inputs(node)]


def _label(outline: Outline, item: Item) -> Hashable:
    """What an op or a module has in common with its like in another step."""
    if isinstance(item, Value):
        rule = item.origin and (item.origin[0].op, item.origin[1])
        return item.op, _place(item), rule, re.sub(r"\d+", "", str(item.name or ""))
    shapes = tuple(x.shape for _, x in item.module.named_parameters()) if item.module else ()
    return item.kind, item.order, re.sub(r"\d+", "", item.path), shapes


def _place(node: Value) -> Hashable:
    """The expression in the user's source. Its instruction will not do: that moves as Python warms up."""
    return node._site and (node._site[0], span_of(node._site))


def _inside_calls(outline: Outline, members: list[Item]) -> set[Item]:
    """The nameless ops of library calls that run several, all of which have the place of the call."""
    ops = [item for item in members if isinstance(item, Value)]
    kinds = Counter(place for place, _ in {(_place(node), node.op) for node in ops})
    inner = [x for x in ops if kinds[_place(x)] > 1 and not x.name]
    is_last = {x: all(x.scope is y.scope and _place(x) != _place(y) for y in outline.users[x]) for x in inner}
    return {x for x in inner if not is_last[x]}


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


def whole_weight(value: Value) -> Value | None:
    """The leaf that requires a gradient, if this is one, or a slice or a transpose of one."""
    while len(value.inputs) == 1 and (value.op.name in RESHAPES or value.op.name == "getitem"):
        value = value.inputs[0]
    return value if value.is_leaf and value.requires_grad else None


def _repetition(outline: Outline, box: Box, steps: list[list[Item]]) -> Box:
    repetition = Box(box, box.depth, role="repetition", steps=range(1, len(steps) + 1))
    boxes = []
    for number, items in enumerate(steps, start=1):
        only = items[0] if len(items) == 1 else None
        step = only if isinstance(only, Box) else _enclose(outline, "step", items)
        step.steps = range(number, number + 1)
        boxes.append(step)
    first, *between, last = boxes
    for part in (first, _middle(outline, between), last):
        part.parent = repetition

    # A leaf that one step reads, as each other step reads its own, lies in that step: x_t, but not h_0.
    readers: dict[Value, list[Box]] = {}
    for step in boxes:
        inside = set(step.nodes)
        for x in dict.fromkeys(x for x in _read_by(outline, step) if x not in inside):
            readers.setdefault(x, []).append(step)
    repetition.shared = {x for x, found in readers.items() if len(found) > max(2, len(steps) // 3)}
    roles = {
        x: _role(outline, x) for x in readers if x.is_leaf and not outline.users_outside(x, readers[x][0])
    }
    counts = Counter(roles.values())
    for leaf, role in roles.items():
        if counts[role] >= len(steps) - 1:
            outline.home[leaf] = readers[leaf][0]
    for step in boxes:
        if step.role == "step":
            _group_repetitions(outline, step)
    return repetition


def _role(outline: Outline, leaf: Value) -> Hashable:
    user = outline.users[leaf][0]
    return _label(outline, user), leaf.requires_grad, [x is leaf for x in user.inputs].index(True), leaf.shape


def _middle(outline: Outline, steps: Sequence[Box]) -> Box:
    """Many steps are grouped in tens, so that no box holds more than can be laid out."""
    if len(steps) > MOST_IN_A_MIDDLE:
        return _middle(outline, [_middle(outline, steps[n : n + 10]) for n in range(0, len(steps), 10)])
    if len(steps) == 1:
        return steps[0]
    middle = _enclose(outline, "middle", steps)
    middle.steps = range(steps[0].steps.start, steps[-1].steps.stop)
    return middle


def _note_slices(outline: Outline, nameless: Container[Value]) -> None:
    """The slices of a weight, such as each gate's rows, are drawn as that weight, and pieces as the whole."""
    for node in outline.nodes:
        if node.inputs and node in nameless:
            whole = outline.wholes.get(node.inputs[0], node.inputs[0])
            is_slice = whole is whole_weight(node) or is_piece(outline, node)
            if is_slice and outline.home[node] is outline.home.get(whole):
                outline.wholes[node] = whole


def is_piece(outline: Outline, item: Item) -> bool:
    """Is this a part of a sequence, on the way to its steps? `scan` halves a long one again and again."""
    if isinstance(item, Box) or item.op.name != "getitem" or len(users := outline.users[item]) < 2:
        return False
    return all(user.op is item.op and _place(user) == _place(item) for user in users)


def _uncut(outline: Outline, value: Value) -> Value:
    return _uncut(outline, value.inputs[0]) if is_piece(outline, value) else value


def _group_weights(outline: Outline) -> None:
    """Where the steps share more weights than a column has room for, they are drawn as one."""
    shared = {whole_weight(x) for box in outline.page.inwards() for x in box.shared}
    for box in list(outline.page.inwards()):
        leaves = [x for x in box.members if x in shared]
        if len(leaves) > MOST_SHARED_WEIGHTS:
            _enclose(outline, "weights", leaves)


def _merge(outline: Outline, role: Role, inner: Container[Value]) -> None:
    """Each of the `inner` ops that one op alone reads, in the same box, shares a new box with that op."""
    merged: dict[Value, list[Value]] = {}
    outputs = set(outline.outputs)
    for node in outline.nodes:
        if node.inputs and node not in outline.wholes:
            group = [node]
            for x in dict.fromkeys(node.inputs):
                is_private = x in merged and x in inner and len(set(outline.users[x])) == 1
                is_beside = is_private and x not in outputs and outline.home[x] is outline.home[node]
                if is_beside and len(group) + len(merged[x]) <= MOST_IN_A_FORMULA:
                    group = merged.pop(x) + group
            merged[node] = group
    for group in merged.values():
        if len(group) > 1:
            _enclose(outline, role, group)


def _enclose(outline: Outline, role: Role, items: Sequence[Item]) -> Box:
    """Put items that lie side by side into a new box."""
    parent = items[0].parent if isinstance(items[0], Box) else outline.home[items[0]]
    assert parent is not None
    box = Box(parent, parent.depth, role=role, members=[*items], nodes=[x for i in items for x in _nodes(i)])
    for item in items:
        if isinstance(item, Box):
            item.parent = box
        else:
            outline.home[item] = box
    return box
