"""Ops against NumPy on generated shapes, axes and subscripts, including 0-d and empty ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.op_table import ELEMENTWISE, REDUCTIONS, SHAPES, folded, unfolded
from tinygrad_nu import Value

pytestmark = pytest.mark.slow
generously = settings(max_examples=200, deadline=None, derandomize=True, database=None)
shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
ON_A_NUMBER = {
    "sum", "mean", "max", "min", "var", "std", "prod", "cumsum", "argmax", "logsumexp",
    "transpose", "flip", "squeeze", "expand_dims", "stack",
}  # fmt: skip


def assert_like(function, reference, *inputs):
    """The same value, and a gradient that predicts the reference's change along a random direction."""
    rng = np.random.default_rng(0)
    data = [np.asarray(rng.standard_normal(x)) if isinstance(x, tuple) else x for x in inputs]
    values = [Value(x, requires_grad=True) for x in data]
    out = function(*values)
    assert_allclose(out.numpy(), np.asarray(reference(*data)), atol=1e-10, strict=True)
    upstream = rng.standard_normal(out.shape)
    for position, gradient in enumerate(tn.gradients(out, values, upstream)):
        step = 1e-6 * rng.standard_normal(gradient.shape)
        ahead, behind = (
            np.sum(upstream * reference(*data[:position], data[position] + move, *data[position + 1 :]))
            for move in (step, -step)
        )
        assert_allclose(np.sum(gradient.numpy() * step), (ahead - behind) / 2, rtol=1e-5, atol=1e-11)


@generously
@given(arrays.mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_dims=4))
def test_broadcasting(drawn):
    assert_like(lambda a, b, c: tn.maximum(a * b, c) - b, lambda a, b, c: np.maximum(a * b, c) - b, *drawn[0])


@generously
@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3))
def test_matmul(drawn):
    assert_like(tn.matmul, np.matmul, *drawn.input_shapes)


@generously
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, max_side=9), st.booleans())
def test_reductions(data, shape, keepdims):
    options = {"axis": data.draw(st.none() | arrays.valid_tuple_axes(len(shape))), "keepdims": keepdims}
    for name in ["sum", "mean", "var", "max", "prod"]:
        assert_like(
            lambda x, f=name: getattr(tn, f)(x, **options),
            lambda x, f=name: getattr(np, f)(x, **options),
            shape,
        )
    assert_like(lambda x: tn.logsumexp(x, **options), lambda x: np.log(np.exp(x).sum(**options)), shape)


@pytest.mark.parametrize("axis", [0, -1, 1, (0, 1), (0, 2), (1, 2), ()])
@pytest.mark.parametrize("shape", [(7, 8, 9), (1, 300, 1), (300, 1, 1), (1, 1, 300), (2, 2, 5000)])
def test_sums_that_are_large_enough_for_blas(shape, axis):
    assert_like(lambda x: x.sum(axis), lambda x: x.sum(axis), shape)


def subscripts(shape):
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    if not shape or 0 in shape:
        return basic
    fancy = arrays.integer_array_indices(shape, result_shape=shapes)
    mixed = fancy.map(lambda parts: (*parts[:1], *[slice(None, None, -1)] * (len(parts) > 1), *parts[2:]))
    return basic | fancy | mixed | arrays.arrays(bool, shape[:2])


@settings(generously, max_examples=600)
@given(st.data(), shapes)
def test_indexing_and_indexed_updates(data, shape):
    subscript = data.draw(subscripts(shape))
    selected = np.empty(shape)[subscript].shape
    update = data.draw(st.sampled_from([selected, selected[-1:], ()]))

    def added(x, u):
        np.add.at(out := np.array(x), subscript, u)
        return out

    def written(x, u):
        out, places = np.array(x), np.arange(np.size(x)).reshape(shape)[subscript]
        for place, number in zip(np.ravel(places), np.broadcast_to(u, selected).flat):
            out.flat[place] = number
        return out

    assert_like(lambda x: x[subscript], lambda x: x[subscript], shape)
    assert_like(lambda x, u: x.at[subscript].add(u), added, shape, update)
    assert_like(lambda x, u: x.at[subscript].set(u), written, shape, update)


@generously
@given(st.data(), st.lists(st.text("ijk", max_size=3), min_size=1, max_size=3))
def test_einsum(data, terms):
    sizes = {letter: data.draw(st.integers(0, 3)) for letter in "ijk"}
    output = data.draw(st.permutations(sorted(set("".join(terms)))))[: data.draw(st.integers(0, 3))]
    text = ",".join(terms) + data.draw(st.sampled_from(["", "->" + "".join(output)]))
    operands = [tuple(sizes[letter] for letter in term) for term in terms]
    assert_like(lambda *xs: tn.einsum(text, *xs), lambda *xs: np.einsum(text, *xs), *operands)


@pytest.mark.parametrize("stride", [1, 3])
def test_windows_on_a_long_input(stride, rng):
    """A short input is read through a table of places, and a long one tap by tap."""
    window = {"kernel": 3, "stride": stride, "padding": 1}
    unfold, fold = unfolded("", "", **window), folded("", "", 1, (700,), **window)
    x = rng.standard_normal((1, 1, 700))
    columns = unfold.reference(x)
    assert_allclose(unfold.function(x).numpy(), columns, strict=True)
    assert_allclose(fold.function(columns).numpy(), fold.reference(columns), strict=True)


def test_0d_tensors(rng):
    whole = [case for case in REDUCTIONS + SHAPES if case.name in ON_A_NUMBER]
    assert len(whole) == len(ON_A_NUMBER)
    for case in ELEMENTWISE + whole:
        data = [np.asarray(array.flat[0]) for array in case.arguments(rng)]
        if all(x.dtype.kind == "f" for x in data) and case.name != "detach":
            assert_like(case.function, case.reference, *data)
        else:
            assert_allclose(case.function(*map(Value, data)).numpy(), case.reference(*data), strict=True)
