"""Boxes that no module made: for the steps of a loop, for a run of reshapes, and for a whole formula."""

from collections.abc import Container

from ...operation import CONSTANT
from ...value import Value
from ..operands import called_function, place_of
from .outline import RESHAPES, Item, Outline, Role, whole_weight
from .repetitions import group_repetitions

MOST_IN_A_FORMULA, MOST_SHARED_WEIGHTS = 14, 4
FAN = 3  # edges, from one node or into one


def grouped(outline: Outline, reshapes: bool = True) -> Outline:
    """Add boxes for repetitions, and for runs of reshapes."""
    group_repetitions(outline)
    runs = {node for node in outline.nodes if reshapes and node.op.name in RESHAPES}
    _merge(outline, "reshapes", {x for x in runs if not x.name and runs >= {*outline.users[x]}})
    outline.fill_boxes()
    return outline


def condensed(outline: Outline, nameless: Container[Value]) -> Outline:
    """Add boxes for repetitions, and for formulas: an op that is `nameless` joins the one that reads it."""
    group_repetitions(outline)
    _note_slices(outline, nameless)
    _merge(outline, "formula", nameless)
    outline.fill_boxes()
    _group_weights(outline)
    _group_inputs(outline)
    outline.fill_boxes()
    return outline


def _note_slices(outline: Outline, nameless: Container[Value]) -> None:
    """The slices of a weight, such as each gate's rows, are drawn as that weight, and pieces as the whole."""
    for node in outline.nodes:
        if node.inputs and node in nameless:
            whole = outline.wholes.get(node.inputs[0], node.inputs[0])
            is_slice = whole is whole_weight(node) or node in outline.pieces
            if is_slice and outline.home[node] is outline.home.get(whole):
                outline.wholes[node] = whole


def _merge(outline: Outline, role: Role, inner: Container[Value]) -> None:
    """Each of the `inner` ops that one op alone reads, in the same box, shares a new box with that op."""
    merged: dict[Value, list[Value]] = {}
    outputs = set(outline.outputs)
    for node in outline.nodes:
        if node.inputs and node not in outline.wholes:
            group = [node]
            for x in dict.fromkeys(x for _, x in outline.inputs(node)):
                is_private = len(set(outline.users[x])) == 1 and x not in outputs
                if not is_private or outline.home[x] is not outline.home[node]:
                    continue
                if x in merged and x in inner and len(group) + len(merged[x]) <= MOST_IN_A_FORMULA:
                    group = merged.pop(x) + group
                elif role == "formula" and _is_made_by_call(outline, x, node):
                    group = [x, *group]
            merged[node] = group
    for group in merged.values():
        if len(group) > 1:
            outline.enclose(role, group)


def _is_made_by_call(outline: Outline, leaf: Value, node: Value) -> bool:
    """Is this an index that a function such as `interpolate` made, between its ops?"""
    beside = [x for x in (*node.inputs, *outline.users[node]) if x.inputs and place_of(x) == place_of(node)]
    is_index = leaf.op is CONSTANT and leaf.dtype.kind == "i" and leaf.name is None
    return is_index and bool(beside) and node.op.name == "gather" and called_function(node) is not None


def _group_weights(outline: Outline) -> None:
    """Weights are drawn as one where more are shared than a column holds, or each would make a fan."""
    boxes = list(outline.page.inwards())
    shared = {whole_weight(x) for box in boxes for x in box.shared}
    for box in boxes:
        weights = [x for x in box.members if isinstance(x, Value) and x.is_leaf and x.requires_grad]
        cut = [x for x in weights if x in outline.parameter_names and _is_cut_up(outline, x)]
        many = [x for x in weights if x in shared]
        if len(cut) > 1 or len(many) > MOST_SHARED_WEIGHTS:
            outline.enclose("weights", list(dict.fromkeys([*cut, *many])))


def _is_cut_up(outline: Outline, weight: Value) -> bool:
    return len({repr(x.options) for x in outline.users[weight] if x.op.name == "getitem"}) >= FAN


def _group_inputs(outline: Outline) -> None:
    """What a layer computes alike for each of its gates, before its steps, is drawn as one."""
    for repetition in list(outline.page.inwards()):
        alike: dict[object, list[Item]] = {}
        for value in [x for x in outline.nodes if x in repetition.shared] if repetition.shared else []:
            home = outline.home[value]
            if home.role == "formula" and home.parent is repetition.parent and value not in outline.wholes:
                alike.setdefault((place_of(value), *(x.op for x in home.nodes)), []).append(home)
        for formulas in alike.values():
            if len(formulas) >= FAN:
                outline.enclose("formulas", formulas)
