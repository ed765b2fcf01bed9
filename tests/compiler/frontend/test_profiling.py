"""`profile` finds each module, counts what it stores, and changes nothing."""

import inspect

import numpy as np
from numpy.testing import assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import nn


class Model(nn.Module):
    def __init__(self):
        self.rnn, self.dropout, self.head = nn.GRU(4, 8), nn.Dropout(0.5), nn.Linear(8, 1000)

    def forward(self, x):
        return self.head(self.dropout(self.rnn(x)[0]))


def test_a_training_step(backend):
    model = Model()
    optimizer = nn.optim.Adam(model.parameters())

    @tn.jit(backend=backend)
    def step(x):
        optimizer.zero_grad()
        tn.cumsum(model(x), 0).sum().backward()
        optimizer.step()

    def state():
        tn.seed(0)
        return [x.numpy().copy() for x in model.parameters()] + [x.grad for x in model.parameters()]

    x, before = np.ones((10, 5, 4), np.float32), state()
    profile = step.profile(x)
    for got, wanted in zip(state(), before):
        assert_array_equal(got, wanted)

    rows = {row.module: row for row in profile.rows}
    assert rows["rnn"].line == f"test_profiling.py:{inspect.getsourcelines(Model.forward)[1] + 1}"
    assert rows["rnn"].forward > 0 and rows["rnn"].backward > 0 and rows["head"].backward > 0
    assert rows["head"].bytes >= 1000 * 8 * 4 // 2
    assert [line.split()[0] for line in str(profile).splitlines()].count("head") == 1

    step(x)
    assert (model.head.weight.numpy() != before[-2 - len(before) // 2]).any()


def test_attention_in_blocks_counts_its_backward_pass_as_backward(c):
    step = tn.jit(tn.grad(lambda x: ((tn.softmax(x @ x.mT) @ x).mean(1) ** 2).sum()), c)
    step.prepare(np.ones((2, 256, 8), np.float32))
    labels = {line for line in step.source().splitlines() if line.startswith("// in blocks of")}
    assert sorted("'s rule for" in label for label in labels) == [False, True]
