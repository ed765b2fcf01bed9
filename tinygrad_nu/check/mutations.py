"""Mistakes in a formula, as small changes to it. One that turns right into wrong, or back, names the cause.

A kind of change is one function marked `@mutation`. It yields the edits that it can make to one term.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import ops
from ..ops.axes import axes_of, count
from ..value import Value
from .formulas import Formula, Recipe, Term, transposed, with_operand
from .report import Cause


class Edit(NamedTuple):
    """`words` may quote the term as {old}, its replacement as {new}, and `part` as {part}."""

    cause: Cause
    recipe: Recipe
    words: str
    part: Term | None = None


class Mutation(NamedTuple):
    """An edit of `term`, and the `changes` to the formula that make it in one place or in several."""

    term: Term
    edit: Edit
    changes: dict[Term, Recipe]


Edits = Iterator[Edit]
Editor = Callable[[Term, Formula, Sequence[Term]], Edits]  # the last are the tensors that are at hand

EDITORS: list[Editor] = []
DIAGONAL = "it has only the diagonal of the Jacobian, as if each output depended on its own input alone"
_INSTEAD = "it has {new} in place of {old}"
_OTHER_AXIS = "an axis is wrong: " + _INSTEAD
_LINEAR = ("multiply", "matmul")
_NO_STEP = ("identity", "swapaxes")  # of the arithmetic
_REDUCTIONS = ("sum", "mean", "var")


def mutation(editor: Editor) -> Editor:
    EDITORS.append(editor)
    return editor


def mutations(formula: Formula, at_hand: Sequence[Term]) -> Iterator[Mutation]:
    """The likelier kinds come first, and within a kind the terms nearest to the result."""
    for editor in EDITORS:
        alike: dict[tuple[object, bool | None], list[Mutation]] = defaultdict(list)
        for term in reversed(formula.terms):
            for edit in editor(term, formula, at_hand):
                yield (everywhere := Mutation(term, edit, {term: edit.recipe}))
                for user, position in formula.uses[term] if len(formula.uses[term]) > 1 else ():
                    yield Mutation(term, edit, {user: with_operand(user, position, edit.recipe)})
                if editor is reduction:  # who is wrong about one is often wrong about all
                    options = edit.recipe[-1] if edit.cause == "axis" else {}
                    kind = edit.words, options.get("axis"), options.get("keepdims")
                    alike[kind, term.is_gradient].append(everywhere)
                    alike[kind, None].append(everywhere)
        for group in (group for group in alike.values() if len(group) > 1):
            yield group[0]._replace(changes={one.term: one.edit.recipe for one in group})


@mutation
def reduction(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    if term.kind not in _REDUCTIONS:
        return
    (x,), options = term.args, term.options
    shape, axes = x.array.shape, axes_of(options["axis"], x.array.ndim)
    if term.kind != "var" and term.is_gradient and shape == formula.result.array.shape:
        words = DIAGONAL + ". An input acts on every output of its row, and {old} collects those effects"
        yield Edit("diagonal", x if term.kind == "sum" else (ops.divide, x, count(shape, axes)), words)
    yield Edit("broadcast" if term.kind == "sum" else "term", x, _INSTEAD + f": the {term.kind} is missing")
    if options["keepdims"]:
        words = "{new} lacks keepdims=True, so it broadcasts along the wrong axis"
        yield Edit("shape", (term.op, x, options | {"keepdims": False}), words)
    else:
        yield Edit("shape", (term.op, x, options | {"keepdims": True}), _INSTEAD)
    for axis in _other_axes(len(shape), axes):
        for keepdims in (options["keepdims"], not options["keepdims"]):
            yield Edit("axis", (term.op, x, options | {"axis": axis, "keepdims": keepdims}), _OTHER_AXIS)
    if term.kind == "var":
        words = _INSTEAD + ": one divides by n, and the other by n - 1"
        yield Edit("term", (ops.var, x, options | {"ddof": 1 - options["ddof"]}), words)
    else:
        yield Edit("operator", (ops.mean if term.kind == "sum" else ops.sum, x, options), _INSTEAD)


def _other_axes(ndim: int, axes: Sequence[int] = ()) -> Iterator[int | tuple[int, ...]]:
    subsets = itertools.chain(*(itertools.combinations(range(ndim)[:4], n) for n in range(1, 5)))
    return (other[0] if len(other) == 1 else other for other in subsets if other != tuple(axes))


@mutation
def omission(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    if term.kind in ("add", "subtract", "multiply", "divide"):
        a, b = term.args
        what = {"multiply": "the factor", "divide": "the division by"}.get(term.kind, "the term")
        for kept, lost in [(a, b), (b, a)] if term.kind != "divide" else [(a, b)]:
            rest = (ops.negative, b) if term.kind == "subtract" and kept is b else kept
            if kept.is_gradient or not lost.is_gradient or what == "the term":
                yield Edit("term", rest, f"{what} {{part}} is missing", lost)
    elif term.kind == "negative":
        yield Edit("sign", term.args[0], "the minus sign of {old} is missing")
    elif term.kind == "reshape":
        yield Edit("shape", term.args[0], _INSTEAD + ", so it broadcasts along the wrong axis")
    elif term.kind in ("greater", "less", "greater_equal", "less_equal", "equal"):
        yield Edit("operand", term.args[0], "it multiplies by {new} itself in place of the mask {old}")
    elif [arg.array.shape for arg in term.args] == [term.array.shape] and term.kind not in _NO_STEP:
        causes: dict[str | None, Cause] = {"sqrt": "exponent", "flip": "index", "getitem": "index"}
        if not (term.edge and term.source is term.edge.node):  # that is the input in place of the output
            yield Edit(causes.get(term.kind, "term"), term.args[0], _INSTEAD)
    if term.is_gradient and term.source is not None:
        yield Edit(
            "upstream", Term(np.ones(term.array.shape), name="1"), "it ignores the upstream gradient {old}"
        )


_CONFUSED = {
    "add": [ops.subtract, ops.multiply],
    "subtract": [ops.add],
    "multiply": [ops.divide, ops.add, ops.matmul],
    "divide": [ops.multiply],
    "power": [ops.multiply],
    "greater": [ops.less_equal],
    "less": [ops.greater_equal],
    "equal": [ops.not_equal],
    "sin": [ops.cos],
    "cos": [ops.sin],
    "sigmoid": [ops.tanh],
    "tanh": [ops.sigmoid],
    "softmax": [ops.exp, ops.log_softmax, ops.sigmoid],
}


@mutation
def operator(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    for op in _CONFUSED.get(term.kind or "", []):
        words = _INSTEAD
        if op is ops.multiply and term.kind == "add" and all(arg.is_gradient for arg in term.args):
            words = "it multiplies the gradients of two paths, as {new}. Those of all uses of a tensor add up"
        yield Edit("sign" if op in (ops.add, ops.subtract) and term.kind != "multiply" else "operator",
                   (op, *term.args), words)  # fmt: skip
    if term.kind in ("subtract", "divide"):
        yield Edit("sign" if term.kind == "subtract" else "operand", (term.op, *term.args[::-1]), _INSTEAD)
    if term.kind == "multiply" and term.args[1].is_gradient:
        yield Edit("operator", (ops.divide, *term.args[::-1]), _INSTEAD)


@mutation
def product(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    """A matrix product, with its operands transposed in any way, in either order, or entry by entry."""
    if term.kind == "transpose" and term.array.ndim > 2:
        yield Edit("transpose", transposed(term.args[0]), _INSTEAD)
    if term.kind != "matmul":
        return

    def forms(x: Term) -> list[tuple[Recipe, str]]:
        x = x.args[0] if (is_transposed := x.kind in ("swapaxes", "transpose")) else x
        reverses = f": .T reverses all {x.array.ndim} axes, and .mT exchanges only the last two"
        reshaped = ops.reshape, x, {"shape": (*x.array.shape[:-2], *x.array.shape[:-3:-1])}
        found = [(x, ""), (transposed(x), ""), (reshaped, ": a reshape does not transpose")]
        if is_transposed and x.array.ndim == 3:  # the same, for the batch as one tall matrix
            shape = {"shape": (x.array.shape[2], *x.array.shape[:2])}
            tall = (ops.transpose, (ops.reshape, x, shape), {"axes": (1, 0, 2)})
            found += [(tall, found[-1][1])]
        return found[:2] + [((ops.transpose, x), reverses)] * (x.array.ndim > 2) + found[2:]

    for (a, one), (b, other) in itertools.product(*map(forms, term.args)):
        yield Edit("transpose", (ops.matmul, a, b), _INSTEAD + (one or other))
        order = ": the order of a matrix product matters"
        yield Edit("transpose", (ops.matmul, b, a), _INSTEAD + (one or other or order))
        if not one and not other:
            words = _INSTEAD + ": `*` multiplies entry by entry, and this needs a matrix product"
            yield Edit("operator", (ops.multiply, a, b), words)


@mutation
def exponent(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    words = "an exponent is wrong: " + _INSTEAD
    if term.kind == "power" and (n := term.args[1].number) is not None:
        for other in dict.fromkeys([n - 1, n + 1, -n, n + 2, n - 2, 2 * n, n / 2, 1 / n if n else 1]):
            yield Edit("exponent", term.args[0] if other == 1 else (ops.power, term.args[0], other), words)
    elif not term.is_gradient and term.array.dtype.kind == "f" and term.number is None:
        for other in (2, -1, 0.5, 3):
            yield Edit("exponent", (ops.power, term, other), words)


@mutation
def operand(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    """One tensor of the forward pass is read in place of another."""
    if term.is_gradient or term.edge is None:
        return
    if term.source is None:
        if term.op and any(user.is_gradient for user, _ in formula.uses[term]):  # a slope
            yield from (Edit("operand", x, _INSTEAD) for x in at_hand if not (x.op or x.is_gradient))
        return
    node = term.edge.node
    inputs, slope = (
        set(node.inputs),
        "the slope is taken at the wrong tensor: " * (node.op.name not in _LINEAR),
    )
    for other in at_hand:
        if other.name == term.name or other.array.dtype.kind not in (term.array.dtype.kind, "b"):
            continue
        source, words = None if other.is_gradient else other.source, "it reads {new} in place of {old}"
        if term.source is node and source is term.edge.input:
            words = slope + "it reads the input {new} in place of the output {old}"
        elif term.source in inputs and source is node:
            words = slope + "it reads the output {new} in place of the input {old}"
        elif term.source in inputs and source is term.edge.input:
            words = "the operands are swapped: the gradient for {new} needs the other operand, {old}"
        yield Edit("operand", other, words)
    if term.source is node and len(node.inputs) == 1:
        words = _INSTEAD + f", which is the output of {_escaped(node)} already"
        yield Edit("operand", (node.op, term, term.edge.options), words)
        for other in (x for x in at_hand if not x.is_gradient and x.array.shape == term.edge.x.shape):
            words = "the slope is taken at the wrong tensor: " + _INSTEAD
            yield Edit("operand", (node.op, other, term.edge.options), words)


@mutation
def other_upstream(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    if term.is_gradient and term.source is not None:
        words = (
            f"it starts from {{new}}, but the gradient that arrives at the {_escaped(term.source)} is {{old}}"
        )
        for other in sorted(at_hand, key=lambda other: not other.is_gradient):
            if other.name != term.name and other.array.dtype.kind == "f":
                yield Edit("operand", other, words)


def _escaped(node: Value) -> str:
    """An op's name, fit for the words of an edit."""
    return node.op.name.replace("{", "{{").replace("}", "}}")


@mutation
def recomputed(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    """The op's output is computed again for the backward pass, but not as in the forward pass."""
    if term.kind in ("softmax", "log_softmax"):
        for axis in _other_axes(term.array.ndim):
            yield Edit("axis", (term.op, *term.args, {"axis": axis}), _OTHER_AXIS)
    out = term.args[0] if term.kind == "reshape" else term
    if out.is_gradient or not (edge := out.edge) or out.source is not edge.node:
        return
    for x in (x for x in at_hand if x.source is edge.input and not x.is_gradient):
        if edge.node.op is ops.masked_softmax:
            yield Edit("term", (ops.softmax, x, edge.options), _INSTEAD + ": the mask is missing")
        if edge.node.op in (ops.max, ops.min):
            for axis in _other_axes(x.array.ndim):
                yield Edit("axis", (edge.node.op, x, {"axis": axis, "keepdims": True}), _OTHER_AXIS)


_BINARY = ("add", "subtract", "multiply", "divide", "power")


@mutation
def grouping(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    """Two nested ops are applied in the other order, as when a parenthesis is misplaced."""
    words = "the steps are grouped wrongly: " + _INSTEAD
    if term.kind not in (*_BINARY, *_REDUCTIONS, "sqrt"):
        return
    for position, inner in enumerate(term.args):
        if inner.kind in (*_BINARY, "matmul"):
            outer = [with_operand(term, position, arg) for arg in inner.args]
            yield Edit("operator", with_operand(inner, 0, outer[0]), words)
            yield Edit("operator", with_operand(inner, 1, outer[1]), words)
            yield Edit("operator", (inner.op, *outer), words)


@mutation
def collapse(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    """One slice of a tensor, or the sum or mean of all, is used for each of them."""
    shape = term.array.shape
    if term.source is None or term.array.dtype.kind != "f":
        return
    for axis in (axis for axis in range(len(shape))[:4] if shape[axis] > 1):
        first = Term(term.array.take([0], axis), name=f"{term}[{':, ' * axis}:1]")
        sums = ((op, term, {"axis": axis, "keepdims": True}) for op in (ops.sum, ops.mean))
        for recipe, what in zip([first, *sums], ["first slice", "sum", "mean"]):
            words = f"it uses the {what} of {{old}} along axis {axis} for every slice, but each needs its own"
            yield Edit("broadcast", (ops.broadcast_to, recipe, {"shape": shape}), words)


@mutation
def surplus(term: Term, formula: Formula, at_hand: Sequence[Term]) -> Edits:
    if term.array.dtype.kind != "f" or (term.kind == "identity" and term is not formula.result):
        return
    if term.number is not None:
        for step in (1, -1):
            yield Edit("term", term.number + step, _INSTEAD)
        return
    if not term.is_gradient:
        yield Edit("sign", (ops.negative, term), _INSTEAD)
        yield Edit("term", (ops.subtract, 1, term), _INSTEAD)
        yield Edit("term", (ops.multiply, 2, term), _INSTEAD)
    for axis in _other_axes(term.array.ndim) if term is formula.result else ():
        words = f"it has a sum too many, over axis={axis}. Only axes that were broadcast are summed"
        yield Edit("broadcast", (ops.sum, term, {"axis": axis}), words)
    for other in (other for other in at_hand if not np.issubdtype(other.array.dtype, np.integer)):
        yield Edit("term", (ops.multiply, term, other), "it has a factor too many: {part} in {new}", other)
        if term is formula.result or (term.is_gradient and term.source is not None):
            for op in (ops.add, ops.subtract):
                yield Edit("term", (op, term, other), "it has a term too many: {part} in {new}", other)
        if term is formula.result and other.is_gradient:
            yield Edit("upstream", (ops.divide, term, other), "it lacks the upstream gradient {part}", other)
        elif term is formula.result or term.source is not None:
            yield Edit("term", (ops.divide, term, other), "it has a division too many, by {part}", other)
