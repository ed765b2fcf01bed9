# %% [markdown]
# # 1. The graph and the chain rule
#
# To train a model is to lower a scalar loss $L$, and for that we need $\partial L / \partial w$ for every
# weight $w$. Automatic differentiation gets them by splitting the computation into simple *ops* whose
# derivatives are known. We start with scalars:
#
# $$u = ab, \qquad L = u^2$$
#
# A `Value` is a number or an array that remembers which op made it, and from what. Compute $L$, and you have
# also built its *computation graph*.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value

a, b = Value(3.0, requires_grad=True, name="a"), Value(4.0, requires_grad=True, name="b")
u = (a * b).named("u")
L = (u**2).named("L")
L.backward()
assert a.grad.item() == 96
tn.draw(L, "chain_rule.png")

# %% [markdown]
# ## The chain rule
#
# Each node shows its value and its gradient. We write $\bar u = \partial L / \partial u$, and `du` in code.
# Starting from $\bar L = 1$, the chain rule gives each gradient from the one to its right:
#
# $$\bar u = \bar L \, \frac{\partial L}{\partial u} = 2u = 24, \qquad
# \bar a = \bar u \, \frac{\partial u}{\partial a} = 24 \cdot 4 = 96$$
#
# Every step is an *upstream gradient* times a *local derivative*, so an op needs to know nothing of the rest
# of the graph. This is *backpropagation*, or *reverse mode* automatic differentiation: one backward pass
# gives the gradient of every node. `tn.steps` shows the engine at it.

# %%
steps = tn.steps(L)
print(steps)

# %% [markdown]
# ## A value that is used twice
#
# If $a$ feeds several nodes $v_1, \dots, v_k$, each is a path to the loss, and their contributions add up:
#
# $$\bar a = \sum_i \bar v_i \, \frac{\partial v_i}{\partial a}$$
#
# That is why the steps above say `+=`. At $a = 3$, the product in $a \cdot a + a$ contributes 3 for each
# factor, and the sum contributes 1.
#
# A node must wait for all its contributions before it passes its gradient on. So the engine sorts the nodes
# into *topological order*, where each comes after its inputs, and goes through that order backwards.

# %%
a = Value(3.0, requires_grad=True, name="a")
total = (a * a + a).named("total")
total.backward()
assert a.grad.item() == 3 + 3 + 1
tn.draw(total, "used_twice.png", backward=True)

# %% [markdown]
# ## Vectors: the Jacobian
#
# An op $y = f(x)$ from $n$ numbers to $m$ has $m \times n$ local derivatives. They form its *Jacobian*,
# $J_{ij} = \partial y_i / \partial x_j$. Since $x_j$ feeds every $y_i$, the same sum applies:
#
# $$\bar x_j = \sum_i \bar y_i \, J_{ij}, \qquad \text{or} \qquad \bar x^\top = \bar y^\top J$$
#
# This is the *vector-Jacobian product* (VJP), which this library calls the op's *rule*. It is all that
# backpropagation needs of an op, and it rarely takes the whole matrix. Look at the Jacobian of the sigmoid,
# $\sigma(z) = 1 / (1 + e^{-z})$, applied to each entry of a vector.

# %%
print(tn.jacobian(tn.sigmoid)(np.array([-1.0, 0.0, 2.0])).numpy().round(3))

# %% [markdown]
# It is diagonal, since $y_i$ depends on $z_i$ alone. So the VJP of any entrywise function is an entrywise
# product, $\bar z = \bar y \odot f'(z)$. Often $f'$ is simplest in terms of the output $y$:
#
# | $f(z)$ | $f'(z)$ | because |
# |---|---|---|
# | sigmoid | $y (1 - y)$ | $f' = e^{-z} / (1 + e^{-z})^2$, and $e^{-z} / (1 + e^{-z}) = 1 - y$ |
# | $\sqrt z$ | $1 / (2y)$ | $y^2 = z$, so $2 y f' = 1$ |
#
# Take one neuron on $n$ points, with a mean squared error. The bias $b$ feeds every $z_i$, so its sum stays:
#
# $$z_i = x_i + b, \qquad y = \sigma(z), \qquad L = \frac1n \sum_i (y_i - t_i)^2$$
#
# $$\bar y = \frac2n (y - t), \qquad \bar z = \bar y \odot y \odot (1 - y), \qquad \bar b = \sum_i \bar z_i$$
#
# `tn.compare_gradients` checks such a derivation against the engine, node by node.

# %%
x, t = np.array([-1.0, 0.5, 2.0]), np.array([0.5, 0.8, 0.95])
b = Value(-1.0, requires_grad=True, name="b")
z = (x + b).named("z")
y = tn.sigmoid(z).named("y")
loss = ((y - t) ** 2).mean()

dy = 2 / 3 * (y.numpy() - t)
dz = dy * y.numpy() * (1 - y.numpy())
report = tn.compare_gradients(loss, {y: dy, z: dz, b: dz.sum()})
assert report
print(report)

# %% [markdown]
# ## Gradient descent
#
# Step against the gradient, $b \leftarrow b - \eta \, \bar b$, and repeat. `backward()` adds to a leaf's
# `.grad`, so clear it each time. The update is no part of the loss, and runs under `no_grad()`.

# %%
for count in range(31):
    b.grad = None
    error = ((tn.sigmoid(x + b) - t) ** 2).mean()
    error.backward()
    if count % 10 == 0:
        print(f"step {count:2}: b = {b.item():6.3f}, loss = {error.item():.5f}")
    with tn.no_grad():
        b -= 3 * b.grad
assert error.item() < loss.item() / 100

# %% [markdown]
# ## Your turn
#
# You will need the derivative of $\tanh z = \sinh z / \cosh z$. The quotient rule gives it, with
# $\sinh' = \cosh$ and $\cosh' = \sinh$.

# %% tinygrad-nu exercise start chain-rule
