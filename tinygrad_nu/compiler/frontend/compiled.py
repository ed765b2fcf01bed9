"""`jit`, and the callable that it returns: find or make the trace that fits a call, and run it."""

import functools
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any, overload

from ...ir.program import Program
from ...support.dtypes import Array
from ...support.modes import state
from ...value import Value
from .arguments import Arguments
from .backends import choose_backend
from .tracing import TraceError
from .version import Version, trace_call

MOST_VERSIONS = 64  # kept per function and thread; the oldest goes first
_MANY_TRACES = 10  # for one set of argument shapes
_UNSETTLED = 3  # traces in a row that could not be kept


class _Cache(threading.local):
    """Each thread has its own random key and its own buffers, and so its own versions."""

    def __init__(self) -> None:
        self.versions: dict[Hashable, list[Version]] = {}
        self.pinned: set[Value] = set()
        self.fixed_numbers = False
        self.unsettled = 0
        self.latest: Version | None = None


class Compiled:
    """A function that runs as compiled code. `backend` is "c", "numpy" or "cuda"."""

    def __init__(self, function: Callable[..., Any], backend: str | None = None) -> None:
        if not callable(function):
            raise TypeError(f"jit compiles a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._requested = function, backend
        self.backend = self._preferred = choose_backend(backend)
        self._cache = _Cache()

    def __call__(self, *positional: Any, **named: Any) -> Any:
        cache = self._cache
        if state.observers or cache.unsettled >= _UNSETTLED:  # whoever is watching must see each op
            return self._function(*positional, **named)
        arrays: Sequence[Array] = positional
        values: dict[int, Value] = {}
        version = cache.latest
        if named or not (version and version.takes(positional) and version.fits(values)):
            version, arguments = self._find(positional, named)
            arrays, values = arguments.arrays, arguments.values
        try:
            return version.run(arrays, values)
        except (IndexError, ValueError, TypeError) as error:
            fault = error
        # This raises the eager error, and undoes what came before it.
        trace_call(self._function, Arguments(positional, named, cache.pinned, cache.fixed_numbers))
        raise fault

    def prepare(self, *positional: Any, **named: Any) -> None:
        """Trace and build for arguments like these, without changing any Value."""
        self._find(positional, named)

    def _find(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Version, Arguments]:
        cache = self._cache
        arguments = Arguments(positional, named, cache.pinned, cache.fixed_numbers)
        for version in cache.versions.get((arguments.key, state.recording), ()):
            if version.fits(arguments.values):
                break
        else:
            version, arguments = self._add_version(positional, named)
        cache.latest = version
        return version, arguments

    def source(self) -> str:
        """The generated code behind the latest call."""
        return self._latest().runner.source

    def program(self) -> Program:
        """The ops behind the latest call, as the back end was given them. Print it to read it."""
        return self._latest().trace.program

    def _latest(self) -> Version:
        if self._cache.latest is None:
            raise RuntimeError("there is no code until the shapes are known: call the function first")
        return self._cache.latest

    def _add_version(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Version, Arguments]:
        cache = self._cache
        arguments = Arguments(positional, named, cache.pinned, cache.fixed_numbers)
        try:
            traced, stand_ins = trace_call(self._function, arguments)
        except (TraceError, TypeError):
            # Perhaps the function needs a Python number as such, for a size or an `if`.
            fixed = Arguments(positional, named, cache.pinned, fixed_numbers=True)
            if fixed.key == arguments.key:
                raise
            arguments = fixed
            try:
                traced, stand_ins = trace_call(self._function, arguments)
            except (TraceError, TypeError) as error:
                raise error from None
            cache.fixed_numbers = True
        version = Version(traced, stand_ins, self._preferred, self._requested is None)
        if shared := version.shared(arguments.values):
            cache.pinned |= shared
            return self._add_version(positional, named)
        version.build()
        version.takes = arguments.recogniser()
        self.backend = version.runner.backend
        self._keep(version, (arguments.key, state.recording))
        return version, arguments

    def _keep(self, version: Version, key: Hashable) -> None:
        cache, name = self._cache, getattr(self, "__name__", "this function")
        cache.unsettled = 0 if version.trace.guard else cache.unsettled + 1
        if cache.unsettled == _UNSETTLED:
            _warn(
                f"{name} runs eagerly from now on: on every call it changes a module's attribute, or keeps a "
                "Value that it computed. Return such a Value, or assign it to a leaf's .data"
            )
        if version.trace.guard is None:
            return
        versions = cache.versions[key] = [version, *cache.versions.pop(key, [])]
        if len(versions) == _MANY_TRACES:
            _warn(
                f"{name} has been compiled {_MANY_TRACES} times for the same shapes, since a Python variable "
                "or setting that it reads keeps changing. Pass that as a float or an array argument"
            )
        if sum(map(len, cache.versions.values())) > MOST_VERSIONS:
            oldest = next(iter(cache.versions))
            cache.versions[oldest].pop()
            if not cache.versions[oldest]:
                del cache.versions[oldest]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no traces, since those belong to the original's parameters."""
        return Compiled, (self._function, self._requested)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=5)


@overload
def jit(fn: Callable[..., Any], backend: str | None = None) -> Compiled: ...
@overload
def jit(*, backend: str | None = None) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(
    fn: Callable[..., Any] | None = None, backend: str | None = None
) -> Compiled | Callable[[Callable[..., Any]], Compiled]:
    """Compile a function of tensors, such as a whole training step. Arrays or Values in, Values out.

    `backend` is "c", "numpy" or "cuda". The default is "cuda" for tensors on the GPU, and otherwise "c" where
    there is a C compiler.

    >>> square = jit(lambda x: x * x, backend="numpy")
    >>> square([1.0, 2.0])
    Value([1., 4.])
    """
    return functools.partial(Compiled, backend=backend) if fn is None else Compiled(fn, backend)
