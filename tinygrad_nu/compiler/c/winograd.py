"""A 3 x 3 convolution as C, by Winograd's F(2 x 2, 3 x 3): 16 multiplications for 2 x 2 outputs, not 36.

In one dimension, a filter w of three entries makes two outputs of four inputs x:

    y = Y.T @ ((W @ w) * (X @ x))

Both gradients have that form too: transform two operands by their matrices, multiply them, and transform the
product by the third's transpose. In two dimensions each matrix is applied along both axes, which makes 16
entries of each tile. Summed over the channels, their 16 multiplications are 16 matrix products.

Larger tiles would save more. But only with these is an entry of y computed from nothing but its own window,
so that a window of zeros gives exactly 0, and an outlier spoils no neighbour.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from ..loops.views import Axis, View
from .convolution import load, prefetches
from .syntax import block, nested, position
from .tiling import Vectors
from .winograd_axes import TILES_AT_ONCE, Roles

Matrix = Sequence[Sequence[float]]
MATRICES: dict[str, Matrix] = {
    "x": [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]],
    "w": [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    "y": [[1, 0], [1, 1], [1, -1], [0, 1]],
}
_GAP = 16  # entries between two transformed matrices, which puts them in different sets of the cache


class Winograd:
    """Writes the body of a function of c, a and b. Unless c is `fresh`, it holds zeros.

    The transforms subtract. That makes NaN of an infinity, and lets a weight of 0 hide its input only to
    rounding. So if a result is not finite or a weight is 0, the function stops and returns 0. A c that is
    not `fresh` then holds zeros again.
    """

    def __init__(
        self, roles: Roles, fresh: bool, vectors: Vectors, register_tile: Callable[[int, int], str]
    ) -> None:
        self.roles, self.fresh, self.vectors, self.register_tile = roles, fresh, vectors, register_tile
        self.real, self.vector = vectors.real, f"vector_{vectors.real}"
        self.all_is_well = f"is_zero_{self.real}(doubt[0] + doubt[1] + doubt[2] + doubt[3])"
        self.target = next(name for name, operand in roles.operands.items() if operand == "c")
        channels = roles.inputs, roles.outputs
        self.outer = [*roles.others, *(axis._replace(size=axis.size // size) for axis, size in channels)]

        # A transformed operand is 16 matrices. The columns of the filters' are the target's channels.
        self.rows, self.columns = channels[::-1] if self.target == "x" else channels
        self.widths = {"x": roles.inputs.block, "y": roles.outputs.block}
        self.apart = {name: TILES_AT_ONCE * width + _GAP for name, width in self.widths.items()}
        self.apart["w"] = self.rows.block * self.columns.block + _GAP
        # The columns of a register tile. As in any product, a row takes at most an eighth of the registers.
        self.wide = _divisor(self.columns.block, vectors.registers // 8 * vectors.width, vectors.width)

    def lines(self) -> list[str]:
        real, c = self.real, self.roles.views[self.target]
        axes = [Axis(f"i{n}", size, n) for n, size in enumerate(c.shape) if c.strides[n]]
        axes.sort(key=lambda axis: -c.strides[axis.source])
        undo = [] if self.fresh else block("if (started)", nested(axes, [f"c[{position(c, axes)}] = 0;"]))
        return [
            *(f"{real} transformed_{x}[{16 * self.apart[x]}] __attribute__((aligned(64)));" for x in "xy"),
            f"char *memory = __builtin_malloc({16 * self.apart['w']} * sizeof({real}) + 64);",
            "if (!memory) return 0;",
            f"{real} *transformed_w = ({real} *)(memory + -(uintptr_t)memory % 64);",
            f"{self.vector} doubt[4] = {{0}}; /* 0 / weight and 0 * result, in independent sums */",
            "int started = 0;",
            *nested(self.outer, block(f"if ({self.all_is_well})", self._block_of_channels())),
            "__builtin_free(memory);",
            f"if ({self.all_is_well}) return 1;",
            *undo,
            "return 0;",
        ]

    def _block_of_channels(self) -> list[str]:
        roles = self.roles
        blocks = {axis.source: size for axis, size in (roles.inputs, roles.outputs)}
        pointers = [
            f"{self.real} *{name} = {operand} + {position(_stepped(roles.views[name], blocks), self.outer)};"
            for name, operand in roles.operands.items()
        ]
        streams, products = self._products()
        steps = [f"long count = LEAST({TILES_AT_ONCE}, {roles.tiles} - first);"]
        steps += [line for name in "xy" if name != self.target for line in self._images(name)] + products
        steps += self._images(self.target) if self.target != "w" else []
        header = f"for (long first = 0; first < {roles.tiles}; first += {TILES_AT_ONCE})"
        tiles = ["started = 1;", *block(header, steps)]
        if self.target == "w":
            return [*pointers, *streams, *tiles, *self._filters()]
        return [*pointers, *streams, *self._filters(), *block(f"if ({self.all_is_well})", tiles)]

    def _images(self, name: str) -> list[str]:
        """Transform `count` tiles of x or of y."""
        roles, channels, width = self.roles, self.widths[name], self.vectors.width
        counters = [
            f"{axis.counter} = (first + t) / {math.prod(x.size for x in roles.grid[n + 1 :])} % {axis.size}"
            for n, axis in enumerate(roles.grid)
        ]
        by_tiles = _stepped(roles.views[name], {axis.source: 2 for axis in roles.positions})
        body = [
            f"size_t {', '.join(counters)};",
            f"{self.real} *at = {name} + {position(by_tiles, roles.grid)};",
            f"{self.real} *entries = transformed_{name} + {channels} * t;",
            *block(
                f"for (long j = 0; j < {channels}; j += {width}, at += {width}, entries += {width})",
                self._transform_back() if name == self.target else self._transform(name, 1),
            ),
        ]
        return [self._comment(name), *block("for (size_t t = 0; t < count; t++)", body)]

    def _filters(self) -> list[str]:
        """Transform w. The columns of each register tile are kept together, as in a packed panel."""
        (rows, height), (columns, length), wide = self.rows, self.columns, self.wide
        row, column = (self.roles.views["w"].strides[axis.source] for axis in (rows, columns))
        body = [
            f"{self.real} *at = w + {row} * i + {column} * j;",
            f"{self.real} *entries = transformed_w + j / {wide} * {wide * height} + {wide} * i + j % {wide};",
            *(self._transform_back() if self.target == "w" else self._transform("w", column)),
        ]
        body = block(f"for (long i = 0; i < {height}; i++)", body)
        return [
            self._comment("w"),
            *block(f"for (long j = 0; j < {length}; j += {self.vectors.width})", body),
        ]

    def _comment(self, name: str) -> str:
        return f"/* transform {name}{' back' * (name == self.target)} */"

    def _transform(self, name: str, stride: int) -> list[str]:
        """From the square `at` to its 16 `entries`, for a vector of channels that are `stride` apart."""

        def read(i: int, j: int) -> str:
            place, exists = self._place(name, i, j)
            vector = load(place, stride, self.vectors.width, self.real)
            return f"{exists} ? {vector} : ({self.vector}){{0}}" if exists else vector

        lines = _sandwich(
            MATRICES[name], read, lambda i, j, v: f"{self._entry(name, i, j)} = {v};", self.vector
        )
        return lines + [f"doubt[{j}] += 0 / s{i}{j};" for i in range(3) for j in range(3) if name == "w"]

    def _transform_back(self) -> list[str]:
        """From the target's 16 `entries` to its square `at`."""
        name, strides = self.target, self.roles.views[self.target].strides
        summed = [axis.counter for axis in self.outer if not strides[axis.source]]
        adds = (" || ".join(summed) or "0") if self.fresh else "1"

        def write(i: int, j: int, value: str) -> str:
            place, exists = self._place(name, i, j)
            old = f"*({self.vector} *)({place})"
            store = f"{{ {self.vector} v = {value}; doubt[{j}] += 0 * v; {old} = {adds} ? {old} + v : v; }}"
            return f"if ({exists}) {store}" if exists else store

        return _sandwich(list(zip(*MATRICES[name])), lambda i, j: self._entry(name, i, j), write, self.vector)

    def _entry(self, name: str, i: int, j: int) -> str:
        return f"*({self.vector} *)(entries + {(4 * i + j) * self.apart[name]})"

    def _place(self, name: str, *at: int) -> tuple[str, str]:
        """Where an entry of a square lies, and any condition for it: the last tile overhangs an odd size."""
        axes = self.roles.window if name == "w" else self.roles.positions
        offset = sum(n * self.roles.views[name].strides[axis.source] for n, axis in zip(at, axes))
        last = len(MATRICES[name][0]) - 1
        odd = [axis for n, axis in zip(at, axes) if name != "w" and n == last and axis.size % 2]
        return f"at + {offset}", " && ".join(f"{axis.counter} < {axis.size // 2}" for axis in odd)

    def _products(self) -> tuple[list[str], list[str]]:
        """Lines for the start, and the 16 products, during which the next tiles are fetched."""
        rows, columns, wide = self.rows.block, self.columns.block, self.wide
        x, w, y = (f"transformed_{name} + {self.apart[name]} * n" for name in "xwy")
        if self.target == "w":  # w += x.T @ y
            height, stop, depth, adds = rows, str(rows), "count", "first > 0"
            a, b, c = f"{x} + i, 1, {rows}", f"{y} + j, {columns}", f"{w} + {rows} * j + {wide} * i, {wide}"
        else:  # y = x @ w, or x = y @ w. Rows past `count` hold earlier tiles, and their results are not used
            height, stop, depth, adds = TILES_AT_ONCE, "count", str(rows), "0"
            given, made = (y, x) if self.target == "x" else (x, y)
            a, b = f"{given} + {rows} * i, {rows}, 1", f"{w} + {rows} * j, {wide}"
            c = f"{made} + {columns} * i + j, {columns}"
        most_sums = self.vectors.registers * 3 // 4
        tall = _divisor(height, min(16, most_sums * self.vectors.width // wide))
        steps = math.ceil(self.roles.tiles / TILES_AT_ONCE) * 16 * (columns // wide) * (height // tall)
        ends = {name: self.roles.views[name].span() for name in "xy"}
        start, body = prefetches({name: (0, j - i) for name, (i, j) in ends.items()}, steps, self.vectors)
        body.append(f"{self.register_tile(tall, wide)}({depth}, {a}, {b}, {c}, {adds});")
        body = block(f"for (long i = 0; i < {stop}; i += {tall})", body)
        body = block(f"for (long j = 0; j < {columns}; j += {wide})", body)
        return start, ["/* multiply */", *block("for (long n = 0; n < 16; n++)", body)]


def _sandwich(
    matrix: Matrix, read: Callable[[int, int], str], write: Callable[[int, int, str], str], kind: str
) -> list[str]:
    """matrix @ s @ matrix.T, written out. The entries of s become variables of the C type `kind`."""
    given, made = range(len(matrix[0])), range(len(matrix))
    lines = []
    for i in given:
        row = [f"s{i}{j}" for j in given]
        lines.append(f"{kind} {', '.join(f's{i}{j} = {read(i, j)}' for j in given)};")
        lines.append(f"{kind} {', '.join(f't{i}{j} = {_dot(matrix[j], row)}' for j in made)};")
    squares = itertools.product(made, made)
    return lines + [write(i, j, _dot(matrix[i], [f"t{n}{j}" for n in given])) for i, j in squares]


def _dot(factors: Sequence[float], terms: list[str]) -> str:
    """`t2 - t1`, for the factors (0, -1, 1, 0)."""
    signed = sorted(((n, term) for n, term in zip(factors, terms) if n), key=lambda pair: pair[0] < 0)
    text = " ".join(f"{'-+'[n > 0]} {f'{abs(n)}f * ' * (abs(n) != 1)}{term}" for n, term in signed)
    return text.removeprefix("+ ")


def _divisor(size: int, most: int, unit: int = 1) -> int:
    """The largest multiple of `unit`, up to `most`, that divides `size`."""
    return max(n for n in range(unit, most + 1, unit) if size % n == 0)


def _stepped(view: View, steps: dict[int, int]) -> View:
    """With these axes taken in longer steps."""
    return view._replace(strides=tuple(stride * steps.get(n, 1) for n, stride in enumerate(view.strides)))
