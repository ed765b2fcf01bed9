"""The keys and values that attention keeps from one piece of a sequence to the next."""

from typing import Any

import numpy as np

from .. import ops
from ..support.modes import consult
from ..value import Value
from .checks import mistake, require_sizes
from .module import Buffer


class KeyValueCache:
    """The keys and values, each (..., heads, T, d_k), that one attention layer has computed so far.

    Pass it as `cache=` with each new piece of a sequence, and the earlier pieces are not computed again.
    With a `capacity`, T is always that, and attention hides the rows that are not filled yet. No shape
    changes from one token to the next, so a step under `jit` is compiled once.
    """

    capacity: int | None = None

    def __init__(self, capacity: int | None = None) -> None:
        self.keys: Value | None = None
        self.values: Value | None = None
        if capacity is not None:
            require_sizes(capacity=capacity)
            self.capacity, self._filled = capacity, Buffer(np.int64(0))

    @property
    def length(self) -> Any:
        """How many positions it holds: an int or, with a capacity, an integer `Value`."""
        consult(vars(self))
        if self.capacity is not None:
            return self._filled + 0  # a new Value, which later tokens do not change
        return 0 if self.keys is None else self.keys.shape[-2]

    def extend(self, k: Value, v: Value) -> tuple[Value, Value]:
        """Append these positions, and return the keys and values of all."""
        if self.capacity is not None:
            raise mistake(
                "a cache of fixed capacity has empty rows, which attention must not see. In place of extend, "
                "call nn.functional.attention(q, k, v, cache=cache)"
            )
        consult(vars(self))
        if self.keys is not None:
            k, v = ops.concatenate([self.keys, k], axis=-2), ops.concatenate([self.values, v], axis=-2)
        self.keys, self.values = k, v
        return k, v

    def select(self, rows: Any) -> None:
        """Keep these sequences of the batch, in this order and with repeats, as a beam search does."""
        if self.keys is not None:
            self._keep(ops.gather(self.keys, rows), ops.gather(self.values, rows))

    def _keys_with(self, new: int) -> int:
        """How many keys attention will be given, once there are `new` more positions."""
        return self.capacity or int(self.length) + new

    def _write(self, k: Value, v: Value) -> tuple[Value, Value]:
        """Fill the next rows of a cache of fixed capacity, and return all of its rows."""
        assert self.capacity is not None
        if k.requires_grad or v.requires_grad:
            raise mistake("no gradient passes through a cache of fixed capacity: use it under tn.no_grad()")
        rows = self.length + np.arange(k.shape[-2])
        rows = ops.check_ids(rows, size=self.capacity, role="the cache is full: position")

        def written(old: Value | None, new: Value) -> Value:
            shape = (*new.shape[:-2], self.capacity, new.shape[-1])
            if old is None:
                old = Value(np.zeros(shape, new.dtype)).to(new.device)
            if old.shape != shape:
                raise mistake(f"the cache holds {old.shape}, which {new.shape} cannot continue")
            return old.at[..., rows, :].set(new)

        k, v = written(self.keys, k), written(self.values, v)
        self._keep(k, v)
        self._filled.data = self._filled + len(rows)
        return k, v

    def _take(self, other: "KeyValueCache") -> None:
        """Make a cache of fixed capacity hold what a growing one does."""
        assert self.capacity is not None
        if other.keys is not None and other.values is not None:
            widths = [(0, 0)] * (other.keys.ndim - 2) + [(0, self.capacity - other.length), (0, 0)]
            self._keep(ops.pad(other.keys, widths), ops.pad(other.values, widths))
        self._filled.data = np.int64(other.length)

    def _keep(self, k: Value, v: Value) -> None:
        """With a capacity they stay the same leaves where possible, since those are what `jit` updates."""
        if self.capacity is None:
            self.keys, self.values = k, v
        elif (
            self.keys is not None
            and self.values is not None
            and _alike(self.keys, k)
            and _alike(self.values, v)
        ):
            self.keys.data, self.values.data = k, v
        else:
            self.keys, self.values = Buffer(k), Buffer(v)


def _alike(a: Value, b: Value) -> bool:
    return (a.shape, a.dtype, a.device) == (b.shape, b.dtype, b.device)
