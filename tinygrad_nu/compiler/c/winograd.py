"""A 3 x 3 convolution as C, by Winograd's F(2 x 2, 3 x 3): 16 multiplications for 2 x 2 outputs, not 36.

In one dimension, a filter w of three entries makes two outputs of four inputs x:

    y = Y.T @ ((W @ w) * (X @ x))

Both gradients have that form too: transform two operands by their matrices, multiply them, and transform the
product by the third's transpose. In two dimensions each matrix is applied along both axes, which makes a
*stack* of 16 entries. Summed over the channels, their 16 multiplications are 16 matrix products.

Larger tiles would save more. But only with these does each output depend on nothing but its own window, so
that a window of zeros gives exactly 0, and an even area gives equal outputs.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from ..loops.memory_plan import LINE
from ..loops.views import Axis, View
from .convolution import load, prefetches
from .syntax import block, nested, position
from .tiling import Vectors
from .winograd_axes import Roles

Matrix = Sequence[Sequence[float]]
MATRICES: dict[str, Matrix] = {
    "x": [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]],
    "w": [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    "y": [[1, 0], [1, 1], [1, -1], [0, 1]],
}
_TILES = 12  # that are transformed at a time, so that their stacks stay in the cache


class Winograd:
    """Writes the body of a function of c, a and b. Unless c is `fresh`, it holds zeros.

    The transforms subtract, and would make NaN of an infinity. So if some result is not finite, the function
    leaves c as if it had not run, and returns 0. `tile` names the function for a register tile of a product.
    """

    def __init__(self, roles: Roles, fresh: bool, vectors: Vectors, tile: Callable[[int, int], str]) -> None:
        self.roles, self.fresh, self.vectors, self.tile = roles, fresh, vectors, tile
        self.real, self.vector = vectors.real, f"vector_{vectors.real}"
        self.target = next(name for name, operand in roles.operands.items() if operand == "c")
        channels = roles.inputs, roles.outputs
        self.outer = [*roles.others, *(axis._replace(size=axis.size // size) for axis, size in channels)]
        # A stack holds 16 matrices. The columns of the filters' are the target's channels.
        self.rows, self.columns = channels[::-1] if self.target == "x" else channels
        self.widths = {"x": roles.inputs.block, "y": roles.outputs.block}
        sizes = {name: _TILES * width for name, width in self.widths.items()}
        sizes["w"] = self.rows.block * self.columns.block
        self.apart = {
            name: size + LINE // 4 for name, size in sizes.items()
        }  # in different sets of the cache
        most = vectors.registers // 8 * vectors.width
        self.wide = _divisor(self.columns.block, most, vectors.width)  # the columns of a register tile

    def lines(self) -> list[str]:
        roles, c = self.roles, self.roles.views[self.target]
        blocks = {axis.source: size for axis, size in (roles.inputs, roles.outputs)}
        pointers = [
            f"{self.real} *{name} = {operand} + {position(_stepped(roles.views[name], blocks), self.outer)};"
            for name, operand in roles.operands.items()
        ]
        streams, product = self._product()
        steps = [f"long count = LEAST({_TILES}, {roles.tiles} - first);"]
        steps += [line for name in "xy" if name != self.target for line in self._images(name)] + product
        steps += self._images(self.target) if self.target != "w" else []
        tiles = block(f"for (long first = 0; first < {roles.tiles}; first += {_TILES})", steps)
        body = tiles + self._filters() if self.target == "w" else self._filters() + tiles
        axes = [Axis(f"i{n}", size, n) for n, size in enumerate(c.shape) if c.strides[n]]
        axes.sort(key=lambda axis: -c.strides[axis.source])
        undo = [] if self.fresh else nested(axes, [f"c[{position(c, axes)}] = 0;"])
        return [
            *(
                f"{self.real} {x}_stack[{16 * n}] __attribute__((aligned(64)));"
                for x, n in self.apart.items()
            ),
            f"{self.vector} nan[4] = {{0}}; /* sums of 0 * result */",
            *nested(self.outer, pointers + streams + body),
            f"for (int l = 0; l < {self.vectors.width}; l++)",
            *block("if ((nan[0] + nan[1] + nan[2] + nan[3])[l] != 0)", [*undo, "return 0;"]),
            "return 1;",
        ]

    def _images(self, name: str) -> list[str]:
        """Transform `count` tiles of x or of y."""
        view, grid, channels = self.roles.views[name], self.roles.grid, self.widths[name]
        counters = [
            f"{axis.counter} = (first + t) / {math.prod(x.size for x in grid[n + 1 :])} % {axis.size}"
            for n, axis in enumerate(grid)
        ]
        corner = position(_stepped(view, {axis.source: 2 for axis in self.roles.positions}), grid)
        width = self.vectors.width
        return block(
            "for (size_t t = 0; t < count; t++)",
            [
                f"size_t {', '.join(counters)};",
                f"{self.real} *at = {name} + {corner}, *stack = {name}_stack + {channels} * t;",
                *block(
                    f"for (long j = 0; j < {channels}; j += {width}, at += {width}, stack += {width})",
                    self._transform(name, self.roles.positions, 1),
                ),
            ],
        )

    def _filters(self) -> list[str]:
        """Transform w. Its stack has the columns of each register tile together, as a packed panel does."""
        (rows, height), (columns, length), wide = self.rows, self.columns, self.wide
        row, column = (self.roles.views["w"].strides[axis.source] for axis in (rows, columns))
        body = [
            f"{self.real} *at = w + {row} * i + {column} * j;",
            f"{self.real} *stack = w_stack + j / {wide} * {wide * height} + {wide} * i + j % {wide};",
            *self._transform("w", self.roles.window, column),
        ]
        body = block(f"for (long i = 0; i < {height}; i++)", body)
        return block(f"for (long j = 0; j < {length}; j += {self.vectors.width})", body)

    def _transform(self, name: str, axes: list[Axis], stride: int) -> list[str]:
        """From the square `at` to the `stack`, or for the target, back. Its channels are `stride` apart."""
        matrix, strides = MATRICES[name], self.roles.views[name].strides
        last = len(matrix[0]) - 1

        def stacked(i: int, j: int) -> str:
            return f"*({self.vector} *)(stack + {(4 * i + j) * self.apart[name]})"

        def place(*at: int) -> str:
            return f"at + {sum(n * strides[axis.source] for n, axis in zip(at, axes))}"

        def exists(*at: int) -> str:
            """The last tile overhangs an odd size."""
            odd = [axis for n, axis in zip(at, axes) if name != "w" and n == last and axis.size % 2]
            return " && ".join(f"{axis.counter} < {axis.size // 2}" for axis in odd)

        def read(i: int, j: int) -> str:
            vector = load(place(i, j), stride, self.vectors.width, self.real)
            return f"{exists(i, j)} ? {vector} : ({self.vector}){{0}}" if exists(i, j) else vector

        def write(i: int, j: int, value: str) -> str:
            earlier = [axis.counter for axis in self.outer if not strides[axis.source]]
            adds, old = (
                (" || ".join(earlier) or "0") if self.fresh else "1",
                f"*({self.vector} *)({place(i, j)})",
            )
            store = f"{{ {self.vector} v = {value}; nan[{j}] += 0 * v; {old} = {adds} ? {old} + v : v; }}"
            return f"if ({exists(i, j)}) {store}" if exists(i, j) else store

        if name == self.target:
            return _sandwich(list(zip(*matrix)), stacked, write, self.vector)
        return _sandwich(matrix, read, lambda i, j, value: f"{stacked(i, j)} = {value};", self.vector)

    def _product(self) -> tuple[list[str], list[str]]:
        """Lines for the start, and the 16 products, during which the next tiles are fetched."""
        rows, columns, wide = self.rows.block, self.columns.block, self.wide
        x, w, y = (f"{name}_stack + {self.apart[name]} * n" for name in "xwy")
        if self.target == "w":  # w += x.T @ y
            height, stop, depth, adds = rows, str(rows), "count", "first > 0"
            a, b, c = f"{x} + i, 1, {rows}", f"{y} + j, {columns}", f"{w} + {rows} * j + {wide} * i, {wide}"
        else:  # y = x @ w, or x = y @ w
            height, stop, depth, adds = _TILES, "count", str(rows), "0"
            given, made = (y, x) if self.target == "x" else (x, y)
            a, b = f"{given} + {rows} * i, {rows}, 1", f"{w} + {rows} * j, {wide}"
            c = f"{made} + {columns} * i + j, {columns}"
        most_sums = self.vectors.registers * 3 // 4
        tall = _divisor(height, min(16, most_sums * self.vectors.width // wide))
        steps = math.ceil(self.roles.tiles / _TILES) * 16 * (columns // wide) * (height // tall)
        ends = {name: self.roles.views[name].span() for name in "xy"}
        start, body = prefetches({name: (0, j - i) for name, (i, j) in ends.items()}, steps, self.vectors)
        body.append(f"{self.tile(tall, wide)}({depth}, {a}, {b}, {c}, {adds});")
        body = block(f"for (long i = 0; i < {stop}; i += {tall})", body)
        body = block(f"for (long j = 0; j < {columns}; j += {wide})", body)
        return start, block("for (long n = 0; n < 16; n++)", body)


def _sandwich(
    matrix: Matrix, read: Callable[[int, int], str], write: Callable[[int, int, str], str], kind: str
) -> list[str]:
    """matrix @ s @ matrix.T, written out, for a square s of the C type `kind`."""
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
