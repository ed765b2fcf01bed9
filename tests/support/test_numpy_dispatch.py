"""NumPy's functions on a `Value` record our ops, answer questions, or refuse to drop a gradient."""

import operator
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nu as tn
from tests.op_table import CASES
from tinygrad_nu import Value
from tinygrad_nu.support import numpy_table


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
    "call", [np.linalg.qr, np.i0, np.unique, np.fft.fft, np.add.reduce, lambda x: np.choose([0, 1], [*x])]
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


LATER = [np.linalg.norm, np.tan, np.sort, np.round, np.tril, special.erf, lambda x: np.linalg.eigh(x)[0]]


@pytest.mark.parametrize("call", LATER)
def test_most_functions_give_a_value_only_where_one_is_needed(call, x):
    expected = call(x.numpy())
    with tn.no_grad(), tn.detect_nans():
        plain = [call(x), call(x.detach())]
    assert [type(y) for y in plain] == [type(expected)] * 2
    inside = tn.composite(lambda x: call(x))
    compiled = [tn.jit(f, backend="numpy") for f in (lambda x: call(x), lambda x: inside(x))]
    for f in compiled:
        f(x.numpy() + 1)
    for y in [call(x), inside(x.detach()), *(f(x.numpy()) for f in compiled)]:
        assert_allclose(y.numpy(), expected)


def test_questions_give_arrays_even_where_there_is_a_gradient(x):
    assert {type(f(x)) for f in (np.isnan, np.isinf, np.isfinite, np.argsort)} == {np.ndarray}


def test_a_rule_may_be_written_in_numpys_functions(x):
    rolled = tn.op(lambda x: np.roll(x, 1))
    rolled.rule("x")(lambda g, out, x: np.roll(g, -1))
    rolled(x)[0, 0].backward()
    assert x.grad.tolist() == [[0, 0], [0, 1]]


def test_numpy_still_computes_with_a_compiled_functions_numbers():
    def f(x, end):
        return x * sum(t for t in np.linspace(0, end, 3) if t > 1)

    compiled = tn.jit(f, backend="numpy")
    assert [compiled(np.ones(()), end).item() for end in (2.0, 4.0)] == [2, 6]


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda x: np.tan(x, where=True), "where"),
        (lambda x: np.sort(x, 0, None, "field"), "order"),
        (lambda x: np.trace(x, 0, 0, 1, np.float32), "dtype"),
        (lambda x: np.vstack([x, x], casting="no"), "casting"),
        (lambda x: np.linalg.svd(x, hermitian=True), "hermitian"),
    ],
)
def test_an_option_that_is_not_supported_is_refused_by_name(call, option, x):
    with pytest.raises(TypeError, match=rf"test_numpy_dispatch\.py.*does not take {option}="):
        call(x)


def test_an_option_at_its_default_is_accepted(x):
    assert np.trace(x, 0, 0, 1, None, None).item() == 5
    assert np.linalg.svd(x, compute_uv=False, hermitian=False).shape == (2,)


def test_star_import_leaves_pythons_round():
    assert "round" not in tn.__all__ and tn.round(2.5).item() == 2


@pytest.mark.peers
def test_every_real_function_that_autograd_differentiates_has_an_op():
    pytest.importorskip("autograd.numpy")
    registered = [getattr(f, "fun", f) for f in sys.modules["autograd.core"].primitive_vjps]
    modules = (np, np.linalg, np.fft)
    numpys = {f for f in registered if any(getattr(m, f.__name__, None) is f for m in modules)}
    missing = {f.__name__ for f in numpys - {*numpy_table.always(), *numpy_table.where_needed()}}
    assert len(numpys) > 100
    assert {name for name in missing if not re.fullmatch(r"i?r?fft[2n]?", name)} == {"eig"}  # all complex


@pytest.mark.parametrize(
    "call",
    "argsort(0) conj() copy() cumprod(1) diagonal(1) real repeat(2,0) round(-1) take([3]) trace()".split(),  # noqa: SIM905
)
def test_an_ndarrays_methods(call, x):
    ours, numpys = (eval(f"x.{call}", {"x": given}) for given in (x, x.numpy()))
    assert_allclose(ours.numpy(), numpys, strict=True)


def test_sorting_in_place_is_refused(x):
    with pytest.raises(TypeError, match=r"x = tn\.sort\(x\)"):
        x.sort()
