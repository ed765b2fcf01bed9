"""Why a rule failed its trial. A cause is named only if it explains the failure in full."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...support.dtypes import Array
from .. import mistakes
from ..report import Diagnosis
from .finite_differences import scattered
from .trials import Trial


def diagnose(trial: Trial) -> Diagnosis:
    """The first cause that fits here and at other inputs too, since one number is a multiple of any other."""
    again = Trial(trial.use.moved(trial.rng, 0.2), trial.rng)
    for explain in _EXPLANATIONS:
        found = next(explain(trial), None)
        if found and (again.passed or any(_same(found, other) for other in explain(again))):
            return found
    if trial.error:
        return Diagnosis("unknown", f"the rule raises {type(trial.error).__name__}: {trial.error}")
    if not trial.has_shape:
        return Diagnosis("unknown", f"it has shape {trial.claimed.shape} in place of {trial.use.x.shape}")
    if not np.isfinite(trial.claimed[trial.judged]).all():
        return Diagnosis("unknown", "it is NaN or infinite at a point where the op is smooth")
    return mistakes.UNKNOWN


def _same(one: Diagnosis, other: Diagnosis) -> bool:
    return one.cause == other.cause and math.isclose(one.factor or 0, other.factor or 0, rel_tol=1e-3)


def _constant(trial: Trial) -> Iterator[Diagnosis]:
    """The answer is the same whatever the upstream gradient."""
    if trial.error or np.isnan(trial.claimed).all():
        return
    if not trial.claimed.any() and trial.fits(np.zeros(trial.use.x.shape)):  # only its shape is wrong
        return
    is_zero = True
    # A rule with a mask in it may come to 0 at these inputs by chance, so others are tried too.
    for use in [trial.use, *(trial.use.redrawn(trial.rng) for _ in range(6))]:
        one, other = (scattered(trial.rng, trial.upstream.shape) for _ in range(2))
        with suppress(Exception):
            answer = use.gradient(one)
            if not np.array_equal(answer, use.gradient(other), equal_nan=True):
                return
            is_zero &= not np.nan_to_num(answer).any()
            # Softmax's rule comes to 0 for an upstream gradient of ones, but only while its rows sum to 1.
            one, other = (np.nan_to_num(use.rule(g, use.out * 2, *use.arrays)) for g in (one, other))
            is_zero &= not (one.any() and np.array_equal(one, other))
    yield mistakes.ZERO if is_zero else mistakes.UPSTREAM


def _multiple(trial: Trial) -> Iterator[Diagnosis]:
    if not trial.has_shape:
        return
    claimed = trial.slopes.directions @ np.where(trial.judged, trial.claimed, 0).ravel()
    measured = trial.slopes.responses @ trial.upstream.ravel()
    factor = float(claimed @ measured / (measured @ measured))
    for guess, margin in [(-1.0, 10), (factor, 100)]:  # a fitted factor needs the clearer measurement
        is_clear = np.abs(measured).max() > margin * trial.slopes.noise(trial.upstream)
        if guess and is_clear and trial.fits(trial.claimed / guess):
            shapes = sorted([trial.use.x.shape, trial.use.out.shape], key=math.prod, reverse=True)
            yield mistakes.scaled(guess, shapes)  # sums and means run over the larger of the two


def _reordered_before_sum(trial: Trial) -> Iterator[Diagnosis]:
    """The walk does the sum for this op, and the rule handed it the right entries in the wrong order."""
    use, result = trial.use, trial.result
    if use.node.op.broadcasts and result.size > use.x.size:
        yield from (
            found
            for found, mended in mistakes.reorderings(result, result.shape)
            if trial.fits(use.summed(mended))
        )


def _unsummed(trial: Trial) -> Iterator[Diagnosis]:
    if trial.error or trial.has_shape:
        return
    if found := mistakes.misshapen(trial.claimed, trial.use.x.shape, trial.fits):
        yield found


def _repeated_index(trial: Trial) -> Iterator[Diagnosis]:
    """An input or option holds an index twice, and each entry kept one contribution."""
    use = trial.use
    if trial.has_shape and any(map(_has_repeats, [*use.arrays, *_arrays_in(list(use.options.values()))])):
        axes = range(use.out.ndim)
        # A contribution is one entry of the output, or all those that one index leads to.
        for summed in [(), *(tuple(axes[first:]) for first in axes[1:])]:
            if _kept(trial, summed):
                yield mistakes.OVERWRITE


def _repeated_slices(trial: Trial) -> Iterator[Diagnosis]:
    """An index reads slices of the input. Given a copy for each read, the rule shows what each adds."""
    use = trial.use
    indices = [at for at, array in enumerate(use.arrays) if trial.has_shape and _has_repeats(array)]
    for at, axis in itertools.product(indices, range(use.x.ndim)):
        index, arrays = use.arrays[at].ravel(), list(use.arrays)
        with suppress(Exception):  # this is no index into that axis
            arrays[use.position] = use.x.take(index, axis)
            arrays[at] = np.arange(index.size).reshape(arrays[at].shape)
            reads = np.moveaxis(replace(use, arrays=tuple(arrays)).gradient(trial.upstream), axis, 0)
            added, first, last = np.zeros((3, use.x.shape[axis], *reads.shape[1:]))
            np.add.at(added, index, reads)
            first[index[::-1]], last[index] = reads[::-1], reads
            claimed = np.moveaxis(trial.claimed, axis, 0)
            if trial.fits(np.moveaxis(added, 0, axis)) and any(
                np.allclose(claimed, a) for a in (first, last)
            ):
                yield mistakes.OVERWRITE


def _has_repeats(array: Array) -> bool:
    """Could this be an index that names a place twice? A negative one may be another's other name."""
    return (
        array.dtype.kind in "iu"
        and array.size > 1
        and (np.unique(array).size < array.size or array.min() < 0)
    )


def _arrays_in(options: Any) -> Iterator[Array]:
    if isinstance(options, np.ndarray):
        yield options
    elif isinstance(options, list | tuple):
        if len(options) > 3 and all(type(item) is int for item in options):  # too long to be a window's size
            yield np.array(options)
        for item in options:
            yield from _arrays_in(item)


def _kept(trial: Trial, summed: tuple[int, ...] = ()) -> dict[int, tuple[Array, int]]:
    """For each entry: which outputs contribute to it, and the one that it kept. Empty unless all kept one."""
    kept = {}
    for entry, column in trial.columns.items():
        parts = (column.reshape(trial.upstream.shape) * trial.upstream).sum(summed).ravel()
        sources, claimed = np.flatnonzero(np.abs(parts) > 1e-8), trial.claimed.flat[entry]
        matches = sources[np.isclose(parts[sources], claimed, rtol=1e-5, atol=1e-9)]
        if matches.size:
            kept[entry] = sources, int(matches[0])
        elif sources.size or not abs(claimed) <= 1e-8:
            return {}
    return kept if any(sources.size > 1 for sources, _ in kept.values()) else {}


def _one_slice(trial: Trial) -> Iterator[Diagnosis]:
    """The answer is right for one slice of the upstream gradient, and all slices reach the same entries."""
    if not trial.has_shape:
        return
    for found, mask in mistakes.single_slices(trial.upstream.shape):
        if trial.fits(trial.claimed, trial.upstream * mask):
            repeated = mistakes.broadcast_axes(trial.use.x.shape, mask.shape)
            reaches = ((c != 0).reshape(mask.shape) for c in trial.columns.values())
            if set(found.axes or ()) <= set(repeated) or all(_spans(reach, found) for reach in reaches):
                yield found


def _spans(reach: Array, found: Diagnosis) -> bool:
    """Does an entry that reaches one slice along these axes reach them all?"""
    return bool(np.array_equal(reach.any(found.axes), reach.all(found.axes)))


def _overlap(trial: Trial) -> Iterator[Diagnosis]:
    """There is no index, but the op reads entries more than once, as overlapping windows do."""
    if not trial.has_shape or not (kept := _kept(trial)):
        return
    read = np.concatenate([sources for sources, _ in kept.values()])
    copies = np.unique(read).size == read.size
    first, last = (all(one == sources[end] for sources, one in kept.values()) for end in (0, -1))
    diagonal = trial.use.x.size == trial.use.out.size and all(
        one == entry for entry, (_, one) in kept.items()
    )
    if copies and first and len({sources.size for sources, _ in kept.values()}) == 1:
        hint = "the op repeats each entry, and the gradient counts only the first copy: their sum is missing"
        yield Diagnosis("broadcast", hint)
    elif copies or ((first or last) and not diagonal):
        yield mistakes.OVERWRITE


def _wrong_axis(trial: Trial) -> Iterator[Diagnosis]:
    """The right gradient is a sum of one term for each output, and the rule sums them along other axes."""
    use = trial.use
    if trial.error or (use.node.op.broadcasts and trial.result.size >= use.out.size):  # the walk's own sum
        return
    terms = trial.upstream * trial.along(np.ones((1, use.x.size))).responses.reshape(use.out.shape)
    sums = {axes: terms.sum(axes).ravel() for axes in mistakes.axis_sets(terms.shape)}
    claimed, atol = trial.claimed.ravel(), 1e-7 * np.abs(terms).max(initial=0)
    if any(total.size == claimed.size and np.allclose(total, claimed, atol=atol) for total in sums.values()):
        for axes, total in sums.items():
            if total.size == use.x.size and trial.fits(total.reshape(use.x.shape)):
                yield mistakes.missing_sum(axes, terms.shape, "it sums over the wrong axis")


def _transposed(trial: Trial) -> Iterator[Diagnosis]:
    use = trial.use
    if not trial.error:
        yield from (
            found for found, mended in mistakes.reorderings(trial.claimed, use.x.shape) if trial.fits(mended)
        )
    for names, mended in sorted(mistakes.with_transposes(use, trial.upstream), key=lambda pair: len(pair[0])):
        if trial.fits(mended):
            yield mistakes.misplaced(names, use, own_sum=False)
    if trial.has_shape and use.x.shape == use.out.shape:
        forwards = trial.along(trial.upstream.reshape(1, -1)).responses.reshape(use.x.shape)
        if np.allclose(trial.claimed, forwards, rtol=1e-5, atol=1e-8 * np.abs(forwards).max(initial=0)):
            hint = "it multiplies by the Jacobian, as the forward does, in place of the Jacobian's transpose"
            yield Diagnosis("transpose", hint)


_EXPLANATIONS: list[Callable[[Trial], Iterator[Diagnosis]]] = [
    _constant, _multiple, _reordered_before_sum, _unsummed,
    _repeated_index, _repeated_slices, _one_slice, _overlap, _wrong_axis, _transposed,
]  # fmt: skip
