"""Sorting the arguments of an op's call into tensors and options."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import read_only
from .errors import mistake

_PLAIN = frozenset({int, float, bool, str, type(None), slice, type(...)})


class Signature:
    """A forward's positional parameters are its inputs, and its keyword-only parameters are its options.

    A caller may also name an input, or give the options by position after the inputs, as in `sum(x, 0)`.
    """

    def __init__(self, name: str, forward: Callable[..., Any]) -> None:
        parameters = inspect.signature(forward).parameters.values()
        self.name = name
        self.inputs = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        self.rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
        self.options = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
        self.input_names = [*self.inputs, *filter(None, [self.rest])]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.input_defaults = {name: defaults[name] for name in self.inputs if name in defaults}
        self.option_defaults = {name: defaults[name] for name in self.options if name in defaults}

    def input_name(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else str(self.rest)

    def require_input(self, name: str) -> None:
        if name not in self.input_names:
            names = ", ".join(self.input_names)
            raise ValueError(f"{self.name} has no input called {name!r}; its inputs are {names}")

    def bind(
        self, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The inputs in order, and every option by name."""
        if self.rest is None and (len(arguments) != len(self.inputs) or self.input_defaults):
            arguments = self._sort(arguments, named)
        if not named:
            return arguments, self.option_defaults
        for name, option in named.items():
            if type(option) not in _PLAIN:
                named[name] = self.frozen(name, option)
        return arguments, self.option_defaults | named

    def _sort(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """Return the inputs, and leave just the options in `named`."""
        names = self.inputs + self.options
        if len(arguments) > len(names):
            raise mistake(f"{self.name}({', '.join(names)}) was given {len(arguments)} arguments", TypeError)
        for name, argument in zip(names, arguments):
            if name in named:
                raise mistake(f"{self.name} was given {name} twice", TypeError)
            named[name] = argument
        inputs = []
        for name in self.inputs:
            given = named.pop(name, None)
            if given is None and self.input_defaults.get(name) is None:
                raise mistake(f"{self.name}({', '.join(names)}) needs a tensor for {name}", TypeError)
            inputs.append(self.input_defaults[name] if given is None else given)
        return tuple(inputs)

    def frozen(self, name: str, option: Any) -> Any:
        """The node keeps its options for the backward pass, so they must not change, or need a gradient."""
        if isinstance(option, (tuple, list)):
            if _PLAIN.issuperset(map(type, option)):
                return tuple(option)
            return tuple([self.frozen(name, item) for item in option])
        if hasattr(option, "requires_grad"):
            raise mistake(
                f"{name} is an option of {self.name} and cannot be a Value: pass plain Python data. (In your "
                "own op, a parameter is a tensor unless it comes after `*`.)",
                TypeError,
            )
        return read_only(option.copy()) if isinstance(option, np.ndarray) else option


def parameter_names(f: Any) -> list[str]:
    """What a function, or the forward of a module or op, calls its positional parameters before `*args`."""
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
    except (TypeError, ValueError):  # a function written in C may have no signature
        return []
    return [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
