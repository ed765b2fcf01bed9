"""A pass that turns each product into a batch of dense matrices, which is what cuBLAS multiplies."""

import math
from collections.abc import Iterator

from ..loops.builder import temporary
from ..loops.expressions import Apply, Entry, entries
from ..loops.nests import Loop, Store, Work
from ..loops.views import View, row_major

Groups = tuple[list[int], list[int], list[int]]  # the loop's axes that make up a batch, its rows and columns


def with_dense_products(work: list[Work]) -> list[Work]:
    """Afterwards a product has the shape (batch, rows, columns, inner). One of integers is a plain loop."""
    result: list[Work] = []
    for item in work:
        if not isinstance(item, Loop) or not item.is_product:
            result.append(item)
        elif item.stores[0].target.dtype.kind == "f":
            result += _densely(item)
        else:
            result.append(Loop(item.shape, item.stores, item.label))
    return result


def matrices(product: Loop) -> tuple[View, View, View]:
    """Those of out = a @ b, in the order a, b, out. A lone product has no batch axis."""
    (store,) = product.stores
    a, b = (x.view for x in entries(store.value))
    out, batch = store.target.view, [0] * (product.shape[0] > 1)
    return a.take_axes([*batch, 1, 3]), b.take_axes([*batch, 3, 2]), out.take_axes([*batch, 1, 2])


def _densely(loop: Loop) -> Iterator[Loop]:
    """An axis is told by who moves along it, so a convolution and a sum over the batch are products too."""
    (store,) = loop.stores
    out, dtype, (a, b) = store.target.view, store.target.dtype, (x.view for x in entries(store.value))
    axes = sorted((n for n, size in enumerate(loop.shape) if size > 1), key=lambda n: -abs(out.strides[n]))
    inner = [n for n in axes if not out.strides[n]]
    batch = [n for n in axes if out.strides[n] and a.strides[n] and b.strides[n]]
    columns = [n for n in axes if out.strides[n] and not a.strides[n] and b.strides[n]]
    rows = [n for n in axes if n not in inner + batch + columns]
    if _dense(out, (batch, columns, rows), may_transpose=False):  # (a b)^T = b^T a^T
        a, b, rows, columns = b, a, columns, rows

    factors = []
    for view, groups in ((a, (batch, rows, inner)), (b, (batch, inner, columns))):
        if not (dense := _dense(view, groups, may_transpose=True)):
            copy, dense = _scratch(view, groups)
            yield _moving(Store(copy, Entry(_along(view, groups), dtype)), loop.label)
        factors.append(dense)

    groups = batch, rows, columns
    direct = _dense(out, groups, may_transpose=False) if store.fresh else None
    copy, scratch = _scratch(out, groups)
    shape = (*scratch.shape, factors[0].shape[2])
    seen = zip((direct or scratch, *factors), ([0, 1, 2, None], [0, 1, None, 2], [0, None, 2, 1]))
    target, *operands = (Entry(view.take_axes(order).broadcast(shape), dtype) for view, order in seen)
    yield Loop(shape, (Store(target, Apply("multiply", tuple(operands), dtype), "add"),), loop.label, True)
    if not direct:
        combine = None if store.fresh else "add"
        yield _moving(Store(Entry(_along(out, groups), dtype), copy, combine, store.fresh), loop.label)


def _along(view: View, groups: Groups) -> View:
    return view.take_axes([n for group in groups for n in group])


def _sizes(view: View, groups: Groups) -> tuple[int, ...]:
    return tuple(math.prod(view.shape[n] for n in group) for group in groups)


def _dense(view: View, groups: Groups, may_transpose: bool) -> View | None:
    """The view as (batch, rows, columns), if its matrices have no gaps and lie end to end."""
    if merged := _along(view, groups).reshaped(_sizes(view, groups)):
        for layout in (merged, merged.take_axes([0, 2, 1]))[: 1 + may_transpose]:
            if layout.strides == row_major(layout.shape):
                return merged
    return None


def _scratch(view: View, groups: Groups) -> tuple[Entry, View]:
    """A new buffer for the view's entries: with the loop's axes, and as (batch, rows, columns)."""
    copy, sizes = temporary(_along(view, groups).shape, view.buffer.dtype), _sizes(view, groups)
    return copy, View(copy.view.buffer, sizes, row_major(sizes))


def _moving(store: Store, label: str) -> Loop:
    return Loop(store.target.view.shape, (store,), label)
