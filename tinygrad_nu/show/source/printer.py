"""`Printer`: writes traced ops as NumPy that stands alone, with the functions and numbers that it needs."""

import importlib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...ir.expansion import trace_definition
from ...ir.numpy_writer import Writer, as_numpy_call, as_operator, call, options_given, promoted, spare_names
from ...ir.passes import remove_dead_code
from ...ir.program import Program, Step, Tensor
from ...ir.python_text import Code, Names, comment, invoke, literal, number, subscript
from ...ops import special
from ...ops.subscripts import with_added, with_written
from ...ops.tuples import TupleOp, pack
from ...support.devices import to_host
from ...support.dtypes import Array, float_dtype
from ...value import Value
from ..naming import assigned_names, is_number
from .definitions import Definitions, stored
from .prompt import numpy_call, trace_forward, write_numpy_call

MOST_BYTES = 32 * 2**20  # of numbers held in one module
_SUBSCRIPTED = {"add_at": with_added, "set_at": with_written}


class Printer(Writer):
    def __init__(self, names: Names, wanted: Mapping[Value, str]) -> None:
        self.definitions = Definitions(names)
        self._names, self._wanted = names, wanted
        self._constants: dict[tuple[Any, ...], Code] = {}
        self._functions: dict[str, str] = {}  # the name of each traced function, by its text
        self._bytes = 0

    def constant(self, tensor: Tensor, reader: Step | None = None) -> Code:
        """A tensor that no argument has a part in. Equal ones are stored once."""
        value = tensor.value
        array = to_host(value._array)
        if is_number(value):
            return number(array) if reader and _gives_dtype(reader, tensor) else Code(literal(array[()]))
        _require_room(array.nbytes)  # before `tobytes` copies it
        key = (value.name, array.shape, array.dtype, array.tobytes())
        if key not in self._constants:
            name = self._names.fresh(self._wanted.get(value, "constant"))
            self.definitions.constants.append(f"{name} = {self.numbers(array)}")
            self._constants[key] = Code(name)
        return self._constants[key]

    def numbers(self, array: Array) -> str:
        self._bytes += array.nbytes
        _require_room(self._bytes)
        return stored(to_host(array))

    def expression(self, step: Step, operands: list[Code]) -> Code:
        if step.op is numpy_call:
            return write_numpy_call(step, operands)
        code = self._call(step, promoted(step, operands))
        if isinstance(step.op, TupleOp):
            batch_ndim = step.op.batch_ndim(step.inputs)
            return invoke(
                self.definitions.name_of(pack, "pack"), [code, *[batch_ndim] * (batch_ndim > 0)], {}
            )
        return code

    def _call(self, step: Step, operands: list[Code]) -> Code:
        if step.op in special.PRIMITIVES:
            module = self.definitions.name_of(importlib.import_module("scipy.special"), "special")
            scipys = invoke(f"{module}.{step.kind}", [*map(literal, step.options.values()), *operands], {})
            is_as_ours = step.inputs[0].dtype == step.output.dtype and not step.options
            return scipys if is_as_ours else scipys.then(f".astype({literal(step.output.dtype)})")
        if code := as_operator(step, operands) or as_numpy_call(step, operands):
            return code
        if step.op.composition:
            return self._traced(step, step.body or trace_definition(step, step.op.composition), operands)
        try:
            return self._copied(step, operands)
        except TypeError as error:
            raise TypeError(f"the forward of {step.op.name} cannot be printed: {error}") from None

    def _copied(self, step: Step, operands: list[Code]) -> Code:
        """A call of a copy of a primitive's own forward."""
        if step.op.built_in:  # a NumPy scalar will not do for a 0-d array
            operands = [code if x.ndim else _as_array(code) for code, x in zip(operands, step.inputs)]
        if step.kind in _SUBSCRIPTED:
            name = self.definitions.name_of(_SUBSCRIPTED[step.kind], step.kind)
            return invoke(name, [*operands[:2], f"np.s_{subscript(step.options['key'], operands[2:])}"], {})
        try:
            code = call(self.definitions.name_of(step.op.definition, step.op.name), step, operands)
        except OSError:
            code = self._traced(step, trace_forward(step), operands)
        return code if step.output.ndim else _as_array(code)  # it may return a Python number

    def _traced(self, step: Step, body: Program, operands: list[Code]) -> Code:
        """A call of a function that does `body`. Calls that would define the same text have one function."""
        body = remove_dead_code(body)
        parameters = {x: step.op.signature.input_name(n) for n, x in enumerate(body.inputs)}
        wanted = parameters | assigned_names(body)
        # A draft shows which of the module's names the function uses, and so must not hide.
        blanks = (f"_{n}" for n in itertools.count())
        draft = self._function(step, body, dict(zip(wanted, blanks)), blanks)
        if draft not in self._functions:
            local = Names(re.findall(r"\w+", re.sub(r"#.*", "", draft)))
            text = self._function(
                step, body, {x: local.fresh(name) for x, name in wanted.items()}, spare_names(local)
            )
            self._functions[draft] = name = self._names.fresh(step.op.name)
            self.definitions.functions.append(f"def {name}{text}")
        return invoke(self._functions[draft], operands, {})

    def _function(self, step: Step, body: Program, variables: dict[Tensor, str], spare: Iterator[str]) -> str:
        """A definition, from its parameters on."""
        known = {x: Code(variables[x]) for x in body.inputs}
        lines, (result,) = self.write(body, known, variables, spare)
        summary = (step.op.definition.__doc__ or "").strip().partition("\n")[0]
        options = ", ".join(f"{name}={option!r}" for name, option in options_given(step).items())
        notes = [f"# {comment(note)}" for note in (summary, options and f"With {options}.") if note]
        statements = [*notes, *(f"{line.name} = {line.code}" for line in lines), f"return {result}"]
        return "\n    ".join([f"({', '.join(map(str, known.values()))}):", *statements])


def _as_array(code: Code) -> Code:
    return Code(f"np.asarray({code})")


def _gives_dtype(step: Step, bare: Tensor) -> bool:
    """Can a number stay bare here, because a tensor beside it gives NumPy its dtype?"""
    beside = any(x.dtype == bare.dtype and not is_number(x.value) for x in step.inputs)
    weak = step.op.broadcasts and step.op.built_in and beside
    return weak and bare.dtype == (float_dtype(step.inputs) or bare.dtype)


def _require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"the function closes over more than {MOST_BYTES >> 20} MiB of numbers, too many to print. "
            "Pass its large arrays and parameters as arguments"
        )
