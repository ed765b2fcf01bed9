"""With their defaults, the trainers reach what docs/results.md promises."""

import os
from pathlib import Path

import pytest

from tests.tools.trainers import result

pytestmark = pytest.mark.slow


@pytest.fixture
def data():
    if "TINYGRAD_NU_DATA" not in os.environ:
        pytest.skip("TINYGRAD_NU_DATA does not name a folder with the data sets")
    return Path(os.environ["TINYGRAD_NU_DATA"])


@pytest.mark.parametrize("seed", range(5))
def test_cnn_seq_tells_every_test_signal(seed):
    assert result("cnn-seq", "--seed", seed)["test_accuracy"] == 1


def test_transformer_char_learns_its_text():
    assert result("transformer-char")["train_loss"] < 0.2


@pytest.mark.parametrize(
    ("train", "test"),
    [("GunPoint_TRAIN.txt", "GunPoint_TEST.txt"), ("mnist1d_train.csv", "mnist1d_test.csv")],
)
def test_train_cnn_on_public_signals(data, train, test):
    assert result("train-cnn", data / train, "--test", data / test)["test_accuracy"] >= 0.95


def test_train_lm_on_shakespeare(data):
    assert result("train-lm", data / "tinyshakespeare.txt")["val_loss"] < 2.1
