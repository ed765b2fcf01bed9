"""A residual network (He et al., 2015) that classifies images, and a picture of where it looks.

    python examples/resnet.py
    python examples/resnet.py --data mine.npz

By default it learns to name a shape that lies somewhere in a noisy image. A file of your own holds `images`
(N, C, H, W) and integer `labels` (N,). A fifth of the data is kept for the test.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import functional as F

BATCH = 32
SHAPES = {  # where each is, in coordinates that run from -1 to 1 across it
    "disc": lambda u, v: np.hypot(u, v) < 1,
    "ring": lambda u, v: abs(np.hypot(u, v) - 0.8) < 0.2,
    "square": lambda u, v: np.maximum(abs(u), abs(v)) < 0.85,
    "cross": lambda u, v: (np.minimum(abs(u), abs(v)) < 0.25) & (np.hypot(u, v) < 1),
    "triangle": lambda u, v: (v > -0.6) & (v < 1.2 - 1.73 * abs(u)),
}


def convolution(inputs, outputs, size, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """relu(x + f(x)). Where f changes the shape, the shortcut is a 1 x 1 convolution that does so too."""

    def __init__(self, inputs, outputs, stride):
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3)
        same_shape = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if same_shape else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.shortcut(x) + self.second(F.relu(self.first(x))))


class ResNet(nn.Module):
    def __init__(self, channels, classes, width):
        self.stem = convolution(channels, width, 3)
        self.blocks = nn.Sequential(
            Block(width, width, stride=1),  # (N, width, H, W)
            Block(width, 2 * width, stride=2),  # (N, 2 width, H / 2, W / 2)
            Block(2 * width, 4 * width, stride=2),  # (N, 4 width, H / 4, W / 4)
        )
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(4 * width, classes)

    def forward(self, x):
        return self.head(self.pool(self.blocks(F.relu(self.stem(x)))))


def shapes(count, side, rng):
    """Images (count, 1, side, side), each a shape at a random place, size and angle, and their labels."""
    labels = rng.integers(len(SHAPES), size=count)
    pixels = np.arange(side) + 1j * np.arange(side)[:, None]  # as complex numbers, which are easy to turn
    images = rng.normal(0, 0.25, (count, 1, side, side))
    for image, label in zip(images, labels):
        radius = rng.uniform(0.2, 0.3) * side
        centre = complex(*rng.uniform(radius, side - 1 - radius, 2))
        z = (pixels - centre) / radius * np.exp(2j * np.pi * rng.random())
        image += list(SHAPES.values())[label](z.real, z.imag)
    return images, labels


def read(path):
    with np.load(path) as file:
        images, labels = file["images"], file["labels"]
    if (
        images.ndim != 4
        or labels.shape != images.shape[:1]
        or labels.dtype.kind not in "iu"
        or len(labels) < 50
    ):
        raise ValueError(f"{path} must hold images (N, C, H, W) and integer labels (N,), with N at least 50")
    return images, labels


def train(model, images, labels, epochs):
    optimizer = nn.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
    steps = epochs * (len(images) // BATCH)
    schedule = nn.optim.WarmupCosineLR(optimizer, steps // 10, steps)

    @tn.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward(keep_inner=False)
        optimizer.step()
        schedule.step()
        return loss

    for epoch in range(1, epochs + 1):
        losses = [step(x, y).item() for x, y in nn.batches(images, labels, batch_size=BATCH, drop_last=True)]
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}", flush=True)


@tn.no_grad()
def accuracy(model, images, labels):
    batches = nn.batches(images, labels, batch_size=BATCH, shuffle=False)
    return sum((model(x).argmax(-1) == y).sum().item() for x, y in batches) / len(labels)


@tn.no_grad()
def draw(model, images, names, title, path):
    """Class activation maps (Zhou et al., 2016): what each place adds to the score of the predicted class."""
    features = []
    with model.blocks.register_forward_hook(lambda module, args, output: features.append(output)):
        predicted = model(images).argmax(-1)
    maps = tn.einsum("nchw,nc->nhw", features[0], model.head.weight[predicted])
    maps = F.interpolate(maps[:, None], size=images.shape[2:], mode="bilinear").numpy()

    figure, axes = plt.subplots(2, len(images), figsize=(8, 2.6), layout="constrained")
    for (above, below), image, heat, label in zip(axes.T, images, maps, predicted.tolist()):
        above.imshow(image.mean(0), cmap="gray")
        above.set(title=names[label], xticks=[], yticks=[])
        below.imshow(heat[0], cmap="magma")
        below.set(xticks=[], yticks=[])
    axes[0, 0].set_ylabel("test image")
    axes[1, 0].set_ylabel("evidence")
    figure.suptitle(title)
    figure.savefig(path, dpi=80)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="an .npz file of images and labels")
    parser.add_argument("--count", type=int, default=4000, help="how many images to make, without --data")
    parser.add_argument("--width", type=int, default=8, help="channels in the first block")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="resnet.png")
    options = parser.parse_args(arguments)
    tn.seed(options.seed)
    rng = np.random.default_rng(options.seed)
    try:
        images, labels = read(options.data) if options.data else shapes(max(options.count, 50), 24, rng)
    except (OSError, KeyError, ValueError) as error:
        parser.error(str(error))
    names = range(int(labels.max()) + 1) if options.data else list(SHAPES)
    test, training = np.split(rng.permutation(len(labels)), [len(labels) // 5])
    images = ((images - images[training].mean()) / images[training].std()).astype(np.float32)

    model = ResNet(images.shape[1], len(names), options.width)
    print(nn.summary(model, images[:2], depth=2))
    train(model, images[training], labels[training], options.epochs)
    score = accuracy(model.eval(), images[test], labels[test])
    print(f"test accuracy {score:.1%}")
    draw(
        model,
        images[test[:8]],
        names,
        f"Predictions, {score:.1%} right on {len(test)} images",
        options.output,
    )
    return score


if __name__ == "__main__":
    main()
