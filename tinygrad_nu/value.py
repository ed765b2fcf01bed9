"""`Value`: a tensor, and a node of the computation graph that remembers how it was computed."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Never, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from .support.conversions import Conversions
from .support.devices import device_of
from .support.dtypes import Array, Shape
from .support.errors import mistake
from .support.modes import state
from .support.provenance import Origin, Scope, Site, Source

if TYPE_CHECKING:
    from .operation import Op
    from .ops.axes import Axes


class Value(Conversions):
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

    # How the node was computed: `op(*inputs, **options)`. `Op.apply` fills these in, and a leaf has none.
    op: Op
    inputs: tuple[Value, ...] = ()
    options: dict[str, Any] = {}  # noqa: RUF012 (shared by all leaves, never changed)
    _read: tuple[Array, ...] = ()  # the inputs' arrays at the time, which backpropagation will need

    # Where it was computed, for error messages and pictures.
    scope: Scope | None = None  # the call of a module
    origin: Origin | None = None  # for a node made by a rule: the forward node and its input
    _site: Site | None = None  # the user's line
    _layer_site: Site | None = None  # the line inside one of our layers

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        source = as_value(data) if holds_values(data) else None
        self._array = leaves.array_of(data if source is None else source._array, dtype)
        self.name = name
        self.requires_grad_(requires_grad)
        for observer in state.observers:  # such as a tracer, which `jit` uses to see what a function does
            observer.on_leaf(self)
        if source is not None:
            leaves.copy_into(self, source, listed=source is not data)

    @staticmethod
    def _wrap(array: Array) -> Value:
        """A leaf around an array that nobody else can write into, without copying it."""
        value = object.__new__(Value)
        value._array = array
        return value

    # Gradients

    def backward(self, upstream: Any = None, *, keep_inner: bool = True) -> None:
        """Fill `.grad` on every node that leads here. A tensor output needs `upstream`, its own gradient.

        Leaves accumulate across calls. Inner nodes hold the latest pass, or nothing with `keep_inner=False`.
        """
        backward.fill_grads(self, upstream, keep_inner)

    @property
    def grad(self) -> Value | None:
        """The gradient that `backward()` left here, or `None`."""
        for observer in state.observers:
            observer.on_get_grad(self)
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            grad = leaves.like(self, grad, "gradient").detach()
        for observer in state.observers:
            observer.on_set_grad(self, grad)
        self._grad = grad

    def requires_grad_(self, flag: bool = True) -> Self:
        """Ask for this leaf's gradient, or freeze it with `False`."""
        if flag and self.dtype.kind != "f":
            fix = "write 2.0 for 2, or pass dtype=float"
            raise mistake(f"only floats have gradients, not {self.dtype}: {fix}", TypeError)
        if flag and self.op is operation.CONSTANT:  # such as `zeros_like(x)`, which is now to be trained
            self.op = operation.LEAF
        self.requires_grad = flag
        return self

    def detach(self) -> Value:
        """The same numbers as a new leaf, which needs no gradient."""
        return ops.detach(self) if state.observers else Value._wrap(self._array)

    @property
    def data(self) -> Value:
        """The same numbers without the graph. Assigning to it updates a leaf, as an optimizer does."""
        return leaves.data_of(self)

    @data.setter
    def data(self, data: Any) -> None:
        leaves.assign(self, data)

    def _assign(self, new: Value) -> None:
        for observer in state.observers:
            observer.on_assign(self, new)
        self._array = new._array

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
        return self if device == self.device else leaves.moved(self, device)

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

    # Each of the remaining methods only applies an op.

    def __add__(self, other: Any) -> Value:
        return ops.add.apply((self, other), {})

    def __sub__(self, other: Any) -> Value:
        return ops.subtract.apply((self, other), {})

    def __mul__(self, other: Any) -> Value:
        return ops.multiply.apply((self, other), {})

    def __truediv__(self, other: Any) -> Value:
        return ops.divide.apply((self, other), {})

    def __pow__(self, other: Any) -> Value:
        return ops.power.apply((self, other), {})

    def __matmul__(self, other: Any) -> Value:
        return ops.matmul.apply((self, other), {})

    def __floordiv__(self, other: Any) -> Value:
        return ops.floor_divide.apply((self, other), {})

    def __mod__(self, other: Any) -> Value:
        return ops.remainder.apply((self, other), {})

    def __and__(self, other: Any) -> Value:
        return ops.logical_and.apply((self, other), {})

    def __or__(self, other: Any) -> Value:
        return ops.logical_or.apply((self, other), {})

    def __lt__(self, other: Any) -> Value:
        return ops.less.apply((self, other), {})

    def __le__(self, other: Any) -> Value:
        return ops.less_equal.apply((self, other), {})

    def __gt__(self, other: Any) -> Value:
        return ops.greater.apply((self, other), {})

    def __ge__(self, other: Any) -> Value:
        return ops.greater_equal.apply((self, other), {})

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else ops.equal(self, other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else ops.not_equal(self, other)

    __hash__ = object.__hash__  # nodes are dictionary keys by identity

    def __neg__(self) -> Value:
        return ops.negative(self)

    def __pos__(self) -> Value:
        return self

    def __invert__(self) -> Value:
        return ops.logical_not(self)

    def abs(self) -> Value:
        return ops.abs(self)

    def exp(self) -> Value:
        return ops.exp(self)

    def log(self) -> Value:
        return ops.log(self)

    def sqrt(self) -> Value:
        return ops.sqrt(self)

    def tanh(self) -> Value:
        return ops.tanh(self)

    def sigmoid(self) -> Value:
        return ops.sigmoid(self)

    def relu(self) -> Value:
        return ops.relu(self)

    __abs__ = abs

    # Reductions. `unknown` lets the op say what it takes in place of, say, PyTorch's `dim=`.

    def sum(self, axis: Axes = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.sum(self, axis=axis, keepdims=keepdims, **unknown)

    def mean(self, axis: Axes = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.mean(self, axis=axis, keepdims=keepdims, **unknown)

    def prod(self, axis: Axes = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.prod(self, axis=axis, keepdims=keepdims, **unknown)

    def max(self, axis: Axes = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.max(self, axis=axis, keepdims=keepdims, **unknown)

    def min(self, axis: Axes = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.min(self, axis=axis, keepdims=keepdims, **unknown)

    def argmax(self, axis: int | None = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.argmax(self, axis=axis, keepdims=keepdims, **unknown)

    def argmin(self, axis: int | None = None, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.argmin(self, axis=axis, keepdims=keepdims, **unknown)

    def var(self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.var(self, axis=axis, ddof=ddof, keepdims=keepdims, **unknown)

    def std(self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, **unknown: Never) -> Value:
        return ops.std(self, axis=axis, ddof=ddof, keepdims=keepdims, **unknown)

    def cumsum(self, axis: int | None = None, **unknown: Never) -> Value:
        return ops.cumsum(self, axis=axis, **unknown)

    def cumprod(self, axis: int | None = None) -> Value:
        return ops.cumprod(self, axis)

    def argsort(self, axis: int | None = -1) -> Value:
        return ops.argsort(self, axis)

    def squeeze(self, axis: Axes = None, **unknown: Never) -> Value:
        return ops.squeeze(self, axis=axis, **unknown)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Value:
        return ops.any(self, axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Value:
        return ops.all(self, axis, keepdims)

    def clip(self, min: Any = None, max: Any = None) -> Value:
        return ops.clip(self, min, max)

    def dot(self, b: Any) -> Value:
        return ops.dot(self, b)

    def round(self, decimals: int = 0) -> Value:
        return ops.round(self, decimals)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
        return ops.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
        return ops.trace(self, offset, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> Value:
        return ops.repeat(self, repeats, axis)

    def take(self, indices: Any, axis: int | None = None) -> Value:
        return ops.take(self, indices, axis)

    def copy(self) -> Value:
        return ops.identity(self)

    conj = conjugate = copy  # all numbers here are real
    real = property(copy)

    def astype(self, dtype: DTypeLike) -> Value:
        return self if self._array.dtype == dtype else ops.astype(self, dtype=np.dtype(dtype))

    def reshape(self, *shape: Any) -> Value:
        return ops.reshape(self, shape=shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> Value:
        return self.reshape((-1,))

    ravel = flatten

    def transpose(self, *axes: Any) -> Value:
        return ops.transpose(self, axes=axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        return ops.swapaxes.apply((self,), {"axis1": operator.index(axis1), "axis2": operator.index(axis2)})

    @property
    def T(self) -> Value:
        return ops.transpose.apply((self,), {"axes": None})

    @property
    def mT(self) -> Value:
        """Each matrix of a batch, transposed."""
        return ops.swapaxes.apply((self,), {"axis1": -1, "axis2": -2})

    def __getitem__(self, subscript: Any) -> Value:
        return ops.getitem(self, subscript)

    def __setitem__(self, index: Any, new: Any) -> NoReturn:
        raise mistake("a Value cannot be changed in place: write `x = x.at[index].set(new)`", TypeError)

    def sort(self, *arguments: Any, **options: Any) -> NoReturn:
        raise mistake("a Value cannot be sorted in place: write `x = tn.sort(x)`", TypeError)

    def __iter__(self) -> Iterator[Value]:
        return (self[row] for row in range(len(self)))

    @property
    def at(self) -> ops.subscripts.At:
        """`x.at[index].set(v)` and `x.at[index].add(v)` give a changed copy of `x`."""
        return ops.subscripts.At(self)

    # `2 * x` and the like, where the Value is on the right

    def __radd__(self, other: Any) -> Value:
        return ops.add.apply((other, self), {})

    def __rsub__(self, other: Any) -> Value:
        return ops.subtract.apply((other, self), {})

    def __rmul__(self, other: Any) -> Value:
        return ops.multiply.apply((other, self), {})

    def __rtruediv__(self, other: Any) -> Value:
        return ops.divide.apply((other, self), {})

    def __rpow__(self, other: Any) -> Value:
        return ops.power.apply((other, self), {})

    def __rmatmul__(self, other: Any) -> Value:
        return ops.matmul.apply((other, self), {})

    def __rfloordiv__(self, other: Any) -> Value:
        return ops.floor_divide.apply((other, self), {})

    def __rmod__(self, other: Any) -> Value:
        return ops.remainder.apply((other, self), {})

    def __rand__(self, other: Any) -> Value:
        return ops.logical_and.apply((other, self), {})

    def __ror__(self, other: Any) -> Value:
        return ops.logical_or.apply((other, self), {})

    # `w -= step` and the like

    def __iadd__(self, other: Any) -> Value:
        return leaves.update(self, ops.add, other)

    def __isub__(self, other: Any) -> Value:
        return leaves.update(self, ops.subtract, other)

    def __imul__(self, other: Any) -> Value:
        return leaves.update(self, ops.multiply, other)

    def __itruediv__(self, other: Any) -> Value:
        return leaves.update(self, ops.divide, other)

    def __ipow__(self, other: Any) -> Value:
        return leaves.update(self, ops.power, other)

    def __imatmul__(self, other: Any) -> Value:
        return leaves.update(self, ops.matmul, other)

    def __ifloordiv__(self, other: Any) -> Value:
        return leaves.update(self, ops.floor_divide, other)

    def __imod__(self, other: Any) -> Value:
        return leaves.update(self, ops.remainder, other)

    def __iand__(self, other: Any) -> Value:
        return leaves.update(self, ops.logical_and, other)

    def __ior__(self, other: Any) -> Value:
        return leaves.update(self, ops.logical_or, other)

    # `np.tanh(x)` and `np.concatenate([x, y])` record the same nodes as our own functions.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        return call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_numpy(function, arguments, options)


def holds_values(data: Any) -> bool:
    """Is this a `Value`, or a (nested) list with one in it?"""
    return isinstance(data, Value) or (isinstance(data, (list, tuple)) and any(map(holds_values, data)))


def as_value(data: Any) -> Value:
    """`data` as a `Value`: itself if it is one, stacked if it is a list of them, and otherwise a constant."""
    if isinstance(data, Value):
        return data
    return ops.stack(data) if holds_values(data) else operation.constant(leaves.array_of(data))


# Ops make Values, and a Value's methods are ops, so these imports wait until the class exists.
from . import backward, operation, ops  # noqa: E402
from .support import leaves  # noqa: E402
from .support.numpy_dispatch import call_numpy  # noqa: E402
