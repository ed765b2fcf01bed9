"""Composites: ops that are defined as functions of other ops, and show as one node."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np

from .. import backward
from ..operation import CONSTANT, Op
from ..support.dtypes import Array, float_dtype
from ..support.errors import mistake
from ..support.modes import Observer, setting
from ..value import Value
from .copies import identity

Definition = Callable[..., Value]


class Composite(Op):
    """The definition gives the forward, the rules that are not declared, and what the compiler expands."""

    def __init__(self, definition: Definition, broadcasts: bool = False) -> None:
        super().__init__(definition, broadcasts)
        self.composition = self._compose
        self.forward = self.plain_forward = self._on_arrays
        for position, name in enumerate(self.signature.input_names):
            self.rules[name] = partial(self._differentiate, position)

    def _compose(self, *inputs: Value, **options: Any) -> Value:
        if self.broadcasts and (dtype := float_dtype(inputs)):
            inputs = tuple(x if x.dtype == bool else x.astype(dtype) for x in inputs)
        out = self.definition(*inputs, **options)
        if not isinstance(out, Value):
            raise TypeError(f"a composite must return one Value, not {type(out).__name__}")
        return out

    def _on_arrays(self, *arrays: Array, **options: Any) -> Array:
        inputs = [Value._wrap(array) for array in arrays]
        observers = () if self.built_in else (_PurityCheck(self, inputs),)
        with setting(recording=False, observers=observers):
            return (
                self._compose(*inputs, **options).detach()._array
            )  # an op, so that the result is checked too

    def _differentiate(self, position: int, g: Value, out: Value, /, *inputs: Value, **given: Any) -> Value:
        """The rule that needs no writing: run the definition again, and backpropagate through its ops."""
        if position == len(self.signature.inputs):  # one of the `*parts`
            position += given["position"]
        with setting(recording=True):
            own = [identity(x) for x in inputs]  # nodes that nothing else uses
            if not own[position].requires_grad:
                own[position] = identity(own[position].requires_grad_())
            result = self._compose(*own, **out.options)
        if not (self.built_in or _agree(result._array, out._array)):
            raise mistake(
                f"the composite {self.name} now gives another result than in the forward pass. Pass in as "
                "arguments the random numbers that it draws, and the arrays or variables that have changed",
                RuntimeError,
            )
        links = [x.inputs for x in own]
        try:
            for x in own:
                x.inputs = ()  # for now, so that the search does not go through all the graph before them
            return backward.gradients(result, [own[position]], g)[0]
        finally:
            for x, link in zip(own, links):
                x.inputs = link


def _agree(a: Array, b: Array) -> bool:
    """To rounding, since `gradcheck` runs the forward pass in float64."""
    return bool((a == b).all()) or np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)


class _PurityCheck(Observer):
    """A definition runs again for the gradient, and once for all calls when compiled. So it must be pure."""

    def __init__(self, op: Op, inputs: list[Value]) -> None:
        self.name, self.own = op.name, set(inputs)

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        self._require_own(*inputs)
        self.own.add(out)

    def on_leaf(self, leaf: Value) -> None:
        self.own.add(leaf)

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._require_own(leaf, new)

    def on_escape(self, value: Value, how: str) -> None:
        raise mistake(
            f"the composite {self.name} reads a Value's numbers into Python, but must be made of ops alone. "
            "Choose with tn.where, or declare a NumPy forward with @tn.op",
            RuntimeError,
        )

    def _require_own(self, *values: Value) -> None:
        for x in values:
            if x not in self.own and x.op is not CONSTANT:
                used = "random numbers" if x.name == "key" else f"{x.name or 'a Value'} of shape {x.shape}"
                raise mistake(
                    f"the composite {self.name} uses {used}, which it was not given. Pass it every Value "
                    "that it needs as an argument",
                    RuntimeError,
                )


@overload
def composite(definition: Definition, /) -> Op: ...
@overload
def composite(*, broadcasts: bool = False) -> Callable[[Definition], Op]: ...
def composite(
    definition: Definition | None = None, /, *, broadcasts: bool = False
) -> Op | Callable[[Definition], Op]:
    """Turn a function of ops into one op. Its tensors are positional and its options keyword-only.

    It needs no rules, though it may be given some, and it compiles like the ops that it is made of.
    `broadcasts` is as for `op`.

    >>> @composite
    ... def rms_norm(x, weight, *, eps=1e-6):
    ...     return x / ((x * x).mean(-1, keepdims=True) + eps).sqrt() * weight
    >>> rms_norm(Value([3.0, 4.0], requires_grad=True), 1.0)
    Value([0.8485, 1.1314], op=rms_norm)
    """
    return (
        partial(Composite, broadcasts=broadcasts) if definition is None else Composite(definition, broadcasts)
    )
