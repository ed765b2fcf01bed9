"""The walk, `.grad`, and what happens to a graph when its leaves change."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value
from tinygrad_nu.backward import backpropagate


def leaf(data):
    return Value(data, requires_grad=True, dtype=float)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_deep_graph_is_walked_and_freed_without_recursion(no_collector):
    x = y = leaf(0)
    one = Value(1.0)
    for _ in range(100_000):
        y = y + one
    y.backward(keep_inner=False)
    assert (y.item(), x.grad.item()) == (100_000, 1)
    first = weakref.ref(x)
    del x, y
    assert first() is None


def test_a_shared_node_is_visited_once():
    x = y = leaf(1)
    for _ in range(60):  # 2^60 paths
        y = y + y
    assert len(list(backpropagate(y, Value(1.0)))) == 120
    assert tn.gradients(y, [x])[0].item() == 2.0**60


def test_leaves_accumulate_and_inner_nodes_hold_the_latest_pass():
    x = leaf(3)
    h = 2 * x
    y = h**2
    y.backward()
    assert (x.grad.item(), h.grad.item(), y.grad.item()) == (24, 12, 1)
    y.backward()
    assert (x.grad.item(), h.grad.item(), y.grad.item()) == (48, 12, 1)
    assert x.grad.is_leaf and not x.grad.requires_grad


def test_keep_inner_false_fills_only_leaves():
    x = leaf(3)
    h = 2 * x
    (h * h).backward(keep_inner=False)
    assert (x.grad.item(), h.grad) == (24, None)


def test_a_leaf_is_its_own_output():
    x = leaf([1, 2])
    x.backward([3, 4])
    x.backward([3, 4])
    assert x.grad.tolist() == [6, 8]


def test_what_needs_no_gradient_gets_none_and_runs_no_rule():
    @tn.op
    def scaled(x, factor):
        return x * factor

    scaled.rule("x")(lambda g, out, x, factor: g * factor)
    x, factor = leaf(2), Value(5.0)
    scaled(x, factor).backward()
    assert (x.grad.item(), factor.grad) == (5, None)
    assert tn.gradients(scaled(x, leaf(7)), [x])[0].item() == 7


def test_a_failed_pass_changes_no_gradient():
    @tn.op
    def opaque(x):
        return x

    a, b = leaf(1), leaf(2)
    with pytest.raises(NotImplementedError):
        (a * 3 + opaque(b)).backward()
    assert (a.grad, b.grad) == (None, None)


def test_arrays_are_copied_on_entry():
    data, factor, index, mask = (np.array(a) for a in ([2.0, 3], [1.0, 1], [0, 1], [True, True]))
    x = leaf(data)
    y = tn.where(mask, (x * x * factor)[index], 0).sum()
    data[:], factor[:], index[:], mask[:] = 9, 9, 0, False
    y.backward()
    assert x.grad.tolist() == [4, 6]


def test_options_are_copied_on_entry():
    x, axes = leaf(np.ones((1, 2, 3))), [1, 2, 0]
    y = tn.transpose(x, axes)
    axes.reverse()
    y.backward(np.arange(6).reshape(2, 3, 1))
    assert x.grad.tolist() == [[[0, 1, 2], [3, 4, 5]]]


def test_backward_after_an_update_is_the_gradient_of_what_was_computed():
    w = leaf([2, 3])
    y = (w * w * w).sum()
    w.data = [9, 9]
    (first,) = tn.gradients(y, [w])
    assert first.tolist() == [12, 27]
    assert tn.gradients(first.sum(), [w])[0].tolist() == [12, 18]


def test_gradients_of_inner_unused_and_repeated_inputs():
    x, unused = leaf(3), leaf([1, 2])
    h = x * x
    found = tn.gradients(h * x, [h, x, unused, x])
    assert [g.tolist() for g in found] == [3, 27, [0, 0], 27]
    assert x.grad is None


def test_a_gradient_has_the_dtype_of_its_value():
    single, double = Value([1, 2], True, dtype=np.float32), leaf([3, 4])
    (single * double).sum().backward()
    assert (single.grad.dtype, double.grad.dtype) == (np.float32, np.float64)
    assert (single.grad.tolist(), double.grad.tolist()) == ([3, 4], [1, 2])


def test_a_dropped_graph_is_freed_at_once(no_collector):
    model = tn.nn.TransformerBlock(4, 2, 4)
    hidden = model(np.ones((3, 4)))
    loss = (hidden * hidden).sum()
    loss.backward()
    gradients = tn.gradients(loss, model.parameters())
    watched = weakref.ref(hidden)
    del hidden, loss, gradients
    assert watched() is None


def test_memory_is_flat_over_training(no_collector):
    model = tn.nn.Linear(8, 8)
    optimizer, x = tn.nn.optim.Adam(model.parameters()), np.ones((4, 8))

    def held_after(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            (model(x) ** 2).mean().backward()
            optimizer.step()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(50), held_after(100)
    finally:
        tracemalloc.stop()
    assert late - early < 100 * 64  # one node kept for each step would be several times this


def test_a_gradient_penalty():
    w, x = leaf([1, 2]), leaf([3, 4])
    (slope,) = tn.gradients(tn.tanh((w * x).sum() / 10), [x])
    (slope * slope).sum().backward()
    t = np.tanh(1.1)  # the penalty is |w|^2 (1 - t^2)^2 / 100
    expected = (1 - t**2) ** 2 * (2 * w.numpy() - 5 * 4 * t * x.numpy() / 10) / 100
    assert_allclose(w.grad, expected)
