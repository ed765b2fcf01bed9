"""`Module`: an object whose attributes hold parameters and other modules."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, Self, TypeVar, cast

from numpy.typing import DTypeLike

from ..backward import topological_order
from ..ops import zeros_like
from ..support.devices import require_device
from ..support.dtypes import Array
from ..support.errors import hide_library_frames
from ..support.modes import consult, state
from ..support.printing import printable
from ..support.provenance import Scope
from ..value import Value, as_value
from .checks import mistake
from .hooks import Handle, Hook, call_with_hooks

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


class _UnsavedBuffer(Buffer):
    """It follows `to` and `astype`, but is not in the `state_dict`."""


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not fill, and what it did not use."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _Parameters(list[Value]):
    """A list that also allows `next(model.parameters())`, as PyTorch's generator does."""

    def __next__(self) -> Value:
        if not self:
            raise StopIteration
        return self.pop(0)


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
    _hook_chain: tuple[Hook, ...] = ()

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
        """The module's computation, which a subclass composes from ops. Call the module, not this."""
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
            if module._hook_chain:
                return cast(Result, call_with_hooks(module, module.forward, arguments, options))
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

    def _members(self, repeats: bool = False, deep: bool = True) -> Iterator[tuple[str, Module | Value]]:
        """This module and every module and leaf inside it, by attribute path. A shared one comes once."""
        seen: set[int] = set()

        def visit(path: str, item: Any) -> Iterator[tuple[str, Module | Value]]:
            seen.add(id(item))
            if isinstance(item, Module | Value):
                yield path, item
            if not isinstance(item, Value) and (deep or not path or not isinstance(item, Module)):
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
        """This module and all those inside it, each once."""
        return [module for _, module in self.named_modules()]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, or in its plain lists and dicts."""
        return ((path, item) for path, item in self._members(deep=False) if path and isinstance(item, Module))

    def children(self) -> Iterator[Module]:
        """The modules directly inside this one."""
        return (child for _, child in self.named_children())

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` once on every module, each after those inside it, as for initialising weights."""
        seen: set[int] = set()

        def visit(module: Module) -> None:
            if id(module) not in seen:
                seen.add(id(module))
                for _, child in list(Module.named_children(module)):
                    visit(child)
                fn(module)

        visit(self)
        return self

    def add_module(self, name: str, module: Any) -> None:
        """`setattr`, for a name that can be part of a path."""
        if not isinstance(name, str) or not name or "." in name or hasattr(type(self), name):
            raise mistake(f"{name!r} cannot name a part: use text with no dot that is not a method's name")
        setattr(self, name, module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """PyTorch's way to write `self.name = param`."""
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """`self.name = Buffer(tensor)`. One that is not `persistent` stays out of the `state_dict`."""
        setattr(self, name, None if tensor is None else (Buffer if persistent else _UnsavedBuffer)(tensor))

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call `hook(module, args, output)` after each call. A result other than `None` is the output."""
        return Handle(self, Hook(hook, False, with_kwargs), prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call `hook(module, args)` before each call. A result other than `None` is the new args."""
        return Handle(self, Hook(hook, True, with_kwargs), prepend)

    def named_buffers(self) -> Iterator[tuple[str, Value]]:
        """Each buffer, with its attribute path."""
        return ((path, item) for path, item in self._members() if isinstance(item, Buffer))

    def buffers(self) -> list[Value]:
        """The state that is saved but not trained, here and in the modules inside."""
        return [buffer for _, buffer in self.named_buffers()]

    def named_parameters(self) -> Iterator[tuple[str, Value]]:
        """Each `Parameter`, frozen or not, and each other leaf that requires a gradient."""
        return (
            (path, item) for path, item in self._members() if isinstance(item, Value) and _is_parameter(item)
        )

    def parameters(self) -> list[Value]:
        """Every parameter here and in the modules inside. A tied one comes once."""
        found = _Parameters(parameter for _, parameter in self.named_parameters())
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
        """Switch off dropout and batch statistics, here and in the modules inside."""
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear every parameter's gradient."""
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, flag: bool = True) -> Self:
        """Train every parameter, or with `False` freeze them."""
        for parameter in self.parameters():
            if type(parameter) is Value:  # once frozen, a plain leaf would no longer be found
                parameter.__class__ = Parameter
            parameter.requires_grad_(flag)
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert every float parameter and buffer, in place. Do it before making an optimizer."""
        for value in self._state(unsaved=True).values():
            if value.dtype.kind == "f":
                value._assign(value.detach().astype(dtype))
                value.grad = None
        return self

    def to(self, device: str) -> Self:
        """Move every parameter, buffer and gradient to the device "cpu" or "cuda", in place."""
        require_device(device)
        for value in dict.fromkeys(self._state(unsaved=True).values()):
            value._assign(value.detach().to(device))
            value.grad = value.grad  # setting it brings it to its leaf's device
        return self

    def _state(self, unsaved: bool = False) -> dict[str, Value]:
        members = ((path, item) for path, item in self._members(repeats=True) if isinstance(item, Value))
        return {path: v for path, v in members if _is_state(v) and (unsaved or type(v) is not _UnsavedBuffer)}

    def state_dict(self) -> dict[str, Array]:
        """Parameters and buffers by path, as read-only arrays that later training does not change."""
        return {path: value.numpy() for path, value in self._state().items()}

    def load_state_dict(self, tensors: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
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
        filled = {own[path] for path in given}
        missing = [path for path, value in own.items() if value not in filled]
        unexpected = [path for path in tensors if path not in own]
        if strict:
            mismatches += [f"{path} is missing" for path in missing]
            mismatches += [f"{path} is not in the model" for path in unexpected]
        if mismatches:
            raise ValueError("\n  ".join([f"these tensors do not fit {type(self).__name__}:", *mismatches]))
        for path, new in given.items():
            own[path].data = new
        return IncompatibleKeys(missing, unexpected)

    @printable
    def __repr__(self) -> str:
        """One line for this module, and one for each inside it."""
        return "\n  ".join(f"{path}: " * bool(path) + _summary(part) for path, part in self.named_modules())


def clear_gradients(parameters: Iterable[Value], set_to_none: bool) -> None:
    """A gradient of zeros, unlike `None`, still lets momentum and weight decay move its parameter."""
    for parameter in parameters:
        parameter.grad = None if set_to_none or parameter.grad is None else zeros_like(parameter)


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


# Pickles of the release look for `Sequential` here. It is a Module, so this import waits for that class.
from .containers import Sequential as Sequential  # noqa: E402
