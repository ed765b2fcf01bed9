"""Forward hooks: functions that see, and may replace, what goes into a module or comes out of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from .checks import mistake

if TYPE_CHECKING:
    from .module import Module


class Hook:
    """Not a tuple, so that a hook that is itself a module does not count as a part of the model."""

    def __init__(self, function: Callable[..., Any], is_before: bool, with_kwargs: bool) -> None:
        if not callable(function):
            raise mistake(f"a hook must be a function, not {type(function).__name__}", TypeError)
        self.__wrapped__, self.is_before, self.with_kwargs = function, is_before, with_kwargs


class Handle:
    """Adds a hook. `remove()` takes it off again, and so does the end of a `with` block.

    A module's hooks are a tuple that is replaced on each change, which is how `jit` notices.
    """

    def __init__(self, module: Module, hook: Hook, prepend: bool) -> None:
        self._module, self._hook = module, hook
        module._hook_chain = (hook, *module._hook_chain) if prepend else (*module._hook_chain, hook)

    def remove(self) -> None:
        if others := tuple(hook for hook in self._module._hook_chain if hook is not self._hook):
            self._module._hook_chain = others
        else:
            vars(self._module).pop("_hook_chain", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def call_with_hooks(
    module: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    for hook in (hook for hook in module._hook_chain if hook.is_before):
        if hook.with_kwargs:
            args, kwargs = hook.__wrapped__(module, args, kwargs) or (args, kwargs)
        elif (new := hook.__wrapped__(module, args)) is not None:
            args = new if isinstance(new, tuple) else (new,)
    output = forward(*args, **kwargs)
    for hook in (hook for hook in module._hook_chain if not hook.is_before):
        given = (args, kwargs) if hook.with_kwargs else (args,)
        if (new := hook.__wrapped__(module, *given, output)) is not None:
            output = new
    return output
