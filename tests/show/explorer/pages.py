"""The graphs that the browser tests open. Each page is built once."""

import functools

import numpy as np

import tinygrad_nu as tn
from tests.show import graphs
from tinygrad_nu import Value, models, nn

TEXT = "to be or not"
GRID = np.random.default_rng(0).normal(size=(2, 20, 20))


@functools.cache
def language_model(layers=2):
    """Its loss on a batch of two sequences. The second is the first, backwards."""
    tn.seed(0)
    tokenizer = models.Tokenizer.fit(TEXT)
    model = models.MiniTransformer(tokenizer.vocab_size, d_model=8, heads=2, d_ff=8, layers=layers)
    model.tokenizer = tokenizer
    ids = np.array([tokenizer.encode(TEXT), tokenizer.encode(TEXT[::-1])])
    return model.loss(ids, ids).named("loss")


def tensors():
    grid = Value(GRID, requires_grad=True, name="grid")
    vector = Value(np.arange(8.0) / 7, requires_grad=True, name="vector")
    tall = Value(np.arange(80.0).reshape(40, 2), requires_grad=True, name="tall")
    return grid.sum() + vector.sum() + tall.sum()


def saturated():
    return tn.tanh(Value([6.0, 8.0, 9.0, 10.0], requires_grad=True, name="w")).sum()


class Faulty(nn.Module):
    def __init__(self, function):
        self.function = function

    def forward(self, x):
        return tn.tanh(self.function(x * 1000).named("culprit"))


def faulty(function):
    """The middle layer gets -1000, 0 and 1000. Its tanh makes an infinity finite again."""
    x = Value([-1.0, 0.0, 1.0], requires_grad=True)
    with np.errstate(all="ignore"):
        return nn.Sequential(nn.LeakyReLU(), Faulty(function), nn.Sigmoid())(x).sum()


def lstm():
    tn.seed(0)
    return nn.LSTM(2, 3)(np.random.default_rng(0).normal(size=(40, 2)))[0].sum()


def rnn():
    w, h = Value([0.5, 0.9], requires_grad=True, name="W"), Value([0.0, 0.0], name="h")
    for x in np.linspace(-1, 1, 40):
        h = tn.tanh(h * w + x)
    return h.sum()


def forward_mode():
    x = Value([0.5, 1.0], requires_grad=True, name="x")
    w = Value([2.0, 3.0], requires_grad=True, name="w")
    return tn.explore((tn.sin(x).named("h") * w + x).named("y"), tangents={x: [1.0, -1.0]})


GRAPHS = {
    "lesson": graphs.lesson,
    "faults": graphs.faults,
    "hostile": lambda: graphs.named(" ".join(graphs.HOSTILE)),
    "transformer": language_model,
    "12 blocks": lambda: language_model(12),
    "LSTM": lstm,
    "RNN": rnn,
    "tensors": tensors,
    "saturated": saturated,
    "NaN": lambda: faulty(tn.sqrt),
    "inf": lambda: faulty(tn.exp),
    "inf gradient": lambda: faulty(lambda x: tn.sqrt(x * x)),
    **graphs.ODD,
}


@functools.cache
def built(name):
    return forward_mode() if name == "forward mode" else tn.explore(GRAPHS[name]())
