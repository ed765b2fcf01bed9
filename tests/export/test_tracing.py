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
        (Stateful(), "changes total"),
        (lambda x: cube(x), LINE + "cube cannot be exported: .*composite"),
        (lambda x: tn.scan(lambda c, _: (cube(c), None), x, length=9)[0], LINE + "cube cannot"),
        (tn.models.SignalClassifier(4, 4, 2).predict, "export the model itself"),
        (lambda x: np.asarray(x), r"on the Value itself\n"),
        (lambda x: np.median(x), r"Build it from ops\n"),
        (lambda x: x.shape[0], "returns int"),
        (lambda x: None, "returns nothing"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(ExportError, match=message):
        trace_for_export(f, [X])


class Changing(nn.Module):
    calls = 0

    def __init__(self, change):
        self.change, self.total, self.h, self.t = change, tn.Value(X), None, 0
        self.log, self.seen, self.table, self.counts = [], set(), {"n": 0}, np.zeros(1)

    def forward(self, x):
        self.change(self, x)
        return x * 2


@pytest.mark.parametrize("through_a_function", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda m, x: setattr(m, "total", m.total + x),
        lambda m, x: setattr(m, "h", x if m.h is None else m.h + x),
        lambda m, x: setattr(m, "t", m.t + 1),
        lambda m, x: setattr(m, "new", x),
        lambda m, x: setattr(Changing, "calls", m.calls + 1),
        lambda m, x: m.log.append(x * 2),
        lambda m, x: m.seen.add(1),
        lambda m, x: m.table.update(n=m.table["n"] + 1),
        lambda m, x: m.counts.fill(1),
    ],
)
def test_state_is_refused_and_put_back(change, through_a_function):
    before = dict(vars(m := Changing(change)))
    with pytest.raises(ExportError, match="keeps nothing between calls"):
        trace_for_export((lambda x: m(x)) if through_a_function else m, [X])
    assert vars(m).keys() == before.keys() and all(vars(m)[key] is x for key, x in before.items())
    assert (m.log, m.seen, m.table, m.counts[0], Changing.calls) == ([], set(), {"n": 0}, 0, 0)


def test_a_counter_in_a_closure_is_refused_and_put_back():
    count = 0

    def f(x):
        nonlocal count
        return x * (count := count + 1)

    with pytest.raises(ExportError, match="changes count"):
        trace_for_export(f, [X])
    assert count == 0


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
    with pytest.raises(TypeError, match=r"an example of each input.* none for x"):
        tn.export(network(), tmp_path / "net.onnx")
    with pytest.raises(TypeError, match="mode is a str"):
        trace_for_export(lambda x, mode: x, [X, "fast"])
    with pytest.raises(TypeError, match="'labels' does not"):
        trace_for_export(network(), [X], {"labels": [1, 2]})
    assert not list(tmp_path.iterdir())
