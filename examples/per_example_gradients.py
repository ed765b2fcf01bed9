"""One gradient for each example, by `tn.vmap` of `tn.grad`, to clip it and to find wrong labels.

    python examples/per_example_gradients.py

A tenth of the labels are wrong. Clipping each example's gradient before the average bounds the pull of any
one point, as in DP-SGD (Abadi and others, 2016). This adds no noise, so it gives no privacy. After training,
the points that still have the largest gradients are the suspects.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

COUNT, WRONG, BATCH, CLIP = 400, 40, 64, 1.0


def spirals(count, rng):
    labels, radius = rng.integers(2, size=count), rng.uniform(0.3, 3, count)
    angle = 2.5 * radius + np.pi * labels
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return (points + rng.normal(0, 0.12, points.shape)).astype(np.float32), labels


def per_example(model, points, labels):
    """For each parameter, the gradients (N, *shape). And the norm of each example's whole gradient, (N,)."""

    def loss(parameters, point, label):  # of one example
        return F.cross_entropy(nn.functional_call(model, parameters, (point,)), label)

    gradients = tn.vmap(tn.grad(loss), in_axes=(None, 0, 0))(dict(model.named_parameters()), points, labels)
    return gradients, tn.sqrt(sum((g**2).reshape(len(g), -1).sum(1) for g in gradients.values()))


def train(points, labels, clip, steps):
    tn.seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2))
    optimizer = nn.optim.Adam(model.parameters(), lr=2e-2)
    schedule = nn.optim.WarmupCosineLR(optimizer, steps // 20, steps)

    @tn.jit
    def step(points, labels):
        gradients, norms = per_example(model, points, labels)
        weights = 1 / tn.maximum(norms / clip, 1) / BATCH
        for name, parameter in model.named_parameters():
            parameter.grad = tn.tensordot(weights, gradients[name], axes=1)
        optimizer.step()
        schedule.step()

    for rows in tn.randint(COUNT, size=(steps, BATCH)).numpy():
        step(points[rows], labels[rows])
    return model


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--output", default="per_example_gradients.png")
options = parser.parse_args()
rng = np.random.default_rng(0)
(points, labels), (test_points, test_labels) = spirals(COUNT, rng), spirals(2000, rng)
labels[:WRONG] = 1 - labels[:WRONG]

grid = np.stack(np.meshgrid(*[np.linspace(-3.4, 3.4, 150)] * 2), axis=-1)  # (150, 150, 2)
figure, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for axis, (title, clip) in zip(axes, {"Unclipped": np.inf, "Clipped": CLIP}.items()):
    model = train(points, labels, clip, options.steps)
    accuracy = (model(test_points).argmax(-1) == test_labels).mean().item()
    suspects = np.argsort(per_example(model, points, labels)[1].numpy())[-WRONG:]
    found = (suspects < WRONG).sum()
    print(f"{title}: test accuracy {accuracy:.1%}, and {found} of the {WRONG} suspects have wrong labels")

    axis.contourf(*grid.T, model(grid).argmax(-1).numpy().T, levels=1, cmap="coolwarm", alpha=0.3)
    axis.scatter(*points.T, c=labels, s=8, cmap="coolwarm")
    axis.scatter(*points[suspects].T, s=60, facecolors="none", edgecolors="black")
    axis.set(title=f"{title}: {found} of {WRONG} suspects are mislabelled", xticks=[], yticks=[])
figure.savefig(options.output, dpi=70)
