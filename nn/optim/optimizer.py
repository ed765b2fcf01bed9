"""The optimizers' base class. An update is made of `Value` ops and assignments, so `jit` can trace it."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar

import numpy as np

from ...support.devices import move
from ...support.modes import consult, no_grad
from ...value import Value, as_value
from ..checks import require, require_non_negative, require_parameters

Params = Iterable[Value] | Iterable[Mapping[str, Any]]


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
        params = [group["params"]] if isinstance(group["params"], Value) else list(group["params"])
        unknown = sorted(set(group) - {"params", "name", *self.defaults})
        require(not unknown, f"{type(self).__name__} has no setting called {', '.join(unknown)}")
        require(
            all(isinstance(p, Value) and p.is_leaf for p in params),
            "an optimizer can only update leaf Values: do any arithmetic first, as in nn.Parameter(0.01 * x)",
        )
        require(
            len(set(params) - set(self.state)) == len(params), "a parameter was given to the optimizer twice"
        )
        self.param_groups.append(Group({**self.defaults, **group, "params": params}))
        for p in params:
            zeros = Value._wrap(np.zeros(p.shape, p.dtype))  # takes no memory until it is replaced
            self.state[p] = {name: Value(0) if name == "step" else zeros.detach() for name in self.memory}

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

    def zero_grad(self) -> None:
        """Clear the gradients, which `backward()` would otherwise accumulate."""
        for parameter, _ in self._parameters():
            parameter.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen."""
        with no_grad():
            for parameter, settings in self._parameters():
                if (gradient := parameter.grad) is not None and parameter.requires_grad:
                    self.update(parameter, gradient, self._state_beside(parameter), settings)

    def _state_beside(self, parameter: Value) -> dict[str, Value]:
        """A parameter's state, which follows it to its device. The numbers stay, so no observer is told."""
        state = self.state[parameter]
        for kept in state.values():
            if type(kept._array) is not type(parameter._array):
                kept._array = move(kept._array, parameter.device)
        return state

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        """Assign the new weights to `w.data`, and likewise the state. `settings["lr"]` is a 0-d `Value`."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """`state` has each parameter's arrays under its number; `param_groups` has the plain settings."""
        numbers = {parameter: number for number, parameter in enumerate(self.state)}
        return {
            "state": {
                numbers[p]: {k: v.numpy() for k, v in state.items()} for p, state in self.state.items()
            },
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
        for number, state in enumerate(self.state.values()):
            tensors = {name: as_value(tensor) for name, tensor in saved["state"].get(number, {}).items()}
            found, wanted = ({name: v.shape for name, v in sorted(d.items())} for d in (tensors, state))
            require(
                found == wanted,
                f"parameter {number} has saved state {found}, but {type(self).__name__} keeps {wanted}",
            )
            updates += [(state[name], tensor) for name, tensor in tensors.items()]
        checked = [
            Group({k: v for k, v in group.items() if k != "params"}) for group in saved["param_groups"]
        ]
        for group, settings in zip(self.param_groups, checked):
            group.update(settings)
        for value, tensor in updates:
            value.data = tensor
