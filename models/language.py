"""What the language models share: a tokenizer, a loss, and generation."""

from typing import Any

from .. import nn
from ..support.dtypes import Array
from ..value import Value
from . import generation
from .base import Model
from .tokenizer import Tokenizer


class LanguageModel(Model):
    """A model that predicts the next token. If `tokenizer` is set, it is saved and loaded with the model."""

    vocab_size: int
    seq_len: int
    tokenizer: Tokenizer | None = None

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

    def _next_logits(self, sequences: Array, caches: list[nn.KeyValueCache]) -> Value:
        """Whole sequences (N, T) to logits (N, vocab_size). The model may fill the list `caches`."""
        raise NotImplementedError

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
