"""One row in the C target's table is all that an elementwise primitive needs."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu.compiler.c.elementwise import ELEMENTWISE


def primitive(ufunc):
    """The ufunc as the library would declare it."""
    forward = (lambda a: ufunc(a)) if ufunc.nin == 1 else (lambda a, b: ufunc(a, b))
    forward.__name__ = ufunc.__name__
    made = tn.op(broadcasts=True, differentiable=False)(forward)
    made.built_in = True
    return made


def calls_to_numpy(function, expected, *arrays):
    compiled = tn.jit(function, backend="c")
    got = compiled(*arrays).numpy()
    assert got.dtype == expected.dtype
    np.testing.assert_allclose(got, expected, rtol=1e-6)
    return compiled.source().count("in NumPy")


@pytest.mark.parametrize(
    ("ufunc", "row", "dtype"),
    [
        (np.tan, "tan", np.float32),
        (np.arcsin, "asin", np.float64),
        (np.arctan2, "atan2", np.float32),
        (np.isnan, "{a} != {a}", np.float32),
    ],
)
def test_a_row_takes_an_op_from_numpy_to_c(c, monkeypatch, ufunc, row, dtype):
    arrays = np.array([[0.5, -0.25, np.nan], [2, -3, 1]], dtype)[: ufunc.nin]
    monkeypatch.delitem(ELEMENTWISE, ufunc.__name__, raising=False)
    assert calls_to_numpy(primitive(ufunc), ufunc(*arrays), *arrays) == 1
    monkeypatch.setitem(ELEMENTWISE, ufunc.__name__, row)
    assert calls_to_numpy(primitive(ufunc), ufunc(*arrays), *arrays) == 0


def test_integers_do_not_go_through_a_function_of_floats(c, monkeypatch):
    monkeypatch.setitem(ELEMENTWISE, "fmod", "fmod")
    a, b = np.array([2**60 + 1]), np.array([2])
    assert calls_to_numpy(primitive(np.fmod), np.array([1]), a, b) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_square(c, dtype):
    assert calls_to_numpy(tn.square, np.array([9, 4], dtype), np.array([-3, 2], dtype)) == 0
