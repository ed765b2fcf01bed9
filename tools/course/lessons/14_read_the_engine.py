# %% [markdown]
# # 14. Read our engine
#
# Read this after lesson 13, since it shows solutions to its stages. The library's engine is your design,
# grown up. The cells print its source as it is installed, and we follow `(x @ w).sum().backward()` through
# it.
#
# | Yours | Ours | In |
# |---|---|---|
# | `Tensor` | `Value` | `value.py` |
# | a function, and its row in `VJP` | an `Op`, and its `rules` | `operation.py`, `ops/core.py` |
# | `topological_order`, `backward` | `topological_order`, `backpropagate` | `backward.py` |
# | `jvp`, and the table `JVP` | `propagate`, and no table | `transforms/forward_mode.py` |
#
# ## A node is data
#
# An operator only calls an op. The result knows that op and its inputs, and holds no closure. So the same
# graph can be differentiated, drawn, checked and compiled.

# %%
import inspect

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, backward
from tinygrad_nu.transforms import forward_mode


def read(*functions):
    print(*(inspect.getsource(function) for function in functions), sep="\n")


x = Value([[1.0, 2.0]], name="x")
w = Value([[3.0], [4.0]], requires_grad=True, name="w")
y = x @ w
read(Value.__matmul__)
print(y.op, [value.name for value in y.inputs])

# %% [markdown]
# ## Recording
#
# Each of your ops built its own node. Here one method does that for all. Find the condition under which it
# records: your engine computes gradients even for constants, and keeps a graph even when it only predicts.

# %%
read(tn.Op.apply)

# %% [markdown]
# ## Rules
#
# There is one rule for each input, so that a gradient which nobody needs is never computed. The rule for the
# left factor is yours, with a case for vectors.

# %%
read(tn.matmul.definition, tn.matmul.rules["a"])

# %% [markdown]
# One difference matters most. Your rules compute with arrays, and these with `Value`s. So a backward pass is
# itself a graph, and the derivative of a derivative needs no more code.

# %%
[dw] = tn.gradients((y**2).sum(), [w])
tn.draw(dw.named("dw"), "backward_graph.png")

# %% [markdown]
# ## Backpropagation
#
# The sort is a depth-first search with a stack of its own. An iterator for each node remembers which of its
# inputs comes next.

# %%
read(backward.topological_order)

# %% [markdown]
# In the loop, look for the classic bugs, and how each is avoided.
#
# | Bug | Avoided by |
# |---|---|
# | a node visited before its gradient is complete | the reversed topological order |
# | `=` for `+=` | adding to a total that is already there |
# | a shared array changed in place | making a new sum, and never writing into a gradient |
# | stale gradients | keeping the totals in a dictionary that lives for one pass |
# | broadcasting not undone | one call of `unbroadcast`, which no rule can forget |

# %%
read(backward.backpropagate, backward.unbroadcast)

# %% [markdown]
# It *yields* each contribution. `Value.backward` stores the totals in `.grad`, `tn.gradients` returns them,
# and `tn.steps` prints them. Unlike yours, our `backward()` adds to a leaf's `.grad`, as PyTorch's does, so
# that several batches can make one update. That is why a training loop clears the gradients.
#
# ## Forward mode without a second table
#
# A rule is the linear map $g \mapsto J^\top g$. The VJP of a linear map is its transpose, so the VJP of the
# rule is $t \mapsto J t$: the JVP. Since rules are made of ops, the engine can backpropagate through one.

# %%
point, tangent = np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0, -1.0])
_, rule = tn.vjp(tn.softmax, point)
_, transposed = tn.vjp(lambda g: rule(g)[0], np.zeros(3))
assert np.allclose(transposed(tangent)[0], tn.jvp(tn.softmax, (point,), (tangent,))[1])
read(forward_mode.tangent_of)

# %% [markdown]
# ## Your turn
#
# Take these back to your own engine, and keep its eight stages passing.
#
# 1. Add `requires_grad`, and count the rules that a training step no longer runs.
# 2. Write your rules with Tensors, and compute a second derivative. Which new primitives do you need?
# 3. Delete your table `JVP`.
