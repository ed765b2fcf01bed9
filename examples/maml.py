"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017): weights that learn a new task quickly.

    python examples/maml.py

A task is a sine wave of unknown amplitude and phase, seen at ten points. The inner loop takes a few gradient
steps on those points. The outer loop differentiates through these steps, for a batch of tasks at once.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

SHOTS, TASKS, INNER_STEPS, INNER_RATE = 10, 16, 3, 0.01

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--steps", type=int, default=3000)
parser.add_argument("--output", default="maml.png")
options = parser.parse_args()
tn.seed(0)
rng = np.random.default_rng(0)
model = nn.Sequential(nn.Linear(1, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 1))
optimizer = nn.optim.Adam(model.parameters(), lr=5e-3)
schedule = nn.optim.WarmupCosineLR(optimizer, options.steps // 20, options.steps)


def tasks(count, queries):
    """x and y to learn from, (count, SHOTS, 1), and x and y to be tested on, (count, queries, 1)."""
    amplitude, phase = rng.uniform(0.1, 5, (count, 1, 1)), rng.uniform(0, np.pi, (count, 1, 1))
    x, new_x = (np.sort(rng.uniform(-5, 5, (count, n, 1)), axis=1) for n in (SHOTS, queries))
    return x, amplitude * np.sin(x + phase), new_x, amplitude * np.sin(new_x + phase)


def loss(weights, x, y):
    return F.mse_loss(nn.functional_call(model, weights, (x,)), y)


@tn.vmap
def adapt_and_predict(x, y, new_x):
    """For one task: learn from x and y, starting at the model's weights, and predict at new_x."""
    weights = dict(model.named_parameters())
    for _ in range(INNER_STEPS):
        gradients = tn.grad(loss)(weights, x, y)
        weights = {name: weights[name] - INNER_RATE * gradients[name] for name in weights}
    return nn.functional_call(model, weights, (new_x,))


@tn.jit
def train_step(x, y, new_x, new_y):
    optimizer.zero_grad()
    outer_loss = F.mse_loss(adapt_and_predict(x, y, new_x), new_y)
    outer_loss.backward()
    nn.clip_grad_norm(model.parameters(), 10.0)
    optimizer.step()
    schedule.step()
    return outer_loss


x, y, new_x, new_y = tasks(100, queries=200)  # kept for the test
untrained = adapt_and_predict(x, y, new_x)
for done in range(1, options.steps + 1):
    outer_loss = train_step(*tasks(TASKS, queries=SHOTS))
    if done % 500 == 0:
        print(f"step {done}: loss {outer_loss:.3f}", flush=True)

with tn.no_grad():
    before, after = model(new_x), adapt_and_predict(x, y, new_x)
guesses = {"random start, adapted": untrained, "learnt start alone": before, "learnt start, adapted": after}
for name, guess in guesses.items():
    print(f"squared error on new tasks, {name}: {F.mse_loss(guess, new_y):.3f}")

figure, axes = plt.subplots(1, 3, figsize=(8, 2.8), layout="constrained", sharey=True)
for task, axis in enumerate(axes):
    axis.plot(new_x[task], before[task], color="silver", label="learnt start")
    axis.plot(new_x[task], after[task], linewidth=3, label=f"after {INNER_STEPS} steps")
    axis.plot(new_x[task], new_y[task], "k--", linewidth=1, label="new task")
    axis.plot(x[task], y[task], "o", color="C1", markersize=4, label="points seen")
figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
figure.savefig(options.output, dpi=80)
