"""What the current thread is doing: whether it records, who is watching, and where in a model it is."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from ..operation import Op
    from ..value import Value
    from .dtypes import Array
    from .lost_gradients import Conversion
    from .provenance import Origin, Scope, Site

Function = TypeVar("Function", bound=Callable[..., Any])


class Observer:
    """Hears of everything that happens to `Value`s on one thread, recorded or not."""

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        """`op` has just made `out`."""

    def on_leaf(self, leaf: Value) -> None:
        """`leaf` has just been made from data."""

    def on_assign(self, leaf: Value, new: Value) -> None:
        """`leaf` is about to take the array of `new`."""

    def on_get_grad(self, value: Value) -> None:
        """`value.grad` is about to be read."""

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        """`value.grad` is about to be replaced."""

    def on_escape(self, value: Value, how: str) -> None:
        """Python is about to read the numbers in `value`, by the method or NumPy function named `how`."""

    def on_numpy(self, function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Value | None:
        """A NumPy function has been given a `Value`. A result from here takes the place of its own."""
        return None

    def on_settings(self, settings: dict[Any, Any] | list[Any]) -> None:
        """Which ops run next depends on this plain Python state, such as a module's attributes."""


class _State(threading.local):
    recording: bool = True
    observers: tuple[Observer, ...] = ()
    scope: Scope | None = None  # the innermost module being called
    origin: Origin | None = None  # while a rule runs
    conversions: dict[Conversion, Site] = {}  # noqa: RUF012 (replaced, never changed)
    assignments: list[tuple[Value, Value, Site]] | None = None  # under `grad`: those that cut a graph
    shortcut: Callable[[Op, Sequence[Array], dict[str, Any]], Array] | None = None  # for `Op.compute`
    declaring_built_ins: bool = False  # while `ops` is being imported


state = _State()


class setting:
    """Change some of the thread's modes for the length of a `with` block, or of each call of a function."""

    def __init__(self, **modes: Any) -> None:
        self.modes = modes
        self.earlier: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self.earlier.append({name: getattr(state, name) for name in self.modes})
        vars(state).update(self.modes)

    def __exit__(self, *error: object) -> None:
        vars(state).update(self.earlier.pop())

    def __call__(self, function: Function) -> Function:
        """The body of a generator or coroutine runs later, in pieces. The modes hold for each piece."""

        def call(*arguments: Any, **options: Any) -> Any:
            with setting(**self.modes):  # a new one, since threads may call the function at the same time
                return function(*arguments, **options)

        def generate(*arguments: Any, **options: Any) -> Any:
            return (yield from self._resuming(function(*arguments, **options)))

        async def wait(*arguments: Any, **options: Any) -> Any:
            return await self._resuming(function(*arguments, **options))

        wrapper = wait if inspect.iscoroutinefunction(function) else call
        wrapper = generate if inspect.isgeneratorfunction(function) else wrapper
        return cast("Function", functools.wraps(function)(wrapper))

    @types.coroutine
    def _resuming(self, body: Any) -> Generator[Any, Any, Any]:
        resume, message = body.send, None
        while True:
            try:
                with setting(**self.modes):
                    item = resume(message)
            except StopIteration as end:
                return end.value
            try:
                resume, message = body.send, (yield item)
            except BaseException as error:  # also from `close()`, which the body's `finally` must see
                resume, message = body.throw, error


def no_grad() -> setting:
    """Compute without recording a graph. Works as a `with` block and as a decorator."""
    return setting(recording=False)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Tell `observer` of everything that this thread does inside the block."""
    with setting(observers=tuple(dict.fromkeys([*state.observers, observer]))):
        yield


def consult(settings: dict[Any, Any] | list[Any]) -> None:
    """Declare that the ops about to run depend on `settings`, so that `jit` notices when they change."""
    for observer in state.observers:
        observer.on_settings(settings)
