"""A loop as the body of a C function, in a form that the C compiler is sure to vectorise."""

from __future__ import annotations

from ..loops.expressions import Apply, Entry, Expression, Number, cost, entries
from ..loops.memory_plan import LINE
from ..loops.nests import Loop, Store
from ..loops.views import INT32, POSITIONS, Axis, View, axes_for
from .elementwise import apply
from .syntax import Pointers, block, c_type, for_header, identity, literal, nested, position

_SIMD = "#pragma omp simd"
# clang 14 unrolls short loops, vectorises the one around them, and loses additions to overlapping windows.
_SCALAR = "#pragma clang loop vectorize(disable)"
_SHORT_ROW, _LARGE = 256, 1 << 18  # entries
_LEAD = 2048  # bytes by which a prefetch runs ahead


def _innermost(loop: Loop, axes: list[Axis]) -> Axis:
    """The axis along which vectors are cheapest: long, and with neighbours side by side in memory."""
    work = sum(cost(store.value) + 1 for store in loop.stores) + len(loop.reads)

    def cycles(axis: Axis) -> float:
        strides = [abs(x.view.strides[axis.source]) for x in loop.reads + loop.writes + loop.writes]
        scattered = sum((stride > 1) + 2 * (stride > 16) for stride in strides)
        reduces = sum(not x.view.strides[axis.source] for x in loop.writes)
        return scattered + work / min(axis.size, 16) + (3 + 8 * reduces) / axis.size

    return min(reversed(axes), key=cycles)


class Kernel:
    def __init__(self, loop: Loop, pointers: Pointers) -> None:
        self.loop, self.pointers = loop, pointers
        views = [x.view for store in loop.stores for x in entries(store.target) + entries(store.value)]
        in_order = any(x.index is not None for x in loop.writes)  # of two writes to one place, the last stays
        axes = axes_for(loop.shape, views, in_order)
        inner = None if not axes else axes[-1] if in_order else _innermost(loop, axes)
        self.outer = [axis for axis in axes if axis != inner]
        self.inner = inner and inner._replace(counter="j")
        self.axes = [*self.outer, self.inner] if self.inner else []
        self.names: dict[Expression, tuple[str, bool]] = {}  # with whether it changes along the inner axis
        self.before: list[str] = []  # the lines around and in the inner loop
        self.inside: list[str] = []
        self.after: list[str] = []

    def moves(self, view: View) -> bool:
        return bool(self.inner and view.strides[self.inner.source])

    def place(self, entry: Entry) -> tuple[str, bool]:
        if entry.view.buffer is POSITIONS:
            return position(entry.view, self.axes, entry.view.offset), self.moves(entry.view)
        pointer, where = self.pointers.at(entry.view, self.axes)
        if entry.index is None:
            return f"{pointer}[{where}]", self.moves(entry.view)
        index, varies = self.value(entry.index)
        where += f" + {entry.step} * within({index}, {entry.limit})"
        return f"{pointer}[{where}]", varies or self.moves(entry.view)

    def value(self, expression: Expression) -> tuple[str, bool]:
        """Name the expression's value. What is constant along the inner axis is hoisted out of its loop."""
        if isinstance(expression, Number):
            return literal(expression), False
        if expression not in self.names:
            if isinstance(expression, Apply):
                operands, changes = zip(*map(self.value, expression.operands))
                code, varies = apply(expression.function, operands, expression.dtype), any(changes)
            else:
                code, varies = self.place(expression)
            self.names[expression] = (name := f"v{len(self.names)}"), varies
            (self.inside if varies else self.before).append(f"{c_type(expression.dtype)} {name} = {code};")
        return self.names[expression]

    def lines(self) -> list[str]:
        size = self.inner.size if self.inner else 1
        width = 16 if size >= 16 else 8 if size >= 8 else 1
        start: list[str] = []
        writes: list[str] = []  # they come last, since the new state may take the place of the old
        reduces = False
        for n, store in enumerate(self.loop.stores):
            value, varies = self.value(store.value)
            if store.combine is None and store.fresh:
                self.names[store.target] = value, varies
            if not store.kept:
                continue
            target, moves = self.place(store.target)
            repeats = [axis for axis in self.outer if not store.target.view.strides[axis.source]]
            lines = writes
            if store.combine and self.inner and not moves:
                value, lines, reduces = self.reduce(store, f"s{n}", value, width, writes), self.after, True
            if store.combine and store.fresh and repeats:
                kept = [axis for axis in self.axes if store.target.view.strides[axis.source]]
                start += nested(kept, [f"{target} = {identity(store.combine, store.target.dtype)};"])
            if store.combine and (repeats or not store.fresh):
                value = apply(store.combine, [target, value], store.target.dtype)
            lines.append(f"{target} = {value};")
        body = self.before + self.inner_loop(self.inside + writes, width if reduces else 0) + self.after
        body = self.prefetches() + body
        adds_to_memory = any(store.combine and not store.fresh for store in self.loop.stores)
        for axis in reversed(self.outer):
            body = [_SCALAR] * adds_to_memory + block(for_header(axis), body)
        return start + body

    def prefetches(self) -> list[str]:
        """Ask early for short rows that lie end to end in a large buffer, as an image's pixels do."""
        if not self.outer or not self.inner or self.inner.size > _SHORT_ROW:
            return []
        lines = []
        for view in dict.fromkeys(x.view for x in self.loop.reads + self.loop.writes):
            strides, size = [view.strides[axis.source] for axis in self.axes[-2:]], view.buffer.dtype.itemsize
            if strides == [self.inner.size, 1] and view.buffer.size >= _LARGE:
                row = " + ".join(self.pointers.at(view, self.outer))
                ahead = range(_LEAD // size, _LEAD // size + self.inner.size, LINE // size)
                lines += [f"__builtin_prefetch({row} + {n});" for n in ahead]
        return list(dict.fromkeys(lines))

    def reduce(self, store: Store, array: str, value: str, width: int, writes: list[str]) -> str:
        """Reduce along the inner axis into an `array` of `width` accumulators, and combine those at the end.

        C may not reorder a sum of floats, so the order that suits vectors is written out.
        """
        combine, dtype = store.combine or "", store.target.dtype
        result = f"{array}[0]"
        if c_type(dtype) == "float" and combine in ("maximum", "minimum"):
            value, result, dtype = f"rank_for_{combine}({value})", f"from_rank({result})", INT32
        self.before.append(f"{c_type(dtype)} {array}[{width}];")
        self.before.append(f"for (int l = 0; l < {width}; l++) {array}[l] = {identity(combine, dtype)};")
        writes.append(f"{array}[l] = {apply(combine, [f'{array}[l]', value], dtype)};")
        while width := width // 2:
            joined = apply(combine, [f"{array}[l]", f"{array}[l + {width}]"], dtype)
            self.after += [_SIMD] * (width > 2) + [
                f"for (int l = 0; l < {width}; l++) {array}[l] = {joined};"
            ]
        return result

    def inner_loop(self, body: list[str], width: int) -> list[str]:
        if self.inner is None:
            return body
        collides = any(x.index is not None and self.value(x.index)[1] for x in self.loop.writes)
        collides |= any(not s.combine and not self.moves(s.target.view) for s in self.loop.stores)
        size, simd = self.inner.size, [_SIMD] * (not collides and self.inner.size >= 4)
        if not width:
            return simd + block(for_header(self.inner), body)

        def segment(first: str, count: int) -> list[str]:
            header = f"for (long l = 0; l < {count}; l++)"
            return simd * (count > 1) + block(header, [f"long j = {first} + l;", *body])

        whole = size - size % width
        lines = block(f"for (long k = 0; k < {whole}; k += {width})", segment("k", width))
        return lines + (segment(str(whole), size - whole) if size > whole else [])
