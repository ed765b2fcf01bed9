"""How names, options and built-in ops are written in generated NumPy. Users' text never becomes code."""

from __future__ import annotations

import builtins
import keyword
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..operation import Op
from ..ops.subscripts import join
from ..support.dtypes import Array, float_dtype
from ..value import Value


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
        return tuple_of([literal(item) for item in thing])
    if isinstance(thing, list):
        return f"[{', '.join(map(literal, thing))}]"
    if isinstance(thing, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in thing.items())}}}"
    raise TypeError(f"a {type(thing).__name__} cannot be written as source: use numbers, strings or arrays")


def tuple_of(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _entries(array: Any) -> str:
    """Nested lists of the shortest numbers that read back exactly in the array's dtype."""
    if array.ndim:
        return f"[{', '.join(map(_entries, array))}]"
    return literal(float(str(array[()])) if array.dtype.kind == "f" else array.item())


class Rank(IntEnum):
    """How tightly an expression holds together, as in Python's grammar."""

    COMPARISON, OR, AND, SUM, PRODUCT, UNARY, POWER, ATOM = range(8)


class Code(NamedTuple):
    """An expression. `Code("x")` is a name, or anything else that never needs brackets."""

    text: str
    rank: Rank = Rank.ATOM

    def at(self, rank: int) -> str:
        """The text, in brackets if it holds together less tightly than `rank`."""
        return self.text if self.rank >= rank else f"({self.text})"

    def then(self, suffix: str) -> Code:
        return Code(self.at(Rank.ATOM) + suffix)

    def __str__(self) -> str:
        return self.text


def number(array: Array) -> Code:
    """A 0-d array as a bare Python number, which takes the dtype of the arrays beside it."""
    text = _entries(array)
    text = text if text == "-0.0" else text.removesuffix(".0")
    return Code(text, Rank.UNARY if text.startswith("-") else Rank.ATOM)


def invoke(function: str, operands: Iterable[object], options: Mapping[str, str]) -> Code:
    """`function(a, b, axis=0)`, from operands and options that are already spelled."""
    keywords = [f"{k}={v}" if k.isidentifier() else f"**{{{k!r}: {v}}}" for k, v in options.items()]
    return Code(f"{function}({', '.join([*map(str, operands), *keywords])})")


def chosen(op: Op, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from the op's defaults, with `axis=(0,)` as `axis=0`."""
    defaults = op.signature.option_defaults
    return {
        name: option[0] if name == "axis" and op.built_in and np.shape(option) == (1,) else option
        for name, option in options.items()
        if name not in defaults or repr(option) != repr(defaults[name])
    }


def subscript(key: tuple[Any, ...], arrays: Sequence[Code]) -> str:
    """`[1:, ids]`, from an indexing op's `key` and its index arrays."""

    def part(item: Any) -> str:
        if isinstance(item, slice):
            ends = ["" if end is None else str(end) for end in (item.start, item.stop, item.step)]
            return ":".join(ends if ends[2] else ends[:2])
        return item.text if isinstance(item, Code) else literal(item)

    return f"[{', '.join(map(part, join(key, tuple(arrays)))) or '()'}]"


def promoted(op: Op, operands: Sequence[Code], inputs: Sequence[Value | Array]) -> list[Code]:
    """The operands with the casts that the engine makes before `op`, and that NumPy would not."""
    promotes = op.broadcasts or (op.built_in and op.name in ("concatenate", "stack", "einsum"))
    dtype = float_dtype(inputs) if promotes else None
    return [
        code if dtype is None or x.dtype in (dtype, bool) else code.then(f".astype({literal(dtype)})")
        for code, x in zip(operands, inputs)
    ]


INFIX = {
    "add": ("+", Rank.SUM), "subtract": ("-", Rank.SUM),
    "multiply": ("*", Rank.PRODUCT), "divide": ("/", Rank.PRODUCT), "matmul": ("@", Rank.PRODUCT),
    "floor_divide": ("//", Rank.PRODUCT), "remainder": ("%", Rank.PRODUCT),
    "logical_and": ("&", Rank.AND), "logical_or": ("|", Rank.OR),
    "equal": ("==", Rank.COMPARISON), "not_equal": ("!=", Rank.COMPARISON),
    "less": ("<", Rank.COMPARISON), "less_equal": ("<=", Rank.COMPARISON),
    "greater": (">", Rank.COMPARISON), "greater_equal": (">=", Rank.COMPARISON),
}  # fmt: skip

# NumPy has a function of the same name, options and defaults.
_SAME_IN_NUMPY = {
    "abs", "cos", "exp", "expm1", "floor", "log", "log1p", "sign", "sin", "sqrt", "square", "tanh",
    "maximum", "minimum", "clip", "where", "squeeze", "expand_dims", "flip",
    "sum", "mean", "var", "std", "prod", "max", "min", "argmax", "argmin", "cumsum",
}  # fmt: skip

# These are spelled alike in NumPy and on a `Value`.
_OPERATORS: dict[str, Callable[..., Code]] = {
    "identity": lambda x: x,
    "negative": lambda x: Code(f"-{x.at(Rank.POWER)}", Rank.UNARY),
    "logical_not": lambda x: Code(f"~{x.at(Rank.POWER)}", Rank.UNARY),
    "power": lambda a, b: Code(f"{a.at(Rank.ATOM)}**{b.at(Rank.UNARY)}", Rank.POWER),
    "astype": lambda x, dtype: x.then(f".astype({literal(np.dtype(dtype))})"),
    "reshape": lambda x, shape: x.then(f".reshape({_sizes(shape)})"),
    "transpose": lambda x, axes: x.then(".T" if axes is None else f".transpose({_sizes(axes)})"),
    "swapaxes": lambda x, axis1, axis2: x.then(f".swapaxes({axis1:d}, {axis2:d})"),
    "getitem": lambda x, *arrays, key: x.then(subscript(key, arrays)),
}

_FUNCTIONS: dict[str, Callable[..., str]] = {
    "relu": lambda x: f"np.maximum({x}, 0)",
    "broadcast_to": lambda x, shape: f"np.broadcast_to({x}, {literal(shape)})",
    "gather": lambda x, index, axis: f"np.take({x}, {index}, axis={axis:d})",
    "take_along_axis": lambda x, indices, axis: f"np.take_along_axis({x}, {indices}, axis={axis:d})",
    "concatenate": lambda *parts, axis: f"np.concatenate([{', '.join(map(str, parts))}], axis={axis:d})",
    "stack": lambda *parts, axis: f"np.stack([{', '.join(map(str, parts))}], axis={axis:d})",
    "pad": lambda x, widths, fill: f"np.pad({x}, {literal(widths or 0)}, constant_values={literal(fill)})",
    "einsum": lambda *terms, subscripts: f"np.einsum({subscripts!r}, {', '.join(map(str, terms))})",
}


def _sizes(sizes: Any) -> str:
    return ", ".join(f"{size:d}" for size in np.ravel(sizes)) or "()"


def infix(name: str, a: Code, b: Code) -> Code:
    """`a + b` and its kin, with the brackets that keep the order of evaluation."""
    symbol, rank = INFIX[name]
    left = a.at(rank + (rank == Rank.COMPARISON))  # comparisons would chain
    return Code(f"{left} {symbol} {b.at(rank + 1)}", rank)


def as_operator(
    op: Op, operands: Sequence[Code], inputs: Sequence[Value | Array], options: Mapping[str, Any]
) -> Code | None:
    """The call as an operator, method or subscript, or `None` if the op is not written that way."""
    if not op.built_in:
        return None
    if op.name in INFIX:
        return infix(op.name, *operands)
    if op.name == "swapaxes" and {options["axis1"], options["axis2"]} == {-1, -2}:
        return operands[0].then(".T" if inputs[0].ndim == 2 else ".mT")
    return _OPERATORS[op.name](*operands, **options) if op.name in _OPERATORS else None


def in_numpy(
    op: Op, operands: Sequence[Code], inputs: Sequence[Value | Array], options: Mapping[str, Any]
) -> Code | None:
    """The call as one NumPy expression, or `None` for softmax, a custom op or another that NumPy lacks.

    Only the dtypes and ranks of `inputs` are read. The expression does not repeat the op's checks on values.
    """
    if not op.built_in:
        return None
    operands = promoted(op, operands, inputs)
    if op.name in ("detach", "to_device"):
        return operands[0]
    if op.name in _SAME_IN_NUMPY:
        return invoke(f"np.{op.name}", operands, {k: literal(v) for k, v in chosen(op, options).items()})
    if op.name in _FUNCTIONS:
        return Code(_FUNCTIONS[op.name](*operands, **options))
    return as_operator(op, operands, inputs, options)
