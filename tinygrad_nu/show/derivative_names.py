"""Which nodes of a derivative's own graph are whole gradients, ∇x, or tangents, ẋ.

Forward mode runs each rule on a stand-in for g, and then backpropagates the tangent to that stand-in. So a
tangent is the gradient of a leaf that its graph does not hold.
"""

import unicodedata
from collections.abc import Mapping, Sequence

from ..value import Value
from .operands import called_function


def dotted(name: str) -> str:
    """The name of a tangent: ẋ for x."""
    return unicodedata.normalize("NFC", f"{name[:1]}\u0307{name[1:]}")


def original(value: Value) -> Value:
    """What this is a copy of. `grad` and the other transforms copy their arguments."""
    while value.op.name == "identity" and value.name is None and not value.origin:
        value = value.inputs[0]
    return value


def derivative_names(
    nodes: Sequence[Value], outputs: Sequence[Value], names: Mapping[Value, str]
) -> dict[Value, str]:
    """`nodes` are in topological order, and `names` are those of the values that were differentiated."""
    made = {node: node.origin for node in nodes if node.origin}
    # An operand within a rule, such as the cos(x) of g * cos(x), is no gradient, even if the product is gone.
    factors = {x for node, _ in made.values() for x in node.inputs if x.origin and x.origin is node.origin}
    # The last node that the rules made for an input is that input's whole gradient.
    totals = {at.inputs[position]: (node, at) for node, (at, position) in made.items() if node not in factors}
    found: dict[Value, str] = {}
    has_tangents, held, ends = False, set(nodes), set(outputs)
    for value, (total, at) in totals.items():
        if at.origin and value.is_leaf and value not in held and value not in set(at.origin[0].inputs):
            has_tangents, primal = True, at.origin[0]
            name = names.get(primal, primal.name)
            if name or total in ends:
                found[total] = dotted(name) if name and name != "out" else "tangent"
        elif name := names.get(original(value), value.name):
            found[total] = f"∇{name}"
    if has_tangents:
        found = _given_tangents(made, names) | found
    sums = [x for x in outputs if x not in found and x.op.name == "add" and called_function(x) == "jvp"]
    return {x: name for x, name in (found | dict.fromkeys(sums, "tangent")).items() if x.name is None}


def _given_tangents(made: Mapping[Value, tuple[Value, int]], names: Mapping[Value, str]) -> dict[Value, str]:
    """The leaves that went into a rule's ops from behind, each named after the input whose rule that is."""
    found = {}
    for node, (at, _) in made.items():
        if at.origin and at not in made:
            primal = original(at.origin[0].inputs[at.origin[1]])
            for x in node.inputs:
                if (
                    x.is_leaf
                    and names.get(x) == "constant"
                    and x.shape == primal.shape
                    and x not in set(at.inputs)
                ):
                    found[x] = dotted(names.get(primal, "x"))
    return found
