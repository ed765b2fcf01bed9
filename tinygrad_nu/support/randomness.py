"""Random tensors. The only state is a key, which is a tensor, so compiled steps draw fresh numbers too."""

import os
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..value import Value
from .dtypes import Shape
from .modes import setting


class _Stream(threading.local):
    """Each thread has its own key. One that never calls `seed` gets a key derived from the latest seed."""

    seeds = np.random.SeedSequence()
    is_seeded = False

    def __init__(self) -> None:
        with setting(observers=()):  # the key outlives any trace in which it is first needed
            self.key = Value(_first_key(_Stream.seeds.spawn(1)[0]), name="key")


def _first_key(seeds: np.random.SeedSequence) -> np.int64:
    return np.int64(seeds.generate_state(1, np.uint64)[0] >> np.uint64(2))  # far from overflowing


stream = _Stream()


def seed(number: int) -> None:
    """Make this thread's initial weights, dropout masks, shuffles and random tensors repeatable."""
    _Stream.seeds, _Stream.is_seeded = np.random.SeedSequence(number), True
    stream.key.data = _first_key(_Stream.seeds)


def _after_fork() -> None:
    """Workers that were never seeded must not all draw their parent's numbers."""
    if not _Stream.is_seeded:
        _Stream.seeds = np.random.SeedSequence()
        stream.key._array = np.asarray(_first_key(_Stream.seeds))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def next_key() -> Value:
    stream.key.data = stream.key + 1
    return stream.key.detach()


def generator() -> np.random.Generator:
    """A NumPy generator that follows `seed`, for work outside the graph: initial weights and shuffling."""
    return np.random.default_rng(next_key().item())


def rand(*shape: int | Shape, dtype: DTypeLike = np.float32, device: str = "cpu") -> Value:
    """Uniform numbers in [0, 1), with 24 random bits each. Both devices draw the same ones."""
    if np.dtype(dtype).char not in "fd":
        raise TypeError(f"random numbers are float32 or float64, not {np.dtype(dtype)}")
    sizes: Any = shape[0] if len(shape) == 1 else shape
    return ops.uniform(next_key().to(device), shape=np.broadcast_shapes(sizes)).astype(dtype)


def randn(*shape: int | Shape, dtype: DTypeLike = np.float32, device: str = "cpu") -> Value:
    """Standard normal numbers, by the Box-Muller transform."""
    radius = ops.sqrt(-2 * ops.log1p(-rand(*shape, dtype=dtype, device=device)))
    return radius * ops.cos(2 * np.pi * rand(*shape, dtype=dtype, device=device))
