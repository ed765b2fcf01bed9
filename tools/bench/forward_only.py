"""The jobs that train nothing: generating tokens, and one large matrix product."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_nu as tn

from .networks import Batch, Weights


@dataclass(frozen=True)
class Generation:
    """A step is one call of `generate`, which continues `prompt` ids with `tokens` more."""

    prompt: int
    tokens: int

    def weights(self, rng: np.random.Generator) -> Weights:
        """None are handed out: the model comes with its own."""
        return {}

    def model(self) -> Any:
        raise NotImplementedError

    def generate(self, model: Any, prompt: list[int]) -> list[int]:
        raise NotImplementedError


@dataclass(frozen=True)
class Untrained(Generation):
    """The architecture of `train-lm --preset nano`. It samples, since greedily it would repeat one token."""

    vocabulary: int
    context: int
    width: int
    heads: int
    blocks: int

    def example(self, rng: np.random.Generator) -> Batch:
        return rng.integers(self.vocabulary, size=self.prompt), np.empty(0)

    def model(self) -> Any:
        from ..train.presets import PRESETS

        sizes = {"context": self.context, "width": self.width, "heads": self.heads, "layers": self.blocks}
        tn.seed(0)
        return tn.models.MiniTransformer(**PRESETS["nano"].changed(sizes).model_settings(self.vocabulary))

    def generate(self, model: Any, prompt: list[int]) -> list[int]:
        return list(model.generate(prompt, self.tokens, stop=(), rng=0))


@dataclass(frozen=True)
class Pretrained(Generation):
    """Greedy decoding, in float32, with a model from the Hugging Face hub."""

    name: str
    example_file: str | None = None  # defines the model and its `load`, if `from_pretrained` does not

    def example(self, rng: np.random.Generator) -> Batch:
        return rng.integers(1000, 2000, size=self.prompt), np.empty(0)  # common words

    def model(self) -> Any:
        if self.example_file is None:
            return tn.models.from_pretrained(self.name)[0]
        path = Path(__file__).resolve().parents[2] / self.example_file
        if not path.is_file():
            raise FileNotFoundError(
                f"{self.example_file} is not installed: run this from a clone, after pip install -e ."
            )
        return runpy.run_path(str(path))["load"]()[0]

    def generate(self, model: Any, prompt: list[int]) -> list[int]:
        return list(model.generate(prompt, self.tokens, temperature=0, stop=()))


@dataclass(frozen=True)
class Product:
    """x @ weight.T, as in a dense layer. All of it is computed, and one entry is read in place of a loss."""

    rows: int
    depth: int
    columns: int

    def weights(self, rng: np.random.Generator) -> Weights:
        return {"weight": rng.random((self.columns, self.depth), np.float32)}

    def example(self, rng: np.random.Generator) -> Batch:
        return rng.random((self.rows, self.depth), np.float32), np.empty(0)

    def flops(self) -> int:
        return 2 * self.rows * self.depth * self.columns
