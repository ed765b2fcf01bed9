"""Gaussian process regression, in plain NumPy calls, which are differentiated as they are written.

    python examples/gaussian_process.py

The data is drawn from a process whose length scale, amplitude and noise are known. The program finds them
again by maximizing the marginal likelihood (Rasmussen and Williams, 2006, chapter 5).
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn

TRUTH = {"length scale": 0.6, "amplitude": 1.5, "noise": 0.25}


def kernel(theta, a, b):
    """The covariance of the function at the points a and b. theta holds the hyperparameters' logarithms."""
    length, amplitude, _ = np.exp(theta)
    return amplitude**2 * np.exp(-0.5 * (np.subtract.outer(a, b) / length) ** 2)


def covariance(theta, x):
    """That of the observations, which have noise too."""
    return kernel(theta, x, x) + np.exp(theta[2]) ** 2 * np.eye(len(x))


def negative_log_likelihood(theta, x, y):
    """(y^T K^-1 y + log det K + n log 2 pi) / 2, where K = L L^T."""
    L = np.linalg.cholesky(covariance(theta, x))
    z = np.linalg.solve(L, y)
    return 0.5 * z @ z + np.sum(np.log(np.diag(L))) + 0.5 * len(x) * np.log(2 * np.pi)


def predict(theta, x, y, new):
    """The mean and standard deviation of an observation at each new point."""
    cross = kernel(theta, x, new)  # (n, m)
    weights = np.linalg.solve(covariance(theta, x), cross)
    return y @ weights, np.sqrt(np.diag(covariance(theta, new)) - np.sum(cross * weights, axis=0))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--output", default="gaussian_process.png")
options = parser.parse_args()
rng = np.random.default_rng(0)
x = np.concatenate([rng.uniform(0, 8, 70), rng.uniform(10, 15, 50)])  # with a gap
y = np.linalg.cholesky(covariance(np.log([*TRUTH.values()]), x)) @ rng.normal(size=len(x))

theta = start = np.log([3.0, 1.0, 1.0])
for done in range(150):
    loss, gradient = tn.value_and_grad(negative_log_likelihood)(theta, x, y)
    theta = theta - 0.2 * gradient / len(x)
    if done % 25 == 0:
        print(f"step {done}: negative log likelihood {loss.item():.2f}")

# Laplace's approximation: the inverse of the curvature at the optimum is the estimate's covariance.
errors = np.sqrt(np.diag(np.linalg.inv(tn.hessian(negative_log_likelihood)(theta, x, y))))
for (name, true), found, error in zip(TRUTH.items(), np.exp(theta), errors):
    print(f"{name}: {found:.3f} +- {found * error:.3f}, truly {true}")

grid = np.linspace(-1, 16, 400)
figure, axes = plt.subplots(2, figsize=(8, 3.6), layout="constrained", sharex=True, sharey=True)
for axis, title, guess in zip(axes, ["The first guess", "Fitted"], [start, theta]):
    mean, deviation = predict(guess, x, y, grid)
    axis.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.25)
    axis.plot(grid, mean)
    axis.plot(x, y, "k.", markersize=3)
    axis.set_title(f"{title}: the mean and two standard deviations", loc="left")
    axis.margins(x=0)
figure.savefig(options.output, dpi=80)
