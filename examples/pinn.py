"""A physics-informed network (Raissi, Perdikaris and Karniadakis, 2019), trained by SciPy's L-BFGS.

    python examples/pinn.py

It solves Burgers' equation, u_t + u u_x = nu u_xx, for t and x from 0 to 1. It is given u at the start and at
the two ends. Everywhere else it has only the equation, so the loss holds the network's own derivatives.
"""

import argparse
import itertools

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import tinygrad_nu as tn

NU, SIZES = 0.05, [2, 16, 16, 16, 1]
SHAPES = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(SIZES)]  # the last row is the bias


def exact(t, x):
    """A solution by the Cole-Hopf transformation: a steep wave that viscosity flattens."""
    decay = np.exp(-(np.pi**2) * NU * t)
    return 2 * NU * np.pi * decay * np.sin(np.pi * x) / (1.05 + decay * np.cos(np.pi * x))


def network(theta, t, x):
    """u at one point. SciPy wants all the weights in one vector, theta."""
    parts = tn.split(theta, np.cumsum([rows * columns for rows, columns in SHAPES])[:-1])
    *hidden, last = (part.reshape(shape) for part, shape in zip(parts, SHAPES))
    h = 2 * tn.stack([t, x]) - 1
    for layer in hidden:
        h = tn.tanh(h @ layer[:-1] + layer[-1])
    return (h @ last[:-1] + last[-1])[0]


def residual(theta, t, x):
    """By how much the equation fails at one point."""
    u, (u_t, u_x) = tn.value_and_grad(network, argnums=(1, 2))(theta, t, x)
    u_xx = tn.grad(tn.grad(network, argnums=2), argnums=2)(theta, t, x)
    return u_t + u * u_x - NU * u_xx


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--steps", type=int, default=1500)
parser.add_argument("--output", default="pinn.png")
options = parser.parse_args()
rng = np.random.default_rng(0)
inside = rng.random((2, 1000))  # t and x
line = np.linspace(0, 1, 100)
edge = np.hstack([[0 * line, line], [line, 0 * line], [line, 0 * line + 1]])  # t = 0, x = 0 and x = 1
known = exact(*edge)
solution, residuals = (tn.vmap(f, in_axes=(None, 0, 0)) for f in (network, residual))


@tn.jit
@tn.value_and_grad
def loss(theta):
    return tn.mean(residuals(theta, *inside) ** 2) + 10 * tn.mean((solution(theta, *edge) - known) ** 2)


start = np.concatenate([rng.normal(0, rows**-0.5, rows * columns) for rows, columns in SHAPES])
limits = {"maxiter": options.steps, "maxcor": 30, "ftol": 0, "gtol": 0}
fit = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)

t, x = np.meshgrid(line, line, indexing="ij")
u = solution(fit.x, t.ravel(), x.ravel()).numpy().reshape(t.shape)
error = u - exact(t, x)
print(f"loss after {fit.nit} steps: {fit.fun:.1e}")
print(f"relative error against the exact solution: {np.linalg.norm(error) / np.linalg.norm(exact(t, x)):.2%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for row in (0, 33, 99):
    left.plot(line, u[row], linewidth=3, label=f"t = {line[row]:.2f}")
    left.plot(line, exact(line[row], line), "k--", linewidth=1, label="exact" if row == 99 else None)
left.set(title="The network's solution", xlabel="x", ylabel="u")
left.legend()
figure.colorbar(right.contourf(x, t, abs(error), cmap="Reds"))
right.set(title="Its error", xlabel="x", ylabel="t")
figure.savefig(options.output, dpi=80)
