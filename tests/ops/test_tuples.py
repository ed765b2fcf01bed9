"""A user's op with several outputs works with every reader of the graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value

X = np.array([[1.0, 5.0, 2.0], [4.0, 0.5, 3.0]])


@tn.op(outputs=3)
def peaks(x, *, scale=1.0):
    return scale * x.max(-1), x.argmax(-1), float((x**2).sum())


@peaks.rule("x")
def _(g, out, x, scale):
    return scale * g[0][:, None] * tn.one_hot(out[1], x.shape[-1], x.dtype) + 2 * g[2] * x


def loss(x):
    heights, places, energy = peaks(x, scale=2.0)
    return (heights**2 * places).sum() + tn.sin(energy)


def plain_loss(x):
    return ((2 * x.max(-1)) ** 2 * x.argmax(-1)).sum() + tn.sin((x**2).sum())


def test_each_output_keeps_its_shape_and_dtype():
    outputs = peaks(Value(X, requires_grad=True, dtype=np.float32))
    assert [(y.tolist(), y.dtype.name, y.requires_grad) for y in outputs] == [
        ([5, 4], "float32", True),
        ([1, 0], "int64", False),
        (55.25, "float64", True),
    ]


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_gradients_eager_compiled_and_printed(backend):
    other, module = X[::-1] * 1.1, {}
    exec(tn.to_source(loss, X), module)
    compiled = tn.jit(tn.grad(loss), backend=backend)
    compiled(X)
    for found in (tn.grad(loss)(other), compiled(other), module["value_and_grad"](other)[1][0]):
        assert_allclose(np.asarray(found.tolist()), tn.grad(plain_loss)(other).numpy())


def test_pictures_and_steps_leave_the_packing_out():
    y = loss(Value(X, requires_grad=True, name="x"))
    text = tn.draw(y).source + "".join(map(str, tn.steps(y)))
    assert "peaks(x, scale=2.0)" in text and "packing" not in text


def test_gradcheck_passes_a_right_rule_and_names_a_wrong_one():
    assert tn.gradcheck(loss, X.astype(np.float32), order=2)

    @tn.op(outputs=2)
    def waves(x):
        return np.sin(x), np.cos(x)

    waves.rule("x")(lambda g, out, x: g[0] * out[1] + g[1] * out[0])
    report = tn.gradcheck(lambda x: sum(waves(x)), X)
    assert not report and "waves" in str(report) and "tuples.py" not in str(report).replace("test_tuples", "")


def test_the_number_of_outputs_must_be_declared():
    with pytest.raises(TypeError, match=r"use @tn.op\(outputs=2\)"):
        tn.op(lambda x: (x, x))(X)
    with pytest.raises(TypeError, match="a tuple of 2 arrays, not one ndarray"):
        tn.op(outputs=2)(lambda x: x)(X)
    with pytest.raises(ValueError, match=r"larger than 2\*\*53"):
        tn.op(outputs=2)(lambda x: (x, 2**53 + 1))(X)


def test_a_compiled_call_notices_other_shapes():
    signs = tn.op(outputs=2)(lambda x: (x[x < 0], x[x >= 0]))
    compiled = tn.jit(lambda x: signs(x), backend="numpy")
    for _ in range(2):  # the second call is traced too, to compare
        assert [y.tolist() for y in compiled(np.array([1.0, -2, 3]))] == [[-2], [1, 3]]
    with pytest.raises(ValueError, match="other shapes"):
        compiled(np.array([-1.0, -2, 3]))
