"""Giving compiled code the memory of parameters and other state, without breaking what a `Value` promises.

No array that someone can see is ever written into. An array that only its own leaf holds is updated in
place, and any other is first replaced by a copy. `support/interpreter.py` tells which is which.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...support.dtypes import Array
from ...support.interpreter import ONLY_HOLDER, reference_count
from ...support.interrupts import uninterrupted
from ..frontend.conditions import Conditions
from ..frontend.tracing import Slot, assign
from ..loops.memory_plan import LINE
from ..loops.views import Buffer


class _Store(bytearray):
    """The memory behind an array that was made here. Every view of it refers to that array, and so counts."""


def _new_array(buffer: Buffer) -> Array:
    store = _Store(buffer.size * buffer.dtype.itemsize + LINE)
    skip = -np.frombuffer(store, np.uint8).ctypes.data % LINE
    return np.ndarray(buffer.shape, buffer.dtype, store, skip)


def _is_unshared(slot: Slot) -> bool:
    """Ask this before taking the slot's array into a variable, which would count too."""
    if slot.is_grad and reference_count(slot.leaf._grad) != ONLY_HOLDER:  # which `None` never is
        return False
    holder: Any = slot.leaf._grad if slot.is_grad else slot.leaf
    return reference_count(holder._array) == ONLY_HOLDER


def _may_use(array: Any, written: bool, unshared: bool) -> bool:
    if written:
        return unshared and type(array.base) is _Store
    return bool(array.flags.c_contiguous and array.flags.aligned)


class Binding:
    """`arrays` has the memory for each of `buffers`, from `unchanged()` or `refresh()` until `release()`."""

    def __init__(self, slots: dict[Buffer, Slot], read: set[Buffer], written: set[Buffer]) -> None:
        self.buffers, self._slots = list(slots), list(slots.values())
        self._read, self._written = read, written
        self._known: list[Callable[[], Array | None]] = [lambda: None] * len(slots)
        self._pending: list[tuple[Slot, Array]] = []
        self.arrays: list[Array] = []

        conditions, arrays = Conditions(), []
        for n, (buffer, (leaf, is_grad)) in enumerate(slots.items()):
            holder = conditions.expression("{}._grad" if is_grad else "{}", leaf)
            arrays.append(array := f"{holder}._array")
            if is_grad:
                conditions.require(f"{{}}({holder}) == {ONLY_HOLDER}", reference_count)
            conditions.require(f"{array} is known[{n}]()")
            if buffer in written:
                conditions.require(f"{{}}({array}) == {ONLY_HOLDER}", reference_count)
        self._if_unchanged = conditions.function("known", f"[{', '.join(arrays)}]")

    def unchanged(self) -> bool:
        """The usual case: the same arrays as last time, and still unshared."""
        self.arrays, self._pending = [], []
        arrays = self._if_unchanged(self._known)
        self.arrays = arrays or []
        return arrays is not None

    def refresh(self) -> bool:
        """Find memory for every slot. False if one no longer holds what was traced."""
        self._known = [lambda: None] * len(self._known)
        self.arrays, self._pending = [], []
        for slot, buffer in zip(self._slots, self.buffers):
            unshared = _is_unshared(slot)
            held = slot.get()
            fits = type(held) is np.ndarray and (held.shape, held.dtype) == (buffer.shape, buffer.dtype)
            if not fits and buffer in self._read:
                return False
            if held is not None and fits and _may_use(held, buffer in self._written, unshared):
                self.arrays.append(held)
            else:
                self.arrays.append(array := _new_array(buffer))
                if buffer in self._read:  # the same numbers, so the leaf can have them at once
                    array[...] = held
                    slot.set(array)
                else:
                    self._pending.append((slot, array))
            del held  # the next slot may hold the same array
        return True

    def remember(self) -> None:
        """The compiled code now points at these arrays."""
        self._known = [weakref.ref(array) for array in self.arrays]

    def release(self) -> None:
        """After a run that succeeded, the leaves get the arrays that were made for them."""
        if self._pending:
            uninterrupted(partial(assign, self._pending))
        self.arrays, self._pending = [], []
