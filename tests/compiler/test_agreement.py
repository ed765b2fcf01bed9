"""Compiled functions give what eager ones give."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_agrees, every_op, table_graph, tangled_graph
from tests.op_table import CASES
from tinygrad_nu.compiler.c import toolchain

widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])
slow = pytest.mark.slow


def quick_then_slow(count):
    return [0, *(pytest.param(seed, marks=slow) for seed in range(1, count))]


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=slow)])
def test_every_op_in_generated_numpy(dtype):
    for function, arrays in every_op(0, dtype):
        assert_agrees(function, arrays, "numpy")


@slow
@pytest.mark.parametrize(("seed", "dtype"), [(0, np.float32), (1, np.float64)])
def test_every_op_in_c(c, seed, dtype):
    for function, arrays in every_op(seed, dtype, per_graph=40):
        assert_agrees(function, arrays, c)


@slow
@widths
@pytest.mark.parametrize("seed", [2, 3])
def test_every_op_in_three_threads(c, three_threads, seed, dtype):
    for function, arrays in every_op(seed, dtype):
        assert_agrees(function, arrays, c)


@widths
@pytest.mark.parametrize("seed", quick_then_slow(12))
def test_tangled_graphs(backend, three_threads, seed, dtype):
    assert_agrees(*tangled_graph(seed, dtype), backend)


@slow
@pytest.mark.parametrize("vector_bytes", [16, 32])
def test_narrower_vectors(c, monkeypatch, vector_bytes):
    if vector_bytes >= toolchain.vector_bytes():
        pytest.skip("this processor's vectors are no wider")
    monkeypatch.setattr(toolchain, "vector_bytes", lambda: vector_bytes)
    for seed, dtype in enumerate([np.float32, np.float64] * 2, start=20):
        assert_agrees(*tangled_graph(seed, dtype), c)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=slow)], indirect=True)
def test_axes_of_size_zero_and_one(backend, rng, size):
    def runs_eagerly(case):
        function, arrays = table_graph([case], rng, np.float32, (size,))
        try:
            return function(*map(tn.Value, arrays))
        except (ValueError, IndexError):
            return False

    cases = list(filter(runs_eagerly, CASES))
    assert len(cases) > len(CASES) / 2
    assert_agrees(*table_graph(cases, rng, np.float32, (size,)), backend)


SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    np.inf,
    -np.inf,
    np.nan,
    1e-40,
    -1e-30,
    1e38,
    88.5,
    89.0,
    -95.0,
    -200.0,
    0.5,
    -2.5,
]
UNARY = "exp expm1 log log1p sqrt tanh sigmoid softplus relu leaky_relu abs sin"
BINARY = "add divide maximum minimum power less equal not_equal"
ROWS = "max min argmax argmin sum softmax log_softmax logsumexp"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@widths
def test_nan_and_infinity_keep_their_meaning(c, dtype):
    def function(x, rows):
        results = {name: getattr(tn, name)(x) for name in UNARY.split()}
        results |= {name: getattr(tn, name)(x[:, None], x) for name in BINARY.split()}
        results |= {name: getattr(tn, name)(rows, axis=-1) for name in ROWS.split()}
        return results | {
            "masked": tn.masked_softmax(rows, np.array([True, False])),
            "cancelled": x * 0 + (x - x),
        }

    x = np.array(SPECIAL, dtype)
    rows = np.stack(np.meshgrid(x, x), axis=-1)
    expected, got = function(tn.Value(x), tn.Value(rows)), tn.jit(function, backend=c)(x, rows)
    for name in expected:
        np.testing.assert_allclose(got[name].numpy(), expected[name].numpy(), 2e-6, 1e-44, err_msg=name)


@pytest.mark.parametrize(
    ("name", "low", "high"), [("exp", -87, 88), ("tanh", -12, 12), ("log", 0, 1e30), ("log1p", -0.999, 50)]
)
def test_vectorised_functions_are_within_four_units_in_the_last_place(c, name, low, high):
    small = np.geomspace(1e-20, 2, 20_000)
    x = np.concatenate([np.linspace(low, high, 50_001)[1:], small]).astype(np.float32)
    exact = getattr(np, name)(x.astype(np.float64))
    got = tn.jit(getattr(tn, name), backend=c)(x).numpy()
    assert (np.abs(got - exact) / np.spacing(np.abs(exact).astype(np.float32))).max() <= 4


def test_integers_and_masks(backend):
    def function(small, large, mask, x):
        results = [
            small + small, small * large, -small, large // 3, large % 3, small / large, abs(large), large**2,
            small.sum(), mask.sum(), mask.max(), large.min(), large.mean(), large.argmax(), large @ large,
            mask + mask, mask * x, ~mask & (large > small), tn.where(mask, small, x), x.astype(np.int32),
            x.astype(bool), x * large, small == -100, x + x.astype(np.float64), tn.clip(large, -3),
            large * 2**62,
        ]  # fmt: skip
        return {str(n): result for n, result in enumerate(results)}

    small, large = np.array([200, 3, 0, 255], np.uint8), np.array([-7, 5, 2**40, -1])
    assert_agrees(function, [small, large, large > 0, np.float32([-2.5, 0, 1.5, 9])], backend)


def test_a_long_sum_keeps_its_precision(c):
    x = np.full(5_000_000, 0.1, np.float32)
    whole, by_rows = tn.jit(lambda x: (x.sum(), (x.reshape(-1, 8) * x[:8]).sum()), backend=c)(x)
    assert (whole.item(), by_rows.item()) == pytest.approx((500_000, 50_000), rel=1e-6)


def test_a_formula_that_two_loops_compute_rounds_alike_in_both(c, rng):
    def function(x):
        y = x * 1.7
        return {
            "argmax": (y + 0.3).argmax(1),
            "sum": y.sum(1),
            "max": y.max(1),
            "softmax": tn.softmax(x * 1e9),
        }

    assert_agrees(function, [rng.normal(size=(40, 33)).astype(np.float32)], c)


@widths
def test_polynomials_on_short_rows(c, three_threads, rng, dtype):
    def function(x, bias):
        y = x + bias
        return {"tanh": tn.tanh(y).sum(0), "log": tn.log(y * y + bias * bias), "softmax": tn.softmax(y)}

    assert_agrees(function, [rng.normal(size=shape).astype(dtype) for shape in ((101, 11), 11)], c)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(601, 300, 67), (7, 1030, 130)])
def test_products_larger_than_a_panel(c, rng, rows, depth, columns):
    def function(a, b, a_turned, b_turned):
        return {"plain": a @ b, "left": a_turned.T @ b, "right": a @ b_turned.T, "result": (a @ b).T + 0}

    shapes = (rows, depth), (depth, columns), (depth, rows), (columns, depth)
    assert_agrees(function, [rng.normal(size=shape).astype(np.float32) for shape in shapes], c)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_that_fill_only_part_of_a_vector(c, rng, dtype):
    def function(a, b, b_turned):
        sizes = [(depth, columns) for depth in (2, 7, 15, 17) for columns in (3, 9, 21)]
        return {
            f"{depth} x {columns}, {name}": a[:, :depth] @ right[:depth, :columns]
            for depth, columns in sizes
            for name, right in (("plain", b), ("turned", b_turned.T))
        }

    arrays = [rng.normal(size=shape).astype(dtype) for shape in ((4, 18), (18, 22), (22, 18))]
    arrays[0][:, 17] = arrays[1][17] = arrays[1][:, 21] = arrays[2][21] = arrays[2][:, 17] = np.nan  # unread
    assert_agrees(function, arrays, c)


def test_single_entries(backend):
    def entries(x):
        return [
            x[1, 2],
            x.T[1, 2] * 2,
            (x + 1)[-1][0],
            x[1][1, ...],
            tn.flip(x[2, 1]).T,
            x[2:, 2:][0, 0][None],
        ]

    got = tn.jit(entries, backend)(np.arange(9.0).reshape(3, 3))
    assert [x.tolist() for x in got] == [5, 14, 7, 4, 7, [8]]
