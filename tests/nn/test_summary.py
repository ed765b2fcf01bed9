"""`nn.summary` counts what ran, and changes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import tinygrad_nu as tn
from tinygrad_nu import nn


class Repeated(nn.Module):
    def __init__(self):
        self.layers = nn.ModuleList([nn.Linear(3, 3), nn.Linear(3, 5, bias=False).requires_grad_(False)])
        self.unused = nn.Linear(1, 1)

    def forward(self, x, times=1):
        for _ in range(times):
            x = self.layers[0](x)
        self.last = tn.einsum("ni,nj->ij", x, self.layers[1](x))
        return self.last, {"x": x}


@pytest.mark.parametrize(
    ("layer", "shape", "count"),
    [
        (nn.Linear(3, 5), (2, 7, 3), 2 * 7 * 3 * 5),
        (nn.Conv2d(4, 6, 3, groups=2), (2, 4, 5, 5), 2 * 6 * 9 * (2 * 9)),
        (nn.ConvTranspose1d(2, 3, 4, stride=2), (1, 2, 5), 5 * 2 * 3 * 4),
        (nn.SelfAttention(4, 2), (3, 4), 4 * 3 * 4 * 4 + 2 * 3 * 3 * 4),
        (nn.LSTM(3, 2), (5, 1, 3), 5 * 4 * 2 * (3 + 2)),
        (nn.BatchNorm1d(3), (4, 3), 0),
    ],
    ids=lambda item: type(item).__name__ if isinstance(item, nn.Module) else "",
)
def test_multiply_adds(layer, shape, count):
    assert nn.summary(layer, np.ones(shape)).multiply_adds == count


def test_the_rows():
    summary = nn.summary(Repeated(), np.ones((2, 3)), times=2)
    assert summary.rows == [
        ("", "Repeated", [(3, 5), (2, 3)], 1, 29, 96),
        ("layers", "ModuleList", [], 0, 27, 66),
        ("layers.0", "Linear", [(2, 3)], 2, 12, 36),
        ("layers.1", "Linear", [(2, 5)], 1, 15, 30),
        ("unused", "Linear", [], 0, 2, 0),
    ]
    assert "(2, 3) in 2 calls" in str(summary) and "14 of 29 parameters" in str(summary)
    assert [row.path for row in nn.summary(Repeated(), np.ones((2, 3)), depth=1).rows] == [
        "",
        "layers",
        "unused",
    ]


def test_a_plain_list_is_not_a_level():
    model = Repeated()
    model.layers = list(model.layers)
    assert [row.path for row in nn.summary(model, np.ones((2, 3)), depth=1).rows] == [
        "",
        "layers.0",
        "layers.1",
        "unused",
    ]


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_and_the_random_state_stay_as_they_were(fails, rng):
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(4, 1) if fails else Repeated())
    before = model.state_dict(), [list(vars(module)) for module in model.modules()]
    tn.seed(0)
    expected = tn.rand(3).numpy()
    tn.seed(0)
    if fails:
        with pytest.raises(ValueError, match=r"Sequential\.2 .* 3 != 4"):
            nn.summary(model, rng.random((4, 3)))
    else:
        nn.summary(model, rng.random((4, 3)))
    assert_equal((model.state_dict(), [list(vars(module)) for module in model.modules()]), before)
    assert_equal(tn.rand(3).numpy(), expected)
