"""A pass that multiplies a small embedding table by a weight once, instead of each row that is looked up.

With G for the one-hot matrix of the ids, a lookup is G @ table, and its adjoint is G.T @ g. Products are
associative, so each of the three below can be done with one row for each id, and not one for each token.
"""

import math
from typing import Any

from ... import ops
from ...ir.expansion import Definition, expand
from ...ir.program import Program, Step, Tensor
from ...ops.indexing import add_along_axis, check_ids
from ...value import Value

_REPEATS = 4  # tokens for each row of the table, at least
_WIDTH = 32  # of the table, at least: a narrower product costs no more than moving its rows
_TERMS = 16  # products that read one lookup, at most: a bidirectional LSTM has 8


def _forward(table: Value, ids: Value, w: Value) -> Value:
    """(G @ table) @ w = G @ (table @ w)"""
    return ops.gather(table @ w, ids)


def _weight_gradient(table: Value, ids: Value, g: Value, *, threads: int) -> Value:
    """(G @ table).T @ g = table.T @ (G.T @ g)"""
    return _only_used(table, ids).T @ _sums_by_id(g, ids, len(table), threads)


def _table_gradient(ids: Value, *factors: Value, size: int, threads: int) -> Value:
    """G.T @ (g @ w + ...) = (G.T @ g) @ w + ..."""
    first, *rest = (_sums_by_id(g, ids, size, threads) @ w for g, w in zip(factors[::2], factors[1::2]))
    return _only_used(sum(rest, first), ids)


def _sums_by_id(g: Value, ids: Value, size: int, threads: int) -> Value:
    """G.T @ g, from a partial sum for each thread."""
    parts = math.gcd(ids.size, threads)
    rows, ids = g.reshape(parts, -1, g.shape[-1]), check_ids(ids.reshape(parts, -1, 1), size=size)
    return add_along_axis(rows, ids, size=size, axis=1).sum(axis=0)


def _only_used(rows: Value, ids: Value) -> Value:
    """The row of an id that does not occur must count as 0, even if it holds NaN."""
    counts = ops.scatter_add(ops.ones_like(ids.reshape(-1, 1), dtype="int64"), ids.ravel(), size=len(rows))
    return ops.where(counts > 0, rows, 0)


def multiply_tables(program: Program, threads: int) -> Program:
    made_by = {step.output: step for step in program.steps}
    steps: list[Step] = []
    replacements: dict[Tensor, Tensor] = {}

    def emit(step: Step, definition: Definition, *inputs: Tensor, like: Tensor, **options: Any) -> Tensor:
        call = step._replace(inputs=inputs, options=options, output=like).reading(replacements)
        body = expand(Program([], [call], [like]), lambda other: definition if other is call else None)
        steps.extend(body.steps)
        return body.outputs[0]

    def looked_up(x: Tensor) -> tuple[Tensor, Tensor] | None:
        """The table and the ids, if x is `table[ids]`."""
        if (step := made_by.get(x)) is None:
            return None
        if step.kind == "gather" and step.options["axis"] == 0:
            return (step.inputs[0], step.inputs[1]) if _is_small(*step.inputs) else None
        if _moves_rows(step) and (found := looked_up(step.inputs[0])):
            return found[0], moved(step, found[1], x)
        return None

    def moved(step: Step, ids: Tensor, rows: Tensor) -> Tensor:
        """Ids in the order of `rows`, which are on the other side of a step that `_moves_rows`."""
        options = {"shape": rows.shape[:-1]} if step.kind == "reshape" else _axes(step)
        like = Tensor(rows.shape[:-1], ids.dtype)
        steps.append(step._replace(inputs=(ids,), options=options, output=like).reading(replacements))
        return like

    def factors(x: Tensor) -> list[Tensor]:
        """g, w, g, w and so on, if x is a short sum of products g @ w."""
        found: list[Tensor] = []
        pending = [x]
        while pending and len(pending) + len(found) // 2 <= _TERMS and (step := made_by.get(pending[-1])):
            if _is_product(step):
                found += step.inputs
                pending.pop()
            elif step.kind == "add" and all(y.type == x.type for y in step.inputs):
                pending[-1:] = step.inputs
            else:
                break
        return [] if pending else found

    def rewrite(step: Step) -> Tensor | None:
        out = step.output
        if _is_product(step):
            a, b = step.inputs
            if found := looked_up(a):
                return emit(step, _forward, *found, b, like=out)
            before = made_by.get(a)
            if a.ndim == 2 and before and _is_transpose(before) and (found := looked_up(before.inputs[0])):
                return emit(step, _weight_gradient, *found, b, like=out, threads=threads)
        if step.kind == "scatter_add" and step.options["axis"] == 0 and _is_small(out, step.inputs[1]):
            g, ids = step.inputs
            while (before := made_by.get(g)) and _moves_rows(before):
                g, ids = before.inputs[0], moved(before, ids, before.inputs[0])
            if pairs := factors(g):
                return emit(step, _table_gradient, ids, *pairs, like=out, size=out.shape[0], threads=threads)
        return None

    for step in program.steps:
        if result := rewrite(step):
            replacements[step.output] = result
        else:
            steps.append(step.reading(replacements))
    return Program(program.inputs, steps, [replacements.get(x, x) for x in program.outputs])


def _is_small(table: Tensor, ids: Tensor) -> bool:
    return (
        table.ndim == 2 and table.shape[1] >= _WIDTH and 0 < _REPEATS * table.shape[0] <= math.prod(ids.shape)
    )


def _is_product(step: Step) -> bool:
    """Of some rows and one matrix, with no change of dtype."""
    if step.kind != "matmul" or 0 in step.output.shape:
        return False
    a, b = step.inputs
    return a.ndim >= 2 and b.ndim == 2 and a.dtype == b.dtype and a.dtype.kind == "f" and a.shape[-1] > 0


def _is_transpose(step: Step) -> bool:
    return step.kind == "swapaxes" and sorted(_axes(step).values()) == [0, 1]


def _moves_rows(step: Step) -> bool:
    """Does it leave each line along the last axis whole?"""
    if step.kind == "reshape":
        return step.inputs[0].shape[-1:] == step.output.shape[-1:]
    return step.kind == "swapaxes" and step.output.ndim - 1 not in _axes(step).values()


def _axes(swap: Step) -> dict[str, int]:
    return {name: axis % swap.output.ndim for name, axis in swap.options.items()}
