# %% [markdown]
# # 13. Build your own engine
#
# In eight stages you will write an automatic differentiation engine of about 200 lines, with nothing but
# NumPy, and train a transformer with it. Lesson 1 is enough to begin. Each later stage names the lesson that
# goes with it.
#
# Each stage states exactly what is graded, and the design behind that is up to you. When a check fails, the
# grader names the bug if it knows the symptom.
#
# **In a notebook,** the exercise cells, from top to bottom, are your engine. A later cell may redefine what
# an earlier one did. If you change an earlier cell, run the cells after it again.
#
# **In an editor,** `tinygrad-nu exercise start engine-scalars` writes `engine.py`. For a later stage, the
# same command prints what to add. `tinygrad-nu exercise grade engine-scalars` grades a stage.
#
# ## Stage 1: scalars
#
# An engine does two things. While you compute, each op *records* its result as a node that knows its inputs.
# Afterwards `backward` follows those links, and applies the chain rule. Write $\bar y$ for the derivative of
# the loss, $\partial L / \partial y$. Then an op $y = f(a, b)$ hands its inputs
#
# $$\bar a = \bar y \, \frac{\partial y}{\partial a}, \quad \bar b = \bar y \, \frac{\partial y}{\partial b}$$
#
# That step is the op's *rule*, or vector-Jacobian product (VJP). In code, the upstream gradient $\bar y$ is
# `g`. Here is a complete op in the starter's design, one that you will not need:
#
#     def sin(x):
#         return Tensor(np.sin(x.data), "sin", (x,))
#
#     VJP["sin"] = lambda g, out, x: [g * np.cos(x)]
#
# An op takes Tensors. Its rule takes their arrays, after `g` and the op's own result `out`. Write rules with
# NumPy's functions and with no `if`, and they will serve for arrays in stage 3. `np.maximum` works entry by
# entry, and a comparison gives True and False, which multiply as 1 and 0.
#
# While each value is used once, the graph is a tree, and `backward` can be a recursion: give the loss the
# gradient 1, and let each node store its gradient and hand its inputs theirs. This picture, from the
# library's engine, shows what yours should find for $L = \log(ab + c)$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu.course import grade

a, b, c = (tn.Value(x, requires_grad=True, name=name) for name, x in zip("abc", [2.0, 3.0, 4.0]))
L = tn.log(a * b + c).named("L")
L.backward()
tn.draw(L, "tree.png")

# %% tinygrad-nu exercise start engine-scalars

# %% [markdown]
# ## Stage 2: topological order and backpropagation
#
# A value that is used several times gets the sum of its users' contributions:
#
# $$\bar h = \sum_{v \text{ uses } h} \bar v \, \frac{\partial v}{\partial h}$$
#
# In this graph, `h` reaches the loss by a short path and by a long one.

# %%
x = tn.Value(1.0, requires_grad=True, name="x")
h = (x * 2).named("h")
L = (h + (h**3).named("u")).named("L")
L.backward()
tn.draw(L, "diamond.png")

# %% [markdown]
# If `h` passed its gradient on as soon as `L` had contributed, `x` would miss what comes through `u`. It
# could pass on each part as it arrives, but then the work grows with the number of paths, which doubles at
# every such diamond. So a node waits until its gradient is *complete*.
#
# In a *topological order*, every node comes after its inputs. In the reverse of it, every node comes after
# all its users, and that is the order we need. Backpropagation is then:
#
# 1. Sort the graph. Give each node a gradient of zero, and the loss a gradient of one.
# 2. For each node in reverse order, apply its rule, and add each contribution to that input's gradient.
#
# A *depth-first search* sorts a graph: to visit a node that you have not seen, visit its inputs, and then
# append the node. Write that as a recursion first, and have it graded. It can pass all but the last check:
# Python allows about a thousand nested calls, and a recurrent network is deeper. To do without recursion,
# keep the work that remains in a list, used as a stack. It holds two kinds of task: "visit this node", and
# "its inputs are done, so append it". A node counts as seen once its visit is taken off the stack, and a
# `set` can hold the Tensors themselves.

# %% tinygrad-nu exercise start engine-backprop

# %% [markdown]
# ## Stage 3: tensors and broadcasting
#
# (With lesson 2.) A node for each number is far too slow, so let a node hold an array. For $y = f(x)$, the
# rule is now a product with the Jacobian, and gives a gradient of the shape of $x$:
#
# $$\bar x_j = \sum_i \bar y_i \, \frac{\partial y_i}{\partial x_j}$$
#
# For an entrywise op that sum has one term, and your rules work as they are. The new ops only add or move
# entries, so every derivative is 0 or 1. For each, ask: *which entries of the output did this entry go to?*
# Its gradient is the sum of theirs.
#
# - In a **sum**, many entries go to one. If the summed axis was dropped, `np.expand_dims` puts it back.
# - **Reshape** and **transpose** move each entry to one place, and the gradient must move back. Axis `i` of a
#   transpose is axis `axes[i]` of its input. Try three axes: with two, a wrong rule looks right.
# - **Broadcasting** is a hidden op that copies. NumPy lines shapes up from the right, and copies an operand
#   along the axes that it lacks, and along those where it has size 1.
#
# With an upstream gradient of ones, a gradient counts each entry's copies.

# %%
for shape in [(2, 3), (3,), (2, 1), ()]:
    b = tn.Value(np.zeros(shape), requires_grad=True)
    (np.zeros((2, 3)) + b).sum().backward()
    print(f"(2, 3) + {shape!s:6}  gives b the gradient {b.grad.tolist()}")

# %% [markdown]
# One helper that sums a gradient down to a given shape will serve every op that broadcasts.

# %% tinygrad-nu exercise start engine-tensors

# %% [markdown]
# ## Stage 4: the matrix product
#
# $$Y = AB, \qquad Y_{ij} = \sum_k A_{ik} B_{kj}$$
#
# $A_{ik}$ feeds all of row $i$ of $Y$, and $B_{kj}$ all of column $j$. Write $\bar A_{ik}$ and $\bar B_{kj}$
# as sums over those entries, and then read each sum as a matrix product. Lesson 2 does this for a matrix
# times a vector. Check with shapes: if $A$ is $2 \times 3$ and $B$ is $3 \times 4$, there is just one way to
# make a $2 \times 3$ matrix from $\bar Y$ and $B$.
#
# A batch is many such products at once. An array's `.mT` transposes each of its matrices.

# %% tinygrad-nu exercise start engine-matmul

# %% [markdown]
# ## Stage 5: the ops of a convolutional network
#
# (With lessons 3 and 4.) A *primitive* has a rule. Anything composed from primitives is differentiated for
# free, and from here on you will mostly compose. These are the last two primitives.
#
# - **Gather** copies rows, $y_t = x_{\mathrm{index}_t}$, so a row's gradient is the sum over its copies.
# - A **maximum** is a copy of the winner. `argmax` tells you which entry that is, and `np.eye(n)[index]`
#   turns indices into *one-hot* rows, with a 1 at the index and 0 elsewhere.
#
# A convolution is a gather and a matrix product. The gather, known as *im2col*, reads each window into a
# column, with a table of indices like this one for $K = 3$ and $L = 6$:

# %%
signal = np.array([10, 11, 12, 13, 14, 15])
index = np.arange(3)[:, None] + np.arange(4)  # index[k, t] = t + k
print(signal[index])

# %% [markdown]
# Your gather picks along the first axis, so move the signal's axis there. Follow the shapes, with
# $P = L - K + 1$ windows:
#
# $$(N, C, L) \to (L, N, C) \to (K, P, N, C) \to (N, C, K, P) \to (N, CK, P)$$
#
# The filters, as an $F \times CK$ matrix, multiply that from the left. For pooling, a reshape cuts the
# windows. Read shapes from `x.data.shape`, but compute with Tensors: the engine cannot see what you do to
# `.data`.

# %% tinygrad-nu exercise start engine-cnn

# %% [markdown]
# ## Stage 6: the ops of attention
#
# (With lessons 3, 5 and 6.) All four are compositions, and what is hard in them is floating point.
#
# $$\operatorname{softmax}(x)_i = \frac{e^{x_i}}{\sum_k e^{x_k}}, \qquad
# \operatorname{attention}(Q, K, V) = \operatorname{softmax}\Big(\frac{Q K^\top}{\sqrt D} + M\Big) V$$

# %%
with np.errstate(all="ignore"):
    print("exp(1000) =", np.exp(1000.0), "and log(exp(-1000)) =", np.log(np.exp(-1000.0)))

# %% [markdown]
# - Softmax does not change when one number is subtracted from a whole row. Choose it so that no exponent is
#   positive. Since the result does not depend on that number, it may be a constant, computed from `.data`.
# - The mean and the variance in layernorm do affect the result, so they must be Tensors.
# - The *causal mask* $M$ is a constant: 0 where a position may look, and a very negative number such as
#   $-10^9$ where it would see the future. `np.tri` makes the triangle.
# - For the cross-entropy, take the logarithm of the softmax on paper, so that the code never takes that of a
#   tiny probability. A product with one-hot rows, and a sum, picks out the targets.

# %% tinygrad-nu exercise start engine-attention

# %% [markdown]
# ## Stage 7: forward mode
#
# (With lesson 11.) Let the inputs move in a given direction, and ask how fast each node moves. That is its
# *tangent* $\dot y$, which has the node's shape. For $y = f(a, b)$ it is a Jacobian-vector product (JVP):
#
# $$\dot y = \frac{\partial y}{\partial a} \, \dot a + \frac{\partial y}{\partial b} \, \dot b$$
#
# So go through the topological order *forwards*. The arguments start with the given tangents, and all other
# leaves with zeros. Each of your primitives needs a second rule, and most are easier than their first:
#
# | If the op is | then its JVP is |
# |---|---|
# | entrywise, with one input | the local derivative times the tangent |
# | linear: it only adds, moves or copies entries | the op itself, applied to the tangents |
# | a product | the product rule, with the factors kept in their order |
# | a maximum | the tangent of the winner |
#
# For our example from stage 1, `t` being the list of the inputs' tangents:
#
#     JVP["sin"] = lambda t, out, x: np.cos(x) * t[0]

# %% tinygrad-nu exercise start engine-forward-mode

# %% [markdown]
# ## Stage 8: train a transformer
#
# You have every op of a language model. This one has a single block with a single head, where LN is
# layernorm:
#
# $$\begin{aligned}
# X &\leftarrow E[\text{tokens}] + P \\
# X &\leftarrow X + \operatorname{attention}(N W_\text{query},\, N W_\text{key},\, N W_\text{value}),
# \qquad N = \operatorname{LN}(X) \\
# X &\leftarrow X + \operatorname{relu}(\operatorname{LN}(X) \, W_\text{up}) \, W_\text{down} \\
# \text{logits} &= \operatorname{LN}(X) \, W_\text{head}
# \end{aligned}$$
#
# A step of *gradient descent* computes the loss, runs `backward`, and sets $W \leftarrow W - \eta \, \bar W$
# for every parameter. That update is no part of the model, and must stay out of the graph.

# %% tinygrad-nu exercise start engine-transformer

# %% [markdown]
# ## Your engine at work
#
# Once stage 8 passes, this cell teaches your transformer a sentence, and lets it continue the first words. In
# an editor, put `learn` at the end of `engine.py`, and call it under `if __name__ == "__main__":`.


# %%
def learn(Tensor, transformer, train_step, text="a gradient is the sum over all paths to the loss. "):
    letters, ids = np.unique(list(text * 3), return_inverse=True)
    V, T, D, H = len(letters), 12, 32, 64
    shapes = {"tokens": (V, D), "positions": (T, D), "query": (D, D), "key": (D, D), "value": (D, D)}
    shapes |= {"up": (D, H), "down": (H, D), "head": (D, V)}
    rng = np.random.default_rng(0)
    params = {name: Tensor(rng.normal(0, shape[0] ** -0.5, shape)) for name, shape in shapes.items()}

    losses = []
    for _ in range(500):
        windows = ids[rng.integers(len(text), size=(16, 1)) + np.arange(T + 1)]
        losses.append(train_step(params, windows[:, :-1], windows[:, 1:], 0.3))

    written = list(ids[:T])
    while len(written) < len(text):
        written.append(transformer(params, np.array([written[-T:]])).data[0, -1].argmax())
    print("It writes:", "".join(letters[written]))
    return losses


if grade("engine-transformer", globals()):
    plt.figure(figsize=(6.5, 3))
    plt.plot(learn(Tensor, transformer, train_step))  # noqa: F821
    plt.gca().set(xlabel="step", ylabel="cross-entropy")
else:
    print("Pass stage 8 first.")

# %% [markdown]
# Lesson 14 compares your engine with the library's.
