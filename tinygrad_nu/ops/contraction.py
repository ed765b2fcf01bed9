"""`dot`, `einsum` and other products, defined by the transposes, sums and products that they abbreviate."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..support.dtypes import float_dtype
from ..support.errors import mistake
from ..value import Value, as_value
from .composition import composite
from .core import broadcast_to, multiply
from .rearranging import moveaxis, roll


def dot(a: Any, b: Any) -> Value:
    """NumPy's dot: a sum over the last axis of a and the second-to-last of b."""
    left, right = as_value(a), as_value(b)
    if left.ndim == 0 or right.ndim == 0:
        return multiply(a, b)
    if right.ndim <= 2 or left.ndim == 1:
        return left @ right
    return (left.reshape(*left.shape[:-1], *[1] * (right.ndim - 1), left.shape[-1]) @ right)[..., 0, :]


def outer(a: Any, b: Any) -> Value:
    """Every entry of a times every entry of b, as a matrix."""
    return as_value(a).reshape(-1, 1) * as_value(b).reshape(1, -1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    """Sum the products over the last `axes` axes of a and the first of b, or over a pair of lists of axes."""
    left, right = as_value(a), as_value(b)
    pair = axes if isinstance(axes, Sequence | np.ndarray) else (range(-axes, 0), range(axes))
    ours, theirs = (
        normalize_axis_tuple(summed, x.ndim) for summed, x in zip(pair, (left, right), strict=True)
    )
    sizes, others = [left.shape[i] for i in ours], [right.shape[i] for i in theirs]
    if sizes != others:
        raise mistake(f"tensordot(a {left.shape}, b {right.shape}): the summed sizes {sizes} != {others}")
    n, depth = len(sizes), math.prod(sizes)
    left, right = moveaxis(left, ours, range(-n, 0)), moveaxis(right, theirs, range(n))
    rows, columns = left.shape[: left.ndim - n], right.shape[n:]
    product = left.reshape(math.prod(rows), depth) @ right.reshape(depth, math.prod(columns))
    return product.reshape(rows + columns)


def inner(a: Any, b: Any) -> Value:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else multiply(a, b)


def vdot(a: Any, b: Any) -> Value:
    return as_value(a).ravel() @ as_value(b).ravel()


def vecdot(a: Any, b: Any, *, axis: int = -1) -> Value:
    return (moveaxis(a, axis, -1)[..., None, :] @ moveaxis(b, axis, -1)[..., None])[..., 0, 0]


def kron(a: Any, b: Any) -> Value:
    """A copy of b for each entry of a, scaled by it."""
    left, right = as_value(a), as_value(b)
    pairs = list(
        zip((1,) * (right.ndim - left.ndim) + left.shape, (1,) * (left.ndim - right.ndim) + right.shape)
    )
    left = left.reshape([n for size, _ in pairs for n in (size, 1)])
    right = right.reshape([n for _, size in pairs for n in (1, size)])
    return (left * right).reshape([m * n for m, n in pairs])


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Value:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if u.shape[-1] == v.shape[-1] == 2:
        return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]
    if not u.shape[-1] == v.shape[-1] == 3:
        raise mistake(f"cross(a {np.shape(a)}, b {np.shape(b)}): both vectors need 3 entries, or both 2")
    return moveaxis(roll(u, -1, -1) * roll(v, 1, -1) - roll(u, 1, -1) * roll(v, -1, -1), -1, axisc)


@composite
def _einsum(*operands: Value, subscripts: str) -> Value:
    inputs, output = subscripts.split("->")
    terms = inputs.split(",")
    dtype = float_dtype(operands) or np.result_type(*(x.dtype for x in operands))
    sizes = {c: n for term, x in zip(terms, operands) for c, n in zip(term, x.shape) if n != 1}
    result, letters = None, ""
    for done, (x, term) in enumerate(zip(operands, terms), start=1):
        x, term = _diagonals(x.astype(dtype), term)
        if x.shape != (full := tuple(sizes.get(c, 1) for c in term)):
            x = broadcast_to(x, shape=full)
        later = output + "".join(terms[done:])
        x, term = _keep(x, term, later + letters)
        result, letters = (x, term) if result is None else _multiply(result, letters, x, term, later)
    assert result is not None
    return result.transpose([letters.index(c) for c in output]).astype(dtype)


def _diagonals(x: Value, term: str) -> tuple[Value, str]:
    """A letter that stands twice in one term takes the diagonal."""
    unique = "".join(dict.fromkeys(term))
    if unique == term:
        return x, term
    grids = np.ix_(*(np.arange(x.shape[term.index(c)]) for c in unique))
    return x[tuple(grids[unique.index(c)] for c in term)], unique


def _keep(x: Value, term: str, wanted: str) -> tuple[Value, str]:
    """Sum over the letters that nothing else uses."""
    axes = tuple(axis for axis, c in enumerate(term) if c not in wanted)
    return x.sum(axes) if axes else x, "".join(c for c in term if c in wanted)


def _multiply(a: Value, left: str, b: Value, right: str, later: str) -> tuple[Value, str]:
    """Two terms as one batched product: (batch, rows, inner) @ (batch, inner, columns)."""
    sizes = dict(zip(left + right, a.shape + b.shape))
    batch = [c for c in left if c in right and c in later]
    inner = [c for c in left if c in right and c not in later]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def grouped(x: Value, term: str, *groups: list[str]) -> Value:
        x = x.transpose([term.index(c) for group in groups for c in group])
        return x.reshape([math.prod(sizes[c] for c in group) for group in groups])

    product = grouped(a, left, batch, rows, inner) @ grouped(b, right, batch, inner, columns)
    letters = "".join(batch + rows + columns)
    return product.reshape([sizes[c] for c in letters]), letters


def einsum(subscripts: Any, *operands: Any, optimize: Any = None) -> Value:
    """Einstein summation, as in NumPy: `einsum("bij,bjk->bik", a, b)`. `optimize` is accepted and ignored."""
    if not isinstance(subscripts, str):  # einsum(a, [0, 1], b, [1, 2], [0, 2])
        given = (subscripts, *operands)
        output = f"->{_letters(given[-1])}" if len(given) % 2 else ""
        subscripts, operands = ",".join(map(_letters, given[1::2])) + output, given[:-1:2]
    values = [as_value(x) for x in operands]
    return _einsum(*values, subscripts=_explicit(subscripts.replace(" ", ""), values))


def _letters(numbers: Sequence[Any]) -> str:
    return "".join("..." if n is ... else sorted(string.ascii_letters)[n] for n in numbers)


def _explicit(subscripts: str, operands: Sequence[Value]) -> str:
    """The same subscripts with an explicit output, and letters in place of `...`."""
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise mistake(f"einsum {subscripts!r} names {len(terms)} operands, but was given {len(operands)}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    hidden = [max(x.ndim - len(term) + 3, 0) if "..." in term else 0 for term, x in zip(terms, operands)]
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(hidden)]
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden)]
    call = f"einsum({subscripts!r}, {', '.join(str(x.shape) for x in operands)})"
    sizes: dict[str, int] = {}
    for term, x in zip(terms, operands):
        if len(term) != x.ndim:
            raise mistake(f"{call}: {term} names {len(term)} axes, but its operand has {x.ndim}")
        for letter, size in zip(term, x.shape):
            if size != 1 and sizes.setdefault(letter, size) != size:
                raise mistake(f"{call}: {'...' if letter in spare else letter} is {sizes[letter]} != {size}")
    return f"{','.join(terms)}->{output.replace('...', spare)}"
