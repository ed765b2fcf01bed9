"""The `tinygrad-nu` command. Each subcommand is the function `command` of a module in `commands`."""

import importlib
import re
import sys
from collections.abc import Sequence

import typer

from ... import __version__
from .. import ranks
from .streams import standard_streams

COMMANDS = {
    "tour": "Train, cross-check and draw the two demo models.",
    "cnn-seq": "Teach a small ConvNet to tell two noisy sines apart.",
    "transformer-char": "Teach a small transformer a short text.",
    "train-cnn": "Train a classifier on labelled signals or images.",
    "predict": "Label signals or images with a trained classifier.",
    "train-lm": "Train a language model on a text file.",
    "generate": "Continue a prompt with a language model.",
    "export": "Write a checkpoint as ONNX, or as C.",
    "draw": "Draw the graph of a demo model or a checkpoint.",
    "check": "Compare autodiff with gradients derived by hand.",
    "course": "Write the lessons into a folder, as notebooks.",
    "exercise": "Derive gradients yourself and have them graded.",
    "bench": "Time a training step beside other frameworks.",
}
MISTAKE = 2  # the exit status


@standard_streams()
def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A user's mistake is one message, without a traceback."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        _app(chosen=next((word for word in arguments if word in COMMANDS), None))(arguments, "tinygrad-nu")
    except (ValueError, OSError, ImportError, MemoryError) as mistake:
        if ranks.fail(MISTAKE):
            print(f"error: {_explain(mistake)}", file=sys.stderr)
        sys.exit(MISTAKE)
    except SystemExit as ending:
        if ending.code:
            ranks.fail(ending.code if isinstance(ending.code, int) else 1)
        raise


def _app(chosen: str | None) -> typer.Typer:
    """Only the chosen command is imported; the others are there to be listed by `--help`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, summary in COMMANDS.items():
        module = f"{__package__}.commands.{name.replace('-', '_')}"
        command = importlib.import_module(module).command if name == chosen else lambda: None
        app.command(name, short_help=summary)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tinygrad-nu {__version__}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    """Tensor autodiff that you can read, see and compile. Start with `tinygrad-nu tour`."""


def _explain(mistake: Exception) -> str:
    if isinstance(mistake, MemoryError):
        return "out of memory. Use a smaller batch, model or file."
    if isinstance(mistake, OSError) and mistake.filename and mistake.strerror:
        return f"{mistake.filename}: {mistake.strerror}"
    return re.sub(r"^\w+\.py:\d+: ", "", str(mistake))  # the library names its caller's line, which is ours
