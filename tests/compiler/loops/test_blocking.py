"""Attention in blocks of rows gives what eager attention does, and stores no matrix of scores."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.attention_graphs import (
    EXTRAS,
    MASKS,
    SMALL,
    WEIGHTS,
    attention_graph,
    library_attention,
    random_attention,
)
from tests.compiler.graphs import assert_agrees
from tinygrad_nu import models, nn
from tinygrad_nu.compiler.c import toolchain
from tinygrad_nu.compiler.c.runner import plan
from tinygrad_nu.compiler.frontend.tracing import trace
from tinygrad_nu.compiler.loops.memory_plan import plan_memory
from tinygrad_nu.compiler.loops.nests import Blocks, buffers

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def small(monkeypatch):
    for setting in SMALL:
        monkeypatch.setattr(*setting)


def planned(function, arrays, threads=1):
    arguments = list(map(tn.Value, arrays))
    return plan(trace(lambda: function(*arguments), arguments, []), threads)


def blocks_of(function, arrays):
    return [item for item in planned(function, arrays)[0].work if isinstance(item, Blocks)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 36))])
def test_random_attention_agrees_with_eager(c, small, monkeypatch, seed):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(3 - (seed + seed // len(WEIGHTS)) % 3))
    function, arrays = random_attention(seed)
    assert blocks_of(function, arrays)
    assert_agrees(function, arrays, c)


@slow
@pytest.mark.parametrize("weights", list(WEIGHTS))
def test_nan_and_infinity_spread_as_in_eager_even_from_hidden_tiles(c, small, weights):
    function, arrays = attention_graph(weights, "causal", sizes=(1, 2, 40, 40, 3), dtype=np.float64)
    compiled = tn.jit(function, backend=c)
    for operand in range(3):
        for position, number in [(1, np.nan), (38, np.nan), (20, np.inf), (38, -np.inf), (38, 1e11)]:
            spoiled = [array.copy() for array in arrays]
            spoiled[operand][0, 1, position, 0] = number
            expected, got = function(*map(tn.Value, spoiled)), compiled(*spoiled)
            for name in expected:
                want = expected[name].numpy()
                room = 1e-6 + 1e-3 * (number == 1e11) * np.abs(want).max(initial=0, where=np.isfinite(want))
                np.testing.assert_allclose(got[name].numpy(), want, 1e-6, room, err_msg=f"{name}, {number}")


@slow
@pytest.mark.parametrize(("threads", "vector_bytes"), [(1, 64), (2, 32), (3, 16)])
def test_tiles_of_the_usual_size(c, monkeypatch, rng, threads, vector_bytes):
    width = min(vector_bytes, toolchain.vector_bytes())
    monkeypatch.setattr(toolchain, "vector_bytes", lambda: width)
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(threads))
    arrays = [rng.normal(size=(heads, 300, 20)).astype(np.float32) for heads in (4, 2, 2)]
    function = library_attention(causal=True, enable_gqa=True)
    assert len(blocks_of(function, arrays)) == 2
    assert_agrees(function, arrays, c)


@pytest.mark.parametrize("weights", [name for name in WEIGHTS if name != "unmasked"])
def test_a_causal_mask_hides_the_same_tiles_however_it_is_applied(small, weights):
    forward, backward = blocks_of(*attention_graph(weights, "causal", ["dropout", "padding"]))
    rows, keys = np.indices(forward.shown.shape)
    np.testing.assert_array_equal(forward.shown, 8 * keys <= 16 * rows + 15)
    np.testing.assert_array_equal(backward.shown, forward.shown)


@pytest.mark.parametrize("mask", list(MASKS))
def test_a_tile_is_shown_only_if_the_mask_shows_some_of_it(small, mask):
    seen = np.broadcast_to(MASKS[mask](np.arange(48)[:, None], np.arange(40)), (48, 40))
    for blocks in blocks_of(*attention_graph("masked_softmax", mask, sizes=(1, 2, 48, 40, 4))):
        np.testing.assert_array_equal(blocks.shown, seen.reshape(3, 16, 5, 8).any(axis=(1, 3)))


@pytest.mark.parametrize("extra", [extra for extra in EXTRAS if extra != "returned"])
def test_no_variation_stores_the_scores(small, extra):
    lowered, _ = planned(*attention_graph("masked_softmax", "causal", [extra], (3, 2, 90, 90, 2)))
    assert max(buffer.size for item in lowered.work for buffer in buffers(item.writes)) < 3 * 2 * 90 * 90


def training_step(context):
    model = models.MiniTransformer(20, context, 16, 2, 32, layers=2, dropout=0.1)
    ids = np.zeros((1, context), np.int64)
    return lambda x: nn.functional.cross_entropy(model(x), x).backward(), [ids]


def test_the_memory_plan_of_a_long_context_has_no_room_for_one_matrix_of_scores():
    lowered, phases = planned(*training_step(1500), threads=2)
    assert sum(plan_memory(phases).sizes) < 1500 * 1500 * 4
    assert max(buffer.size for item in lowered.work for buffer in buffers(item.reads)) < 1500 * 1500 / 4


@slow
@pytest.mark.parametrize("threads", [1, 2])
def test_a_transformer_with_dropout_trains_as_it_does_eagerly(c, monkeypatch, rng, threads):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(threads))
    ids = rng.integers(20, size=(3, 150))

    def losses(compile):
        tn.seed(0)
        model = models.MiniTransformer(20, 150, 16, 2, 32, layers=2, dropout=0.2)
        optimizer = nn.optim.SGD(model.parameters(), 0.5)

        @compile
        def step(x):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), x)
            loss.backward()
            optimizer.step()
            return loss

        return [step(ids).item() for _ in range(4)]

    assert losses(tn.jit) == pytest.approx(losses(lambda step: step), rel=1e-4)


def test_short_contexts_and_dense_layers_are_left_alone(rng):
    assert not blocks_of(*training_step(100))
    layers = nn.Sequential(nn.Linear(16, 512), nn.Softmax(), nn.Linear(512, 16))
    assert not blocks_of(layers, [rng.normal(size=(512, 16)).astype(np.float32)])


def test_scores_that_are_read_across_rows_are_stored_as_before(c, small, rng):
    def function(q, k):
        weights = tn.softmax(q @ k.T)
        return {"result": weights @ k, "shifted": weights[1:] - weights[:-1]}

    arrays = [rng.normal(size=(40, 4)).astype(np.float32) for _ in range(2)]
    assert not blocks_of(function, arrays)
    assert_agrees(function, arrays, c)


def test_the_quicker_exp_of_weights_is_accurate_and_keeps_nan_and_infinity(c, small):
    def function(q, k, shift, v):
        weights = tn.exp(q @ k.T - shift)
        return weights.max(1), weights @ v

    x = np.concatenate([np.linspace(-86, 88.7, 20_001), [-np.inf, -200, 88.8, 1e30, np.inf, np.nan]])
    x, ones = x.astype(np.float32)[:, None], np.ones((16, 1), np.float32)
    compiled = tn.jit(function, backend=c)
    got, _ = compiled(x, ones, np.zeros_like(x), ones)
    assert "= exp_weight_float(" in compiled.source()
    np.testing.assert_allclose(got.numpy(), np.exp(x[:, 0].astype(np.float64)).astype(np.float32), 3e-7)


def test_a_tiny_weight_keeps_its_logarithm(c):
    def entropy(q, k, v):
        weights = tn.softmax(q @ k.T)
        return weights @ v, -(weights * tn.log(weights)).sum(-1).mean()

    q, k = np.ones((128, 1), np.float32), np.zeros((128, 1), np.float32)
    k[0] = -87
    compiled = tn.jit(entropy, c)
    assert compiled(q, k, q)[1].item() == pytest.approx(np.log(127))
    assert "in blocks" in compiled.source()
