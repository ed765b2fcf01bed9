# %% [markdown]
# # 4. Convolution as im2col, and pooling
#
# A convolution slides each filter along a signal:
#
#     y[o, t] = b[o] + sum over c, k of W[o, c, k] x[c, t + k]
#
# `im2col` copies each window into a column, `columns[(c, k), t] = x[c, t + k]`. What is left is a matrix
# product, with one row of `filters` for each `o`.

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
# Lesson 2 handles the product and the bias:
#
#     dfilters = dy @ columns.T        dcolumns = filters.T @ dy        db[o] = sum over t of dy[o, t]
#
# `im2col` only copies, so its backward pass sums. The sample `x[c, s]` went to each place with `t + k = s`:
#
#     dx[c, s] = sum over k of dcolumns[(c, k), s - k]
#
# That op is `col2im`: it lays each column back on its window, and adds where windows overlap. Stride,
# padding, dilation and a second dimension change only which samples a window holds. A gradient that lands
# on padding is dropped.

# %%
dy = np.random.default_rng(0).standard_normal(y.shape)
dfilters = (dy @ columns.numpy().swapaxes(1, 2)).sum(0)  # the batch shares the filters
dcolumns = filters.numpy().T @ dy
dx = np.zeros(x.shape)
for t in range(4):
    dx[:, 0, t : t + 3] += dcolumns[:, :, t]

assert tn.compare_gradients(y, {columns: dcolumns, filters: dfilters, x: dx}, upstream=dy)
assert np.allclose(dx, tn.col2im(dcolumns, x.shape, (3,)))

# %% [markdown]
# ## Pooling
#
# Pooling cuts the signal into windows of `K` samples, with `im2col` again, and keeps one number of each.
# (Where the windows fill a signal exactly, a reshape does the cutting.)
#
# - A **mean** has slope `1 / K` in each sample, so each gets `dy / K`.
# - A **maximum** is a copy of the winner, and a small change in a loser does nothing. So the winner gets all
#   of `dy`, and the others 0. In a tie, the first wins.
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
# `models.ConvNet` is these steps in a row, then dense layers and the squared error of lesson 1. Its whole
# backward pass is written out in `tools/by_hand/convnet.py`.
#
# **Your turn:** `tinygrad-nu exercise start pooling`
