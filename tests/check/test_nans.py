import threading

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn


def leaf(entries, dtype=None):
    return Value(entries, requires_grad=True, name="x", dtype=dtype)


def message(function):
    with pytest.raises(FloatingPointError) as caught, tn.detect_nans():
        function().sum().backward()
    return str(caught.value)


@pytest.mark.parametrize(
    ("function", "parts"),
    [
        (lambda: tn.log(leaf([1.0, 0.0])) * 0, ["log(x (2,))", "at [1]: -inf, where x = 0", "log_softmax"]),
        (lambda: tn.sqrt(leaf([[1.0, -4.0]])), ["sqrt(", "at [0, 1]: nan, where x = -4"]),
        (lambda: 1 / tn.exp(leaf([100.0], np.float32)), ["exp(", "Subtract the maximum"]),
        (lambda: 1 / leaf([0.0] * 9), ["9 of 9 entries", "divisor is 0"]),
        (lambda: leaf([[1e30]], np.float32) @ np.float32([[-1e30]]), ["@", "lower the learning rate"]),
        (lambda: leaf([1.0])[:0].mean(), ["mean(", "empty"]),
        (lambda: leaf([0.0, 1.0]) * np.array([-np.inf, 1]), ["0 * inf", "masked_softmax"]),
        (lambda: leaf([1.0]) * np.array([np.nan]), ["the NaN is in the data"]),
        (lambda: tn.log(leaf([0.0, -np.inf]) + np.array([0, 0])), ["log(", "at [0]: -inf"]),
        (lambda: tn.sqrt(leaf([0.0, 4.0])), ["backward pass of sqrt(x (2,))", "at [0]: inf, where x = 0"]),
    ],
)
def test_the_op_its_entries_and_the_mend_are_named(function, parts):
    text = message(function)
    assert f"test_nans.py:{function.__code__.co_firstlineno}" in text
    assert [part for part in parts if part not in text] == []


def test_a_nan_behind_where_is_explained_and_the_mend_works():
    x = leaf([0.0, 4.0])
    with np.errstate(all="ignore"):
        tn.where(x > 0, tn.sqrt(x), 0).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), [np.nan, 0.25])

    text = message(lambda: tn.where(x > 0, tn.sqrt(x), 0))
    assert "backward pass of sqrt" in text and "where(ok, f(where(ok, x, 1)), 0)" in text

    x.grad = None
    with tn.detect_nans():
        tn.where(x > 0, tn.sqrt(tn.where(x > 0, x, 1)), 0).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), [0, 0.25])


@pytest.mark.parametrize("backward", [False, True])
def test_the_module_path_is_named(backward):
    class Root(nn.Module):
        def forward(self, x):
            return tn.sqrt(x * 0) if backward else tn.log(x * 0)

    class Model(nn.Module):
        def __init__(self):
            self.blocks = [nn.Linear(2, 2), Root()]

        def forward(self, x):
            return self.blocks[1](self.blocks[0](x))

    line = Root.forward.__code__.co_firstlineno + 1
    assert message(lambda: Model()(np.ones((1, 2)))).startswith(f"blocks.1 (test_nans.py:{line})")


KEEP = np.array([[True, False, True], [False, False, False]])


@tn.op
def masked_fill(x):
    return np.where(KEEP, x, -np.inf)


masked_fill.rule("x")(lambda g, out, x: g * KEEP)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tn.softmax(tn.where(KEEP, x, -np.inf)),
        lambda x: tn.softmax((x + np.where(KEEP, 0, -np.inf)).T / 2, axis=0),
        lambda x: tn.softmax(x.at[:, 1].set(-np.inf)),
        lambda x: tn.softmax(masked_fill(x)),
        lambda x: tn.exp(tn.logsumexp(tn.where(KEEP, x, -np.inf), axis=1)),
        lambda x: tn.masked_softmax(x, KEEP),
        lambda x: nn.functional.cross_entropy(tn.where(KEEP[0], x, -np.inf), [0, 2]),
        lambda x: nn.functional.max_pool1d(x[None], 2, 2, 1),
        lambda x: tn.clip(x, None, 1.0),
        lambda x: x * tn.where(KEEP[0], Value([1.0, np.nan, 2.0]) * 2, 0),
    ],
)
def test_deliberate_masks_pass(function, rng):
    x = leaf(rng.normal(size=(2, 3)))
    with tn.detect_nans():
        (function(x) ** 2).sum().backward()
    assert np.isfinite(x.grad.numpy()).all()


def test_training_is_unchanged_until_it_diverges():
    def losses(lr):
        tn.seed(0)
        model = models.MiniTransformer(5, seq_len=4, d_model=8, d_ff=8, lr=lr)
        return [model.train_step([0, 1, 2, 3], [1, 2, 3, 4]) for _ in range(4)]

    with tn.detect_nans():
        watched = losses(0.1)
    assert watched == losses(0.1)
    with pytest.raises(FloatingPointError, match="lower the learning rate"), tn.detect_nans():
        losses(1e12)


def test_a_compiled_function_is_watched_too():
    step = tn.jit(lambda x: tn.log(x) + 1, backend="numpy")
    step(np.ones(2))
    with pytest.raises(FloatingPointError, match=r"log\("), tn.detect_nans():
        step(np.zeros(2))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_it_ends_with_its_block_and_keeps_to_its_thread():
    results = []
    with pytest.raises(FloatingPointError), tn.detect_nans():
        thread = threading.Thread(target=lambda: results.append(tn.log(-1.0).item()))
        thread.start()
        thread.join()
        tn.log(-1.0)
    assert np.isnan([results[0], tn.log(-1.0).item()]).all()
