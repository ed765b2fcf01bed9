"""What flows along the edges of a picture: gradients backwards, or tangents forwards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...support.devices import to_host
from ...support.dtypes import Array
from ...value import Value
from ..naming import nodes_behind
from ..steps import Step, whole_pass
from .folding import Edge


@dataclass(frozen=True)
class Flow:
    """A whole pass. With no `steps`, the derivatives are whatever `.grad` holds."""

    derivatives: dict[Value, Array]
    steps: dict[tuple[Value, int], Step] = field(default_factory=dict)
    is_forward_mode: bool = False
    taken: int | None = None  # in a frame: how many of the steps have been taken

    @classmethod
    def of(cls, outputs: list[Value], backward: bool, tangents: Mapping[Value, Any] | None) -> Flow:
        if not backward and tangents is None:
            return cls({x: to_host(x._grad._array) for x in nodes_behind(outputs) if x._grad is not None})
        steps, derivatives = whole_pass(outputs[0], tangents)
        return cls(derivatives, steps, tangents is not None)

    def after(self, taken: int) -> Flow:
        """The pass as far as it has come after so many steps."""
        receivers = {step.receiver for step in self.steps.values()}
        given = {x: array for x, array in self.derivatives.items() if x not in receivers}
        so_far = {step.receiver: step for step in self.steps.values() if step.number <= taken}
        return replace(
            self, derivatives=given | {x: to_host(s.after._array) for x, s in so_far.items()}, taken=taken
        )

    def reaches(self, node: Value) -> bool:
        """Before any backward pass there is nothing to tell, so every node counts."""
        return (
            node in self.derivatives if self.is_forward_mode else node.requires_grad or not self.derivatives
        )

    def along(self, edge: Edge) -> list[Step]:
        return [self.steps[use] for use in edge.uses if use in self.steps]

    def has_passed(self, edge: Edge) -> bool:
        return self.taken is None or self.last_step(edge) <= self.taken

    def last_step(self, edge: Edge) -> int:
        return max((step.number for step in self.along(edge)), default=0)

    def contributions(self, edge: Edge) -> list[Array]:
        """What the edge adds to each value at its receiving end."""
        totals: dict[Value, Array] = {}
        with np.errstate(all="ignore"):
            for step in self.along(edge):
                totals[step.receiver] = totals.get(step.receiver, 0) + to_host(step.adds._array)
        return [np.asarray(total) for total in totals.values()]
