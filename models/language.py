"""What the language models share: a tokenizer, a loss, and generation."""

from typing import Any

from .. import nn
from ..support.dtypes import Array
from ..value import Value
from . import generation
from .base import Model
from .tokenizer import Tokenizer


class LanguageModel(Model):
    """A model that predicts the next token. If `tokenizer` is set, it is saved and loaded with the model.

    A subclass sets `vocab_size` and `seq_len`, and defines `forward`. To generate from cached keys and
    values, it also sets `cached_layers` and defines `next_logits`.
    """

    vocab_size: int
    seq_len: int
    tokenizer: Tokenizer | None = None
    cached_layers: Any = 0  # how many caches `next_logits` takes

    @property
    def pad_id(self) -> int | None:
        """The token that is never generated."""
        return None if self.tokenizer is None else self.tokenizer.pad_id

    @property
    def end_id(self) -> int | None:
        """The token at which generation stops."""
        return None if self.tokenizer is None else self.tokenizer.end_id

    def loss(self, x: Any, y: Any) -> Value:
        """The mean cross-entropy per prediction, where y holds the tokens that follow."""
        return nn.functional.cross_entropy(self(x), y)

    generate = generation.generate
    stream = generation.stream

    def next_logits(self, ids: Value, caches: list[Any]) -> Value:
        """The logits (N, vocab_size) after ids (N, T), which continue those in the caches.

        Each of the caches is an `nn.KeyValueCache`, or each is `None` and the ids are a whole window.
        """
        if caches:
            raise NotImplementedError(f"{type(self).__name__} sets cached_layers, so it needs a next_logits")
        return generation.last_logits(self(ids))

    def _window(self, sequences: Array) -> Array:
        """What the model reads of whole sequences (N, T)."""
        return sequences[:, -self.seq_len :]

    def _describe(self) -> dict[str, Any]:
        if self.tokenizer is None:
            return super()._describe()
        self._require_fit(self.tokenizer)
        return {**super()._describe(), "tokenizer": self.tokenizer.config()}

    def _require_fit(self, tokenizer: Tokenizer) -> None:
        if tokenizer.vocab_size > self.vocab_size:
            raise ValueError(
                f"the tokenizer has {tokenizer.vocab_size} tokens, but the model has vocab_size="
                f"{self.vocab_size}: they do not belong together"
            )
