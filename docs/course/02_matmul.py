# %% [markdown]
# # 2. Broadcasting and matmul
#
# A dense layer, `y = x @ w + b`, is two ops. The first sums, and the second copies `b` to every row.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value

x = Value([[1.0, 2.0, 0.0], [0.0, 1.0, 3.0]], requires_grad=True, name="x")
w = Value([[1.0, 0.0], [2.0, -1.0], [0.0, 1.0]], requires_grad=True, name="w")
b = Value([0.5, -0.5], requires_grad=True, name="b")

y = ((x @ w).named("product") + b).named("y")
dy = np.array([[1.0, 2.0], [10.0, 20.0]])  # stands for whatever comes after the layer
y.backward(dy)
tn.draw(y, "matmul.png")

# %% [markdown]
# ## A copy forward is a sum backward
#
# Broadcasting uses `b[j]` once in every row: `y[i, j] = product[i, j] + b[j]`. Gradients add up over uses:
#
#     db[j] = sum over i of dy[i, j]
#
# In general, sum `dy` over the axes that broadcasting put in front, and over those that it expanded from
# size 1. The reverse holds too: each term of a sum has slope 1, so the backward pass of `sum` is a copy.


# %%
def unbroadcast(gradient, shape):
    gradient = gradient.sum(axis=tuple(range(gradient.ndim - len(shape))))
    return gradient.sum(axis=tuple(np.flatnonzero(np.equal(shape, 1))), keepdims=True)


print(unbroadcast(dy, b.shape))
assert tn.compare_gradients(y, {b: unbroadcast(dy, b.shape)}, upstream=dy)

# %% [markdown]
# ## The matrix product
#
#     y[i, j] = sum over k of x[i, k] w[k, j]
#
# `x[i, k]` reaches every entry of row `i`, with slope `w[k, j]`. And `w[k, j]` reaches every entry of column
# `j`, with slope `x[i, k]`. Summing over those entries gives two more matrix products:
#
#     dx[i, k] = sum over j of dy[i, j] w[k, j]        dx = dy @ w.T
#     dw[k, j] = sum over i of x[i, k] dy[i, j]        dw = x.T @ dy
#
# So a backward pass costs about two forward passes. `nn.Linear` stores its weight as (out, in) and computes
# `x @ weight.T`, so its gradient is the transpose, `dy.T @ x`.

# %%
assert tn.compare_gradients(y, {x: dy @ w.numpy().T, w: x.numpy().T @ dy}, upstream=dy)

# %% [markdown]
# ## Batches
#
# Leading axes broadcast, so the two ideas combine: a product for each matrix of the batch, and then a sum
# for the operand that was broadcast.

# %%
rng = np.random.default_rng(0)
batch, dout = rng.standard_normal((5, 4, 3)), rng.standard_normal((5, 4, 2))
dw = unbroadcast(batch.swapaxes(-1, -2) @ dout, w.shape)  # (5, 3, 4) @ (5, 4, 2), summed to (3, 2)
assert tn.compare_gradients(batch @ w, {w: dw}, upstream=dout)

# %% [markdown]
# ## When the shapes cannot warn you
#
# With three different sizes, only one arrangement of the transposes runs. With a square matrix, a wrong one
# runs too.

# %%
square, dout = Value(rng.standard_normal((3, 3)), name="square"), rng.standard_normal((2, 3))
report = tn.compare_gradients(x @ square, {x: dout @ square.numpy()}, upstream=dout)
print(report)
assert report.faults[0].cause == "transpose"

# %% [markdown]
# **Your turn:** `tinygrad-nu exercise start broadcasting`, then `matmul`.
