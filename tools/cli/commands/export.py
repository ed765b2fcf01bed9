"""`tinygrad-nu export`"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from .... import models
from ....exporting import MARK, MOST_BYTES, contents, write
from ....models.classifier import Classifier
from ....models.language import LanguageModel
from ....nn.checkpoints import read_extra
from ....support.dtypes import Array
from ...data.examples import Form, texts_or_none
from ...messages import note
from ...output_files import back_up_unless_marked, locked, require_writable


def command(
    checkpoint: Annotated[Path, Argument(help="A classifier or a language model that a command saved.")],
    out: Annotated[Path, Option(metavar="FILE", help="NAME.onnx, or NAME.c, which comes with NAME.h.")],
    length: Annotated[
        int | None, Option(min=1, help="The tokens that a language model takes. By default, its context.")
    ] = None,
) -> None:
    """Write a model as a file that runs without Python, with its input's scaling and its labels or tokens.

    ONNX takes a batch of any size, and C a batch of one.
    """
    paths = [out, out.with_suffix(".h")] if out.suffix == ".c" else [out]
    require_writable(out, "--out", (checkpoint,), list(MOST_BYTES))
    for path in paths[1:]:
        require_writable(path, "--out", (checkpoint,))
    model = models.load(checkpoint)
    if isinstance(model, LanguageModel):
        example, metadata = _language_model(model, length or model.seq_len)
    elif length:
        raise ValueError(
            f"--length is for language models, and {checkpoint} holds a classifier. Leave it out."
        )
    else:
        example, metadata = _classifier(model, read_extra(checkpoint))
    files = contents(model, out, [example], open_batch=out.suffix == ".onnx", metadata=metadata)
    with locked(out, "--out"):
        for path in files:
            back_up_unless_marked(path, MARK)
        write(files)
    note(
        f"Wrote {' and '.join(map(str, paths))}.\nInput: {metadata['input']}.\nOutput: {metadata['output']}."
    )


def _classifier(model: Any, saved: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
    example = np.zeros((1, *model.input_shape), model.config()["dtype"])
    if isinstance(model, Classifier):
        labels, kind = model.labels, "logit"
    else:
        numbers = list(map(str, range(model.predict(example).size)))
        labels, kind = texts_or_none(saved.get("labels")) or numbers, "score"
    return example, {
        "input": f"{example.dtype} {_input(Form.from_notes(model.input_shape, saved))}",
        "output": f"a {kind} for each label, of which the largest wins",
        "labels": labels,
    }


def _input(form: Form) -> str:
    """How to prepare what the exported model reads."""
    units = "in the training data's units"
    if len(form.shape) == 2:
        padding = f", padded to {form.shape[1]} by repeating the last sample" * form.padded
        return f"signals (batch, channels, length), {units}{padding}"
    channels, rows, columns = form.shape
    colours = {1: "grey ", 3: "RGB "}.get(channels, "")
    units = f"with pixels from {form.pixels[0]:.4g} to {form.pixels[1]:.4g}" if form.pixels else units
    return (
        f"{colours}images (batch, {channels}, {rows}, {columns}), {units}. "
        f"Turn an image upright, and stretch it to {rows} rows and {columns} columns with a bilinear filter"
    )


def _language_model(model: LanguageModel, length: int) -> tuple[Array, dict[str, Any]]:
    example, tokenizer = np.zeros((1, length), np.int64), model.tokenizer
    try:
        logits = model(example)
    except ValueError as error:
        raise ValueError(
            f"--length {length} does not suit this model, whose context is {model.seq_len} tokens. Leave it "
            f"out to use that. ({error})"
        ) from None
    place = "each token. Pad on the right" if logits.ndim == 3 else "the window. Pad on the left"
    metadata: dict[str, Any] = {
        "input": f"int64 token ids (batch, {length})",
        "output": f"the logits of the token that follows {place}"
        + f" with {model.pad_id}" * (model.pad_id is not None),
    }
    if tokenizer is not None:
        tokens = getattr(tokenizer, "tokens", None) or [
            tokenizer.decode([n]) for n in range(tokenizer.vocab_size)
        ]
        metadata |= {"tokenizer": tokenizer.kind, "vocabulary": tokens}
    return example, metadata
