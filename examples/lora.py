"""LoRA (Hu and others, 2021): fine-tune distilgpt2 by training a small correction to some frozen matrices.

    python examples/lora.py book.txt

It needs the `hub` and `draw` extras, and downloads 350 MB. It writes the adapters alone, under 1 MB, as
lora.safetensors, and the loss curves as lora.png.
"""

import argparse
from pathlib import Path

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import models, nn

NAME, CONTEXT, BATCH = "distilbert/distilgpt2", 64, 4


class LoRA(nn.Module):
    """A linear layer with the weight W + scale B A. A and B have a low rank, and B starts at zero."""

    def __init__(self, base, rank=8, scale=2.0):
        self.base, self.scale = base, scale
        self.lora_a = nn.Parameter(tn.randn(rank, base.in_features) / base.in_features**0.5)
        self.lora_b = nn.Parameter(np.zeros((base.out_features, rank), np.float32))

    def forward(self, x):
        return self.base(x) + x @ self.lora_a.T @ self.lora_b.T * self.scale

    def merged(self):
        """The plain layer that computes the same."""
        self.base.weight.data = self.base.weight + self.scale * self.lora_b @ self.lora_a
        return self.base


def adapt(model):
    """Freeze the model, and give the queries and values of each block an adapter."""
    model.requires_grad_(False)
    for attention in (block.attention for block in model.blocks):
        attention.query, attention.value = LoRA(attention.query), LoRA(attention.value)
    return model


def merge(model):
    """Fold the adapters into the weights, after which they cost nothing."""
    for attention in (block.attention for block in model.blocks):
        attention.query, attention.value = attention.query.merged(), attention.value.merged()
    return model


def windows(ids, rng):
    """A batch of inputs (BATCH, CONTEXT) from random places, and the tokens that follow each."""
    rows = ids[rng.integers(len(ids) - CONTEXT, size=(BATCH, 1)) + np.arange(CONTEXT + 1)]
    return rows[:, :-1], rows[:, 1:]


def train(model, ids, steps):
    """Train on the first nine tenths of the ids. Returns the loss curves."""
    rng, cut = np.random.default_rng(0), len(ids) * 9 // 10
    held_out, losses, checks = windows(ids[cut:], rng), [], {}
    model.optimizer = nn.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=2e-3)
    for step in range(steps + 1):
        if step % 10 == 0 or step == steps:
            with tn.no_grad():
                checks[step] = model.loss(*held_out).item()
            print(f"step {step}: held-out loss {checks[step]:.3f}")
        if step < steps:
            losses.append(model.train_step(*windows(ids[:cut], rng)))
    return {"training": (range(steps), losses), "held out": (list(checks), list(checks.values()))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--out", default="lora.safetensors")
    parser.add_argument("--picture", default="lora.png")
    given = parser.parse_args()

    tn.seed(0)
    model, tokenizer = models.from_pretrained(NAME)
    ids = np.array(tokenizer.encode(given.text.read_text("utf-8-sig")))
    if len(ids) <= 10 * CONTEXT:
        parser.error(f"the text has {len(ids)} tokens, and needs more than {10 * CONTEXT}")
    tn.plots.losses(train(adapt(model), ids, given.steps), given.picture)
    nn.save(given.out, model, only="*.lora_*")

    # Whoever has the published weights needs only that small file.
    model = adapt(models.from_pretrained(NAME)[0])
    nn.load(given.out, model)
    prompt = ids[:8].tolist()
    print(tokenizer.decode(prompt + merge(model).generate(prompt, 60, temperature=0.8, top_k=40)))


if __name__ == "__main__":
    main()
