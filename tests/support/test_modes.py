"""Recording, observers and random keys belong to one thread."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.support.modes import Observer, observing


def records():
    return (Value(1.0, requires_grad=True) * 2).requires_grad


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class Diary(Observer):
    def __init__(self):
        self.entries = []

    def on_op(self, op, inputs, options, out):
        self.entries.append(op.name)

    def on_assign(self, leaf, new):
        self.entries.append(f"{leaf.name} =")

    def on_escape(self, value, how):
        self.entries.append("escape")


def test_no_grad_nests_decorates_and_survives_an_error():
    with pytest.raises(KeyError), tn.no_grad():
        with tn.no_grad():
            assert not records()
        assert not records()
        raise KeyError
    assert not tn.no_grad()(records)()
    assert records()


def test_modes_do_not_reach_another_thread():
    diary = Diary()
    with tn.no_grad(), observing(diary):
        assert in_another_thread(records)
    assert diary.entries == []


def test_threads_may_share_a_decorated_function():
    inside = threading.Barrier(2, timeout=30)
    meet = tn.no_grad()(inside.wait)

    def recording_afterwards():
        meet()
        return records()

    with ThreadPoolExecutor(1) as pool, tn.no_grad():
        other = pool.submit(recording_afterwards)
        assert (recording_afterwards(), other.result()) == (False, True)


def test_the_module_scope_does_not_reach_another_thread():
    x = Value(1.0, requires_grad=True)
    model = nn.Sequential(lambda x: x * in_another_thread(lambda: x * 2))
    y = model(x)
    assert y.scope.module is model and y.inputs[1].scope is None


def test_observers_hear_unrecorded_ops_assignments_and_escapes():
    w, diary = Value(1.0, requires_grad=True, name="w"), Diary()
    with observing(diary), tn.no_grad():
        w -= tn.tanh(w)
        float(w)
    assert diary.entries == ["tanh", "subtract", "w =", "escape"]


def test_a_seed_repeats_weights_masks_shuffles_and_numbers():
    def draw(seed):
        tn.seed(seed)
        (order,) = next(nn.batches(np.arange(20), batch_size=20))
        drawn = nn.Linear(4, 4).weight, nn.Dropout()(np.ones(64)), order, tn.rand(4), tn.randn(4)
        return [part.tolist() for part in drawn]

    assert draw(1) == draw(1)
    assert all(a != b for a, b in zip(draw(1), draw(2)))


def test_each_thread_draws_numbers_of_its_own():
    tn.seed(0)
    expected = tn.rand(4).tolist()
    tn.seed(0)
    others = [in_another_thread(lambda: tn.rand(4).tolist()) for _ in range(2)]
    assert tn.rand(4).tolist() == expected
    assert len({tuple(numbers) for numbers in [expected, *others]}) == 3


def test_random_numbers_have_their_distributions_and_are_independent():
    tn.seed(0)
    n = 40_000
    first, second, normal = tn.rand(n).numpy(), tn.rand(n).numpy(), tn.randn(n, dtype=float).numpy()
    assert first.min() >= 0 and first.max() < 1 and (first.dtype, normal.dtype) == ("f4", "f8")
    assert np.abs(np.sort(first) - np.linspace(0, 1, n)).max() < 2 / np.sqrt(n)  # Kolmogorov-Smirnov
    for a, b in [(first, second), (first[1:], first[:-1]), (first[1:], second[:-1])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / np.sqrt(n)
    assert np.quantile(normal, [0.02275, 0.15866, 0.5, 0.97725]) == pytest.approx([-2, -1, 0, 2], abs=0.05)
    assert (tn.rand().shape, tn.rand((2, 3)).shape, tn.randn(2, 0).shape) == ((), (2, 3), (2, 0))


def test_no_grad_holds_in_a_generators_body_and_not_in_its_caller():
    w, seen = Value(1.0, requires_grad=True), []

    @tn.no_grad()
    def samples():
        try:
            sent = yield w * 2
            yield w * sent
        finally:
            seen.append((w * 2).requires_grad)

    generator = samples()
    assert not next(generator).requires_grad and (w * 2).requires_grad
    assert generator.send(3.0).item() == 3
    generator.close()
    assert seen == [False] and (w * 2).requires_grad


def test_no_grad_holds_in_a_coroutine_and_not_in_another_task():
    w = Value(1.0, requires_grad=True)

    async def records():
        await asyncio.sleep(0)
        return (w * 2).requires_grad

    async def both():
        return await asyncio.gather(tn.no_grad()(records)(), records())

    assert asyncio.run(both()) == [False, True]


FORKS = """
import os, tinygrad_nu as tn
for seed in (None, 0):
    if seed is not None: tn.seed(seed)
    for _ in range(2):
        if not os.fork(): print(tn.rand(1).item(), flush=True); os._exit(0)
        os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_forked_workers_draw_other_numbers_unless_they_were_seeded():
    a, b, c, d = subprocess.check_output([sys.executable, "-c", FORKS], text=True).split()
    assert a != b and c == d
