"""`tinygrad-nu train-lm`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ....models import LanguageModel
from ...prompting import MAX_LENGTH, load_language_model, sample
from ...train.language_job import for_fine_tuning, language_job
from ...train.loop import train_and_report
from ...train.presets import FINE_TUNING, PRESETS, TextRecipe
from ...train.runs import Run
from .. import options


class Preset(StrEnum):
    char = "char"
    nano = "nano"
    window = "window"


class Tokens(StrEnum):
    char = "char"
    grapheme = "grapheme"
    word = "word"


def command(
    invocation: Context,
    file: Annotated[Path, Argument(help="Plain text.")],
    preset: Annotated[Preset | None, Option(help="The model and its recipe.  [default: char]")] = None,
    tokens: Annotated[Tokens | None, Option(help="What one token is.  [default: char]")] = None,
    start: Annotated[
        str | None,
        Option(
            "--from", metavar="MODEL", help="Fine-tune a checkpoint, or a GPT-2 from the hub or a folder."
        ),
    ] = None,
    context: Annotated[int | None, Option(min=1, help="Tokens that the model sees at once.")] = None,
    width: Annotated[int | None, Option(min=1, help="Numbers for each token inside the model.")] = None,
    heads: Annotated[int | None, Option(min=1, help="Attention heads. They must divide the width.")] = None,
    layers: Annotated[int | None, Option(min=1, max=200, help="Transformer blocks.")] = None,
    dropout: Annotated[float | None, Option(callback=options.fraction, help="[default: 0]")] = None,
    max_vocab: Annotated[int | None, Option(min=8, help="The most words to keep.  [default: 20000]")] = None,
    encoding: options.Encoding = None,
    steps: options.Steps = None,
    batch: options.Batch = None,
    lr: options.Rate = None,
    holdout: options.Holdout = None,
    length: Annotated[int, Option(min=0, max=MAX_LENGTH, help="Tokens in the sample at the end.")] = 200,
    seed: options.SeedOrSaved = None,
    backend: options.BackendChoice = None,
    device: options.DeviceChoice = options.Device.cpu,
    distributed: options.Distributed = False,
    out: options.Out = None,
    resume: options.Resume = None,
    save_every: options.SaveEvery = None,
    plot: options.Plot = None,
    plot_gradients: options.PlotGradients = None,
    json: options.Json = False,
) -> None:
    """Train a language model on a text, and measure its loss on the last tenth, which it never trains on.

    The preset gives the sizes, steps, batch and learning rate; an option replaces that one of them.
    """
    run = Run(backend, device, distributed, out, resume, plot, save_every, (file,), plot_gradients)
    given = invocation.params | {"preset": preset and preset.value, "tokens": tokens and tokens.value}
    recipe, loaded = _plan(run, start, given)
    job, model, prompt = language_job(file, encoding or run.saved.get("encoding"), recipe, loaded, run)
    train_and_report(job, run, json, lambda: sample(model, prompt, length, recipe.seed))


def _plan(run: Run, start: str | None, given: dict[str, Any]) -> tuple[TextRecipe, LanguageModel | None]:
    """The recipe, and the model unless a new one is to be made."""
    if run.resume:
        return PRESETS["char"].resumed(run.saved.get("recipe"), given), load_language_model(str(run.resume))
    if start:
        model = load_language_model(start)
        return for_fine_tuning(FINE_TUNING, model, given), model
    if given["max_vocab"] and given["tokens"] != "word":
        raise ValueError("--max-vocab caps a vocabulary of words. Add --tokens word, or leave it out.")
    return PRESETS[given["preset"] or "char"].changed(given), None
