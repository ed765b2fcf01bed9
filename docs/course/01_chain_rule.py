# %% [markdown]
# # 1. The graph and the chain rule
#
# A `Value` is an array that remembers which op made it, and from what. Compute a loss, and you have also
# built a graph. Here is one neuron's squared error on three points.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value

x, target = Value([-1.0, 0.5, 2.0], name="x"), Value([-0.6, 0.3, 0.9], name="target")
w = Value(0.2, requires_grad=True, name="w")

z = (w * x).named("z")
y = tn.tanh(z).named("y")
loss = ((y - target) ** 2).mean().named("loss")
loss.backward()
tn.draw(loss, "chain_rule.png")

# %% [markdown]
# ## One rule for each op
#
# Throughout the course, `dy` is the gradient of the loss for `y`. It has the shape of `y`, and `dy[i]` says
# how fast the loss grows with `y[i]`. If an op computes `y` from `x`, the chain rule is
#
#     dx[j] = sum over i of dy[i] * (how fast y[i] grows with x[j])
#
# So an op needs to know nothing of the rest of the graph: only how to turn `dy`, the *upstream* gradient,
# into `dx`. That function is the op's *rule*. Textbooks call it the *vector-Jacobian product*, since the sum
# multiplies the vector `dy` by the Jacobian, the matrix of all those slopes.
#
# The backward pass starts from `dloss = 1` and applies the rules from right to left. This is
# *backpropagation*, or *reverse mode* automatic differentiation: one pass gives the gradient of every node.
#
# **Mean squared error.** `loss = sum((y - target)^2) / n`, and `y[i]` appears in one term, so
#
#     dy = 2 (y - target) / n
#
# **Activations.** In `y = f(z)` each output depends on one input, so the sum has one term: `dz = dy f'(z)`.
#
# | f | f' | because |
# |---|---|---|
# | sigmoid, 1 / (1 + e^-z) | y (1 - y) | f' = e^-z / (1 + e^-z)^2, and e^-z / (1 + e^-z) = 1 - y |
# | tanh, sinh / cosh | 1 - y^2 | f' = (cosh^2 - sinh^2) / cosh^2 |
# | ReLU | 1 where z > 0, else 0 | it is two straight lines; the kink takes the left one's slope |
# | leaky ReLU | 1 where z > 0, else 0.01 | likewise |
#
# **The weight.** Every `z[i] = w x[i]` depends on `w`, so here the sum stays: `dw = sum(dz x)`.

# %%
dy = 2 * (y.numpy() - target.numpy()) / 3
dz = dy * (1 - y.numpy() ** 2)
dw = np.sum(dz * x.numpy())

report = tn.compare_gradients(loss, {y: dy, z: dz, w: dw})
print(report)
assert report

# %% [markdown]
# The engine takes the same steps, one for each op, and `tn.steps` shows them.

# %%
for step in tn.steps(loss):
    print(step.rule)

# %% [markdown]
# ## A value that is used twice
#
# Each use is a path to the loss, and the paths' gradients add up. That is why the steps above say `+=`. At
# `a = 3`, the product in `a * a + a` hands `a` a 3 for each factor, and the sum hands it a 1.
#
# A node's own rules must wait until all its uses have contributed. So the engine sorts the nodes into
# *topological order*, where each comes after its inputs, and goes through that order backwards.

# %%
a = Value(3.0, requires_grad=True, name="a")
total = (a * a + a).named("total")
total.backward()
assert a.grad.item() == 3 + 3 + 1
tn.draw(total, "used_twice.png", backward=True)

# %% [markdown]
# ## Gradient descent
#
# Step against the gradient, and repeat. `backward()` adds to a leaf's `.grad`, so clear it each time. The
# update is no part of the loss, and runs under `no_grad()`.

# %%
for _ in range(50):
    w.grad = None
    error = ((tn.tanh(w * x) - target) ** 2).mean()
    error.backward()
    with tn.no_grad():
        w -= 0.5 * w.grad

print(f"w = {w.item():.3f}; the loss fell from {loss.item():.3f} to {error.item():.4f}")
assert error.item() < loss.item() / 100

# %% [markdown]
# **Your turn:** `tinygrad-nu exercise start chain-rule`
