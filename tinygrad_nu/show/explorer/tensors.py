"""The tensors of a page: their statistics, a heat map of each, and as many entries as its limit allows."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...support.devices import to_host
from ...support.dtypes import Array
from .. import summaries

MOST_ENTRIES = 2_000_000  # of all a page's tensors together, at 4 characters each
HEAT_CELLS = 500_000  # of all its heat maps together, at a byte each
SHADES = np.r_[0:128, np.nan, -127:0] / 127  # of each such byte: it is signed, and -128 is a NaN or an inf


class Tensors:
    """Numbers the arrays of a page. Many ops pass an array on unchanged, and the page holds it once."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._arrays: list[Array] = []
        self.favoured: set[int | None] = set()  # these get up to half of the limit before any other
        self.masked: set[int | None] = set()  # their -inf is deliberate

    def refer(self, array: Array | None) -> int | None:
        if array is None:
            return None
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self._arrays)
            self._arrays.append(array)
        return self._numbers[id(array)]

    def described(self) -> list[dict[str, Any]]:
        sizes = np.array([array.size for array in self._arrays])
        first = _shares(sizes * [n in self.favoured for n in range(len(sizes))], MOST_ENTRIES // 2)
        held = first + _shares(sizes - first, MOST_ENTRIES - first.sum())
        side = int(np.clip((HEAT_CELLS / len(sizes)) ** 0.5, 4, 24))
        return [
            _tensor(to_host(array), int(held[n]), side, n in self.masked)
            for n, array in enumerate(self._arrays)
        ]


def _shares(sizes: Sequence[int] | Array, total: int) -> Array:
    """The sizes, cut off at the one height that makes their sum at most `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size > (height := total // (len(sizes) - done)):
            return np.asarray(np.minimum(sizes, height))
        total -= size
    return np.asarray(sizes)


def _tensor(array: Array, held: int, side: int, is_masked: bool) -> dict[str, Any]:
    entries, is_finite, is_float = array.flat[:held], np.isfinite(array), array.dtype.kind == "f"
    return {
        "shape": array.shape,
        "dtype": str(array.dtype),
        "size": array.size,
        "held": held,
        "isFloat": is_float,
        "entries": _packed(entries) if is_float else ",".join(str(int(x)) for x in entries.tolist()),
        "largest": float(np.abs(array[is_finite].astype(np.float64)).max(initial=0)),
        "statistics": summaries.statistics(array),
        "masked": summaries.masked(array) if is_masked else None,
        "trouble": (trouble := None if is_masked else summaries.trouble(array)),
        "firstTrouble": trouble and int(is_finite.argmin()),
        "zero": summaries.is_zero(array),
        "heat": _heat_map(array, side) if array.size else None,
    }


def _packed(entries: Array) -> str:
    """Four significant digits and a decimal exponent fit three bytes, for any dtype. See `entries.js`."""
    is_finite = np.isfinite(entries)
    x = np.where(is_finite, entries, 0).astype(np.float64)
    exponent = np.floor(np.log10(np.where(x == 0, 1, np.abs(x)))) - 3
    digits = np.round(
        x / 10 ** (exponent // 2) / 10 ** (exponent - exponent // 2)
    )  # 10**exponent may underflow
    carried = np.abs(digits) > 9999
    digits, exponent = np.where(carried, digits / 10, digits), exponent + carried
    # The exponent -400 stands for a division by zero, which gives an infinity of either sign, or NaN.
    digits = np.where(is_finite, digits, np.nan_to_num(np.sign(entries)))
    codes = np.where(is_finite, exponent + 400, 0) * 20000 + digits + 10000
    return base64.b64encode(codes.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()).decode()


def _heat_map(array: Array, side: int) -> dict[str, Any]:
    shades = summaries.shades(array, side, side)
    cells = np.nan_to_num(np.round(shades * 127), nan=-128).astype(np.int8)  # see `SHADES`
    rows, columns = cells.shape
    return {"rows": rows, "columns": columns, "cells": base64.b64encode(cells.tobytes()).decode()}
