"""`dot`, `outer` and `einsum`, defined by the transposes, sums and products that they abbreviate."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..support.dtypes import float_dtype
from ..support.errors import mistake
from ..value import Value, as_value
from .composition import composite
from .core import broadcast_to, multiply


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


def einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Value:
    """Einstein summation, as in NumPy: `einsum("bij,bjk->bik", a, b)`. `optimize` is accepted and ignored."""
    values = [as_value(x) for x in operands]
    return _einsum(*values, subscripts=_explicit(subscripts.replace(" ", ""), values))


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
