"""What every row of the op table must satisfy."""

import importlib
import pkgutil
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tests.op_table import CASES
from tinygrad_nu import Value
from tinygrad_nu.support.modes import Observer, observing

every_case = pytest.mark.parametrize("case", CASES, ids=repr)


def leaves(arrays, device="cpu"):
    return [Value(array).to(device).requires_grad_(array.dtype.kind == "f") for array in arrays]


def floats(values):
    return [value for value in values if value.requires_grad]


def gradients_of(function, values, upstream):
    return tn.gradients(function(*values), floats(values), upstream)


def assert_slopes(measure, arrays, gradients, rng):
    """Each float array's gradient gives the central difference of `measure` along a random direction."""
    positions = [position for position, array in enumerate(arrays) if array.dtype.kind == "f"]
    for position, gradient in zip(positions, gradients, strict=True):
        step = 1e-6 * rng.standard_normal(arrays[position].shape)
        ahead, behind = (
            measure([*arrays[:position], np.asarray(arrays[position] + move), *arrays[position + 1 :]])
            for move in (step, -step)
        )
        assert gradient.shape == step.shape
        assert_allclose((gradient.numpy() * step).sum(), (ahead - behind) / 2, rtol=1e-6, atol=1e-12)


DIFFERENTIABLE = [
    c for c in CASES if c.function(*leaves(c.arguments(np.random.default_rng(0)))).requires_grad
]
every_differentiable_case = pytest.mark.parametrize("case", DIFFERENTIABLE, ids=repr)


def declared_ops():
    names = (f"tinygrad_nu.ops.{module.name}" for module in pkgutil.iter_modules(tn.ops.__path__))
    modules = map(importlib.import_module, names)
    return {item for module in modules for item in vars(module).values() if isinstance(item, tn.Op)}


def test_every_op_and_every_rule_is_reached(rng):
    used, rules = set(), set()

    class Tally(Observer):
        def on_op(self, op, inputs, options, out):
            used.add(op)
            rules.update((op, op.signature.input_name(i)) for i, x in enumerate(inputs) if x.requires_grad)

    with observing(Tally()):
        for case in CASES:
            case.function(*leaves(case.arguments(rng)))
    declared = declared_ops()
    assert declared - used == {tn.operation.CONSTANT, tn.ops.to_device}  # the latter needs two devices
    assert {(op, name) for op in declared & used for name in op.rules} - rules == {
        (tn.masked_softmax, "mask")
    }


def test_only_steps_and_masks_have_no_gradient():
    constant = {case.name.split("-")[0] for case in set(CASES) - set(DIFFERENTIABLE)}
    steps = {"sign", "floor", "floor_divide", "argmax", "argmin", "astype", "detach", "check_ids", "uniform"}
    comparisons = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    steps |= {"ceil", "trunc", "rint", "round", "one_hot", "argsort", "argtopk", "angle", "imag"}
    comparisons |= {"isnan", "isinf", "isfinite", "check_unique"}
    assert constant == steps | comparisons | {"logical_and", "logical_or", "logical_not", "any", "all", "sum"}


@every_case
def test_value_and_dtype(case, rng, device):
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-4)]:
        arrays = case.arguments(rng, dtype)
        out = case.function(*leaves(arrays, device))
        assert out.device == device
        assert_allclose(out.numpy(), case.reference(*arrays), rtol=tolerance, atol=tolerance, strict=True)


@every_differentiable_case
def test_gradient(case, rng, costly_device):
    for sizes in [(2, 3, 4), (1, 2), (1,)]:
        arrays = case.arguments(rng, sizes=sizes)
        upstream = rng.standard_normal(case.reference(*arrays).shape)
        gradients = gradients_of(case.function, leaves(arrays, costly_device), upstream)
        assert {gradient.device for gradient in gradients} == {costly_device}
        assert_slopes(lambda moved: (case.reference(*moved) * upstream).sum(), arrays, gradients, rng)  # noqa: B023


@every_differentiable_case
def test_second_order(case, rng, costly_device):
    """The upstream gradient is an input too, so that the rules of linear ops are differentiated as well."""
    arrays = case.arguments(rng)
    weights = [rng.standard_normal(array.shape) for array in arrays if array.dtype.kind == "f"]
    arrays.append(rng.standard_normal(case.reference(*arrays).shape))

    def weighted_gradient(*values):
        gradients = gradients_of(case.function, values[:-1], values[-1])
        return sum((gradient * weight).sum() for gradient, weight in zip(gradients, weights))

    second = gradients_of(weighted_gradient, leaves(arrays, costly_device), None)
    assert_slopes(lambda moved: weighted_gradient(*leaves(moved)).item(), arrays, second, rng)


@every_differentiable_case
def test_float32_backward_stays_float32_and_reads_no_data(case, rng):
    values = leaves(case.arguments(rng, np.float32))
    out = case.function(*values)
    upstream = Value(rng.standard_normal(out.shape), dtype=out.dtype)

    class Watch(Observer):
        def on_op(self, op, inputs, options, made):
            assert made.dtype != np.float64 or out.dtype == np.float64

        def on_escape(self, value, how):
            raise AssertionError("a rule read data")

    with observing(Watch()):
        out.backward(upstream)
    assert all((x.grad.shape, x.grad.dtype) == (x.shape, np.float32) for x in floats(values))


@every_case
def test_no_array_is_written_into_and_layout_does_not_matter(case, rng):
    arrays = case.arguments(rng)
    plain, strided = leaves(arrays), leaves(arrays)
    for value in strided:
        value._array = np.array(value._array, order="F")
        value._array.flags.writeable = False
    expected, out = case.function(*plain), case.function(*strided)
    assert_allclose(out.numpy(), expected.numpy(), atol=1e-12)
    if out.requires_grad:
        upstream = rng.standard_normal(out.shape)
        for a, b in zip(
            *(tn.gradients(y, floats(xs), upstream) for y, xs in [(out, strided), (expected, plain)])
        ):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-12)


@every_case
def test_empty_axes(case, rng, costly_device):
    """Where NumPy has an answer, ours is the same, and the gradients have their inputs' shapes."""
    for sizes in [(0,), (0, 2), (0, 2)]:
        arrays = case.arguments(rng, sizes=sizes)
        with warnings.catch_warnings(action="ignore"):  # the mean of nothing is NaN, with a warning
            warnings.filterwarnings("error", "Out of bound index")  # an IndexError from NumPy 2.3 on
            try:
                expected = case.reference(*arrays)
            except (ValueError, IndexError, DeprecationWarning):
                continue
            values = leaves(arrays, costly_device)
            out = case.function(*values)
            assert_allclose(out.numpy(), expected, atol=1e-12, strict=True)
            if out.requires_grad:
                out.sum().backward()
                assert_array_equal([x.grad.shape == x.shape for x in floats(values)], True)
