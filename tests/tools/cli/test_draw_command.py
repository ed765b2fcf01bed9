"""`tinygrad-nu draw`, on the demo models and on every kind of checkpoint."""

from pathlib import Path

import numpy as np
import pytest

from tinygrad_nu import models, nn
from tinygrad_nu.tools.cli import app
from tinygrad_nu.tools.train import demos


@pytest.fixture
def draw(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            app.main(["draw", *arguments])
        out, error = capsys.readouterr()
        assert (stop.value.code or 0) == status, error
        return error if status else Path(out.strip()).read_text(encoding="utf-8")

    return run


def test_demo_models(draw):
    assert "482 parameters" in draw("cnn")
    assert Path("cnn.svg").exists()
    assert "im2col(" in draw("cnn", "--out", "a.dot", "--depth", "2").partition("features.0 =")[0]
    assert "dir=back" in draw("transformer", "--backward", "--out", "a.dot")
    assert '"blocks.1.attention.query"' in draw("transformer", "--out", "a.html")


def language_model(kind):
    tokenizer = models.Tokenizer.fit("abc\n", lines=kind is models.WindowTransformer)
    model = kind(tokenizer.vocab_size, seq_len=3, d_model=4, heads=2, d_ff=4)
    model.tokenizer = tokenizer
    return model


@pytest.mark.parametrize(
    "build",
    [
        demos.sine_network,
        lambda: models.SignalClassifier(2, 8, ["up", "down"], width=2, dtype=np.float64),
        lambda: language_model(models.MiniTransformer),
        lambda: language_model(models.WindowTransformer),
    ],
)
def test_checkpoints(build, draw):
    model = build()
    nn.save("saved", model)
    text = draw("saved", "--out", "a.dot")
    assert type(model).__name__ in text
    assert f"{sum(parameter.size for parameter in model.parameters()):,} parameters" in text


@pytest.mark.parametrize(
    ("kind", "text", "read", "predicted"),
    [
        (models.MiniTransformer, "ab", "a", "b"),
        (models.MiniTransformer, "ccabcb", "abc", "bcb"),
        (models.WindowTransformer, "ccabcb", "abc", "b"),
    ],
)
def test_the_loss_is_that_of_the_text(kind, text, read, predicted, draw):
    model = language_model(kind)
    nn.save("saved", model)
    x, y = model.tokenizer.encode(read), model.tokenizer.encode(predicted)
    loss = model.loss(x, y if kind is models.MiniTransformer else y[0]).item()
    assert f">{loss:.3g}<" in draw("saved", "--text", text, "--out", "a.dot").partition("cross_entropy")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gpt"], "The demos are cnn and transformer"),
        (["cnn", "--out", "a.jpg"], "must end in one of"),
        (["cnn", "--out", "missing/a.svg"], "cannot be written"),
        (["cnn", "--text", "ab"], "reads signals"),
        (["transformer", "--text", "a"], "two tokens or more"),
        (["transformer", "--text", "a?"], "'?'"),
        (["notes.svg"], "would overwrite"),
        (["notes.svg", "--out", "a.svg"], "notes.svg"),
    ],
)
def test_mistakes(arguments, message, draw):
    Path("notes.svg").write_text("mine")
    assert message in draw(*arguments, status=2)
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("notes.svg", "mine")]
