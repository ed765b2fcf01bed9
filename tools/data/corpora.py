"""Cutting a text's token ids into batches. The end of the text is held out."""

from pathlib import Path

import numpy as np

from ...models.window import windows_at
from ...support.dtypes import Array

IGNORED = -100  # a target that `cross_entropy` leaves out. It fills the last batch, so all have one shape.


class Corpus:
    """Batches of inputs (size, context) and their targets. The targets before `split` are for training.

    The targets are the inputs shifted by one token. With `by_line` a row has one target, and its input is
    padded on the left where its line starts.
    """

    def __init__(self, ids: Array, context: int, holdout: float, by_line: bool = False) -> None:
        self.ids, self.context, self.holdout, self.by_line = ids, context, holdout, by_line
        self.targets_per_row = 1 if by_line else context
        self.split = int(len(ids) * (1 - holdout))

    def require_enough(self, path: Path) -> None:
        if self.split <= self.context or (self.holdout and len(self.ids) - self.split < 2):
            raise ValueError(
                f"{path} has only {len(self.ids):,} tokens: too few for a context of {self.context:,} "
                f"with a fraction of {self.holdout} held out. Use a longer text or a shorter --context."
            )

    def random_batch(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.by_line:
            return self._batch(rng.integers(0, self.split, size))
        return self._batch(1 + rng.integers(0, self.split - self.context, size))

    def held_out_batches(self, size: int) -> int:
        return len(range(self.split, len(self.ids), size * self.targets_per_row))

    def held_out_batch(self, number: int, size: int) -> tuple[Array, Array]:
        """Over all the batches, each held-out token is a target once."""
        return self._batch(self.split + (number * size + np.arange(size)) * self.targets_per_row)

    def _batch(self, positions: Array) -> tuple[Array, Array]:
        """The rows whose first targets are at these positions."""
        if self.by_line:
            inputs, _ = windows_at(self.ids, np.minimum(positions, len(self.ids) - 1), self.context)
        else:
            positions = positions[:, None] + np.arange(self.context)
            inputs = self._tokens(positions - 1)
        return inputs, np.where(positions < len(self.ids), self._tokens(positions), IGNORED)

    def _tokens(self, positions: Array) -> Array:
        return self.ids.take(positions, mode="clip").astype(np.int64)
