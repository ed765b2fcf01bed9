"""Why a hand-written gradient is wrong: make each usual mistake in turn, and see which gives that answer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ... import ops
from ...support import errors
from ...support.dtypes import Array
from ...value import Value
from .. import mistakes
from ..report import Diagnosis
from .float64_backward import Graph, Share

Shares = dict[Value, list[Share]]
Finding = tuple[Diagnosis, Share | None]

_EFFORT = 4e7  # entries to push through rules in search of one cause, where a call counts as _CALL of them
_CALL = 2000


class Answer(NamedTuple):
    """A hand-written gradient, the right one, and how far apart rounding can put them."""

    given: Array
    expected: Array
    rtol: float
    atol: float

    def matches(self, gradient: Array) -> bool:
        """Is this what was given?"""
        return self._close(self.given, gradient)

    def is_right(self, gradient: Array) -> bool:
        return self._close(gradient, self.expected)

    def _close(self, a: Array, b: Array) -> bool:
        return a.shape == b.shape and np.allclose(a, b, self.rtol, self.atol, equal_nan=True)


def explain(answer: Answer, route: list[Value], shares: Shares, graph: Graph) -> Finding:
    """The cause, and the use of a value at which the mistake was made. `route` ends in the graded value."""
    own = shares[route[-1]]
    first = own[0] if own else None
    if found := next(_of_whole(answer, [share for node in reversed(route) for share in shares[node]]), None):
        return found, first
    if len(own) == 1 and (found := _wrong_axis(answer, own[0])):
        return found, first
    if answer.given.shape != answer.expected.shape:
        return Diagnosis("unknown", f"it has shape {answer.given.shape} in place of {route[-1].shape}"), first
    if not np.isfinite(answer.given).all():
        return Diagnosis("unknown", "it holds NaN or infinity"), first
    findings = itertools.chain(_lost_branches(answer, own), _on_the_way(answer, route, shares, graph))
    if finding := next(findings, None):
        return finding
    if len(own) == 1 and answer.matches(own[0].upstream):
        hint = f"it is the upstream gradient unchanged: {own[0].use.node.op.name}'s own derivative is missing"
        return Diagnosis("unknown", hint), first
    return mistakes.UNKNOWN, first


def _of_whole(answer: Answer, shares: list[Share]) -> Iterator[Diagnosis]:
    given, expected = answer.given, answer.expected
    if given.shape != expected.shape:
        if found := mistakes.misshapen(given, expected.shape, answer.is_right):
            yield found
    elif not given.any():
        yield mistakes.ZERO
    elif (factor := _ratio(given, expected, answer)) and answer.is_right(given / factor):
        scalars = [share.upstream.item() for share in shares if share.upstream.size == 1]
        if not _is_plain(factor) and np.isclose(np.multiply(factor, scalars), 1, rtol=1e-4).any():
            yield mistakes.UPSTREAM
        yield mistakes.scaled(factor, [expected.shape, *(share.upstream.shape for share in shares)])
    yield from (
        found for found, mended in mistakes.reorderings(given, expected.shape) if answer.is_right(mended)
    )


def _wrong_axis(answer: Answer, share: Share) -> Diagnosis | None:
    """The value was broadcast, and the answer is a sum of the right entries over other axes."""
    use = share.use
    terms = use.rule(share.upstream, use.out, *use.arrays)
    if axes := mistakes.broadcast_axes(use.x.shape, terms.shape):
        for other, keepdims in itertools.product(mistakes.axis_sets(terms.shape), (False, True)):
            if other != axes and answer.matches(terms.sum(other, keepdims=keepdims)):
                return mistakes.missing_sum(axes, terms.shape, f"it sums over {mistakes.in_words(other)}")
    return None


def _ratio(part: Array, unit: Array, answer: Answer) -> float | None:
    """The multiple of `unit` nearest to `part`. Between single numbers, only a plain one counts."""
    telling = np.count_nonzero(np.abs(unit) > 10 * answer.atol)
    if not telling or not math.isfinite(ratio := float(np.vdot(part, unit) / np.vdot(unit, unit))):
        return None
    return ratio if telling > 1 or _is_plain(ratio) else None


def _is_plain(ratio: float) -> bool:
    """Is it a whole number, or the inverse of one?"""
    size = max(abs(ratio), 1 / abs(ratio)) if ratio else 1
    return size < 1e3 and abs(size - round(size)) < 1e-3


def _lost_branches(answer: Answer, shares: list[Share]) -> Iterator[Finding]:
    """The value is used several times, and the answer is the sum of only some of its shares."""
    if len(shares) < 2:
        return
    parts = np.array([share.gradient.ravel() for share in shares])
    choices = [*~np.eye(len(shares), dtype=bool), *np.eye(len(shares), dtype=bool)]
    if np.isfinite(parts).all():
        choices.append(np.linalg.lstsq(parts.T, answer.given.ravel())[0] > 0.5)
    for kept in choices:
        if not kept.all() and answer.matches(parts[kept].sum(0).reshape(answer.given.shape)):
            lost = [share for share, keep in zip(shares, kept) if not keep]
            yield _branch("it", lost, len(shares)), lost[0]


def _branch(subject: str, lost: list[Share], count: int) -> Diagnosis:
    uses = list(dict.fromkeys(_use_in_words(share) for share in lost))
    hint = (
        f"{subject} is used {count} times, and the gradient that comes back through {' and '.join(uses[:3])}"
    )
    hint += f" ({len(lost)} of those uses)" if len(lost) > 1 else ""
    hint += " is missing. The gradients from all uses add up"
    if len(lost) == 1 and np.array_equal(lost[0].gradient, lost[0].upstream):
        hint += ", and a residual path hands its upstream gradient on unchanged"
    return Diagnosis("branch", hint)


def _use_in_words(share: Share) -> str:
    node = share.use.node
    return f"the {node.op.name} at {errors.place(node)}"


def _on_the_way(answer: Answer, route: list[Value], shares: Shares, graph: Graph) -> Iterator[Finding]:
    """One share is wrong: the value's own, or that of a node before it whose gradient was not handed in."""
    for search in (_rescaled, _miscomputed):
        spent = 0.0
        for distance, node in enumerate(reversed(route)):
            cost = sum(_CALL + passed.size for passed in route[-1 - distance :])

            def effect(change: Array, node: Value = node, cost: int = cost) -> Array:
                nonlocal spent
                spent += cost
                return graph.carry(change, node, route)

            for share in shares[node]:
                for found in search(answer, share, len(shares[node]), effect):
                    if found.cause != "branch" and (distance or len(shares[node]) > 1):
                        found = found._replace(hint=f"through {_use_in_words(share)}, {found.hint}")
                    yield found, share
            if spent > _EFFORT:
                break


def _rescaled(
    answer: Answer, share: Share, uses: int, effect: Callable[[Array], Array]
) -> Iterator[Diagnosis]:
    if uses == 1:  # this share is the whole of a gradient, which is the sum of the shares that came before
        return
    part = effect(share.gradient)
    rest = answer.expected - part
    if answer.matches(rest):
        yield _branch(f"on the way here, {share.use.input.name or 'a value'}", [share], uses)
    elif (factor := _ratio(answer.given - rest, part, answer)) and answer.matches(rest + factor * part):
        yield mistakes.scaled(factor, [share.gradient.shape, share.upstream.shape])


def _miscomputed(
    answer: Answer, share: Share, _: int, effect: Callable[[Array], Array]
) -> Iterator[Diagnosis]:
    for found, wrong in _usual_mistakes(share):
        differs = wrong.shape == share.gradient.shape and not np.array_equal(wrong, share.gradient)
        if differs and answer.matches(answer.expected + effect(wrong - share.gradient)):
            yield found


def _usual_mistakes(share: Share) -> Iterator[tuple[Diagnosis, Array]]:
    """The share, as each mistake would leave it."""
    use, upstream, _ = share
    yield mistakes.UPSTREAM, use.gradient(np.ones(upstream.shape))
    matrix = 2 if use.node.op is ops.matmul else 0  # its last axes are not broadcast
    stretched = mistakes.broadcast_axes(
        use.x.shape[: use.x.ndim - matrix], upstream.shape[: upstream.ndim - matrix]
    )
    stretched += tuple(range(upstream.ndim - use.x.ndim))
    places = _copied_from(share)
    if places is None or use.node.op.broadcasts:
        for found, mask in mistakes.single_slices(upstream.shape):
            if set(found.axes or ()) <= set(stretched):
                yield found, use.gradient(upstream * mask)
    else:
        everything, nonzero = np.arange(places.size), np.flatnonzero(upstream)
        for order in (everything, everything[::-1], nonzero, nonzero[::-1]):
            written = np.zeros(use.x.size + 1)
            written[places[order]] = upstream.ravel()[order]
            yield mistakes.OVERWRITE, written[1:].reshape(use.x.shape)
    # An outer product has its vector's shape as its last axis too, but does not broadcast the vector.
    may_broadcast = use.node.op.broadcasts or any(array.shape == use.out.shape for array in use.arrays)
    # The op's own names for its inputs, such as matmul's a and b, mean nothing to one who only called it.
    known = {use.node.op.signature.input_name(at): x.name for at, x in enumerate(use.node.inputs)}
    for names, wrong in mistakes.with_transposes(use, upstream):
        names = tuple(known.get(name) or name for name in names)
        yield mistakes.misplaced(names, use, own_sum=may_broadcast), wrong


def _copied_from(share: Share) -> Array | None:
    """If the op only copies entries, some twice: which entry each output is, from 1, or 0 for none."""
    use = share.use
    places = use.forward(np.arange(1.0, use.x.size + 1).reshape(use.x.shape)).ravel()
    places = np.where(np.isin(places, np.arange(1, use.x.size + 1)), places, 0).astype(np.intp)
    read = places[places > 0]
    copies = np.array_equal(use.x.ravel()[read - 1], use.out.ravel()[places > 0])
    return places if copies and np.unique(read).size < read.size else None
