"""Layers and losses against their formulas, written out in loops or worked out by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_convolution(rng):
    x, weight, bias = (rng.standard_normal(shape) for shape in [(2, 9), (3, 2, 3), 3])
    padded = np.pad(x, [(0, 0), (1, 1)])
    expected = [[b + (w * padded[:, t : t + 5 : 2]).sum() for t in (0, 3, 6)] for w, b in zip(weight, bias)]
    assert_allclose(functional.conv1d(x, weight, bias, stride=3, padding=1, dilation=2), expected)


def test_transposed_convolution_is_the_adjoint(rng):
    x, weight, y = (rng.standard_normal(shape) for shape in [(2, 3, 8, 7), (4, 3, 3, 2), (2, 4, 4, 4)])
    forth = functional.conv2d(x, weight, stride=2, padding=1)
    back = functional.conv_transpose2d(y, weight, stride=2, padding=1, output_padding=(1, 1))
    assert (forth * y).sum().item() == pytest.approx((back * x).sum().item())


def test_pooling():
    assert functional.max_pool1d([[-3.0, -5.0]], 2, 2, 1).tolist() == [[-3, -5]]
    assert functional.avg_pool1d([[-3.0, -5.0]], 2, 2, 1).tolist() == [[-1.5, -2.5]]
    tie_and_remainder = tn.grad(lambda x: functional.max_pool1d(x, 2).sum())([[4.0, 4.0, 9.0]])
    assert tie_and_remainder.tolist() == [[1, 0, 0]]


def test_dropout():
    tn.seed(0)
    layer, x = nn.Dropout(0.2), Value(np.ones(10_000), requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 1.25} and y.mean().item() == pytest.approx(1, abs=0.02)
    assert_array_equal(x.grad.numpy(), y.numpy())
    assert layer(x).tolist() != y.tolist()
    assert nn.Dropout(0.5).eval()([1, 2]).tolist() == [1, 2]
    assert nn.Dropout(1)([1.0, 2.0]).tolist() == [0, 0]


def test_batch_norm_uses_the_batch_and_then_its_running_averages():
    layer = nn.BatchNorm1d(1, eps=0, momentum=0.5)
    assert layer(Value([[1.0], [5.0]], requires_grad=True)).tolist() == [[-1], [1]]
    assert layer.eval()([[1.5], [1.5 + 4.5**0.5]]).numpy() == pytest.approx(np.array([[0], [1]]))
    assert (layer.running_mean.item(), layer.running_var.item(), layer.num_batches_tracked.item()) == (
        1.5,
        4.5,
        1,
    )
    assert len(layer.parameters()) == 2


def test_attention(rng):
    layer, x = nn.SelfAttention(4, 2, causal=True, dtype=float), rng.standard_normal((3, 4))
    q, k, v = (part(x).numpy() for part in (layer.query, layer.key, layer.value))
    heads = np.zeros((3, 4))
    for t in range(3):
        for head in (slice(0, 2), slice(2, 4)):
            weights = np.exp(k[: t + 1, head] @ q[t, head] / math.sqrt(2))
            heads[t, head] = weights @ v[: t + 1, head] / weights.sum()
    assert_allclose(layer(x), layer.output(heads))


def test_causal_queries_are_the_last_positions():
    keys, values = np.zeros((3, 1)), [[1.0], [2.0], [6.0]]
    assert functional.attention([[1.0]], keys, values, causal=True).item() == pytest.approx(3)
    assert_allclose(functional.attention([[1.0], [1.0]], keys, values, causal=True), [[1.5], [3]])


def test_a_later_position_never_changes_an_earlier_one(rng):
    model, x = (
        nn.Sequential(*(nn.TransformerBlock(8, 2, 8) for _ in range(2))),
        rng.standard_normal((2, 6, 8)),
    )
    before = model(x).numpy()
    for t in reversed(range(6)):
        x[:, t] = 1000 * rng.standard_normal(8)
        after = model(x).numpy()
        assert_array_equal(after[:, :t], before[:, :t])
        assert (after[:, t] != before[:, t]).all()


def test_masked_keys_are_as_good_as_absent(rng):
    block, x = nn.TransformerBlock(4, 2, 4, causal=False, dtype=float), rng.standard_normal((2, 4, 4))
    y = block(x, mask=(np.arange(4) < np.array([[2], [3]]))[:, None])
    assert_allclose(y[0, :2], block(x[0, :2]))
    assert_allclose(y[1, :3], block(x[1, :3]))


def test_a_cache_gives_the_same_as_the_whole_sequence(rng, device):
    block, x = nn.TransformerBlock(4, 2, 4, dtype=float).to(device), rng.standard_normal((2, 6, 4))
    cache = nn.KeyValueCache()
    pieces = [block(piece, cache=cache) for piece in np.split(x[:, :5], [2, 3], axis=1)]
    assert_allclose(tn.concatenate(pieces, axis=1), block(x)[:, :5])
    cache.select([1, 1])
    assert_allclose(block(x[[1, 1], 5:], cache=cache), block(x)[[1, 1], 5:])


def test_sinusoidal_positions():
    expected = [[math.sin(t), math.cos(t), math.sin(t / 100), math.cos(t / 100)] for t in (1, 2)]
    assert_allclose(nn.PositionalEmbedding(3, 4)(np.zeros((2, 4)), start=1), expected)


def rnn_step(x, h, state):
    return (np.tanh(x[0] + h[0]),)


def gru_step(x, h, state):
    reset, update = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
    return ((1 - update) * np.tanh(x[2] + reset * h[2]) + update * state[0],)


def lstm_step(x, h, state):
    c = sigmoid(x[1] + h[1]) * state[1] + sigmoid(x[0] + h[0]) * np.tanh(x[2] + h[2])
    return sigmoid(x[3] + h[3]) * np.tanh(c), c


@pytest.mark.parametrize(("kind", "step"), [(nn.RNN, rnn_step), (nn.GRU, gru_step), (nn.LSTM, lstm_step)])
def test_recurrent_layers_in_both_directions(kind, step, rng):
    layer, x = kind(2, 3, bidirectional=True, dtype=float), rng.standard_normal((21, 2))
    weights, expected = layer.state_dict(), np.zeros((21, 2, 3))

    def gates(vector, name):
        return (weights[f"weight_{name}"] @ vector + weights[f"bias_{name}"]).reshape(-1, 3)

    for direction, (suffix, times) in enumerate([("l0", range(21)), ("l0_reverse", range(20, -1, -1))]):
        state = np.zeros((2, 3))
        for t in times:
            state = step(gates(x[t], f"ih_{suffix}"), gates(state[0], f"hh_{suffix}"), state)
            expected[t, direction] = state[0]
    output, last = layer(x)
    assert_allclose(output, expected.reshape(21, 6))
    assert_allclose(last[0] if kind is nn.LSTM else last, [expected[-1, 0], expected[0, 1]])


LOGITS = np.log([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]) + 7


@pytest.mark.parametrize(
    ("loss", "prediction", "target", "expected"),
    [
        (nn.MSELoss(), [1.0, 5.0], [2, 2], 5),
        (nn.MSELoss(reduction="sum"), [1.0, 5.0], [2, 2], 10),
        (nn.HingeLoss(), [2.0, 0.5], [1, -1], 0.75),
        (nn.BCELoss(), [0.25, 0.25], [1, 0], -math.log(0.25 * 0.75) / 2),
        (nn.BCELoss(), [0.0, 1.0], [1, 1], 50),
        (nn.BCEWithLogitsLoss(), [-1000.0, 1000.0], [True, True], 500),
        (nn.CrossEntropyLoss(), LOGITS, [0, 2], -math.log(0.4) / 2),
        (nn.CrossEntropyLoss(), LOGITS, np.uint8([0, 2]), -math.log(0.4) / 2),
        (nn.CrossEntropyLoss(), LOGITS, [-100, 2], -math.log(0.8)),
        (nn.CrossEntropyLoss(), LOGITS, [-100, -100], 0),
        (nn.CrossEntropyLoss(), LOGITS[0], [0.5, 0.5, 0.0], 1.5 * math.log(2)),
        (nn.CrossEntropyLoss(label_smoothing=0.3), LOGITS[0], 0, 1.2 * math.log(2)),
        (nn.CrossEntropyLoss(), [0.0, 0.0, -np.inf], 1, math.log(2)),
    ],
)
def test_losses_and_their_finite_gradients(loss, prediction, target, expected, device):
    x = Value(prediction).to(device).requires_grad_()
    found = loss(x, target)
    found.backward()
    assert found.item() == pytest.approx(expected)
    assert np.isfinite(x.grad).all()


def test_an_lstm_cell_is_one_step_of_the_layer(rng):
    layer, cell, state = nn.LSTM(3, 2), nn.LSTMCell(3, 2), None
    cell.load_state_dict({name.removesuffix("_l0"): x for name, x in layer.state_dict().items()})
    xs = rng.normal(size=(4, 5, 3))
    for x in xs:
        state = cell(x, state)
    assert_allclose(tn.stack(state).numpy(), tn.concatenate(layer(xs)[1]).numpy(), atol=1e-6)
