"""A trace computes no large results, and nothing that a user can see shows it."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import every_op
from tinygrad_nu import models, nn
from tinygrad_nu.compiler.frontend.tracing import fingerprint, trace
from tinygrad_nu.ir import sketching
from tinygrad_nu.nn import functional as F
from tinygrad_nu.support.placeholders import computed, is_placeholder

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(sketching, "LARGE", 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_op_has_the_same_trace_and_on_demand_the_same_numbers(all_large, dtype):
    placeholders = 0
    for function, arrays in every_op(5, dtype):
        arguments = list(map(tn.Value, arrays))
        traces = [trace(lambda: function(*arguments), arguments, [], full) for full in (False, True)]  # noqa: B023
        assert str(traces[0].program) == str(traces[1].program)
        assert fingerprint(traces[0], arguments) == fingerprint(traces[1], arguments)
        with sketching.sketching():
            sketched = function(*arguments)
        for name, expected in function(*arguments).items():
            placeholders += is_placeholder(sketched[name]._array)
            np.testing.assert_allclose(
                computed(sketched[name]._array), expected.numpy(), 1e-5, 1e-6, err_msg=name
            )
    assert placeholders > 100


def _transformer():
    return (
        models.MiniTransformer(20, 2048, 16, 2, 32, layers=1, dropout=0.1),
        np.zeros((2, 2048), int),
        (2, 2048),
    )


def _convolutions():
    layers = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.AvgPool2d(8)
    return nn.Sequential(*layers, nn.Flatten()), np.ones((64, 1, 100, 100), np.float32), 64


def _rematerialised():
    model, *data = _transformer()
    model.blocks = list(map(tn.remat, model.blocks))
    return model, *data


@pytest.mark.parametrize("case", [_transformer, _convolutions, _rematerialised])
def test_a_trace_takes_less_memory_than_one_large_result(case):
    model, x, targets = case()  # the scores take 67 MB, and the second convolution's result 38 MB
    tracemalloc.start()
    try:
        trace(lambda: F.cross_entropy(model(x), np.zeros(targets, int)).backward(), [], [])
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_users_op_sees_real_numbers(all_large, backend):
    @tn.op
    def strict(x):
        assert x.tolist() == [3, 5]
        return x

    assert tn.jit(lambda x: strict(x * 2 + 1) * 2, backend)([1.0, 2.0]).tolist() == [6, 10]


def test_a_users_composite_is_differentiated_without_a_false_alarm(all_large, backend):
    cube = tn.composite(lambda x: x * x * x)
    assert tn.jit(tn.grad(lambda x: cube(x + 1).sum()), backend)([1.0, 2.0]).tolist() == [12, 27]


def test_a_computed_index_is_in_range_or_raises_the_eager_error_even_at_the_first_call(all_large, backend):
    def function(x, i):
        return tn.gather(x, i * 2 - 1)

    with pytest.raises(IndexError, match=r"test_sketching.py.*index 5 is outside \[0, 3\)"):
        tn.jit(function, backend)([4.0, 5.0, 6.0], np.array([3]))
    assert tn.jit(function, backend)([4.0, 5.0, 6.0], np.array([1])).tolist() == [5]


def test_a_wrong_shape_raises_the_eager_error(all_large):
    def function(x):
        return (x + 1) @ x

    errors = []
    for each in (function, tn.jit(function)):
        with pytest.raises(ValueError, match="3 != 2") as caught:
            each(tn.Value(np.ones((2, 3))))
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_a_loss_warns_of_the_real_numbers_and_only_of_those(all_large):
    tn.jit(lambda score, y: F.hinge_loss(score, 2 * y - 1), "numpy")([0.5, 0.5], [0, 1])
    with pytest.warns(UserWarning, match="a target of 3 is"):
        tn.jit(lambda score, y: F.hinge_loss(score, 2 * y - 1), "numpy")([0.5, 0.5], [0, 2])


def test_what_is_printed_or_kept_has_its_numbers(all_large, capsys):
    kept = {}

    def function(x):
        print(x * 2)
        kept["value"], kept["copy"] = x * 3, tn.Value(x * 4)

    tn.jit(function, "numpy").prepare([1.0, 2.0])
    assert capsys.readouterr().out == "Value([2., 4.])\n"
    assert (kept["value"].tolist(), kept["copy"].tolist()) == ([3, 6], [4, 8])


def test_a_mask_that_is_computed_from_constants_gives_its_real_shape(all_large, backend):
    picked = tn.jit(lambda x: (x * 2)[tn.less(np.arange(4), 3)], backend)([1.0, 2.0, 3.0, 4.0])
    assert picked.tolist() == [2, 4, 6]
