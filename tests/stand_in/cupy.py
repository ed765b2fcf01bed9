"""Stands in for CuPy where there is no GPU. NumPy does the arithmetic, behind CuPy's restrictions.

An array refuses to become a NumPy array, to meet one, and to do what CuPy cannot. Where CuPy would
silently give another answer than NumPy, it raises `AssertionError`.
"""

import types

import numpy as np

FUNCTIONS = frozenset(
    """abs absolute add all allclose amax amin any arange argmax argmin array array_equal asarray
    ascontiguousarray bitwise_and bitwise_or bitwise_xor broadcast_to clip concatenate copy copyto cos cumsum
    divide dot einsum empty empty_like equal exp exp2 expand_dims expm1 flip floor floor_divide full full_like
    greater greater_equal invert isfinite isinf isnan left_shift less less_equal log log1p logaddexp
    logical_and logical_not logical_or matmul max maximum mean min minimum moveaxis multiply ndim negative
    nonzero not_equal ones ones_like pad power prod ravel reciprocal remainder reshape right_shift shape sign
    sin size sqrt square squeeze stack std subtract sum swapaxes take take_along_axis tanh transpose var where
    zeros zeros_like arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cosh hypot log10 log2 rint
    sinh tan trunc argsort cumprod tril triu copysign fmod""".split()  # noqa: SIM905
)
LINALG = frozenset({"cholesky", "det", "eigh", "inv", "pinv", "slogdet", "solve", "svd"})
LINALG_ERRORS = ["ignore"]  # the last is what `cupyx.errstate` has asked for
SHARED = frozenset(  # CuPy takes these from NumPy as they are
    """bool_ dtype float16 float32 float64 int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 inf nan
    newaxis pi""".split()  # noqa: SIM905
)
METHODS = frozenset(
    """all any argmax argmin astype clip copy cumsum dot fill flatten max mean min nonzero prod ravel repeat
    reshape squeeze std sum swapaxes take transpose var view""".split()  # noqa: SIM905
)
ATTRIBUTES = frozenset({"dtype", "item", "itemsize", "nbytes", "ndim", "shape", "size", "strides", "tolist"})
_ATOMIC = {"add": ("int32", "int64", "uint32", "uint64", "float16", "float32", "float64")}
_ATOMIC["maximum"] = _ATOMIC["minimum"] = ("int32", "uint32", "uint64", "float32", "float64")
_MISSING_OPTIONS = {"casting", "device", "initial", "like", "where"}


def _unwrapped(item, host_too=False):
    if isinstance(item, list | tuple):
        return type(item)(_unwrapped(part, host_too) for part in item)
    if isinstance(item, np.ndarray) and not host_too:
        raise TypeError("a NumPy array cannot be mixed with a CuPy array")
    return item._numbers if isinstance(item, ndarray) else item


def _wrapped(result):
    if isinstance(result, tuple):
        return tuple(map(_wrapped, result))
    return ndarray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


def _run(function, arguments, options):
    if refused := _MISSING_OPTIONS & options.keys():
        raise TypeError(f"CuPy's {function.__name__} does not take {', '.join(refused)}")
    with np.errstate(all="ignore"):  # a GPU gives no warnings
        return _wrapped(function(*_unwrapped(arguments), **{k: _unwrapped(v) for k, v in options.items()}))


def _linalg(function, arguments, options):
    if function.__name__ == "solve" and arguments[0].shape[:-1] != arguments[1].shape[:-1]:
        raise ValueError("CuPy's solve does not broadcast")
    try:
        return _run(function, arguments, options)
    except np.linalg.LinAlgError as error:
        is_numerical = "Singular" in str(error) or "positive definite" in str(error)
        assert LINALG_ERRORS[-1] == "raise" or not is_numerical, "CuPy would return invalid numbers"
        raise


def _require_same_answer(name, arguments):
    kinds = [np.asarray(x).dtype.kind for x in _unwrapped(arguments)]
    if name in ("floor_divide", "remainder"):
        assert "f" not in kinds, "CuPy would round the quotient first"
    if name == "power" and "f" not in kinds:
        assert np.all(np.asarray(_unwrapped(arguments[1])) >= 0), "CuPy would give 0 or 1"


def _indexed(action, subscript):
    parts = subscript if isinstance(subscript, tuple) else (subscript,)
    try:
        return action(_unwrapped(subscript, host_too=True))
    except IndexError as error:
        advanced = any(isinstance(part, ndarray | np.ndarray | list) for part in parts)
        assert not (advanced and "out of bounds" in str(error)), "CuPy would wrap this index around"
        raise


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, numbers):
        self._numbers = numbers

    def get(self):
        return self._numbers.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a CuPy array does not become a NumPy array implicitly: use .get()")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        known = all(isinstance(x, ndarray | np.ndarray | np.generic | int | float) for x in inputs)
        if ufunc.__name__ not in FUNCTIONS or not known:  # so the subscript of `at` cannot be a tuple
            return NotImplemented
        if method == "at" and self.dtype.name not in _ATOMIC.get(ufunc.__name__, ()):
            raise TypeError(f"CuPy has no {ufunc.__name__}.at for {self.dtype}")
        _require_same_answer(ufunc.__name__, inputs)
        result = _run(getattr(ufunc, method), inputs, options)
        return options["out"][0] if "out" in options else result

    def __array_function__(self, function, kinds, arguments, options):
        if function.__module__ == "numpy.linalg" and function.__name__ in LINALG:
            return _linalg(function, arguments, options)
        if function.__name__ not in FUNCTIONS or function.__module__ != "numpy":
            return NotImplemented
        if function.__name__ == "broadcast_to":
            assert np.min(arguments[1], initial=0) >= 0, "CuPy would make an array of negative size"
        return __getattr__(function.__name__)(*arguments, **options)

    def __getattr__(self, name):
        if name in METHODS:
            return lambda *arguments, **options: _run(getattr(self._numbers, name), arguments, options)
        if name in ATTRIBUTES:
            return getattr(self._numbers, name)
        raise AttributeError(f"a CuPy array has no attribute {name!r}")

    @property
    def T(self):
        return ndarray(self._numbers.T)

    @property
    def flags(self):
        flags = self._numbers.flags
        return type("Flags", (), {"__slots__": (), "c_contiguous": flags.c_contiguous})()

    def __getitem__(self, subscript):
        return _wrapped(_indexed(self._numbers.__getitem__, subscript))

    def __setitem__(self, subscript, new):
        new = _unwrapped(new).copy() if isinstance(new, ndarray) else _unwrapped(new)
        _indexed(lambda places: self._numbers.__setitem__(places, new), subscript)
        stayed = self[subscript]._numbers
        expected = np.empty_like(stayed)
        expected[...] = new
        assert np.array_equal(stayed, expected, equal_nan=True), "CuPy would keep any one of these writes"

    def __len__(self):
        return len(self._numbers)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __bool__(self):
        return bool(self._numbers)

    def __int__(self):
        return int(self._numbers)

    def __float__(self):
        return float(self._numbers)

    def __format__(self, spec):
        return format(self._numbers, spec)

    def __repr__(self):
        return repr(self._numbers)


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        return ndarray(np.asarray(a._numbers, dtype, order))
    return array(a, dtype, order=order or "K")


def array(obj, dtype=None, *, order="K"):
    return ndarray(np.array(_unwrapped(obj, host_too=True), dtype, order=order))


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def __getattr__(name):
    if name in globals():
        return globals()[name]
    if name in SHARED:
        return getattr(np, name)
    if name not in FUNCTIONS:
        raise AttributeError(f"the stand-in for CuPy has no {name!r}: if CuPy has it, add it to FUNCTIONS")
    return lambda *arguments, **options: _run(getattr(np, name), arguments, options)


class CompileException(Exception):
    pass


class RawModule:
    """Nothing here can run a kernel, so `jit` falls back on one op at a time."""

    def __init__(self, *, code, options):
        pass

    def compile(self):
        raise CompileException("the stand-in for CuPy has no compiler")


cuda = types.SimpleNamespace(
    compiler=types.SimpleNamespace(CompileException=CompileException),
    runtime=types.SimpleNamespace(getDeviceCount=lambda: 1, deviceSynchronize=lambda: None),
)
