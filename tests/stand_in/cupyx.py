"""The one function of `cupyx` that is used, beside the stand-in for CuPy."""

import contextlib

import cupy


@contextlib.contextmanager
def errstate(*, linalg):
    cupy.LINALG_ERRORS.append(linalg)
    try:
        yield
    finally:
        cupy.LINALG_ERRORS.pop()
