"""The usual mistakes in a backward pass: the forms that each can take, and the words for it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..ops.axes import broadcasts_to
from ..support.dtypes import Array, Shape
from .edges import Use
from .report import Diagnosis

ZERO = Diagnosis("zero", "it is 0 everywhere, but the result does depend on this input")
SIGN = Diagnosis("sign", "it is the negative of the right gradient")
UPSTREAM = Diagnosis("upstream", "it ignores the upstream gradient, which the chain rule multiplies it by")
OVERWRITE = Diagnosis(
    "overwrite",
    "an entry that is read more than once keeps one contribution and loses the others. "
    "Add them up, with scatter_add, .at[index].add or np.add.at",
)
UNKNOWN = Diagnosis("unknown", "it matches none of the usual mistakes")


def scaled(factor: float, shapes: Sequence[Shape]) -> Diagnosis:
    """A gradient that is `factor` times the right one. Where that is a count of entries, say of which."""
    if math.isclose(factor, -1, rel_tol=1e-4):
        return SIGN
    hints = (hint for number, hint in _miscounts(shapes) if math.isclose(factor, number, rel_tol=1e-4))
    hint = next(hints, f"it is {factor:.6g} times the right gradient")
    return Diagnosis("factor", hint, factor=float(f"{factor:.6g}"))


def _miscounts(shapes: Sequence[Shape]) -> Iterator[tuple[float, str]]:
    """The factors that come of dividing by the wrong count."""
    for shape in shapes:
        for axes in axis_sets(shape):
            n, where = math.prod(shape[axis] for axis in axes), f"{in_words(axes)} of {shape}"
            yield n, f"it is {n} times the right gradient, like a sum in place of a mean over {where}"
            yield 1 / n, f"it is 1/{n} of the right gradient, like a mean in place of a sum over {where}"
    for shape in shapes:
        for (i, n), (j, m) in itertools.permutations(enumerate(shape), 2):
            like = f"like a division by the size of axis {j} of {shape} in place of that of axis {i}"
            yield n / max(m, 1), f"it is {n}/{m} of the right gradient, {like}"


def axis_sets(shape: Shape) -> Iterator[Shape]:
    """Every choice among the axes longer than 1, the small choices first."""
    long = [axis for axis, size in enumerate(shape) if size > 1][:6]
    for count in range(1, len(long) + 1):
        yield from itertools.combinations(long, count)


def in_words(axes: Shape) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"


def missing_sum(axes: Shape, shape: Shape, symptom: str) -> Diagnosis:
    return Diagnosis(
        "broadcast", f"{symptom}: the sum over {in_words(axes)} of {shape} is missing", axes=axes
    )


def broadcast_axes(shape: Shape, target: Shape) -> Shape:
    """The axes of `target` along which broadcasting repeats a tensor of this shape, if it can."""
    if not broadcasts_to(shape, target):
        return ()
    padded = (1,) * (len(target) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(target) if size != padded[axis])


def single_slices(shape: Shape) -> Iterator[tuple[Diagnosis, Array]]:
    """Masks that keep the first or the last slice of an upstream gradient, as `g[0]` for `g.sum(0)` does."""
    for axes, (end, word) in itertools.product(axis_sets(shape), [(0, "first"), (-1, "last")]):
        mask = np.zeros(shape, bool)
        mask[tuple(end if axis in axes else slice(None) for axis in range(len(shape)))] = True
        yield missing_sum(axes, shape, f"it counts only the {word} slice"), mask


def misshapen(gradient: Array, shape: Shape, fits: Callable[[Array], bool]) -> Diagnosis | None:
    """Why a gradient does not have its input's shape, where a sum would make it right."""
    symptom = f"it has shape {gradient.shape} in place of {shape}"
    for axes in [broadcast_axes(shape, gradient.shape), *axis_sets(gradient.shape)]:
        total = gradient.sum(axes)
        if axes and total.size == math.prod(shape) and fits(total.reshape(shape)):
            return missing_sum(axes, gradient.shape, symptom)
    if gradient.size == math.prod(shape) and fits(gradient.reshape(shape)):
        ones = tuple(axis for axis, size in enumerate(gradient.shape) if size == 1)
        if ones and gradient.ndim > len(shape):
            return missing_sum(ones, gradient.shape, symptom)
        if ones and sorted(gradient.shape) == sorted(shape):
            return Diagnosis("transpose", f"{symptom}: it is the transpose of the right gradient")
        return Diagnosis(
            "unknown", f"{symptom}, with the right entries: reshape it, or sum with keepdims=True"
        )
    return None


def reorderings(gradient: Array, shape: Shape) -> Iterator[tuple[Diagnosis, Array]]:
    """`gradient`, after each way to undo a stray transpose, or a reshape that stood in for one."""
    if gradient.size != math.prod(shape):
        return
    for order in _orders(gradient.ndim):
        hint = f"its axes are in the wrong order: .transpose{order} makes it right"
        yield Diagnosis("transpose", hint), gradient.transpose(order)
        yield Diagnosis("transpose", hint), gradient.transpose(order).reshape(shape)
    for order in _orders(len(shape)):
        hint = "it has the right entries in transposed places, as when a reshape stands in for a transpose"
        mixed = gradient.reshape([shape[axis] for axis in order])
        yield Diagnosis("transpose", hint), mixed.transpose(np.argsort(order))


def _orders(ndim: int) -> list[Shape]:
    """The permutations of the axes, except the identity. Beyond five axes, those of the last five."""
    fixed = tuple(range(max(0, ndim - 5)))
    return [fixed + order for order in itertools.permutations(range(len(fixed), ndim))][1:]


def with_transposes(use: Use, upstream: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """What the rule returns when some of its matrices, or its result, are transposed; and which those are."""
    signature = use.node.op.signature
    names = ["the upstream gradient", "the output", *map(signature.input_name, range(len(use.arrays)))]
    arguments = [upstream, use.out, *use.arrays]
    matrices = [i for i, array in enumerate(arguments) if array.ndim > 1][:6]
    for count in range(1, len(matrices) + 1):
        for chosen in itertools.combinations(matrices, count):
            try:
                result = use.rule(*(a.mT if i in chosen else a for i, a in enumerate(arguments)))
            except Exception:  # most of these shapes cannot be combined
                continue
            yield tuple(names[i] for i in chosen), use.summed(result)
            if result.ndim > 1:
                yield (*(names[i] for i in chosen), "the result"), use.summed(result.mT)


def misplaced(names: tuple[str, ...], use: Use, own_sum: bool) -> Diagnosis:
    """Words for one of `with_transposes`. One's own sum of a transposed gradient is over the wrong axis."""
    axes = broadcast_axes(use.x.shape, use.out.shape)
    if len(names) > 2 and (names[0], names[-1]) == ("the upstream gradient", "the result"):
        return Diagnosis("unknown", "it does along the rows what belongs along the columns, or the reverse")
    if own_sum and axes and names[0] == "the upstream gradient":
        return missing_sum(axes, use.out.shape, "it sums over the wrong axis")
    return Diagnosis("transpose", f"a transpose of {' and of '.join(names)} is missing, or is one too many")
