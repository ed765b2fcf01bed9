"""`tinygrad-nu export`"""

import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.export.runtime import load
from tests.tools.trainers import refusal, succeed
from tinygrad_nu import models, nn


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


@pytest.fixture
def classifier(tmp_path, rng):
    signals = rng.normal(100, 20, (5, 2, 16)).astype(np.float32)
    model = models.SignalClassifier(2, 16, ["slow", "fast"], width=4).scale_inputs_like(signals)
    nn.save(tmp_path / "net.safetensors", model)
    return tmp_path / "net.safetensors", model, signals


def test_a_classifier_comes_with_its_scaling_and_labels(classifier, tmp_path):
    checkpoint, model, signals = classifier
    succeed("export", checkpoint, "--out", out := tmp_path / "net.onnx")
    assert_allclose(tn.softmax(load(out)(signals)[0]).numpy(), model.predict(signals), atol=1e-6)
    assert json.loads(metadata(out)["labels"]) == ["slow", "fast"]


def test_a_language_model_comes_with_its_vocabulary(tmp_path):
    model = models.MiniTransformer(3, 8, 4, 1, 4, 1).eval()
    model.tokenizer = models.Tokenizer.fit("ab\n")
    nn.save(checkpoint := tmp_path / "lm.safetensors", model)
    succeed("export", checkpoint, "--out", out := tmp_path / "lm.onnx", "--length", 3)
    assert "--length 9999" in refusal("export", checkpoint, "--out", out, "--length", 9999)
    ids = np.array([[0, 1, 2], [2, 2, 1]])
    assert_allclose(load(out)(ids)[0], model(ids).numpy(), atol=1e-5)
    assert json.loads(metadata(out)["vocabulary"]) == ["\n", "a", "b"]


@pytest.mark.parametrize("name", ["net.onnx", "net.c"])
def test_only_another_kind_of_file_is_backed_up(classifier, tmp_path, name):
    (out := tmp_path / name).write_text("mine")
    for _ in range(2):
        succeed("export", classifier[0], "--out", out)
    assert [path.read_text() for path in tmp_path.glob("*earlier*")] == ["mine"]


def test_a_refusal_leaves_no_backup(classifier, tmp_path):
    (out := tmp_path / "main.c").write_text("mine")
    assert "already has a meaning in C" in refusal("export", classifier[0], "--out", out)
    assert set(tmp_path.iterdir()) == {classifier[0], out} and out.read_text() == "mine"


def test_mistakes(classifier, tmp_path):
    assert "must end in one of .onnx" in refusal("export", classifier[0], "--out", tmp_path / "net.pt")
    assert "--length" in refusal("export", classifier[0], "--out", tmp_path / "net.onnx", "--length", 3)
    assert "cannot be written" in refusal("export", classifier[0], "--out", tmp_path / "no" / "net.onnx")
    assert list(tmp_path.iterdir()) == [classifier[0]]
