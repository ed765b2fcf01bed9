"""Two jobs from Bayesian statistics, written once for ours, PyTorch and JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from .networks import Batch, Weights

Tensor = Any


class Library(NamedTuple):
    """The functions that the three libraries do not name alike."""

    xp: Any  # a module like NumPy
    tensor: Callable[..., Tensor]
    gammaln: Callable[..., Tensor]
    cholesky: Callable[..., Tensor]
    solve_lower: Callable[..., Tensor]  # L^-1 b, for a lower triangular L
    grad: Callable[..., Any]
    scan: Callable[..., Any]


@dataclass(frozen=True)
class GaussianProcess:
    """A gradient step on the log marginal likelihood of a squared-exponential kernel plus noise."""

    points: int
    features: int
    optimizer: Literal["sgd", "adam"] = "sgd"  # Adam would hide a gradient of the wrong size

    def weights(self, rng: np.random.Generator) -> Weights:
        sizes = {"log_lengths": self.features, "log_signal": 1, "log_noise": 1}
        return {name: rng.uniform(-0.5, 0, size).astype(np.float32) for name, size in sizes.items()}

    def example(self, rng: np.random.Generator) -> Batch:
        x = rng.standard_normal((self.points, self.features), np.float32)
        return x, np.sin(x).sum(1, keepdims=True) + 0.3 * rng.standard_normal((self.points, 1), np.float32)

    def loss(self, library: Library, parameters: dict[str, Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        """(y^T K^-1 y + log det K + n log 2 pi) / 2n, where K = L L^T."""
        xp, identity = library.xp, library.tensor(np.eye(self.points, dtype=np.float32))

        def compute_loss(x: Tensor, y: Tensor) -> Tensor:
            x = x / xp.exp(parameters["log_lengths"])
            squares = (x * x).sum(1)
            distances = squares[:, None] + squares - 2 * (x @ x.T)  # squared, (n, n)
            signal = xp.exp(2 * parameters["log_signal"] - distances / 2)
            factor = library.cholesky(signal + xp.exp(2 * parameters["log_noise"]) * identity)
            z = library.solve_lower(factor, y)
            total = (z * z).sum() / 2 + xp.log(xp.diagonal(factor)).sum()
            return total / self.points + math.log(2 * math.pi) / 2

        return compute_loss


@dataclass(frozen=True)
class Hamiltonian:
    """One transition of Hamiltonian Monte Carlo, on a negative-binomial regression with normal priors.

    A position is the coefficients and then the log of the dispersion r. In place of a loss, a step returns
    the potential energy, which is the negative log posterior up to a constant.
    """

    observations: int
    features: int
    leapfrogs: int

    def weights(self, rng: np.random.Generator) -> Weights:
        """The data, and the position that generated them."""
        position = rng.uniform(-0.5, 0.5, self.features + 1)
        x = rng.standard_normal((self.observations, self.features)) / math.sqrt(self.features)
        r, mean = np.exp(position[-1]), np.exp(x @ position[:-1])
        arrays = {"position": position, "x": x, "counts": rng.negative_binomial(r, r / (r + mean))}
        return {name: array.astype(np.float32) for name, array in arrays.items()}

    def example(self, rng: np.random.Generator) -> Batch:
        """A transition's random numbers: the momentum, and the rise in energy that it accepts."""
        return rng.standard_normal(self.features + 1, np.float32), np.array(rng.exponential(), np.float32)

    def step(
        self, library: Library, weights: Weights, compiled: Callable[[Any], Any]
    ) -> Callable[[Tensor, Tensor], Tensor]:
        xp, gammaln = library.xp, library.gammaln
        position, x, counts = (library.tensor(weights[name]) for name in ("position", "x", "counts"))
        size = 0.5 / math.sqrt(self.observations)  # the posterior narrows at this rate

        def potential(q: Tensor) -> Tensor:
            log_mean, log_r = x @ q[:-1], q[-1]
            r = xp.exp(log_r)
            log_p = gammaln(counts + r) - gammaln(r) + r * log_r + counts * log_mean
            return (q * q).sum() / 2 - (log_p - (counts + r) * xp.log(r + xp.exp(log_mean))).sum()

        gradient = library.grad(potential)

        def leapfrog(state: tuple[Tensor, Tensor], _: None) -> Any:
            q, p = state
            q = q + size / 2 * p
            p = p - size * gradient(q)
            return (q + size / 2 * p, p), None

        def transition(start: Tensor, momentum: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
            (end, p), _ = library.scan(leapfrog, (start, momentum), None, length=self.leapfrogs)
            before, after = potential(start), potential(end)
            accepted = after - before + (p * p - momentum * momentum).sum() / 2 < allowed  # Metropolis
            return xp.where(accepted, end, start), xp.where(accepted, after, before)

        move = compiled(transition)

        def step(momentum: Tensor, allowed: Tensor) -> Tensor:
            nonlocal position
            position, energy = move(position, momentum, allowed)
            return energy

        return step
