"""Whatever happens between calls, a compiled function does what the eager one does, or says why it cannot."""

import copy
import gc
import sys
import weakref

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_close
from tinygrad_nu import nn

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
Y = np.array([0, 1, 2, 2, 1, 0])


class Run:
    """A small model with every kind of state, and its training step."""

    def __init__(self, backend):
        tn.seed(0)
        layers = nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.3), nn.Linear(8, 3)
        self.model = nn.Sequential(*layers)
        self.optimizer = nn.optim.Adam(self.model.parameters(), lr=0.01)
        self.weight = self.model[0].weight
        self.step = tn.jit(self.eager_step, backend=backend) if backend else self.eager_step
        self.losses = []

    def eager_step(self, x, y):
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(x), y)
        loss.backward()
        nn.clip_grad_norm(self.model.parameters(), 0.5)
        self.optimizer.step()
        return loss

    def train(self, x=X, y=Y):
        self.losses += [self.step(x, y), self.step(x, y)]

    def everything(self):
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        return [*self.losses, *gradients, *map(tn.Value, self.model.state_dict().values()), tn.rand(3)]


def edit_weight(run):
    with tn.no_grad():
        run.weight -= 0.5 * run.weight


def load_weights(run):
    run.model.load_state_dict({k: np.asarray(v) * 2 for k, v in run.model.state_dict().items()})


CHANGES = {
    "nothing": lambda run: None,
    "learning rate": lambda run: setattr(run.optimizer, "lr", 0.2),
    "eval": lambda run: run.model.eval(),
    "eval and back": lambda run: (run.model.eval(), run.train(), run.model.train()),
    "edited weight": edit_weight,
    "transposed weight": lambda run: setattr(run.weight, "data", tn.Value(np.eye(4, 8, dtype=np.float32)).T),
    "loaded weights": load_weights,
    "frozen": lambda run: run.weight.requires_grad_(False),
    "frozen and thawed": lambda run: (
        run.weight.requires_grad_(False),
        run.train(),
        run.weight.requires_grad_(),
    ),
    "eager step": lambda run: run.eager_step(X, Y),
    "new shape": lambda run: run.train(X[:4], Y[:4]),
    "new dtype": lambda run: run.train(X.astype(np.float64), Y.astype(np.int32)),
    "Values as arguments": lambda run: run.train(tn.Value(X), tn.Value(Y)),
    "strided arguments": lambda run: run.train(np.asfortranarray(X)[::-1], Y[::-1]),
    "dropout rate": lambda run: setattr(run.model[3], "p", 0.6),
    "new seed": lambda run: tn.seed(9),
    "new optimizer": lambda run: setattr(run, "optimizer", nn.optim.SGD(run.model.parameters(), 0.1, 0.9)),
    "cleared gradients": lambda run: run.optimizer.zero_grad(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_between_steps(backend, change):
    outcomes = []
    for mode in (backend, None):
        run = Run(mode)
        run.train()
        change(run)
        run.train()
        outcomes.append(run.everything())
    for got, expected in zip(*outcomes, strict=True):
        assert_close(got, expected)


def test_a_bad_index_changes_nothing(backend):
    outcomes = []
    for fails in (True, False):
        run = Run(backend)
        run.train()
        if fails:
            with pytest.raises(IndexError, match=r"class id 3 is outside \[0, 3\)"):
                run.step(X, Y + 1)
        outcomes.append(run.everything())
        run.train()
        outcomes[-1] += run.everything()
    for got, expected in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(got.numpy(), expected.numpy())


@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_every_way_to_index_is_checked(backend, bad):
    x = tn.Value(np.arange(9.0).reshape(3, 3))
    ways = [
        lambda i: x[i], lambda i: x[i, i], lambda i: tn.gather(x, i), lambda i: x.at[i].set(0.0),
        lambda i: tn.scatter_add(x[:1], i, size=3), lambda i: tn.take_along_axis(x, i[:, None], axis=1),
    ]  # fmt: skip
    for way in ways:
        compiled = tn.jit(way, backend=backend)
        assert_close(compiled(np.array([2])), way(tn.Value([2])))
        with pytest.raises(IndexError, match=str(bad)):
            compiled(np.array([bad]))


def test_what_a_user_holds_is_never_overwritten(backend):
    run = Run(backend)
    holders = [
        lambda: run.losses[-1], lambda: run.weight.numpy(), lambda: run.weight.numpy()[1:],
        lambda: run.weight.data, lambda: run.weight.T, lambda: run.weight.grad,
        lambda: run.weight.grad.numpy(), lambda: run.model.state_dict()["0.weight"],
    ]  # fmt: skip
    for hold in holders:
        run.train()
        held = hold()
        before = np.array(held)
        run.train()
        np.testing.assert_array_equal(np.asarray(held), before)
        del held


def test_an_old_graph_still_gives_the_gradient_of_what_it_computed(backend):
    run = Run(backend)
    run.train()
    before, loss = np.array(run.weight), (run.weight * run.weight).sum()
    run.train()
    np.testing.assert_allclose(tn.gradients(loss, [run.weight])[0].numpy(), 2 * before, rtol=1e-6)


def test_gradients_accumulate_across_calls(backend):
    w = tn.Value([1.0, 2.0], requires_grad=True)
    accumulate = tn.jit(lambda x: (w * x).sum().backward(), backend=backend)
    for calls in (1, 2, 3):
        accumulate(np.array([1.0, 10.0]))
        assert w.grad.tolist() == [calls, 10 * calls]
    w.grad = None
    accumulate(np.array([1.0, 10.0]))
    assert w.grad.tolist() == [1, 10]


def test_state_that_reads_other_state(backend):
    a, b, square = tn.Value([1.0, 2.0]), tn.Value([3.0, 4.0]), tn.Value([[1.0, 2.0], [3.0, 4.0]])

    @tn.jit(backend=backend)
    def step():
        old = a.detach()
        a.data, b.data, square.data = b.detach(), tn.flip(old) + b, square.T + square @ square * 0
        return old * 2

    assert [step().tolist() for _ in range(3)] == [[2, 4], [6, 8], [10, 10]]
    assert (a.tolist(), b.tolist(), square.tolist()) == ([9, 8], [14, 13], [[1, 3], [2, 4]])


def test_floats_vary_and_python_variables_are_watched(backend):
    scale = 2.0

    @tn.jit(backend=backend)
    def f(x, shift, *, twice=False):
        return (x * scale + shift) * (1 + twice)

    assert f(np.ones(1), 0.5).item() == 2.5
    program = f.program()
    assert f(np.ones(1), 1.5).item() == 3.5
    assert f.program() is program
    assert f(np.ones(1), 1.5, twice=True).item() == 7
    scale = 3.0
    assert f(np.ones(1), 1.5).item() == 4.5


@pytest.mark.parametrize("read", [lambda x: x.item(), lambda x: 1 if x > 0 else 2, float, np.asarray])
def test_reading_a_traced_value_names_the_line(read):
    def f(x):
        return read(x.sum())

    line = getattr(read, "__code__", None) and read.__code__.co_firstlineno
    with pytest.raises(RuntimeError, match=rf"test_hazards.py:{line or f.__code__.co_firstlineno + 1}\b"):
        tn.jit(f, backend="numpy")(np.ones(2))


def test_a_shape_that_depends_on_values_is_refused():
    with pytest.raises(RuntimeError, match=r"tn\.where"):
        tn.jit(lambda x: x[x > 0], backend="numpy")(np.ones(2))


def test_no_gradient_is_lost_in_silence():
    w = tn.Value([1.0], requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient can pass"):
        tn.jit(lambda: (w * w).sum(), backend="numpy")().backward()
    assert "no gradient can pass" in str(tn.gradcheck(tn.jit(nn.Linear(4, 1), backend="numpy")(X)))


@tn.op
def picky_cube(x):
    if (x > 100).any():
        raise ArithmeticError("too large")
    return x**3


picky_cube.rule("x")(lambda g, out, x: g * 3 * x * x)


def test_a_custom_op_runs_between_native_stretches_and_its_error_changes_nothing(backend):
    w, calls = tn.Value([1.0, 2.0], requires_grad=True), tn.Value(0)

    @tn.jit(backend=backend)
    def step(x):
        calls.data = calls + 1
        w.data = w - 0.01 * tn.gradients(picky_cube(w * x).sum(), [w])[0]
        return picky_cube(w.detach())

    np.testing.assert_allclose(step(np.ones(2)).numpy(), np.array([0.97, 1.88]) ** 3)
    with pytest.raises(ArithmeticError):
        step(np.full(2, 1000.0))
    np.testing.assert_allclose([*w.numpy(), calls.item()], [0.97, 1.88, 1])


def test_users_text_is_never_code(backend):
    text = "*/ \\\n#error ??/\n'''\"; import os\r\u2028é"
    scope = {"w": tn.Value([2.0], name=text)}
    exec(compile("def f(x): return x * w", text, "exec"), scope)
    compiled = tn.jit(scope["f"], backend=backend)
    assert compiled(np.ones(1)).item() == 2
    assert not any(
        line.lstrip().startswith("#error") or line.endswith("\\") for line in compiled.source().splitlines()
    )


def test_a_copied_model_has_its_own_state(backend):
    run = Run(backend)
    run.train()
    twin, before = copy.deepcopy(run), np.array(run.weight)
    twin.train()
    np.testing.assert_array_equal(run.weight.numpy(), before)
    assert (twin.weight.numpy() != before).all()


def test_a_dropped_function_frees_its_model(backend):
    run = Run(backend)
    run.train()
    weight = weakref.ref(run.weight)
    del run
    gc.collect()
    assert weight() is None


def test_steps_update_in_place_and_do_not_trace_again(c):
    run = Run(c)
    run.train()
    address, program = run.weight.numpy().ctypes.data, run.step.program()
    run.optimizer.lr = 0.5
    run.step(X, Y)
    assert (run.weight.numpy().ctypes.data, run.step.program()) == (address, program)


def test_half_precision_is_left_to_numpy(c):
    x = np.ones(2, np.float16)
    chosen = tn.jit(tn.exp)
    assert (chosen(x).dtype, chosen.backend) == (np.float16, "numpy")
    with pytest.raises(RuntimeError, match="float16"):
        tn.jit(tn.exp, backend=c)(x)


@pytest.mark.parametrize("requested", [None, "cuda"])
def test_a_step_on_cuda_follows_one_on_the_cpu(cuda, requested):
    here = Run(None)
    here.train()
    there = Run(None)
    there.model.to(cuda)
    there.step = tn.jit(there.eager_step, backend=requested)
    there.train()
    assert (there.step.backend, there.weight.device) == ("cuda", "cuda")
    for got, expected in zip(there.everything()[:-1], here.everything()[:-1], strict=True):
        assert_close(got, expected)


def test_a_back_end_that_cannot_run_is_an_error(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="CC is no-such-compiler"):
        tn.jit(tn.exp, backend="c")
    with pytest.raises(RuntimeError, match=r"tinygrad_nu\[cuda\]"):
        tn.jit(tn.exp, backend="cuda")
    with pytest.raises(ValueError, match="fortran"):
        tn.jit(tn.exp, backend="fortran")
