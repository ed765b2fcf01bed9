"""`Op`: a NumPy forward, and one derivative rule for each input. Calling an op is what grows the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from . import ops
from .support import errors, leaves
from .support.devices import device_of
from .support.dtypes import Array, isolated, promote
from .support.modes import state
from .support.signatures import Signature
from .support.special_cases import special_case
from .value import Value

Forward = Callable[..., Any]  # arrays and options in, one array out
Rule = Callable[..., Value]  # the upstream gradient, the output, the inputs and options in; a gradient out
AnyRule = TypeVar("AnyRule", bound=Rule)


class Op:
    """A differentiable operation: a primitive, declared with `@tn.op`, or a `@tn.composite`."""

    composition: Callable[..., Value] | None = None  # of a composite: the same function, made of other ops

    def __init__(self, forward: Forward, broadcasts: bool = False, differentiable: bool = True) -> None:
        functools.update_wrapper(self, forward)
        self.name: str = forward.__name__.lstrip("_")
        self.definition = forward  # as it was written
        self.signature = Signature(self.name, forward)
        self.rules: dict[str, Rule] = {}
        self.broadcasts = broadcasts
        self.differentiable = differentiable
        self.built_in = state.declaring_built_ins
        self.plain_forward = forward if self.built_in else isolated(forward)  # arrays in, one array out
        self.forward = self.plain_forward  # what runs: `ops/tuned/` may put a quicker one here

    def rule(self, name: str) -> Callable[[AnyRule], AnyRule]:
        """Declare the vector-Jacobian product for the input `name`, as `rule(g, out, *inputs, **options)`.

        Given g = dL/d(out), it returns dL/d(name). It is written in `Value` ops, so it can be differentiated
        too. The rule of a `*name` input is also told which one is meant, as the keyword `position`.
        """
        self.signature.require_input(name)

        def declare(rule: AnyRule) -> AnyRule:
            self.rules[name] = rule
            return rule

        return declare

    def __call__(self, *arguments: Any, **options: Any) -> Value:
        """`op(x, axis=0)` is `op.apply((x,), {"axis": 0})`, with defaults for the options not given."""
        inputs, options = self.signature.bind(arguments, options)
        return self.apply(inputs, options)

    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any]) -> Value:
        """Compute the result and, if an input requires a gradient, record how: that makes it a graph node."""
        inputs, arrays, requires_grad = leaves.unpack(self, inputs)  # numbers and arrays become constants
        try:
            out = Value._wrap(self.compute(arrays, options))
        except (ValueError, TypeError, IndexError) as error:
            raise errors.explain(error, self, inputs, options) from None

        if requires_grad and state.recording and self.differentiable and out._array.dtype.kind == "f":
            out.op, out.inputs, out.options, out._read = self, inputs, options, tuple(arrays)
            out.requires_grad = True
            leaves.locate(out)  # the user's line, for error messages and pictures

        for observer in state.observers:  # such as a tracer
            observer.on_op(self, inputs, options, out)
        return out

    def compute(self, arrays: Sequence[Array], options: dict[str, Any]) -> Array:
        """The forward on bare arrays. An op that broadcasts also gets them in one float dtype."""
        if instead := special_case(self, arrays):  # float16, or tracing by `jit`
            return instead(self, arrays, options)
        arrays = promote(arrays) if self.broadcasts else arrays
        result: Array = self.forward(*arrays, **options) if options else self.forward(*arrays)
        if type(result) is not np.ndarray and device_of(result) == "cpu":
            return np.asarray(result)  # NumPy gives a scalar in place of a 0-d array
        return result

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> str:
        """Like a function, an op is copied and pickled by name."""
        return str(vars(self)["__qualname__"])


@overload
def op(forward: Forward, /) -> Op: ...
@overload
def op(
    *, broadcasts: bool = ..., differentiable: bool = ..., outputs: int = ...
) -> Callable[[Forward], Op]: ...
def op(
    forward: Forward | None = None,
    /,
    *,
    broadcasts: bool = False,
    differentiable: bool = True,
    outputs: int = 1,
) -> Op | Callable[[Forward], Op]:
    """Turn a NumPy function into a primitive op. Its tensors are positional and its options keyword-only.

    >>> @op
    ... def cube(x):
    ...     return x**3
    >>> @cube.rule("x")
    ... def _(g, out, x):
    ...     return g * 3 * x**2

    - `broadcasts=True`: the inputs are cast to one float dtype, and a rule may return a gradient of the
      output's shape, which backpropagation sums back to the input's.
    - `differentiable=False`: the result has no gradient, like that of a comparison.
    - `outputs=2` or more: the forward returns a tuple, and the rules get `g` and `out` as tuples.
    """

    def declare(forward: Forward) -> Op:
        if outputs == 1:
            return Op(forward, broadcasts, differentiable)
        return ops.tuples.TupleOp(forward, outputs, broadcasts, differentiable)

    return declare if forward is None else declare(forward)  # `@op(...)`, or a bare `@op`


@op
def _leaf() -> None:
    """Marks a node that has no inputs: data, a parameter, or a result that was not recorded."""


@op
def _constant() -> None:
    """Marks a leaf that an op made from a bare number or array. Nobody else holds it, so it never changes."""


LEAF, CONSTANT = _leaf, _constant
Value.op = LEAF


def constant(array: Array) -> Value:
    value = Value._wrap(array)
    value.op = CONSTANT
    return value
