"""Tracing a user's forward whose text Python has not kept, as at the interactive prompt."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...ir.program import Program, Step
from ...ir.python_text import Code, invoke, literal
from ...ir.tracer import Tracer, trace_pure
from ...operation import op
from ...support.devices import to_host
from ...support.dtypes import Array, promote
from ...support.pytrees import tree_leaves, tree_map
from ...value import Value


@op(differentiable=False)
def numpy_call(*arrays: Array, function: Any, arrange: Callable[[Sequence[Any]], Any]) -> Any:
    """Any NumPy function. `arrange` puts the arrays among its other arguments."""
    arguments, options = arrange(arrays)
    return function(*arguments, **options)


def write_numpy_call(step: Step, operands: Sequence[Code]) -> Code:
    function, (arguments, options) = step.options["function"], step.options["arrange"](operands)
    ufunc = getattr(function, "__self__", function)  # also behind `np.add.reduce`
    if isinstance(ufunc, np.ufunc) and vars(np).get(ufunc.__name__) is not ufunc:
        raise TypeError(f"{ufunc.__name__} is not NumPy's. Define it in a file")
    owner = f"np.{ufunc.__name__}" if ufunc is not function else getattr(function, "__module__", "np")
    name = f"{owner.replace('numpy', 'np')}.{function.__name__}"
    return invoke(name, map(literal, arguments), {key: literal(option) for key, option in options.items()})


class _NumpyTracer(Tracer):
    def on_numpy(self, function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Value:
        given = tuple(arguments), options

        def arrange(arrays: Sequence[Any]) -> Any:
            remaining = iter(arrays)
            return tree_map(lambda x: next(remaining) if isinstance(x, Value) else x, given)

        return numpy_call(
            *(x for x in tree_leaves(given) if isinstance(x, Value)), function=function, arrange=arrange
        )


def trace_forward(step: Step) -> Program:
    """Run the forward on `Value`s in place of arrays, and make sure that it computes the same on them."""
    tracer, arrays = _NumpyTracer(keeps_values=True), [to_host(x.value._array) for x in step.inputs]
    with suppress(Exception):  # it may do anything that an array can
        program = trace_pure(
            step.op.definition, promote(arrays) if step.op.broadcasts else arrays, step.options, tracer
        )
        found, expected = program.outputs[0].value._array, step.op.compute(arrays, step.options)
        if (
            not tracer.escapes
            and found.dtype == expected.dtype
            and np.allclose(found, expected, equal_nan=True)
        ):
            return program
    raise TypeError(
        "Python has not kept its text, and it is more than a chain of NumPy calls. Define it in a file"
    )
