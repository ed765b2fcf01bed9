"""The optimizers' base class. An update is made of `Value` ops and assignments, so `jit` can trace it."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar

import numpy as np

from ... import ops
from ...support.devices import move
from ...support.modes import consult, no_grad
from ...value import Value, as_value
from ..checks import is_unclaimed, require, require_non_negative, require_parameters, warn
from ..module import clear_gradients

Params = Iterable[Value] | Iterable[Mapping[str, Any]]
_MASTER = "master_weight"  # in the state of a float16 parameter: its float32 copy


class Group(MutableMapping[str, Any]):
    """A parameter group. It reads like a dict of hyperparameters, but keeps the learning rate as a tensor."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.lr = Value(0.0, name="lr")
        self.settings: dict[str, Any] = {"lr": self.lr}
        self.update(settings)

    def __getitem__(self, name: str) -> Any:
        return self.lr.item() if name == "lr" else self.settings[name]

    def __setitem__(self, name: str, setting: Any) -> None:
        if name in ("lr", "momentum", "weight_decay", "eps") and not isinstance(setting, Value):
            require_non_negative(**{name: setting})
        if name in ("betas", "alpha"):
            require(
                all(0 <= beta < 1 for beta in np.ravel(setting)), f"{name} must lie in [0, 1), not {setting}"
            )
        if name == "lr":
            self.lr.data = setting
        else:
            self.settings[name] = tuple(setting) if name == "betas" else setting

    def __delitem__(self, name: str) -> None:
        del self.settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.settings)

    def __len__(self) -> int:
        return len(self.settings)


def _master(w: Value, state: dict[str, Value]) -> Value:
    """The float32 copy of w. The first call also widens any state that was made in float16."""
    if _MASTER not in state:
        state[_MASTER] = Value._wrap(w._array)
        for kept in state.values():
            if kept.dtype == np.float16:
                kept._array = kept._array.astype(np.float32)
    return state[_MASTER]


class Optimizer:
    """`params` is a list of parameters, or of groups: dicts with "params" and the settings that differ.

    A subclass names its state for each parameter in `memory`, and writes `update`.
    """

    memory: ClassVar[tuple[str, ...]] = ()  # each starts as zeros like the parameter; "step" is an integer

    def __init__(self, params: Params, **defaults: Any) -> None:
        require_parameters(params, "an optimizer")
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: dict[Value, dict[str, Value]] = {}
        items: list[Any] = [params] if isinstance(params, Value) else list(params)
        require(bool(items), "the optimizer was given no parameters")
        for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Train more parameters, given as {"params": [...]} with any settings of their own."""
        params = [group["params"]] if isinstance(group["params"], Value) else list(group["params"])
        unknown = sorted(set(group) - {"params", "name", "initial_lr", *self.defaults})
        require(not unknown, f"{type(self).__name__} has no setting called {', '.join(unknown)}")
        require(
            all(isinstance(p, Value) and p.is_leaf for p in params),
            "an optimizer can only update leaf Values: do any arithmetic first, as in nn.Parameter(0.01 * x)",
        )
        held = {p for p, _ in self._parameters()}
        require(len(set(params) - held) == len(params), "a parameter was given to the optimizer twice")
        self.param_groups.append(Group({**self.defaults, **group, "params": params}))
        for p in params:
            self._state_of(p)

    def _state_of(self, p: Value) -> dict[str, Value]:
        """A parameter's state. It starts afresh if `state` was cleared, or p was appended to a group."""
        if p not in self.state:
            zeros = np.zeros(p.shape, np.promote_types(p.dtype, np.float32))  # no memory until it is replaced
            step = np.zeros((), np.int64)
            self.state[p] = {name: Value._wrap(step if name == "step" else zeros) for name in self.memory}
        return self.state[p]

    @property
    def lr(self) -> float:
        """The first group's learning rate. Setting it sets that of every group."""
        return float(self.param_groups[0].lr)

    @lr.setter
    def lr(self, lr: float | Value) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def _parameters(self) -> Iterator[tuple[Value, dict[str, Any]]]:
        consult(self.param_groups)
        for group in self.param_groups:
            consult(group.settings)
            consult(group.settings["params"])
            for parameter in group.settings["params"]:
                yield parameter, group.settings

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, which `backward()` would otherwise accumulate."""
        clear_gradients((parameter for parameter, _ in self._parameters()), set_to_none)

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen."""
        with no_grad():
            for parameter, settings in self._parameters():
                if (gradient := parameter.grad) is not None and parameter.requires_grad:
                    update = self._update_float16 if parameter._array.itemsize == 2 else self.update
                    update(parameter, gradient, self._state_beside(parameter), settings)
                elif is_unclaimed(parameter):
                    warn(
                        f"this optimizer holds a tensor {parameter.shape} that needs no gradient, so it is "
                        "never updated. Give it the parameter itself, not its .data or .detach(), or call "
                        "requires_grad_(True) on the tensor. To keep it frozen, call requires_grad_(False)"
                    )
        consult(self.state)

    def _update_float16(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        """Update a float32 copy, as in mixed-precision training. In float16, small steps round to nothing."""
        master = _master(w, state)
        master.data = ops.where(master.astype(w.dtype) == w, master, w)  # w may have been assigned to since
        self.update(master, g.astype(np.float32), state, settings)
        w.data = master

    def _state_beside(self, parameter: Value) -> dict[str, Value]:
        """A parameter's state, which follows it to its device. The numbers stay, so no observer is told."""
        state = self.state.get(parameter) or self._state_of(parameter)
        for kept in state.values():
            if type(kept._array) is not type(parameter._array):
                kept._array = move(kept._array, parameter.device)
        return state

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        """Assign the new weights to `w.data`, and likewise the state. `settings["lr"]` is a 0-d `Value`."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """`state` has each parameter's arrays under its number; `param_groups` has the plain settings."""
        numbers = {parameter: number for number, (parameter, _) in enumerate(self._parameters())}
        return {
            "state": {n: {k: v.numpy() for k, v in self._state_of(p).items()} for p, n in numbers.items()},
            "param_groups": [
                {**group, "params": [numbers[p] for p in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Continue from `state_dict()`. If it does not fit, nothing changes."""
        sizes, own = (
            [len(g["params"]) for g in groups] for groups in (saved["param_groups"], self.param_groups)
        )
        require(sizes == own, f"the saved optimizer has groups of {sizes} parameters, but this one has {own}")
        updates = []
        for number, (parameter, _) in enumerate(self._parameters()):
            state = self._state_of(parameter)
            tensors = {name: as_value(tensor) for name, tensor in saved["state"].get(number, {}).items()}
            found, wanted = (
                {name: v.shape for name, v in sorted(d.items()) if name != _MASTER} for d in (tensors, state)
            )
            require(
                found == wanted,
                f"parameter {number} has saved state {found}, but {type(self).__name__} keeps {wanted}",
            )
            if _MASTER in tensors:
                _master(parameter, state)
            updates += [(state[name], tensor) for name, tensor in tensors.items()]
        checked = [
            Group({k: v for k, v in group.items() if k != "params"}) for group in saved["param_groups"]
        ]
        for group, settings in zip(self.param_groups, checked):
            group.update(settings)
        for value, tensor in updates:
            value.data = tensor
