"""The training commands, `predict` and `generate`, from the command line."""

import csv
import io
import math
import sys

import numpy as np
import pytest

from tests.tools.trainers import TINY_CNN, TINY_LM, refusal, result, succeed, write_table, write_text
from tinygrad_nu import models, nn
from tinygrad_nu.tools.data.corpora import IGNORED, Corpus
from tinygrad_nu.tools.train import demos
from tinygrad_nu.tools.train.jobs import shuffled

NUMPY, EAGER = ["--backend", "numpy"], ["--backend", "eager"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path), write_text(tmp_path)
    return tmp_path


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_cnn_seq_learns_and_its_model_predicts():
    outcome = result("cnn-seq", 8, 0.05, 30, "--out", "cnn", *NUMPY)
    assert outcome.keys() == {"steps", "seconds", "backend", "train_loss", "test_accuracy"}
    assert (outcome["steps"], outcome["backend"], outcome["test_accuracy"]) == (480, "numpy", 1)
    rows = rows_of(succeed("predict", "cnn", "signals.csv").out)
    assert [row[0] for row in rows[1:]] == ["one cycle"] * 20 + ["two cycles"] * 20


def test_an_epoch_of_transformer_char_is_every_window():
    outcome = result("transformer-char", 1, 0.005, 12, *NUMPY)
    assert outcome["steps"] == len(demos.TEXT) - 32
    assert outcome["train_loss"] < math.log(len(set(demos.TEXT)))
    assert len(outcome["sample"].removeprefix(demos.PROMPT)) == 12


def test_predict_gives_the_original_labels_and_their_probabilities(folder):
    write_table(folder, ("медленно", "=1+1"))
    assert (
        result("train-cnn", "signals.csv", "--steps", 60, "--out", "cnn", *TINY_CNN, *NUMPY)["test_accuracy"]
        == 1
    )
    ending = succeed("predict", "cnn", "signals.csv")
    header, *rows = rows_of(ending.out)
    assert header == ["label", "p(=1+1)", "p(медленно)"]
    assert [row[0] for row in rows] == ["медленно"] * 20 + ["'=1+1"] * 20
    assert "40 of 40" in ending.err

    x = np.loadtxt("signals.csv", delimiter=",", skiprows=1, usecols=range(1, 17), encoding="utf-8")
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), models.load("cnn").predict(x), rtol=1e-4)
    np.savetxt("bare.txt", x[:1])
    np.savez("bare.npz", x)
    assert rows_of(succeed("predict", "cnn", "bare.txt").out)[1][0] == "медленно"
    succeed("predict", "cnn", "bare.npz", "--out", "labels.csv")
    assert (folder / "labels.csv").read_text("utf-8") == ending.out

    np.savetxt("short.txt", x[:, :9])
    assert "takes 16 samples" in refusal("predict", "cnn", "short.txt")
    assert "Use `tinygrad-nu predict`" in refusal("generate", "cnn")


def test_channels_from_a_table_and_from_an_array_agree():
    x, y = np.random.default_rng(0).normal(size=(20, 2, 6)).astype(np.float32), np.arange(20) % 2
    np.savez("wide.npz", x=x, y=y)
    np.savetxt("wide.txt", np.column_stack([y, x.reshape(20, 12)]))
    options = ["--steps", 2, *TINY_CNN, *EAGER]
    from_array = result("train-cnn", "wide.npz", *options)
    assert result("train-cnn", "wide.txt", "--channels", 2, *options)["val_loss"] == from_array["val_loss"]


def test_a_test_file_leaves_every_row_to_train_on():
    options = ["--steps", 2, *TINY_CNN, *EAGER]
    assert "32 signals to train on and 8 to test" in succeed("train-cnn", "signals.csv", *options).err
    ending = succeed("train-cnn", "signals.csv", "--test", "signals.csv", "--out", "cnn", *options)
    assert "40 signals to train on and 40 to test" in ending.err
    assert result("train-cnn", "signals.csv", "--resume", "cnn", "--steps", 3, *EAGER)["steps"] == 3


def test_the_held_out_loss_is_the_mean_over_the_last_tenth(folder):
    outcome = result("train-lm", "text.txt", "--steps", 5, "--out", "lm", *TINY_LM, *NUMPY)
    model = models.load("lm")
    ids = np.array(model.tokenizer.encode((folder / "text.txt").read_text()))
    tail, losses = ids[int(len(ids) * 0.9) - 1 :], []
    for start in range(0, len(tail) - 1, 8):
        window = tail[start : start + 9]
        losses += (
            nn.functional.cross_entropy(model(window[:-1]), window[1:], reduction="none").numpy().tolist()
        )
    assert outcome["val_loss"] == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize("by_line", [False, True])
def test_each_token_is_a_target_on_one_side_of_the_split(by_line, rng):
    corpus = Corpus(np.arange(2, 105), context=4, holdout=0.1, by_line=by_line)
    held = [corpus.held_out_batch(n, 2)[1].ravel() for n in range(corpus.held_out_batches(2))]
    assert [target for target in np.concatenate(held) if target != IGNORED] == list(range(94, 105))
    x, y = corpus.random_batch(2000, rng)
    assert y.max() == 93 and x.max() == 92


def test_an_epoch_has_each_row_once_and_its_own_order():
    rows = shuffled(6, 2, seed=0)
    first, second = (
        np.concatenate([rows(step) for step in steps]).tolist() for steps in ([0, 1, 2], [3, 4, 5])
    )
    assert first != second and sorted(first) == sorted(second) == list(range(6))


@pytest.mark.parametrize(("preset", "tokens"), [("char", "word"), ("nano", "char"), ("window", "grapheme")])
def test_a_saved_language_model_generates(preset, tokens):
    succeed(
        "train-lm",
        "text.txt",
        "--preset",
        preset,
        "--tokens",
        tokens,
        "--steps",
        2,
        "--out",
        "lm",
        *TINY_LM,
        *EAGER,
    )
    model = models.load("lm")
    ids = model.tokenizer.encode("the river")
    greedy = succeed("generate", "lm", "--prompt", "the river", "--length", 6, "--temperature", 0).out
    assert greedy == model.tokenizer.decode(ids + model.generate(ids, 6, 0)) + "\n"
    seeded = ["generate", "lm", "--length", 9, "--seed", 1, "--top-k", 5, "--top-p", 0.9]
    assert succeed(*seeded) == succeed(*seeded)
    assert succeed("generate", "lm", "--prompt", "the", "--length", 3, "--beams", 2).out.startswith("the")


def test_fine_tuning_starts_from_the_saved_weights():
    first = result("train-lm", "text.txt", "--steps", 30, "--lr", 0.03, "--out", "lm", *TINY_LM, *NUMPY)
    tuned = result("train-lm", "text.txt", "--from", "lm", "--steps", 1, "--lr", 1e-9, "--length", 0, *EAGER)
    assert tuned["val_loss"] == pytest.approx(first["val_loss"], rel=1e-5)
    assert "cannot be used with --from" in refusal("train-lm", "text.txt", "--from", "lm", "--width", 4)
    assert "'?'" in refusal("generate", "lm", "--prompt", "the?")
    assert "Use `tinygrad-nu generate`" in refusal("predict", "lm", "signals.csv")


@pytest.mark.parametrize(("lines", "pad_id"), [(False, 0), (False, None), (True, None)])
def test_fine_tuning_refuses_a_window_model_that_is_not_made_for_lines(lines, pad_id):
    tokenizer = models.Tokenizer.fit(demos.TEXT + "\n", lines=lines)
    model = models.WindowTransformer(tokenizer.vocab_size, 4, 8, 2, pad_id=pad_id)
    model.tokenizer = tokenizer
    nn.save("lm", model)
    said = refusal("train-lm", "text.txt", "--from", "lm", "--steps", 1, "--length", 1, *EAGER)
    assert "lines=True" in said and "train loss" not in said


def test_a_stop_word_must_be_in_the_vocabulary():
    tokenizer = models.Tokenizer.fit(demos.TEXT, "word")
    model = models.MiniTransformer(tokenizer.vocab_size, 4, 8, 2, 8, 1)
    model.tokenizer = tokenizer
    nn.save("lm", model)
    command = ["generate", "lm", "--prompt", "the", "--length", 3, "--stop"]
    assert succeed(*command, "river").out.startswith("the")
    assert "'banana' is not in the model's vocabulary" in refusal(*command, "banana")


def test_the_seed_decides_the_run_and_the_back_end_does_not():
    command = ["train-lm", "text.txt", "--steps", 4, "--dropout", 0.1, *TINY_LM]
    eager, compiled, other = (
        result(*command, *more)["val_loss"] for more in (EAGER, NUMPY, [*EAGER, "--seed", 1])
    )
    assert compiled == pytest.approx(eager, rel=1e-5) != other


def test_the_loss_curve_is_drawn(folder):
    succeed("train-cnn", "signals.csv", "--steps", 3, "--plot", "loss.svg", *TINY_CNN, *EAGER)
    assert "held out" in (folder / "loss.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train-lm absent.txt", "absent.txt: No such file"),
        ("train-lm text.txt --context 5000", "too few for a context of 5,000"),
        ("train-lm text.txt --width 30", "error: the width d_model=30 must divide by heads"),
        ("train-lm text.txt --width 20000", "parameters, and the limit is"),
        ("train-lm text.txt --batch 10000000", "Use a smaller --batch"),
        ("train-lm text.txt --max-vocab 50", "Add --tokens word"),
        ("train-lm text.txt --lr nan", "not a finite number"),
        ("train-lm text.txt --out text.txt", "would overwrite text.txt"),
        ("train-lm text.txt --out absent/lm", "cannot be written"),
        ("train-lm text.txt --out .", "is a folder"),
        ("train-lm text.txt --out /dev/null", "is not a regular file"),
        ("train-lm text.txt --save-every 5", "add --out"),
        ("train-lm text.txt --plot loss.txt", "must end in one of"),
        ("train-lm text.txt --resume signals.csv", "not a safetensors file"),
        ("train-lm text.txt --device cuda --backend c", "runs on the CPU"),
        ("train-cnn text.txt", "no rows of numbers"),
        ("train-cnn signals.csv --label s3 --ignore label", "choose their column with --label"),
        ("train-cnn signals.csv --channels 3", "does not divide"),
        ("train-cnn signals.csv --channels 8", "4 samples or more"),
        ("train-cnn signals.csv --holdout 0.001", "too few to hold out"),
        ("train-cnn signals.csv --holdout 0.5 --test signals.csv", "Leave one of them out"),
        ("cnn-seq 0", "Invalid value"),
        ("generate absent.safetensors", "No such file"),
        ("generate runs/first/lm", "No such file"),
    ],
)
def test_a_mistake_is_refused_before_training(command, message):
    said = refusal(*command.split())
    assert message in said and "train loss" not in said


@pytest.mark.parametrize("backend", [[], EAGER], ids=["compiled", "eager"])
@pytest.mark.parametrize(
    "command",
    [
        ["cnn-seq", 1, 0.05, 2],
        ["train-cnn", "signals.csv", "--steps", 3, *TINY_CNN],
        pytest.param(
            ["train-cnn", "signals.csv", "--size", 4, "--steps", 3, "--plot-gradients", "g.svg", *TINY_CNN],
            marks=pytest.mark.slow,
        ),
        ["train-lm", "text.txt", "--steps", 3, "--dropout", 0.1, *TINY_LM],
        ["train-lm", "text.txt", "--steps", 3, "--preset", "window", *TINY_LM],
    ],
    ids=["cnn-seq", "train-cnn", "images", "train-lm", "window"],
)
def test_cuda_trains_as_the_cpu_does(cuda, command, backend):
    on_cpu, on_cuda = result(*command, *EAGER), result(*command, "--device", cuda, "--out", "model", *backend)
    assert on_cuda["backend"] == ("eager" if backend else "cuda")
    for name in on_cpu.keys() & {"train_loss", "val_loss"}:
        assert on_cuda[name] == pytest.approx(on_cpu[name], rel=1e-3)
    assert models.load("model").device == "cpu"


@pytest.mark.slow
def test_the_tour_needs_no_graphviz(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "tinygrad_nu[draw]" in succeed("tour", *NUMPY).out
    assert [path.suffix for path in (folder / "tour").iterdir()] == [".dot"] * 4


@pytest.mark.slow
def test_the_tour_trains_checks_and_draws(folder):
    said = succeed("tour").out
    assert "test accuracy 100.0%" in said and "gradients agree" in said
    assert {path.name for path in (folder / "tour").iterdir()} == {
        model + kind for model in ("convnet", "transformer") for kind in (".svg", "-backward.svg", ".html")
    }
