"""`MiniTransformer`: a decoder-only language model."""

from __future__ import annotations

from typing import Any

from .. import nn
from ..nn.checks import mistake, require_sizes
from ..value import Value, as_value


class MiniTransformer(nn.Module):
    """Ids (..., T) to logits (..., T, vocab_size) for the token that follows each position."""

    def __init__(
        self,
        vocab_size: int,
        seq_len: int = 32,
        d_model: int = 64,
        heads: int = 4,
        d_ff: int = 128,
        layers: int = 2,
        lr: float = 0.005,
        *,
        final_norm: bool = False,
    ) -> None:
        require_sizes(vocab_size=vocab_size, layers=layers)
        self.vocab_size, self.seq_len = vocab_size, seq_len
        self.embedding = nn.Embedding(vocab_size, d_model)
        self.positions = nn.PositionalEmbedding(seq_len, d_model)
        self.blocks = [nn.TransformerBlock(d_model, heads, d_ff) for _ in range(layers)]
        self.norm = nn.LayerNorm(d_model) if final_norm else nn.Identity()
        self.head = nn.Linear(d_model, vocab_size)
        self.optimizer = nn.optim.SGD(self.parameters(), lr)

    def forward(self, tokens: Any) -> Value:
        tokens = as_value(tokens)
        if not tokens.ndim or not 0 < tokens.shape[-1] <= self.seq_len:
            raise mistake(f"tokens {tokens.shape} must be (..., T) with T from 1 to seq_len={self.seq_len}")
        x = self.positions(self.embedding(tokens))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))

    def loss(self, tokens: Any, next_tokens: Any) -> Value:
        """The mean cross-entropy per token."""
        return nn.functional.cross_entropy(self(tokens), next_tokens)

    def train_step(self, tokens: Any, next_tokens: Any) -> float:
        """Take one SGD step, and return the loss before it."""
        self.optimizer.zero_grad()
        loss = self.loss(tokens, next_tokens)
        loss.backward(keep_inner=False)
        self.optimizer.step()
        return float(loss)
