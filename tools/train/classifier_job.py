"""From labelled signals or images to a training job."""

import hashlib
import json
import math
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import models, ops
from ...models.base import evaluating
from ...models.classifier import Classifier
from ...support.dtypes import Array, Shape
from ...support.randomness import seed as set_seed
from ...value import Value
from ..data.datasets import Dataset
from ..data.examples import Examples
from ..data.number_formats import number
from ..messages import listed, note
from .confusion import confusion_matrix
from .jobs import Evaluate, Job, Recipe, require_room, shuffled
from .runs import Run


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(Recipe):
    channels: int = 0  # 0 leaves it to the file
    width: int = 32


SIGNALS = ClassifierRecipe(
    steps=1500, batch=32, lr=0.01, warmup=0.0, beta2=0.999, weight_decay=0.01, holdout=0.2
)
IMAGES = ClassifierRecipe(steps=5000, batch=64, lr=0.003, holdout=0.2)
MOST_EPOCHS, FEWEST_STEPS = 30, 200  # by default, a few images get fewer steps than many
SCALING_PIXELS = 5_000_000  # enough to estimate a mean and a deviation
AT_ONCE = 20_000  # input numbers in a batch that is only evaluated
WORTH_COMPILING = 50  # such batches
MOST_CONFUSED = 1000  # classes in a confusion matrix


def default_recipe(examples: Examples) -> ClassifierRecipe:
    if examples.samples.ndim == 3:
        return SIGNALS
    steps = max(FEWEST_STEPS, MOST_EPOCHS * len(examples.samples) // IMAGES.batch)
    return replace(IMAGES, steps=min(steps, IMAGES.steps))


def classifier_job(
    data: Dataset,
    examples: Examples,
    test: tuple[Array, list[str], Path] | None,
    recipe: ClassifierRecipe,
    run: Run,
) -> Job:
    """The recipe holds out a fraction of each class, which is the test data unless there is a `test`.

    That is its examples, their labels and their file.
    """
    assert examples.labels is not None
    x, classes = examples.samples, _classes(examples.labels, data.path, "image" if examples.files else "row")
    y = class_ids(examples.labels, classes, data.path)
    held = _held_out(y, recipe, data.path)
    x, y, test_x, test_y = x[~held], y[~held], x[held], y[held]
    if test:
        test_x, test_y = test[0], class_ids(test[1], classes, test[2])
    if run.plot_confusion and not (len(test_x) and len(classes) <= MOST_CONFUSED):
        raise ValueError(
            f"--plot-confusion needs --test or --holdout, and at most {MOST_CONFUSED:,} classes."
        )
    kind, each = _described(x.shape[1:])
    note(f"{len(x):,} {kind} to train on and {len(test_x):,} to test, each {each}")
    note(f"{len(classes):,} classes: {listed(classes)}")

    size = min(recipe.batch, len(x))
    model = _model(x, classes, size, recipe)
    rows = shuffled(len(x), size, recipe.seed)

    def batch(step: int) -> tuple[Array, Array]:
        return x[rows(step)].astype(np.float32, copy=False), y[rows(step)]

    digest = hashlib.sha256(x.tobytes() + y.tobytes() + json.dumps(classes).encode()).hexdigest()
    notes = {"data": digest, "layout": asdict(data.layout), **examples.form.notes()}
    return recipe.job(model, batch, _evaluator(model, test_x, test_y, run), **notes)


def _described(shape: Shape) -> tuple[str, str]:
    channels = f"{shape[0]:,} channel{'s' * (shape[0] > 1)}"
    if len(shape) == 2:
        return "signals", f"{channels} of {shape[1]:,} samples"
    return "images", f"{shape[1]:,} x {shape[2]:,} pixels in {channels}"


def _model(x: Array, classes: list[str], batch: int, recipe: ClassifierRecipe) -> Classifier:
    _, channels, *size = x.shape
    settings: dict[str, Any] = {"channels": channels, "classes": classes, "width": recipe.width}
    kind: type[models.SignalClassifier | models.ImageClassifier]
    if len(size) == 1:
        kind, settings["length"] = models.SignalClassifier, size[0]
    else:
        kind, settings["size"] = models.ImageClassifier, size
        x = x[:: 1 + x.size // SCALING_PIXELS]
    activations = batch * (math.prod(size) * (7 * channels + 12 * recipe.width) + 4 * len(classes))
    require_room(kind._size(settings), activations)
    set_seed(recipe.seed)
    return kind(**settings).scale_inputs_like(x)


def _evaluator(model: Classifier, x: Array, y: Array, run: Run) -> Evaluate:
    """Unless thorough, it takes about a thousand examples."""

    def probabilities(inputs: Array) -> Value:
        return ops.softmax(model(inputs))

    forward = run.compile(probabilities) if x.size > WORTH_COMPILING * AT_ONCE else model.predict

    def evaluate(thorough: bool) -> dict[str, Any]:
        if not len(x):
            return {}
        some = slice(None, None, 1 if thorough else 1 + len(x) // 1001)
        with evaluating(model):
            found = outputs(forward, x[some])
        right = np.maximum(found[np.arange(len(found)), y[some]], np.finfo(np.float32).tiny)
        scores: dict[str, Any] = {
            "val_loss": abs(float(np.log(right).mean())),
            "test_accuracy": float(np.mean(found.argmax(1) == y[some])),
        }
        if thorough and len(model.labels) <= MOST_CONFUSED:
            counts = confusion_matrix(y, found.argmax(1), len(model.labels))
            scores |= {"classes": model.labels, "confusion": counts.tolist()}
        return scores

    return evaluate


def outputs(forward: Callable[[Array], Array | Value], x: Array) -> Array:
    """`forward`, a few examples at a time. The last batch is filled up, so that all have one shape."""
    size = min(max(1, AT_ONCE // x[0].size), len(x))
    batches = (x[np.arange(start, start + size) % len(x)] for start in range(0, len(x), size))
    return np.concatenate([np.array(forward(batch.astype(np.float32))) for batch in batches])[: len(x)]


def class_ids(labels: list[str], classes: list[str], path: Path) -> Array:
    """Each label's index in `classes`. One that is not there as typed may be there as 1 is to 1.0."""
    exact = {label: index for index, label in enumerate(classes)}
    alike = {_meaning(label): index for label, index in exact.items()}
    ids = {label: exact.get(label, alike.get(_meaning(label))) for label in dict.fromkeys(labels)}
    if unknown := [label for label, index in ids.items() if index is None]:
        raise ValueError(
            f"{path} has labels that the training data does not: {listed(unknown)}. "
            f"Its classes are {listed(classes)}."
        )
    return np.array([ids[label] for label in labels])


def _meaning(label: str) -> float | str:
    value = number(label)
    return unicodedata.normalize("NFC", label).casefold() if value is None else value


def _classes(labels: list[str], path: Path, unit: str) -> list[str]:
    """The distinct labels in order, with numbers by their value."""
    counts = Counter(labels)
    rare = [label for label, count in counts.items() if count == 1]
    if len(counts) < 2 or 2 * len(rare) > len(labels):
        raise ValueError(
            f"{path} has {len(counts):,} distinct labels in {len(labels):,} {unit}s ({listed(counts, 3)}). "
            f"Training needs two or more classes, with several {unit}s each."
            + " If these are not the labels, choose their column with --label."
            * (unit == "row")
        )
    if rare:
        note(
            f"Only one {unit} each is labelled {listed(rare)}. "
            f"Check that it is not {'a header, a total or ' * (unit == 'row')}a typo."
        )
    meanings = Counter(map(_meaning, counts))
    if twins := [label for label in counts if meanings[_meaning(label)] > 1]:
        note(f"These labels look alike, but count as different classes: {listed(twins)}.")
    return sorted(counts, key=lambda label: (number(label) is None, number(label) or 0, label))


def _held_out(y: Array, recipe: Recipe, path: Path) -> Array:
    """A mask with the same fraction of each class, which leaves every class a row to train on."""
    held, rng = np.zeros(len(y), bool), np.random.default_rng(recipe.seed)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        held[rows[: min(round(recipe.holdout * len(rows)), len(rows) - 1)]] = True
    if recipe.holdout and not held.any():
        raise ValueError(
            f"{path} has only {len(y)} examples, too few to hold out {recipe.holdout:.0%} of a class. "
            "Add more, give --test FILE, or train on all with --holdout 0."
        )
    return held
