"""The elementwise functions of the C target, one row each. An op with no row is called through NumPy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..loops.expressions import Function
from ..loops.views import BOOL, DType
from .syntax import c_type

_LIBRARY_CYCLES = 400  # a call to math.h takes one entry at a time


class Row(NamedTuple):
    """`code` is the name of a function in math.h or prelude.h, or an expression in {a}, {b} and {c}.

    Where the expression depends on the result's dtype, `code` is a function that returns it.
    """

    code: str | Callable[[DType], str]
    cycles: int | None = None  # for a vector of entries; by default 1, or that of a call to math.h
    polynomial: bool = False  # prelude.h has `<code>_float`, which vectorises

    @property
    def is_library(self) -> bool:
        return isinstance(self.code, str) and self.code.isidentifier()

    def described(self) -> Function:
        cycles = self.cycles or (_LIBRARY_CYCLES if self.is_library else 1)
        return Function(cycles, floats_only=self.is_library, polynomial=self.polynomial)


def _call(name: str, dtype: DType, operands: str = "{a}") -> str:
    return f"{name}{'f' * (c_type(dtype) == 'float')}({operands})"


def _wrapping(code: str) -> Callable[[DType], str]:
    """Integers wrap around in NumPy. In C only unsigned ones do, so the arithmetic is done in those."""

    def for_dtype(dtype: DType) -> str:
        if dtype.kind not in "iu":
            return code
        unsigned = f"(uint{max(32, 8 * dtype.itemsize)}_t)"
        return f"({c_type(dtype)})({code.replace('{', unsigned + '{')})"

    return for_dtype


def _abs(dtype: DType) -> str:
    if dtype.kind == "i":
        return "{a} < 0 ? " + _wrapping("-{a}")(dtype) + " : {a}"
    return _call("fabs", dtype) if dtype.kind == "f" else "{a}"


def _floored(name: str, unsigned: str) -> Row:
    """Python's // or %. As in NumPy, an integer that is divided by 0 gives 0."""

    def for_dtype(dtype: DType) -> str:
        if dtype.kind == "u":
            return "{b} ? " + unsigned + " : 0"
        return f"{name}_{c_type(dtype) if dtype.kind == 'f' else 'whole'}" + "({a}, {b})"

    return Row(for_dtype, cycles=_LIBRARY_CYCLES)


def _select(dtype: DType, condition: str = "{a}", first: str = "{b}", second: str = "{c}") -> str:
    if dtype.kind == "f":
        return f"choose_{c_type(dtype)}({condition}, {first}, {second})"
    return f"{condition} ? {first} : {second}"


def _extreme(dtype: DType, a_wins: str) -> str:
    """A NaN on either side wins."""
    return _select(dtype, "(" + a_wins + ") | ({a} != {a})" if dtype.kind == "f" else a_wins, "{a}", "{b}")


def _sign(dtype: DType) -> str:
    sign = "({a} > 0) - ({a} < 0)"
    return _select(dtype, "{a} != {a}", "{a}", sign) if dtype.kind == "f" else sign


# An op's name, and its `Row` or just the row's code.
ELEMENTWISE: dict[str, Row | str | Callable[[DType], str]] = {
    "add": lambda dtype: "{a} + {b} != 0" if dtype == BOOL else _wrapping("{a} + {b}")(dtype),
    "subtract": _wrapping("{a} - {b}"),
    "multiply": _wrapping("{a} * {b}"),
    "divide": Row("{a} / {b}", cycles=10),
    "floor_divide": _floored("quotient", "{a} / {b}"),
    "remainder": _floored("modulo", "{a} % {b}"),
    "negative": _wrapping("-{a}"),
    "square": _wrapping("{a} * {a}"),
    "power": "pow",
    "sqrt": Row("sqrt", cycles=15),
    "exp": Row("exp", cycles=15, polynomial=True),
    "expm1": "expm1",
    "log": Row("log", cycles=25, polynomial=True),
    "log1p": Row("log1p", cycles=40, polynomial=True),
    "sin": "sin",
    "cos": "cos",
    "tanh": Row("tanh", cycles=35, polynomial=True),
    **{
        name: name
        for name in ("tan", "sinh", "cosh", "hypot", "exp2", "log2", "log10", "cbrt", "erf", "erfc")
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: Row(name, cycles=1) for name in ("ceil", "trunc", "rint")},
    "gamma": "tgamma",
    "abs": _abs,
    "gammaln": Row("log_gamma", cycles=120, polynomial=True),
    "digamma": Row("digamma", cycles=120, polynomial=True),
    "floor": lambda dtype: _call("floor", dtype) if dtype.kind == "f" else "{a}",
    "sign": _sign,
    "maximum": lambda dtype: _extreme(dtype, "{a} > {b}"),
    "minimum": lambda dtype: _extreme(dtype, "{a} < {b}"),
    "equal": "{a} == {b}",
    "not_equal": "{a} != {b}",
    "less": "{a} < {b}",
    "less_equal": "{a} <= {b}",
    "greater": "{a} > {b}",
    "greater_equal": "{a} >= {b}",
    "logical_and": "{a} & {b}",
    "logical_or": "{a} | {b}",
    "logical_not": "{a} ^ 1",
    "where": _select,
    "cast": lambda dtype: "{a} != 0" if dtype == BOOL else f"({c_type(dtype)})" + "{a}",
    "uniform": Row("uniform({a}, {b})", cycles=20),
    "exp_weight": Row("exp_weight_float({a})", cycles=10),  # of blocks.h, for `loops/blocking.py`
}


def _row(name: str) -> Row:
    row = ELEMENTWISE[name]
    return row if isinstance(row, Row) else Row(row)


def functions() -> dict[str, Function]:
    """What lowering needs to know of the table."""
    return {name: _row(name).described() for name in ELEMENTWISE}


def apply(function: str, operands: Sequence[str], dtype: DType) -> str:
    """A C expression, to be assigned to a variable of `dtype`. The operands are names or numbers."""
    row = _row(function)
    code = row.code(dtype) if callable(row.code) else row.code
    if not row.is_library:
        return code.format_map(dict(zip("abc", operands)))
    if row.polynomial and c_type(dtype) == "float":
        return f"{code}_float({', '.join(operands)})"
    return _call(code, dtype, ", ".join(operands))
