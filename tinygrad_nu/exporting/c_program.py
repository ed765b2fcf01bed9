"""A plan as C: a function for each different loop, and the statements that call them in order."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..compiler.c.kernels import Kernel
from ..compiler.c.syntax import Pointers, block
from ..compiler.loops.convolution import Convolution
from ..compiler.loops.expressions import Apply, Entry, Number, parts
from ..compiler.loops.memory_plan import plan_tightly
from ..compiler.loops.nests import Call, Loop, buffers
from ..compiler.loops.views import Axis, Buffer, View
from ..ir.scan_body import Body
from . import c_products
from .c_planning import Plan
from .c_text import Identifiers, numbers, plain, stored_type, table

_HINTS = "#pragma", "__builtin_prefetch"  # the lines of a kernel that only speed it up, and are not C99


class Address(NamedTuple):
    """Where a buffer's entry 0 lies: `base + offset`."""

    base: str
    offset: int = 0

    def at(self, entry: int) -> str:
        return self.base + (f" + {self.offset + entry}" if self.offset + entry else "")


class _Parameters(Pointers):
    """A kernel's pointers, named for what it does with them."""

    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._written = {x.view.buffer.home for x in loop.writes}
        self._names: dict[Buffer, str] = {}

    def at(self, view: View, axes: Sequence[Axis]) -> tuple[str, str]:
        role = "out" if view.buffer.home in self._written else "in"
        count = sum(name.startswith(role) for name in self._names.values())
        return self._names.setdefault(view.buffer.home, f"{role}{count}"), super().at(view, axes)[1]

    def declarations(self) -> list[str]:
        return [
            f"{'const ' * (buffer not in self._written)}{stored_type(buffer.dtype)} *restrict {name}"
            for buffer, name in self._names.items()
        ]


class Code:
    """Collects what the statements need: constants, kernels, and space in the workspace."""

    def __init__(self, identifiers: Identifiers) -> None:
        self.constants: list[str] = []
        self.kernels: dict[tuple[str, str], str] = {}  # (parameters, body): name
        self.workspace: Counter[str] = (
            Counter()
        )  # entries of each C type. An array of each keeps aliasing legal
        self.used: set[str] = set()  # the bases of the addresses that kernels are given
        self._identifiers = identifiers

    def statements(self, plan: Plan, external: list[Address], taken: Counter[str]) -> list[str]:
        """`external` has the inputs and then the outputs. An enclosing plan has `taken` some of the space."""
        lowered = plan.lowered
        addresses = dict(zip([*lowered.inputs, *lowered.outputs], external))
        addresses[lowered.fault] = Address("&fault")
        taken = self._place_temporaries(plan, addresses, taken)

        def address(buffer: Buffer) -> Address:
            if buffer.home not in addresses:
                addresses[buffer] = self._constant(buffer, plan.weights.get(buffer, ""))
            return addresses[buffer.home]

        readers = Counter(x.view.buffer for work in lowered.work for x in work.reads)
        unshared = {buffer for buffer, count in readers.items() if count == 1}
        lines = []
        for work in lowered.work:
            if isinstance(work, Call):
                places = {buffer: address(buffer) for buffer in buffers(work.reads + work.writes)}
                lines += self._scan(work, plan.scans[work], places, taken)
                continue
            assert isinstance(work, Loop)
            kernel, starts = self._kernel(work, unshared)
            self.used.update(address(buffer).base.partition(" ")[0] for buffer in starts)
            arguments = ", ".join(address(buffer).at(start) for buffer, start in starts.items())
            lines += [*_comments(work.label), f"{kernel}({arguments});"]
        return lines

    def _place_temporaries(
        self, plan: Plan, addresses: dict[Buffer, Address], taken: Counter[str]
    ) -> Counter[str]:
        """Lay the memory plan's blocks end to end, and return the space that is then taken."""
        (sizes, places), taken = plan_tightly(plan.lowered.work), taken.copy()
        starts: dict[int, int] = {}
        for (buffer, _), (number, first) in places.items():
            kind = stored_type(buffer.dtype)
            if number not in starts:
                starts[number] = taken[kind]
                taken[kind] += sizes[number] // buffer.dtype.itemsize
            addresses[buffer] = Address(f"work->{member(kind)}", starts[number] - first)
        self.workspace |= taken
        return taken

    def _constant(self, buffer: Buffer, path: str) -> Address:
        assert buffer.contents is not None
        name = self._identifiers.new(f"w_{path}" if path else "constant")
        about = f"{buffer.dtype}{list(buffer.shape)}" + (path and f", from {plain(path)}")
        declaration = f"{stored_type(buffer.dtype)} {name}"
        self.constants.append(f"/* {about} */\n{table(declaration, numbers(buffer.contents))}")
        return Address(name)

    def _kernel(self, loop: Loop, unshared: set[Buffer]) -> tuple[str, dict[Buffer, int]]:
        """Its name, and the entry of each buffer that it is given."""
        is_product = loop.is_product and loop.writes[0].dtype.kind == "f"
        loop = c_products.with_packed_weight(loop, unshared) if is_product else loop
        pointers = _Parameters(loop)
        lines = (is_product and c_products.tiles(loop, pointers)) or Kernel(loop, pointers).lines()
        key = ", ".join(pointers.declarations()), "\n".join(f"  {line}" for line in _portable(lines))
        if key not in self.kernels:
            self.kernels[key] = self._identifiers.new(f"loop{len(self.kernels)}_{_job(loop)}")
        return self.kernels[key], pointers.starts

    def _scan(self, call: Call, plan: Plan, places: dict[Buffer, Address], taken: Counter[str]) -> list[str]:
        body: Body = call.step.options["body"]
        t = self._identifiers.new("t")

        def address(entry: Entry, is_sliced: bool) -> Address:
            base, offset = places[entry.view.buffer]
            offset += entry.view.offset
            if is_sliced and entry.view.strides[0]:  # the sum is within the array, even if its terms are not
                return Address(f"{base} + ({offset} + {entry.view.strides[0]} * {t})")
            return Address(base, offset)

        external = [address(x, n < len(body.sliced)) for n, x in enumerate(call.reads)]
        external += [address(x, True) for x in call.writes[len(body.carried) :]]
        forwards, backwards = (
            f"{t} = 0; {t} < {body.length}; {t}++",
            f"{t} = {body.length - 1}; {t} >= 0; {t}--",
        )
        header = f"for (long {backwards if body.reverse else forwards})"
        return [
            *_comments(f"each step of the scan at {call.step.place}"),
            *block(header, self.statements(plan, external, taken)),
        ]


def member(kind: str) -> str:
    """The workspace's array of this C type."""
    return f"{kind.removesuffix('_t')}s"


def _job(loop: Loop) -> str:
    """Such as `fill`, `product` or `subtract_divide`: the last few functions that it applies."""
    if loop.is_product:
        return "convolution" if isinstance(loop, Convolution) else "product"
    functions = []
    for store in loop.stores:
        functions += [x.function for x in parts(store.value)[::-1] if isinstance(x, Apply)]
        functions += [f"reduce_{store.combine}"] if store.combine else []
    moves = "fill" if isinstance(loop.stores[0].value, Number) else "copy"
    return "_".join(list(dict.fromkeys(functions))[-3:]) or moves


def _comments(label: str) -> list[str]:
    return [f"/* for {plain(line)} */" for line, _ in itertools.groupby(label.split("\n"))]


def _portable(lines: list[str]) -> Iterator[str]:
    """Without the hints, and without a position `j` that its block does not use."""
    for n, line in enumerate(lines):
        if line.lstrip().startswith("long j ="):
            rest = itertools.takewhile(lambda later: later.strip() != "}", lines[n + 1 :])
            if not re.search(r"\bj\b", "\n".join(rest)):
                continue
        if not line.lstrip().startswith(_HINTS):
            yield line
