# %% [markdown]
# # 6. Layernorm and residuals
#
# Layer normalisation shifts and scales each row of $D$ numbers to mean 0 and variance 1. A learned scale and
# shift follow. Both statistics depend on $x$, so its Jacobian is full. We derive two simpler ops, and you
# will put them together.
#
# ## Centring
#
# $$c_i = x_i - \frac1D \sum_k x_k, \qquad \frac{\partial c_i}{\partial x_j} = [i = j] - \frac1D, \qquad
# \bar x_j = \bar c_j - \frac1D \sum_i \bar c_i$$
#
# The Jacobian is symmetric, so the vector-Jacobian product centres too.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

print(tn.jacobian(lambda x: x - x.mean())(np.zeros(4)).numpy())

# %% [markdown]
# ## Scaling to length 1
#
# Let $e = v / r$, with $r = \sqrt{\sum_k v_k^2}$. The entry $v_j$ reaches $e_i$ along two paths.
#
# | Path | Its part of $\partial e_i / \partial v_j$ | because |
# |---|---|---|
# | directly | $[i = j] / r$ | $v_i$ is the numerator |
# | through $r$ | $-e_i \, e_j / r$ | $\partial e_i/\partial r = -e_i/r$, $\partial r/\partial v_j = e_j$ |
#
# Multiply by $\bar e_i$, and sum over $i$:
#
# $$\bar v = \frac{\bar e - (\bar e \cdot e) \, e}{r}$$

# %%
v = Value([3.0, 0.0, 4.0], requires_grad=True, name="v")
e, de = (v / (v**2).sum() ** 0.5).named("e"), np.array([1.0, -2.0, 0.5])
report = tn.compare_gradients(e, {v: (de - (de @ e.numpy()) * e.numpy()) / 5}, upstream=de)
assert report
print(report)

# %% [markdown]
# Stretching $v$ does not change $e$, and the term that is subtracted removes just that direction from the
# gradient. Layernorm ignores both a shift and (but for a small $\epsilon$) a stretch, so its gradient is
# orthogonal to both. That makes a good test of your derivation.

# %%
x = Value([1.0, 2.0, 4.0, 9.0], requires_grad=True)
tn.layernorm(x).backward([1.0, -2.0, 0.5, 3.0])
along = {"a shift": x.grad.sum().item(), "a stretch": (x.grad @ x).item()}
for direction, slope in along.items():
    print(f"the derivative along {direction}: {abs(slope):.4f}")
    assert abs(slope) < 1e-4

# %% [markdown]
# ## Residuals
#
# A *residual* block adds its result to its input, $y = x + f(x)$. Its Jacobian is $I + J_f$, and the identity
# lets the gradient pass the block untouched. In the picture, two contributions arrive at `x`.

# %%
x = Value([1.0, 2.0, 4.0], requires_grad=True, name="x")
y = (x + tn.tanh(tn.layernorm(x)).named("branch")).named("y")
y.backward([0.0, 1.0, 0.0])
tn.draw(y, "residual.png")

# %% [markdown]
# Without it, the gradient is multiplied by one Jacobian after another, and thirty such factors leave next to
# nothing for the first layers: the gradient *vanishes*. Here are the same thirty layers, joined in two ways.

# %%
tn.seed(0)
layers = [nn.Linear(32, 32) for _ in range(30)]
joins = {
    "x = f(x)": lambda x, layer: tn.tanh(layer(x)),
    "x = x + f(layernorm(x))": lambda x, layer: x + tn.tanh(layer(tn.layernorm(x))),
}
figure, panel = plt.subplots(figsize=(6.5, 3.5), layout="constrained")
first = []
for label, join in joins.items():
    states = [tn.randn(8, 32).requires_grad_()]
    for layer in layers:
        states.append(join(states[-1], layer))
    states[-1].backward(tn.randn(8, 32))
    panel.semilogy([state.grad.numpy().std() for state in states], ".-", label=label)
    first.append(states[0].grad.numpy().std())
panel.set(xlabel="layer", ylabel="standard deviation of the gradient")
panel.legend()
figure.savefig("depth.png")
assert first[0] < 1e-5 < 1 < first[1]

# %% [markdown]
# A Pre-LN transformer block is two such residuals, one around attention and one around two dense layers.
#
# ## Your turn
#
# Layernorm centres, and then divides by $\sigma = \sqrt{\frac1D \sum_k c_k^2 + \epsilon}$. Redo the table
# with $\sigma$ in place of $r$, and chain the two products in the right order.

# %% tinygrad-nu exercise start layernorm
