"""Losses, layers, clipping and optimizers on integers, float16, infinities and very large numbers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")
INF, LN2 = math.inf, math.log(2)


@pytest.fixture(params=["eager", "numpy", pytest.param("c", marks=pytest.mark.slow)])
def compile(request):
    if request.param == "c" and "float16" in request.node.name:
        pytest.skip("the C back end refuses float16")
    return lambda f: f if request.param == "eager" else tn.jit(f, backend=request.param)


@pytest.mark.parametrize(
    ("dtype", "unit", "limit"),
    [
        ("float32", 1e20, 1),
        ("float32", 8e37, 100),
        ("float32", 1e-25, 1e-30),
        ("float64", 1e200, 1),
        ("float64", 1e-200, 1e-210),
        ("float16", 15000, 0.01),
    ],
)
def test_clipping_at_the_ends_of_the_range(dtype, unit, limit, compile):
    a, b, empty = (nn.Parameter(np.zeros(shape, dtype)) for shape in (1, (), 0))
    a.grad, b.grad, empty.grad = [3 * unit], -4 * unit, []
    norm = compile(lambda: nn.clip_grad_norm([a, b, empty], limit))()
    found = [norm.item() / unit, a.grad.item() / limit, b.grad.item() / limit]
    assert_allclose(found, [5, 0.6, -0.8], rtol=2e-3)
    assert a.grad.dtype == dtype


@pytest.mark.parametrize(
    ("target", "options", "loss", "gradient"),
    [
        ([0.25, 0, 0.75], {}, LN2, [0.25, 0, -0.25]),
        ([0.5, 0.5, 0], {}, INF, [0, -0.5, 0.5]),
        ([0.25, 0, 0.75], {"label_smoothing": 0.3}, INF, [0.225, -0.1, -0.125]),
        (0, {"label_smoothing": 0.3}, INF, [-0.3, -0.1, 0.4]),
        (1, {"label_smoothing": 1.0}, INF, [1 / 6, -1 / 3, 1 / 6]),
        (-100, {"label_smoothing": 0.3}, 0, [0, 0, 0]),
    ],
)
def test_cross_entropy_with_an_impossible_class(target, options, loss, gradient, compile):
    f = compile(tn.value_and_grad(lambda z: F.cross_entropy(z, target, **options)))
    found = f(np.array([0, -INF, 0]))
    assert_allclose([found[0].item(), *found[1].tolist()], [loss, *gradient], atol=1e-12)


@pytest.mark.parametrize(("dtype", "slope"), [("float64", 1e12), ("float32", 1e12), ("float16", 1e4)])
def test_a_certain_and_wrong_probability_is_pushed_toward_its_target(dtype, slope, compile):
    loss, g = compile(tn.value_and_grad(lambda p: F.binary_cross_entropy(p, [1, 0])))(np.array([0, 1], dtype))
    assert_allclose([loss.item(), *g.tolist()], [100, -slope / 2, slope / 2], rtol=1e-6)


def test_binary_cross_entropy_after_a_saturated_sigmoid(compile):
    f = compile(tn.grad(lambda z: F.binary_cross_entropy(tn.sigmoid(z), np.ones(5), "sum")))
    g = f(np.float32([-40, -60, -80, -95, -200])).numpy()
    assert_allclose(g[:2], -1, rtol=1e-5)
    assert ((g[2:] >= -1) & (g[2:] <= 0)).all() and g[2] < 0


def test_binary_cross_entropy_of_large_and_infinite_logits(compile):
    z, y = np.float32([INF, -INF, INF, 20]), [1, 0, 0, 1]
    losses = compile(lambda z: F.binary_cross_entropy_with_logits(z, y, "none"))(z)
    assert_allclose(losses.numpy(), [0, 0, INF, math.exp(-20)], rtol=1e-5)
    g = compile(tn.grad(lambda z: F.binary_cross_entropy_with_logits(z, y, "sum")))(z)
    assert_allclose(g.numpy(), [0, 0, 1, -math.exp(-20)], rtol=1e-5)


def test_the_squared_error_of_bytes(compile):
    assert compile(F.mse_loss)(np.uint8([10, 200]), np.uint8([42, 100])).item() == 5512


TAKE_INTEGERS = {
    "mse": lambda x: F.mse_loss(x, x[::-1]),
    "hinge": lambda x: F.hinge_loss(x, -np.ones(x.shape, np.int8)),
    "bce with logits": lambda x: F.binary_cross_entropy_with_logits(x, x[::-1] > 0),
    "cross entropy": lambda x: F.cross_entropy(x[0], [0, 1], label_smoothing=0.1),
    "linear": lambda x: F.linear(x, x[0], x[0, :, 0]),
    "conv": lambda x: F.conv1d(x, x),
    "transposed": lambda x: F.conv_transpose1d(x, x),
    "attention": lambda x: F.attention(x, x, x),
    "average": lambda x: F.avg_pool1d(x, 2),
    "max": lambda x: F.max_pool1d(x, 2, padding=1),
    "layernorm": nn.LayerNorm(2, elementwise_affine=False),
    "batchnorm": nn.BatchNorm1d(2),
    "positions": nn.PositionalEmbedding(2, 2),
    "dropout": lambda x: (tn.seed(0), F.dropout(x))[1],
}


@pytest.mark.parametrize("name", TAKE_INTEGERS)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64", "bool"])
def test_integers_give_what_the_same_floats_do(name, dtype):
    x = np.array([[[127, 0], [90, 100]], [[3, 120], [127, 64]]]).astype(dtype)
    assert_allclose(TAKE_INTEGERS[name](x).numpy(), TAKE_INTEGERS[name](x.astype(float)).numpy(), atol=1e-5)


def test_pooling_keeps_large_integers_exact():
    assert F.max_pool1d([[2**24 + 1, 0]], 2).item() == 2**24 + 1


def test_float16_losses():
    assert F.mse_loss(np.float16([300]), [0]).item() == 90000
    assert F.mse_loss(np.float16([1]), [70001]).item() == pytest.approx(70000**2)
    z = Value(np.zeros((70000, 2), np.float16), requires_grad=True)
    (loss := F.cross_entropy(z, np.zeros(70000, int))).backward()
    assert_allclose([loss.item(), z.grad[0, 1].item() * 70000], [LN2, 0.5], rtol=5e-3)


@pytest.mark.parametrize(
    "make", [lambda: nn.LayerNorm(48), lambda: nn.BatchNorm1d(48), lambda: nn.SelfAttention(48, 1)]
)
def test_float16_layers_agree_with_float64(make, rng):
    layer, x = make().astype(np.float16), np.float16(100 * rng.standard_normal((20, 48)))
    y = layer(x)
    expected = layer.astype(np.float64)(x).numpy()
    assert y.dtype == np.float16
    assert np.median(abs(y.numpy() - expected)) < 1e-3 * expected.std() and np.isfinite(y.numpy()).all()


def test_a_running_variance_beyond_float16_is_reported():
    with np.errstate(over="ignore"), pytest.warns(UserWarning, match="running variance overflows float16"):
        nn.BatchNorm1d(1, dtype=np.float16)([[-1000], [1000]])


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Adam", "AdamW"])
def test_float16_parameters_follow_float32_ones_and_resume(name, compile):
    def train(w, optimizer, steps):
        @compile
        def step():
            w.grad = np.float16([1, 1e-4, 0, 300])
            optimizer.step()

        for _ in range(steps):
            step()
        return w.numpy()

    def fresh(data):
        return (w := nn.Parameter(data)), getattr(nn.optim, name)([w], lr=1e-4)

    w, optimizer = fresh(np.ones(4, np.float16))
    resumed = fresh(train(w, optimizer, 11))
    resumed[1].load_state_dict(optimizer.state_dict())
    expected = np.float16(train(*fresh(np.ones(4, np.float32)), 30))
    assert train(w, optimizer, 19).tolist() == train(*resumed, 19).tolist() == expected.tolist()
    assert expected[0] < 1
    w.data = np.zeros(4)
    assert abs(train(w, optimizer, 1)).max() < 0.1


@pytest.mark.parametrize(
    ("loss", "prediction", "target", "words"),
    [
        (F.hinge_loss, [0.5, 0.5], [0, 1], r"0 is neither.*2 \* y - 1"),
        (F.hinge_loss, [0.5, 0.5], [1, 2], "2 is neither"),
        (F.binary_cross_entropy, [0.5, 0.5], [-1, 1], r"-1 is outside \[0, 1\]"),
        (F.binary_cross_entropy_with_logits, [0.5, 0.5], np.uint8([0, 255]), "255 is outside"),
        (F.binary_cross_entropy, [0.5, 2.5], [0, 1], "2.5 is outside.*with_logits"),
    ],
)
def test_numbers_outside_a_loss_s_range_are_reported(loss, prediction, target, words, compile):
    with np.errstate(invalid="ignore"):
        with pytest.warns(UserWarning, match=words):
            compile(loss)(np.array(prediction), np.array(target))
        assert loss(prediction, target, "none").shape == (2,)


def test_rounding_in_a_target_is_not_reported():
    assert F.binary_cross_entropy([0.5, 0.5], [-1e-7, 1 + 1e-7]).item() == pytest.approx(LN2)


def test_under_vmap_every_examples_targets_are_checked():
    targets = np.array([[[0.0], [1.0]], [[1.0], [7.0]]])
    with pytest.warns(UserWarning, match="7 is outside"):
        tn.vmap(tn.vmap(F.binary_cross_entropy_with_logits))(np.zeros((2, 2, 1)), targets)
