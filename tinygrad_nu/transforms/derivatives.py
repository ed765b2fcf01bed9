"""Derivatives as functions, in the style of JAX. They nest, to any order, and touch no `.grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..backward import gradients, topological_order
from ..support import errors, leaves, lost_gradients
from ..support.modes import setting, state
from ..support.provenance import Site, Source
from ..support.pytrees import leaves_in_order_of, tree_leaves, tree_like, tree_map
from ..value import Value, as_value
from .batching import NotBatchable, over_batch
from .forward_mode import propagate
from .scanning import unrolling_scans

Function = Callable[..., Any]
Argnums = int | Sequence[int]
_CHUNK_BYTES = 1 << 27  # at most, for the gradients of a chunk of a Jacobian's rows
_ON_OTHER_WEIGHTS = "run the module with nn.functional_call(module, weights, inputs)"


def _fresh(argument: Any) -> Value:
    """A node of its own for one argument, so that its gradient is not mixed with other uses of that Value."""
    if hasattr(argument, "named_parameters"):
        raise errors.mistake(
            f"derivatives are taken for tensors, not for a {type(argument).__name__}. Pass "
            f"dict(module.named_parameters()), and {_ON_OTHER_WEIGHTS}",
            TypeError,
        )
    value = as_value(argument)
    return ops.identity(value) if value.requires_grad else value.detach().requires_grad_()


class _Call:
    """One recorded call of `f`, to be differentiated for the arguments at `argnums`."""

    def __init__(
        self, f: Function, argnums: Argnums, arguments: Sequence[Any], options: dict[str, Any]
    ) -> None:
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if any(not -len(arguments) <= position < len(arguments) for position in positions):
            raise TypeError(
                f"argnums={argnums}, but the function was given {len(arguments)} positional arguments"
            )
        given = tree_leaves([arguments[position] for position in positions])
        parameters = {x for x in given if isinstance(x, Value) and type(x).__name__ == "Parameter"}
        arguments = list(arguments)
        assignments: list[tuple[Value, Value, Site]] = []
        with setting(recording=True, conversions=state.conversions, assignments=assignments):
            earlier = state.conversions
            for position in positions:
                arguments[position] = tree_map(_fresh, arguments[position])
            self.result = f(*arguments, **options)
            conversions = [] if state.conversions is earlier else list(state.conversions.items())
        self.tree = arguments[argnums] if isinstance(argnums, int) else tuple(arguments[p] for p in positions)
        self.inputs: list[Value] = tree_leaves(self.tree)
        if assignments or conversions or parameters:
            self._warn_of_cuts(assignments, conversions, parameters)

    def _warn_of_cuts(
        self,
        assignments: list[tuple[Value, Value, Site]],
        conversions: list[tuple[Any, Site]],
        parameters: set[Value],
    ) -> None:
        """Backpropagation warns of a cut inside the graph. These are the ones that it cannot see."""
        first = self.result[0] if isinstance(self.result, tuple) and self.result else self.result
        used = {node for x in tree_leaves(first) if isinstance(x, Value) for node in topological_order(x)}
        if conversions and used.isdisjoint(self.inputs):
            lost_gradients.warn(conversions[-1][1])
        for leaf, new, site in assignments:
            sources = set(topological_order(new)).intersection(self.inputs)
            if sources and (leaf in used or used.isdisjoint(sources)):
                errors.warn(
                    f"this gradient is incomplete. At {Source.at(site)} a differentiated argument was copied "
                    "into a leaf (by .data, load_state_dict or Value), and no gradient flows back through a "
                    "copy. To run a module on other weights, use nn.functional_call(module, weights, "
                    "inputs). If you want no gradient there, copy x.detach()"
                )
                return
        if used.isdisjoint(self.inputs) and not used.isdisjoint(parameters):
            errors.warn(
                "this gradient is zero: the function reads the module's own parameters, and not the ones "
                f"that it is given. Inside it, {_ON_OTHER_WEIGHTS}"
            )

    def matters_outside(self, values: Sequence[Value]) -> bool:
        """Could anyone differentiate `values` further? If not, their graph would only hold on to memory."""
        own = set(self.inputs)
        nodes = (node for value in values for node in topological_order(value))
        return state.recording and any(n.requires_grad and n.is_leaf and n not in own for n in nodes)

    def release(self, tree: Any) -> Any:
        """`tree` as the caller should get it: with its graph only if that matters outside."""
        return tree_map(
            lambda x: x.detach() if isinstance(x, Value) and not self.matters_outside([x]) else x, tree
        )

    def pull_back(self, output: Value, upstream: Value | None = None) -> list[Value]:
        with setting(recording=self.matters_outside([output] if upstream is None else [output, upstream])):
            return gradients(output, self.inputs, upstream)


def _tensor(result: Any) -> Value:
    if isinstance(result, tuple | dict) or result is None:
        raise TypeError(f"the function to differentiate must return one tensor, not {type(result).__name__}")
    return as_value(result)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns `f`'s scalar result and its gradient for the arguments at `argnums`.

    With `has_aux`, `f` returns `(result, anything)`, and that pair is the first thing returned.
    """

    @functools.wraps(f)
    def differentiated(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        call = _Call(f, argnums, arguments, options)
        if has_aux and not (isinstance(call.result, tuple | list) and len(call.result) == 2):
            raise TypeError("with has_aux=True, the function must return the pair (result, anything)")
        output = _tensor(call.result[0] if has_aux else call.result)
        result = (output, call.result[1]) if has_aux else output
        return call.release(result), tree_like(call.tree, call.pull_back(output))

    return differentiated


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `f`'s scalar result; with `has_aux`, `(gradient, anything)`.

    >>> grad(grad(lambda x: x**3))(2.0)
    Value(12.)
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def differentiated(*arguments: Any, **options: Any) -> Any:
        result, gradient = both(*arguments, **options)
        return (gradient, result[1]) if has_aux else gradient

    return differentiated


def _tensors(result: Any) -> Any:
    """A tuple or dict holds several results, and a list is one."""
    return tree_map(_tensor, result) if isinstance(result, tuple | dict) else _tensor(result)


def _matched(tree: Any, given: Any, names: tuple[str, str]) -> list[Value]:
    """One of the `given` tensors for each of those in `tree`."""
    values = [as_value(x) for x in leaves_in_order_of(tree, given, names)]
    shapes, wanted = [x.shape for x in values], [x.shape for x in tree_leaves(tree)]
    if shapes != wanted:
        raise ValueError(f"the {names[1]} have shapes {shapes}, but the {names[0]} have shapes {wanted}")
    return values


def vjp(f: Function, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from an upstream gradient v to the products vJ, one for each primal."""
    call = _Call(f, range(len(primals)), primals, {})
    result = _tensors(call.result)

    def pull_back(v: Any) -> Any:
        if isinstance(result, Value):
            return tree_like(call.tree, call.pull_back(result, as_value(v)))
        each = map(
            call.pull_back, tree_leaves(result), _matched(result, v, ("results", "upstream gradients"))
        )
        return tree_like(call.tree, (functools.reduce(ops.add, terms) for terms in zip(*each)))

    return call.release(result), pull_back


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative Jt in the direction `tangents`, by forward mode."""
    if not isinstance(primals, list | tuple) or not isinstance(tangents, list | tuple):
        raise TypeError("jvp takes its primals and tangents as tuples, as in jvp(f, (x,), (t,))")
    with unrolling_scans():
        call = _Call(f, range(len(primals)), primals, {})
    result = _tensors(call.result)
    outputs, directions = tree_leaves(result), _matched(call.tree, tuple(tangents), ("primals", "tangents"))
    nodes = dict.fromkeys(node for output in outputs for node in topological_order(output))
    lost_gradients.warn_of_marks(nodes)
    with setting(recording=call.matters_outside([*outputs, *directions])):
        known = {x: leaves.like(x, t, "a tangent") for x, t in zip(call.inputs, directions)}
        ends = set(outputs)
        known |= {node: tangent for node, tangent in propagate(nodes, known) if node in ends}
        found = [known[output] if output in known else ops.zeros_like(output) for output in outputs]
    return call.release(result), call.release(tree_like(result, found))


def _jacobian_rows(call: _Call, output: Value) -> list[Value]:
    """For each input, the gradients of all the output's entries. A chunk of them is one batched pass."""

    def one_hot(start: int, stop: int) -> Value:
        rows = np.eye(stop - start, output.size, start, dtype=output.dtype)
        return as_value(rows.reshape(stop - start, *output.shape))

    def batched(upstreams: Value) -> list[Value]:
        rows: list[Value] = over_batch(functools.partial(call.pull_back, output), [upstreams], [True])
        return rows

    def one_by_one(upstreams: Value) -> list[Value]:
        return [ops.stack(rows) for rows in zip(*(call.pull_back(output, row) for row in upstreams))]

    if output.size == 1:
        return call.pull_back(output)
    graph_bytes = sum(node._array.nbytes for node in topological_order(output))
    chunk = max(1, _CHUNK_BYTES // max(graph_bytes, 1))
    ends = [(start, min(start + chunk, output.size)) for start in range(0, output.size or 1, chunk)]
    try:
        chunks = [batched(one_hot(*pair)) for pair in ends]
    except NotBatchable:  # a user's rule may read the numbers in its upstream gradient
        chunks = [one_by_one(one_hot(*pair)) for pair in ends]
    return chunks[0] if len(chunks) == 1 else [ops.concatenate(parts) for parts in zip(*chunks)]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the Jacobian, of shape `output.shape + input.shape`, by reverse mode."""

    def of_output(call: _Call, output: Value) -> Any:
        blocks = zip(_jacobian_rows(call, output), call.inputs)
        return tree_like(call.tree, (rows.reshape(output.shape + x.shape) for rows, x in blocks))

    @functools.wraps(f)
    def differentiated(*arguments: Any, **options: Any) -> Any:
        call = _Call(f, argnums, arguments, options)
        return tree_map(lambda output: of_output(call, _tensor(output)), call.result)

    return differentiated


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the second derivatives, of shape `output.shape + input.shape + input.shape`."""
    return jacobian(jacobian(f, argnums), argnums)
