"""`Module`: an object whose attributes hold parameters and other modules."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, Self, TypeVar, cast

from numpy.typing import DTypeLike

from ..backward import topological_order
from ..support.devices import require_device
from ..support.dtypes import Array
from ..support.errors import hide_library_frames
from ..support.modes import consult, state
from ..support.provenance import Scope
from ..value import Value, as_value

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)


class _HasForward(Protocol[Arguments, Result]):
    """Tells a type checker that calling a module takes and returns what its own `forward` does."""

    def forward(self, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result: ...


class Parameter(Value):
    """A leaf that a module trains."""

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(data, requires_grad, name, dtype)


class Buffer(Value):
    """A leaf that a module saves but does not train, such as a running mean. Update it with `.data = ...`."""


class _Device:
    """Where a module's first parameter or buffer is. Unlike a property, it lets `self.device = ...` be."""

    def __get__(self, module: Module | None, kind: type) -> str:
        leaf = None if module is None else module._first_leaf()
        return "cpu" if leaf is None else leaf.device


class _Thread(threading.local):
    def __init__(self) -> None:
        self.training: dict[int, bool] = {}  # by a module's id: its mode for this thread alone


this_thread = _Thread()


class Assignments:
    """How often any module has been given a submodule or a parameter."""

    count = 0


class Module:
    """Subclass it, make the submodules in `__init__` and use them in `forward`.

    Parameters are found in attributes, and in lists, tuples and dicts there. Nothing needs registering.
    """

    device = _Device()
    _temporary = False  # True in `functional_call`'s copies, which `jit` need not watch

    @property
    def training(self) -> bool:
        """False in evaluation mode: after `eval()`, or while this thread predicts or generates with it."""
        consult(this_thread.training)
        return this_thread.training.get(id(self), vars(self).get("training", True))

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode
        if id(self) in this_thread.training:
            this_thread.training[id(self)] = mode

    def forward(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(
        self: _HasForward[Arguments, Result], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        module: Any = self
        outer = state.scope
        if state.observers and outer is None:
            list(module._members())  # consults every submodule, also those whose `forward` is called directly
        elif state.observers and not module._temporary:
            consult(vars(self))
        state.scope = Scope(module, outer)
        try:
            return self.forward(*arguments, **options)
        except Exception as error:
            hide_library_frames(error)
            raise
        finally:
            state.scope = outer

    if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelled attribute

        def __setattr__(self, name: str, new: Any) -> None:
            old = vars(self).get(name)
            if isinstance(old, Parameter | Buffer) and isinstance(new, Value) and _is_lost_update(old, new):
                warnings.warn(
                    f"{type(self).__name__}.{name} was a {type(old).__name__}, and is now a plain Value that "
                    f"is neither trained nor saved. To update it, assign to {name}.data",
                    stacklevel=2,
                )
            if isinstance(new, Module | Parameter):
                Assignments.count += 1
            super().__setattr__(name, new)

    def _members(self, repeats: bool = False) -> Iterator[tuple[str, Module | Value]]:
        """This module and every module and leaf inside it, by attribute path. A shared one comes once."""
        seen: set[int] = set()

        def visit(path: str, item: Any) -> Iterator[tuple[str, Module | Value]]:
            seen.add(id(item))
            if isinstance(item, Module | Value):
                yield path, item
            if not isinstance(item, Value):
                contents = vars(item) if isinstance(item, Module) else item
                if not isinstance(contents, tuple) and not self._temporary:
                    consult(contents)
                for key, part in list(
                    contents.items() if isinstance(contents, dict) else enumerate(contents)
                ):
                    if isinstance(part, (Module, Value, list, tuple, dict)) and id(part) not in seen:
                        yield from visit(f"{path}.{key}" if path else str(key), part)
            if repeats:
                seen.remove(id(item))

        return visit("", self)

    def _first_leaf(self, floats: bool = False) -> Value | None:
        """The first parameter or buffer, or the first of those that are floats."""
        leaves = (item for _, item in self._members() if isinstance(item, Value) and _is_state(item))
        return next((leaf for leaf in leaves if leaf.dtype.kind == "f" or not floats), None)

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, named "", and all inside it."""
        return ((path, item) for path, item in self._members() if isinstance(item, Module))

    def modules(self) -> list[Module]:
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> Iterator[tuple[str, Value]]:
        """Each `Parameter`, frozen or not, and each other leaf that requires a gradient."""
        return (
            (path, item) for path, item in self._members() if isinstance(item, Value) and _is_parameter(item)
        )

    def parameters(self) -> list[Value]:
        found = [parameter for _, parameter in self.named_parameters()]
        for path, item in self._members():
            if isinstance(item, Value) and _hides_a_parameter(item, found):
                warnings.warn(
                    f"{type(self).__name__}.{path} is the result of {item.op.name}, not a parameter, so it "
                    "will not be trained. Do the arithmetic first, as in nn.Parameter(0.01 * x)",
                    stacklevel=2,
                )
        return found

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, or with `False` off, in every submodule."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, flag: bool = True) -> Self:
        """Train every parameter, or with `False` freeze them."""
        for parameter in self.parameters():
            if type(parameter) is Value:  # once frozen, a plain leaf would no longer be found
                parameter.__class__ = Parameter
            parameter.requires_grad_(flag)
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert every float parameter and buffer, in place. Do it before making an optimizer."""
        for value in self._state().values():
            if value.dtype.kind == "f":
                value._assign(value.detach().astype(dtype))
                value.grad = None
        return self

    def to(self, device: str) -> Self:
        """Move every parameter, buffer and gradient to the device "cpu" or "cuda", in place."""
        require_device(device)
        for value in dict.fromkeys(self._state().values()):
            value._assign(value.detach().to(device))
            value.grad = value.grad  # setting it brings it to its leaf's device
        return self

    def _state(self) -> dict[str, Value]:
        members = ((path, item) for path, item in self._members(repeats=True) if isinstance(item, Value))
        return {path: item for path, item in members if _is_state(item)}

    def state_dict(self) -> dict[str, Array]:
        """Parameters and buffers by path, as read-only arrays that later training does not change."""
        return {path: value.numpy() for path, value in self._state().items()}

    def load_state_dict(self, tensors: Mapping[str, Any], strict: bool = True) -> None:
        """Take these tensors, or none of them if any is misshapen or, when strict, missing or unknown.

        A tied parameter needs only one of its names.
        """
        own = self._state()
        given = {path: as_value(tensor) for path, tensor in tensors.items() if path in own}
        mismatches = [
            f"{path} has shape {new.shape}, but the model's has {own[path].shape}"
            for path, new in given.items()
            if new.shape != own[path].shape
        ]
        if strict:
            filled = {own[path] for path in given}
            mismatches += [f"{path} is missing" for path, value in own.items() if value not in filled]
            mismatches += [f"{path} is not in the model" for path in tensors if path not in own]
        if mismatches:
            raise ValueError("\n  ".join([f"these tensors do not fit {type(self).__name__}:", *mismatches]))
        for path, new in given.items():
            own[path].data = new

    def __repr__(self) -> str:
        """One line for this module, and one for each inside it."""
        return "\n  ".join(f"{path}: " * bool(path) + _summary(part) for path, part in self.named_modules())


def _summary(module: Module) -> str:
    settings = [
        f"{name}={setting!r}"
        for name, setting in vars(module).items()
        if _is_plain(setting) and name != "training" and not name.startswith("_")
    ]
    count = sum(parameter.size for parameter in module.parameters())
    return f"{type(module).__name__}({', '.join(settings)})" + f" with {count:,} parameters" * bool(count)


def _is_plain(setting: Any) -> bool:
    return (
        all(map(_is_plain, setting)) if isinstance(setting, tuple) else isinstance(setting, int | float | str)
    )


def _is_parameter(value: Value) -> bool:
    return isinstance(value, Parameter) or (value.requires_grad and value.is_leaf)


def _hides_a_parameter(value: Value, found: list[Value]) -> bool:
    """Was this computed outside any `forward`, from a `Parameter` that the module does not hold?"""
    if value.is_leaf or value.scope:
        return False
    nodes = set(topological_order(value)) - set(found)
    return any(isinstance(node, Parameter) for node in nodes) and not any(node.scope for node in nodes)


def _is_state(value: Value) -> bool:
    return isinstance(value, Buffer) or _is_parameter(value)


def _is_lost_update(old: Value, new: Value) -> bool:
    """A weight may be replaced on purpose by one that carries a gradient, as in a hypernetwork."""
    return not _is_state(new) and (isinstance(old, Buffer) or not new.requires_grad)


def as_module(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function as a module of the same name, so that drawings fold its ops and errors name it."""
    name = function.__name__
    part = type(name, (Module,), {"forward": staticmethod(function), "__name__": name})()
    return functools.wraps(function)(lambda *arguments, **options: part(*arguments, **options))


def _checked_layer(layer: Any) -> Any:
    if not callable(layer):
        raise TypeError(f"a layer must be callable, not {type(layer).__name__}: unpack a list with *layers")
    if isinstance(layer, type) and issubclass(layer, Module):
        raise TypeError(f"{layer.__name__} is a class: make a layer of it with {layer.__name__}(...)")
    return layer


class Sequential(Module):
    """Applies its layers in order. They are named 0, 1, 2 and so on, and may be plain functions."""

    def __init__(self, *layers: Any) -> None:
        for layer in layers:
            self.append(layer)

    def append(self, layer: Any) -> Self:
        setattr(self, str(len(self)), _checked_layer(layer))
        return self

    def __setitem__(self, index: int, layer: Any) -> None:
        setattr(self, [name for name in vars(self) if name.isdigit()][index], _checked_layer(layer))

    def __iter__(self) -> Iterator[Any]:
        return iter([layer for name, layer in vars(self).items() if name.isdigit()])

    def __len__(self) -> int:
        return sum(name.isdigit() for name in vars(self))

    def __getitem__(self, index: int | slice) -> Any:
        layers = list(self)
        return Sequential(*layers[index]) if isinstance(index, slice) else layers[index]

    def forward(self, x: Any) -> Value:
        for layer in self:
            x = layer(x)
        return cast(Value, x)
