"""A compiled scan is one loop, forward and backward, and gives what the eager one gives."""

import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

pytestmark = pytest.mark.filterwarnings("error")


def kinds(compiled):
    return [step.op.name for step in compiled.program().steps]


def assert_agrees(f, backend, *draws):
    """Traced on the first arguments, and compared on the last."""
    compiled = tn.jit(f, backend=backend)
    compiled.prepare(*draws[0])
    results = []
    for function in (compiled, f):
        tn.seed(1)
        results.append(tn.support.pytrees.tree_leaves(function(*map(Value, draws[-1]))))
    for got, wanted in zip(*results, strict=True):
        tolerance = 1e-9 if wanted.dtype != np.float32 else 2e-4
        assert_allclose(got.numpy(), wanted.numpy(), rtol=tolerance, atol=tolerance, strict=True)
    return compiled


@tn.op
def wiggle(x, a):
    return np.sin(x) * a


wiggle.rule("x")(lambda g, out, x, a: g * tn.cos(x) * a)
wiggle.rule("a")(lambda g, out, x, a: (g * tn.sin(x)).sum())


@tn.composite
def gated(x, y):
    return x * tn.sigmoid(y)


# Each makes a (rows, width) tensor from two such, a square weight w and the ids of this step.
PARTS = [
    lambda a, b, w, ids: tn.tanh(a @ w + b),
    lambda a, b, w, ids: a * tn.sigmoid(b @ w.T),
    lambda a, b, w, ids: tn.softmax(a) + b * w[0],
    lambda a, b, w, ids: tn.layernorm(a + b, w[1]),
    lambda a, b, w, ids: tn.where(a > b, a, tn.sin(b)),
    lambda a, b, w, ids: a * w[ids],
    lambda a, b, w, ids: tn.gather(w, a.argmax(-1)) + b,
    lambda a, b, w, ids: a - b.mean(0),
    lambda a, b, w, ids: tn.concatenate([a[:, 1:], b[:, :1]], 1),
    lambda a, b, w, ids: nn.functional.dropout(a, 0.3) + b.detach(),
    lambda a, b, w, ids: wiggle(a, w[0, 0]) + tn.cumsum(b, 1) / 4,
    lambda a, b, w, ids: gated(a, b),
    lambda a, b, w, ids: a,
    lambda a, b, w, ids: tn.ones_like(a) * tn.exp(w[1] / 4),
]


def random_loop(seed):
    """A function that returns a scan's results and their gradients, and two draws of its arguments."""
    rng = np.random.default_rng(seed)
    steps, rows, width = rng.integers(5, 12), rng.choice([1, 3, 16]), rng.choice([3, 17, 64])
    recipe = [(rng.integers(len(PARTS)), *rng.integers(3 + n, size=2)) for n in range(5)]
    picks, reverse, order = [7, *rng.integers(8, size=3)], rng.random() < 0.5, rng.integers(1, 3)
    dtype = np.float32 if seed % 4 == 3 else np.float64

    def loss(h, xs, w, ids):
        def step(carry, x):
            made = [*carry[:2], x[0]]
            for part, a, b in recipe:
                made.append(PARTS[part](made[a], made[b], w, x[1]))
            first, second, *ys = (made[n] for n in picks)
            return (tn.tanh(first), second, first > 0), (ys[0], ys[1] @ w, carry[2])

        last, ys = tn.scan(step, (h, tn.zeros_like(h), h > 0), (xs, ids), reverse=reverse)
        return tn.sin(last[0]).sum() + (tn.sin(ys[0]) * ys[2] + tn.cos(ys[1])).mean(), (last, ys)

    def penalty(*arguments):
        gradients, results = tn.grad(loss, (0, 1, 2), has_aux=True)(*arguments)
        return sum(tn.tanh(g).mean() for g in gradients), results

    def draw():
        shapes = (rows, width), (steps, rows, width), (width, width)
        floats = [(rng.normal(size=shape) / width**0.5).astype(dtype) for shape in shapes]
        return *floats, rng.integers(width, size=(steps, rows))

    return (
        tn.grad(loss if order == 1 or dtype == np.float32 else penalty, (0, 1, 2), has_aux=True),
        draw(),
        draw(),
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_loops_in_numpy(seed):
    f, *draws = random_loop(seed)
    assert "scan" in kinds(assert_agrees(f, "numpy", *draws))


@pytest.mark.parametrize("seed", [0, 3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 54))])
def test_random_loops_in_c(seed, c, monkeypatch):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(1 + seed % 3))
    f, *draws = random_loop(seed)
    assert_agrees(f, "c", *draws)


def lstm_gradients(steps, backend):
    tn.seed(0)
    lstm = nn.LSTM(8, 32)
    x = np.random.default_rng(0).normal(size=(steps, 8, 8)).astype(np.float32)
    return assert_agrees(lambda x: tn.gradients(lstm(x)[0].sum(), lstm.parameters()), backend, [x])


def test_a_program_does_not_grow_with_the_steps():
    short, long = (kinds(lstm_gradients(steps, "numpy")) for steps in (6, 60))
    assert short == long and short.count("scan") == 2


def test_only_the_products_with_the_carry_stay_in_the_loops(c, monkeypatch):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", "2")
    compiled = lstm_gradients(40, "c")
    for step in compiled.program().steps:
        if step.kind == "scan":
            assert [part.kind for part in step.options["body"].program(()).steps].count("matmul") == 4
    bodies = compiled._latest().runner.executable.scans.values()
    assert [(len(body.phases), all(body.phases[0].chunks)) for body in bodies] == [(1, True)] * 2


def test_a_product_of_x_leaves_a_hand_written_loop(rng):
    def f(xs, u, w, v):
        return tn.scan(lambda h, x: (tn.tanh(x @ u + h @ w), h @ v), np.zeros(3), xs)

    compiled = assert_agrees(f, "numpy", [rng.normal(size=s) for s in [(9, 2), (2, 3), (3, 3), (3, 4)]])
    assert kinds(compiled).count("matmul") == 2


def with_a_counter(xs):
    count = 0

    def f(total, x):
        nonlocal count
        count += 1
        return total + x * (count > 4), None

    return tn.scan(f, 0.0, xs)[0]


def with_a_list(xs):
    seen = []
    tn.scan(lambda total, x: (seen.append(total * x) or total + x, None), 0.0, xs)
    return tn.stack(seen)


def with_an_attribute(xs):
    class Cell:
        def __call__(self, total, x):
            self.latest = total + x
            return self.latest * 2, None

    return tn.scan(cell := Cell(), 0.0, xs)[0] + cell.latest


def with_an_iterator(xs):
    scales = itertools.count()
    return tn.scan(lambda total, x: (total + x * next(scales), None), 0.0, xs)[0]


def with_a_bound_iterator(xs):
    scale, shift = itertools.chain([1, 1], itertools.count()).__next__, partial(next, itertools.repeat(0))
    return tn.scan(lambda total, x: (total + x * scale() + shift(), None), 0.0, xs)[0]


def with_a_growing_carry(xs):
    return tn.scan(lambda seen, x: (tn.concatenate([seen, x[None]]), seen.sum()), xs[:1], xs)


def with_training_inside(xs):
    w = Value(0.0, requires_grad=True)

    def f(carry, x):
        w.grad = None
        (loss := (w - x) ** 2).backward()
        w.data = w - 0.1 * w.grad
        return carry, loss.detach()

    return tn.scan(f, None, xs)[1]


UNROLLED = [
    with_a_counter,
    with_a_list,
    with_an_attribute,
    with_an_iterator,
    with_a_bound_iterator,
    with_a_growing_carry,
    with_training_inside,
]


@pytest.mark.parametrize("f", UNROLLED)
def test_steps_that_are_not_all_the_same_are_unrolled(f, rng):
    assert "scan" not in kinds(assert_agrees(f, "numpy", [rng.normal(size=8)], [rng.normal(size=8)]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_carry_that_changes_its_type_once(reverse, rng):
    def f(xs):
        return tn.grad(lambda xs: tn.scan(lambda s, x: (s + x, s * x), 0, xs, reverse=reverse)[1].sum())(xs)

    assert "scan" in kinds(assert_agrees(f, "numpy", [rng.normal(size=(8, 2))], [rng.normal(size=(8, 2))]))


def test_running_statistics_and_number_arguments(backend, rng):
    def trained(compile):
        norm = nn.BatchNorm1d(3)
        f = compile(lambda xs, dt: tn.scan(lambda h, x: (h + dt / 2 * norm(x + h), None), xs[0], xs)[0])
        return [f(xs, dt).numpy() for dt in (0.1, 0.2, 0.3)], norm.running_mean.numpy()

    xs = rng.normal(size=(7, 4, 3)).astype(np.float32)
    for got, wanted in zip(trained(tn.jit(backend=backend)), trained(lambda f: f)):
        assert_allclose(got, wanted, atol=1e-5)


def test_a_composite_that_closes_over_an_argument(rng):
    def f(xs, scale):
        scaled = tn.composite(lambda x: x * scale)
        return tn.scan(lambda h, x: (scaled(h + x), None), xs[0], xs)[0]

    compiled = tn.jit(f, backend="numpy")
    for xs, scale in ((rng.normal(size=(6, 2)), rng.normal(size=2)) for _ in range(4)):
        assert_allclose(compiled(xs, scale).numpy(), f(xs, scale).numpy())


def test_an_index_out_of_range_at_a_late_step(backend):
    table = Value(np.ones((4, 2)))
    f = tn.jit(
        lambda ids: tn.scan(lambda h, i: (h + tn.gather(table, i), None), np.zeros(2), ids)[0], backend
    )
    assert f(np.arange(8) % 4).tolist() == [8, 8]
    with pytest.raises(IndexError, match=r"test_scans.py.*index 4 is outside"):
        f(np.arange(8))


def test_a_changed_number_in_the_body_is_noticed():
    settings = {"rate": 1.0}
    f = tn.jit(lambda x: tn.scan(lambda h, _: (h + settings["rate"], None), x, length=6)[0], "numpy")
    assert f(np.zeros(1)).item() == 6
    settings["rate"] = 2.0
    assert f(np.zeros(1)).item() == 12


def solve(w, h, xs):
    return tn.scan(lambda h, x: (h + tn.tanh(h @ w) * x, h.sum()), h, xs)[1].sum()


AROUND = {
    "vmap": tn.vmap(solve, (None, 0, None)),
    "vmap of grad": tn.vmap(tn.grad(solve), (None, 0, None)),
    "grad of vmap": tn.grad(lambda *xs: tn.vmap(solve, (None, 0, 1))(*xs).sum()),
    "hessian": tn.hessian(solve, 1),
}


@pytest.mark.parametrize("f", AROUND.values(), ids=AROUND)
def test_a_scan_stays_a_loop_under_vmap(f, rng):
    draws = ([rng.normal(size=shape) for shape in [(3, 3), (3, 3), (20, 3)]] for _ in range(2))
    assert 0 < kinds(assert_agrees(f, "numpy", *draws)).count("scan") <= 4


def test_each_example_draws_its_own_numbers_at_each_step():
    f = tn.vmap(lambda x: tn.scan(lambda h, _: (h, h + tn.rand()), x, length=8)[1])
    assert len(np.unique(assert_agrees(f, "numpy", [np.zeros(3)])(np.zeros(3)).numpy())) == 24


@pytest.mark.parametrize("wrap", [tn.remat, lambda f: lambda *xs: tn.jvp(f, xs, xs)[1]], ids=["remat", "jvp"])
def test_the_transforms_that_unroll(wrap, rng):
    assert_agrees(tn.grad(wrap(solve)), "numpy", [rng.normal(size=shape) for shape in [(3, 3), (3,), (6, 3)]])


def test_a_remat_with_dropout_in_the_body(backend):
    def loss(w, xs):
        cell = tn.remat(lambda h, x: nn.functional.dropout(w * x, 0.5) + h)
        return tn.scan(lambda h, x: (cell(h, x), None), np.zeros(4), xs)[0].sum()

    assert "scan" in kinds(assert_agrees(tn.grad(loss), backend, [np.ones(4), np.ones((8, 4))]))


def test_a_carry_that_the_loss_does_not_use_spreads_no_nan():
    def loss(w):
        def step(carry, _):
            return (tn.tanh(carry[0] * w + 1), carry[1] + tn.sqrt((carry[0] * w) ** 2)), None

        return tn.scan(step, (0.0, 0.0), length=6)[0][0]

    assert "scan" in kinds(assert_agrees(tn.grad(loss), "numpy", [np.array(1.0)]))


def test_a_parameter_that_the_loss_does_not_use_gets_no_gradient():
    w, unused = nn.Parameter([1.0]), nn.Parameter([1.0])

    @tn.jit(backend="numpy")
    def step(xs):
        tn.scan(lambda h, x: (tn.tanh(h * w + x), h * unused), np.zeros(1), xs)[0].sum().backward()

    step(np.ones((6, 1)))
    assert w.grad is not None and unused.grad is None
