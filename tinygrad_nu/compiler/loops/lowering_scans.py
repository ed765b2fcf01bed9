"""Lowering a scan: a call that reads its inputs whole, and writes the last carry and the stacked results.

Its body is a program of its own, whose tensors are row-major and keep masks in bytes, like any program's.
"""

from ...ir.program import Step, Tensor
from ...ir.scan_body import Body
from .builder import Builder
from .expressions import Entry
from .nests import Call
from .views import Buffer, row_major


def lower_scan(builder: Builder, step: Step) -> None:
    """The call writes the carry, and then the results whose numbers are `wanted`."""
    body: Body = step.options["body"]
    count = len(body.carried)
    results = {user.options["number"]: user.output for user in builder.users[step.output]}
    wanted = [n for n in results if n >= count]
    writes = [_new(x) for x in (*body.carried, *(results[n] for n in wanted))]
    for carry, start in zip(writes, step.inputs[:count]):
        builder.store(carry, builder.expression(start))
    reads = [_in_rows(builder, x, row.ndim) for x, row in zip(step.inputs[count:], body.inputs[count:])]
    places = dict(zip((*range(count), *wanted), writes))
    builder.expressions.update({x: places[n] for n, x in results.items()})
    step = step._replace(options={"body": body, "wanted": tuple(wanted)})
    builder.work.append(Call(step, [*reads, *writes[:count]], writes))


def _new(x: Tensor) -> Entry:
    return Entry(Buffer(x.shape, x.dtype).whole(), x.dtype)


def _in_rows(builder: Builder, x: Tensor, ndim: int) -> Entry:
    """x in memory, with its last `ndim` axes in row-major order."""
    expression, first = builder.expression(x), x.ndim - ndim
    if isinstance(expression, Entry) and expression.index is None:
        view = expression.view
        if view.strides[first:] == row_major(x.shape[first:]) and view.buffer.dtype == x.dtype:
            return expression
    builder.store(copy := _new(x), expression)
    return copy
