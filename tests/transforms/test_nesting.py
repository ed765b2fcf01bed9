"""Random nestings of the transforms agree with JAX."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn

W = np.random.default_rng(0).normal(size=(3, 3)) / 2
STEPS = np.linspace(-1, 1, 15).reshape(5, 3)


def scanned(t, f, reverse):
    def g(x):
        last, ys = t.scan(lambda h, u: (t.tanh(f(h * u) + x), h @ W * u), x, STEPS, reverse=reverse)
        return last + (ys * STEPS).sum(0)

    return g


# Each takes a function from 3 numbers to 3 numbers, and makes another.
WRAPPERS = {
    "grad": lambda t, f: t.grad(lambda x: t.sin(f(x)).sum()),
    "jvp": lambda t, f: lambda x: t.jvp(f, (x,), (x * W[0],))[1],
    "vjp": lambda t, f: lambda x: t.vjp(f, x)[1](x * W[1])[0],
    "jacobian": lambda t, f: lambda x: (t.jacobian(f)(x) * W).sum(0),
    "vmap": lambda t, f: lambda x: (t.vmap(f, 1, 1)(x[:, None] * W[:, :2]) * W[:, 1:]).sum(1),
    "vmap of a closure": lambda t, f: lambda x: t.vmap(lambda s: f(x * s) * s + f(x))(W[0]).sum(0),
    "scan": lambda t, f: scanned(t, f, False),
    "scan backwards": lambda t, f: scanned(t, f, True),
    "remat": lambda t, f: t.remat(f),
}


def nested(t, names):
    def f(x):
        return t.tanh(x @ W) * x + t.exp(x[::-1] / 4)

    for name in names:
        f = WRAPPERS[name](t, f)
    return f


def draw(seed):
    rng = np.random.default_rng(seed)
    return rng.choice(list(WRAPPERS), rng.integers(2, 5)).tolist(), rng.normal(size=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_compiled_and_by_differences(seed):
    names, x = draw(seed)
    f = nested(tn, names[:3])
    gradient = tn.jit(tn.grad(lambda x: f(x).sum()), backend="numpy")
    gradient(x * 0)
    slope = (f(tn.Value(x + 1e-6 * W[0])) - f(tn.Value(x - 1e-6 * W[0]))).sum().item() / 2e-6
    assert_allclose(gradient(x).numpy() @ W[0], slope, rtol=1e-5, atol=1e-7, err_msg=str(names))


@pytest.mark.peers
@pytest.mark.parametrize("seed", range(100, 160))
def test_against_jax(seed):
    import jax

    names, x = draw(seed)
    theirs = types.SimpleNamespace(
        **{name: getattr(jax, name) for name in ("grad", "jvp", "vjp", "jacobian", "vmap")},
        **{name: getattr(jax.numpy, name) for name in ("sin", "tanh", "exp")},
        scan=jax.lax.scan,
        remat=jax.checkpoint,
    )
    with jax.enable_x64():
        wanted = np.asarray(jax.jit(nested(theirs, names))(x))
    f = nested(tn, names)
    compiled = tn.jit(f, backend="numpy" if seed % 3 else "c")
    compiled.prepare(x * 0)
    for got in (f(tn.Value(x)), compiled(x)):
        assert_allclose(got.numpy(), wanted, rtol=1e-8, atol=1e-10, err_msg=str(names))


def test_functional_call_under_them_all():
    layer, x = tn.nn.Linear(3, 3, dtype=float), np.linspace(-1, 1, 6).reshape(2, 3)

    def loss(apply):
        def one(w, h):
            return tn.scan(tn.remat(lambda h, _: (tn.tanh(apply(w, h)), None)), h, length=6)[0].sum()

        return tn.grad(lambda w: (tn.vmap(tn.grad(one), (None, 0))(w, x) ** 2).sum())

    through_the_layer = loss(lambda w, h: tn.nn.functional_call(layer, {"weight": w}, (h,)))
    wanted = loss(lambda w, h: w @ h + layer.bias)(W).numpy()
    assert_allclose(tn.jit(through_the_layer, "numpy")(W).numpy(), wanted)
