"""Counter-based random numbers: entry i is a hash of the key and i, so every back end draws the same ones."""

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, Shape


def _scramble(bits: Array) -> Result:
    """MurmurHash3's finaliser: each bit of a uint32 comes to depend on all the others."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


@op(differentiable=False)
def uniform(key: Array, *, shape: Shape) -> Result:
    """For each 64-bit integer `key`, float32 numbers in [0, 1) that depend only on it and their position."""
    low, high = key.reshape(-1, 1).astype(np.uint32), (key.reshape(-1, 1) >> 32).astype(np.uint32)
    first = _scramble(low ^ _scramble(high))
    second = _scramble(first + high + np.uint32(1))
    counter = np.arange(int(np.prod(shape)), dtype=np.uint32, like=key)
    bits = _scramble(_scramble(counter + first) ^ second)
    return ((bits >> 8).astype(np.float32) * 2.0**-24).reshape(key.shape + shape)
