"""Lowering for products that read `im2col`'s columns or make `col2im`'s, so that no columns are stored.

The windows are a view of the image, and an axis of the columns is several axes of that view. So the product
becomes a loop over more axes: the textbook's y[n, o, p] += weight[o, c, k] * x[n, c, p + k].
"""

import math
from typing import NamedTuple

from ...ir.program import Step, Tensor
from ...ops.axes import axes_of
from ...ops.sliding import Windows
from ...support.dtypes import Shape
from .builder import TRANSPOSES, Builder, temporary, transposition
from .expressions import Apply, Entry, number
from .nests import Loop, Store
from .views import View
from .windows import cropped, layout_of, windows_on

FEW_COLUMNS = 1 << 16  # entries: so few stay in the cache, so they are stored for an ordinary product
FEW_WINDOWS = 32  # in a batch: so few do not repay the packing of a weight
LARGE_IMAGE = 1 << 21  # entries: a larger one is not kept for the backward pass, if it is cheap to compute
_MOVES = ("reshape", "squeeze", "expand_dims", *TRANSPOSES)


class Convolution(Loop):
    """A product over any number of axes: target += a * b, where one of the three is a view of windows.

    A target that is not `fresh` holds zeros.
    """


class Part(NamedTuple):
    """An axis of the view of windows."""

    size: int
    stride: int
    in_window: bool  # it goes through a window's channels or entries, and not from one window to another


Columns = list[list[Part]]  # for each axis of a tensor of columns, the parts that it runs through


def from_windows(builder: Builder, product: Step) -> bool:
    """Lower a product that reads `im2col`, if this is one: a convolution, or the gradient of its weight."""
    for side, operand in enumerate(product.inputs):
        im2col, moves = _origin(builder, operand)
        if im2col and im2col.kind == "im2col" and _is_worth_it(builder, product, im2col.output):
            (x,) = im2col.inputs
            layout = layout_of(x.shape, im2col.options)
            image = _image(builder, x, layout)
            if columns := _columns(image, layout, moves[::-1]):
                _read_windows(builder, product, side, image.view, columns)
                return True
    return False


def into_windows(builder: Builder, col2im: Step) -> bool:
    """Lower `col2im` of a product, if this is one: a transposed convolution, or the gradient of an image."""
    out, (tensor,) = col2im.output, col2im.inputs
    product, moves = _origin(builder, tensor)
    if not (product and product.kind == "matmul" and _is_worth_it(builder, product, tensor)):
        return False
    layout = layout_of(out.shape, col2im.options)
    sums = builder.laid_out(layout.padded, out.dtype, channels=1)
    columns = _columns(sums, layout, moves, backwards=True)
    if not columns or not all(builder.only_user(step.output) for step in (product, *moves)):
        return False
    builder.store(sums, number(0, out.dtype))
    a, b = (builder.stored(x).view.take_axes(_axes(product, side)) for side, x in enumerate(product.inputs))
    target = _spread(product, sums.view, [*columns, []])
    _multiply(builder, product, target, *(_split(product, x, target.shape) for x in (a, b)), fresh=False)
    builder.expressions[out] = cropped(sums, layout)
    return True


def _origin(builder: Builder, x: Tensor) -> tuple[Step | None, list[Step]]:
    """The step that computes x's entries, and the moves that lead back from x to it."""
    moves = []
    while (step := builder.producers.get(x)) and step.kind in _MOVES:
        moves.append(step)
        x = step.inputs[0]
    return step, moves


def _is_worth_it(builder: Builder, product: Step, columns: Tensor) -> bool:
    """`columns` has the shape (batch, entries of a window, windows)."""
    matrices = all(x.ndim > 1 and x.dtype == columns.dtype and 0 not in x.shape for x in product.inputs)
    too_many = builder.saves_memory or math.prod(columns.shape) > FEW_COLUMNS
    # An ordinary product puts its channels first, and a loop that mixes the two layouts has no vectors.
    keeps_layout = bool(builder.channels_last) and columns.shape[0] * columns.shape[-1] > FEW_WINDOWS
    return matrices and columns.dtype.kind == "f" and (too_many or keeps_layout)


def _image(builder: Builder, x: Tensor, layout: Windows) -> Entry:
    """x with its padding, and with its channels last."""
    value = builder.expression(x)
    if not isinstance(value, Entry) or value.index is not None:
        if math.prod(x.shape) > LARGE_IMAGE:
            return builder.padded(x, layout.widths, 0, channels=1)
    elif layout.padded == x.shape and value.view.strides[1] in (0, 1):
        return value
    return builder.image(x, layout)


def _columns(image: Entry, layout: Windows, moves: list[Step], backwards: bool = False) -> Columns | None:
    """The image's columns after these reshapes and transposes, or after undoing them."""
    _, shape, strides, _ = windows_on(image, layout).view
    parts = [Part(*pair, 0 < n < len(image.view.shape)) for n, pair in enumerate(zip(shape, strides))]
    columns = _reshaped([parts], layout.columns)
    for step in moves:
        if columns is None:
            break
        if step.kind in TRANSPOSES:
            order = transposition(step)
            columns = [columns[order.index(n) if backwards else order[n]] for n in range(len(order))]
        else:
            columns = _reshaped(columns, (step.inputs[0] if backwards else step.output).shape)
    return columns


def _reshaped(columns: Columns, shape: Shape) -> Columns | None:
    """`None` if an axis of `shape` is not made of whole parts, or of equal pieces of one."""
    left = [part for axis in columns for part in axis if part.size > 1]
    result: Columns = [[] for _ in shape]
    for axis, size in zip(result, shape):
        while size > 1:
            part = left.pop(0)
            if size % part.size:
                if part.size % size:
                    return None
                left.insert(0, part._replace(size=part.size // size))
                part = part._replace(size=size, stride=part.stride * left[0].size)
            axis.append(part)
            size //= part.size
    return result


def _read_windows(builder: Builder, product: Step, side: int, image: View, columns: Columns) -> None:
    columns = [[] if axis is None else columns[axis] for axis in _axes(product, side)]
    other = builder.stored(product.inputs[1 - side]).view.take_axes(_axes(product, 1 - side))
    out, shape, user = product.output, product.output.shape, builder.only_user(product.output)
    if user and user.kind == "sum":  # a product can add up its batch as it goes
        summed = axes_of(user.options["axis"], out.ndim)
        if all(axis < out.ndim - 2 for axis in summed):
            out, shape = user.output, tuple(1 if n in summed else size for n, size in enumerate(shape))

    # Vectors run along the filters, or along the groups if those are more and have one channel each.
    groups = [n for n, parts in enumerate(columns[:-3]) if [part.stride for part in parts] == [1]]
    last = max([len(shape) - 1 - side, *groups], key=lambda n: shape[n])
    order = sorted(range(len(shape)), key=lambda n: (n == last, other.shape[n] > 1))
    result = temporary(shape, out.dtype, order).view
    windows = _spread(product, image, columns)
    target = _split(product, result.take_axes([*range(len(shape)), None]), windows.shape)
    _multiply(builder, product, target, windows, _split(product, other, windows.shape), fresh=True)

    if all(part.in_window for part in columns[-1]):
        builder.channels_last.add(result.buffer)
    else:  # the gradient of a weight, which an optimizer reads in the weight's order
        result = _row_major_copy(builder, result)
    builder.expressions[out] = Entry(result.reshaped(out.shape) or result, out.dtype)


def _row_major_copy(builder: Builder, source: View) -> View:
    """It goes square by square, so that each cache line that is fetched is used in full."""
    copy = temporary(source.shape, source.buffer.dtype)
    *batch, rows, columns = source.shape
    tall, wide, n = math.gcd(rows, 16), math.gcd(columns, 16), len(batch)
    shape, order = (*batch, rows // tall, tall, columns // wide, wide), [*range(n + 1), n + 2, n + 1, n + 3]
    target, value = ((view.reshaped(shape) or view).take_axes(order) for view in (copy.view, source))
    builder.store(Entry(target, copy.dtype), Entry(value, copy.dtype))
    return copy.view


def _axes(product: Step, side: int) -> list[int | None]:
    """For each of the product's axes, (*batch, rows, columns, inner), that of one operand."""
    ndim = product.inputs[side].ndim
    batch = [*[None] * (product.output.ndim - ndim), *range(ndim - 2)]
    return [*batch, None, ndim - 1, ndim - 2] if side else [*batch, ndim - 2, None, ndim - 1]


def _shape(product: Step) -> Shape:
    return *product.output.shape, product.inputs[0].shape[-1]


def _spread(product: Step, image: View, columns: Columns) -> View:
    """The windows as the loop sees them: each of the product's axes is spread out into its parts."""
    parts = [part for size, axis in zip(_shape(product), columns) for part in axis or [Part(size, 0, False)]]
    return image._replace(shape=tuple(x.size for x in parts), strides=tuple(x.stride for x in parts))


def _split(product: Step, view: View, shape: Shape) -> View:
    split = view.broadcast(_shape(product)).reshaped(shape)
    assert split is not None
    return split


def _multiply(builder: Builder, product: Step, target: View, *factors: View, fresh: bool) -> None:
    dtype = product.output.dtype
    value = Apply("multiply", tuple(Entry(view, dtype) for view in factors), dtype)
    store = Store(Entry(target, dtype), value, "add", fresh)
    builder.work.append(Convolution(target.shape, (store,), builder.label, is_product=True))
