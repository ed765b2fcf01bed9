"""What a function is given in place of its arrays and numbers while it is traced.

All are `Value`s, and so inputs of the program. As far as they can, they behave as what they stand for.
"""

from __future__ import annotations

import dis
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...support import errors
from ...support.conversions import ValueType
from ...support.dtypes import Array, copy_in, scalar_beside
from ...support.provenance import is_library, is_users, module_of
from ...value import Value
from .guards import same

PLAIN = (int, float, np.number, np.bool_)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_traces: dict[int, set[type]] = {}  # for each thread that is tracing, the types that stand-ins have claimed


@contextmanager
def imitating() -> Iterator[set[type]]:
    """In this block, `isinstance(stand_in, Value)` is false outside the library, as in an eager call."""

    def is_instance(kind: type, thing: Any) -> bool:
        return type.__instancecheck__(kind, thing) and not (type(thing) in _STAND_INS and _is_imitating())

    _traces[thread := threading.get_ident()] = claimed = set[type]()
    ValueType.__instancecheck__ = is_instance  # type: ignore[assignment]
    try:
        yield claimed
    finally:
        _traces.pop(thread, None)
        if not _traces:  # it would slow every op
            ValueType.__instancecheck__ = type.__instancecheck__  # type: ignore[assignment]


def _is_imitating() -> bool:
    """The library sees a stand-in as the `Value` that it is."""
    frame = sys._getframe(2)
    while frame.f_code.co_name in ("__instancecheck__", "__getattribute__") and frame.f_back:  # go-betweens
        frame = frame.f_back
    return not is_library(module_of(frame))


class ArrayArgument(Value):
    """Stands for an ndarray."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(x, np.ndarray)` takes the branch that it takes in an eager call."""
        if is_users(module_of(sys._getframe(1))):
            _traces.get(threading.get_ident(), set()).add(np.ndarray)
        return np.ndarray if _is_imitating() else ArrayArgument


class ListArgument(Value):
    """Stands for a list of numbers."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list if _is_imitating() else ListArgument


def _on_lists(name: str) -> Callable[[Value, Any], Any]:
    def method(x: Value, other: Any) -> Any:
        if type(other) in (list, ListArgument) and _is_imitating():
            errors.warn(
                "without jit this would join or compare whole lists, and with jit a list of numbers "
                "is a tensor. Pass an array for arithmetic on its entries, or a tuple to keep it a sequence"
            )
        return getattr(Value, name)(x, other)

    return method


def _in_place(name: str) -> Callable[[Value, Any], Any]:
    def method(x: Value, other: Any) -> Any:
        errors.warn(
            "without jit this would change the caller's array, and with jit it does not. "
            "Write `x = x + y` in place of `x += y`"
        )
        return getattr(Value, name)(x, other)

    return method


class Number(Value):
    """Stands for a number argument, or for the result of Python's arithmetic on such numbers."""

    number: Any
    position: int  # in `numbers`
    numbers: Numbers
    is_from_ints: bool  # then a compiled function returns it as a Python number, and otherwise as a Value

    def _reveal(self, how: Callable[[Any], Any] = lambda number: number) -> Any:
        self.numbers.outcomes.append((self.position, how, outcome := how(self.number)))
        return outcome

    def _escape(self, how: str) -> Array:
        self._reveal()
        return self._array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.number) if _is_imitating() else Number

    def __getattribute__(self, name: str) -> Any:
        """`hasattr(k, "shape")` is answered for the number. `k.exp()` works all the same."""
        if not name.startswith("_") and _is_imitating():
            asker = sys._getframe(1)
            if "CALL" in dis.opname[asker.f_code.co_code[asker.f_lasti]] and not hasattr(self.number, name):
                raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __hash__(self) -> int:
        return hash(self._reveal()) if _is_imitating() else object.__hash__(self)

    def __bool__(self) -> bool:
        return bool(self._reveal(bool))

    def __int__(self) -> int:
        return int(self._reveal(int))

    def __format__(self, spec: str) -> str:
        return format(self._reveal(), spec)

    def __repr__(self) -> str:
        return repr(self._reveal())

    def __str__(self) -> str:
        return str(self._reveal())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.number), (self._reveal(),)

    def __neg__(self) -> Any:
        return self.numbers.compute(operator.neg, self)

    def __abs__(self) -> Any:
        return self.numbers.compute(abs, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc.nout == 1 and not options and all(map(_is_number, arguments)):
            return self.numbers.compute(ufunc, *arguments)
        return super().__array_ufunc__(ufunc, method, *arguments, **options)


def _is_number(thing: Any) -> bool:
    return isinstance(thing, (Number, *PLAIN))


def _operator(name: str, reflected: bool = False) -> Callable[[Number, Any], Any]:
    def method(x: Number, other: Any) -> Any:
        if _is_number(other):
            return x.numbers.compute(
                getattr(operator, f"__{name}__"), *((other, x) if reflected else (x, other))
            )
        if not isinstance(other, Value | np.ndarray):
            return NotImplemented  # as in `[0] * n`
        dtype = x.dtype if x.dtype == bool else scalar_beside(x.number, [other]).dtype  # type: ignore[list-item]
        beside = x.numbers.compute(dtype.type, x)  # a bare number takes the dtype of the tensor beside it
        own = f"__{'r' * reflected}{name}__"
        return (
            getattr(Value, own)(beside, other) if isinstance(beside, Value) else getattr(beside, own)(other)
        )

    return method


for _name in _ARITHMETIC + _COMPARISONS:
    setattr(Number, f"__{_name}__", _operator(_name))
for _name in _ARITHMETIC:
    setattr(Number, f"__r{_name}__", _operator(_name, reflected=True))
    setattr(Number, f"__i{_name}__", _operator(_name))
    setattr(ArrayArgument, f"__i{_name}__", _in_place(f"__i{_name}__"))
for _name in ("add", "radd", "iadd", *_COMPARISONS):
    setattr(ListArgument, f"__{_name}__", _on_lists(f"__{_name}__"))
_STAND_INS = (ArrayArgument, ListArgument, Number)


class Numbers:
    """What one trace did with its number arguments. Each call does the arithmetic again, in Python.

    Python may read a number, as in `if step % 10 == 0`. The trace then holds while the outcome is the same.
    """

    def __init__(self) -> None:
        self.stand_ins: list[Number] = []  # the arguments, and then what was computed from them
        self.recipes: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self.outcomes: list[tuple[int, Callable[[Any], Any], Any]] = []
        self.is_open = True

    def add(self, number: Any) -> Number:
        stand_in = object.__new__(Number)
        stand_in._array = copy_in(number)
        stand_in.number, stand_in.position, stand_in.numbers = number, len(self.stand_ins), self
        stand_in.is_from_ints = type(number) is int
        self.stand_ins.append(stand_in)
        return stand_in

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        result = function(*[x.number if type(x) is Number else x for x in operands])
        if not self.is_open:  # the user's program has kept a stand-in
            return result
        self.recipes.append(
            (function, tuple(x if getattr(x, "numbers", self) is self else x.number for x in operands))
        )
        stand_in = self.add(result)
        stand_in.is_from_ints = all(x.is_from_ints for x in operands if type(x) is Number)
        return stand_in

    def redo(self, arguments: Sequence[Any]) -> list[Any] | None:
        """All the numbers for other arguments, or `None` if the trace does not hold for those."""
        numbers = list(arguments)
        try:
            for function, operands in self.recipes:
                numbers.append(function(*[numbers[x.position] if type(x) is Number else x for x in operands]))
            holds = all(same(how(numbers[position]), outcome) for position, how, outcome in self.outcomes)
        except (ArithmeticError, ValueError):  # a new trace will raise it at the user's line
            return None
        same_types = all(type(a) is type(b.number) for a, b in zip(numbers, self.stand_ins))
        return numbers if holds and same_types else None
