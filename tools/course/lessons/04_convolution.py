# %% [markdown]
# # 4. Convolution as im2col, and pooling
#
# A convolution slides each filter $f$ along a signal with channels $c$:
#
# $$y_{f,t} = \sum_{c,k} W_{f,c,k} \; x_{c,\,t+k}$$
#
# `im2col` copies each window into a column, $C_{(c,k),\,t} = x_{c,\,t+k}$. What is left is the matrix product
# $y = WC$, where $W$ has one row for each filter.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

x = Value([[[1.0, 2.0, 4.0, 7.0, 3.0, 0.0]]], requires_grad=True, name="x")  # (batch, channels, length)
filters = Value([[-1.0, 0.0, 1.0], [1.0, 1.0, 1.0]], requires_grad=True, name="filters")

columns = tn.im2col(x, (3,)).named("columns")
y = (filters @ columns).named("y")
assert np.allclose(y, nn.functional.conv1d(x, filters.reshape(2, 1, 3)))

parts = {"x": x[0], "filters": filters, "columns = im2col(x)": columns[0], "y = filters @ columns": y[0]}
figure, panels = plt.subplots(1, 4, figsize=(10, 2.6), width_ratios=[6, 3, 4, 4], layout="constrained")
for panel, (title, part) in zip(panels, parts.items()):
    panel.imshow(part.numpy(), cmap="RdBu", vmin=-22, vmax=22)
    panel.set(title=title, xticks=[], yticks=[])
    for (row, column), entry in np.ndenumerate(part.numpy()):
        panel.text(column, row, f"{entry:g}", ha="center", va="center")
figure.savefig("im2col.png")

# %% [markdown]
# ## The derivation
#
# Take one filter $w$ and one channel: $y_t = \sum_k w_k \, x_{t+k}$. Its Jacobian
# $\partial y_t / \partial x_s = w_{s-t}$ has the filter in every row, each time one place further.

# %%
w = np.array([1.0, 2.0, 3.0])
print(tn.jacobian(lambda x: w @ tn.im2col(x, (3,))[0])(x).numpy().reshape(4, 6))

# %% [markdown]
# The vector-Jacobian product runs down a column of that matrix, where the filter appears reversed. So the
# backward pass of a convolution is a convolution too, and so is the filter's gradient:
#
# $$\bar x_s = \sum_t \bar y_t \, w_{s-t}, \qquad \bar w_k = \sum_t \bar y_t \, x_{t+k}$$

# %%
w = Value(w, requires_grad=True, name="w")
y, dy = w @ columns[0], np.array([1.0, -2.0, 0.5, 3.0])
dx, dw = np.convolve(dy, w.numpy()), np.correlate(x.numpy().ravel(), dy)
report = tn.compare_gradients(y, {x: dx.reshape(x.shape), w: dw}, upstream=dy)
assert report
print(report)

# %% [markdown]
# The engine needs no such rule. It has that of the product, and `im2col` only copies, like the gather of
# lesson 3. So each sample collects the gradients of its copies, an op called `col2im`. With an upstream
# gradient of ones, that counts the windows that hold each sample. Stride, padding, dilation and a second
# dimension change only which those are.

# %%
[copies] = tn.gradients(columns.sum(), [x])
print(copies.numpy())

# %% [markdown]
# ## Pooling
#
# Pooling cuts the signal into windows of $K$ samples, and keeps one number of each.
#
# - For a **mean**, $\partial y / \partial x_k = 1 / K$, so each sample gets $\bar y / K$.
# - A **maximum** is a copy of the winner, and a small change in a loser does nothing. In a tie it has no
#   derivative, and the engine lets the first win.
# - A remainder that fills no window is never read, and gets 0.

# %%
signal = Value([[[1.0, 5.0, 4.0, 4.0, 9.0]]], requires_grad=True, name="signal")
dy = np.array([[[10.0, 20.0]]])
by_max, by_mean = nn.functional.max_pool1d(signal, 2), nn.functional.avg_pool1d(signal, 2)
assert tn.compare_gradients(by_max, {signal: [[[0.0, 10, 20, 0, 0]]]}, upstream=dy)
assert tn.compare_gradients(by_mean, {signal: [[[5.0, 5, 10, 10, 0]]]}, upstream=dy)

by_max.named("pooled").backward(dy)
tn.draw(by_max, "pooling.png")

# %% [markdown]
# `models.ConvNet` is these steps in a row, followed by dense layers.
#
# ## Your turn
#
# Here the windows overlap, so one sample may win twice.

# %% tinygrad-nu exercise start pooling
