"""The derivations by hand agree with autodiff, and `tinygrad-nu check` fails when they do not."""

import ast
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import models
from tinygrad_nu.tools import by_hand
from tinygrad_nu.tools.by_hand import comparison, ops
from tinygrad_nu.tools.by_hand.cases import model_case
from tinygrad_nu.tools.by_hand.convnet import ConvNet
from tinygrad_nu.tools.by_hand.transformer import Transformer
from tinygrad_nu.tools.cli import app


@pytest.fixture
def check(capsys):
    def run(*options):
        with pytest.raises(SystemExit) as stop:
            app.main(["check", *options])
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def one_probe(monkeypatch):
    monkeypatch.setattr(comparison, "PROBES", 1)


def test_every_op_layer_and_parameter_agrees(check):
    status, table = check()
    assert status == 0
    assert "DIFFERS" not in table
    assert "with the hand's to 1e-10" in table
    for name in [*models.MiniTransformer(5).state_dict(), "features.0.weight", "head.1.bias"]:
        assert f"  {name} (" in table
    for title in ("matmul", "im2col", "gather", "masked_softmax", "layernorm", "conv2d", "attention"):
        assert f"\n{title}" in table


@pytest.mark.parametrize("factor", [1 + 1e-7, np.nan])
def test_a_wrong_rule_in_the_engine_fails_the_check(check, monkeypatch, one_probe, factor):
    right = tn.tanh.rules["x"]
    monkeypatch.setitem(tn.tanh.rules, "x", lambda *arguments: right(*arguments) * factor)
    status, table = check("--brief")
    assert status == 1
    assert table.endswith("The results differ for: tanh; ConvNet.\n")


def test_a_wrong_derivation_fails_the_check(check, monkeypatch, one_probe):
    def overwriting(dy, x, index):
        dx = np.zeros_like(x)
        dx[index] = dy
        return dx

    monkeypatch.setattr(ops, "gather_backward", overwriting)
    status, table = check("--brief")
    assert status == 1
    assert table.endswith("The results differ for: gather; MiniTransformer.\n")


def test_finite_differences_catch_a_mistake_that_both_share(rng):
    x = tn.Value([1.0, 2.0], requires_grad=True)
    case = comparison.Case(
        "square", x * x.detach(), {"x": x}, lambda w: w["x"] ** 2, lambda dy, w: {"x": dy * w["x"]}
    )
    result = comparison.compare(case, rng)
    assert result.rows[0].hand_gap == 0
    assert not result.agrees


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "leaky_relu", "linear"])
def test_a_deeper_convnet_agrees(rng, activation):
    model = models.ConvNet(2, 23).add_conv1d(3, 4, activation).add_max_pool1d(3).add_conv1d(4, 2, "tanh")
    model.set_fc_head([20, (5, activation), 3])
    hand = partial(ConvNet, features=[activation, 3, "tanh"], head=[activation, "linear"])
    case = model_case(rng, model, hand, rng.standard_normal((3, 2, 23)), rng.random((3, 3)))
    assert comparison.compare(case, rng).agrees


@pytest.mark.parametrize(("width", "heads", "length"), [(9, 3, 5), (4, 1, 1)])
def test_a_transformer_with_a_final_norm_agrees(rng, one_probe, width, heads, length):
    model = models.MiniTransformer(7, 5, width, heads, d_ff=6, layers=3, final_norm=True)
    text = rng.integers(7, size=(2, length + 1))
    case = model_case(rng, model, partial(Transformer, heads=heads, blocks=3), text[:, :-1], text[:, 1:])
    assert comparison.compare(case, rng).agrees


@pytest.mark.parametrize("module", ["ops", "layers", "network", "convnet", "transformer"])
def test_the_derivations_import_nothing_from_the_engine(module):
    tree = ast.parse(Path(by_hand.__file__).with_name(f"{module}.py").read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [node for node in imports if getattr(node, "level", 0) > 1] == []
    assert not any(word in ast.unparse(node) for node in imports for word in ("tinygrad_nu", "cases"))
