"""Python state that a trace took for granted is noticed when it changes, or the user is told."""

import collections
import gc
import io
import itertools
import pickle
import queue as queues
import random
import statistics
import sys
import tracemalloc
import types
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.op_table import ELEMENTWISE
from tinygrad_nu import nn
from tinygrad_nu.compiler.c import toolchain
from tinygrad_nu.compiler.frontend import compiled
from tinygrad_nu.compiler.frontend.tracing import Slot

pytestmark = pytest.mark.filterwarnings("error")
X = np.ones(1)


def jit(f):
    return tn.jit(f, backend="numpy")


def draws():
    """Each draws or advances, from the same start."""
    np.random.seed(0)
    random.seed(0)
    rng, ticks, queue = np.random.default_rng(0), itertools.count(), collections.deque(range(9, 99))
    draw, waiting = np.random.RandomState(0).rand, queues.SimpleQueue()
    lines = io.StringIO("1\n" * 5 + "2\n" * 20)
    for n in range(20):
        waiting.put(n // 5)
    hidden = eval("lambda: __import__('numpy.random'.upper().lower()).__dict__['RANDOM'.lower()].rand()")
    return {
        "a queue": lambda x: x * waiting.get(),
        "an open file": lambda x: x * int(lines.readline()),
        "inside a package": lambda x: x * (statistics.NormalDist().samples(1)[0] > 2),
        "under no name": lambda x: x * (hidden() < 0.95),
        "np.random": lambda x: x * np.random.randint(99),
        "rarely": lambda x: x * (random.random() < 0.2),
        "a generator": lambda x: x * rng.normal(),
        "a bound method": lambda x: x * draw(),
        "an iterator": lambda x: x * (next(ticks) // 5),
        "a hidden queue": eval("lambda x: x * globals()['queue'].popleft()", {"queue": queue}),
    }


@pytest.mark.parametrize("name", draws())
def test_what_python_draws_gives_eagers_results_and_a_warning(name):
    eager = draws()[name]
    expected = [eager(X).item() for _ in range(12)]
    step = jit(draws()[name])
    with pytest.warns(RuntimeWarning, match=r"test_staleness.py:\d+: .* runs eagerly from now on"):
        assert [step(X).item() for _ in range(12)] == expected


def changes():
    """Each is a function that doubles, and a way to make it multiply by 5."""

    class Net(nn.Module):
        def forward(self, x):
            return x * 2

    class Child(Net):
        pass

    def helper(x, factor=2):
        return x * factor

    def other(x, factor=2):
        return x * 5

    def fives(self, x):
        return x * 5

    small, large, recent = np.full(3, 2.0), np.full(200_000, 2.0), collections.deque([2], 1)
    weights, terms, flags, config, key = {}, {"a": 1, "b": 1}, set(), types.SimpleNamespace(c=2), "bc"
    return {
        "a buffer refilled": (lambda x: x * small[1:].mean(), lambda: small.fill(5)),
        "a large one": (lambda x: x * large[7], lambda: large.fill(5)),
        "get": (lambda x: x * weights.get("kl", 2), lambda: weights.update(kl=5)),
        "beside a named key": (lambda x: x * (terms["a"] + terms[key[0]]), lambda: terms.update(b=4)),
        "a set": (lambda x: x * (5 if "big" in flags else 2), lambda: flags.add("big")),
        "a deque": (lambda x: x * recent[0], lambda: recent.append(5)),
        "a new attribute": (lambda x: x * getattr(config, "f", 2), lambda: setattr(config, "f", 5)),
        "a computed name": (lambda x: x * getattr(config, key[1]), lambda: setattr(config, "c", 5)),
        "forward replaced": (Net(), lambda: setattr(Net, "forward", fives)),
        "forward overridden": (Child(), lambda: setattr(Child, "forward", fives)),
        "code reloaded": (lambda x: helper(x), lambda: setattr(helper, "__code__", other.__code__)),
        "defaults reloaded": (helper, lambda: setattr(helper, "__defaults__", (5,))),
    }


@pytest.mark.parametrize("name", changes())
def test_a_change_is_noticed_at_the_next_call(name):
    function, change = changes()[name]
    step = jit(function)
    assert [step(X).item() for _ in range(4)] == [2] * 4
    change()
    assert step(X).item() == 5


def test_what_no_guard_sees_is_found_by_a_later_check():
    large = np.full(200_000, 2.0)
    step = jit(lambda x: x * large[7])
    assert [step(X).item() for _ in range(3)] == [2] * 3
    large[7] = 5
    with pytest.warns(RuntimeWarning, match="may have been stale"):
        assert [step(X).item() for _ in range(7)][-2:] == [5, 5]


def test_an_entry_that_changes_to_no_effect_stops_causing_traces():
    log = {"factor": 2, "step": 0}
    step, programs = jit(lambda x: x * log["factor"]), []
    for log["step"] in range(20):
        step(X)
        programs.append(step.program())
    assert len(set(map(id, programs))) <= 3


def test_printing_is_pointed_out():
    step = jit(lambda x: print("step") or x)
    with pytest.warns(RuntimeWarning, match="prints or writes, which happens only when it is traced"):
        step(X), step(X)


@pytest.mark.parametrize("effect", [print, [].append], ids=["prints", "changes a list"])
def test_the_checks_go_on_after_a_side_effect(effect):
    large = np.full(200_000, 2.0)
    step = jit(lambda x: effect(1) or x * large[7])
    with pytest.warns(RuntimeWarning, match="only when it is traced"):
        step(X), step(X)
    large[7] = 5
    with pytest.warns(RuntimeWarning) as told:
        assert [step(X).item() for _ in range(7)][-1] == 5
    assert any("may have been stale" in str(warning.message) for warning in told)


def test_a_branch_for_arrays_that_cannot_be_traced_runs_eagerly():
    step = jit(lambda x: np.ascontiguousarray(x) / 4 if isinstance(x, np.ndarray) else x)
    with pytest.warns(RuntimeWarning, match="runs eagerly from now on.*converting a Value"):
        assert step(X).item() == 0.25
    assert step(X * 2).item() == 0.5


def test_a_typo_runs_the_body_once():
    runs = []
    with pytest.raises(AttributeError, match="no_such_method"):
        jit(lambda x, k: runs.append(1) or x.no_such_method())(X, 0.5)
    assert runs == [1]


QUESTIONS = {
    "Value": lambda a: isinstance(a, tn.Value),
    "ndarray or Value": lambda a: isinstance(a, (np.ndarray, tn.Value)),
    "list": lambda a: isinstance(a, list),
    "Sequence": lambda a: isinstance(a, collections.abc.Sequence),
    "float": lambda a: isinstance(a, float),
}


@pytest.mark.parametrize("argument", [0.5, np.float32(2), [1, 2], X, tn.Value(X)], ids=repr)
@pytest.mark.parametrize("name", QUESTIONS)
def test_an_argument_is_of_the_type_that_it_is_in_an_eager_call(name, argument):
    ask = QUESTIONS[name]
    assert jit(lambda x, a: x * ask(a))(X, argument).item() == ask(argument)


def test_a_float_argument_has_no_shape_but_takes_ops():
    assert jit(lambda x, k: k.exp() * (2 if hasattr(k, "shape") else 3))(X, 0.0).item() == 3


@pytest.mark.parametrize("use", [lambda a: a + [5], lambda a: a + a, lambda a: a == [1, 2]])  # noqa: RUF005
def test_a_list_that_is_used_as_a_list_is_pointed_out(use):
    with pytest.warns(RuntimeWarning, match="a list of numbers is a tensor"):
        jit(use)([1, 2])


NUMBERS = {  # with how many programs serve 30 calls
    "a counter": (lambda x, i: x * 0.99**i + i // 3, range(30), 2),
    "a warm-up": (lambda x, i: x * min(1, i / 10), range(30), 3),
    "every tenth": (lambda x, i: x * 2 if i % 10 == 0 else x, range(30), 3),
    "a cosine": (lambda x, i: x * np.cos(np.pi * i / 30), range(30), 2),
    "a row": (lambda x, i: tn.Value(np.arange(30.0))[i] * x, range(30), 2),
    "a lookup": (lambda x, i: x * {1: 5}.get(i // 10, 2), range(30), 4),
    "a Python int": (lambda x, i: x * (3**i % 7), range(30), 2),
    "isinstance": (lambda x, k: x * k if isinstance(k, float) else x, np.arange(30.0).tolist(), 1),
    "type": (lambda x, k: x * k if type(k) is float else x, [0.0, 2.0] * 15, 2),
    "an option": (lambda x, k: tn.leaky_relu(-x, k), [0.1, 0.2] * 15, 2),
    "an axis": (lambda x, i: (x * np.ones((2, 3))).sum(i).max(), [0, 1] * 15, 2),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_argument_acts_as_in_python_and_causes_few_traces(name):
    function, numbers, most = NUMBERS[name]
    step, programs = jit(function), []
    for number in numbers:
        assert step(X, number).item() == pytest.approx(function(tn.Value(X), number).item(), rel=1e-14)
        programs.append(step.program())
    assert len(set(map(id, programs))) <= most


def test_an_annealed_float_beside_a_rate_is_built_once(backend):
    def f(x, beta, slope, p):
        return (tn.leaky_relu(x, slope) * beta).sum() + nn.functional.dropout(x * 0, p).sum()

    step, programs, x = tn.jit(f, backend), [], np.float32([-1, 2])
    for beta in np.linspace(0, 1, 20).tolist():
        result = step(x, beta, 0.5, 0.1)
        assert (result.item(), result.dtype) == (pytest.approx(1.5 * beta), np.float32)
        programs.append(step.program())
    assert len(set(map(id, programs))) == 2


def test_an_int_comes_back_as_an_int():
    step = jit(lambda x, i: (x * i, i + 1))
    assert [(type(n), n) for _, n in (step(X, i) for i in range(3))] == [(int, 1), (int, 2), (int, 3)]


def test_a_number_that_cannot_be_an_input_is_pointed_out_and_stops_causing_builds(c, monkeypatch):
    builds, load = [], toolchain.load
    monkeypatch.setattr(toolchain, "load", lambda source: builds.append(source) or load(source))
    step = tn.jit(lambda x, i: x[i : i + 1] * 1.0, c)
    with pytest.warns(RuntimeWarning, match="compiled 10 times for the same shapes"):
        assert [step(np.arange(20.0), i).item() for i in range(20)] == list(range(20))
    assert len(builds) <= 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_evicted_build_is_unloaded(c, monkeypatch, tmp_path):
    monkeypatch.setattr(compiled, "MOST_VERSIONS", 2)
    tn.jit(tn.exp, c)(X)
    monkeypatch.setenv("TINYGRAD_NU_CACHE", str(tmp_path))
    step = tn.jit(tn.exp, c)
    for length in range(2, 7):
        step(np.ones(length))
    gc.collect()
    assert (
        len(
            {
                line.split()[-1]
                for line in Path("/proc/self/maps").read_text().splitlines()
                if str(tmp_path) in line
            }
        )
        == 2
    )


def test_versions_compute_in_one_workspace(c):
    step = tn.jit(lambda x: (tn.exp(x[:, None] * np.ones(1000)) @ np.ones((1000, 2))).sum(), c)
    step(np.zeros(1))
    tracemalloc.start()
    try:
        for length in [*range(500, 504), 500]:  # 4 MB each
            assert step(np.zeros(length)).item() == 2000 * length
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 6e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda x, t: np.arange(3.0)[t], r"index into a list or an ndarray.*tn.Value\(table\)\[t\]"),
        (lambda x, t: [1.0, 2.0][t], r"tn.Value\(table\)\[t\]"),
        (lambda x, t: x[t : t + 2], r"slice.*x\[i \+ np.arange\(n\)\]"),
        (lambda x, t: np.median(x), r"np.median, which has no op.*@tn.op"),
        (lambda x, t: max(x[0], x[1]), r"`min` or `max`.*tn.maximum"),
        (lambda x, t: next(nn.batches(X, batch_size=1)), "batches, which reads a Value.*outside"),
        (lambda x, t: f"{x[0]:.2f}", "formatting a Value.*outside"),
    ],
)
def test_each_way_to_read_numbers_has_its_own_advice(read, words):
    with pytest.raises(RuntimeError, match=rf"test_staleness.py:\d+: .*{words}"):
        jit(read)(np.ones(3), np.array(1))


def test_numpys_tests_for_nan_and_infinity_work(backend):
    step = tn.jit(lambda x: tn.stack([np.isnan(x), np.isinf(x), np.isfinite(x)]), backend)
    step(np.ones(3))
    assert step(np.array([np.nan, -np.inf, 1])).tolist() == np.eye(3, dtype=bool).tolist()


def test_an_interrupt_between_two_writes_leaves_a_whole_step(monkeypatch):
    a, b = tn.Value(0.0), tn.Value(0.0)
    step = jit(lambda: (setattr(a, "data", a + 1), setattr(b, "data", b + 1)))
    step()
    writes, write = itertools.count(), Slot.set

    def interrupted(slot, array):
        if next(writes) == 1:
            raise KeyboardInterrupt
        write(slot, array)

    monkeypatch.setattr(Slot, "set", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step()
    assert (a.item(), b.item()) == (2, 2)


@tn.jit(backend="numpy")
def decorated(x):
    return x * 2


def test_a_decorated_function_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_ops_on_a_tensor_with_no_axes(backend):
    names = [
        "flip",
        "transpose",
        "squeeze",
        "sum",
        "mean",
        "max",
        "prod",
        "var",
        "argmax",
        "cumsum",
        "softmax",
    ]
    functions = [getattr(tn, name) for name in [*names, "logsumexp"]]
    functions += [lambda x, f=f: f(x, axis=-1) for f in (tn.sum, tn.max, tn.argmax, tn.log_softmax)]
    functions += [case.function for case in ELEMENTWISE if case.pattern == "ab" and "astype" not in case.name]
    x = np.array(0.5)
    results = tn.jit(lambda x: [f(x) for f in functions], backend)(x)
    for got, f in zip(results, functions, strict=True):
        np.testing.assert_allclose(got.numpy(), f(tn.Value(x)).numpy(), strict=True)


def test_a_variable_that_a_hook_reads():
    layer, settings = nn.Identity(), {"scale": 1.0}
    layer.register_forward_hook(lambda module, arguments, output: output * settings["scale"])
    f = tn.jit(lambda x: layer(x), "numpy")
    assert [f(np.ones(1)).item() for _ in range(3)] == [1, 1, 1]
    settings["scale"] = 2.0
    assert f(np.ones(1)).item() == 2


def test_a_check_leaves_no_weights_to_the_garbage_collector(backend):
    w = tn.Value(np.zeros(100_000), requires_grad=True)  # 0.8 MB
    optimizer = nn.optim.Adam([w])

    @tn.jit(backend=backend)
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    gc.disable()
    tracemalloc.start()
    try:
        held = [(step(), tracemalloc.get_traced_memory()[0])[1] for _ in range(140)]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held[-1] - held[3] < 0.8e6  # calls 7, 31 and 127 were traced again
