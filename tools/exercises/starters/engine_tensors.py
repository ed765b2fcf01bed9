"""Engine, stage 3: tensors and broadcasting.

Now `.data` may have any shape, and `.grad` must have the same. The loss is still a scalar. Add three ops:

    def reduce_sum(x, axis=None, keepdims=False):
        raise NotImplementedError


    def reshape(x, shape):
        raise NotImplementedError


    def transpose(x, axes):
        raise NotImplementedError


    # Then undo broadcasting: give add and multiply new rules here, or write a new backward that does it.

- They compute `np.sum(x, axis, keepdims=keepdims)`, `np.reshape(x, shape)` and `np.transpose(x, axes)`.
  `axis` is None or one integer, which may be negative. `axes` is a tuple, with no negative entries.
- The ops of stage 1 work entry by entry, and `+`, `-`, `*` and `/` broadcast as in NumPy.
"""

# --- grading ---
import operator
from functools import partial
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("tensors")
UNSPREAD = "The sum's gradient is not spread: every entry that went into a sum gets a copy of its gradient."


@check()
def check_sum(work):
    """reduce_sum of everything"""
    probes.verify(
        work, "reduce_sum(x)", work.reduce_sum, np.sum, {"x": probes.random((2, 3))[0]}, misshapen=UNSPREAD
    )


def verify_broadcast(work, pairs, misshapen):
    for shapes in pairs:
        for sign, f in [("+", operator.add), ("*", operator.mul)]:

            def averaged(g, a, b, f=f):
                return [dx * dx.size / g.size for dx in probes.slopes(f, [a, b], g)]

            suspects = {"A mean in place of a sum: the gradients of an entry's copies add up.": averaged}
            for a, b in (probes.random(*shapes), probes.random(*shapes[::-1])):
                probes.verify(
                    work, f"a {sign} b", f, f, {"a": a, "b": b}, backwards=suspects, misshapen=misshapen
                )


@check(check_sum)
def check_new_axes(work):
    """broadcasting that adds axes"""
    message = (
        f"{probes.NOT_UNDONE}: sum a gradient over all the axes that broadcasting put in front of its input."
    )
    verify_broadcast(work, [[(2, 3), (3,)], [(2, 3), ()], [(2, 3, 4), (4,)]], message)


@check(check_new_axes)
def check_axes_of_one(work):
    """broadcasting along axes of size 1"""
    message = f"{probes.NOT_UNDONE}: where the input has size 1, sum over that axis too, and keep the axis."
    verify_broadcast(work, [[(2, 3), (2, 1)], [(2, 1), (1, 3)], [(2, 3, 4), (3, 1)]], message)


@check(check_axes_of_one)
def check_sum_axis(work):
    """reduce_sum along an axis"""
    lost = "The summed axis is not put back: without it, NumPy lines g up with the last axes of x."
    for x in probes.random(
        (3, 3, 3), (2, 3, 4)
    ):  # with equal sizes a misplaced axis runs, and so can be recognised
        for axis, keepdims in [(1, True), (0, False), (1, False), (-1, False), (None, True)]:
            options = {"axis": axis, "keepdims": keepdims}
            suspects = {lost: lambda g, x: [np.broadcast_to(g, x.shape)]} if x.shape[0] == 3 else {}
            text = f"reduce_sum(x, axis={axis}, keepdims={keepdims})"
            f, reference = partial(work.reduce_sum, **options), partial(np.sum, **options)
            probes.verify(work, text, f, reference, {"x": x}, backwards=suspects)


@check(check_axes_of_one)
def check_entrywise(work):
    """the ops of stage 1, on arrays"""
    a, b = probes.random((2, 3), (2, 1))
    probes.verify(
        work,
        "relu(a) - exp(a) / log(b ** 2 + 2)",
        lambda a, b: work.relu(a) - work.exp(a) / work.log(b**2 + 2),
        lambda a, b: np.maximum(a, 0) - np.exp(a) / np.log(b**2 + 2),
        {"a": a, "b": b},
    )


@check(check_sum)
def check_shared(work):
    """one array of gradients that goes to two inputs"""
    a, b, g = probes.random((3,), (3,), (3,))
    for f in (lambda a, b: (a + b) + a, lambda a, b: a + (b + a)):
        with probes.naming(ValueError, probes.SHARED, "read-only"):
            probes.gradients(work, lambda a, b, f=f: work.reduce_sum(f(a, b)), a, b)
        da, db, _ = probes.gradients(work, lambda a, b, g, f=f: work.reduce_sum(f(a, b) * g), a, b, g)
        assert not probes.close(db, 2 * g), probes.SHARED
        assert probes.close([da, db], [2 * g, g]), (
            "Wrong gradient: in (a + b) + a, a gets g twice, and b once."
        )


@check(check_sum)
def check_reshape(work):
    """reshape"""
    message = "The shape is not restored: the rule gives g the shape of the input."
    f, reference = (lambda x: work.reshape(x, (4, -1))), (lambda x: x.reshape(4, -1))
    probes.verify(
        work, "reshape(x, (4, -1))", f, reference, {"x": probes.random((2, 3, 2))[0]}, misshapen=message
    )


@check(check_sum)
def check_transpose(work):
    """transpose"""
    message = "The permutation is not inverted: the rule must move each axis back to where it came from."
    suspects = {
        f"{message} Yours applies `axes` again.": lambda g, x: [g.transpose(1, 2, 0)],
        f"{message} Yours reverses the axes.": lambda g, x: [g.T],
    }
    for x, axes in zip(probes.random((3, 3, 3), (2, 3, 4), (2, 3)), [(1, 2, 0), (2, 0, 1), (1, 0)]):
        probes.verify(
            work,
            f"transpose(x, {axes})",
            lambda x, axes=axes: work.transpose(x, axes),
            partial(np.transpose, axes=axes),
            {"x": x},
            backwards=suspects if axes == (1, 2, 0) else {},
            misshapen=message,
        )
