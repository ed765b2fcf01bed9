"""What all formats share: the pure program, its names, and the refusals."""

from collections import namedtuple

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.exporting.tracing import ExportError, trace_for_export

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Dropout(0.5), nn.Linear(5, 2))


def test_a_module_is_traced_as_in_evaluation_and_left_as_it_was():
    model = network()
    before = model.state_dict()
    program = trace_for_export(model, [X]).program
    weights = {x.name: x.constant for x in program.tensors() if x.name in before}
    assert {"0.weight", "1.running_mean", "3.bias"} <= set(weights)
    assert all(np.array_equal(array, before[name]) for name, array in weights.items())
    assert len(program.inputs) == 1 and all(part.training for part in model.modules())
    assert all(np.array_equal(array, before[name]) for name, array in model.state_dict().items())


@pytest.mark.parametrize(
    ("f", "examples", "inputs", "outputs"),
    [
        (lambda signal: signal * 2, [X], ["signal"], ["output"]),
        (
            lambda x, pair: (x, pair[0] + pair[1]),
            [X, (X, X)],
            ["x", "pair_0", "pair_1"],
            ["output_0", "output_1"],
        ),
        (lambda x, mask: {"x": x * 2, "none": None}, [X, None], ["x"], ["x_2"]),
        (lambda *xs: namedtuple("Pair", "low high")(*xs), [X, X], ["input", "input_2"], ["low", "high"]),
    ],
)
def test_names(f, examples, inputs, outputs):
    exported = trace_for_export(f, examples)
    assert (exported.inputs, exported.outputs) == (inputs, outputs)


@tn.op
def cube(x):
    return x**3


class Stateful(nn.Module):
    def __init__(self):
        self.total = tn.Value(X)

    def forward(self, x):
        self.total = self.total + x
        return self.total


NORM, RNG = nn.BatchNorm1d(3), np.random.default_rng(0)
LINE = r"test_tracing.py:\d+\)?: "


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x * x.sum().item(), LINE + r"\.item\(\) needs .* an exported function"),
        (lambda x: x[x > 0], LINE + r"the shape of x\[mask\]"),
        (lambda x: x + tn.rand(3), LINE + "uniform cannot be exported: it draws random numbers"),
        (lambda x: x + RNG.normal(size=3), "random numbers"),
        (lambda x: NORM(x), LINE + r"\w+ cannot be exported: it updates"),
        (Stateful(), LINE + "add cannot be exported: it reads total"),
        (lambda x: cube(x), LINE + "cube cannot be exported: .*composite"),
        (lambda x: tn.scan(lambda c, _: (cube(c), None), x, length=9)[0], LINE + "cube cannot"),
        (tn.models.SignalClassifier(4, 4, 2).predict, "export the model itself"),
        (lambda x: x.shape[0], "returns int"),
        (lambda x: None, "returns nothing"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(ExportError, match=message):
        trace_for_export(f, [X])


def test_attributes_that_a_forward_sets_are_put_back():
    total = (model := Stateful()).total
    with pytest.raises(ExportError):
        trace_for_export(model, [X])
    assert model.total is total


def test_a_large_module_is_refused_before_it_runs():
    model = nn.Linear(1024, 1024)
    model.register_forward_pre_hook(lambda *_: pytest.fail("it ran"))
    with pytest.raises(ExportError, match=r"take 4 MiB.* at most 1 MiB"):
        trace_for_export(model, [X], most_bytes=1 << 20)


def test_wrong_arguments(tmp_path):
    with pytest.raises(ExportError, match=r"end its name with \.onnx"):
        tn.export(network(), tmp_path / "net.pt", X)
    with pytest.raises(TypeError, match="a file's name"):
        tn.export(network(), X, tmp_path / "net.onnx")
    with pytest.raises(TypeError, match="mode is a str"):
        trace_for_export(lambda x, mode: x, [X, "fast"])
    with pytest.raises(TypeError, match="'labels' does not"):
        trace_for_export(network(), [X], {"labels": [1, 2]})
    assert not list(tmp_path.iterdir())
