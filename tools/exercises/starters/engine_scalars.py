"""Engine, stage 1: scalars that remember how they were made.

Write the five ops that are missing, each with its rule, and `backward`. This is all that is graded:

- `Tensor(data)` makes a leaf from a number or an array. `.data` holds a Tensor's numbers.
- `a + b`, `a - b`, `a * b`, `a / b` and `-a` give Tensors. Either operand may be a plain number.
- So do `x ** n` for a plain number n, `exp(x)`, `log(x)` and `relu(x)`, which is max(x, 0).
- `backward(loss)` sets `.grad` of each leaf to the derivative of `loss` with respect to that leaf.

In this stage every Tensor is a scalar, and is used only once. The design below is a suggestion: closures, or
a class for each op, pass just as well.
"""

import numpy as np

VJP = {}  # an op's name -> its rule: (g, out, *inputs, **options) -> a list of one gradient for each input


class Tensor:
    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to this class

    def __init__(self, data, op=None, inputs=(), **options):
        self.data = np.asarray(data, dtype=float)
        self.op, self.inputs, self.options = op, inputs, options  # a leaf has none
        self.grad = None

    def __add__(self, other):
        return add(self, as_tensor(other))

    def __mul__(self, other):
        return multiply(self, as_tensor(other))

    def __pow__(self, n):
        return power(self, n)

    def __matmul__(self, other):  # for stage 4
        return matmul(self, as_tensor(other))  # noqa: F821

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1.0

    def __rsub__(self, other):
        return -self + other

    def __rtruediv__(self, other):
        return self**-1.0 * other

    __radd__, __rmul__ = __add__, __mul__


def as_tensor(x):
    return x if isinstance(x, Tensor) else Tensor(x)


def contributions(node, g):
    """Pairs of an input of `node` and what it gets of g, the gradient of `node`. A rule sees only arrays."""
    if not node.inputs:
        return []
    parts = VJP[node.op](g, node.data, *[x.data for x in node.inputs], **node.options)
    assert isinstance(parts, list | tuple), f"the rule of {node.op} must return a list, even for one input"
    return list(zip(node.inputs, parts, strict=True))


def add(a, b):
    return Tensor(a.data + b.data, "add", (a, b))


VJP["add"] = lambda g, out, a, b: [g, g]


def multiply(a, b):
    raise NotImplementedError


def power(x, n):  # n is no Tensor: record it as an option, Tensor(..., n=n), and the rule gets it too
    raise NotImplementedError


def exp(x):
    raise NotImplementedError


def log(x):
    raise NotImplementedError


def relu(x):
    raise NotImplementedError


def backward(loss):
    raise NotImplementedError


# --- grading ---
from pathlib import Path  # noqa: E402
from runpy import run_path  # noqa: E402
from types import SimpleNamespace  # noqa: E402

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("scalars")
AT_OUTPUT = "The slope is taken at the output: the local derivative f'(x) is evaluated at the op's input."


@check()
def check_sums(work):
    """backward through sums"""
    found = probes.gradients(work, lambda a, b, c: (a + b) + c, 2.0, 3.0, 5.0)
    seen = f"For (a + b) + c, the gradients are {', '.join(map(str, found))}, and each should be 1."
    assert any(found), f"No gradient arrives: start from dloss/dloss = 1, and set each leaf's `.grad`. {seen}"
    assert all(found), (
        "The gradient stops short: pass it on from the loss all the way to the leaves. The loss goes first, "
        f"and each node before its inputs. {seen}"
    )
    assert probes.close(found, [1, 1, 1]), f"Wrong gradient: a sum hands g unchanged to both inputs. {seen}"


@check(check_sums)
def check_multiply(work):
    """a * b"""
    found = probes.gradients(work, lambda a, b: a * b, 2.0, 3.0)
    assert found != [2, 3], "Swapped factors: ask how fast a * b grows with a. It is not a."
    probes.verify(work, "a * b", lambda a, b: a * b, np.multiply, {"a": 2.0, "b": -3.0})


@check(check_multiply)
def check_power(work):
    """x ** n"""
    for x, n in [(1.5, 3), (-1.5, 2), (2.5, -1), (2.5, 0.5)]:
        suspects = {
            "Wrong exponent: the power rule lowers it.": lambda g, x, n=n: [g * n * x**n],
            "A missing factor: the power rule brings the exponent down.": lambda g, x, n=n: [
                g * x ** (n - 1)
            ],
            AT_OUTPUT: lambda g, x, n=n: [g * n * (x**n) ** (n - 1)],
        }
        probes.verify(
            work, f"x ** {n}", lambda x, n=n: x**n, lambda x, n=n: x**n, {"x": x}, backwards=suspects
        )


@check(check_multiply)
def check_exp(work):
    """exp"""
    suspects = {AT_OUTPUT: lambda g, x: [g * np.exp(np.exp(x))]}
    probes.verify(work, "exp(x)", work.exp, np.exp, {"x": 0.7}, backwards=suspects)


@check(check_multiply)
def check_log(work):
    """log"""
    probes.verify(
        work, "log(x)", work.log, np.log, {"x": 1.7}, backwards={AT_OUTPUT: lambda g, x: [g / np.log(x)]}
    )


@check(check_multiply)
def check_relu(work):
    """relu"""
    suspects = {
        "A leaking ReLU: where x < 0 the output is flat, so no gradient passes.": lambda g, x: [g],
        "The value in place of the slope: ReLU is two straight lines.": lambda g, x: [g * max(x, 0)],
    }
    for x in (1.7, -0.6):
        probes.verify(work, "relu(x)", work.relu, lambda x: np.maximum(x, 0), {"x": x}, backwards=suspects)


@check(check_multiply, check_power)
def check_operators(work):
    """the other operators, and plain numbers"""

    def f(a, b, c, d):
        return (2 - a) / (3 * b - 1) + 4 / (1 + c) * -(d / 2) * 5

    text = "(2 - a) / (3 * b - 1) + 4 / (1 + c) * -(d / 2) * 5"
    probes.verify(work, text, f, f, {"a": 0.3, "b": 1.1, "c": 0.6, "d": -0.8})
