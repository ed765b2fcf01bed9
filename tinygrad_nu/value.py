"""`Value`: a tensor, and a node of the graph that remembers how it was computed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .support.devices import device_of, move, to_host
from .support.dtypes import Array, Shape, copy_in, read_only
from .support.errors import mistake
from .support.methods import ArrayMethods
from .support.modes import state
from .support.provenance import Scope, Site, Source

if TYPE_CHECKING:
    from .operation import Op


class Value(ArrayMethods):
    """An immutable array that records the ops applied to it, so that they can be differentiated.

    >>> x = Value([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    Value([2., 4.])
    """

    _array: Array  # never written into: an update gives a leaf another array
    _grad: Value | None = None
    requires_grad: bool = False
    name: str | None = None

    # `Op.__call__` fills these in when it records a node. A leaf keeps the defaults.
    op: Op
    inputs: tuple[Value, ...] = ()
    _read: tuple[Array, ...] = ()  # the inputs' arrays at the time
    options: dict[str, Any] = {}  # noqa: RUF012 (shared by all leaves, never changed)
    scope: Scope | None = None
    origin: tuple[Value, int] | None = None  # for a node made by a rule: the forward node and its input
    _site: Site | None = None

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        source = as_value(data) if holds_values(data) else None
        self._array = _entering(data if source is None else source._array, dtype)
        self.name = name
        self.requires_grad_(requires_grad)
        for observer in state.observers:
            observer.on_leaf(self)
        if source is not None:
            self.data = source

    @staticmethod
    def _wrap(array: Array) -> Value:
        """A leaf around an array that nobody else can write into, without copying it."""
        value = object.__new__(Value)
        value._array = array
        return value

    # What it is

    @property
    def shape(self) -> Shape:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def device(self) -> str:
        return device_of(self._array)

    def to(self, device: str) -> Value:
        """These numbers on the device "cpu" or "cuda". The gradient finds its way back."""
        if device == self.device:
            return self
        if self.op is not operation.CONSTANT:
            return ops.to_device(self, device=device)
        # It stays a constant. A bare number is part of a formula, so observers see no op for it.
        moved = ops.to_device(self, device=device) if self.ndim else Value._wrap(move(self._array, device))
        moved.op, moved.name = self.op, self.name
        return moved

    @property
    def is_leaf(self) -> bool:
        return not self.inputs

    @property
    def source(self) -> Source | None:
        """The user's line that computed this node."""
        return Source.at(self._site) if self._site else None

    def named(self, name: str) -> Self:
        """Name this node for drawings and messages, and return it."""
        self.name = name
        return self

    def __repr__(self) -> str:
        parts = [np.array2string(to_host(self._array), separator=", ", prefix="Value(", precision=4)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.device != "cpu":
            parts.append(f"device={self.device!r}")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if self.requires_grad:
            parts.append("requires_grad=True" if self.is_leaf else f"op={self.op.name}")
        return f"Value({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copied or pickled `Value` is a leaf: the graph stays behind."""
        for observer in state.observers:
            observer.on_escape(self)
        return {key: getattr(self, key) for key in ("_array", "_grad", "requires_grad", "name")}

    # Gradients

    def requires_grad_(self, flag: bool = True) -> Self:
        """Ask for this leaf's gradient, or freeze it with `False`."""
        if flag and self.dtype.kind != "f":
            mend = "write 2.0 for 2, or pass dtype=float"
            raise mistake(f"only floats have gradients, not {self.dtype}: {mend}", TypeError)
        if flag and self.op is operation.CONSTANT:  # such as `zeros_like(x)`, which is now to be trained
            self.op = operation.LEAF
        self.requires_grad = flag
        return self

    @property
    def grad(self) -> Value | None:
        """The gradient that `backward()` left here, or `None`."""
        for observer in state.observers:
            observer.on_get_grad(self)
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            grad = self._like_self(grad, "gradient").detach()
        for observer in state.observers:
            observer.on_set_grad(self, grad)
        self._grad = grad

    def backward(self, upstream: Any = None, *, keep_inner: bool = True) -> None:
        """Fill `.grad` on every node that leads here. A tensor output needs `upstream`, its own gradient.

        Leaves accumulate across calls. Inner nodes hold the latest pass, or nothing with `keep_inner=False`.
        """
        backward.fill_grads(self, upstream, keep_inner)

    # Updates

    @property
    def data(self) -> Value:
        """The same numbers without the graph. Assigning to it updates a leaf."""
        return self.detach()

    @data.setter
    def data(self, data: Any) -> None:
        if self.inputs:
            raise mistake(f"only a leaf can be updated, not the result of {self.op.name}", RuntimeError)
        self._assign(self._like_self(data, "data"))

    def _assign(self, new: Value) -> None:
        for observer in state.observers:
            observer.on_assign(self, new)
        self._array = new._array

    def _like_self(self, data: Any, role: str) -> Value:
        """`data` as a `Value` of this shape and dtype, on this device."""
        value = data if isinstance(data, Value) else as_value(data)
        given, own = value._array, self._array
        if given.shape != own.shape:
            raise mistake(
                f"{self.name or 'a Value'} of shape {own.shape} cannot take {role} of shape {given.shape}"
            )
        value = value if given.dtype == own.dtype else value.astype(own.dtype)
        return value if type(given) is type(own) else value.to(self.device)

    def _update(self, op: Op, other: Any) -> Value:
        """`w -= step` updates a leaf that requires a gradient. On anything else it is `w = w - step`."""
        if self.inputs or not self.requires_grad:
            return op(self, other)
        if state.recording:
            raise mistake(
                f"this would change {self.name or 'a leaf'}, which requires a gradient. Do a training update "
                "under `with tn.no_grad():`. For a new node, write `x = x + y` instead of `x += y`",
                RuntimeError,
            )
        self.data = op(self, other)
        return self

    # Ways out of the graph

    def detach(self) -> Value:
        """The same numbers as a new leaf, which needs no gradient."""
        return ops.detach(self) if state.observers else Value._wrap(self._array)

    def numpy(self) -> Array:
        """The numbers, as a read-only NumPy array. No gradient flows through what you compute from it."""
        for observer in state.observers:
            observer.on_escape(self)
        return read_only(to_host(self._array))

    def item(self) -> Any:
        """The one number in this `Value`, as a Python number."""
        if self._array.size != 1:
            raise mistake(f"a Value of shape {self.shape} is not one number: reduce it, or use .numpy()")
        for observer in state.observers:
            observer.on_escape(self)
        return self._array.item()


def _entering(data: Any, dtype: DTypeLike | None = None) -> Array:
    try:
        return copy_in(data, dtype)
    except (TypeError, ValueError) as error:  # text, `None`, or rows of different lengths
        raise mistake(str(error), TypeError if isinstance(error, TypeError) else ValueError) from None


def holds_values(data: Any) -> bool:
    """Is this a `Value`, or a (nested) list with one in it?"""
    return isinstance(data, Value) or (isinstance(data, (list, tuple)) and any(map(holds_values, data)))


def as_value(data: Any) -> Value:
    """`data` as a `Value`: itself if it is one, stacked if it is a list of them, and otherwise a constant."""
    if isinstance(data, Value):
        return data
    return ops.stack(data) if holds_values(data) else operation.constant(_entering(data))


# Ops make Values, and a Value's methods are ops, so these imports wait until the class exists.
from . import backward, operation, ops  # noqa: E402
