"""A neural ODE (Chen and others, 2018): a network learns the law of motion behind noisy trajectories.

    python examples/neural_ode.py

The data is short recordings of a damped pendulum. `tn.scan` runs the Runge-Kutta steps, and the gradient goes
back through all of them. The test is a swing from a new start, ten times as long as any recording.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

DT, LENGTH, BATCH = 0.1, 20, 32


def pendulum(state):
    angle, speed = state[..., 0], state[..., 1]
    return np.stack([speed, -np.sin(angle) - 0.2 * speed], axis=-1)


def integrate(f, start, steps):
    """y after each classical Runge-Kutta step of y' = f(y): (steps, *start.shape)."""

    def step(y, _):
        k1 = f(y)
        k2 = f(y + DT / 2 * k1)
        k3 = f(y + DT / 2 * k2)
        k4 = f(y + DT * k3)
        y = y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return tn.scan(step, start, length=steps)[1]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--output", default="neural_ode.png")
options = parser.parse_args()
tn.seed(0)
rng = np.random.default_rng(0)
starts = rng.uniform([-3, -1.5], [3, 1.5], (256, 2))
recordings = integrate(pendulum, starts, LENGTH).numpy() + rng.normal(0, 0.05, (LENGTH, len(starts), 2))

field = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 2))
optimizer = nn.optim.Adam(field.parameters(), lr=1e-2)
schedule = nn.optim.WarmupCosineLR(optimizer, options.steps // 20, options.steps)


@tn.jit
def train_step(start, recording):
    optimizer.zero_grad()
    loss = F.mse_loss(integrate(field, start, LENGTH), recording)
    loss.backward()
    optimizer.step()
    schedule.step()
    return loss


for done in range(1, options.steps + 1):
    rows = rng.integers(len(starts), size=BATCH)
    loss = train_step(starts[rows], recordings[:, rows])
    if done % 250 == 0:
        print(f"step {done}: loss {loss.item():.4f}", flush=True)

grid = np.stack(np.meshgrid(np.linspace(-3, 3, 30), np.linspace(-2, 2, 20)), axis=-1)  # (20, 30, 2)
with tn.no_grad():
    true, learnt = (integrate(f, np.array([2.6, 0.0]), 10 * LENGTH).numpy() for f in (pendulum, field))
    arrows = field(grid).numpy()
print(f"relative error of the long swing: {np.linalg.norm(learnt - true) / np.linalg.norm(true):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
left.quiver(*grid[::2, ::2].T, *arrows[::2, ::2].T, color="silver", angles="xy")
left.plot(*learnt.T, linewidth=3)
left.plot(*true.T, "k--", linewidth=1)
left.set(title="The learnt vector field", xlabel="angle", ylabel="speed")
times = DT * np.arange(1, len(true) + 1)
right.axvspan(0, DT * LENGTH, color="0.9", label="length of a recording")
right.plot(times, learnt[:, 0], linewidth=3, label="network")
right.plot(times, true[:, 0], "k--", linewidth=1, label="pendulum")
right.set(title="A swing from a new start", xlabel="time", ylabel="angle")
right.legend()
figure.savefig(options.output, dpi=75)
