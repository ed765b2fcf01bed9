"""`jit`, and the callable that it returns: find or make the trace that fits a call, and run it."""

import copy
import functools
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext, suppress
from operator import attrgetter
from types import MethodType
from typing import Any, overload

import numpy as np

from ...ir.program import Program
from ...support import errors
from ...support.dtypes import Array
from ...support.modes import state
from ...value import Value
from ..loops.memory_plan import Workspace
from .arguments import Arguments, Policy
from .backends import choose_backend
from .effects import OUTPUT, listening
from .profiling import Profile, profile
from .refusals import TraceError
from .stand_ins import ListArgument, Number, imitating
from .version import Version

MOST_VERSIONS = 64  # kept per function and thread; the oldest goes first
_MANY_TRACES = 10  # for one set of argument shapes, each of which served only
_FEW_CALLS = 4
_MOST_DISCARDED = 3  # traces in a row that could not be kept
_LONGEST_WAIT = 1 << 16  # calls between two checks


class _Cache(threading.local):
    """Each thread has its own random key and its own buffers, and so its own versions."""

    def __init__(self) -> None:
        self.versions: dict[Hashable, list[Version]] = {}
        self.latest: Version | None = None
        self.policy, self.workspace = Policy(), Workspace()
        self.fixed: dict[int, str] = {}  # the plain arguments that the latest trace was made for
        self.needed: set[int] = set()  # those that have been found not to work as inputs
        self.ignored: set[Hashable] = set()  # doubtful variables that have changed to no effect
        self.discarded = 0  # traces in a row that could not be kept,
        self.discarded_key: Hashable = None  # and the arguments of the last
        self.types_claimed: set[type] = set()  # what `isinstance` was told in the latest trace
        self.has_warned_of_traces = False

    def all_versions(self) -> list[Version]:
        return [version for versions in self.versions.values() for version in versions]


def _may_be_due_to_a_number(error: Exception) -> bool:
    """A misspelt name is not, and nor is a warning that has been made an error."""
    if isinstance(error, AttributeError):
        return type(error.obj) in (Number, ListArgument)
    return not isinstance(error, NameError | Warning)


class Compiled:
    """A function that runs as compiled code. `backend` is "c", "numpy" or "cuda"."""

    def __init__(self, function: Callable[..., Any], backend: str | None = None) -> None:
        if not callable(function):
            raise TypeError(f"jit compiles a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._requested = function, backend
        self._name = getattr(function, "__name__", "this function")
        self.backend = self._preferred = choose_backend(backend)
        self._cache = _Cache()

    def __call__(self, *positional: Any, **named: Any) -> Any:
        cache = self._cache
        if state.observers or cache.discarded >= _MOST_DISCARDED:  # whoever is watching must see each op
            return self._function(*positional, **named)
        arrays: Sequence[Array] = positional
        values: dict[int, Value] = {}
        version = cache.latest
        is_usual = version and not named and version.calls < version.next_check and version.takes(positional)
        if not (version and is_usual and version.fits(values)):
            try:
                version, arguments = self._find(positional, named)
            except TraceError as error:
                if np.ndarray not in cache.types_claimed:
                    raise
                cache.discarded = (
                    _MOST_DISCARDED  # the function has a branch for arrays, which needs real ones
                )
                errors.warn(f"{self._name} runs eagerly from now on, since it cannot be traced. {error}")
                return self._function(*positional, **named)
            arrays, values = arguments.arrays, arguments.values
        try:
            return version.run(arrays, values)
        except (IndexError, ValueError, TypeError, OverflowError) as error:
            fault = error
        # This raises the eager error, and undoes what came before it.
        with imitating():
            Version(self._function, Arguments(positional, named, cache.policy), cache.ignored, in_full=True)
        raise fault

    def prepare(self, *positional: Any, **named: Any) -> None:
        """Trace and build for arguments like these, without changing any Value."""
        self._find(positional, named)

    def profile(self, *positional: Any, **named: Any) -> Profile:
        """The time and memory of a call like this, by module and source line. No Value is changed."""
        return profile(*self._find(positional, named))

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

    def _find(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Version, Arguments]:
        """A version that is ready to run this call. Now and then, a new trace shows that it is not stale."""
        cache = self._cache
        arguments = Arguments(positional, named, cache.policy)
        known = cache.versions.get((arguments.key, state.recording), [])
        version = next((v for v in known if v.fits(arguments.values, arguments.numbers)), None)
        if version is None:
            version, arguments = self._trace(arguments)
            self._add(version, arguments, stale=None)
        elif version.calls >= version.next_check:
            version, arguments = self._check(version, arguments, known)
        elif arguments.key == cache.discarded_key:
            cache.discarded = 0
        cache.latest = version
        return version, arguments

    def _trace(self, given: Arguments) -> tuple[Version, Arguments]:
        """Numbers are inputs where that works. An int becomes one once it has been seen to vary."""
        cache, policy = self._cache, self._cache.policy
        varying = {n for n, text in given.fixed.items() if cache.fixed.get(n, text) != text} - cache.needed
        policy.is_input |= dict.fromkeys(varying, True)
        arguments = Arguments(*given.tree, policy)
        try:
            with imitating() as cache.types_claimed:
                version = Version(self._function, arguments, cache.ignored)
        except Exception as failure:
            # Perhaps the function needs a Python number as such, for an option or a size.
            suspects = varying or set(range(arguments.plain)) - arguments.fixed.keys()
            if not suspects or not _may_be_due_to_a_number(failure):
                raise
            earlier = copy.copy(policy)
            policy.is_input = policy.is_input | dict.fromkeys(suspects, False)
            cache.needed |= varying
            try:
                return self._trace(Arguments(*given.tree, policy))
            except Exception as error:
                cache.policy = earlier
                raise error from None
        if shared := version.shared(arguments.values):
            policy.pinned |= shared
            return self._trace(arguments)
        cache.fixed = arguments.fixed
        return version, arguments

    def _check(self, version: Version, given: Arguments, known: list[Version]) -> tuple[Version, Arguments]:
        """The same version if a new trace agrees with it, and otherwise the new one."""
        with listening() if version.calls == 1 else nullcontext(set[str]()) as effects:
            fresh, arguments = self._trace(given)
        if OUTPUT not in effects and effects:
            fresh.trace.guard, fresh.trace.why_unguarded = None, f"{min(effects)}. Do that outside"
            self._cache.discarded = _MOST_DISCARDED - 1
        is_same = fresh.trace.guard and fresh.fingerprint == version.fingerprint
        if not (is_same and version.fits(arguments.values, arguments.numbers)):
            known.remove(version)
            self._add(fresh, arguments, stale=version)
            return fresh, arguments
        version.next_check = min(4 * version.calls + 3, version.calls + _LONGEST_WAIT)
        if OUTPUT in effects:
            self._warn_of_side_effect(OUTPUT, "Do that outside")
        if version.is_provisional:
            self._build(version, provisional=False)
        return version, arguments

    def _warn_of_side_effect(self, effect: str, fix: str) -> None:
        errors.warn(f"{self._name} {effect}, which happens only when it is traced. {fix}")

    def _add(self, version: Version, arguments: Arguments, stale: Version | None) -> None:
        cache, traced = self._cache, version.trace
        self._count_discarded(version, stale)
        cache.discarded_key = arguments.key
        if traced.changed:
            fix = "Keep state that must change on every call in a Value, and assign to .data"
            self._warn_of_side_effect(f"changes Python state ({', '.join(traced.changed)})", fix)
        is_doubtful = bool(stale) or traced.guard is None or self._keeps_tracing(version)
        self._build(version, provisional=is_doubtful and not traced.changed)
        version.takes = arguments.recogniser()
        if traced.guard is None:
            return
        key = arguments.key, state.recording
        for other in cache.versions.get(key, ()):
            if other.fingerprint == version.fingerprint:
                cache.ignored |= {v.key for v in other.trace.variables if v.is_doubtful and v.changed}
        cache.versions[key] = [version, *cache.versions.pop(key, [])]
        if len(cache.all_versions()) > MOST_VERSIONS:
            oldest = next(iter(cache.versions))
            del cache.versions[oldest][-1:]
            if not cache.versions[oldest]:
                del cache.versions[oldest]

    def _build(self, version: Version, provisional: bool) -> None:
        """C takes a second to build, so a trace that may serve only one call runs as NumPy at first."""
        version.is_provisional = provisional
        version.build(
            "numpy" if provisional else self._preferred, self._requested is None, self._cache.workspace
        )
        if not provisional:
            self.backend = version.runner.backend

    def _count_discarded(self, version: Version, stale: Version | None) -> None:
        cache, why = self._cache, version.trace.why_unguarded
        if stale and not why:
            why = (
                "depends on something that jit cannot watch, such as another library's state or a "
                "few entries of a large array. Pass that in as an argument"
            )
        cache.discarded = cache.discarded + 1 if why else 0
        if stale and stale.calls > 1:
            cache.discarded = _MOST_DISCARDED
            errors.warn(
                f"some of the last {stale.calls} results of {self._name} may have been stale, and it runs "
                f"eagerly from now on. It {why}"
            )
        elif cache.discarded == _MOST_DISCARDED:
            errors.warn(f"{self._name} runs eagerly from now on, since on every call it {why}")

    def _keeps_tracing(self, version: Version) -> bool:
        cache = self._cache
        brief = [v for v in cache.all_versions() if v.shapes == version.shapes and v.calls <= _FEW_CALLS]
        if len(brief) + 1 >= _MANY_TRACES and not cache.has_warned_of_traces and cache.latest:
            cache.has_warned_of_traces = True
            changed = [variable.name for variable in cache.latest.trace.variables if variable.changed]
            errors.warn(
                f"{self._name} has been compiled {_MANY_TRACES} times for the same shapes, since "
                f"{', '.join(changed) or 'a setting, or an argument that Python reads,'} keeps changing. "
                "Pass that as a number or an array, and use it only in arithmetic and ops"
            )
        return len(brief) + 1 >= _MANY_TRACES

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function goes by its name. Any other copy starts with no traces."""
        name = getattr(self, "__qualname__", "")
        with suppress(AttributeError, KeyError):
            if attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        return Compiled, (self._function, self._requested)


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
