"""Every op and layer, with its gradient, agrees in ONNX Runtime on other inputs than the examples."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests import op_table
from tests.compiler.graphs import tangled_graph, with_gradients
from tests.export.runtime import assert_exports
from tests.nn import layer_table
from tinygrad_nu.exporting import ExportError

slow = pytest.mark.slow

# These are the lists in docs/export.md.
NO_OPERATOR = {
    "uniform", "cholesky", "cofactors", "eigh", "inv", "pinv", "slogdet", "solve", "solve_triangular", "svd",
    "gamma", "gammaln", "digamma", "polygamma", "erfinv", "check_unique",
}  # fmt: skip
ONLY_FLOAT32 = {
    "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "erf", "det",
}  # fmt: skip


def some_quick(cases, step):
    return [pytest.param(case, marks=[slow] if n % step else []) for n, case in enumerate(cases)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def agrees_or_is_listed(f, path, examples, others):
    try:
        assert_exports(f, path, examples, others)
    except ExportError as error:
        listed = NO_OPERATOR | (ONLY_FLOAT32 if "only in float32" in str(error) else set())
        assert any(f": {name} cannot be exported" in str(error) for name in listed), error
        assert not path.exists()


def drawn_twice(case, dtype, sizes):
    """The same shapes, with other numbers."""
    examples = case.arguments(np.random.default_rng(0), dtype, sizes)
    for seed in range(1, 1000):
        others = case.arguments(np.random.default_rng(seed), dtype, sizes)
        if [x.shape for x in others] == [x.shape for x in examples]:
            return examples, others
    raise AssertionError(case)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        (np.float32, (2, 3)),
        pytest.param(np.float64, (3, 4), marks=slow),
        pytest.param(np.float32, (1,), marks=slow),
        pytest.param(np.float32, (0,), marks=slow),
    ],
)
@pytest.mark.parametrize("case", some_quick(op_table.CASES, 12), ids=repr)
def test_every_op(path, case, dtype, sizes):
    examples, others = drawn_twice(case, dtype, sizes)
    f = with_gradients(lambda *values: {"y": case.function(*values)})
    try:
        f(*map(tn.Value, others))
    except (ValueError, IndexError):
        assert max(sizes) < 2
        pytest.skip("the op needs longer axes")
    agrees_or_is_listed(lambda *values: case.function(*values), path, examples, others)
    path.unlink(missing_ok=True)
    agrees_or_is_listed(f, path, examples, others)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=slow)])
@pytest.mark.parametrize(
    "case",
    [
        *some_quick(layer_table.CASES, 6),
        *(pytest.param(case, marks=slow) for case in layer_table.generated(0)),
    ],
    ids=lambda case: case.name,
)
def test_every_layer(path, case, dtype):
    assert_exports(case.build(dtype).eval(), path, case.inputs(dtype, 0), case.inputs(dtype, 1))


@slow
@pytest.mark.parametrize("case", layer_table.CASES, ids=lambda case: case.name)
def test_the_gradient_of_every_layer(path, case):
    layer = case.build(np.float32).eval()
    f = with_gradients(lambda *values: dict(enumerate(layer_table.outputs(layer(*values)))))
    assert_exports(f, path, case.inputs(np.float32, 0), case.inputs(np.float32, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", some_quick(range(12), 12))
def test_random_graphs(path, rng, seed, dtype):
    f, examples = tangled_graph(seed, dtype)
    assert_exports(f, path, examples, [rng.normal(size=x.shape).astype(dtype) for x in examples])
