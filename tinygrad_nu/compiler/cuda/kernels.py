"""Loops as CUDA C. No two threads write one entry, except by an atomic sum, and none reads another's."""

from __future__ import annotations

import math
from importlib.resources import files
from typing import NamedTuple

from ..c import prelude
from ..c.elementwise import apply
from ..c.syntax import Pointers, block, c_type, comment, identity, literal, position
from ..loops.expressions import Apply, Entry, Expression, Number
from ..loops.nests import Loop, Store
from ..loops.views import BOOL, POSITIONS, Axis, Buffer
from .grids import THREADS, grid_of, is_reduction
from .planning import Launch

# The functions of the C back end's prelude that suit a GPU as they are.
_SHARED = (
    "within", "modulo_whole", "quotient_whole", "modulo_double", "quotient_double", "modulo_float",
    "quotient_float", "digamma", "scramble", "uniform",
)  # fmt: skip
LARGE = 2**30  # entries, from which on counters have 64 bits. A GPU divides those slowly


class Kernel(NamedTuple):
    name: str
    blocks: int
    pointers: list[tuple[Buffer, int]]  # the entry of each buffer that it is given


class Module:
    """A function for each different loop, and a kernel for each different launch."""

    def __init__(self) -> None:
        self._functions: dict[tuple[str, ...], str] = {}  # by their parameters and body
        self._labels: dict[str, str] = {}

    def add(self, launch: Launch) -> Kernel:
        blocks, parameters, body = 0, list[str](), ["int block = blockIdx.x;"]
        pointers: list[tuple[Buffer, int]] = []
        for loop in launch:
            writer = _LoopWriter(loop)
            lines, starts = writer.lines(), writer.pointers.starts
            kinds = ["uint8_t" if buffer.dtype == BOOL else c_type(buffer.dtype) for buffer in starts]
            own = ", ".join(["int block", *(f"{kind} *__restrict__ p{n}" for n, kind in enumerate(kinds))])
            name = self._define("INLINE void loop", own, lines, loop.label)
            names = [f"p{len(parameters) + n}" for n in range(len(kinds))]
            end = blocks + writer.grid.blocks * loop.pieces
            call = f"{name}({', '.join([f'block - {blocks}' if blocks else 'block', *names])});"
            body.append(f"{'else ' * bool(blocks)}if (block < {end}) {call}")
            parameters += [f"{kind} *{pointer}" for kind, pointer in zip(kinds, names)]
            pointers += starts.items()
            blocks = end
        name = self._define('extern "C" __global__ void kernel', ", ".join(parameters), body, "")
        return Kernel(name, blocks, pointers)

    def _define(self, opening: str, parameters: str, body: list[str], label: str) -> str:
        name = f"{opening.split()[-1]}{len(self._functions)}"
        name = self._functions.setdefault((opening.rpartition(" ")[0], parameters, *body), name)
        self._labels.setdefault(name, label)
        return name

    def text(self, commented: bool) -> str:
        """What is built is not `commented`, and so holds none of the user's text."""
        parts = [
            f"#define THREADS {THREADS}",
            files(__package__).joinpath("prelude.h").read_text(encoding="ascii"),
            *(prelude.definitions("INLINE")[name] for name in _SHARED),
            "#define digamma_float(x) digamma(x)",
        ]
        for (opening, parameters, *body), name in self._functions.items():
            origin = comment(self._labels[name]) if commented and self._labels[name] else ""
            parts.append("\n" + origin + "\n".join(block(f"{opening} {name}({parameters})", body)))
        return "\n".join(parts) + "\n"


class _LoopWriter:
    """The work of one thread in the loop's block number `block`."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.grid, self.pointers = loop, grid_of(loop), Pointers()
        sizes = [math.prod(loop.shape), *(x.view.buffer.size for x in loop.reads + loop.writes)]
        self.counter = "int" if max(sizes) < LARGE else "int64_t"
        self.names: dict[Expression, str] = {}
        self.body: list[str] = []

    def place(self, entry: Entry) -> str:
        axes = self.grid.kept + self.grid.reduced
        if entry.view.buffer is POSITIONS:
            return position(entry.view, axes, entry.view.offset)
        pointer, where = self.pointers.at(entry.view, axes)
        if entry.index is not None:
            where += f" + {entry.step} * within({self.value(entry.index)}, {entry.limit})"
        return f"{pointer}[{where}]"

    def value(self, expression: Expression) -> str:
        if isinstance(expression, Number):
            return literal(expression)
        if expression not in self.names:
            if isinstance(expression, Apply):
                code = apply(
                    expression.function, list(map(self.value, expression.operands)), expression.dtype
                )
            else:
                code = self.place(expression)
            self.names[expression] = name = f"v{len(self.names)}"
            self.body.append(f"{c_type(expression.dtype)} {name} = {code};")
        return self.names[expression]

    def counters(self, flat: str, axes: list[Axis]) -> list[str]:
        """The index along each of these axes, from a position in row-major order."""
        lines = []
        for n, axis in enumerate(axes):
            later = math.prod(other.size for other in axes[n + 1 :])
            index = flat + f" / {later}" * (later > 1) + f" % {axis.size}" * (n > 0)
            lines.append(f"{self.counter} {axis.counter} = {index};")
        return lines

    def lines(self) -> list[str]:
        sums: dict[str, Store] = {}
        for store in self.loop.stores:
            value = self.value(store.value)
            if is_reduction(store):
                sums[name := f"s{len(sums)}"] = store
                self.body.append(f"{name} = {apply(store.combine or '', [name, value], store.target.dtype)};")
            elif store.combine:  # a scatter, or a check that raises the fault flag
                self.body.append(f"atomic_{store.combine}(&{self.place(store.target)}, {value});")
            elif store.kept:
                self.body.append(f"{self.place(store.target)} = {value};")
            if store.fresh and not store.combine:
                self.names[store.target] = value
        if sums:
            return self.reducing(sums)
        start = [f"{self.counter} out = ({self.counter})block * THREADS + threadIdx.x;"]
        guard = [f"if (out >= {self.grid.outputs}) return;"]
        return start + guard + self.counters("out", self.grid.kept) + self.body

    def reducing(self, sums: dict[str, Store]) -> list[str]:
        """Each lane takes every so many terms. No thread returns early, since all must reach the barriers."""
        grid, pieces, counter = self.grid, self.loop.pieces, self.counter
        lane, slot = f"threadIdx.x % {grid.lanes}", f"threadIdx.x / {grid.lanes}"
        if not grid.lanes_adjoin:
            lane, slot = f"threadIdx.x / {grid.width}", f"threadIdx.x % {grid.width}"
        lines = [
            f"int lane = {lane}, piece = block / {grid.blocks};",
            f"{counter} out = ({counter})(block % {grid.blocks}) * {grid.width} + {slot};",
            *self.counters("out", grid.kept),
        ]
        joins, writes = [], []
        for name, store in sums.items():
            combine, dtype = store.combine or "", store.target.dtype
            lines.append(f"{c_type(dtype)} {name} = {identity(combine, dtype)};")
            if grid.lanes > 1:
                distance, joined = 1 if grid.lanes_adjoin else grid.width, apply(combine, "ab", dtype)
                joins.append(f"JOIN_LANES({c_type(dtype)}, {name}, {grid.lanes}, {distance}, {joined});")
            offset = f" + {store.per_chunk} * piece" * (pieces > 1)
            writes.append(f"{self.place(store.target)[:-1]}{offset}] = {name};")
        first, step = f"piece * {grid.lanes} + lane", pieces * grid.lanes
        header = f"for ({counter} term = {first}; term < {grid.terms}; term += {step})"
        terms = block(header, self.counters("term", grid.reduced) + self.body)
        is_real = f"out < {grid.outputs}"
        return lines + block(f"if ({is_real})", terms) + joins + block(f"if ({is_real} && lane == 0)", writes)
