"""The body of a scan, which a program holds once however many times it runs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .expansion import expand
from .passes import remove_dead_code
from .program import Program, Step, Tensor
from .replay import reached_by_gradients


@dataclass(eq=False)
class Body:
    """`steps` take the `carried` tensors to the `following` ones, given a row of each `sliced` tensor.

    The op `scan` takes the first carry, the tensors to slice and the `shared` ones. Each of its results has
    a number: first the last carry, and then the rows that any of `each` had over all steps, stacked.
    """

    carried: list[Tensor]
    sliced: list[Tensor]
    shared: list[Tensor]
    steps: list[Step]
    following: list[Tensor]
    length: int
    reverse: bool
    functions: dict[tuple[int, ...], Any] = field(default_factory=dict)  # as NumPy, by the results wanted

    @property
    def inputs(self) -> list[Tensor]:
        return [*self.carried, *self.sliced, *self.shared]

    @cached_property
    def each(self) -> list[Tensor]:
        return [*self.carried, *(step.output for step in self.steps)]

    @cached_property
    def stacked_number(self) -> dict[Tensor, int]:
        return {x: n for n, x in enumerate(self.each, len(self.carried))}

    def program(self, wanted: Sequence[int]) -> Program:
        """One step, from the slices, shared tensors and carry to the wanted rows and the next carry."""
        rows = [self.each[n - len(self.carried)] for n in wanted if n >= len(self.carried)]
        program = Program([*self.sliced, *self.shared, *self.carried], self.steps, [*rows, *self.following])
        program = expand(program, lambda step: None if step.kind else step.op.composition)
        return remove_dead_code(program, keeps_users_ops=True)

    def depending_on(self, sources: Iterable[Tensor]) -> set[Tensor]:
        """The tensors through which a gradient can reach `sources`, in the same step or an earlier one."""
        found, count = set(sources), -1
        while count < len(found):
            count = len(found)
            for step in self.steps:
                if step.is_recorded and not found.isdisjoint(step.inputs):
                    found.add(step.output)
            found.update(x for x, following in zip(self.carried, self.following) if following in found)
        return found

    def reached_from(self, numbers: Iterable[int]) -> set[Tensor]:
        """The tensors that the gradients of these results come to, in the same step or an earlier one."""
        results = [*self.following, *self.each]
        found, count = {results[n] for n in numbers}, -1
        while count < len(found):
            count, found = len(found), reached_by_gradients(found, self.steps)
            found.update(following for x, following in zip(self.carried, self.following) if x in found)
        return found

    @cached_property
    def _digest(self) -> str:
        return digest(self.program(range(len(self.carried) + len(self.each))))

    def __repr__(self) -> str:
        """Passes and checks compare options by their text, so this differs where the bodies do."""
        users_ops = "".join(f" at {id(step.op):#x}" for step in self.steps if step.kind is None)
        direction = " backwards" * self.reverse
        return f"<{len(self.steps)} ops, {self.length} times{direction}: {self._digest}{users_ops}>"


def digest(program: Program) -> str:
    constants = (x.constant.tobytes() for x in program.tensors() if x.constant is not None)
    return hashlib.sha256(b"".join([str(program).encode(errors="replace"), *constants])).hexdigest()[:16]


def with_wanted_results(program: Program) -> Program:
    """Tell each scan which of its results are used, in the order of the steps that pick them out."""
    users = program.users()

    def rewrite(step: Step) -> Step:
        if step.kind != "scan":
            return step
        wanted = tuple(user.options["number"] for user in users[step.output])
        return step._replace(options=step.options | {"wanted": wanted})

    return program.rewritten(rewrite)
