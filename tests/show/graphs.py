"""Graphs and names that the tests of pictures and pages share."""

import json

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.tools.train import demos

HOSTILE = [
    "<f> <g>", "w\\", "&lt;", "&#65;&amp;", "</script>", "<!--<script>", '"];a->b["', "\\N \\G \\n", "{a|b}",
    "$graph ${x}", "<img src=x onerror=window.ran=1>", "]]>", "ওজন é",
]  # fmt: skip


def lesson():
    """Its gradient adds up at h, and is summed over the batch at b."""
    x = Value([[1.0, 2.0], [-1.0, 0.5]], name="x")
    w = Value([[0.5, -0.3], [0.2, 0.1]], requires_grad=True, name="W")
    b = Value([0.1, -0.2], requires_grad=True, name="b")
    h = tn.tanh(x @ w + b)
    return (h * h).sum()


def faults():
    """The gradient of `bad` is NaN, that of `dead` is zero, and none reaches `fixed`."""
    bad = Value([0.0, 4.0], requires_grad=True, name="bad")
    dead = Value([-1.0, -2.0], requires_grad=True, name="dead")
    return (tn.where(bad > 0, tn.sqrt(bad), 0) + tn.relu(dead) * Value([1.0, 2.0], name="fixed")).sum()


def transformer():
    tn.seed(0)
    return demos.text_model(25).loss(*np.random.default_rng(0).integers(25, size=(2, 32)))


def named(name):
    """`name` on a leaf, a result, an op and a module, and in an option."""

    def forward(x, *, option=""):
        return x * 2

    forward.__name__ = name
    op = tn.op(forward)
    op.rule("x")(lambda g, out, x, option: g * 2)
    model = type(name, (nn.Module,), {"forward": lambda self, x: getattr(self, name)(x) * 3})()
    setattr(model, name, nn.Tanh())
    return op(model(Value(1.0, requires_grad=True, name=name)), option=name).named(f"{name}!")


def described(page):
    """The data in an explorer page. Like a browser, this stops at the first end of a script."""
    return json.loads(page.html.partition('type="application/json">')[2].partition("</script")[0])


def _signal(*shape):
    return Value(np.random.default_rng(0).normal(size=shape), requires_grad=True, dtype=np.float32)


def _second_derivative():
    net, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1), nn.Tanh()), _signal(2, 3)
    [slope] = tn.gradients(net(x).sum(), [x])
    return tn.gradients((slope**2).sum(), [x])[0]


def _shared_layer():
    layer = nn.Linear(3, 3)
    return layer(tn.tanh(layer(tn.tanh(layer(_signal(2, 3))))))


ODD = {
    "leaf": lambda: Value(2.0, requires_grad=True),
    "unrecorded": lambda: Value([1, 2]) * 2,
    "empty": lambda: (_signal(0, 3) @ _signal(3, 2)).sum(),
    "extremes": lambda: Value([1e308, -1e308, np.inf, np.nan] * 9, requires_grad=True) * 1.0,
    "float16": lambda: Value(np.full((9, 9), 6e4, np.float16), requires_grad=True) * 1.0,
    "two results": lambda: sum(part.sum() for part in nn.GRU(3, 2)(_signal(1, 2, 3))),
    "shared layer": _shared_layer,
    "second derivative": _second_derivative,
}
