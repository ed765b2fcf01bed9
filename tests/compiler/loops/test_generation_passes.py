"""The passes that a one-token step needs: updating part of some state, and reading a matrix in bands."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.ir.test_passes import traced
from tinygrad_nu import models
from tinygrad_nu.compiler.c.elementwise import functions
from tinygrad_nu.compiler.c.runner import plan
from tinygrad_nu.compiler.loops.fusion import compute_in_place
from tinygrad_nu.compiler.loops.lowering import lower
from tinygrad_nu.compiler.loops.matrix_vector import read_in_bands
from tinygrad_nu.compiler.loops.partial_updates import checks_first, remove_self_copies
from tinygrad_nu.compiler.loops.schedule import schedule


def lowered(step, x):
    """For a step that takes x and updates the state that it reads first."""
    compiled = tn.jit(step, "numpy")
    compiled.prepare(x)
    return lower(compiled.program(), 1, 1, {1: 1}, functions())


def copies_of(work, shape):
    return sum(item.shape == shape and item.stores[0].combine is None for item in work)


@pytest.mark.parametrize(("reads_old", "copies"), [(False, 0), (True, 2)])
def test_a_row_is_written_in_place_unless_the_old_numbers_are_read_later(reads_old, copies):
    table = tn.Value(np.zeros((9, 4)))

    def step(i):
        new = table.at[i].set(1.0)
        y = (table if reads_old else new)[i + 1].sum()  # its index is checked after the write
        table.data = new
        return y

    before = lowered(step, np.array([2]))
    assert copies_of(before.work, (9, 4)) == 2
    assert copies_of(remove_self_copies(compute_in_place(checks_first(before))), (9, 4)) == copies


@pytest.mark.parametrize("late", ["index", "call"])
def test_a_late_error_leaves_partly_updated_state_alone(backend, late):
    table = tn.Value(np.zeros((4, 2)))

    @tn.op(differentiable=False)
    def small(x):
        if x.sum() > 5:
            raise IndexError("too large")
        return x

    @tn.jit(backend=backend)
    def step(i):
        table.data = table.at[i].add(1.0)
        return table[i + 2] if late == "index" else small(table)

    step(np.array([0])), step(np.array([1]))
    with pytest.raises(IndexError):
        step(np.array([2]))
    assert table.numpy()[:, 0].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((22, 40), (40,), [(5, 4), (2, 1)]),
        ((8, 40), (40,), [(2, 4)]),
        ((8, 40), (40, 2), [(8, 1)]),
        ((3, 40), (40,), [(3, 1)]),
    ],
)
def test_the_rows_and_stores_of_a_product_in_bands(a, b, expected):
    program = traced(tn.matmul, a, b).program
    (phase,) = read_in_bands(schedule(lower(program, 2, 1, {}, functions()), 1))
    assert [(loop.shape[0], len(loop.stores)) for loop in phase.chunks[0][:-1]] == expected


def test_each_thread_reads_whole_rows_of_the_matrix():
    step = tn.jit(lambda x, w: x @ w.T, "numpy")
    step.prepare(np.ones((1, 400), np.float32), np.ones((800, 400), np.float32))
    _, (phase,) = plan(step._latest().trace, 2)
    assert [chunk[0].shape[-2:] for chunk in phase.chunks] == [(100, 400)] * 2  # four bands each


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_matrix_vector_products_agree_with_numpy(c, dtype, rng):
    def products(w, x, keys, queries):
        return w @ x, x @ w.T, w[::-2] @ x, queries @ keys.mT, (keys @ queries.mT).sum(0), x[:37] @ w

    arrays = [
        rng.normal(0, 3, shape).astype(dtype) for shape in [(37, 45), 45, (4, 1, 18, 32), (4, 2, 1, 32)]
    ]
    for found, expected in zip(tn.jit(products, c)(*arrays), products(*arrays)):
        assert_allclose(found.numpy(), expected, atol=1e-3)


def test_a_one_token_step_copies_no_cache_or_weight_and_shares_its_products():
    model = models.MiniTransformer(11, 50, 128, 4, 256, backend="numpy")
    model.generate([1], 1)
    _, phases = plan(model._idle_steps[0].token._latest().trace, 2)
    first, second = ([loop for phase in phases for loop in phase.chunks[n]] for n in range(2))
    assert max(math.prod(loop.shape) for loop in first + second if "matmul" not in loop.label) <= 256
    banded = [loop.label for loop in second if loop.label.startswith("matmul") and len(loop.stores) == 4]
    weights = [label for label in banded if "at attention (" not in label]  # narrow vectors share scores too
    assert len(weights) == 2 * 6  # the matrices of each block
