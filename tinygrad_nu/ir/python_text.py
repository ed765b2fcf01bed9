"""How names, numbers and expressions are written in generated Python. Users' text never becomes code."""

from __future__ import annotations

import builtins
import keyword
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..ops.subscripts import join
from ..support.dtypes import Array


class Names:
    """Hands out Python identifiers that resemble the names asked for, each one once.

    >>> names = Names()
    >>> names.fresh("blocks.0.weight"), names.fresh("h"), names.fresh("h"), names.fresh("np")
    ('blocks_0_weight', 'h', 'h_2', 'np_2')
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(["np", *keyword.kwlist, *dir(builtins), *taken], 1)

    def fresh(self, wanted: str) -> str:
        name = stem = self._stem(wanted)
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._uses[name] = 1
        return name

    def _stem(self, wanted: str) -> str:
        text = unicodedata.normalize("NFKC", wanted[:80])  # as Python does to identifiers
        words = "".join(c if f"a{c}".isidentifier() and c != "_" else " " for c in text).split()
        stem = "_".join(words)
        return stem if stem.isidentifier() else f"v{stem}"


def comment(text: object) -> str:
    """`text` on one line, with line breaks and other invisible characters as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def literal(thing: Any) -> str:
    """An expression that rebuilds plain data, such as an op's option, given only `np`."""
    if isinstance(thing, Code):
        return thing.text
    if isinstance(thing, np.ndarray) and thing.dtype.kind in "fiub":
        if not thing.size:
            return f"np.zeros({thing.shape}, {literal(thing.dtype)})"
        return f"np.array({_entries(thing)}, {literal(thing.dtype)})"
    if isinstance(thing, np.generic) and thing.dtype.kind in "fiub":
        return f"{literal(thing.dtype)}({_entries(thing)})"
    if isinstance(thing, np.dtype) or (isinstance(thing, type) and np.dtype(thing).kind in "fiub"):
        return f"np.{np.dtype(thing).name}"
    if type(thing) is float and not math.isfinite(thing):
        return repr(thing).replace("inf", "np.inf").replace("nan", "np.nan")
    if thing is None or type(thing) in (bool, int, float, str, bytes):
        return repr(thing)
    if thing is ...:
        return "..."
    if isinstance(thing, slice):
        return f"slice{literal((thing.start, thing.stop, thing.step))}"
    if isinstance(thing, tuple):
        return f"({', '.join(map(literal, thing))}{',' * (len(thing) == 1)})"
    if isinstance(thing, list):
        return f"[{', '.join(map(literal, thing))}]"
    if isinstance(thing, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in thing.items())}}}"
    raise TypeError(f"a {type(thing).__name__} cannot be written as source: use numbers, strings or arrays")


def _entries(array: Any) -> str:
    """Nested lists of the shortest numbers that read back exactly in the array's dtype."""
    if array.ndim:
        return f"[{', '.join(map(_entries, array))}]"
    return literal(float(str(array[()])) if array.dtype.kind == "f" else array.item())


class Precedence(IntEnum):
    """How tightly an expression holds together, as in Python's grammar."""

    COMPARISON, OR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(8)


class Code(NamedTuple):
    """An expression. `Code("x")` is a name, or anything else that never needs brackets."""

    text: str
    precedence: Precedence = Precedence.ATOM

    def at(self, precedence: int) -> str:
        """The text, in brackets if it holds together less tightly than `precedence`."""
        return self.text if self.precedence >= precedence else f"({self.text})"

    def then(self, suffix: str) -> Code:
        return Code(self.at(Precedence.ATOM) + suffix)

    def __str__(self) -> str:
        return self.text


def number(array: Array) -> Code:
    """A 0-d array as a bare Python number, which takes the dtype of the arrays beside it."""
    text = _entries(array)
    text = text if text == "-0.0" else text.removesuffix(".0")
    return Code(text, Precedence.UNARY if text.startswith("-") else Precedence.ATOM)


def invoke(function: str, operands: Iterable[object], options: Mapping[str, str]) -> Code:
    """`function(a, b, axis=0)`, from operands and options that are already text."""
    keywords = [f"{k}={v}" if k.isidentifier() else f"**{{{k!r}: {v}}}" for k, v in options.items()]
    return Code(f"{function}({', '.join([*map(str, operands), *keywords])})")


def subscript(key: tuple[Any, ...], arrays: Sequence[Code]) -> str:
    """`[1:, ids]`, from an indexing op's `key` and its index arrays."""

    def part(item: Any) -> str:
        if isinstance(item, slice):
            ends = ["" if end is None else str(end) for end in (item.start, item.stop, item.step)]
            return ":".join(ends if ends[2] else ends[:2])
        return literal(item)

    return f"[{', '.join(map(part, join(key, tuple(arrays)))) or '()'}]"
