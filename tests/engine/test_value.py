"""`Value` as an array: making one, its dtype, updating it, and the ways out of the graph."""

import copy
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value


@pytest.mark.parametrize(
    "data",
    [1.5, 2, True, [1, 2], [[1.0], [2.0]], (1, 2.0), [], range(3), np.float32(1), np.ones((2, 0), "uint8")],
    ids=repr,
)
def test_data_enters_as_in_numpy(data):
    assert_array_equal(Value(data).numpy(), np.array(data), strict=True)


def test_foreign_byte_order_becomes_native():
    assert_array_equal(Value(np.array([1, 2], ">f4")).numpy(), np.float32([1, 2]), strict=True)


@pytest.mark.parametrize("data", ["1", None, [1, None], 1j, {"a": 1}, 2**70], ids=repr)
def test_other_data_is_refused(data):
    with pytest.raises(TypeError, match="floats, integers or booleans"):
        Value(data)


def test_a_value_made_from_values_is_a_new_leaf():
    x = Value([1.0, 2.0], requires_grad=True)
    made = Value([x * 2, x], dtype=np.float32)
    assert (made.tolist(), made.dtype, made.is_leaf, made.requires_grad) == (
        [[2, 4], [1, 2]],
        "f4",
        True,
        False,
    )


def test_a_node_records_its_op_inputs_options_and_line():
    x = Value([[1.0, 2.0]], requires_grad=True, name="x")
    y = x.sum(axis=1).named("y")
    assert (y.op.name, y.options, y.name) == ("sum", {"axis": 1, "keepdims": False}, "y")
    assert len(y.inputs) == 1 and y.inputs[0] is x
    assert y.source.text == 'y = x.sum(axis=1).named("y")'
    assert repr(y) == "Value([3.], name='y', op=sum)"


@pytest.mark.parametrize("combine", [operator.add, operator.mul, operator.truediv, operator.pow, tn.maximum])
@pytest.mark.parametrize(
    "other",
    [2, 2.0, np.sqrt(2), np.int64(2), np.array(2.0), np.array([1, 2]), np.array([True, True])],
    ids=repr,
)
def test_scalars_integers_and_booleans_never_widen_a_float_tensor(combine, other):
    for dtype in (np.float16, np.float32):
        x = Value([1, 2], dtype=dtype)
        assert combine(x, other).dtype == combine(other, x).dtype == dtype


def test_other_dtypes_follow_numpy():
    single, ids = Value([1, 2], dtype=np.float32), Value([1, 2], dtype=np.uint8)
    assert (single + np.ones(2)).dtype == (ids / 2).dtype == (ids * 0.5).dtype == np.float64
    assert ((ids + 1).dtype, (single.sum() * 2.0).dtype, (ids != -100).tolist()) == ("u1", "f4", [True, True])


def test_a_leaf_is_updated_in_three_ways_and_keeps_its_identity_and_dtype():
    w = same = Value([1, 2], requires_grad=True, dtype=np.float32)
    before = w.numpy()
    with tn.no_grad():
        w -= np.array([0.5, 0.5])
    w.data -= 0.25
    w.data = w.data * 4
    assert w is same and w.is_leaf and w.requires_grad
    assert (w.tolist(), w.dtype, before.tolist()) == ([1, 5], np.float32, [1, 2])


def test_in_place_operators_on_anything_else_make_a_new_value():
    x = Value(2.0, requires_grad=True)
    total = start = Value(0.0)
    total += x
    total *= x
    total.backward()
    assert (start.item(), total.item(), x.grad.item()) == (0, 4, 4)


def test_updates_that_would_mislead_are_refused():
    w = Value([1.0, 2.0], requires_grad=True, name="w")
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 1
    with pytest.raises(RuntimeError, match="only a leaf"):
        (w * 2).data = [0, 0]
    with (
        pytest.raises(ValueError, match=r"w of shape \(2,\) cannot take data of shape \(2, 2\)"),
        tn.no_grad(),
    ):
        w -= np.ones((2, 2))
    with pytest.raises(TypeError, match=r"x.at\[index\].set"):
        w[0] = 5
    with pytest.raises(ValueError, match="read-only"):
        w.numpy()[0] = 5
    assert w.tolist() == [1, 2]


def test_a_constant_that_is_asked_for_its_gradient_is_data():
    x = Value(2.0, requires_grad=True)
    n = tn.full_like(x, 3).requires_grad_()
    (slope,) = tn.gradients(x**n, [x])
    assert tn.gradients(slope, [n])[0].item() == pytest.approx(4 + 12 * np.log(2))


def test_ways_out_of_the_graph():
    x = Value([2.5], requires_grad=True) * 1
    assert (x.item(), float(x), int(x), bool(x), x.tolist(), f"{x:.2f}") == (2.5, 2.5, 2, True, [2.5], "2.50")
    assert type(np.asarray(x)) is np.ndarray and np.array(x).flags.writeable
    assert not x.detach().requires_grad and not x.data.requires_grad
    assert "abc"[Value(1)] == "b"


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_leaf_of_its_own(clone):
    y = (Value([1.0], requires_grad=True) * 2).named("y")
    twin = clone(y)
    assert (twin.tolist(), twin.name, twin.is_leaf, twin.requires_grad) == ([2], "y", True, True)
    twin.data = [7]
    assert y.tolist() == [2]


def test_rows_keep_their_gradient():
    x = Value([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    (a, b), (c, d) = x
    (a * d - b * c).backward()
    assert x.grad.tolist() == [[4, -3], [-2, 1]]


def test_values_are_keys_by_identity_and_compare_by_entry():
    a, b = Value([1.0, 2.0]), Value([1.0, 2.0])
    assert len({a, b}) == 2 and (a == b).tolist() == [True, True]
    assert operator.eq(a, None) is False


@pytest.mark.parametrize("name", sorted(set(tn.ops.__all__) & set(dir(np.ndarray)) - {"sort"}))
def test_an_op_is_a_method_where_an_ndarray_has_it(name):
    arguments = {"astype": ["f4"], "clip": [1, 4], "dot": [np.ones(3)], "reshape": [3, 2], "swapaxes": [0, 1]}
    arguments["repeat"] = [2]
    array, given = np.arange(6.0).reshape(2, 3), arguments.get(name, [])
    np.testing.assert_allclose(getattr(Value(array), name)(*given).numpy(), getattr(array, name)(*given))


def test_a_method_of_pytorchs_says_what_to_write():
    x = Value([1.0])
    with pytest.raises(AttributeError, match=r"no attribute 'view': use x\.reshape"):
        x.view(1, 1)
    assert not hasattr(x, "unsqueeze") and "unsqueeze" not in dir(x) and "reshape" in dir(x)
