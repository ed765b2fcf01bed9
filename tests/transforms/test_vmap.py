"""`vmap` against a loop over the examples."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.op_table import CASES
from tinygrad_nu import Value, nn
from tinygrad_nu.support.modes import Observer, observing


def in_a_loop(f, arguments, axes, size):
    return tn.stack(
        [f(*(x if axis is None else x[n] for x, axis in zip(arguments, axes))) for n in range(size)]
    )


def assert_like_a_loop(f, arrays, axes, size, rng):
    values = [Value(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    got, wanted = tn.vmap(f, axes)(*values), in_a_loop(f, values, axes, size)
    assert_allclose(got.numpy(), wanted.numpy(), atol=1e-10, strict=True)
    assert got.requires_grad == wanted.requires_grad
    if wanted.requires_grad:
        upstream, floats = rng.standard_normal(got.shape), [x for x in values if x.requires_grad]
        for a, b in zip(*(tn.gradients(out, floats, upstream) for out in (got, wanted))):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-9, strict=True)


def batches(case, rng, size):
    """Each choice of mapped arguments, with examples whose shapes are those of one draw."""
    first, examples = case.arguments(rng, sizes=(2, 3)), []
    while len(examples) < size:
        drawn = case.arguments(rng, sizes=(2, 3))
        if [x.shape for x in drawn] == [x.shape for x in first]:
            examples.append(drawn)
    for axes in list(itertools.product((0, None), repeat=len(first)))[:-1][:: 1 + len(first) // 4 * 4]:
        stacked = [np.stack(column) for column in zip(*examples)]
        yield [x if axis is None else many for x, many, axis in zip(first, stacked, axes)], axes


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_op_and_its_rules(case, rng):
    def gradient(*values):
        floats = [n for n, x in enumerate(values) if x.dtype.kind == "f"]
        gradients = tn.grad(lambda *xs: tn.sin(case.function(*xs) * 1.0).sum(), floats)(*values)
        return tn.concatenate(gradients, axis=None)

    for arrays, axes in batches(case, rng, 4):
        assert_like_a_loop(case.function, arrays, axes, 4, rng)
        if any(x.dtype.kind == "f" for x in arrays):
            assert_like_a_loop(gradient, arrays, axes, 4, rng)


def test_generated_subscripts(rng):
    def subscript():
        kinds = rng.choice(["all", "some", "int", "new", "ids", "ids", "grid"], rng.integers(1, 5)).tolist()
        kinds.insert(rng.integers(len(kinds) + 1), rng.choice(["...", "new", "all"]))
        return kinds

    def key(kinds, ids, grid):
        parts = {"all": slice(None), "some": slice(1, None), "int": -1, "new": None, "...": ...}
        return tuple((parts | {"ids": ids, "grid": grid})[kind] for kind in kinds)

    for _ in range(60):
        kinds, axes = subscript(), (*rng.choice([0, None], 3), 0)[:: rng.choice([1, -1])]
        arrays = [
            rng.normal(size=(2, 3, 4, 3, 4, 3)),
            rng.integers(-3, 3, (2, 5)),
            rng.integers(3, size=(2, 2, 1)),
        ]
        arrays = [x[0] if axis is None else x for x, axis in zip([*arrays, rng.normal(size=2)], axes)]

        def f(x, ids, grid, u, kinds=kinds):
            k = key(kinds, ids, grid)
            return tn.concatenate([x[k], x.at[k].add(x[k] ** 2), x.at[k].set(u)], axis=None)

        assert_like_a_loop(f, [np.asarray(x) for x in arrays], axes, 2, rng)


def test_the_number_of_ops_does_not_grow_with_the_batch():
    model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(6, 3))

    def loss(weights, x, y):
        return nn.functional.cross_entropy(nn.functional_call(model, weights, (x[None],)), y[None])

    def run(size):
        class Count(Observer):
            ops = 0

            def on_op(self, *_):
                self.ops += 1

        x, y = np.random.default_rng(0).normal(size=(size, 1, 8)), np.arange(size) % 3
        weights = {name: w.detach() for name, w in model.named_parameters()}
        with observing(count := Count()):
            each = tn.vmap(tn.grad(loss), (None, 0, 0))(weights, x, y)
        for name, gradient in tn.grad(loss)(weights, x[-1], y[-1]).items():
            assert_allclose(each[name][-1].numpy(), gradient.numpy(), atol=1e-6)
        return count.ops

    assert run(2) == run(50)


def test_axes_nest_as_the_arguments_do(rng):
    x, w, b = rng.normal(size=(3, 5)), rng.normal(size=(2, 3)), rng.normal(size=(5, 2))
    f = tn.vmap(
        lambda p, x, *, c: {"y": p["w"] @ x + p["b"] + c, "more": (p["w"], None)},
        in_axes=({"b": 0, "w": None}, -1),
        out_axes={"y": 1, "more": 0},
    )
    out = f({"w": Value(w), "b": b}, x, c=np.arange(5))
    assert_allclose(out["y"].numpy(), w @ x + b.T + np.arange(5))
    assert_allclose(out["more"][0].numpy(), [w] * 5)
    assert out["more"][1] is None


def test_nested_maps_and_closures(rng):
    a, b = rng.normal(size=(4, 3)), rng.normal(size=(5, 3))
    distances = tn.vmap(lambda p: tn.vmap(lambda q: ((p - q) ** 2).sum())(b))(a)
    assert_allclose(distances.numpy(), ((a[:, None] - b) ** 2).sum(-1))


def test_an_empty_batch():
    assert tn.vmap(lambda x: x @ np.ones((3, 2)))(np.ones((0, 3))).shape == (0, 2)


def test_each_example_draws_its_own_random_numbers():
    def noise():
        tn.seed(0)
        return tn.vmap(tn.vmap(lambda x: x + tn.rand(50)))(np.zeros((2, 3))).numpy().reshape(6, 50)

    assert len({row.tobytes() for row in noise()}) == 6
    assert_allclose(noise(), noise())


def test_what_is_not_recorded_inside_is_not_recorded_outside():
    def f(x):
        with tn.no_grad():
            frozen = x * 3
        return x * frozen + x.detach() + Value(x)

    assert tn.grad(lambda x: tn.vmap(f)(x).sum())([1.0, 2.0]).tolist() == [3, 6]


def test_a_leaf_made_and_trained_inside():
    def fit(target):
        w = Value(0.0, requires_grad=True)
        for _ in range(2):
            w.grad = None
            ((w - target) ** 2).backward()
            w.data = w.data - 0.25 * w.grad
        return w.detach()

    assert tn.vmap(fit)([4.0, 8.0]).tolist() == [3, 6]


def test_ops_of_the_user(rng):
    @tn.op
    def first_doubled(x):
        return 2 * x[0]

    first_doubled.rule("x")(lambda g, out, x: tn.zeros_like(x).at[0].set(2 * g))

    @tn.composite
    def quantize(x, step):
        return tn.floor(x / step) * step

    quantize.rule("x")(lambda g, out, x, step: g)  # straight through

    @tn.composite
    def first_squared(x):
        return x[0] ** 2

    def f(x, step):
        return first_doubled(x) + quantize(x, step).sum() + first_squared(x)

    for axes in [(0, None), (None, 0), (0, 0)]:
        arrays = [
            x[0] if a is None else x for x, a in zip([rng.normal(size=(3, 4)), rng.random((3, 1))], axes)
        ]
        assert_like_a_loop(f, arrays, axes, 3, rng)


W = Value(1.0, requires_grad=True)
REFUSED = {
    "if": (lambda x: x if x.sum() > 0 else -x, "tn.where"),
    "numpy": (lambda x: x.numpy(), "reads a Value's numbers"),
    "np.array": (lambda x: np.array([x[0], x[0]]), "tn.stack"),
    "ndarray index": (lambda x: np.ones(9)[x.argmax()], r"tn.Value\(table\)"),
    "mask": (lambda x: x[x > 0], r"x\[mask\]"),
    "backward": (lambda x: (W * x).sum().backward(), "Use tn.grad"),
    "running statistics": (lambda x: NORM(x[:, None]), "BatchNorm"),
}
NORM = nn.BatchNorm1d(1)


@pytest.mark.parametrize(("f", "message"), REFUSED.values(), ids=REFUSED)
def test_what_only_a_loop_could_do_is_refused(f, message):
    with pytest.raises(RuntimeError, match=f"test_vmap.py.*{message}"):
        tn.vmap(f)(np.ones((2, 3)))


def test_an_example_that_is_kept_cannot_pass_for_the_batch():
    kept = []
    tn.vmap(lambda x: kept.append(x * 2))(np.ones(3))
    with pytest.raises(RuntimeError, match=r"one example inside tn\.vmap"):
        kept[0] + 1


@pytest.mark.parametrize(
    ("axes", "arguments", "message"),
    [
        (0, (np.ones(2), np.ones(3)), "argument 0 has 2, argument 1 has 3"),
        (0, ([np.ones(4), np.ones(4), np.ones(2)], np.ones(3)), "0 has 4 and 2, argument 1 has 3.*None"),
        (None, (np.ones(2), np.ones(2)), "no argument is mapped"),
        (0, (np.ones(2), 1.0), "Write None there"),
        ((0,), (np.ones(2), np.ones(2)), "1 entries, for 2"),
    ],
)
def test_wrong_axes(axes, arguments, message):
    with pytest.raises(ValueError, match=message):
        tn.vmap(tn.add, axes)(*arguments)


def test_on_the_gpu(cuda, rng):
    x, ids = rng.normal(size=(3, 4)), np.array([[0, 1], [3, 3], [2, 0]])
    out = tn.vmap(tn.grad(lambda x, ids: (x[ids] * tn.gather(x, ids)).sum()))(Value(x).to(cuda), ids)
    assert out.device == cuda
    assert_allclose(out.numpy(), [2 * row * np.bincount(some, minlength=4) for row, some in zip(x, ids)])


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize("f", [lambda x: x * np.random.rand(), tn.grad(lambda x: x * GENERATOR.normal())])
def test_numpys_random_numbers_are_pointed_out(f):
    with pytest.warns(RuntimeWarning, match="all examples get the same numbers"):
        tn.vmap(f)(np.ones(3))


def test_an_example_cannot_go_to_another_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="in another thread"):
        tn.vmap(lambda x: pool.submit(lambda: x * 2).result())(np.arange(3.0))


def test_a_mapped_scalar_does_not_widen_float32():
    assert tn.vmap(lambda s: s * np.ones(2, np.float32))(np.ones(3)).dtype == np.float32
