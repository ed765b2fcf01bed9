"""Modules that only hold other modules. Each part is an attribute, named by its number or its key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self, cast

from ..value import Value
from .checks import mistake
from .module import Module


def _checked_layer(layer: Any) -> Any:
    if not callable(layer):
        raise TypeError(f"a layer must be callable, not {type(layer).__name__}: unpack a list with *layers")
    if isinstance(layer, type) and issubclass(layer, Module):
        raise TypeError(f"{layer.__name__} is a class: make a layer of it with {layer.__name__}(...)")
    return layer


class _Layers(Module):
    _named: tuple[str, ...] = ()  # the layers whose names are not numbers

    def _names(self) -> list[str]:
        return [name for name in vars(self) if name.isdigit() or name in self._named]

    def _replace_all(self, layers: list[Any]) -> None:
        """The layers are numbered afresh."""
        layers = list(map(_checked_layer, layers))
        for name in self._names():
            delattr(self, name)
        self.extend(layers)

    def add_module(self, name: str, module: Any) -> None:
        super().add_module(name, _checked_layer(module))
        if not name.isdigit() and name not in self._named:
            self._named += (name,)

    def append(self, layer: Any) -> Self:
        """Add a layer at the end."""
        number = len(self)
        while str(number) in vars(self):  # taken by a layer that was given its name
            number += 1
        self.add_module(str(number), layer)
        return self

    def extend(self, layers: Iterable[Any]) -> Self:
        """Add several layers at the end."""
        for layer in list(layers):
            self.append(layer)
        return self

    __iadd__ = extend

    def insert(self, index: int, layer: Any) -> None:
        """Add a layer before the one at `index`."""
        (layers := list(self)).insert(index, layer)
        self._replace_all(layers)

    def pop(self, index: int = -1) -> Any:
        """Remove the layer at `index`, and return it."""
        layer = list(self)[index]
        del self[index]
        return layer

    def __delitem__(self, index: int | slice) -> None:
        del (layers := list(self))[index]
        self._replace_all(layers)

    def __setitem__(self, index: int, layer: Any) -> None:
        setattr(self, self._names()[index], _checked_layer(layer))

    def __iter__(self) -> Iterator[Any]:
        return iter([layer for name, layer in vars(self).items() if name.isdigit() or name in self._named])

    def __len__(self) -> int:
        return len(self._names())


class Sequential(_Layers):
    """Applies its layers, or plain functions, in order. They are named 0, 1, 2 and so on, or by a dict."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], dict):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            self.extend(layers)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        layers = {name: vars(self)[name] for name in self._names()[index]}
        return Sequential(layers) if self._named else Sequential(*layers.values())

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """Plain functions too, so that `Sequential(*model.children())` loses none."""
        children = dict(super().named_children())
        functions = {name: f for name, f in zip(self._names(), self) if not isinstance(f, Module)}
        order = list(vars(self))
        return iter(
            sorted((children | functions).items(), key=lambda item: order.index(item[0].split(".")[0]))
        )

    def forward(self, x: Any) -> Value:
        for layer in self:
            x = layer(x)
        return cast(Value, x)


class ModuleList(_Layers):
    """A list of modules. A plain list works too, but has no `parameters()` or `state_dict()` of its own."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        layers = list(self)
        return ModuleList(layers[index]) if isinstance(index, slice) else layers[index]

    def __add__(self, other: Iterable[Any]) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(Module, MutableMapping[str, Any]):
    """A dict of modules, each of which is also an attribute."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # by identity, like any module

    def __init__(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        self.update(modules or {})

    def __getitem__(self, key: str) -> Any:
        if not isinstance(module := vars(self).get(key), Module):
            raise KeyError(key)
        return module

    def __setitem__(self, key: str, module: Any) -> None:
        if not isinstance(_checked_layer(module), Module):
            raise mistake(f"a ModuleDict holds Modules, not {type(module).__name__}: use a dict", TypeError)
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter([key for key, module in vars(self).items() if isinstance(module, Module)])

    def __len__(self) -> int:
        return sum(1 for _ in self)
