"""`tinygrad-nu draw`"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import tinygrad_nu as tn

from .... import models
from ....models.classifier import Classifier
from ....nn.checkpoints import read_extra
from ....support.dtypes import Array
from ....value import Value
from ...data.datasets import read_for_model
from ...data.examples import Layout
from ...messages import note, quoted
from ...output_files import GRAPH, require_writable, writing
from ...prompting import tokenizer_of
from ...train import demos
from ...train.classifier_job import class_ids
from ...train.jobs import Job
from .. import options

FORMATS = (".svg", ".png", ".pdf", ".dot", ".html")
DEMOS = ("cnn", "transformer")
MOST_TOKENS = 32  # of a made-up example


def command(
    model: Annotated[str, Argument(help="cnn or transformer, for a new demo model; or a checkpoint.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A picture, or an .html page.  [default: MODEL.svg]")
    ] = None,
    depth: Annotated[
        int | None,
        Option(min=0, help="Levels of modules that a picture opens.  [default: what fits a screen]"),
    ] = None,
    backward: Annotated[bool, Option("--backward", help="Show the gradients flowing back.")] = False,
    text: Annotated[str | None, Option(help="What a language model reads.  [default: random tokens]")] = None,
    example: Annotated[
        Path | None,
        Option(metavar="FILE", help="What a classifier reads: an image, or the first example of a data set."),
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Draw a model's loss on one example, with its values and gradients.

    FILE ends in .svg, .png, .pdf or .dot, or in .html for a page that unfolds and steps through the backward
    pass. A demo model reads its own data. A checkpoint reads --text or --example, or else a random example.
    """
    out = out or Path(f"{Path(model).stem}.svg")
    require_writable(out, "--out", [Path(model), example], FORMATS)
    network, x, y = _demo(model, seed) if model in DEMOS else _checkpoint(Path(model), seed)
    if text is not None:
        x, y = _from_text(network, text)
    if example:
        x, y = _from_file(network, example, {} if model in DEMOS else read_extra(model), y)
    loss = example_loss(network, x, y)
    write(loss, out, depth, backward)
    print(out)


def write(loss: Value, out: Path, depth: int | None = None, backward: bool = False) -> None:
    with writing(out, "--out", GRAPH):
        if out.suffix.lower() == ".html":
            tn.explore(loss, out)
        else:
            tn.draw(loss, out, depth, backward)


def example_loss(model: models.Model, x: Array, y: Array) -> Value:
    """The loss after its backward pass. A signal asks for its gradient, so that its first ops are drawn."""
    if isinstance(model, models.ConvNet | Classifier):
        name = "image" if isinstance(model, models.ImageClassifier) else "signal"
        example = Value(x.reshape(model.input_shape), requires_grad=True, name=name)
    else:
        example = Value(x, name="tokens")
    model.zero_grad()
    loss = model.loss(example, y)
    loss.backward()
    return loss


def first_example(job: Job) -> tuple[models.Model, Array, Array]:
    x, y = job.batch(0)
    return (job.model, x, y) if x.ndim == 1 else (job.model, x[0], y[0])


def _demo(name: str, seed: int) -> tuple[models.Model, Array, Array]:
    job = demos.sine_job(1, 0.005, 1, seed) if name == "cnn" else demos.text_job(1, 0.005, seed)[0]
    return first_example(job)


def _checkpoint(path: Path, seed: int) -> tuple[models.Model, Array, Array]:
    if not path.exists():
        raise ValueError(f"{path} is neither a file nor a demo model. The demos are {' and '.join(DEMOS)}.")
    model, rng = models.load(path).eval(), np.random.default_rng(seed)
    if isinstance(model, models.LanguageModel):
        length = model.seq_len if isinstance(model, models.WindowTransformer) else MOST_TOKENS
        return model, *_predictions(model, rng.integers(model.vocab_size, size=length + 1))
    signal = rng.normal(size=model.input_shape).astype(model.config()["dtype"])
    if isinstance(model, models.ConvNet):
        return model, signal, np.eye(1, model.predict(signal).size)[0]
    return model, signal * model.input_std.numpy() + model.input_mean.numpy(), np.array(0)


def _from_file(model: Any, path: Path, saved: dict[str, Any], target: Array) -> tuple[Array, Array]:
    """The first example. The target is its own label, or without one the predicted label."""
    if isinstance(model, models.LanguageModel):
        raise ValueError("--example is for classifiers, and this is a language model. Use --text.")
    examples = read_for_model(path, Layout(), model.input_shape, saved)
    x = examples.samples[0].astype(model.config()["dtype"])
    index, own = model.predict(x).argmax(), examples.labels and examples.labels[0]
    if not isinstance(model, Classifier):
        return x, np.eye(target.size)[index]
    index = class_ids([own], model.labels, path)[0] if own else index
    source = examples.files[0] if examples.files else f"the first example of {path}"
    whose = "own" if own else "predicted"
    note(f"Drawing the loss of {source} for its {whose} label, {quoted(model.labels[index])}.")
    return x, np.array(index)


def _from_text(model: Any, text: str) -> tuple[Array, Array]:
    if not isinstance(model, models.LanguageModel):
        raise ValueError(
            "--text is for language models, and this model reads signals or images. Use --example."
        )
    ids = np.array(tokenizer_of(model).encode(text))
    if len(ids) < 2:
        raise ValueError("--text needs two tokens or more: one to read, and one to predict.")
    return _predictions(model, ids)


def _predictions(model: models.LanguageModel, ids: Array) -> tuple[Array, Array]:
    """What the model reads of the last ids, and what it should predict."""
    read = ids[:-1][-model.seq_len :]
    if not isinstance(model, models.WindowTransformer):
        return read, ids[-len(read) :]
    return np.pad(read, (model.seq_len - len(read), 0), constant_values=model.pad_id or 0), ids[-1:].squeeze()
