"""`functional_call`: a module as a pure function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, cast

from .. import ops
from ..operation import Op
from ..support.modes import Observer, observing, state
from ..support.pytrees import tree_leaves
from ..value import Value, as_value
from .checks import mistake
from .module import Buffer, Module, Parameter


def functional_call(
    module: Module, parameters: Mapping[str, Any], args: Any = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """`module(*args, **kwargs)` with these tensors in place of the parameters or buffers of the same names.

    Gradients flow to the given Values. The call runs on a shallow copy, so the module keeps its parameters.

    >>> from tinygrad_nu import nn
    >>> functional_call(nn.Linear(2, 1), {"weight": [[1.0, 2.0]], "bias": [0.5]}, ([3.0, 4.0],))
    Value([11.5])
    """
    if not isinstance(module, Module) or not isinstance(parameters, Mapping):
        raise mistake("functional_call takes a Module, a dict of tensors by name, and a tuple", TypeError)
    args, kwargs = args if isinstance(args, tuple) else (args,), dict(kwargs or {})
    names = _names_of_leaves(module, parameters)
    copy = shallow_copy(module, {leaf: _substitute(leaf, parameters[name]) for leaf, name in names.items()})
    given = {id(item) for item in tree_leaves((args, kwargs, dict(parameters)))}
    with observing(_Originals({id(leaf): name for leaf, name in names.items() if id(leaf) not in given})):
        return copy(*args, **kwargs)


def shallow_copy(module: Module, substitutes: Mapping[Value, Value]) -> Module:
    """A copy of the module and of each inside it, with the same tensors apart from the substitutes."""
    copies: dict[int, Any] = {id(leaf): new for leaf, new in substitutes.items()}
    originals = module.modules()
    copies |= {id(original): object.__new__(type(original)) for original in originals}
    for original in originals:
        attributes = {name: _rebuilt(item, copies) for name, item in list(vars(original).items())}
        vars(copies[id(original)]).update(attributes, training=original.training, _temporary=True)
    return cast(Module, copies[id(module)])


def _names_of_leaves(module: Module, parameters: Mapping[str, Any]) -> dict[Value, str]:
    """The module's leaves that are to be replaced, each with one of its names. A tied one has several."""
    own = module._state(unsaved=True)
    if unknown := [str(name) for name in parameters if name not in own]:
        raise mistake(f"{type(module).__name__} has no {', '.join(unknown)}: use its state_dict()'s names")
    names: dict[Value, str] = {}
    for name, tensor in parameters.items():
        if (shape := as_value(tensor).shape) != own[name].shape:
            raise mistake(f"{name} has shape {shape}, but the module's has {own[name].shape}")
        if parameters[first := names.setdefault(own[name], name)] is not tensor:
            raise mistake(f"{first} and {name} are one tied parameter: give only one of them")
    return names


def _substitute(leaf: Value, tensor: Any) -> Value:
    value = as_value(tensor).to(leaf.device)
    if value.dtype.kind != leaf.dtype.kind:
        value = value.astype(leaf.dtype)
    if isinstance(leaf, Buffer):
        return value  # itself, so that it receives the layer's updates
    value = ops.identity(value)
    value.__class__ = Parameter  # so that `self.parameters()` finds it during the call
    return value


def _rebuilt(item: Any, copies: dict[int, Any]) -> Any:
    """`item`, with the copies in place of their originals. What leads to none of them is itself."""
    if id(item) in copies:
        return copies[id(item)]
    copies[id(item)] = item  # ends a cycle
    parts = _parts(item)
    new = [_rebuilt(part, copies) for part in parts]
    if any(a is not b for a, b in zip(new, parts)):
        copies[id(item)] = _with_parts(item, new)
    return copies[id(item)]


def _parts(item: Any) -> list[Any]:
    """What a container holds, or what a callable has captured."""
    if isinstance(item, dict | list | tuple):
        return list(item.values() if isinstance(item, dict) else item)
    if isinstance(item, MethodType):
        return [item.__self__]
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, FunctionType):
        return [item.__defaults__, item.__closure__]
    if isinstance(item, CellType):
        with suppress(ValueError):  # the variable has no value yet
            return [item.cell_contents]
    return []


def _with_parts(item: Any, parts: list[Any]) -> Any:
    if isinstance(item, dict):
        copy = item.copy()
        copy.update(zip(item, parts))
        return copy
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))(parts)  # `_make` builds a named tuple
    if isinstance(item, MethodType):
        return MethodType(item.__func__, parts[0])
    if isinstance(item, partial):
        return partial(parts[0], *parts[1], **parts[2])
    if isinstance(item, CellType):
        return CellType(parts[0])
    function = FunctionType(item.__code__, item.__globals__, item.__name__, *parts)
    function.__kwdefaults__ = item.__kwdefaults__
    return function


class _Originals(Observer):
    """Refuses a replaced parameter that the call reaches by some other way, where its gradient is lost."""

    def __init__(self, names: dict[int, str]) -> None:
        self.names = names

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        for value in inputs:
            if id(value) in self.names and state.origin is None:
                raise mistake(
                    f"this reads the module's own {self.names[id(value)]}, not the one given to "
                    "functional_call. Reach it through self, and not through a global or another object",
                    RuntimeError,
                )
