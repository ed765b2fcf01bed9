"""`Op`: a name, a NumPy forward, and one derivative rule per input. Calling one is what grows the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from .support import errors
from .support.devices import device_of
from .support.dtypes import FLOATS, SCALARS, Array, copy_in, promote, read_only, scalar_beside
from .support.modes import state
from .support.provenance import user_site
from .support.signatures import Signature
from .value import Value, as_value

Forward = Callable[..., Any]  # arrays and options in, one array out
Rule = Callable[..., Value]  # the upstream gradient, the output, the inputs and options in; a gradient out
Host = np.ndarray  # the type of an array on the CPU
AnyRule = TypeVar("AnyRule", bound=Rule)


class Op:
    """One differentiable operation. Declare one with `@tn.op`."""

    def __init__(self, forward: Forward, broadcasts: bool = False, differentiable: bool = True) -> None:
        functools.update_wrapper(self, forward)
        self.name: str = forward.__name__.lstrip("_")
        self.signature = Signature(self.name, forward)
        self.built_in = state.declaring_built_ins  # readers may then know the op by its name
        self.forward = forward if self.built_in else _isolated(forward)
        self.broadcasts = broadcasts
        self.differentiable = differentiable
        self.rules: dict[str, Rule] = {}
        self.composition: Callable[..., Value] | None = None  # the plain ops that a fused op stands for

    def rule(self, name: str) -> Callable[[AnyRule], AnyRule]:
        """Declare the gradient of the input `name`, as `rule(g, out, *inputs, **options)` in `Value` ops.

        The rule of a `*name` input is also told which one is meant, as the keyword `position`.
        """
        self.signature.require_input(name)

        def declare(rule: AnyRule) -> AnyRule:
            self.rules[name] = rule
            return rule

        return declare

    def __call__(self, *arguments: Any, **options: Any) -> Value:
        inputs, options = self.signature.bind(arguments, options)
        return self.apply(inputs, options)

    def apply(self, inputs: tuple[Any, ...], options: dict[str, Any]) -> Value:
        """Compute, record and tell the observers. `inputs` are in order, and `options` are complete."""
        arrays, tracked, on_gpu = [], False, False
        for value in inputs:
            if not isinstance(value, Value):
                return self.apply(self._as_values(inputs), options)
            arrays.append(array := value._array)
            tracked = tracked or value.requires_grad
            on_gpu = on_gpu or type(array) is not Host
        if on_gpu and len({value.device for value in inputs}) > 1:
            return self.apply(self._on_the_gpu(inputs), options)
        operands = promote(arrays) if self.broadcasts else arrays
        try:
            result = self.forward(*operands, **options) if options else self.forward(*operands)
        except (ValueError, TypeError, IndexError) as error:
            raise errors.explain(error, self, inputs, options) from None
        if type(result) is not Host and device_of(result) == "cpu":
            result = np.asarray(result)  # NumPy gives a scalar in place of a 0-d array
        out = object.__new__(Value)  # as in `Value._wrap`, without a call on every op
        out._array = result

        if tracked and state.recording and self.differentiable and result.dtype.kind == "f":
            out.op, out.inputs, out._read, out.options = self, inputs, tuple(arrays), options
            out.requires_grad = True
            out.origin = origin = state.origin
            # A node of a backward pass belongs where its forward node was written.
            out.scope = origin[0].scope if origin else state.scope
            out._site = origin[0]._site if origin else user_site()
        for observer in state.observers:
            observer.on_op(self, inputs, options, out)
        return out

    def _as_values(self, operands: tuple[Any, ...]) -> tuple[Value, ...]:
        """Wrap arrays and numbers as constants. A number takes the dtype of the tensors beside it."""
        weak = SCALARS if self.broadcasts else FLOATS  # elsewhere an integer may be an index
        values, arrays, numbers = list(operands), [], []
        for position, operand in enumerate(operands):
            if isinstance(operand, Value):
                arrays.append(operand._array)
            elif isinstance(operand, weak) and type(operand) is not bool:
                numbers.append(position)
            else:
                values[position] = value = as_value(operand)
                arrays.append(value._array)
        for position in numbers:
            values[position] = constant(scalar_beside(operands[position], arrays))
        return tuple(values)

    def _on_the_gpu(self, inputs: tuple[Value, ...]) -> tuple[Value, ...]:
        """Constants, scalars, ids and masks follow a tensor to the GPU. Other floats must be there."""
        if any(x.device == "cpu" and x.op is not CONSTANT and x.ndim and x.dtype.kind == "f" for x in inputs):
            raise errors.mixed_devices(self, inputs)
        return tuple([x.to("cuda") for x in inputs])

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> str:
        """Like a function, an op is copied and pickled by name."""
        return str(vars(self)["__qualname__"])


@overload
def op(forward: Forward, /) -> Op: ...
@overload
def op(*, broadcasts: bool = False, differentiable: bool = True) -> Callable[[Forward], Op]: ...
def op(
    forward: Forward | None = None, /, *, broadcasts: bool = False, differentiable: bool = True
) -> Op | Callable[[Forward], Op]:
    """Turn a NumPy function into an op. Its tensors are positional and its options keyword-only.

    With `broadcasts=True` the inputs are cast to one float dtype, and a rule may return a gradient of the
    output's shape: the walk sums it back to the input's. With `differentiable=False` the result is a
    constant to the backward pass, as that of a comparison is.

    >>> @op
    ... def cube(x):
    ...     return x**3
    >>> @cube.rule("x")
    ... def _(g, out, x):
    ...     return g * 3 * x**2
    """
    if forward is None:
        return lambda forward: Op(forward, broadcasts, differentiable)
    return Op(forward, broadcasts, differentiable)


def _isolated(forward: Forward) -> Forward:
    """A user's forward sees read-only arrays, and its result is copied: the graph shares nothing writable."""

    @functools.wraps(forward)
    def isolated(*arrays: Array, **options: Any) -> Array:
        result = forward(*map(read_only, arrays), **options)
        if not isinstance(result, (np.ndarray, np.generic, int, float)) and device_of(result) == "cpu":
            raise TypeError(f"a forward must return one NumPy array, not {type(result).__name__}")
        return copy_in(result)

    return isolated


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
