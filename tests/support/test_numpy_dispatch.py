"""NumPy's functions on a `Value` record our ops, answer questions, or refuse to drop a gradient."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.op_table import CASES
from tinygrad_nu import Value


@pytest.fixture
def x():
    return Value([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)


def test_numpy_spellings_record_the_same_graph(rng):
    for case in filter(lambda case: case.spelled_as_in_numpy, CASES):
        values = [Value(array, requires_grad=array.dtype.kind == "f") for array in case.arguments(rng)]
        ours, through_numpy = case.function(*values), case.formula(np, *values)
        assert isinstance(through_numpy, Value), case
        assert through_numpy.op is ours.op, case
        assert_allclose(through_numpy.numpy(), ours.numpy(), err_msg=case.name)


@pytest.mark.parametrize("left", [np.array([2.0, 3.0]), np.float64(2), [2.0, 3.0]], ids=repr)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod", "lt", "eq"])
def test_an_array_on_the_left_gives_a_value(left, name, x):
    result = getattr(operator, name)(left, x)
    assert isinstance(result, Value)
    assert_allclose(result.numpy(), getattr(operator, name)(np.array(left), x.numpy()))


@pytest.mark.parametrize(
    "call",
    [
        np.copy, np.positive, np.ravel, np.amax, np.matrix_transpose, np.absolute,
        lambda x: np.take(x, [-1, 0], axis=1), lambda x: np.take(x, [3]),
        lambda x: np.reshape(x, (4,)), lambda x: np.var(x, 0, ddof=1), lambda x: np.concatenate([x, x], None),
        lambda x: np.sum(x, 0, None, None, True), lambda x: np.mean(x, dtype=np.float32),
        lambda x: np.std(x, 0, np.float64), lambda x: np.clip(x, a_min=2, a_max=3),
    ],
)  # fmt: skip
def test_other_spellings_keep_the_gradient(call, x):
    assert call(x).requires_grad
    assert_allclose(call(x).numpy(), call(x.numpy()), strict=True)


def test_questions_are_answered(x):
    assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, 0)) == ((2, 2), 2, 4, 2)
    assert np.allclose(x, x) and np.array_equal(x, x) and np.isfinite(x).all()
    assert np.argsort(-x).tolist() == [[1, 0], [1, 0]]
    assert np.where(x > 3)[0].tolist() == [1]


@pytest.mark.parametrize(
    "call", [np.linalg.norm, np.arctan, np.sort, np.linalg.svd, np.add.reduce, lambda x: np.vstack([x, x])]
)
def test_a_function_with_no_op_works_only_where_no_gradient_is_lost(call, x):
    with pytest.raises(TypeError, match="would lose the gradient"):
        call(x)
    expected = call(x.numpy())
    np.testing.assert_equal(call(x.detach()), expected)
    with tn.no_grad():
        np.testing.assert_equal(call(x), expected)


def test_a_value_is_not_written_into_an_array(x):
    total = np.zeros((2, 2))
    with pytest.raises(TypeError, match=r"a = a \+ x"):
        total += x
    with pytest.raises(TypeError, match="would lose the gradient"):
        np.copyto(total, x)
    with pytest.raises(TypeError, match="would lose the gradient"):
        np.add.at(total, [0, 1], x)
    assert not total.any()


def test_our_functions_stack_a_list_of_values():
    a, b = Value(2.0, requires_grad=True), Value(3.0, requires_grad=True)
    tn.prod([[a, b], [b, 1.0]]).backward()
    assert (a.grad.item(), b.grad.item()) == (9, 12)
