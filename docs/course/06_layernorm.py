# %% [markdown]
# # 6. Layernorm and residuals
#
# Layernorm shifts and scales each row of `D` numbers to mean 0 and variance 1, then applies a learned scale
# and shift:
#
#     sigma = sqrt(mean((x - mean(x))^2) + eps)        n = (x - mean(x)) / sigma        y = n weight + bias
#
# ## The derivation
#
# The last step is lesson 2: `dn = dy weight`, and `dweight` and `dbias` are `dy n` and `dy` summed over rows.
#
# Now `x[j]` reaches `n[i]` along three paths.
#
# | Path | Slope of n[i] in x[j] | because |
# |---|---|---|
# | directly | 1 / sigma, if i = j | |
# | through the mean | -1 / (D sigma) | the mean has slope 1 / D |
# | through sigma | -n[i] n[j] / (D sigma) | n[i] has slope -n[i] / sigma, and sigma has n[j] / D |
#
# For that last slope: the variance grows with `x[j]` at `2 (x[j] - mean) / D`, and the root divides this by
# `2 sigma`. The mean moves too, but adds nothing, since the deviations sum to 0.
#
# Multiply each slope by `dn[i]`, and sum over `i`:
#
#     dx = (dn - mean(dn) - n mean(dn n)) / sigma

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

rng = np.random.default_rng(0)
x = Value(rng.standard_normal((2, 4)), requires_grad=True, name="x")
weight, bias = (Value(rng.standard_normal(4), requires_grad=True, name=name) for name in ("weight", "bias"))
y, dy = tn.layernorm(x, weight, bias), rng.standard_normal((2, 4))

sigma = np.sqrt(x.numpy().var(-1, keepdims=True) + 1e-5)
n = (x.numpy() - x.numpy().mean(-1, keepdims=True)) / sigma
dn = dy * weight.numpy()
dx = (dn - dn.mean(-1, keepdims=True) - n * (dn * n).mean(-1, keepdims=True)) / sigma
assert tn.compare_gradients(y, {x: dx, weight: (dy * n).sum(0), bias: dy.sum(0)}, upstream=dy)

# %% [markdown]
# Shifting a row does not change the output, and nor does scaling it, but for `eps`. The two terms that are
# subtracted remove just those directions from the gradient.

# %%
assert np.allclose(dx.sum(-1), 0)
assert np.allclose((dx * n).sum(-1), 0, atol=1e-2)

# %% [markdown]
# ## Residuals
#
# A residual block adds its result to its input: `y = x + f(x)`. Since `x` is used twice,
#
#     dx = dy + f_backward(dy)
#
# and the first term passes the block untouched. In the picture, the gradient of `x` is that of `y` plus what
# comes back through the branch.

# %%
x = Value([1.0, 2.0, 4.0], requires_grad=True, name="x")
y = (x + tn.tanh(tn.layernorm(x)).named("branch")).named("y")
y.backward([0.0, 1.0, 0.0])
tn.draw(y, "residual.png")

# %% [markdown]
# Without that term, each layer multiplies the gradient by its own matrix, and thirty such factors leave
# next to nothing for the first layers. Here are the same thirty layers, joined in the two ways.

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
panel.set(xlabel="layer", ylabel="spread of the gradient")
panel.legend()
figure.savefig("depth.png")
assert first[0] < 1e-5 < 1 < first[1]

# %% [markdown]
# A Pre-LN transformer block is two such residuals, one around attention and one around two dense layers.
# You have now derived every step of `models.MiniTransformer`; `tools/by_hand/transformer.py` puts them in
# order, and `tinygrad-nu check` compares the result with autodiff.
#
# **Your turn:** `tinygrad-nu exercise start layernorm`
