"""The run of `tinygrad-nu train-lm FILE --preset nano`, in eager PyTorch.

    python benchmarks/nano_torch.py FILE [--seed N] [--steps N] [--threads N]

It starts from the same weights, sees the same batches, follows the same recipe and is scored on the same
held-out tokens, so the two losses can be compared as well as the times. PyTorch gets its fused optimizer,
its attention kernel and one product for q, k and v. It needs the `peers` extra.
"""

from __future__ import annotations

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import tinygrad_nu as tn
from tinygrad_nu import models
from tinygrad_nu.tools.data.corpora import IGNORED, Corpus
from tinygrad_nu.tools.data.text_files import read_text
from tinygrad_nu.tools.train.presets import PRESETS, TextRecipe

Weights = dict[str, torch.Tensor]


def initial_weights(recipe: TextRecipe, vocab_size: int) -> Weights:
    tn.seed(recipe.seed)
    arrays = models.MiniTransformer(**recipe.model_settings(vocab_size)).state_dict()
    for layer in range(recipe.layers):
        parts = [arrays.pop(f"blocks.{layer}.attention.{part}.weight") for part in ("query", "key", "value")]
        arrays[f"blocks.{layer}.attention.qkv.weight"] = np.concatenate(parts)
    return {name.removesuffix(".weight"): torch.tensor(w, requires_grad=True) for name, w in arrays.items()}


def loss_of(w: Weights, recipe: TextRecipe, tokens: np.ndarray, targets: np.ndarray) -> torch.Tensor:
    x = functional.embedding(torch.from_numpy(tokens), w["embedding"]) + w["positions"]
    for block in (f"blocks.{layer}" for layer in range(recipe.layers)):
        h = functional.layer_norm(x, (recipe.width,), w[f"{block}.attention_norm"])
        qkv = functional.linear(h, w[f"{block}.attention.qkv"]).split(recipe.width, -1)
        q, k, v = (part.unflatten(-1, (recipe.heads, -1)).transpose(1, 2) for part in qkv)
        h = functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        x = x + functional.linear(h, w[f"{block}.attention.output"])
        h = functional.layer_norm(x, (recipe.width,), w[f"{block}.feed_forward_norm"])
        h = functional.gelu(functional.linear(h, w[f"{block}.feed_forward.up"]))
        x = x + functional.linear(h, w[f"{block}.feed_forward.down"])
    logits = functional.linear(functional.layer_norm(x, (recipe.width,), w["norm"]), w["embedding"])
    return functional.cross_entropy(logits.flatten(0, 1), torch.from_numpy(targets).flatten())


def train(weights: Weights, recipe: TextRecipe, corpus: Corpus) -> None:
    groups = [
        {"params": [w for w in weights.values() if w.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [w for w in weights.values() if w.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, recipe.lr, (recipe.beta1, recipe.beta2), fused=True)
    warmup = math.floor(recipe.warmup * recipe.steps)

    def factor(step: int) -> float:
        falling = (1 + math.cos(math.pi * max(step - warmup, 0) / (recipe.steps - warmup))) / 2
        return min((step + 1) / (warmup + 1), 1) * (recipe.final_factor + (1 - recipe.final_factor) * falling)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    for step in range(recipe.steps):
        batch = corpus.random_batch(recipe.batch, np.random.default_rng([recipe.seed, step]))
        optimizer.zero_grad()
        loss_of(weights, recipe, *batch).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), recipe.clip, foreach=True)
        optimizer.step()
        schedule.step()


@torch.no_grad()
def held_out_loss(weights: Weights, recipe: TextRecipe, corpus: Corpus) -> float:
    batches = [corpus.held_out_batch(n, recipe.batch) for n in range(corpus.held_out_batches(recipe.batch))]
    losses = [loss_of(weights, recipe, x, y).item() for x, y in batches]
    return float(np.average(losses, weights=[np.count_nonzero(y != IGNORED) for _, y in batches]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    recipe = PRESETS["nano"].changed({"seed": given.seed, "steps": given.steps})
    text = "".join(read_text(given.file))
    tokenizer = models.Tokenizer.fit(text)
    corpus = Corpus(tokenizer.encode_array(text), recipe.context, recipe.holdout)
    weights = initial_weights(recipe, tokenizer.vocab_size)

    started = time.perf_counter()
    train(weights, recipe, corpus)
    val_loss = held_out_loss(weights, recipe, corpus)
    print(json.dumps({"steps": recipe.steps, "seconds": time.perf_counter() - started, "val_loss": val_loss}))


if __name__ == "__main__":
    main()
