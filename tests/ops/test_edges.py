"""Ties, kinks, zeros, infinities and repeats: the places that the op table keeps away from."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value

inf, nan = np.inf, np.nan
NOTHING, FIRST = [False, False], [True, False]

# A function, its input, its output, and the gradient of the output's sum.
EDGES = {
    "repeated index": (lambda x: x[[2, 0, 2, 2]], [1, 2, 3], [3, 1, 3, 3], [1, 0, 3]),
    "array on the left": (lambda x: np.array([2.0, 3.0]) * x, [1, 1], [2, 3], [2, 3]),
    "tie in max": (tn.max, [4, 1, 4], 4, [0.5, 0, 0.5]),
    "tie in min": (lambda x: tn.min(x, axis=0), [[1, 2], [1, 3]], [1, 2], [[0.5, 1], [0.5, 0]]),
    "max of -inf": (tn.max, [-inf, -inf], -inf, [0.5, 0.5]),
    "maximum with itself": (lambda x: tn.maximum(x, x), 2, 2, 1),
    "minimum with itself": (lambda x: tn.minimum(x, x), 2, 2, 1),
    "relu at 0": (tn.relu, [0, -inf, inf], [0, 0, inf], [0, 0, 1]),
    "leaky_relu at 0": (tn.leaky_relu, 0, 0, 0.01),
    "abs at 0": (abs, 0, 0, 0),
    "clip on a bound": (lambda x: tn.clip(x, -1, 1), [-1, 1, 2], [-1, 1, 1], [1, 1, 0]),
    "power 0 at 0": (lambda x: x**0.0, 0, 1, 0),
    "tensor power 0 at 0": (lambda x: x ** np.array([0.0, 1, 2]), [0, 0, 0], [1, 0, 0], [0, 1, 0]),
    "power of 0": (lambda x: 0.0**x, [0, 2], [1, 0], [0, 0]),
    "power of a negative": (lambda x: x**3, -2, -8, 12),
    "no spread": (tn.std, [7, 7], 0, [0, 0]),
    "one zero in prod": (tn.prod, [2, 0, 3], 0, [0, 6, 0]),
    "two zeros in prod": (tn.prod, [0, 0, 3], 0, [0, 0, 0]),
    "nothing to sum": (tn.logsumexp, [-inf, -inf], -inf, [0, 0]),
    "large logsumexp": (tn.logsumexp, [1000, 1000, -inf], 1000 + math.log(2), [0.5, 0.5, 0]),
    "large softmax": (lambda x: tn.softmax(x)[0], [1000, 1000, -inf], 0.5, [0.25, -0.25, 0]),
    "large log_softmax": (lambda x: tn.log_softmax(x)[0], [0, 1000], -1000, [1, -1]),
    "large sigmoid": (tn.sigmoid, [-1000, 1000, -inf], [0, 1, 0], [0, 0, 0]),
    "large softplus": (tn.softplus, [-1000, 1000], [0, 1000], [0, 1]),
    "large gelu": (tn.gelu, [-1000, 1000], [0, 1000], [0, 1]),
    "large tanh gelu": (lambda x: tn.gelu(x, "tanh"), [-1000, 1000], [0, 1000], [0, 1]),
    "fully masked row": (lambda x: tn.masked_softmax(x, NOTHING), [1, 2], [0, 0], [0, 0]),
    "masked NaN": (lambda x: tn.masked_softmax(x, [True, False, False]), [1, nan, inf], [1, 0, 0], [0, 0, 0]),
    "flat layernorm": (lambda x: tn.layernorm(x, eps=0.25)[0], [7, 7], 0, [1, -1]),
    "last write stays": (lambda u: tn.zeros_like(u).at[[1, 1]].set(u), [3, 4], [0, 4], [0, 1]),
    "every add counts": (lambda u: tn.zeros_like(u).at[[1, 1]].add(u), [3, 4], [0, 7], [1, 1]),
    "set by a mask": (lambda x: x.at[x > 1].set(5), [1, 2], [1, 5], [1, 0]),
    "a learned fill": (lambda x: tn.full_like(x, x[0]), [2, 5], [2, 2], [2, 0]),
    "a learned padding": (lambda x: tn.pad(x, 1, constant_values=x[0]), [2], [2, 2, 2], [3]),
    "no indices": (lambda x: x[[]], [1, 2], [], [0, 0]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EDGES)
def test_edge(name, device):
    function, data, expected, gradient = EDGES[name]
    for dtype in (np.float32, np.float64):
        x = Value(data, dtype=dtype).to(device).requires_grad_()
        y = function(x)
        y.sum().backward()
        assert_allclose(y.numpy(), expected, rtol=1e-6)
        assert_allclose(x.grad.numpy(), np.array(gradient, dtype), rtol=1e-6, strict=True)


def test_broadcasting_on_both_sides():
    found = tn.grad(lambda a, b: (a * b).sum(), (0, 1))([[1.0], [2.0]], [3.0, 4.0, 5.0])
    assert [g.tolist() for g in found] == [[[12], [12]], [3, 3, 3]]


def test_a_matrix_times_a_vector():
    found = tn.grad(lambda a, b: (a @ b).sum(), (0, 1))([[1.0, 2.0], [3.0, 4.0]], [5.0, 6.0])
    assert [g.tolist() for g in found] == [[[5, 6], [5, 6]], [4, 6]]


def test_where_does_not_shield_a_gradient_from_an_infinite_slope():
    with pytest.warns(RuntimeWarning):
        gradient = tn.grad(lambda x: tn.where(x > 0, tn.sqrt(x), 0).sum())([0.0, 4.0])
    assert_allclose(gradient.numpy(), [nan, 0.25])


def test_a_masked_entry_is_zero_beside_a_kept_nan():
    assert_allclose(tn.masked_softmax([nan, 1.0], FIRST).numpy(), [nan, 0])


def test_the_hessian_of_prod_at_zeros():
    assert tn.hessian(tn.prod)([0.0, 0.0, 3.0]).tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_gelu_is_accurate_everywhere(dtype, tolerance):
    x = np.linspace(-40, 40, 4001).astype(dtype)
    expected = [t * math.erfc(-t / math.sqrt(2)) / 2 for t in x.tolist()]
    assert_allclose(tn.gelu(x).numpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "name", ["sigmoid", "softplus", "gelu", "softmax", "log_softmax", "logsumexp", "std"]
)
def test_unsigned_integers_do_not_wrap_around(name):
    function = getattr(tn, name)
    assert_allclose(function(np.uint8([1, 200])).numpy(), function([1.0, 200.0]).numpy(), strict=True)


def test_a_long_float32_sum_is_accurate():
    x = np.full((2, 1_000_000), 0.1, np.float32)
    assert_allclose(tn.mean(x, axis=1).numpy(), 0.1, rtol=1e-6)


def test_softmax_of_many_short_rows_finds_each_rows_own_peak(rng):
    x = rng.normal(size=(20, 10, 7)) + 1e4 * rng.normal(size=(20, 10, 1))
    weights = np.exp(x - x.max(-1, keepdims=True))
    np.testing.assert_allclose(tn.softmax(x).numpy(), weights / weights.sum(-1, keepdims=True), rtol=1e-12)


@pytest.mark.parametrize("hidden", [np.nan, np.inf, -np.inf, 1e30])
def test_what_a_mask_hides_changes_no_bit(hidden, rng):
    x, mask = rng.normal(size=(3, 20, 20)).astype(np.float32), np.tri(20, dtype=bool)
    weights = np.exp(x.astype(float)) * mask
    result = tn.masked_softmax(x, mask).numpy()
    assert np.allclose(result, weights / weights.sum(-1, keepdims=True), atol=1e-6)
    assert np.array_equal(tn.masked_softmax(np.where(mask, x, np.float32(hidden)), mask).numpy(), result)


def test_relu_of_a_large_tensor_keeps_nan_and_infinity(device):
    x = tn.Value(np.tile([-np.inf, -2, 0, 3, np.inf, np.nan], (200, 1))).to(device)
    assert np.array_equal(tn.relu(x.T).numpy().T, [[0, 0, 0, 3, np.inf, np.nan]] * 200, equal_nan=True)


@pytest.mark.parametrize("shape", [(-1,), (2, -3)])
def test_a_number_does_not_broadcast_to_a_negative_size(shape):
    with pytest.raises(ValueError, match="broadcast_to"):
        tn.broadcast_to(2.0, shape)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("odd", [3.0, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(
    "shape, axis", [((50, 4, 60), 1), ((5000, 2), -1), ((9, 1000), 0), ((9000, 1), 1), ((9000,), 0)]
)
def test_argmax_of_many_short_lines_finds_the_first_of_tied_entries(shape, axis, odd, keepdims, rng):
    x = rng.choice([-1.0, -0.0, 0.0, 1.0, odd], shape)
    for data in (x, x > 0):
        found = tn.argmax(data, axis=axis, keepdims=keepdims).numpy()
        np.testing.assert_array_equal(found, np.argmax(data, axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("side, stride", [(6, 1), (7, 2), (9, 3), (20, 1), (40, 3)])
def test_windows_on_a_batch_of_images(side, stride, padding, device, rng):
    x = rng.standard_normal((7, 3, side, side))
    padded = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    seen = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    expected = seen.transpose(0, 1, 4, 5, 2, 3).reshape(7, 27, -1)
    np.testing.assert_array_equal(tn.im2col(Value(x).to(device), 3, stride, padding).numpy(), expected)

    g = rng.standard_normal(expected.shape)
    back = tn.col2im(Value(g).to(device), x.shape, 3, stride, padding).numpy()
    assert_allclose((back * x).sum((2, 3)), (g * expected).reshape(7, 3, -1).sum(2))  # it is the adjoint
