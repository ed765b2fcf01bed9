"""Random tensors. The only state is a key, which is a tensor, so compiled steps draw fresh numbers too."""

import inspect
import os
import pickle
import random
import threading
from types import CellType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..value import Value, as_value
from .dtypes import Shape
from .errors import mistake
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


def generator_states(f: Any) -> list[Any]:
    """Those of NumPy's and Python's own generators, and of any that the function `f` names directly."""
    f = inspect.unwrap(f)
    cells = [cell for cell in getattr(f, "__closure__", None) or () if cell != CellType()]  # not empty
    named = map(f.__globals__.get, f.__code__.co_names) if inspect.isfunction(f) else ()
    things = [vars(np.random)["get_bit_generator"](), *named, *(cell.cell_contents for cell in cells)]
    found = [x.bit_generator if type(x) is np.random.Generator else x for x in things]
    states = [x.state for x in found if issubclass(type(x), np.random.BitGenerator)]
    return [pickle.dumps(states), random.getstate()]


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


def randint(low: Any, high: Any = None, size: int | Shape = (), *, device: str = "cpu") -> Value:
    """Integers in [low, high), or without `high` in [0, low), as in NumPy. The bounds may be tensors."""
    first, end = map(as_value, (0, low) if high is None else (low, high))
    if not {first.dtype.kind, end.dtype.kind} <= set("iu"):
        raise mistake("randint(low, high, size) takes integer bounds", TypeError)
    first = first.astype(np.int64)
    count = ops.check_ids(end.astype(np.int64) - first - 1, size=2**32, role="randint's high - low - 1 =") + 1
    coarse, fine = rand((2, *np.broadcast_shapes(size, count.shape)), dtype=np.float64, device=device)
    return first + ((coarse + fine * 2.0**-24) * count).astype(np.int64)  # 48 bits, so that all are as likely


def categorical(logits: Any, axis: int = -1, size: int | Shape = ()) -> Value:
    """Indices along an axis, drawn with the probabilities softmax(logits). `size` adds leading axes of draws.

    This is the Gumbel-max trick: the largest of the logits, after adding -log(-log(uniform)) to each.
    """
    x = as_value(logits).detach()
    axis = np.lib.array_utils.normalize_axis_index(axis, x.ndim) - x.ndim
    uniform = ops.maximum(rand(np.broadcast_shapes(size) + x.shape, device=x.device), 2.0**-25)
    top = x.max(axis, keepdims=True)
    drawn = (x - top - ops.log(-ops.log(uniform))).argmax(axis)
    role = "logits that hold NaN or inf, or only -inf, give no class:"
    return ops.check_ids(ops.where(ops.isfinite(top.squeeze(axis)), drawn, -1), size=x.shape[axis], role=role)
