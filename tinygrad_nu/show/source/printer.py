"""`Printer`: writes traced ops as lines of NumPy, and keeps what those lines refer to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import ops
from ...ir import numpy_writer
from ...ir.numpy_writer import Code, Names, literal
from ...support.devices import to_host
from ...support.dtypes import float_dtype, promote
from ...support.modes import setting
from ...value import Value
from ..naming import is_number
from ..nesting import formula
from ..tape import Call, Tape
from . import plain
from .definitions import Definitions, stored
from .symbols import followed

MOST_BYTES = 32 * 2**20  # of numbers held in one module


class Printer:
    def __init__(self, names: Names, wanted: Mapping[Value, str]) -> None:
        self.definitions = Definitions(names)
        self._names, self._wanted = names, wanted
        self._constants: dict[tuple[Any, ...], Code] = {}
        self._bytes = self._temporaries = 0

    def compute(
        self, result: Value, calls: Sequence[Call], known: Mapping[Value, Code]
    ) -> tuple[list[str], Code]:
        """The lines to run first, and the expression for `result`."""
        lines, code = formula(result, list(_expanded(calls)), known, self._spell, self._temporary)
        statements = [f"{line.name} = {line.code}  # {line.value.shape}" for line in lines]
        return statements, code or self.constant(result)

    def constant(self, value: Value) -> Code:
        """A value that no argument has a part in. Equal ones are stored once."""
        if is_number(value):
            return Code(literal(to_host(value._array)[()]))
        _require_room(value._array.nbytes)  # before `tobytes` copies it
        key = (value.name, value.shape, value.dtype, to_host(value._array).tobytes())
        if key not in self._constants:
            name = self._names.fresh(self._wanted.get(value, "constant"))
            self.definitions.constants.append(f"{name} = {self.numbers(value)}")
            self._constants[key] = Code(name)
        return self._constants[key]

    def numbers(self, value: Value) -> str:
        self._bytes += value._array.nbytes
        _require_room(self._bytes)
        return stored(to_host(value._array))

    def _temporary(self) -> str:
        self._temporaries += 1
        return self._names.fresh(f"u{self._temporaries}")

    def _spell(self, call: Call, codes: Mapping[Value, Code]) -> Code:
        operands = [codes.get(value) or self._outside(value, call) for value in call.inputs]
        code = numpy_writer.in_numpy(call.op, operands, call.inputs, call.options)
        if code is not None:
            return code
        operands = numpy_writer.promoted(call.op, operands, call.inputs)
        try:
            return self._built_in(call, operands) if call.op.built_in else self._custom(call, operands)
        except TypeError as error:
            raise TypeError(f"the forward of {call.op.name} cannot be printed: {error}") from None

    def _outside(self, value: Value, call: Call) -> Code:
        """A bare number stays bare where a tensor beside it gives NumPy its dtype."""
        beside = any(x.dtype == value.dtype and not is_number(x) for x in call.inputs)
        weak = call.op.broadcasts and call.op.built_in and beside
        if is_number(value) and weak and value.dtype == (float_dtype(call.inputs) or value.dtype):
            return numpy_writer.number(to_host(value._array))
        return self.constant(value)

    def _built_in(self, call: Call, operands: list[Code]) -> Code:
        name = self.definitions.name_of(getattr(plain, call.op.name), call.op.name)
        if "key" in call.options:
            place = numpy_writer.subscript(call.options["key"], operands[2:])
            return numpy_writer.invoke(name, [*operands[:2], f"np.s_{place}"], {})
        return numpy_writer.invoke(name, operands, _options(call))

    def _custom(self, call: Call, operands: list[Code]) -> Code:
        forward = vars(call.op)["__wrapped__"]  # as the user wrote it
        try:
            code = numpy_writer.invoke(
                self.definitions.name_of(forward, call.op.name), operands, _options(call)
            )
        except OSError:
            arrays = [to_host(value._array) for value in call.inputs]
            code = followed(
                forward, operands, promote(arrays) if call.op.broadcasts else arrays, call.options
            )
        return code if call.out.ndim else Code(f"np.asarray({code})")  # it may return a Python number


def _require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"the function closes over more than {MOST_BYTES >> 20} MiB of numbers, too many to print. "
            "Pass its large arrays and parameters as arguments"
        )


def _options(call: Call) -> dict[str, str]:
    return {name: literal(option) for name, option in numpy_writer.chosen(call.op, call.options).items()}


def _expanded(calls: Sequence[Call]) -> Iterator[Call]:
    """The calls, with the composition in place of each fused op that NumPy lacks."""
    for call in calls:
        operands = [Code("x")] * len(call.inputs)
        if call.op.composition is None or numpy_writer.in_numpy(call.op, operands, call.inputs, call.options):
            yield call
            continue
        tape = Tape()
        with setting(recording=False, observers=(tape,)):
            result = call.op.composition(*call.inputs, **call.options)
        yield from _expanded(tape.calls)
        yield call._replace(op=ops.identity, inputs=(result,), options={})
