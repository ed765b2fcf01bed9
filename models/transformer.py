"""`MiniTransformer`: a decoder-only language model."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import nn
from ..nn.checks import mistake, require_probability, require_sizes
from ..nn.replaced import POSITIONWISE, cast_for
from ..nn.transformer import FeedForward
from ..value import Value, as_value
from .language import LanguageModel


class MiniTransformer(LanguageModel):
    """Ids (..., T) to logits (..., T, vocab_size) for the token that follows each position.

    GPT-2 is this model with `learned_positions`, `activation="gelu_tanh"`, `final_norm` and `tied_head`.
    The layers keep their own initial weights unless `init_std` asks for GPT-2's. It trains by plain SGD.
    """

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
        learned_positions: bool = False,
        activation: str = "relu",
        final_norm: bool = False,
        tied_head: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        attention_dropout: float | None = None,
        embedding_dropout: float | None = None,
        eps: float = 1e-5,
        init_std: float | None = None,
        dtype: DTypeLike = np.float32,
        backend: str | None = None,
    ) -> None:
        sizes = {"vocab_size": vocab_size, "seq_len": seq_len, "d_model": d_model, "heads": heads}
        sizes |= {"d_ff": d_ff, "layers": layers}
        require_sizes(**sizes)
        block: dict[str, Any] = {"activation": activation, "bias": bias, "dropout": dropout, "eps": eps}
        self._settings = {**sizes, **block, "lr": lr, "learned_positions": learned_positions}
        self._settings |= {"final_norm": final_norm, "tied_head": tied_head, "init_std": init_std}
        self._settings["dtype"] = np.dtype(dtype).name
        for name, p in [("attention_dropout", attention_dropout), ("embedding_dropout", embedding_dropout)]:
            if p is not None:
                require_probability(p, name)
                self._settings[name] = p
        self.vocab_size, self.seq_len, self.backend = vocab_size, seq_len, backend

        self.embedding = nn.Embedding(vocab_size, d_model, dtype=dtype)
        self.positions = nn.PositionalEmbedding(seq_len, d_model, learned_positions, dtype=dtype)
        self.dropout = nn.Dropout(self._settings.get("embedding_dropout", dropout))
        self.blocks = [nn.TransformerBlock(d_model, heads, d_ff, **block, dtype=dtype) for _ in range(layers)]
        for each in self.blocks:
            each.attention.dropout = self._settings.get("attention_dropout", dropout)
        self.norm = nn.LayerNorm(d_model, eps, bias=bias, dtype=dtype) if final_norm else nn.Identity()
        self.head = None if tied_head else nn.Linear(d_model, vocab_size, bias, dtype=dtype)
        if init_std is not None:
            self._initialise(init_std)
        self.optimizer = nn.optim.SGD(self.parameters(), lr)

    def _initialise(self, std: float) -> None:
        """Matrices N(0, std^2) and biases 0. The 2 * layers residual projections divide that variance."""
        for name, parameter in self.named_parameters():
            if name.endswith(("attention.output.weight", "feed_forward.down.weight")):
                nn.init.normal_(parameter, std=std / math.sqrt(2 * len(self.blocks)))
            elif parameter.ndim == 2:
                nn.init.normal_(parameter, std=std)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, tokens: Any) -> Value:
        tokens = as_value(tokens)
        if not tokens.ndim or not 0 < tokens.shape[-1] <= self.seq_len:
            raise mistake(f"tokens {tokens.shape} must be (..., T) with T from 1 to seq_len={self.seq_len}")
        return self.from_embeddings(self.embedding(tokens).named("embeddings"))

    def from_embeddings(self, x: Any) -> Value:
        """The logits for token embeddings (..., T, d_model). Unlike ids, these have a gradient."""
        x = self.dropout(self.positions(cast_for(x, self, self.embedding)))
        for block in self.blocks:
            x = block(x)
        return self._logits(x)

    def _logits(self, x: Value) -> Value:
        x = self.norm(x)
        if self.head is not None:
            return self.head(x)
        table = getattr(self.embedding, "weight", None)  # a replacement may have none
        return nn.functional.linear(x, self.embedding(np.arange(self.vocab_size)) if table is None else table)

    @property
    def cached_layers(self) -> int:
        return len(self.blocks) if self._can_cache() else 0

    def _can_cache(self) -> bool:
        """Code of the user's may look at other positions, which a cached step does not compute."""
        known = {*POSITIONWISE, FeedForward, nn.SelfAttention, nn.TransformerBlock}
        parts = [self.embedding, self.dropout, *self.blocks, self.norm, self.head]
        modules = (module for part in parts if isinstance(part, nn.Module) for module in part.modules())
        return (
            type(self).forward is MiniTransformer.forward
            and type(self).from_embeddings is MiniTransformer.from_embeddings
            and type(self.positions) is nn.PositionalEmbedding
            and all(type(module) in known and getattr(module, "causal", True) for module in modules)
            and all(type(getattr(block, "attention", None)) is nn.SelfAttention for block in self.blocks)
        )

    def next_logits(self, ids: Value, caches: list[Any]) -> Value:
        if not caches:
            return super().next_logits(ids, caches)
        start = 0 if caches[0] is None else caches[0].length
        x = self.dropout(self.positions(self.embedding(ids), start))
        for block, cache in zip(self.blocks, caches):
            x = block(x, cache=cache)
        return self._logits(x[:, -1])

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        vocab_size, d_model, bias = config["vocab_size"], config["d_model"], bool(config["bias"])
        size = vocab_size * d_model + config["layers"] * block_size(d_model, config["d_ff"], bias)
        size += config["seq_len"] * d_model if config["learned_positions"] else 0
        size += d_model * (1 + bias) if config["final_norm"] else 0
        return int(size + (0 if config["tied_head"] else vocab_size * (d_model + bias)))


def block_size(d_model: int, d_ff: int, bias: bool = True) -> int:
    """How many parameters a `TransformerBlock` has."""
    return 2 * d_model * (2 * d_model + d_ff + 1) + bias * (7 * d_model + d_ff)
