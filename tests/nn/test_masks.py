"""A mask that can be read in two ways is reported, and one that is refused changes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import models, nn
from tinygrad_nu.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")
PADDING = np.arange(3) < np.array([[1], [2], [3]])


@pytest.mark.parametrize(
    "layer", [nn.SelfAttention(6, 3), nn.TransformerBlock(6, 3, 4)], ids=["alone", "block"]
)
def test_a_padding_mask_for_as_many_sequences_as_positions(layer):
    x = tn.randn(3, 3, 6)
    with pytest.warns(UserWarning, match=r"ambiguous.*mask\[:, None\].*mask\[None\]") as caught:
        ambiguous = layer(x, PADDING)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(layer(x, PADDING[None]).numpy(), ambiguous.numpy())
    assert_allclose(layer(x, PADDING[:, None])[1, :2].numpy(), layer(x[1, :2]).numpy(), atol=1e-6)


@pytest.mark.parametrize(
    ("q", "mask"),
    [((2, 2, 5, 4), (2, 1, 5)), ((2, 2, 5, 4), (2, 5, 5)), ((5, 2, 5, 4), (5, 5)), ((5, 5, 4), (5, 5))],
)
def test_a_first_axis_that_could_be_the_batch(q, mask):
    q, mask = tn.randn(q), np.ones(mask, bool)
    with pytest.warns(UserWarning, match="ambiguous"):
        F.attention(q, q, q, mask)
    assert F.attention(q, q, q, mask[(None,) * (q.ndim - mask.ndim)]).shape == q.shape


def test_masks_with_one_reading_are_taken_in_silence():
    layer = nn.SelfAttention(6, 3)
    for x, mask in [((3, 6), PADDING), ((2, 3, 6), PADDING), ((3, 3, 6), PADDING[0]), ((1, 1, 6), [[True]])]:
        assert layer(tn.randn(x), mask).shape == x
    assert layer(tn.randn(8, 8, 6), np.tri(8, dtype=bool)).shape == (8, 8, 6)
    assert models.WindowTransformer(5, 2, 4, heads=2)([[0, 2], [3, 4]]).shape == (2, 5)


@pytest.mark.parametrize("mask", [np.ones((2, 2), bool), np.ones(5), np.ones((2, 4, 2, 5), bool)])
def test_a_refused_mask_leaves_the_cache_as_it_was(mask):
    block, x, cache = nn.TransformerBlock(6, 3, 4), tn.randn(2, 5, 6), nn.KeyValueCache()
    block(x[:, :3], cache=cache)
    with pytest.raises((TypeError, ValueError), match="mask"):
        block(x[:, 3:], mask, cache)
    assert_allclose(block(x[:, 3:], cache=cache).numpy(), block(x)[:, 3:].numpy(), atol=1e-5)


@pytest.mark.parametrize("options", [(0.1,), (0.0, True)])
def test_pytorch_s_order_of_arguments_is_refused(options):
    with pytest.raises(TypeError, match="pass them by name"):
        F.attention(*[np.ones((2, 2))] * 3, None, *options)
