"""Times a float32 training step on the GPU, eager and under `jit`, beside PyTorch eager.

All start from the same weights, and must compute the same losses. Neither library uses TF32 by default.
"""

import argparse
import statistics
import sys
import time

import numpy as np
import torch

import tinygrad_nu as tn
from tinygrad_nu import models, nn
from tinygrad_nu.support.devices import require_device
from tinygrad_nu.tools.bench.timing import agree
from tinygrad_nu.tools.bench.workloads import LEARNING_RATES, WORKLOADS, Transformer, materials

SIZES = {
    "char32": WORKLOADS["char32"],
    "nano": WORKLOADS["nano"],
    "large": Transformer(64, vocabulary=65, context=256, width=384, heads=6, feed_forward=1536, blocks=6),
}
TORCH_NAMES = {
    "attention_norm": "norm1",
    "attention.output": "self_attn.out_proj",
    "feed_forward_norm": "norm2",
    "feed_forward.up": "linear1",
    "feed_forward.down": "linear2",
}


def ours(size, weights, compiled):
    """A training step, and the function that puts an array on the GPU for it."""
    shape = size.context, size.width, size.heads, size.feed_forward, size.blocks
    model = models.MiniTransformer(size.vocabulary, *shape).to("cuda")
    model.load_state_dict(weights)
    optimizer = nn.optim.Adam(model.parameters(), LEARNING_RATES["adam"])

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward(keep_inner=False)
        optimizer.step()
        return loss

    return tn.jit(step, backend="cuda") if compiled else step, lambda array: tn.Value(array).to("cuda")


def torch_block(size, weights, name):
    block = torch.nn.TransformerEncoderLayer(
        size.width, size.heads, size.feed_forward, dropout=0, batch_first=True, norm_first=True
    )
    tensors = {}
    for kind in ("weight", "bias"):
        tensors |= {f"{new}.{kind}": weights[f"{name}.{old}.{kind}"] for old, new in TORCH_NAMES.items()}
        qkv = [weights[f"{name}.attention.{part}.{kind}"] for part in ("query", "key", "value")]
        tensors[f"self_attn.in_proj_{kind}"] = np.concatenate(qkv)
    block.load_state_dict({key: torch.tensor(array) for key, array in tensors.items()})
    return block


def pytorch(size, weights, device):
    def tensor(array):
        return torch.tensor(array, device=device)

    blocks = [torch_block(size, weights, f"blocks.{n}").to(device) for n in range(size.blocks)]
    table, *head = (
        tensor(weights[n]).requires_grad_() for n in ("embedding.weight", "head.weight", "head.bias")
    )
    zeros = np.zeros((size.context, size.width), np.float32)
    positions = tensor(nn.PositionalEmbedding(size.context, size.width)(zeros).numpy())
    mask = torch.nn.Transformer.generate_square_subsequent_mask(size.context, device)
    parameters = [table, *head, *(p for block in blocks for p in block.parameters())]
    optimizer = torch.optim.Adam(parameters, LEARNING_RATES["adam"], fused=True)

    def step(x, y):
        optimizer.zero_grad()
        h = torch.nn.functional.embedding(x, table) + positions
        for block in blocks:
            h = block(h, mask, is_causal=True)
        logits = torch.nn.functional.linear(h, *head)
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), y.flatten())
        loss.backward()
        optimizer.step()
        return loss

    return step, tensor


def measure(step, tensor, batches, steps):
    """The first losses, and the median seconds of a step. Reading the loss waits for the GPU."""
    data = [(tensor(x), tensor(y)) for x, y in batches]
    losses, durations = [step(*data[0]).item() for _ in range(5)], []
    for number in range(steps):
        began = time.perf_counter()
        step(*data[number % len(data)]).item()
        durations.append(time.perf_counter() - began)
    return losses, statistics.median(durations)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--steps", type=int, default=50, help="how many are timed")
    parser.add_argument("--torch-device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        require_device("cuda")
    except RuntimeError as error:
        parser.error(str(error))

    for name in options.workloads:
        weights, batches = materials(SIZES[name])
        expected, theirs = measure(
            *pytorch(SIZES[name], weights, options.torch_device), batches, options.steps
        )
        torch.cuda.empty_cache()
        print(f"{name:7} torch {theirs * 1e3:9.2f} ms on {options.torch_device}", flush=True)
        for label, compiled in (("eager", False), ("jit", True)):
            losses, seconds = measure(*ours(SIZES[name], weights, compiled), batches, options.steps)
            if not agree(losses, expected):
                sys.exit(f"{name}: {label} has the losses {losses}, but PyTorch has {expected}")
            print(
                f"{name:7} {label:5} {seconds * 1e3:9.2f} ms, {seconds / theirs:.2f} times as long",
                flush=True,
            )


if __name__ == "__main__":
    main()
