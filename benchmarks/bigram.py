"""A smoothed bigram model's loss on the tokens that `train-lm FILE --preset window` holds out.

    python benchmarks/bigram.py FILE [--tokens char|grapheme|word]

Each method's smoothing is the best of several on the held-out tokens themselves, which flatters the bigram.
"""

from __future__ import annotations

import argparse
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from tinygrad_nu import models
from tinygrad_nu.models.window import close_lines
from tinygrad_nu.tools.data.corpora import Corpus
from tinygrad_nu.tools.data.text_files import read_text
from tinygrad_nu.tools.train.presets import PRESETS


def bigram_losses(path: Path, tokens: str) -> dict[str, float]:
    recipe, pieces = PRESETS["window"], read_text(path)
    cap = recipe.max_vocab if tokens == "word" else None
    tokenizer = models.Tokenizer.fit(pieces, tokens, max_size=cap, lines=True)
    ids = close_lines(np.concatenate([tokenizer.encode_array(piece) for piece in pieces]))
    split, size = Corpus(ids, 1, recipe.holdout).split, tokenizer.vocab_size

    pairs = Counter(pairwise(ids[:split].tolist()))
    before, after = ids[split - 1 : -1], ids[split:]
    together = np.array([pairs[pair] for pair in zip(before.tolist(), after.tolist())])
    seen = np.bincount(ids[: split - 1], minlength=size)[before]
    followers, leaders = (np.bincount(side, minlength=size) for side in zip(*pairs))
    novelty = (leaders[after] + 1) / (
        len(pairs) + size
    )  # a token that follows many others may follow a new one

    def add_k(k: float) -> np.ndarray:
        return (together + k) / (seen + k * size)

    def kneser_ney(discount: float) -> np.ndarray:
        kept = np.maximum(together - discount, 0) + discount * followers[before] * novelty
        return np.where(seen > 0, kept / np.maximum(seen, 1), novelty)

    return {
        "add-k": min(-np.log(add_k(k)).mean() for k in np.geomspace(1e-4, 1, 17)),
        "Kneser-Ney": min(-np.log(kneser_ney(d)).mean() for d in np.linspace(0.05, 1, 20)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--tokens", choices=["char", "grapheme", "word"], default="char")
    given = parser.parse_args()
    for method, loss in bigram_losses(given.file, given.tokens).items():
        print(f"{method:<12}{loss:.4f}")
