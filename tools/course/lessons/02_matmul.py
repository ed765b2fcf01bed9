# %% [markdown]
# # 2. Broadcasting and matmul
#
# A dense layer is two ops: a matrix product, and the addition of a bias to every row. We take them in turn.
#
# ## A copy forward is a sum backward
#
# *Broadcasting* lets NumPy add a row $b$ to a matrix, by using it once for each row: $Y_{ij} = X_{ij} + b_j$.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value

X = Value([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], requires_grad=True, name="X")
b = Value([0.5, -0.5], requires_grad=True, name="b")
Y = (X + b).named("Y")
Y.backward([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]])  # stands for whatever comes after the layer
assert b.grad.tolist() == [111, 222]
tn.draw(Y, "broadcast.png")

# %% [markdown]
# $b_j$ is used three times, so as in lesson 1 it gets three contributions. The local derivative
# $\partial Y_{ik} / \partial b_j$ is 1 if $k = j$, and 0 otherwise:
#
# $$\bar b_j = \sum_{i,k} \bar Y_{ik} \, \frac{\partial Y_{ik}}{\partial b_j} = \sum_i \bar Y_{ij}$$
#
# This is the method for every op: write one entry of the output with indices, see which entries the input's
# entry feeds, and sum over those. A gradient always has the shape of its tensor.
#
# NumPy lines shapes up from the right. It copies an operand along the axes that it lacks, and along those
# where it has size 1. Here a column is broadcast, and so the sum runs along the rows.

# %%
column = Value([[0.0], [0.0], [0.0]], requires_grad=True)
(X + column).backward(Y.grad)
print(column.grad.numpy())

# %% [markdown]
# The reverse holds too. Each term of a sum has a derivative of 1, so the VJP of `sum` is a copy.
#
# ## A matrix times a vector
#
# $$y = Wx, \qquad y_i = \sum_k W_{ik} \, x_k$$
#
# $x_k$ feeds every $y_i$, with the derivative $W_{ik}$: the Jacobian of a linear map is its own matrix.
# $W_{ik}$ feeds $y_i$ alone, with the derivative $x_k$. So
#
# $$\bar x_k = \sum_i \bar y_i \, W_{ik}, \qquad \bar W_{ik} = \bar y_i \, x_k$$
#
# Now read the sums as products. The first runs over the *first* index of $W$, which takes a transpose. The
# second is an outer product:
#
# $$\bar x = W^\top \bar y, \qquad \bar W = \bar y \, x^\top$$

# %%
W = Value([[1.0, 2.0, 0.0], [0.0, -1.0, 3.0]], requires_grad=True, name="W")
x = Value([1.0, 2.0, 4.0], requires_grad=True, name="x")
y, dy = (W @ x).named("y"), np.array([1.0, 10.0])
assert tn.compare_gradients(y, {x: W.numpy().T @ dy, W: np.outer(dy, x.numpy())}, upstream=dy)

y.backward(dy)
tn.draw(y, "matmul.png")

# %% [markdown]
# There are two products backward for one forward, so a backward pass costs about two forward passes.
#
# ## When the shapes cannot warn you
#
# If the sizes differ, only one arrangement of the transposes runs. With a square matrix a wrong one runs too,
# so test with unequal sizes. This is how the checker reports such a mistake.

# %%
square = np.random.default_rng(0).standard_normal((3, 3))
dy = np.array([1.0, -2.0, 0.5])
report = tn.compare_gradients(square @ x, {x: square @ dy}, upstream=dy)
assert not report
print(report)

# %% [markdown]
# ## Your turn
#
# First broadcasting, with more axes and with a product.

# %% tinygrad-nu exercise start broadcasting

# %% [markdown]
# Then a matrix times a matrix. Start from $Y_{ij} = \sum_k A_{ik} B_{kj}$, and ask which entries of $Y$ are
# fed by $A_{ik}$, and which by $B_{kj}$. Axes before the last two are a batch of separate products, and they
# broadcast.

# %% tinygrad-nu exercise start matmul
