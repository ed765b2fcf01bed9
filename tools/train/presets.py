"""The sizes and recipes behind `train-lm --preset`."""

from dataclasses import dataclass
from typing import Any

from .jobs import Recipe


@dataclass(frozen=True, kw_only=True)
class TextRecipe(Recipe):
    preset: str
    context: int
    width: int
    heads: int
    layers: int
    expansion: int = 4  # the feed-forward width over `width`
    dropout: float = 0.0
    tokens: str = "char"
    max_vocab: int = 20_000  # for words

    def model_settings(self, vocab_size: int) -> dict[str, Any]:
        """The arguments of the model's constructor."""
        sizes = {
            "vocab_size": vocab_size,
            "seq_len": self.context,
            "d_model": self.width,
            "heads": self.heads,
        }
        sizes |= {"d_ff": self.expansion * self.width, "layers": self.layers}
        return {**sizes, "dropout": self.dropout, **ARCHITECTURES[self.preset]}


PRESETS = {
    "char": TextRecipe(
        preset="char", context=32, width=64, heads=4, layers=2, expansion=2, batch=32, steps=2000, lr=6e-3
    ),
    "nano": TextRecipe(
        preset="nano",
        context=64,
        width=128,
        heads=4,
        layers=4,
        batch=12,
        steps=2000,
        lr=3e-3,
        final_factor=0.03,
    ),
    "window": TextRecipe(
        preset="window", context=10, width=128, heads=8, layers=1, batch=32, steps=10_000, lr=5e-4
    ),
}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "char": {"learned_positions": False, "final_norm": True, "tied_head": False, "bias": True},
    "nano": {
        "learned_positions": True,
        "activation": "gelu",
        "final_norm": True,
        "tied_head": True,
        "bias": False,
        "init_std": 0.02,
    },
    "window": {},
}
# For a model that exists already, whose own sizes replace these zeros.
FINE_TUNING = TextRecipe(
    preset="fine-tune",
    context=128,
    width=0,
    heads=0,
    layers=0,
    batch=4,
    steps=200,
    lr=1e-4,
    weight_decay=0.01,
)
