"""Predicting and generating switch to evaluation mode for the calling thread alone."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import nn
from tinygrad_nu.models.base import evaluating


@pytest.mark.parametrize("name", ["classifier", "gpt", "window"])
def test_threads_get_the_serial_answers_while_another_model_trains(name):
    def answer(_):
        return model.predict(x) if name == "classifier" else model.generate([2, 3], 3, rng=0)

    def train():
        tn.seed(0)
        other, *batch = ZOO[name]()
        return [other.train_step(*batch) for _ in range(10)], other.state_dict()

    model, x, _ = ZOO[name]()
    before, expected, trained = model.state_dict(), answer(0), train()
    with ThreadPoolExecutor(5) as pool:
        training = pool.submit(train)
        assert_equal(list(pool.map(answer, range(40))), [expected] * 40)
    assert_equal((model.state_dict(), training.result()), (before, trained))
    assert all(module.training for module in model.modules())


def test_one_thread_s_evaluation_neither_starts_nor_ends_another_s():
    layer, barrier = nn.Dropout(), Barrier(2, timeout=30)

    def visit():
        with evaluating(layer):
            barrier.wait(), barrier.wait(), barrier.wait()
        barrier.wait()

    with ThreadPoolExecutor(1) as pool:
        visitor = pool.submit(visit)
        barrier.wait()
        outside = layer.training
        barrier.wait()
        with evaluating(layer):
            barrier.wait(), barrier.wait()
            inside = layer.training
        visitor.result()
    assert (outside, inside, layer.training) == (True, False, True)


def test_a_compiled_function_follows_the_thread_s_mode():
    layer, x = nn.Dropout(1.0), np.ones(3)
    compiled = tn.jit(layer, backend="numpy")
    for _ in range(2):
        with tn.no_grad():
            assert_allclose(compiled(x).numpy(), 0)
        with evaluating(layer):
            assert_allclose(compiled(x).numpy(), 1)
