"""Random programs that assign to leaves and gradients in mid-computation, called again and again."""

import random

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_close


@tn.op(differentiable=False)
def halved(x):
    return x / 2


MOVES = [
    lambda a, b, i: tn.tanh(a * b),
    lambda a, b, i: a - b / 2,
    lambda a, b, i: a.T,
    lambda a, b, i: a[::-1],
    lambda a, b, i: a[i],
    lambda a, b, i: a[i, i] + b,
    lambda a, b, i: tn.tanh(a @ b).T,
    lambda a, b, i: a - b.mean(axis=0),
    lambda a, b, i: a * tn.tanh(b.sum()),
    lambda a, b, i: tn.concatenate([a[1:], b[:1]]),
    lambda a, b, i: tn.broadcast_to(a[1], b.shape),
    lambda a, b, i: a.T.reshape(-1).reshape(b.shape),
    lambda a, b, i: a + tn.rand(*a.shape),
    lambda a, b, i: halved(a),
]


def history(seed, compile):
    """All that a user could have seen, and kept, over four calls."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([2, 7, 16, 33]))
    leaves = [tn.Value(rng.normal(size=(size, size)), requires_grad=True) for _ in range(3)]

    @compile
    def step(x, index):
        dice, pool = random.Random(seed), [tn.Value(x), *leaves]
        for _ in range(16):
            a, b, leaf, roll = pool[-1], dice.choice(pool), dice.choice(leaves), dice.random()
            if roll < 0.2:
                leaf.data = a if roll < 0.15 else b
            elif roll < 0.3:
                (a * leaf).mean().backward()
            elif roll < 0.4 and leaf.grad is not None:
                leaf.data, leaf.grad = leaf - leaf.grad, dice.choice([None, b])
            else:
                pool.append(dice.choice(MOVES)(a, b, index))
        return pool[-1].detach()

    tn.seed(seed)
    seen = []
    for call in range(4):
        seen.append(step(rng.normal(size=(size, size)), rng.integers(-size, size, size)))
        state = [x for leaf in leaves for x in (leaf, leaf.grad) if x is not None]
        seen += [x.detach() if call == 1 else tn.Value(x) for x in state]  # a detached Value shares its array
    return seen


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 40))])
def test_state_follows_eager(backend, three_threads, seed):
    compiled, eager = history(seed, tn.jit(backend=backend)), history(seed, lambda function: function)
    for got, expected in zip(compiled, eager, strict=True):
        assert_close(got, expected)
