"""Exported C gives what eager gives, on other inputs than the example, and builds without a warning."""

import itertools

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import tangled_graph, with_gradients
from tests.export.c_programs import SANITIZED, Built, refused_op
from tests.nn import layer_table
from tests.op_table import CASES
from tinygrad_nu import nn

slow, sanitizer = pytest.mark.slow, pytest.mark.sanitizer
GCC, CLANG, CHECKED = ("gcc", "-O2"), ("clang", "-O2"), ("gcc", *SANITIZED)
# The manual lists these.
REFUSED = {
    *("solve", "solve_triangular", "cholesky", "inv", "pinv", "det", "slogdet", "eigh", "svd"),
    *("erfinv", "polygamma", "uniform"),
    *("cofactors", "check_unique"),  # in the rules of det, eigh and svd
}


def joined(rows):
    """Rows of (name, function, example, other inputs) as one function, which takes one build."""

    def function(*values):
        values = iter(values)
        results = {name: f(*[next(values) for _ in example]) for name, f, example, _ in rows}
        return {f"{name}: {key}": y for name, result in results.items() for key, y in result.items()}

    return function, *([x for row in rows for x in row[n]] for n in (2, 3))


def op_rows(cases, dtype, folder):
    """Each row with its gradients; or alone, if only a rule has an op that is refused."""
    for n, case in enumerate(cases):
        draws = (case.arguments(np.random.default_rng([n, k]), dtype, (2, 3, 17)) for k in itertools.count())
        example = next(draws)
        other = next(xs for xs in draws if [x.shape for x in xs] == [x.shape for x in example])

        def forward(*values, case=case):
            return {"value": case.function(*values)}

        for f in (with_gradients(forward), forward):
            if not (op := refused_op(f, example, folder)):
                yield case.name, f, example, other
                break
            assert op in REFUSED, case.name


@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize(
    ("dtype", "compiler"),
    [
        pytest.param(np.float32, GCC, marks=slow, id="gcc"),
        pytest.param(np.float64, CLANG, marks=slow, id="clang"),
        pytest.param(np.float32, CHECKED, marks=sanitizer, id="sanitized"),
    ],
)
def test_every_op(tmp_path, part, dtype, compiler):
    rows = list(op_rows(CASES[part::4], dtype, tmp_path))
    assert len(rows) > 0.8 * len(CASES) / 4
    function, example, other = joined(rows)
    Built(tmp_path, function, example, compiler).agrees_on(*other)


@pytest.mark.parametrize(
    "compiler",
    [pytest.param(CLANG, marks=slow, id="clang"), pytest.param(CHECKED, marks=sanitizer, id="gcc")],
)
def test_every_layer(tmp_path, compiler):
    def row(n, case):
        layer = case.build(np.float32).eval()

        def forward(*values):
            return dict(enumerate(layer_table.outputs(layer(*values))))

        return f"{n} {case.name}", forward, case.inputs(np.float32), case.inputs(np.float32, seed=1)

    function, example, other = joined([row(*pair) for pair in enumerate(layer_table.CASES)])
    Built(tmp_path, function, example, compiler).agrees_on(*other)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 9))])
def test_random_graphs(tmp_path, rng, seed):
    function, example = tangled_graph(seed, [np.float32, np.float64][seed % 2])
    other = [rng.normal(size=x.shape).astype(x.dtype) for x in example]
    Built(tmp_path, function, example, [("gcc", "-O0"), GCC, CLANG, CHECKED][seed % 4]).agrees_on(*other)


builds = pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(("gcc", "-O0"), id="quick"),
        pytest.param(("gcc", "-O3"), marks=slow, id="gcc"),
        pytest.param(CLANG, marks=slow, id="clang"),
        pytest.param(CHECKED, marks=sanitizer, id="sanitized"),
    ],
)


@builds
def test_convolutions_whose_tiles_overhang_and_their_saliency(tmp_path, rng, compiler):
    net = nn.Sequential(
        *(nn.Conv2d(3, 20, 3, padding=1), nn.Tanh(), nn.Conv2d(20, 20, 3, groups=20, stride=2)),
        *(nn.ConvTranspose2d(20, 17, 3, stride=2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(17 * 12, 35)),
    )
    example, other = rng.normal(size=(2, 2, 3, 7, 10)).astype(np.float32)
    Built(tmp_path, lambda x: (net(x), tn.grad(lambda x: net(x).max())(x)), [example], compiler).agrees_on(
        other
    )


@builds
def test_a_scan_is_a_loop(tmp_path, rng, compiler):
    lstm = nn.LSTM(3, 5, bidirectional=True, batch_first=True)

    def function(x):
        def step(carry, row):
            total, flag = carry
            return (total * 0.5 + row.cumsum(0), flag != (row.sum() > 0)), (total, flag)

        last, rows = tn.scan(step, (tn.zeros_like(x[0, 0]), x.sum() > 0), x[0])
        return lstm(x), tn.grad(lambda x: lstm(x)[0].sum())(x), last, rows

    lengths = []
    for length in (200, 40):
        example, other = rng.normal(size=(2, 2, length, 3)).astype(np.float32)
        tn.export(function, tmp_path / "net.c", example)
        lengths.append((tmp_path / "net.c").read_text().count(";"))
    assert lengths[0] < 1.2 * lengths[1]
    Built(tmp_path, function, [example], compiler).agrees_on(other)


def test_scans_that_nest_swap_their_carry_or_are_constant(tmp_path, rng):
    weights = tn.Value(rng.normal(size=(4, 3)))

    def function(x):
        nested = tn.scan(lambda c, row: tn.scan(lambda k, entry: (k / 2 + entry, k), c, row), x[0, 0], x)
        swapped = tn.scan(lambda c, row: ((c[1], c[0] + row), c[0]), (x[0], x[1]), x)
        return nested, swapped, tn.scan(lambda c, row: (c + row, c), weights[0], weights)[1] + x

    example, other = rng.normal(size=(2, 4, 3))
    Built(tmp_path, function, [example]).agrees_on(other)


@builds
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_integers_wrap_and_special_numbers_keep_their_meaning(tmp_path, compiler):
    def function(small, large, x):
        results = [
            small * small,
            -small,
            small < 0,
            abs(small),
            tn.sign(small),
            large.argmax(),
            (x > 0).cumsum(),
        ]
        results += [large + large, large * large, -large, abs(large), large.sum(), large == large, x.cumsum()]
        results += [op(y[:, None], y) for op in (tn.floor_divide, tn.remainder) for y in (small, large, x)]
        results += [op(x) for op in (tn.exp, tn.log, tn.log1p, tn.tanh, tn.argsort, tn.argmax, tn.softplus)]
        results += [tn.topk(x, 4).indices, tn.argsort(small), x + np.float32([np.inf, np.nan] * 5)]
        return dict(enumerate(results))

    small, large = np.uint8([200, 3, 0, 255, 3]), np.array([-(2**63), 2**63 - 1, -7, 5, 0, -1])
    x = np.float32([0.0, -0.0, 7.5, -2, np.inf, -np.inf, np.nan, 7.5, np.nan, 0.1])
    built = Built(tmp_path, function, [np.ones_like(y) for y in (small, large, x)], compiler)
    expected = function(*map(tn.Value, (small, large, x)))
    for name, got in enumerate(built(small, large, x)[1]):
        compare = np.testing.assert_array_equal if got.dtype.kind != "f" else np.testing.assert_allclose
        compare(
            got, expected[name].numpy(), **{"rtol": 2e-6} if got.dtype.kind == "f" else {}, err_msg=str(name)
        )


@builds
def test_a_bad_index_returns_an_error_code(tmp_path, compiler):
    table = nn.Embedding(5, 3)

    def function(ids, place, later):
        rows = tn.scan(lambda carry, i: (carry + table(i), carry), table.weight[0], later)[0]
        return table(ids).at[place].set(1.0), rows

    good = [np.array([0, 4]), np.array(-2), np.array([1, 2, 3])]
    built = Built(tmp_path, function, good, compiler)
    built.agrees_on(*good)
    for n, bad in [(0, [0, 5]), (0, [-1, 0]), (0, [2**62, 0]), (1, 2), (1, -(2**63)), (2, [1, 9, 3])]:
        assert built(*good[:n], np.array(bad), *good[n + 1 :])[0] == 1
