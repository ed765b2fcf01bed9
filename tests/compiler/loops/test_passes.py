"""Each pass alone, on a function small enough to work out by hand. None of this needs a C compiler."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.ir.test_passes import traced
from tinygrad_nu.compiler.c.elementwise import functions
from tinygrad_nu.compiler.c.runner import plan
from tinygrad_nu.compiler.loops import memory_plan
from tinygrad_nu.compiler.loops.bounds import known_bounds
from tinygrad_nu.compiler.loops.fusion import merge_loops, remove_dead_stores
from tinygrad_nu.compiler.loops.lowering import lower
from tinygrad_nu.compiler.loops.nests import Call
from tinygrad_nu.compiler.loops.searching import definition_for_loops
from tinygrad_nu.compiler.loops.views import Buffer
from tinygrad_nu.ir.expansion import expand


def loops(function, *shapes):
    """The work before the copy of the one result."""
    program = traced(function, *shapes).program
    return lower(program, len(shapes), 1, {}, functions()).work[:-1]


def test_elementwise_work_and_a_reduction_are_one_loop():
    (loop,) = loops(lambda x, y: (tn.exp(x) * y + 1).sum(axis=1), (4, 5), 5)
    assert {x.view.strides for x in loop.reads} == {(5, 1), (0, 1)}
    assert (loop.shape, loop.writes[0].view.strides) == ((4, 5), (1, 0))


def test_views_copy_nothing():
    (loop,) = loops(lambda x: tn.exp(tn.flip(x.reshape(2, 3, 4).mT, axis=0)[:, 1:]), 24)
    assert loop.reads[0].view[1:] == ((2, 3, 3), (-12, 1, 4), 13)


@pytest.mark.parametrize("seed", range(3))
def test_a_view_reshapes_exactly_when_numpy_can_without_copying(seed):
    rng = np.random.default_rng(seed)
    numbers = np.arange(2 * 3 * 4 * 6)
    for _ in range(100):
        order, step = rng.permutation(4) if rng.random() < 0.5 else None, rng.choice([1, 2, -1])
        array = numbers.reshape(2, 3, 4, 6).transpose(order)[..., ::step]
        view = Buffer((2, 3, 4, 6), numbers.dtype).whole().moved(lambda a: a.transpose(order)[..., ::step])  # noqa: B023
        first = rng.choice([n for n in range(1, 25) if array.size % n == 0])
        expected = array.reshape(first, 1, -1)
        got = view.reshaped(expected.shape)
        assert (got is not None) == np.shares_memory(expected, numbers)
        if got:
            places = got.offset + np.tensordot(got.strides, np.indices(got.shape), 1)
            np.testing.assert_array_equal(places, expected)


def test_loops_merge_and_what_passes_between_them_stays_in_registers():
    def function(x):
        y = tn.exp(x)
        return y.sum(axis=0) + y.max(axis=0)

    before = lower(traced(function, (4, 5)).program, 1, 1, {}, functions()).work
    merged = remove_dead_stores(merge_loops(before))[0]
    assert [len(loop.stores) for loop in before[:3]] == [1, 1, 1]
    assert [(store.combine, store.kept) for store in merged.stores] == [
        (None, False),
        ("add", True),
        ("maximum", True),
    ]


def test_a_loop_does_not_merge_with_the_reduction_that_it_waits_for():
    assert len(merge_loops(loops(lambda x: x - x.sum(axis=1, keepdims=True), (4, 5)))) == 2


def test_an_update_is_computed_in_place():
    w = tn.Value(np.ones(3, np.float32))
    (loop,) = plan(traced(lambda g: setattr(w, "data", w - g), 3), 1)[0].work
    assert loop.writes[0].view.buffer.home is loop.reads[0].view.buffer


@pytest.mark.parametrize(
    "use, overwrites",
    [
        (tn.relu, True),
        (lambda y: y + y.T, False),
        (lambda y: y - y[0], False),
        (lambda y: tn.exp(y) @ y, False),
    ],
)
def test_a_loop_overwrites_what_only_it_reads_and_entry_by_entry(use, overwrites):
    product, loop, *_ = plan(traced(lambda x: use(x @ x) @ x, (4, 4)), 1)[0].work
    assert (loop.writes[0].view.buffer.home is product.writes[0].view.buffer) == overwrites


def test_an_index_from_argmax_has_a_known_bound_and_an_argument_has_none():
    def function(x):
        best = x.argmax(axis=1)
        return tn.where(x[:, 0] > 0, best, 7), tn.where(x[:, 0] > 0, best, -1), best + 1, x.astype(np.int64)

    program = expand(traced(function, (4, 5)).program, definition_for_loops)
    below = known_bounds(program)
    assert [below.get(output) for output in program.outputs] == [8, None, None, None]


@pytest.mark.parametrize(("width", "alone"), [(12, [False, True]), (16, [False])])
def test_a_polynomial_on_short_rows_gets_a_loop_of_its_own(width, alone):
    work = merge_loops(loops(lambda x, bias: tn.tanh(x + bias), (128, width), width))
    assert [loop.alone for loop in work] == alone


def test_threads_keep_their_rows_until_a_sum_over_the_batch():
    _, phases = plan(traced(lambda x, w: tn.tanh(tn.softmax(x @ w)).sum(axis=0), (512, 64), (64, 64)), 2)
    first, second = phases
    assert {loop.shape[0] for chunk in first.chunks for loop in chunk} == {256}
    assert [[loop.shape for loop in chunk] for chunk in second.chunks] == [[(64,)], []]


def test_an_op_with_no_rule_becomes_a_call():
    assert [type(work) for work in loops(tn.cumsum, 3)] == [Call]


def test_a_chain_needs_two_buffers_however_long():
    def chain(x, w):
        for _ in range(20):
            x = x @ w
        return x

    assert memory_plan.plan_memory(plan(traced(chain, (8, 8), (8, 8)), 1)[1]).sizes == [256, 256]
