"""Saving a model and the state of its training, and loading them again. See docs/checkpoints.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ..support.dtypes import Array, Shape
from ..support.randomness import stream
from ..value import Value
from .checkpoints_file import File, PathLike, reading, write
from .module import Module
from .optim import Optimizer, Schedule

_OPTIMIZER = "optimizer/"  # begins the names of its tensors; the model's have their state_dict names


def save(
    path: PathLike,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    schedule: Schedule | None = None,
    extra: Mapping[str, Any] | None = None,
    only: str | Sequence[str] | None = None,
) -> None:
    """Write one safetensors file, atomically. `extra` is any JSON data of yours, such as the step count.

    With an optimizer, the file also holds the random state, so that training can continue bit for bit.
    `only` saves part of the model: a submodule's path, a pattern such as "*.bias", or several of those.
    """
    if not isinstance(model, Module):
        raise TypeError(f"nn.save takes a path and then a Module, not {type(model).__name__}")
    tensors = model.state_dict()
    if any(name.startswith(_OPTIMIZER) for name in tensors):
        raise ValueError(f"names that begin with {_OPTIMIZER!r} are reserved: rename that part of the model")
    if only is None:
        description = {**getattr(model, "_describe", dict)(), "training": model.training}
    else:
        tensors = {name: tensors[name] for name in _chosen(model, optimizer, only)}
        description = {"only": _patterns(only), "training": model.training}
    if optimizer is not None:
        names, saved = _names(model, optimizer), optimizer.state_dict()
        groups = [{**group, "params": [names[n] for n in group["params"]]} for group in saved["param_groups"]]
        description["optimizer"] = {"type": type(optimizer).__name__, "groups": groups}
        description["random_key"] = stream.key.item()
        for number, state in saved["state"].items():
            tensors |= {f"{_OPTIMIZER}{names[number]}/{slot}": array for slot, array in state.items()}
    if schedule is not None:
        description["schedule"] = {"type": type(schedule).__name__, "state": schedule.state_dict()}
    write(path, tensors, {**description, "extra": dict(extra or {})})


def load(
    path: PathLike,
    model: Module,
    optimizer: Optimizer | None = None,
    *,
    schedule: Schedule | None = None,
    only: str | Sequence[str] | None = None,
) -> dict[str, Any]:
    """Fill these objects from a checkpoint, and return its `extra`. If anything fails, nothing changes.

    With an optimizer, the random state is restored too. A `state_dict` that PyTorch saved as safetensors
    loads into the model, also from an index of shards. `only` loads part of the model, as in `save`, and
    is by default the part that was saved.
    """
    if not isinstance(model, Module):
        raise TypeError(f"nn.load takes a path and then a Module to fill, not {type(model).__name__}")
    with reading(path) as file, _all_or_nothing(model, optimizer, schedule):
        extra = _extra(file)
        restore(file, model, optimizer, (file.description or {}).get("only") if only is None else only)
        if schedule is not None:
            schedule.load_state_dict(_part(file, "schedule", schedule)["state"])
        if optimizer is not None:
            stream.key.data = np.int64((file.description or {})["random_key"])
        return extra


def read_extra(path: PathLike) -> dict[str, Any]:
    """The `extra` that was saved, without reading any tensor."""
    with reading(path) as file:
        return _extra(file)


def _extra(file: File) -> dict[str, Any]:
    return {**(file.description or {}).get("extra", {})}


def model_shapes(file: File) -> dict[str, Shape]:
    return {name: shape for name, shape in file.shapes.items() if not name.startswith(_OPTIMIZER)}


def restore(
    file: File, model: Module, optimizer: Optimizer | None, only: str | Sequence[str] | None = None
) -> None:
    """Fill the model, or `only` a part of it, and the optimizer from an open file."""
    shapes, kept = model_shapes(file), {}
    if only is not None:
        own = model._state()
        part = {own[name] for name in _chosen(model, optimizer, only)}
        kept = {name: value.detach() for name, value in own.items() if value not in part}
        named = _matching(shapes, _patterns(only))
        shapes = {n: shape for n, shape in shapes.items() if n in named or own.get(n) in part}  # or is tied
    if not shapes.items() <= {name: array.shape for name, array in model.state_dict().items()}.items():
        # This raises and names every mismatch. The placeholders take no memory, however large the file is.
        model.load_state_dict(kept | {n: Value._wrap(np.broadcast_to(0.0, s)) for n, s in shapes.items()})
    tensors = file.tensors() if file.description else {name: file.tensor(name) for name in shapes}
    model.load_state_dict(kept | {name: Value._wrap(tensors.pop(name)) for name in shapes})
    if optimizer is not None:
        groups = _part(file, "optimizer", optimizer)["groups"]
        optimizer.load_state_dict(_numbered(groups, tensors, _names(model, optimizer), optimizer))


def _patterns(only: str | Sequence[str]) -> list[str]:
    patterns = list(only) if isinstance(only, list | tuple | set) else [only]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise ValueError(
            'only= takes a name such as "encoder", a pattern such as "*.bias", or a list of them'
        )
    return list(map(str, patterns))


def _matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that match a pattern, or lie in a submodule that does."""
    return [n for n in names if any(fnmatchcase(n, p) or fnmatchcase(n, f"{p}.*") for p in patterns)]


def _chosen(model: Module, optimizer: Optimizer | None, only: str | Sequence[str]) -> list[str]:
    """The names in a part of the model, which must hold all that the optimizer changes."""
    own, patterns = model._state(), _patterns(only)
    for pattern in patterns:
        if not _matching(own, [pattern]):
            raise ValueError(f"only={pattern!r} matches no name in the model's state_dict()")
    names = _matching(own, patterns)
    part, trained = {own[name] for name in names}, _names(model, optimizer) if optimizer else []
    if outside := [name for name in trained if own[name].requires_grad and own[name] not in part]:
        raise ValueError(
            f"the optimizer also trains {', '.join(outside)}, so only={only!r} cannot resume its training: "
            "include them, or leave the optimizer out"
        )
    return names


def _part(file: File, role: str, receiver: object) -> Any:
    saved, kind = (file.description or {}).get(role), type(receiver).__name__
    if saved is None:
        raise ValueError(f"it holds no {role}: load without one, or give nn.save the {role} too")
    if saved["type"] != kind:
        raise ValueError(f"its {role} is {saved['type']}, not {kind}: make the one that it was saved with")
    return saved


def _names(model: Module, optimizer: Optimizer) -> list[str]:
    """The model's name for each of the optimizer's parameters, in the optimizer's order."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if not all(parameter in names for parameter in trained):
        raise ValueError(
            "the optimizer trains parameters that are not in the model: put them all in one Module"
        )
    return [names[parameter] for parameter in trained]


def _numbered(
    groups: list[dict[str, Any]], tensors: Mapping[str, Array], names: list[str], optimizer: Optimizer
) -> dict[str, Any]:
    """The file's optimizer, which knows parameters by name, as a `state_dict`, which numbers them."""
    own = optimizer.state_dict()["param_groups"]
    if [sorted(group["params"]) for group in groups] != [sorted(names[n] for n in g["params"]) for g in own]:
        raise ValueError(
            "its optimizer has other parameter groups than this one: group them as they were saved"
        )
    slots: dict[str, dict[str, Value]] = {}
    for name, array in tensors.items():
        parameter, _, slot = name.removeprefix(_OPTIMIZER).rpartition("/")
        slots.setdefault(parameter, {})[slot] = Value._wrap(array)
    return {
        "state": {number: slots.get(name, {}) for number, name in enumerate(names)},
        "param_groups": [{**saved, "params": group["params"]} for saved, group in zip(groups, own)],
    }


@contextmanager
def _all_or_nothing(*parts: Module | Optimizer | Schedule | None) -> Iterator[None]:
    """Put the parts back if the block fails. Arrays are never written into, so remembering them is free."""
    before = [(part, part.state_dict()) for part in parts if part is not None]
    try:
        yield
    except BaseException:
        for part, state in reversed(before):  # the optimizer after the schedule, which sets its rates
            part.load_state_dict(state)
        raise
