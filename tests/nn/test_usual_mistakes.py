"""What a student tends to write first gets an error that names the line and the fix."""

import warnings

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional as F

LINE = r"test_usual_mistakes\.py:\d+"
x = np.ones((1, 5, 4))


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(7, 3))


def layer_as_a_statement():
    nn.ReLU(inplace=True)(x)


def function_as_a_statement():
    F.dropout(x, inplace=True)


MISTAKES = {
    "dim": (lambda: Value(x).sum(dim=1), "sum takes axis=, keepdims=, but not dim="),
    "two axes of three": (lambda: Value(x).transpose(1, 2), r"all 3 axes, not \(1, 2\).*swapaxes"),
    "no return": (lambda: nn.functional.mse_loss(None, x), "None: a `return` may be missing"),
    "numbered layer": (lambda: mlp()(x), rf"^Sequential\.2 \({LINE}\): .* 8 != 7"),
    "class for layer": (lambda: nn.Sequential(nn.ReLU), r"ReLU is a class.*ReLU\(\.\.\.\)"),
    "output and state": (lambda: nn.Linear(3, 2)(nn.GRU(4, 3)(x)), "tuple of Values.*Unpack"),
    "no parentheses": (lambda: nn.optim.SGD(mlp().parameters), "add the parentheses"),
    "clipping a model": (lambda: nn.clip_grad_norm(mlp(), 1), r"model.parameters\(\), not the model"),
    "negative rate": (lambda: nn.optim.SGD(mlp().parameters(), lr=-1), f"^{LINE}: lr must .* not -1"),
    "in place, layer": (layer_as_a_statement, f"{LINE}.*Keep the result"),
    "in place, function": (function_as_a_statement, "Keep the result"),
    "groups": (lambda: nn.Conv2d(4, 6, 3, groups=4), "groups=4 must divide both"),
    "grouped weight": (lambda: F.conv1d(x, np.ones((2, 5, 1)), groups=2), r"in / groups.*5 != 10"),
    "groups of channels": (lambda: nn.GroupNorm(2, 4)(x), r"\(1, 5, 4\) must be .* C = 4"),
    "scale of a norm": (lambda: F.rms_norm(x, 4, np.ones(5)), r"weight \(5,\) must have the shape \(4,\)"),
    "bicubic": (lambda: nn.Upsample(4, mode="bicubic"), "'bicubic' is not supported"),
    "bilinear signal": (lambda: F.interpolate(x, 8, mode="bilinear"), r"must be \(N, C, H, W\)"),
    "no size": (lambda: F.interpolate(x), "either size or scale_factor"),
    "padding row": (lambda: nn.Embedding(3, 2, padding_idx=3), "not one of the table's 3 rows"),
    "classes second": (lambda: F.nll_loss(x, np.zeros((1, 4), int)), r"x.transpose\(0, 2, 1\)"),
    "class weights": (lambda: F.cross_entropy(x, x / 4, [1.0]), "one number for each class"),
    "weights third": (lambda: F.binary_cross_entropy(x, x, x), "pass weights as weight="),
    "pos_weight": (lambda: nn.BCEWithLogitsLoss(pos_weight=x.T)(x, x), "pos_weight .* must broadcast"),
    "axis and dim": (lambda: F.softmax(x, 0, dim=1), "give one of them"),
    "no metric": (lambda: nn.optim.ReduceLROnPlateau(nn.optim.SGD(mlp().parameters())).step(), "one number"),
    "key of a method": (lambda: nn.ModuleDict({"train": mlp()}), "'train' cannot name a part"),
    "summary of nothing": (lambda: nn.summary(mlp()), r"nn.summary\(model, x\)"),
    "rate as text": (lambda: nn.optim.Adam(mlp().parameters(), lr="1e-3"), f"^{LINE}: lr .* not '1e-3'"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_error_names_the_cause(name):
    run, message = MISTAKES[name]
    with pytest.raises((TypeError, ValueError), match=message):
        run()


def test_backward_through_a_compiled_model_names_the_line():
    output = tn.jit(nn.Linear(4, 3), backend="numpy")(x)
    with pytest.raises(RuntimeError, match=f"^{LINE}: no gradient can pass"):
        output.sum().backward()


def test_a_parameter_that_was_scaled_afterwards_is_warned_of():
    model = nn.Linear(4, 3)
    model.gain = nn.Parameter(np.ones(3)) / 2 * 0.01
    with pytest.warns(UserWarning, match="Linear.gain is the result of multiply.*not be trained") as caught:
        assert len(model.parameters()) == 2
    assert caught[0].filename == __file__


def test_results_that_a_module_keeps_are_not_warned_of():
    model = nn.Linear(4, 3)
    model.output, model.penalty = model(x), (model.weight**2).sum()
    model.target = nn.Linear(4, 3)(x).sum()
    with warnings.catch_warnings(action="error"):
        assert len(model.parameters()) == 2


def test_a_loss_can_be_rounded_for_printing():
    assert (round(Value(2.718), 2), round(Value([2.718]))) == (2.72, 3)
