"""From a model's logits to the distribution that the next token is drawn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..nn.checks import require, require_sizes
from ..support.dtypes import Array


@dataclass(frozen=True)
class Sampler:
    """Applies, in order: the ban, the repetition penalty, the temperature, top-k and top-p.

    >>> Sampler(top_p=0.7).probabilities(np.log([0.6, 0.3, 0.1])).round(3).tolist()
    [0.667, 0.333, 0.0]
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    banned: int | None = None

    def __post_init__(self) -> None:
        temperature, penalty, top_p = self.temperature, self.repetition_penalty, self.top_p
        require(0 <= temperature < np.inf, f"temperature must be 0 (greedy) or more, not {temperature}")
        require(0 < penalty < np.inf, f"repetition_penalty must be above 0 (1 is none), not {penalty}")
        require(top_p is None or 0 < top_p <= 1, f"top_p must lie in (0, 1], not {top_p}")
        if self.top_k is not None:
            require_sizes(top_k=self.top_k)

    def choose(self, logits: Any, earlier: Any, rng: np.random.Generator) -> int:
        if self.temperature == 0:
            return int(self._scores(logits, earlier).argmax())
        cumulative = self.probabilities(logits, earlier).cumsum()
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))

    def probabilities(self, logits: Any, earlier: Any = ()) -> Array:
        """For logits (vocab,) that follow the ids `earlier`. The temperature must be above 0."""
        scores = self._scores(logits, earlier)
        if self.top_k is not None and self.top_k < len(scores):
            scores[np.argpartition(-scores, self.top_k)[self.top_k :]] = -np.inf
        with np.errstate(over="ignore"):
            weights: Array = np.exp((scores - scores.max()) / self.temperature)
        if self.top_p is not None and self.top_p < 1:
            # Nucleus sampling: keep the fewest tokens that hold top_p of the probability between them.
            candidates = np.flatnonzero(weights)
            order = candidates[np.argsort(-weights[candidates], kind="stable")]
            enough = np.searchsorted(np.cumsum(weights[order]), self.top_p * weights.sum() * (1 - 1e-9))
            weights[order[enough + 1 :]] = 0
        weights /= weights.sum()
        return weights

    def _scores(self, logits: Any, earlier: Any) -> Array:
        scores = np.array(logits, np.float64)
        if self.banned is not None:
            scores[self.banned] = -np.inf
        if not np.isfinite(scores.max()):
            raise ValueError(
                "the model's logits are not finite, so its training has diverged: lower the learning rate"
            )
        if self.repetition_penalty != 1 and len(earlier):
            seen = scores[earlier]  # dividing a negative logit would raise it
            scores[earlier] = np.where(
                seen > 0, seen / self.repetition_penalty, seen * self.repetition_penalty
            )
        return scores
