"""A diffusion model: a small U-Net learns to undo noise, and then turns pure noise into new images.

    python examples/diffusion.py
    python examples/diffusion.py --data mine.npy

By default it learns to draw rings. A file of your own holds grey images (N, H, W), from 0 to 1.

At time t from 0 to 1, an image x is mixed with noise e into z = cos(a) x + sin(a) e, where a = t pi / 2. The
network predicts the velocity dz/da = cos(a) e - sin(a) x (Salimans and Ho, 2022). Sampling starts from noise,
and turns the angle back to 0 in small steps (DDIM: Song, Meng and Ermon, 2021).
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

BATCH, TIME_WIDTH, SAMPLING_STEPS = 16, 32, 40


class Block(nn.Module):
    """A residual block that is told the time, which scales and shifts its channels."""

    def __init__(self, inputs, outputs):
        self.first = nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs))
        self.time = nn.Linear(TIME_WIDTH, 2 * outputs)
        self.second = nn.Sequential(nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1))
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x, time):
        scale, shift = tn.split(self.time(time)[:, :, None, None], 2, axis=1)  # each (N, outputs, 1, 1)
        return self.shortcut(x) + self.second(self.first(x) * (1 + scale) + shift)


class UNet(nn.Module):
    """Down to a quarter of the size, and up again. Each level on the way up also sees its twin's output."""

    def __init__(self, width):
        self.time = nn.Sequential(nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU())
        self.down = nn.ModuleList([Block(1, width), Block(width, 2 * width)])
        self.middle = nn.ModuleList([Block(2 * width, 4 * width), Block(4 * width, 2 * width)])
        self.up = nn.ModuleList([Block(4 * width, width), Block(2 * width, width)])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, x, t):  # (N, 1, H, W) and (N,)
        phases = t[:, None] * np.geomspace(1, 30, TIME_WIDTH // 2)
        time, skips = self.time(tn.concatenate([tn.sin(phases), tn.cos(phases)], axis=1)), []
        for block in self.down:
            skips.append(block(x, time))
            x = F.avg_pool2d(skips[-1], 2)
        for block in self.middle:
            x = block(x, time)
        for block, skip in zip(self.up, reversed(skips)):
            x = block(tn.concatenate([F.interpolate(x, size=skip.shape[2:]), skip], axis=1), time)
        return self.head(x)


def rotate(x, e, angle):
    """From an image and its noise to z and its velocity. With a negative angle, back again."""
    return tn.cos(angle) * x + tn.sin(angle) * e, tn.cos(angle) * e - tn.sin(angle) * x


def train(model, images, steps, rng):
    optimizer = nn.optim.AdamW(model.parameters(), lr=5e-3)
    schedule = nn.optim.WarmupCosineLR(optimizer, steps // 20, steps)

    @tn.jit
    def step(x):
        t = tn.rand(len(x))
        z, velocity = rotate(x, tn.randn(x.shape), np.pi / 2 * t[:, None, None, None])
        optimizer.zero_grad()
        loss = F.mse_loss(model(z, t), velocity)
        loss.backward(keep_inner=False)
        nn.clip_grad_norm(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss

    losses = []
    for done in range(1, steps + 1):
        losses.append(step(images[rng.integers(len(images), size=BATCH)]).item())
        if done % 100 == 0:
            print(f"step {done}: loss {np.mean(losses[-100:]):.4f}", flush=True)
    return losses


@tn.no_grad()
def sample(model, shape):
    """z at every step, from pure noise to the finished images."""
    path = [tn.randn(shape)]
    for t in np.linspace(1, 0, SAMPLING_STEPS, endpoint=False):
        x, e = rotate(path[-1], model(path[-1], np.full(shape[0], t)), -np.pi / 2 * t)
        path.append(rotate(x.clip(-1, 1), e, np.pi / 2 * (t - 1 / SAMPLING_STEPS))[0])
    return tn.stack(path).numpy()


def rings(count, side, rng):
    """Images (count, side, side), each of a ring with a random centre and radius."""
    radius = rng.uniform(0.17, 0.36, (count, 1, 1)) * side
    row, column = rng.uniform(radius + 0.5, side - 1.5 - radius, (2, count, 1, 1))
    distance = np.hypot(np.arange(side)[:, None] - row, np.arange(side) - column)
    return np.clip(1.4 - abs(distance - radius), 0, 1)


def read(path):
    images = np.load(path)
    if np.ndim(images) != 3 or min(images.shape) < 4 or not 0 <= images.min() <= images.max() <= 1:
        raise ValueError(f"{path} must hold images (N, H, W) from 0 to 1, with N, H and W at least 4")
    return images


def draw(rows, path):
    figure, axes = plt.subplots(len(rows), figsize=(8, 3.4), layout="constrained")
    for axis, (title, images) in zip(axes, rows.items()):
        framed = np.pad(images[:, 0], [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)  # a gap after each
        axis.imshow(np.hstack(framed), cmap="gray", vmin=-1, vmax=1)
        axis.set_title(title, loc="left")
        axis.axis("off")
    figure.savefig(path, dpi=80)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="an .npy file of images")
    parser.add_argument("--width", type=int, default=8, help="channels at full size, a multiple of 4")
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="diffusion.png")
    options = parser.parse_args(arguments)
    tn.seed(options.seed)
    rng = np.random.default_rng(options.seed)
    try:
        images = read(options.data) if options.data else rings(4000, 16, rng)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    images = (2 * images[:, None] - 1).astype(np.float32)  # (N, 1, H, W), from -1 to 1

    model = UNet(options.width)
    losses = train(model, images, options.steps, rng)
    path = sample(model, (11, *images.shape[1:]))
    rows = {"Training images": images[:11], "From noise to an image": path[::4, 0], "New images": path[-1]}
    draw(rows, options.output)
    return losses, path[-1]


if __name__ == "__main__":
    main()
