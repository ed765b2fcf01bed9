"""An update that is aimed at a copy of a parameter reaches the parameter, or is reported."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

pytestmark = pytest.mark.filterwarnings("error")
FILLS = [name for name in nn.init.__all__ if name.endswith("_")]
VIEWS = {
    "slice": lambda w: w[1:2],
    "row": lambda w: w[0],
    "entry": lambda w: w[1, 2],
    "T": lambda w: w.T,
    "reshape": lambda w: w.reshape(-1),
    "columns": lambda w: w.T[::2],
}


def fill(name, tensor):
    tn.seed(0)
    return getattr(nn.init, name)(tensor, *[7.0] * (name == "constant_"))


def weight(device="cpu"):
    return nn.Parameter(Value(np.full((3, 4), 9.0)).to(device))


@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("recording", [True, False])
def test_filling_data_fills_the_parameter(name, recording, device):
    w, expected = weight(device), fill(name, weight()).numpy()
    filled = (fill if recording else tn.no_grad()(fill))(name, w.data)
    assert_array_equal(w.numpy(), expected)
    assert_array_equal(filled.numpy(), expected)
    assert (w.requires_grad, w.is_leaf, w.device) == (True, True, device)


@pytest.mark.parametrize("name", VIEWS)
def test_filling_a_recorded_view_fills_those_entries(name, device):
    w, expected = weight(device), np.full(12, 9.0)
    filled = nn.init.normal_(VIEWS[name](w)).numpy()
    expected[VIEWS[name](np.arange(12).reshape(3, 4))] = filled
    assert (filled != 9).all()
    assert_array_equal(w.numpy().ravel(), expected)


def test_views_that_were_taken_together_do_not_undo_each_other():
    bias = nn.Parameter(np.zeros(4))
    for number, gate in enumerate(tn.split(bias.reshape(2, 2), 2), 1):
        nn.init.constant_(gate, number)
    assert bias.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("view", [*VIEWS.values(), Value.detach], ids=[*VIEWS, "detach"])
@pytest.mark.parametrize("way", ["no_grad", "data", "frozen", "grad"])
def test_filling_an_unrecorded_view_is_reported(view, way):
    w = weight().requires_grad_(way != "frozen")
    w.grad = np.ones(w.shape)
    with tn.no_grad():
        copy = view({"data": w.data, "grad": w.grad}.get(way, w))
    with pytest.warns(UserWarning, match=r"test_init_views.py:\d+: this fills a copy") as caught:
        nn.init.constant_(copy, 7.0)
    assert caught[0].filename == __file__
    assert (w.numpy() == 9).all()


def test_a_gradient_can_be_filled():
    layer = nn.Linear(3, 2)
    layer(np.ones((2, 3))).sum().backward()
    nn.init.constant_(layer.weight.grad, 7.0)
    nn.init.constant_(layer.bias.grad.data, 5.0)
    assert (layer.weight.grad.tolist(), layer.bias.grad.tolist()) == ([[7] * 3] * 2, [5] * 2)


def test_a_tensor_of_one_s_own_is_filled_in_silence():
    w = weight()
    for own in (Value(w), Value(0.0), nn.Buffer(w), tn.zeros_like(w), tn.randn(6).reshape(2, 3), w.data * 2):
        assert (nn.init.ones_(own).numpy() == 1).all()
    assert (w.numpy() == 9).all()


def test_what_cannot_be_filled_is_refused():
    with pytest.raises(TypeError, match="not ndarray"):
        nn.init.ones_(weight().numpy())
    with pytest.raises(RuntimeError, match="only a leaf"):
        nn.init.ones_((weight() * 2)[0])


def test_an_optimizer_or_clipping_that_is_given_copies_says_so():
    w = weight()
    w.sum().backward()
    for copy in (w.data, w.detach(), w.grad):
        with pytest.warns(UserWarning, match="never updated"):
            nn.optim.SGD([copy]).step()
        for clip in (nn.clip_grad_norm, nn.clip_grad_value):
            with pytest.warns(UserWarning, match="nothing is clipped"):
                clip([copy], 1.0)
    quiet = [w.detach().requires_grad_(), w.detach().requires_grad_(False), weight().requires_grad_(False)]
    nn.optim.SGD(quiet).step()
    assert nn.clip_grad_norm(quiet, 1.0).item() == 0
