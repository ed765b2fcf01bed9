"""Products with looked-up rows are done on the table instead, and give what eager gives."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_agrees, with_gradients
from tinygrad_nu import nn
from tinygrad_nu.compiler.loops.lookups import multiply_tables
from tinygrad_nu.ir.passes import simplify

USES = {
    "one product": lambda x, w: x @ w,
    "two products": lambda x, w: tn.tanh(x @ w) * (x @ w[:, ::-1]),
    "time first": lambda x, w: x.swapaxes(0, -2) @ w,
    "flattened": lambda x, w: x.reshape(-1, 32) @ w,
}
OTHERS = {  # these keep some of their large products
    "a residual": lambda x, w: x @ w + x[..., :7],
    "pairs of rows": lambda x, w: x.reshape(-1, 64) @ tn.concatenate([w, w]),
    "a Gram matrix": lambda x, w: x.reshape(-1, 32).mT @ x.reshape(-1, 32) @ w,
    "many products": lambda x, w: sum(x @ (w * n) for n in range(20)),
    "along the rows": lambda x, w: x.swapaxes(-1, -2) @ w[:8],
    "a wider weight": lambda x, w: x @ w.astype(np.float64),
}


def embedded(use):
    return with_gradients(lambda table, ids, w: {"y": use(tn.gather(table, ids), w)})


def operands(rng, dtype=np.float32, shape=(5, 8)):
    """Id 0 never occurs."""
    table, w = (0.2 * rng.normal(size=size).astype(dtype) for size in [(6, 32), (32, 7)])
    return [table, rng.integers(1, 6, shape), w]


def longest_axis_of_a_product(function, arrays):
    compiled = tn.jit(function, "numpy")
    compiled(*arrays)
    steps = simplify(multiply_tables(compiled.program(), 2)).steps
    return max(max(x.shape[-1], np.prod(x.shape[:-1])) for s in steps if s.kind == "matmul" for x in s.inputs)


@pytest.mark.parametrize("name", USES)
def test_no_product_has_a_row_for_each_token(name, rng):
    assert longest_axis_of_a_product(embedded(USES[name]), operands(rng)) == 32


def test_the_pass_traces_its_sums_without_computing_them(rng):
    compiled = tn.jit(embedded(USES["one product"]), "numpy")
    table, ids, w = operands(rng, shape=(100, 1000))
    compiled.prepare(table, ids, np.tile(w, 10))  # a row for each token takes 28 MB, and `gather` makes one
    tracemalloc.start()
    try:
        multiply_tables(compiled.program(), 2)
        assert tracemalloc.get_traced_memory()[1] < 2 * 28e6
    finally:
        tracemalloc.stop()


def test_a_table_with_few_repeats_is_left_alone(rng):
    table, ids, w = operands(rng)
    assert longest_axis_of_a_product(embedded(USES["one product"]), [np.tile(table, (2, 1)), ids, w]) == 40


@pytest.mark.parametrize(("dtype", "shape"), [(np.float32, (5, 8)), (np.float64, (3, 3, 8))])
@pytest.mark.parametrize("uses", [USES, OTHERS], ids=["rewritten", "others"])
def test_agreement(c, uses, dtype, shape, rng):
    def function(table, ids, w):
        return {name: use(tn.gather(table, ids), w) for name, use in uses.items()}

    assert_agrees(with_gradients(function), operands(rng, dtype, shape), c)


@pytest.mark.parametrize("broken", [0, 2])
def test_nan_stays_away_from_an_id_that_does_not_occur(c, broken, rng):
    arrays = operands(rng, shape=(5, 7))
    arrays[broken][0, 0] = np.nan
    assert_agrees(embedded(USES["one product"]), arrays, c)


@pytest.mark.parametrize("wrong", [-1, 6])
def test_ids_are_still_checked(c, wrong, rng):
    table, ids, w = operands(rng)
    for function in (
        lambda table, ids, w: tn.gather(table, ids) @ w,
        lambda table, ids, w: tn.scatter_add(
            tn.ones_like(ids[..., None], dtype=w.dtype) @ w.T[:1], ids, size=6
        ),
    ):
        compiled = tn.jit(function, c)
        compiled(table, ids, w)
        with pytest.raises(IndexError):
            compiled(table, np.where(ids == 3, wrong, ids), w)


def test_a_character_gru(c, rng):
    table, gru = nn.Embedding(5, 32), nn.GRU(32, 8, batch_first=True, bidirectional=True)

    def gradients(ids):
        parameters = dict(table.named_parameters()) | dict(gru.named_parameters())
        return dict(
            zip(parameters, tn.gradients(tn.sin(gru(table(ids))[0]).sum(), list(parameters.values())))
        )

    assert_agrees(gradients, [rng.integers(0, 5, (4, 9))], c)
