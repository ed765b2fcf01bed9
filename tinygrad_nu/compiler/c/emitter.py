"""A scheduled program as one C file: a kernel for each different loop, and a list of who runs which."""

from __future__ import annotations

from importlib.resources import files
from typing import NamedTuple

from ..loops.nests import Blocks, Loop
from ..loops.schedule import Phase
from ..loops.views import Buffer
from .blocks import blocks_body
from .kernels import Kernel
from .matmul import Products
from .syntax import Pointers, block, comment


class Task(NamedTuple):
    kernel: int
    pointers: dict[Buffer, int]  # the entry of each buffer that the kernel is given


class Emitted(NamedTuple):
    code: str  # what is built: it holds none of the user's text
    commented: str  # the same, with the origin of each kernel and the schedule
    tasks: list[list[list[Task]]]  # by phase and by chunk


def emit(phases: list[Phase], vector_bytes: int) -> Emitted:
    products = Products(vector_bytes)
    kernels: dict[tuple[str, ...], int] = {}
    labels: dict[int, str] = {}

    def task(loop: Loop | Blocks) -> Task:
        pointers = Pointers()
        if isinstance(loop, Blocks):
            body = blocks_body(loop, pointers, task)
        else:
            body = (loop.is_product and products.body(loop, pointers)) or Kernel(loop, pointers).lines()
        kernel = kernels.setdefault((*pointers.declarations(), *body), len(kernels))
        labels.setdefault(kernel, loop.label)
        return Task(kernel, pointers.starts)

    tasks = [[list(map(task, chunk)) for chunk in phase.chunks] for phase in phases]
    has_blocks = any(isinstance(x, Blocks) for phase in phases for chunk in phase.chunks for x in chunk)
    names = ["prelude.h", "blocks.h"] if has_blocks else ["prelude.h"]
    headers = [files(__package__).joinpath(name).read_text(encoding="ascii") for name in names]
    head = "\n".join([*headers, *products.definitions.values(), ""])
    functions = [
        "\n".join([*block(f"void kernel{n}(void **p)", list(body)), "\n"]) for body, n in kernels.items()
    ]
    explained = [comment(labels[n]) + function for n, function in enumerate(functions)]
    return Emitted(head + "".join(functions), head + "".join(explained) + _overview(phases, tasks), tasks)


def _overview(phases: list[Phase], tasks: list[list[list[Task]]]) -> str:
    lines = []
    for number, (phase, chunks) in enumerate(zip(phases, tasks)):
        for chunk, row in enumerate(chunks):
            if row:
                lines.append(
                    f"phase {number}, chunk {chunk}: kernels {' '.join(str(task.kernel) for task in row)}"
                )
        lines += [
            f"phase {number}, in NumPy: {call.step.op.name} at {call.step.place}" for call in phase.calls
        ]
    return comment("\n".join(lines))
