"""From a text file to a training job."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import models
from ...models import LanguageModel
from ...models.base import evaluating
from ...models.tokenizer import fit_and_encode
from ...models.window import END, PAD, close_lines
from ...support.dtypes import Array
from ...support.randomness import seed as set_seed
from .. import ranks
from ..data.corpora import IGNORED, Corpus
from ..data.text_files import read_text
from ..messages import note
from ..prompting import tokenizer_of
from .jobs import Evaluate, Job, require_room
from .presets import TextRecipe
from .reporting import progress_bar
from .runs import Run

JOINED = 24  # pieces of text that are encoded together, since one call looks each distinct word up once
ESTIMATE_BATCHES = 8  # of held-out text, for the progress lines
WORTH_COMPILING = 50  # batches


def language_job(
    path: Path, encoding: str | None, recipe: TextRecipe, model: LanguageModel | None, run: Run
) -> tuple[Job, LanguageModel, str]:
    """The job, its model (a new one unless one is given), and a prompt from the start of the text."""
    set_seed(recipe.seed)
    tokenizer, ids = _tokenize(read_text(path, encoding), recipe, model)

    by_line = isinstance(model, models.WindowTransformer) if model else recipe.preset == "window"
    kind = models.WindowTransformer if by_line else models.MiniTransformer
    settings = model.config() if model else recipe.model_settings(tokenizer.vocab_size)
    context = settings["seq_len"] if by_line else min(recipe.context, settings["seq_len"])
    corpus = Corpus(close_lines(ids) if by_line else ids, context, recipe.holdout, by_line)
    corpus.require_enough(path)
    require_room(kind._size(settings), recipe.batch * _activations(settings, context, by_line))
    note(
        f"{corpus.split:,} tokens to train on and {len(corpus.ids) - corpus.split:,} held out, "
        f"from a vocabulary of {tokenizer.vocab_size:,}"
    )
    model = model or kind(**settings)
    model.tokenizer = tokenizer

    def batch(step: int) -> tuple[Array, Array]:
        return corpus.random_batch(recipe.batch, np.random.default_rng([recipe.seed, step]))

    evaluate = _evaluator(model, corpus, recipe.batch * (8 if by_line else 1), run)
    data = hashlib.sha256(corpus.ids.data).hexdigest()
    job = recipe.job(model, batch, evaluate, data=data, encoding=encoding)
    return job, model, "" if by_line else tokenizer.decode(ids[:4])


def for_fine_tuning(recipe: TextRecipe, model: LanguageModel, given: dict[str, Any]) -> TextRecipe:
    """The recipe with the model's own sizes, which no option can change."""
    for name in ("preset", "tokens", "max_vocab", "width", "heads", "layers", "dropout"):
        if given[name] is not None:
            raise ValueError(f"--{name.replace('_', '-')} is for new models, and cannot be used with --from.")
    config, tokenizer = model.config(), tokenizer_of(model)
    reads_lines = (model.pad_id, tokenizer.pad_id, tokenizer.end_id) == (PAD, PAD, END)
    if isinstance(model, models.WindowTransformer) and not reads_lines:
        raise ValueError(
            "a WindowTransformer trains on padded lines, and this one lacks <PAD> or <END>. "
            "Make it with the default pad_id, and its tokenizer with Tokenizer.fit(text, lines=True)."
        )
    if (given["context"] or 0) > config["seq_len"]:
        raise ValueError(f"--context {given['context']} is longer than the model's {config['seq_len']}.")
    sizes = {"width": config["d_model"], "heads": config["heads"], "layers": config["layers"]}
    return replace(recipe, **sizes, tokens=tokenizer.kind).changed(given)


def _tokenize(
    pieces: list[str], recipe: TextRecipe, model: LanguageModel | None
) -> tuple[models.Tokenizer, Array]:
    """The model's tokenizer or else a new one, and the ids of the text."""
    parts = ("".join(pieces[start : start + JOINED]) for start in range(0, len(pieces), JOINED))
    if model:
        tokenizer = tokenizer_of(model)
        return tokenizer, np.concatenate([tokenizer.encode_array(part) for part in parts])
    cap = recipe.max_vocab if recipe.tokens == "word" else None
    return fit_and_encode(parts, recipe.tokens, cap, lines=recipe.preset == "window")


def _activations(settings: dict[str, Any], context: int, by_line: bool) -> int:
    """Roughly how many numbers the forward pass of one example makes."""
    per_token = settings["layers"] * (
        16 * settings["d_model"] + 3 * settings["d_ff"] + 3 * settings["heads"] * context
    )
    return int(context * per_token + 3 * settings["vocab_size"] * (1 if by_line else context))


def _evaluator(model: LanguageModel, corpus: Corpus, size: int, run: Run) -> Evaluate:
    """The mean loss over every held-out token, or unless thorough over a few batches spread through them."""
    batches = range(corpus.held_out_batches(size))
    loss = run.compile(model.loss) if len(batches) > WORTH_COMPILING else model.loss

    def evaluate(thorough: bool) -> dict[str, float]:
        chosen = batches if thorough else batches[:: 1 + len(batches) // ESTIMATE_BATCHES]
        chosen = chosen[ranks.rank() :: ranks.size()]
        total = count = 0.0
        with evaluating(model), progress_bar(len(chosen), name="evaluating", shown=thorough) as advance:
            for done, number in enumerate(chosen):
                x, y = corpus.held_out_batch(number, size)
                targets = np.count_nonzero(y != IGNORED)
                total, count = total + float(loss(x, y)) * targets, count + targets
                advance(done)
        total, count = ranks.total(total, count)
        return {"val_loss": float(total / count)} if count else {}

    return evaluate
