"""Cross-attention, grouped queries, rotary positions, `scale`, and the cache of fixed capacity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn.functional import attention

pytestmark = pytest.mark.filterwarnings("error")


def ones(*shape):
    return np.ones(shape)


def test_a_shared_head_is_a_repeated_one(rng):
    q, k, v = rng.normal(size=(2, 6, 3, 4)), rng.normal(size=(2, 2, 5, 4)), rng.normal(size=(2, 3, 5, 7))
    weights = np.exp(0.3 * q @ k.repeat(3, 1).mT)
    expected = weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 1)
    assert_allclose(attention(q, k, v, scale=0.3, enable_gqa=True).numpy(), expected)


def test_rotary_positions_multiply_by_complex_phases(rng):
    layer, x = nn.SelfAttention(4, 1, rotary=100, dtype=float), rng.normal(size=(5, 4))
    phases = np.exp(1j * np.outer(np.arange(5), [1, 0.1]))
    q, k = ((y[:, :2] + 1j * y[:, 2:]) * phases for y in (layer.query(x).numpy(), layer.key(x).numpy()))
    expected = layer.output(tn.softmax((q @ k.conj().T).real / 2) @ layer.value(x))
    assert_allclose(layer(x).numpy(), expected.numpy())


@pytest.mark.parametrize("capacity", [None, 7, 9])
@pytest.mark.parametrize("options", [{}, {"kv_heads": 2, "rotary": 50, "scale": 0.4}, {"kv_heads": 1}])
def test_pieces_through_a_cache_equal_the_whole(capacity, options, rng, device):
    block = nn.TransformerBlock(8, 4, 8, dtype=float, **options).to(device)
    positions, cache = nn.PositionalEmbedding(7, 8), nn.KeyValueCache(capacity)
    x, seen = tn.Value(rng.normal(size=(2, 7, 8))).to(device), rng.random((2, 1, 9)) < 0.7
    with tn.no_grad():
        whole = block(positions(x), seen[..., :7]).numpy()
        for a, b in [(0, 3), (3, 4), (4, 7)]:
            piece = block(positions(x[:, a:b], cache.length), seen[..., : capacity or b], cache)
            assert_allclose(piece.numpy(), whole[:, a:b], atol=1e-12)
    assert int(cache.length) == 7


def test_without_causal_a_fixed_cache_shows_all_that_is_filled(rng):
    q, k, v = rng.normal(size=(3, 2, 5, 4))
    attention(q[:, :2], k[:, :2], v[:, :2], cache=(cache := nn.KeyValueCache(8)))
    cache.select([1, 1, 0])
    q, k, v = q[[1, 1, 0]], k[[1, 1, 0]], v[[1, 1, 0]]
    found = attention(q[:, 2:], k[:, 2:], v[:, 2:], cache=cache)
    assert_allclose(found.numpy(), attention(q[:, 2:], k, v).numpy())


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_one_program_serves_every_position_until_the_cache_is_full(backend, rng):
    layer, cache = nn.SelfAttention(8, 2, True, kv_heads=1, rotary=50, dtype=float), nn.KeyValueCache(6)
    x, step, programs = rng.normal(size=(6, 8)), tn.jit(lambda x: layer(x, cache=cache), backend), []
    with tn.no_grad():
        for t in range(6):
            assert_allclose(step(x[t : t + 1]).numpy()[0], layer(x).numpy()[t], atol=1e-12)
            programs.append(step.program())
        assert all(program is programs[1] for program in programs[1:])  # the first call made the buffers
        keys = cache.keys.numpy().copy()
        with pytest.raises(IndexError, match="the cache is full: position 6"):
            step(x[:1])
    assert int(cache.length) == 6 and np.array_equal(cache.keys.numpy(), keys)


def test_gradients_of_a_decoder_block_match_finite_differences(rng):
    block = nn.TransformerBlock(
        8, 4, 4, activation="gelu", cross_attention=True, kv_heads=2, rotary=9, dtype=float
    )
    assert tn.gradcheck(
        lambda x, memory: block(x, memory=memory), rng.normal(size=(3, 8)), rng.normal(size=(2, 8))
    )


def continued(first, second):
    cache = nn.KeyValueCache(4)
    return [attention(x, x, x, cache=cache) for x in (first, second)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: attention(ones(4, 3, 2), ones(2, 3, 2), ones(2, 3, 2)), "pass enable_gqa=True"),
        (
            lambda: attention(ones(4, 3, 2), ones(3, 3, 2), ones(3, 3, 2), enable_gqa=True),
            "divide those of q",
        ),
        (lambda: attention(ones(3, 2), ones(3, 2), ones(3, 2), enable_gqa=True), r"\(..., heads, T, d\)"),
        (lambda: nn.SelfAttention(8, 4, kv_heads=3), "must divide by kv_heads"),
        (lambda: nn.SelfAttention(8, 4, rotary=True), "such as 10000"),
        (lambda: nn.SelfAttention(6, 2, rotary=100), "must be even"),
        (lambda: nn.SelfAttention(4, 2, True)(ones(3, 4), memory=ones(5, 4)), "takes no causal"),
        (lambda: nn.SelfAttention(4, 2)(ones(3, 4), memory=ones(2, 5, 4)), "with the batch of x"),
        (lambda: nn.SelfAttention(4, 2)(ones(3, 4), ones(5, 4)), "must be boolean"),
        (lambda: nn.TransformerBlock(4, 2, 4)(ones(3, 4), memory=ones(5, 4)), "cross_attention=True"),
        (lambda: nn.TransformerBlock(4, 2, 4, cross_attention=True)(ones(3, 4)), "pass memory="),
        (lambda: nn.KeyValueCache(0), "capacity must be"),
        (lambda: nn.KeyValueCache(4).extend(ones(1, 2), ones(1, 2)), "In place of extend"),
        (lambda: nn.SelfAttention(4, 2)(ones(3, 4), cache=nn.KeyValueCache(4)), "tn.no_grad"),
        (lambda: continued(ones(2, 1, 3), ones(1, 1, 3)), "cannot continue"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
