"""The catalogue of usual mistakes in a backward pass, for both `gradcheck` and `compare_gradients`.

An entry is one function. It makes or undoes its mistake, and yields a diagnosis if that explains the whole
error. Entries are tried in the order written, on whatever evidence their annotation accepts.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_type_hints

import numpy as np

from .. import ops
from ..operation import Op
from ..ops.axes import along, broadcast_axes, broadcasts_to
from ..support.dtypes import Array, Shape
from ..value import Value
from . import patterns
from .edges import Edge
from .handwritten.answers import Answer, Contribution, is_round
from .mutations import DIAGONAL
from .report import Diagnosis
from .rules.rule_check import RuleCheck

# A tensor's gradient as it was `given`. `is_right(gradient)` tests an attempt to undo the mistake.
WrongGradient = RuleCheck | Answer
# What one `edge` made of its `upstream` gradient. `is_given(gradient)` tests an attempt to make the mistake.
WrongEdge = RuleCheck | Contribution
Findings = Iterator[Diagnosis]
Search = Callable[[Any], Findings]

CATALOGUE: list[tuple[Any, Search]] = []


def mistake(search: Search) -> Search:
    """Add a search to the catalogue, with the type of evidence that it takes."""
    CATALOGUE.append((get_type_hints(search)["wrong"], search))
    return search


def searches_for(evidence: type) -> list[Search]:
    return [search for accepted, search in CATALOGUE if issubclass(evidence, accepted)]


def unexplained(wrong: WrongGradient, edge: Edge | None) -> Diagnosis:
    """What can be said of the gradient through an edge when no search finds anything."""
    given, expected = wrong.given, wrong.expected
    if given.shape != wrong.shape:
        return Diagnosis("shape", patterns.wrong_shape(given.shape, wrong.shape))
    bad = np.zeros(0, bool) if expected is None else ~wrong.close
    has_places = expected is not None and expected.any() and bad.any() and not np.isnan(given).any()
    if has_places and expected is not None and (found := next(_by_place(given, expected, bad, edge), None)):
        return found._replace(hint=f"{found.hint}: {patterns.differences(given, expected, bad)}")
    if not wrong.is_finite:
        hint = "it holds NaN or infinity where the right gradient is finite"
        return Diagnosis("unknown", f"{hint}: look for a division by 0, a log of 0, or 0 times infinity")
    if expected is None or not bad.any():
        return Diagnosis("unknown", "it matches none of the usual mistakes")
    return Diagnosis("unknown", patterns.differences(given, expected, bad))


def _by_place(given: Array, expected: Array, bad: Array, edge: Edge | None) -> Findings:
    """Where the `bad` entries lie may show the kind of mistake, though not the mistake itself."""
    if edge and _selects(edge.node.op):
        for axes in _axis_sets(given.shape):
            if np.allclose(given.sum(axes), expected.sum(axes), 1e-4, 1e-5 * np.abs(expected).max()):
                hint = f"all the gradient arrives, but at the wrong positions along {_in_words(axes)}"
                yield Diagnosis("index", f"{hint}. It belongs to the entries that {edge.node.op.name} read")
        reads = edge.gradient(np.ones(edge.out.shape))
        if np.all(reads[bad] > 1) and np.any(reads == 1):
            yield Diagnosis("overwrite", "it is wrong only where an entry is read more than once. Add up all")
    if bad.sum() > 1 and not expected[bad].any():
        yield Diagnosis("term", "a mask is missing, since an entry that has no effect gets a gradient of 0")
    if bad.sum() > 1 and not given[bad].any():
        yield Diagnosis(
            "term", "some of the gradient is dropped, as by a mask too many or a loop that stops early"
        )


def _selects(op: Op) -> bool:
    return op.built_in and op.name in ("gather", "getitem", "take_along_axis", "im2col", "max", "min")


# A term or a factor of the chain rule is missing


@mistake
def zero(wrong: WrongGradient) -> Findings:
    if wrong.is_zero and not wrong.is_right(np.zeros(wrong.shape)):
        yield Diagnosis("zero", "it is 0 everywhere, but the result does depend on this input")


@mistake
def lost_branch(wrong: Contribution) -> Findings:
    """A tensor is used several times, and only some of the contributions to its gradient were added."""
    uses, count, answer = wrong.siblings, len(wrong.siblings), wrong.answer
    if count < 2 or wrong is not uses[0]:  # one search covers them all
        return
    parts = np.array([use.effect(use.gradient) for use in uses])
    choices = [*np.eye(count, dtype=bool), *~np.eye(count, dtype=bool)]
    if np.isfinite(parts).all():
        choices.append(
            np.linalg.lstsq(parts.reshape(count, -1).T, (answer.expected - answer.given).ravel())[0] > 0.5
        )
    for chosen in choices:
        lost = list(itertools.compress(uses, chosen))
        if 0 < len(lost) < count and answer.is_given(answer.expected - parts[chosen].sum(0)):
            tensor = "it" if wrong.is_direct else f"on the way here, {answer.names[wrong.edge.input]}"
            places = " and ".join(list(dict.fromkeys(str(use.edge) for use in lost))[:3])
            places += f" ({len(lost)} of those uses)" if len(lost) > 1 else ""
            hint = f"{tensor} is used {count} times, and the gradient that comes back through {places}"
            hint += " is missing. The gradients from all uses add up"
            if len(lost) == 1 and np.array_equal(lost[0].gradient, lost[0].upstream):
                hint += ", and a residual path hands its upstream gradient on unchanged"
            yield Diagnosis("branch", hint, edge=lost[0].edge)


_UPSTREAM = Diagnosis("upstream", "it ignores the upstream gradient, which the chain rule multiplies it by")


@mistake
def wrong_factor(wrong: WrongGradient | WrongEdge) -> Findings:
    """It is a multiple of the right gradient. Where the factor is a count of entries, say of which."""
    if not (factor := wrong.factor()):
        return
    scalars = [upstream.item() for upstream in wrong.upstreams if upstream.size == 1]
    if not is_round(factor) and np.isclose(np.multiply(factor, scalars), 1, rtol=1e-4).any():
        yield _UPSTREAM
    if math.isclose(factor, -1, rel_tol=1e-4):
        yield Diagnosis("sign", "it is the negative of the right gradient")
    shapes = [wrong.shape, *(upstream.shape for upstream in wrong.upstreams)]
    shapes[:2] = sorted(shapes[:2], key=math.prod, reverse=True)  # an op sums over the larger of its two
    hints = (hint for number, hint in _miscounts(shapes) if math.isclose(factor, number, rel_tol=1e-4))
    hint = next(hints, f"it is {factor:.6g} times the right gradient")
    yield Diagnosis("factor", hint, factor=float(f"{factor:.6g}"))


def _miscounts(shapes: list[Shape]) -> Iterator[tuple[float, str]]:
    """The factors that come of dividing by the wrong count."""
    for shape in shapes:
        for axes in _axis_sets(shape):
            n, where = math.prod(shape[axis] for axis in axes), f"{_in_words(axes)} of {shape}"
            yield n, f"it is {n} times the right gradient, like a sum in place of a mean over {where}"
            yield 1 / n, f"it is 1/{n} of the right gradient, like a mean in place of a sum over {where}"
    for shape in shapes:
        for (i, n), (j, m) in itertools.permutations(enumerate(shape), 2):
            like = f"like a division by the size of axis {j} of {shape} in place of that of axis {i}"
            yield n / max(m, 1), f"it is {n}/{m} of the right gradient, {like}"
    if len(shape := shapes[0]) > 2:
        n, m = math.prod(shape[:-1]), shape[-1]
        like = f"like a division by the size of the last axis of {shape} in place of the number of rows"
        yield n / max(m, 1), f"it is {n}/{m} of the right gradient, {like}"


@mistake
def step_too_far(wrong: Answer) -> Findings:
    """It has been passed back through the op that made its tensor, as if it were for that op's input."""
    node = wrong.value
    for at in (at for at, x in enumerate(node.inputs) if x.requires_grad):
        if np.count_nonzero(wrong.given) > 2 and wrong.is_given(Edge.of(node, at).gradient(wrong.expected)):
            name = wrong.names[node]
            hint = (
                f"it goes one step too far: it includes the derivative of the {node.op.name} that made {name}"
            )
            yield Diagnosis(
                "term", f"{hint}, which belongs in the gradient for {wrong.names[node.inputs[at]]}"
            )


@mistake
def ignored_upstream(wrong: WrongEdge) -> Findings:
    if wrong.ignores_upstream:
        yield _UPSTREAM


# The shape, or the order of the entries, is wrong


@mistake
def transposed_before_sum(wrong: RuleCheck) -> Findings:
    """The engine undoes broadcasting for this op, and the rule gave it the right terms in the wrong order."""
    if wrong.edge.node.op.broadcasts and wrong.raw.size > wrong.edge.x.size:
        fixes = _reorderings(wrong.raw, wrong.raw.shape)
        yield from (found for found, fixed in fixes if wrong.is_right(wrong.edge.summed(fixed)))


@mistake
def wrong_shape(wrong: WrongGradient) -> Findings:
    """A sum or a reshape would give it its tensor's shape, and the right entries."""
    given, shape = wrong.given, wrong.shape
    if given.shape == shape:
        return
    symptom = f"it has shape {given.shape} in place of {shape}"
    for axes in [_repeated_axes(shape, given.shape), *_axis_sets(given.shape)]:
        total = given.sum(axes)
        if axes and total.size == math.prod(shape) and wrong.is_right(total.reshape(shape)):
            yield _missing_sum(axes, given.shape, symptom)
    if given.size == math.prod(shape) and wrong.is_right(given.reshape(shape)):
        ones = tuple(axis for axis, size in enumerate(given.shape) if size == 1)
        if ones and given.ndim > len(shape):
            hint = f"{symptom}, with the right entries: sum over the extra axes without keepdims=True"
            yield Diagnosis("broadcast", hint, axes=ones)
        if ones and sorted(given.shape) == sorted(shape):
            yield Diagnosis("transpose", f"{symptom}: it is the transpose of the right gradient")
        hint = f"{symptom}, with the right entries: reshape it, or sum with keepdims=True"
        yield Diagnosis("shape", hint)


@mistake
def transposed_result(wrong: WrongGradient) -> Findings:
    if wrong.given.size == math.prod(wrong.shape):
        yield from (found for found, fixed in _reorderings(wrong.given, wrong.shape) if wrong.is_right(fixed))


def _reorderings(gradient: Array, shape: Shape) -> Iterator[tuple[Diagnosis, Array]]:
    """`gradient`, after each way to undo a stray transpose, or a reshape that stood in for one."""
    for order in _permutations(gradient.ndim):
        found = Diagnosis("transpose", f"its axes are in the wrong order: .transpose{order} makes it right")
        yield found, gradient.transpose(order)
        yield found, gradient.transpose(order).reshape(shape)
    for order in _permutations(len(shape)):
        hint = "it has the right entries in transposed places, as when a reshape stands in for a transpose"
        mixed = gradient.reshape([shape[axis] for axis in order])
        yield Diagnosis("transpose", hint), mixed.transpose(np.argsort(order))


def _permutations(ndim: int) -> list[Shape]:
    """The permutations of the axes, except the identity. Beyond five axes, those of the last five."""
    fixed = tuple(range(max(0, ndim - 5)))
    return [fixed + order for order in itertools.permutations(range(len(fixed), ndim))][1:]


# Several outputs contribute to one entry, and were not added up

_OVERWRITE = Diagnosis(
    "overwrite",
    "an entry that is read more than once keeps one contribution and loses the others. "
    "Add them up, with scatter_add, .at[index].add or np.add.at",
)


@mistake
def overwritten_index(wrong: WrongEdge) -> Findings:
    """An index reads a slice twice. Given a copy for each read, the rule shows what each one adds."""
    edge = wrong.edge
    indices = [at for at, array in enumerate(edge.arrays) if array.dtype.kind in "iu"]
    for at, axis in itertools.product(indices, range(edge.x.ndim)):
        index, arrays = edge.arrays[at].ravel(), list(edge.arrays)
        with suppress(Exception):  # this is no index into that axis
            arrays[edge.position] = edge.x.take(index, axis)
            arrays[at] = np.arange(index.size).reshape(arrays[at].shape)
            reads = replace(edge, arrays=tuple(arrays)).gradient(wrong.upstream)
            yield from _overwritten(wrong, edge.x.shape, axis, index, reads)
    if indices:  # with an index, an overwrite is likelier than the missing sum that comes next
        yield from overwritten_copy(wrong)


@mistake
def one_slice(wrong: WrongEdge) -> Findings:
    """It is right for the first or the last slice of the upstream gradient, as `g[0]` for `g.sum(0)` is."""
    x, shape = wrong.edge.x, wrong.upstream.shape
    matrix = 2 if wrong.edge.node.op is ops.matmul else 0  # its last axes are not broadcast
    repeated = _repeated_axes(x.shape[: x.ndim - matrix], shape[: len(shape) - matrix])
    reaches = []
    if isinstance(wrong, RuleCheck):
        reaches = [(column != 0).reshape(shape) for column in wrong.columns.values()]
    else:  # with no Jacobian to look at, any extra leading axes are taken to be a batch
        repeated += tuple(range(len(shape) - x.ndim))
    for axes, (end, word) in itertools.product(_axis_sets(shape), [(0, "first"), (-1, "last")]):
        # The axes are summed over if an entry that reaches one slice along them reaches all the slices.
        is_summed = reaches and all(np.array_equal(reach.any(axes), reach.all(axes)) for reach in reaches)
        if is_summed or set(axes) <= set(repeated):
            mask = np.zeros(shape, bool)
            mask[tuple(end if axis in axes else slice(None) for axis in range(len(shape)))] = True
            if wrong.is_right_for(wrong.upstream * mask):
                yield _missing_sum(axes, shape, f"it counts only the {word} slice")


@mistake
def overwritten_window(wrong: RuleCheck) -> Findings:
    """The op reads entries twice in some other way, as overlapping windows do. The Jacobian shows where."""
    axes = tuple(range(wrong.upstream.ndim))
    # A contribution is one entry of the output, or all those that one index leads to.
    for kept in filter(None, (_kept(wrong, axes[start:]) for start in range(len(axes), 0, -1))):
        read = np.concatenate([sources for sources, _ in kept.values()])
        copies = np.unique(read).size == read.size
        first, last = (all(one == sources[end] for sources, one in kept.values()) for end in (0, -1))
        diagonal = wrong.given.size == wrong.upstream.size and all(one == at for at, (_, one) in kept.items())
        if copies and first and len({sources.size for sources, _ in kept.values()}) == 1:
            hint = "the op repeats each entry, and only the first copy is counted: their sum is missing"
            yield Diagnosis("broadcast", hint)
        elif copies or ((first or last) and not diagonal):
            yield _OVERWRITE


def _kept(wrong: RuleCheck, summed: Shape) -> dict[int, tuple[Array, int]]:
    """For each entry: which outputs contribute to it, and the one that it kept. Empty unless all kept one."""
    kept = {}
    for entry, column in wrong.columns.items():
        parts = (column.reshape(wrong.upstream.shape) * wrong.upstream).sum(summed).ravel()
        sources, given = np.flatnonzero(np.abs(parts) > 1e-8), wrong.given.flat[entry]
        matches = sources[np.isclose(parts[sources], given, rtol=1e-5, atol=1e-9)]
        if matches.size:
            kept[entry] = sources, int(matches[0])
        elif sources.size or not abs(given) <= 1e-8:
            return {}
    return kept if any(sources.size > 1 for sources, _ in kept.values()) else {}


@mistake
def overwritten_copy(wrong: WrongEdge) -> Findings:
    """The op only copies entries, some of them twice. Numbering the entries shows where each one goes."""
    edge, numbers = wrong.edge, np.arange(1.0, wrong.edge.x.size + 1)
    moved = edge.forward(numbers.reshape(wrong.shape))
    copied = np.isin(moved, numbers)
    if np.array_equal(edge.x.ravel()[moved[copied].astype(int) - 1], edge.out[copied]):
        for used in (copied, copied & (wrong.upstream != 0)):  # a loop may skip the zeros, as in max pooling
            index = moved[used].astype(int) - 1
            yield from _overwritten(wrong, numbers.shape, 0, index, wrong.upstream[used])


def _overwritten(wrong: WrongEdge, shape: Shape, axis: int, index: Array, reads: Array) -> Findings:
    """Adding the `reads` at `index` along an axis is right. Was the first or the last one assigned?"""
    added, first, last = np.zeros((3, *shape))
    np.add.at(added, along(axis, index), reads)
    first[along(axis, index[::-1])], last[along(axis, index)] = np.flip(reads, axis), reads
    if wrong.is_right(added.reshape(wrong.shape)) and any(map(wrong.is_given, (first, last))):
        yield _OVERWRITE


@mistake
def wrong_axis(wrong: WrongEdge) -> Findings:
    """The right gradient is a sum of one term for each output, and these were summed along other axes."""
    edge, x = wrong.edge, wrong.edge.x
    if isinstance(wrong, RuleCheck) and edge.node.op.broadcasts and wrong.raw.size >= edge.out.size:
        return  # the engine does this sum, and not the rule
    terms = wrong.upstream * edge.jvp(np.ones(x.shape))
    sums = {axes: terms.sum(axes, keepdims=True) for axes in _axis_sets(terms.shape)}
    for axes, total in sums.items():
        if total.size == x.size and wrong.is_right(total.reshape(x.shape)):
            for other in (other for other in sums if other != axes and wrong.is_given(sums[other])):
                hint = f"it sums over {_in_words(other)} of {terms.shape} in place of {_in_words(axes)}"
                yield Diagnosis("broadcast", hint, axes=axes)


# The formula is wrong


@mistake
def transposed_operands(wrong: WrongEdge) -> Findings:
    """Transposing some arguments of the rule, or its result, makes the mistake or undoes it."""
    edge = wrong.edge
    arguments = [wrong.upstream, edge.out, *edge.arrays]
    names = ["the upstream gradient", "the output"]
    # One who wrote the rule knows its inputs by the op's names, and one who only called the op by their own.
    has_wrong_rule = isinstance(wrong, RuleCheck)
    for at, value in enumerate(edge.node.inputs):
        known = isinstance(wrong, Contribution) and wrong.answer.names.get(value)
        names.append(known or edge.node.op.signature.input_name(at))
    matrices = [i for i, array in enumerate(arguments) if array.ndim > 1]
    results = []
    for chosen in _subsets(matrices):
        with suppress(Exception):  # most of these shapes cannot be combined
            result = edge.rule(*(a.mT if i in chosen else a for i, a in enumerate(arguments)))
            results.append(([names[i] for i in chosen], result))
            results.append(([names[i] for i in chosen] + ["the result"], result.mT))
    for changed, result in sorted(results, key=lambda pair: len(pair[0])):
        gradient = edge.summed(result)
        if gradient.shape == wrong.shape and (wrong.is_right if has_wrong_rule else wrong.is_given)(gradient):
            if len(changed) > 2 and (changed[0], changed[-1]) == (names[0], "the result"):
                return  # it has rows for columns, which the formula shows better
            hint = f"a transpose of {' and of '.join(changed)} is missing, or is one too many"
            yield Diagnosis("transpose", hint)


@mistake
def untransposed_jacobian(wrong: WrongEdge) -> Findings:
    if wrong.shape == wrong.upstream.shape and wrong.is_given(wrong.edge.jvp(wrong.upstream)):
        hint = "it multiplies by the Jacobian, as the forward does, in place of the Jacobian's transpose"
        yield Diagnosis("transpose", hint)


@mistake
def skipped_op(wrong: WrongEdge) -> Findings:
    if wrong.shape == wrong.upstream.shape and wrong.is_given(wrong.upstream):
        hint = f"it is the upstream gradient unchanged: {wrong.edge.node.op.name}'s own derivative is missing"
        yield Diagnosis("term", hint)


@mistake
def diagonal_only(wrong: RuleCheck) -> Findings:
    if wrong.shape == wrong.upstream.shape and wrong.expected is not None:
        diagonal = np.reshape([column[at] for at, column in wrong.columns.items()], wrong.shape)
        if diagonal.any() and wrong.is_given(diagonal * wrong.upstream):
            yield Diagnosis(
                "diagonal", f"{DIAGONAL}. Each input acts on several outputs, whose effects add up"
            )


@mistake
def another_derivative(wrong: WrongEdge) -> Findings:
    """An elementwise function is given the rule of another, or is itself applied to the gradient."""
    edge, op = wrong.edge, wrong.edge.node.op
    if len(edge.arrays) > 1 or edge.out.shape != edge.x.shape or edge.x.size < 3:
        return
    moved = edge.forward(edge.x + np.eye(1, edge.x.size).reshape(edge.x.shape))
    if np.any((moved != edge.out).flat[1:]):  # one input acts on other outputs
        return
    g, out, x = map(Value._wrap, (wrong.upstream, edge.out, edge.x))
    for other in (ops.sigmoid, ops.tanh):
        if other.name != op.name and any(
            wrong.is_given(other.rules["x"](g, y, x)._array) for y in (out, other(x))
        ):
            yield Diagnosis(
                "operator", f"it has the derivative of {other.name} in place of that of {op.name}"
            )
    for name, slope in [("tan", np.cos(edge.x) ** -2), ("arctan", 1 / (1 + edge.x**2))]:
        if name != op.name and wrong.is_given(wrong.upstream * slope):
            yield Diagnosis("operator", f"it has the derivative of {name} in place of that of {op.name}")
    if wrong.is_given(edge.forward(wrong.upstream)):
        yield Diagnosis("operator", f"it applies {op.name} to the upstream gradient, and not its derivative")


@mistake
def averaged_repeats(wrong: Contribution) -> Findings:
    """The rule of an op that only copies, applied to ones, counts how often each entry was read."""
    counts = wrong.edge.gradient(np.ones(wrong.upstream.shape))
    if _selects(wrong.edge.node.op) and wrong.is_given(wrong.gradient / np.maximum(counts, 1)):
        hint = "an entry that is read more than once gets the mean of its contributions in place of their sum"
        yield Diagnosis("operator", hint)


@mistake
def skipped_slices(wrong: Contribution) -> Findings:
    """Some slices of the upstream gradient are left out, as by a loop that stops early."""
    shape, answer = wrong.upstream.shape, wrong.answer
    if shape == wrong.shape or answer.given.shape != answer.shape or not answer.is_finite:
        return
    for axis in (axis for axis, size in enumerate(shape) if 1 < size <= 16):
        index: Array = np.indices(shape, sparse=True)[axis]
        slices = (wrong.edge.gradient(wrong.upstream * (index == i)) for i in range(shape[axis]))
        parts = np.array([wrong.effect(part).ravel() for part in slices])
        if np.isfinite(parts).all():
            lost = np.flatnonzero(np.linalg.lstsq(parts.T, (answer.expected - answer.given).ravel())[0] > 0.5)
            if wrong.is_right_for(wrong.upstream * ~np.isin(index, lost)):
                where = f"{lost.tolist()} along axis {axis} of the upstream gradient {shape}"
                yield Diagnosis("index", f"it leaves out {where}: check the range of a loop or a slice")


def _missing_sum(axes: Shape, shape: Shape, symptom: str) -> Diagnosis:
    hint = f"{symptom}: the sum over {_in_words(axes)} of {shape} is missing"
    return Diagnosis("broadcast", hint, axes=axes)


def _repeated_axes(shape: Shape, target: Shape) -> Shape:
    """Those of `broadcast_axes` that repeat entries. None, if `shape` does not broadcast to `target`."""
    axes = broadcast_axes(shape, target) if broadcasts_to(shape, target) else ()
    return tuple(axis for axis in axes if target[axis] != 1)


def _axis_sets(shape: Shape) -> Iterator[Shape]:
    return _subsets([axis for axis, size in enumerate(shape) if size > 1])


def _subsets(numbers: list[int]) -> Iterator[Shape]:
    """Every choice among the first six numbers, the small choices first."""
    for count in range(1, 7):
        yield from itertools.combinations(numbers[:6], count)


def _in_words(axes: Shape) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
