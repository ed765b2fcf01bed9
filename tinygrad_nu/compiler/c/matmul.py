"""A matrix product as C. It is cut into tiles of the result that are small enough to stay in registers."""

import platform
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from ..loops.convolution import Convolution
from ..loops.nests import Loop
from ..loops.views import Axis, DType, View, axes_for
from . import convolution
from .syntax import Pointers, block, c_type, nested
from .tiling import Vectors
from .winograd import Winograd
from .winograd_axes import find_roles

# Bytes of the right operand that are used at a time. The first-level cache holds the small panel. The large
# one takes fewer passes over a result that is too big for the second-level cache.
_SMALL_PANEL, _LARGE_PANEL, _BIG_RESULT = 32 << 10, 128 << 10, 1 << 20
_IN_CACHE = 16 << 10  # a right operand that spans no more bytes is read where it lies


class _Product(NamedTuple):
    """The sizes and strides of `product_REAL` in product.h."""

    rows: int
    columns: int
    depth: int
    a_row: int
    a_step: int
    b_step: int
    b_column: int
    c_row: int
    tall: int
    wide: int
    slab: int


class Products:
    """Writes products, and collects the definitions that they need."""

    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        many_registers = vector_bytes == 64 or platform.machine().lower() in ("arm64", "aarch64")
        self.most_vectors = 4 if many_registers else 2  # in a row of a tile; six rows fill 32 or 16 registers
        self.definitions: dict[str, str] = {}
        self._functions: dict[tuple[str, ...], str] = {}

    def body(self, loop: Loop, pointers: Pointers) -> list[str] | None:
        """`None` if the product is so thin that a plain loop does better."""
        (store,) = loop.stores
        dtype, c = store.target.dtype, store.target.view
        a, b = (x.view for x in store.value.operands)  # type: ignore[union-attr]
        if isinstance(loop, Convolution):
            return self._convolve([c, *convolution.factors(c, a, b)], store.fresh, pointers)
        *batch, row, column, inner = range(len(loop.shape))
        if c.strides[column] != 1:  # write the transpose instead, as b.T @ a.T
            a, b, row, column = b, a, column, row
        axes = axes_for(loop.shape[: len(batch)], [a, b, c])
        rows, columns, depth = (loop.shape[axis] for axis in (row, column, inner))
        if dtype.kind != "f" or c.strides[column] != 1 or min(rows, columns, depth) == 1:
            return None
        if axes and all(view.strides[axes[-1].source] == rows * view.strides[row] for view in (a, b, c)):
            rows *= axes.pop().size  # the whole batch meets the same b

        real, width = self._declare(dtype)
        vectors = min(-(-columns // width), self.most_vectors)
        tall, wide = min(rows, 6 if 2 * vectors > self.most_vectors else 8), min(columns, vectors * width)
        panel = _LARGE_PANEL if rows * columns * dtype.itemsize > _BIG_RESULT else _SMALL_PANEL
        slabs = -(-depth * vectors * self.vector_bytes // panel)
        product = _Product(
            rows, columns, depth,
            a.strides[row], a.strides[inner], b.strides[inner], b.strides[column], c.strides[row],
            tall, wide, -(-depth // slabs),
        )  # fmt: skip
        starts = ", ".join(" + ".join(pointers.at(view, axes)) for view in (a, b, c))
        arguments = f"{starts}, {_adds(c, axes) if store.fresh else 1}"
        has_whole_vectors = product.b_column == 1 and not columns % wide and not wide % width
        if has_whole_vectors and depth * max(abs(product.b_step), columns) * dtype.itemsize <= _IN_CACHE:
            return nested(axes, [f"{self._small(product, real, width)}({arguments});"])
        tiles = [self._tile(real, width, r, n) for r in (tall, rows % tall) for n in (wide, columns % wide)]
        plan = [f".{name} = {value}" for name, value in product._asdict().items()]
        return [
            f"static const product_{real} product = {{{', '.join(plan)}, .tiles = {{{', '.join(tiles)}}}}};",
            *nested(axes, [f"multiply_{real}(&product, {arguments});"]),
        ]

    def _small(self, p: _Product, real: str, width: int) -> str:
        """A function for a product whose b stays in the cache. It packs nothing, and knows its strides."""
        body, whole = [], p.rows - p.rows % p.tall
        for start, stop, tall in (0, whole, p.tall), (whole, p.rows, p.rows - whole):
            if tall:
                a, c = f"a + {p.a_row} * i, {p.a_row}, {p.a_step}", f"c + {p.c_row} * i + j, {p.c_row}"
                tile = (
                    f"{self._tile(real, width, tall, p.wide)}({p.depth}, {a}, b + j, {p.b_step}, {c}, add);"
                )
                row = block(f"for (long j = 0; j < {p.columns}; j += {p.wide})", [tile])
                body += block(f"for (long i = {start}; i < {stop}; i += {tall})", row)
        return self._function("void", "small_product", f"{_restricted(real, 'abc')}, int add", tuple(body))

    def _convolve(self, views: list[View], fresh: bool, pointers: Pointers) -> list[str]:
        real, width = self._declare(views[0].buffer.dtype)
        vectors = Vectors(real, width, self.vector_bytes, registers=8 * self.most_vectors)
        parameters = _restricted(real, "cab")
        arguments = ", ".join(" + ".join(pointers.at(view, [])) for view in views)
        body = convolution.lines(convolution.nest_of(*views), fresh, vectors)
        direct = f"{self._function('void', 'convolve', parameters, body)}({arguments});"
        if not (roles := find_roles(views, vectors)):
            return [direct]
        body = tuple(Winograd(roles, fresh, vectors, partial(self._tile, real, width)).lines())
        return [f"if (!{self._function('int', 'winograd', parameters, body)}({arguments})) {direct}"]

    def _function(self, result: str, kind: str, parameters: str, body: tuple[str, ...]) -> str:
        """Define one in which a multiplication and an addition may be fused, and whose tiles are inlined."""
        name = self._functions.setdefault(body, f"{kind}{len(self._functions)}")
        header = f"FUSED __attribute__((flatten)) static {result} {name}({parameters})"
        self.definitions[name] = "\n".join(block(header, list(body))) + "\n"
        return name

    def _declare(self, dtype: DType) -> tuple[str, int]:
        real, width = c_type(dtype), self.vector_bytes // dtype.itemsize
        if real not in self.definitions:
            words = {"REAL": real, "WIDTH": width, "PANEL": _LARGE_PANEL, **self._shuffles(width)}
            words["SUFFIX"] = {"float": "ps", "double": "pd"}[real]
            text = files(__package__).joinpath("product.h").read_text(encoding="ascii")
            for word, meaning in {**words, "WHOLE": f"int{8 * dtype.itemsize}_t"}.items():
                text = text.replace(word, str(meaning))
            self.definitions[real] = text
        return real, width

    def _shuffles(self, width: int) -> dict[str, str]:
        """The zips of a transposition, as positions in two vectors laid end to end.

        AVX2 is slow to move entries between a vector's halves. There the first round moves whole halves, and
        the others zip each half by itself.
        """
        span = width // 2 if self.vector_bytes == 32 else width
        shuffles: dict[str, list[int]] = {}
        for side, name in enumerate(("LOW", "HIGH")):
            zipped = [n - n % span + (side * span + n % span) // 2 + n % 2 * width for n in range(width)]
            halves = [side * span + n % span + n // span * width for n in range(width)]
            shuffles |= {f"ZIP_{name}": zipped, f"FIRST_{name}": halves if span < width else zipped}
        return {word: ", ".join(map(str, positions)) for word, positions in shuffles.items()}

    def _tile(self, real: str, width: int, rows: int, columns: int) -> str:
        """Each step down the inner axis adds an outer product: a column of a, times a row of b."""
        if not rows or not columns:
            return "0"
        name, vector = f"tile_{real}_{rows}x{columns}", f"vector_{real}"
        if name in self.definitions:
            return name
        counts = [min(width, columns - start) for start in range(0, columns, width)]
        cells = [(r, v) for r in range(rows) for v in range(len(counts))]
        reads = counts if self.vector_bytes == 64 else [width] * len(counts)  # see `masks` in product.h
        step = [f"{vector} b{v} = load_{real}(b + {v * width}, {count});" for v, count in enumerate(reads)]
        step += [f"c{r}{v} += a[{r} * a_row] * b{v};" for r, v in cells]
        place = {(r, v): f"c + {r} * c_row + {v * width}" for r, v in cells}
        body = [
            f"{vector} {', '.join(f'c{r}{v} = {{0}}' for r, v in cells)};",
            *(f"__builtin_prefetch({place[cell]}, 1);" for cell in cells),
            *(["#pragma GCC unroll 4"] if self.vector_bytes == 32 else []),  # AVX2's steps are short
            *block("for (; depth; depth--, a += a_step, b += b_step)", step),
            *block("if (add)", [f"c{r}{v} += load_{real}({place[r, v]}, {counts[v]});" for r, v in cells]),
            *(f"store_{real}({place[r, v]}, c{r}{v}, {counts[v]});" for r, v in cells),
        ]
        operands = (
            f"const {real} *a, long a_row, long a_step, const {real} *b, long b_step, {real} *c, long c_row"
        )
        header = f"FUSED static void {name}(long depth, {operands}, int add)"
        self.definitions[name] = "\n".join(block(header, body)) + "\n"
        return name


def _restricted(real: str, names: str) -> str:
    return ", ".join(f"{real} *restrict {name}" for name in names)


def _adds(c: View, axes: list[Axis]) -> str:
    """True once an earlier matrix of the batch has been written to the same place."""
    return " || ".join(axis.counter for axis in axes if not c.strides[axis.source]) or "0"
