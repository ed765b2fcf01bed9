"""Cutting a text's token ids into batches. The end of the text is held out."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...models.window import windows_at
from ...support.dtypes import Array

IGNORED = -100  # a target that `cross_entropy` leaves out. It fills the last batch, so all have one shape.


class Corpus:
    """The targets before `split` are for training."""

    def __init__(self, ids: Array, context: int, holdout: float) -> None:
        self.ids, self.context, self.holdout = ids, context, holdout
        self.split = int(len(ids) * (1 - holdout))

    def require_enough(self, path: Path) -> None:
        if self.split <= self.context or (self.holdout and len(self.ids) - self.split < 2):
            raise ValueError(
                f"{path} has only {len(self.ids):,} tokens: too few for a context of {self.context:,} "
                f"with a share of {self.holdout} held out. Use a longer text or a shorter --context."
            )

    def random_batch(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        raise NotImplementedError

    def held_out_batches(self, size: int) -> int:
        raise NotImplementedError

    def held_out_batch(self, number: int, size: int) -> tuple[Array, Array]:
        """Over all the batches, each held-out token is a target once."""
        raise NotImplementedError

    def _targets(self, positions: Array) -> Array:
        inside = positions < len(self.ids)
        return np.where(inside, self.ids.take(positions, mode="clip").astype(np.int64), IGNORED)


class Stream(Corpus):
    """Inputs (size, context), and as targets the same tokens one place on."""

    def random_batch(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._from(rng.integers(0, self.split - self.context, size))

    def held_out_batches(self, size: int) -> int:
        return len(range(self.split, len(self.ids), size * self.context))

    def held_out_batch(self, number: int, size: int) -> tuple[Array, Array]:
        return self._from(self.split - 1 + (number * size + np.arange(size)) * self.context)

    def _from(self, starts: Array) -> tuple[Array, Array]:
        positions = starts[:, None] + np.arange(self.context)
        return self.ids.take(positions, mode="clip").astype(np.int64), self._targets(positions + 1)


class Lines(Corpus):
    """Inputs (size, context), padded on the left where their line starts, and one target for each."""

    def random_batch(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._before(rng.integers(0, self.split, size))

    def held_out_batches(self, size: int) -> int:
        return len(range(self.split, len(self.ids), size))

    def held_out_batch(self, number: int, size: int) -> tuple[Array, Array]:
        return self._before(self.split + number * size + np.arange(size))

    def _before(self, positions: Array) -> tuple[Array, Array]:
        windows, _ = windows_at(self.ids, np.minimum(positions, len(self.ids) - 1), self.context)
        return windows, self._targets(positions)
