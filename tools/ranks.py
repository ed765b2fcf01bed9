"""This process's MPI rank under `--distributed`. Until it joins the others, it is rank 0 of 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..nn.distributed import World

_world: World | None = None


def join() -> None:
    from ..nn.distributed import world

    global _world
    _world = world()


def rank() -> int:
    return _world.rank if _world else 0


def size() -> int:
    return _world.size if _world else 1


def total(*numbers: float) -> list[float]:
    """Each number summed over the ranks, which must all call this."""
    return list(_world.sum(list(map(float, numbers))).tolist() if _world else numbers)


def fail(status: int) -> bool:
    """Leave no rank waiting for this one. Should it say what went wrong?"""
    return _world.fail(status) if _world else True
