"""`jvp` against central differences, and Jacobians in chunks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.ops.test_table import every_differentiable_case
from tinygrad_nu import Value
from tinygrad_nu.support.modes import Observer, observing
from tinygrad_nu.transforms import derivatives


@every_differentiable_case
def test_every_op(case, rng):
    arrays = case.arguments(rng)
    floats = {n: rng.standard_normal(x.shape) for n, x in enumerate(arrays) if x.dtype.kind == "f"}

    def f(*given):
        return case.function(*(dict(zip(floats, given)).get(n, Value(x)) for n, x in enumerate(arrays)))

    _, tangent = tn.jvp(f, [arrays[n] for n in floats], list(floats.values()))
    ahead, behind = (
        case.reference(*(np.asarray(x + h * floats[n]) if n in floats else x for n, x in enumerate(arrays)))
        for h in (1e-6, -1e-6)
    )
    assert_allclose(tangent.numpy(), (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6, strict=True)


def test_the_sweep_follows_the_computation():
    visited = []

    def noted(name):
        op = tn.op(lambda x: 2 * x)
        op.rule("x")(lambda g, out, x: visited.append(name) or 2 * g)
        return op

    first, second, third = map(noted, "abc")
    assert [x.item() for x in tn.jvp(lambda x: third(second(first(x))), (1.0,), (0.5,))] == [8, 4]
    assert visited == ["a", "b", "c"]


def test_the_work_grows_in_step_with_the_graph():
    class Count(Observer):
        ops = 0

        def on_op(self, *_):
            self.ops += 1

    def ops_for(steps):
        with observing(count := Count()):
            tn.jvp(lambda x: tn.scan(lambda h, _: (tn.sin(h) * x, None), x, length=steps)[0], (1.0,), (1.0,))
        return count.ops

    assert ops_for(30) - ops_for(20) == ops_for(20) - ops_for(10)


def test_several_results():
    _, (a, rest) = tn.jvp(lambda x: (x**2, {"same": x, "fixed": 3.0}), (3.0,), (1.0,))
    assert (a.item(), rest["same"].item(), rest["fixed"].item()) == (6, 1, 0)


@tn.op
def doubled(x):
    return 2 * x


doubled.rule("x")(lambda g, out, x: Value(2 * g.numpy()))


def test_a_rule_that_reads_its_upstream_gradient():
    assert tn.jacobian(doubled)(np.ones(2)).tolist() == [[2, 0], [0, 2]]
    with pytest.raises(RuntimeError, match="transposes the rule of doubled"):
        tn.jvp(doubled, (1.0,), (1.0,))


@pytest.mark.parametrize("room", [1, 900, 1 << 20])
def test_a_jacobian_in_chunks(room, rng, monkeypatch):
    monkeypatch.setattr(derivatives, "_CHUNK_BYTES", room)
    w, x = rng.normal(size=(7, 3)), rng.normal(size=3)
    assert_allclose(tn.jacobian(lambda x: tn.sin(w @ x))(x).numpy(), np.cos(w @ x)[:, None] * w)
    assert_allclose(tn.hessian(lambda x: tn.sin(w @ x).sum())(x).numpy(), -(w.T * np.sin(w @ x)) @ w)


def test_tangents_go_with_their_primals_by_key():
    def f(layers):
        return layers[0]["a"] * layers[0]["b"]

    primals = ([{"a": 2.0, "b": 3.0}],)
    assert tn.jvp(f, primals, ([{"b": 0.0, "a": 1.0}],))[1].item() == 3
    with pytest.raises(ValueError, match=r"keys \['a', 'c'\], but the primals have \['a', 'b'\]"):
        tn.jvp(f, primals, ([{"a": 1.0, "c": 0.0}],))
