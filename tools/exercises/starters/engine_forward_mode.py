"""Engine, stage 7: forward mode.

Add the Jacobian-vector product, for every op that you have:

    JVP = {}  # a suggestion: an op's name -> (its inputs' tangents, out, *inputs, **options) -> its tangent


    def jvp(f, primals, tangents):
        raise NotImplementedError

- `primals` and `tangents` are lists of NumPy arrays: one of each, of the same shape, for each argument of f.
- `f` takes Tensors, and returns one Tensor of any shape. Every other leaf in it is a constant.
- The result is a pair of NumPy arrays of the same shape: f's value at `primals`, and its derivative there in
  the direction `tangents`.
- `jvp` calls f once, and goes through the graph a fixed number of times, however large the arrays are.
"""

# --- grading ---
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("forward_mode")
ONE_TERM = "Half of the product rule: both factors have a tangent, and each gives a term."


def verify_tangent(work, text, f, *shapes, suspects=None, misshapen="Wrong shape:"):
    """The earlier stages vouch for the engine's values, so their central difference is the reference."""
    primals, tangents = probes.random(*shapes), probes.random(*shapes, seed=1)

    def value(steps, h):
        return f(*(work.Tensor(x + h * t) for x, t in zip(primals, steps))).data

    def along(steps):
        return (value(steps, 1e-6) - value(steps, -1e-6)) / 2e-6

    result = work.jvp(f, [x.copy() for x in primals], [t.copy() for t in tangents])
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    assert is_pair and not any(isinstance(part, work.Tensor) for part in result), (
        "Not a pair of arrays: jvp returns the value and the tangent, and neither is a Tensor."
    )
    (y, dy), right, expected = result, value(tangents, 0), along(tangents)
    assert probes.close(y, right), f"Wrong value: for {text}, {probes.mismatch(y, right)}."
    if probes.close(dy, expected):
        return
    seen = f"For {text} on shapes {', '.join(map(str, shapes))}: {probes.mismatch(dy, expected)}."
    assert np.shape(dy) == np.shape(expected), f"{misshapen} {seen}"
    assert np.any(dy), f"No tangent arrives: give each argument of f its tangent, and pass it on. {seen}"
    assert not probes.close(dy, along([1.0] * len(shapes))), (
        f"The tangents are ignored: yours are all 1. {seen}"
    )
    for message, suspect in (suspects or {}).items():
        assert not probes.close(dy, suspect(along, *tangents)), f"{message} {seen}"
    raise AssertionError(f"Wrong tangent: it is none of the bugs that this check knows. {seen}")


def one_term(message):
    return {
        f"{message} Yours lacks that of b.": lambda along, da, db: along([da, 0]),
        f"{message} Yours lacks that of a.": lambda along, da, db: along([0, db]),
    }


@check()
def check_sum(work):
    """a + b"""
    suspects = one_term("`=` for `+=`: a node's tangent has a term from each of its inputs.")
    verify_tangent(work, "a + b", lambda a, b: a + b, (3,), (3,), suspects=suspects)


@check(check_sum)
def check_constants(work):
    """constants"""
    suspects = {"A constant has a tangent: it does not move, so it gets zeros.": lambda _, dx: dx + 1}
    verify_tangent(work, "x + constant", lambda x: x + work.Tensor(np.ones(3)), (3,), suspects=suspects)
    message = "The tangent is not broadcast: a tangent always has the shape of its node."
    table = work.Tensor(np.ones((2, 3)))
    verify_tangent(work, "x + a constant matrix", lambda x: x + table, (3,), misshapen=message)


@check(check_sum)
def check_products(work):
    """a * b and a @ b"""
    verify_tangent(work, "a * b", lambda a, b: a * b, (2, 3), (3,), suspects=one_term(ONE_TERM))
    verify_tangent(work, "a @ b", lambda a, b: a @ b, (3, 3), (3, 3), suspects=one_term(ONE_TERM))
    verify_tangent(work, "a @ b", lambda a, b: a @ b, (2, 3, 4), (4, 5))


@check(check_constants, check_products)
def check_entrywise(work):
    """power, exp, log and relu"""
    for text, f in {
        "x ** 3": lambda x: x**3,
        "exp(x)": work.exp,
        "log(x + 5)": lambda x: work.log(x + 5),
        "relu(x)": work.relu,
    }.items():
        verify_tangent(work, text, f, (2, 3))


@check(check_sum)
def check_shapes(work):
    """ops that sum, move or pick entries"""
    message = "The transposed Jacobian: that is the backward rule. A tangent moves the way its value does."
    suspects = {message: lambda _, dx: dx.transpose(2, 0, 1)}
    verify_tangent(work, "transpose", lambda x: work.transpose(x, (1, 2, 0)), (3, 3, 3), suspects=suspects)
    message = "The largest tangent: a maximum moves with its winner, whose tangent need not be the largest."
    verify_tangent(work, "reduce_max", work.reduce_max, (5, 4), suspects={message: lambda _, dx: dx.max(-1)})
    for text, f in {
        "reduce_sum(x)": work.reduce_sum,
        "reduce_sum(x, 1, keepdims=True)": lambda x: work.reduce_sum(x, 1, keepdims=True),
        "reshape(x, (2, 6))": lambda x: work.reshape(x, (2, 6)),
        "gather(x, [2, 0, 2])": lambda x: work.gather(x, np.array([2, 0, 2])),
    }.items():
        verify_tangent(work, text, f, (3, 4))


@check(check_constants, check_products, check_entrywise, check_shapes)
def check_networks(work):
    """the functions of stages 5 and 6"""
    verify_tangent(work, "conv1d", work.conv1d, (2, 2, 6), (3, 2, 3))
    verify_tangent(work, "max_pool1d", lambda x: work.max_pool1d(x, 2), (2, 2, 6))
    verify_tangent(work, "layernorm", work.layernorm, (2, 4))
    verify_tangent(work, "attention", work.attention, *[(2, 3, 4)] * 3)
    verify_tangent(work, "cross_entropy", lambda x: work.cross_entropy(x, np.array([[0, 3]])), (1, 2, 4))


@check(check_entrywise)
def check_one_pass(work):
    """one pass, also through a deep graph"""
    runs = []

    def effort(size):
        return probes.calls(
            lambda: work.jvp(lambda x: runs.append(x) or work.exp(x), [np.ones(size)], [np.ones(size)])
        )

    small = effort(2)
    assert len(runs) == 1, (
        f"Not forward mode: f was called {len(runs)} times. Finite differences are inexact."
    )
    assert effort(100) < 5 * small, (
        "Not forward mode: the work grows as if each entry took a pass of its own."
    )
    with probes.naming(
        RecursionError, "Recursion on a deep graph: go through the topological order in a loop."
    ):
        _, dy = work.jvp(
            lambda x: probes.repeated(lambda y: y + 1.0, x, probes.DEEP), [np.ones(2)], [np.ones(2)]
        )
    assert probes.close(dy, [1, 1]), f"Wrong tangent: after adding 1 many times it is {dy}, and should be 1."
