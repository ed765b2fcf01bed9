import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import models


def demo(**options):
    cnn = models.ConvNet(1, 16, **options).add_conv1d(8, 5, "tanh", lr=0.1).add_max_pool1d(4)
    return cnn.set_fc_head([24, (16, "tanh"), (2, "sigmoid")], lr=0.1)


def test_sizes_follow_the_layers():
    cnn = models.ConvNet(1, 16)
    assert cnn.flat_feature_size == 16
    assert cnn.add_conv1d(8, 5, "tanh").flat_feature_size == 8 * 12
    assert cnn.add_max_pool1d(4).flat_feature_size == 8 * 3
    assert cnn.add_max_pool1d(2).flat_feature_size == 8  # the remainder is dropped


def test_the_output_is_the_formula(rng):
    cnn = models.ConvNet(2, 9, dtype=float).add_conv1d(3, 3, "tanh").add_max_pool1d(3).set_fc_head([6, 2])
    w, b, dense, offset = cnn.state_dict().values()
    x = rng.standard_normal((2, 9))
    y = np.tanh([b[o] + sum(np.correlate(x[c], w[o, c]) for c in range(2)) for o in range(3)])
    expected = dense @ y[:, :6].reshape(3, 2, 3).max(-1).ravel() + offset
    for signal in (x, x.ravel(), x.ravel().tolist()):
        assert_allclose(cnn.predict(signal), expected, strict=True)
    for batch in (np.stack([x, x, x]), np.stack([x.ravel()] * 3)):
        assert_allclose(cnn.predict(batch), np.stack([expected] * 3), strict=True)


def test_each_layer_descends_at_its_own_rate(rng):
    cnn = models.ConvNet(1, 12, dtype=float).add_conv1d(2, 3, "tanh", lr=0.5).add_max_pool1d(2)
    cnn.add_conv1d(2, 2, "sigmoid", lr=0).set_fc_head([8, (2, "sigmoid")], lr=0.25)
    x, y = rng.standard_normal(12), [0, 1]
    before, error = cnn.state_dict(), np.mean((cnn.predict(x) - y) ** 2)
    slopes = tn.gradients(cnn.loss(x, y), cnn.parameters())
    loss = cnn.train_step(x, y)
    assert isinstance(loss, float)
    assert loss == pytest.approx(error)
    for (name, after), slope, lr in zip(cnn.state_dict().items(), slopes, [0.5, 0.5, 0, 0, 0.25, 0.25]):
        assert_allclose(after, before[name] - lr * slope.numpy())


def test_it_learns_to_tell_two_sines_apart(rng):
    tn.seed(0)
    cnn, classes = demo(), np.arange(240) % 2
    x = np.sin(np.outer(classes + 1, np.arange(16)) * np.pi / 8) + rng.normal(0, 0.15, (240, 16))
    for signal, target in zip(x[:200], np.eye(2)[classes]):
        cnn.train_step(signal, target)
    assert_array_equal(cnn.predict(x[200:]).argmax(1), classes[200:])


def test_a_last_batch_of_one_flat_signal_trains():
    cnn = demo()
    assert copy.deepcopy(cnn).train_step(np.ones((1, 16)), [[0, 1]]) == cnn.train_step(np.ones(16), [0, 1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: models.ConvNet(1, 16).set_fc_head([24, 2]), "starts with size 24.*flat_feature_size is 16"),
        (lambda: models.ConvNet(1, 16).set_fc_head([16]), "a head is its input size"),
        (lambda: models.ConvNet(1, 16).set_fc_head([16, (0, "tanh")]), "above 0, not 0"),
        (lambda: models.ConvNet(1, 4).add_conv1d(8, 5), "kernel of 5 is longer than its input of 4"),
        (lambda: models.ConvNet(1, 4).add_max_pool1d(5), "window of 5 is longer"),
        (lambda: models.ConvNet(1, 16).add_conv1d(8, 5, "tan"), "tan"),
        (lambda: models.ConvNet(1, 16).add_conv1d(8, 5, lr=-1), "lr must be"),
        (lambda: models.ConvNet(1, 16).predict(np.zeros(16)), "no head"),
        (lambda: models.ConvNet(1, 16).train_step(np.zeros(16), [0, 1]), "no head"),
        (lambda: models.ConvNet(0, 16), "channels must be"),
        (lambda: demo().add_conv1d(2, 2), "head is already set"),
        (lambda: demo().predict(np.zeros(15)), r"\(15,\) must be one signal"),
        (lambda: demo().train_step(np.zeros(16), [0, 1, 0]), r"\(3,\)"),
        (lambda: models.SignalClassifier(1, 3, 2), "4 samples or more"),
        (lambda: models.SignalClassifier(1, 8, ["a", "a"]), "distinct classes"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_the_classifier_learns_signals_in_any_units(rng):
    tn.seed(0)
    classes = np.arange(64) % 2
    waves = np.sin(np.outer(2 * classes + 1, np.arange(20)) / 2 + rng.uniform(0, 6, (64, 1)))
    x = np.stack([5000 + 300 * waves, np.ones_like(waves)], axis=1)  # the second channel has no spread
    model = models.SignalClassifier(2, 20, ["slow", "fast"], width=8).scale_inputs_like(x[:32])
    for _ in range(40):
        model.train_step(x[:32], classes[:32])
    probabilities = model.predict(x[32:])
    assert_array_equal(probabilities.argmax(1), classes[32:])
    assert_allclose(probabilities.sum(1), 1, rtol=1e-6)
    assert_allclose(model.predict(x[32]), probabilities[0], atol=1e-6)  # no batch statistics
    assert model.training
