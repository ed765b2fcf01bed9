"""What no emulator shows: that the threads of a launch cannot race, and that none works alone for long."""

import itertools

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import every_op, tangled_graph, with_gradients
from tinygrad_nu import nn
from tinygrad_nu.compiler.cuda import grids
from tinygrad_nu.compiler.cuda.planning import plan
from tinygrad_nu.compiler.loops.expressions import entries
from tinygrad_nu.compiler.loops.nests import buffers


def launches(function, arrays):
    step = tn.jit(function, backend="numpy")
    step.prepare(*(tn.Value(x).to("cuda") for x in arrays))
    return [task for task in plan(step.program()).tasks if isinstance(task, list)]


def places(view, axes):
    """The entry of the view at each index of these axes."""
    steps = [np.arange(axis.size) * view.strides[axis.source] for axis in axes]
    return np.ravel(sum(np.ix_(*steps), view.offset))


def assert_cannot_race(launch):
    for one, other in itertools.permutations(launch, 2):
        written = {b.home for b in buffers(one.writes)}
        assert written.isdisjoint(b.home for b in buffers(other.reads + other.writes))
    for loop in launch:
        grid = grids.grid_of(loop)
        plain = [store for store in loop.stores if store.kept and (store.fresh or not store.combine)]
        written = {store.target.view.buffer.home for store in plain}
        read = [x for x in loop.reads if any(x in entries(store.value) for store in loop.stores)]
        assert len(written) == len(plain) and written.isdisjoint(b.home for b in buffers(read))
        for store in plain:
            owners = places(store.target.view, grid.kept + grid.reduced * (not store.combine))
            assert len(set(owners)) == len(owners), loop.label
            if store.combine:
                assert not places(store.target.view._replace(offset=0), grid.reduced).any()
                assert loop.pieces == 1 or store.per_chunk > owners.max()
            if store.target.index is not None:  # all threads move by the same amount
                assert not any(any(x.view.strides) for x in entries(store.target.index))


def windows_and_indices(x, w, index):
    y = nn.functional.max_pool2d(nn.functional.conv2d(x, w, padding=1), 3, 2)
    return {"all": y.at[index].set(y[:1]), "one": y.at[index[0]].set(1.0), "sums": y.at[index].add(y[index])}


def test_no_two_threads_write_one_entry(stand_in, rng):
    arrays = [rng.normal(size=(4, 8, 16, 16)), rng.normal(size=(2, 8, 3, 3)), np.array([1, 1, 0])]
    for graph in (
        (with_gradients(windows_and_indices), arrays),
        *(tangled_graph(n, float) for n in range(3)),
    ):
        found = launches(*graph)
        assert max(map(len, found)) > 1
        for launch in found:
            assert_cannot_race(launch)


@pytest.mark.slow
def test_no_op_races(stand_in):
    for graph in every_op(0, np.float32):
        for launch in launches(*graph):
            assert_cannot_race(launch)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2**21,), 0), ((2**16, 3), 0), ((2**12, 300), 0), ((2, 2**19), 1), ((500, 64), 1)]
)
def test_a_reduction_is_shared_out_and_reads_neighbours(stand_in, shape, axis):
    loops = [loop for (loop,) in launches(lambda x: x.max(axis), [np.zeros(shape, np.float32)])]
    for loop in loops:
        grid = grids.grid_of(loop)
        assert grid.terms <= grids.LONG * grid.lanes * loop.pieces
        fastest = (grid.reduced if grid.lanes_adjoin else grid.kept)[-1]
        assert loop.reads[0].view.strides[fastest.source] == 1
    assert len(loops) == (1 if shape[axis] == 64 else 2)
