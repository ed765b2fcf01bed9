"""Images from folder to exported model, the confusion matrix, and the trainers' plot of gradients."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rich.cells import cell_len

import tinygrad_nu as tn
from tests.tools.trainers import (
    TINY_CNN,
    assert_same_tensors,
    refusal,
    result,
    succeed,
    tiny_command,
    write_table,
)
from tinygrad_nu import models
from tinygrad_nu.nn.checkpoints import read_extra
from tinygrad_nu.tools.train import demos
from tinygrad_nu.tools.train.confusion import LINE, confusion_text
from tinygrad_nu.tools.train.history import History
from tinygrad_nu.tools.train.loop import train
from tinygrad_nu.tools.train.runs import Run

Image = pytest.importorskip("PIL.Image")
NUMPY = ["--backend", "numpy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def stripes(folder, rng):
    """Pictures of several sizes, with a red bar across or down."""
    for split, count in [("train", 8), ("test", 2)]:
        for name, bar in [("across", np.s_[3:6]), ("down", np.s_[:, 3:6])]:
            (folder / "bars" / split / name).mkdir(parents=True)
            for n in range(count):
                pixels = rng.integers(99, size=(8 + n % 3, 10, 3), dtype=np.uint8)
                pixels[bar] = 255, 0, 0
                Image.fromarray(pixels).save(f"bars/{split}/{name}/{n}.png")
    return ["train-cnn", "bars", *TINY_CNN, *NUMPY]


def test_a_folder_is_trained_on_labelled_drawn_and_exported(stripes, folder):
    outcome = result(*stripes, "--steps", 40, "--lr", 0.02, "--size", "6x8", "--out", "net")
    assert (outcome["classes"], outcome["confusion"]) == (["across", "down"], [[2, 0], [0, 2]])
    ending = succeed("predict", "net", "bars")
    assert "4 of 4 agree" in ending.err and "Confusion matrix" in ending.err
    header, *rows = csv.reader(io.StringIO(ending.out))
    assert header == ["file", "label", "p(across)", "p(down)"]
    assert [row[1] for row in rows] == ["across", "across", "down", "down"]
    file, _, *probabilities = rows[-1]
    assert "predicted label, 'down'" in succeed("draw", "net", "--example", file, "--out", "net.dot").err
    assert "takes 144 samples" in refusal("predict", "net", write_table(folder))

    runtime = pytest.importorskip("onnxruntime")
    said = succeed("export", "net", "--out", "net.onnx").err
    assert "RGB images (batch, 3, 6, 8), with pixels from 0 to 255" in said
    x = np.float32(Image.open(file).resize((8, 6), Image.Resampling.BILINEAR)).transpose(2, 0, 1)[None]
    session = runtime.InferenceSession("net.onnx")
    [[logits]] = session.run(None, {session.get_inputs()[0].name: x})
    assert_allclose(np.exp(logits) / np.exp(logits).sum(), np.float64(probabilities), rtol=1e-3)


def test_a_resumed_run_reads_the_images_as_before(stripes):
    succeed(*stripes, "--steps", 1, "--size", 5, "--channels", 1, "--out", "net")
    said = succeed("train-cnn", "bars", "--resume", "net", "--steps", 2, *NUMPY).err
    assert "16 images to train on and 4 to test, each 5 x 5 pixels in 1 channel" in said
    assert "12 images to train on and 4" in succeed(*stripes, "--steps", 1, "--holdout", 0.25).err


def test_the_confusion_matrix_counts_what_the_model_predicts(folder):
    table = write_table(folder)
    outcome = result("train-cnn", table, "--test", table, "--steps", 2, "--out", "net", *TINY_CNN, *NUMPY)
    x = np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(1, 17))
    slow, fast = models.load("net").predict(x).argmax(1).reshape(2, 20)
    assert outcome["confusion"] == [np.bincount(row, minlength=2).tolist() for row in (fast, slow)]
    assert "needs --test or --holdout" in refusal(
        "train-cnn", table, "--holdout", 0, "--plot-confusion", "c.png"
    )
    assert "would overwrite" in refusal("train-cnn", table, "--plot", "a.png", "--plot-gradients", "a.png")


@pytest.mark.parametrize("classes", [2, 10, 100])
@pytest.mark.parametrize("name", ["{}", "猫\n{}", "a very long name for a breed of dog, number {}"])
def test_the_text_fits_a_terminal_and_names_the_worst_class(classes, name):
    counts = 1000 * np.eye(classes, dtype=int)
    counts[-1, 0] = 3000
    _, *lines = confusion_text(counts, [name.format(n) for n in range(classes)]).splitlines()
    [width] = set(map(cell_len, lines))
    assert width <= LINE and len(lines) == (1 if classes == 100 else classes + 1)
    assert all(part in lines[-1].replace(",", "") for part in (f"{classes - 1} ", "3000", "25%"))


@pytest.mark.parametrize("backend", ["eager", "numpy", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["train-lm", pytest.param("train-cnn", marks=pytest.mark.slow)])
def test_measuring_gradients_leaves_the_run_as_it_was(folder, name, backend, monkeypatch):
    drawn = []
    monkeypatch.setattr(tn.plots, "gradients", lambda sizes, path, steps: drawn.append(steps))
    command, sizes = tiny_command(name, folder)
    command += [*sizes, "--steps", 4, "--backend", backend]
    succeed(*command, "--out", "plain")
    succeed(*command, "--out", "measured", "--plot-gradients", "g.svg")
    assert_same_tensors("plain", "measured")
    assert drawn == [(1, 2, 3, 4)]


def first_layers_size(model):
    g = np.concatenate([p.grad.numpy().ravel() for p in model.parameters()[:2]])
    return np.sqrt(np.mean(g**2))


def test_a_demo_plots_the_gradient_of_its_next_example(folder):
    command = ["cnn-seq", 1, 0.05, 2, *NUMPY]
    assert (
        result(*command, "--out", "net", "--plot-gradients", "g.svg")["train_loss"]
        == result(*command)["train_loss"]
    )
    assert "features.0" in (folder / "g.svg").read_text("utf-8")
    job = demos.sine_job(1, 0.05, 2, 0)
    for step in range(3):
        job.model.train_step(*job.batch(step))
    step, saved = read_extra("net")["history"]["gradients"][1]
    assert (step, saved["features.0"]) == (2, pytest.approx(first_layers_size(job.model), rel=1e-4))


def test_a_step_that_clips_records_the_mean_size_before_clipping():
    job, twin = (demos.sine_job(5, 0.0, 2, 0) for _ in range(2))
    job.clip, run, sizes = 1e-6, Run("numpy"), []
    run.measures_gradients = True
    train(job, run)
    for step in range(4):
        twin.model.train_step(*twin.batch(step))
        sizes.append(first_layers_size(twin.model))
    assert [step for step, _ in run.history.gradients] == [4, 8, 12, 16, 20]
    assert_allclose([saved["features.0"] for _, saved in run.history.gradients], np.mean(sizes), rtol=1e-4)


def test_a_history_without_gradients_is_restored():
    saved = {name: item for name, item in vars(History(step=3)).items() if name != "gradients"}
    assert History.restore(saved) == History(step=3)
