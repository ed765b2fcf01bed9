"""`tinygrad-nu train-cnn` on Fashion-MNIST with its defaults, timed beside the same run in PyTorch.

    python benchmarks/fashion_mnist.py [FOLDER] [--seed N] [--steps N] [--threads N]

FOLDER holds the four IDX files; Debian's `dataset-fashion-mnist` puts them in the default one. Each run is a
process of its own, timed from start to exit, and ours starts with an empty compiler cache. PyTorch starts
from the same weights, sees the same batches and evaluates as often; only its dropout masks differ. It runs
eagerly with its fused optimizer, once in each memory format. It needs the `peers` extra.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tinygrad_nu.tools.data.datasets import Dataset
from tinygrad_nu.tools.data.examples import Layout
from tinygrad_nu.tools.train.classifier_job import classifier_job, default_recipe
from tinygrad_nu.tools.train.loop import REPORTS
from tinygrad_nu.tools.train.runs import Run

FORMATS = ("contiguous_format", "channels_last")


def torch_run(given: argparse.Namespace) -> dict[str, float]:
    import torch
    from torch import nn

    data = Dataset(given.folder, Layout())
    examples = data.for_training()
    test = data.own_test(examples)
    recipe = default_recipe(examples).changed({"seed": given.seed, "steps": given.steps, "holdout": 0.0})
    job = classifier_job(data, examples, None, recipe, Run("eager"))
    ours, layout = job.model, getattr(torch, given.torch)
    torch.manual_seed(recipe.seed)

    layers = []
    for stage in ours.stages:
        outputs, inputs, _, _ = stage.convolution.weight.shape
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU()]
    dense, head = (nn.Linear(*layer.weight.shape[::-1]) for layer in (ours.dense, ours.head))
    model = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU(), nn.Dropout(ours.config()["dropout"]), head)
    for parameter, weights in zip(model.parameters(), ours.parameters(), strict=True):
        parameter.data = torch.tensor(weights.numpy()).view_as(parameter)
    model.to(memory_format=layout)
    mean, std = torch.tensor(ours.input_mean.numpy()), torch.tensor(ours.input_std.numpy())
    test_x = torch.tensor(test.samples, dtype=torch.float32)
    test_y = torch.tensor([ours.labels.index(label) for label in test.labels])

    def logits(x: torch.Tensor) -> torch.Tensor:
        return model(((x - mean) / std).contiguous(memory_format=layout))

    @torch.inference_mode()
    def accuracy(every: int) -> float:
        model.eval()
        predicted = torch.cat([logits(x).argmax(1) for x in test_x[::every].split(100)])
        model.train()
        return (predicted == test_y[::every]).double().mean().item()

    groups = [
        {"params": [w for w in model.parameters() if w.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [w for w in model.parameters() if w.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, recipe.lr, (recipe.beta1, recipe.beta2), fused=True)
    warmup = math.floor(recipe.warmup * recipe.steps)

    def factor(step: int) -> float:
        falling = (1 + math.cos(math.pi * max(step - warmup, 0) / (recipe.steps - warmup))) / 2
        return min((step + 1) / (warmup + 1), 1) * falling

    schedule, losses = torch.optim.lr_scheduler.LambdaLR(optimizer, factor), []
    for step in range(recipe.steps):
        x, y = map(torch.from_numpy, job.batch(step))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(logits(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), recipe.clip, foreach=True)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if (step + 1) % max(1, recipe.steps // REPORTS) == 0:
            print(f"step {step + 1}: test accuracy {accuracy(1 + len(test_y) // 1001):.1%}", file=sys.stderr)
    return {"train_loss": float(np.mean(losses[-max(1, recipe.steps // 50) :])), "test_accuracy": accuracy(1)}


def compare(given: argparse.Namespace) -> None:
    shared = [
        str(given.folder),
        "--seed",
        str(given.seed),
        *["--steps", str(given.steps)] * bool(given.steps),
    ]
    commands = {"tinygrad_nu": ["-m", "tinygrad_nu.tools.cli", "train-cnn", *shared, "--json"]}
    commands |= {f"PyTorch, {layout}": [__file__, *shared, "--torch", layout] for layout in FORMATS}
    threads = ("TINYGRAD_NU_THREADS", "OMP_NUM_THREADS") if given.threads else ()
    print(f"{'':<28}{'seconds':>8}{'train loss':>12}{'test accuracy':>15}")
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | dict.fromkeys(threads, str(given.threads)) | {"TINYGRAD_NU_CACHE": cache}
            started = time.perf_counter()
            ending = subprocess.run([sys.executable, *command], env=settings, capture_output=True, text=True)
            seconds = time.perf_counter() - started
        if ending.returncode:
            sys.exit(ending.stderr)
        result = json.loads(ending.stdout)
        print(
            f"{name:<28}{seconds:>8.1f}{result['train_loss']:>12.4f}{result['test_accuracy']:>15.2%}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--threads", type=int, help="by default, each framework's own choice")
    parser.add_argument("--torch", choices=FORMATS, help="only run PyTorch, in this memory format")
    given = parser.parse_args()
    if given.torch:
        print(json.dumps(torch_run(given)))
    else:
        compare(given)
