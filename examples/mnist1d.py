"""The four models of the MNIST-1D paper (Greydanus and Kobak), built from `nn` and trained by its recipe.

    python examples/mnist1d.py mnist1d_train.csv mnist1d_test.csv

Each row of a file is a label from 0 to 9 and then 40 samples, with commas between. A header starts with
"label". The data set is Sam Greydanus's: https://github.com/greydanus/mnist1d
"""

import argparse
import itertools

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn

LENGTH, CLASSES = 40, 10


def logistic():
    return nn.Linear(LENGTH, CLASSES)


class MLP(nn.Module):
    def __init__(self, width=100):
        self.first = nn.Linear(LENGTH, width)
        self.second = nn.Linear(width, width)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x):
        h = tn.relu(self.first(x))
        return self.head(h + tn.relu(self.second(h)))


def cnn(channels=25):
    return nn.Sequential(
        lambda x: x[:, None, :],  # (N, 1, 40)
        nn.Conv1d(1, channels, 5, stride=2, padding=1),  # (N, 25, 19)
        nn.ReLU(),
        nn.Conv1d(channels, channels, 3, stride=2, padding=1),  # (N, 25, 10)
        nn.ReLU(),
        nn.Conv1d(channels, channels, 3, stride=2, padding=1),  # (N, 25, 5)
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(channels * 5, CLASSES),
    )


class GRU(nn.Module):
    def __init__(self, hidden=6):
        self.gru = nn.GRU(1, hidden, batch_first=True, bidirectional=True)
        self.head = nn.Linear(LENGTH * 2 * hidden, CLASSES)

    def forward(self, x):
        states, _ = self.gru(x[:, :, None])  # (N, 40, 12)
        return self.head(states.reshape(len(x), -1))


MODELS = {"logistic": logistic, "mlp": MLP, "cnn": cnn, "gru": GRU}


def read(path):
    """The signals (N, 40) and their labels (N,)."""
    rows = np.loadtxt(path, np.float32, comments="label", delimiter=",", ndmin=2, encoding="utf-8-sig")
    if rows.shape[1] != 1 + LENGTH or len(rows) < 100 or not np.isin(rows[:, 0], range(CLASSES)).all():
        raise ValueError(f"{path} must have 100 or more rows, each a label from 0 to 9 and {LENGTH} samples")
    return rows[:, 1:], rows[:, 0].astype(int)


def train(model, signals, labels, steps, backend):
    optimizer = nn.optim.Adam(model.parameters(), lr=0.01)

    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward(keep_inner=False)
        optimizer.step()

    run = step if backend == "eager" else tn.jit(step, backend=backend)
    epochs = (nn.batches(signals, labels, batch_size=100, drop_last=True) for _ in itertools.count())
    for x, y in itertools.islice(itertools.chain.from_iterable(epochs), steps):
        run(x, y)


@tn.no_grad()
def accuracy(model, signals, labels):
    return (model(signals).argmax(-1) == labels).mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", help="the training signals")
    parser.add_argument("test", help="the test signals, used once, after the last step")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--backend", choices=["c", "numpy", "eager"], help="by default, the fastest there is")
    options = parser.parse_args()
    try:
        training, test = read(options.train), read(options.test)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    for name in options.models:
        scores = []
        for seed in options.seeds:
            tn.seed(seed)
            model = MODELS[name]()
            train(model, *training, options.steps, options.backend)
            scores.append(accuracy(model, *test))
        size = sum(parameter.size for parameter in model.parameters())
        each = " ".join(f"{score:.1%}" for score in scores)
        print(f"{name:8} {size:6,} parameters, test accuracy {np.mean(scores):.1%} ({each})", flush=True)


if __name__ == "__main__":
    main()
