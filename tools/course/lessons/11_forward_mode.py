# %% [markdown]
# # 11. Forward mode against reverse mode
#
# For a chain $x \to u \to v \to y$, the Jacobian of the whole is a product, $J = J_3 J_2 J_1$. Nobody forms
# these matrices. The two modes of automatic differentiation multiply them with a vector, from either end.
#
# | | Forward mode | Reverse mode |
# |---|---|---|
# | computes | $\dot y = J_3 (J_2 (J_1 \dot x))$ | $\bar x^\top = ((\bar y^\top J_3) J_2) J_1$ |
# | which is a | Jacobian-vector product (JVP) | vector-Jacobian product (VJP) |
# | a node carries | a *tangent*, $\partial u / \partial x$ | a gradient, $\partial y / \partial u$ |
# | one pass gives | a column of $J$ | a row of $J$ |
# | it must keep | only the current values | the values of the whole forward pass |
#
# ## Tangents
#
# Let the input move with some $t$, and write $\dot u = \partial u / \partial t$. For $y = x \sin x$ and
# $\dot x = 1$, the chain rule runs in the order of the computation:
#
# $$s = \sin x, \quad \dot s = \cos x \cdot \dot x, \qquad y = x s, \quad \dot y = \dot x \, s + x \, \dot s$$

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value

x = Value(2.0, requires_grad=True, name="x")
s = tn.sin(x).named("s")
y = (x * s).named("y")
steps = tn.steps(y, tangents={x: 1.0})
print(steps)

# %%
tn.draw(y, "tangents.png", tangents={x: 1.0})

# %% [markdown]
# Reverse mode goes through the same graph the other way. The two meet in the same $\partial y / \partial x$,
# but differ at `s`: it held $\partial s / \partial x$ above, and holds $\partial y / \partial s$ here.

# %%
tn.draw(y, "gradients.png", backward=True)

# %% [markdown]
# ## Columns and rows
#
# `tn.jvp` and `tn.vjp` do the same for a function. This one has 2 inputs and 3 outputs, so its Jacobian takes
# two passes forward, or three backward.


# %%
def f(x):
    return tn.stack([x[0] * x[1], tn.sin(x[0]), x[1] ** 2])


point = np.array([1.0, 2.0])
columns = [tn.jvp(f, (point,), (dx,))[1].numpy() for dx in np.eye(2)]
_, pull_back = tn.vjp(f, point)
rows = [pull_back(dy)[0].numpy() for dy in np.eye(3)]
assert np.allclose(np.column_stack(columns), np.vstack(rows))
print("a column:", columns[0].round(3), "\na row:", rows[0].round(3), "\nall of J:")
print(np.vstack(rows).round(3))

# %% [markdown]
# A loss has one output and millions of inputs: one row, and so training uses reverse mode. Forward mode wins
# with few inputs and many outputs. Here one pass tells how a whole trajectory responds to its damping.


# %%
def swing(damping):
    angle, speed, angles = 2.0, 0.0, []
    for _ in range(150):
        speed = speed - 0.1 * (damping * speed + tn.sin(angle))
        angle = angle + 0.1 * speed
        angles.append(angle)
    return tn.stack(angles)


angles, response = (part.numpy() for part in tn.jvp(swing, (np.array(0.2),), (np.array(1.0),)))
predicted, simulated = angles + 0.03 * response, swing(0.23).numpy()
assert np.abs(predicted - simulated).max() < np.abs(angles - simulated).max() / 5

figure, panel = plt.subplots(figsize=(6.5, 3.5), layout="constrained")
panel.plot(angles, color="0.7", label="damping 0.20")
panel.plot(simulated, label="damping 0.23")
panel.plot(predicted, "--", label="0.23, predicted from the tangent at 0.20")
panel.set(xlabel="time step", ylabel="angle of a pendulum")
panel.legend()
figure.savefig("pendulum.png")

# %% [markdown]
# ## The dot product test
#
# The number $\bar y^\top J \dot x$ can be had from either mode, so
# $\bar y \cdot \dot y = \bar x \cdot \dot x$ for any two vectors. This tests one mode against the other, with
# no finite differences.

# %%
rng = np.random.default_rng(0)
dx, dy = rng.standard_normal(2), rng.standard_normal(3)
forward, reverse = (tn.jvp(f, (point,), (dx,))[1] @ dy).item(), (pull_back(dy)[0] @ dx).item()
assert np.isclose(forward, reverse)
print(f"forward {forward:.12f}\nreverse {reverse:.12f}")

# %% [markdown]
# ## Your turn
#
# Work out $\dot y$ on paper for $y = e^{ab} + a$ at $a = 1$, $b = 2$, first with $\dot a = 1$, $\dot b = 0$,
# and then the other way round. Check each line with `tn.steps`. How many passes does reverse mode need for
# the same two numbers? In lesson 13 you will build both modes.
