"""`WindowTransformer`, which reads a fixed window and predicts one token, and the windows it trains on."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import nn
from ..nn.checks import mistake, require, require_sizes
from ..nn.replaced import call_with_mask
from ..support.dtypes import Array
from ..value import Value, as_value
from .generation import context_window
from .language import LanguageModel
from .tokenizer import Tokenizer
from .transformer import block_size

PAD, END = 0, 1  # the ids that `Tokenizer.fit(..., lines=True)` gives them


class WindowTransformer(LanguageModel):
    """Windows of ids (..., seq_len) to logits (..., vocab_size) for the one token that follows each.

    Embeddings with learned positions pass through causal blocks, and the whole window is flattened into a
    linear head. It trains by Adam. Attention does not see `pad_id`, and generation stops at `end_id`; pass
    `None` for a vocabulary without them.
    """

    def __init__(
        self,
        vocab_size: int,
        seq_len: int = 10,
        d_model: int = 128,
        heads: int = 8,
        d_ff: int | None = None,
        layers: int = 1,
        lr: float = 1e-3,
        *,
        dropout: float = 0.0,
        pad_id: int | None = PAD,
        end_id: int | None = END,
        dtype: DTypeLike = np.float32,
        backend: str | None = None,
    ) -> None:
        d_ff = 4 * d_model if d_ff is None else d_ff
        sizes = {"vocab_size": vocab_size, "seq_len": seq_len, "d_model": d_model, "heads": heads}
        sizes |= {"d_ff": d_ff, "layers": layers}
        require_sizes(**sizes)
        special = {"pad_id": pad_id, "end_id": end_id}
        for name, number in special.items():
            require(
                number is None or number in range(vocab_size), f"{name}={number} is outside [0, {vocab_size})"
            )
        self._settings = {**sizes, **special, "lr": lr, "dropout": dropout, "dtype": np.dtype(dtype).name}
        self.vocab_size, self.seq_len, self.backend = vocab_size, seq_len, backend

        self.embedding = nn.Embedding(vocab_size, d_model, dtype=dtype)
        self.positions = nn.PositionalEmbedding(seq_len, d_model, learned=True, dtype=dtype)
        self.blocks = [
            nn.TransformerBlock(d_model, heads, d_ff, dropout=dropout, dtype=dtype) for _ in range(layers)
        ]
        self.flatten = nn.Flatten(-2)
        self.head = nn.Linear(seq_len * d_model, vocab_size, dtype=dtype)
        nn.init.normal_(self.embedding.weight, std=0.02)  # as small as the positions, which it is added to
        self.optimizer = nn.optim.Adam(self.parameters(), lr)

    @property
    def pad_id(self) -> int | None:
        return None if (number := self._settings["pad_id"]) is None else int(number)

    @property
    def end_id(self) -> int | None:
        return None if (number := self._settings["end_id"]) is None else int(number)

    def forward(self, tokens: Any) -> Value:
        tokens = as_value(tokens)
        if tokens.shape[-1:] != (self.seq_len,):
            raise mistake(
                f"tokens {tokens.shape} must be (..., {self.seq_len}): pad short windows on the left"
            )
        mask = None if self.pad_id is None else (tokens != self.pad_id)[..., None, :]  # (..., 1, T): the keys
        x = self.positions(self.embedding(tokens))
        for block in self.blocks:
            x = call_with_mask(block, x, mask)
        return self.head(self.flatten(x))

    def fit(
        self, x: Any, y: Any, epochs: int = 10, batch_size: int = 32, rng: np.random.Generator | None = None
    ) -> list[float]:
        """Train on windows x (N, seq_len) and their next tokens y (N,). Returns each epoch's mean loss."""
        require_sizes(epochs=epochs)
        require(len(x) > 0, "there are no windows to fit: give a text with at least one token")
        self.train()
        losses = []
        for _ in range(epochs):
            batches = nn.batches(x, y, batch_size=batch_size, rng=rng)
            losses.append(sum(self.train_step(*batch) * len(batch[0]) for batch in batches) / len(x))
        return losses

    def _window(self, sequences: Array) -> Array:
        window = context_window(sequences, self.seq_len, self.pad_id)
        return window if self.pad_id is None else _last_line(window, self.pad_id, self.end_id)

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        vocab_size, seq_len, d_model = config["vocab_size"], config["seq_len"], config["d_model"]
        blocks = config["layers"] * block_size(d_model, config["d_ff"])
        return int((vocab_size + seq_len) * d_model + blocks + (seq_len * d_model + 1) * vocab_size)


def text_to_windows(text: str, tokenizer: Tokenizer, seq_len: int) -> tuple[Array, Array]:
    """For each token of each line, and each line's `<END>`: the window x before it, and the token y.

    >>> x, y = text_to_windows("ab", Tokenizer.fit("ab", lines=True), 2)
    >>> x.tolist(), y.tolist()
    ([[0, 0], [0, 2], [2, 3]], [2, 3, 1])
    """
    require_sizes(seq_len=seq_len)
    require(
        (tokenizer.pad_id, tokenizer.end_id) == (PAD, END),
        "windows need <PAD> and <END>: make the tokenizer with Tokenizer.fit(text, lines=True)",
    )
    ids = close_lines(tokenizer.encode_array(text))
    return windows_at(ids, np.arange(len(ids)), seq_len)


def close_lines(ids: Array) -> Array:
    """The ids without blank lines, and with `<END>` after the last line too."""
    ids = np.concatenate([[END], ids, [END]], dtype=ids.dtype, casting="unsafe")
    ends = ids == END
    return np.asarray(ids[1:][~(ends[1:] & ends[:-1])])


def windows_at(ids: Array, positions: Array, seq_len: int) -> tuple[Array, Array]:
    """The tokens y at these positions, and the windows x before them, which hold only the same line."""
    indices = np.asarray(positions, np.int64)[:, None] + np.arange(-seq_len, 0)
    windows = np.where(indices < 0, PAD, ids[np.maximum(indices, 0)]).astype(np.int64)
    return _last_line(windows, PAD, END), ids[positions].astype(np.int64)


def _last_line(windows: Array, pad: int, end: int | None) -> Array:
    """Each window with padding in place of its last `end` and all before it."""
    earlier = np.logical_or.accumulate((windows == end)[:, ::-1], axis=1)[:, ::-1]
    return np.where(earlier, pad, windows)
