# %% [markdown]
# # 5. Masked softmax and attention
#
# Softmax turns a row of scores $s$ into weights that sum to 1. With a mask, only the kept entries take part:
#
# $$p_i = \frac{u_i}{\sum_k u_k}, \qquad
# u_i = \begin{cases} e^{s_i} & \text{if the mask keeps } i \\ 0 & \text{otherwise} \end{cases}$$
#
# Subtracting the row's largest score first changes nothing, and keeps $e^s$ from overflowing.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

causal = np.tri(3, dtype=bool)  # position t sees positions 0 to t
scores = Value([[1.0, 9.0, 9.0], [1.0, 1.0, 9.0], [1.0, 2.0, 3.0]], requires_grad=True, name="scores")
p = tn.masked_softmax(scores, Value(causal, name="causal")).named("p")
p.backward([[1.0, 0.0, 0.0]] * 3)
tn.draw(p, "masked_softmax.png")

# %% [markdown]
# ## A Jacobian that is not diagonal
#
# Softmax is not entrywise: raise one score, and every other weight falls. Here is
# $\partial p_i / \partial s_j$ for the last row.

# %%
jacobian = tn.jacobian(tn.softmax)(np.array([1.0, 2.0, 3.0])).numpy()
assert np.allclose(jacobian.sum(0), 0)
print(jacobian.round(3))

# %% [markdown]
# Each column sums to 0, since the weights always sum to 1. So never test a softmax with an upstream gradient
# of ones: the right answer is then all zeros, and a rule that always returns zeros passes.
#
# A full Jacobian can still have a cheap vector-Jacobian product. We derive that of the division, $p = u / Z$
# with $Z = \sum_k u_k$. The entry $u_j$ is the numerator of $p_j$, and is in the denominator of every $p_i$:
#
# $$\frac{\partial p_i}{\partial u_j} = \frac{[i = j]}{Z} - \frac{u_i}{Z^2} = \frac{[i = j] - p_i}{Z}$$
#
# Multiply by $\bar p_i$, and sum over $i$. The second term gives one number for the whole row, so the work is
# $O(n)$, though the Jacobian has $n^2$ entries:
#
# $$\bar u_j = \frac1Z \Big( \bar p_j - \sum_i \bar p_i \, p_i \Big)$$

# %%
u = Value([1.0, 3.0, 4.0], requires_grad=True, name="u")
p, dp = (u / u.sum()).named("p"), np.array([1.0, -2.0, 0.5])
report = tn.compare_gradients(p, {u: (dp - dp @ p.numpy()) / 8}, upstream=dp)
assert report
print(report)

# %% [markdown]
# The step from $\bar u$ to $\bar s$ is yours, in the exercise.
#
# ## Attention
#
# Each position has a *query*, a *key* and a *value*, of $d$ numbers each: the rows of $Q$, $K$ and $V$. It
# takes a mean of the values, weighted by how well their keys match its query:
#
# $$S = \frac{Q K^\top}{\sqrt d}, \qquad P = \operatorname{softmax}(S), \qquad Y = P V$$
#
# A sum of $d$ random products has a standard deviation of about $\sqrt d$. Without the division, the softmax
# would start with one weight near 1, where its Jacobian is near 0. Attention needs no rule of its own: it is
# two matrix products around a softmax.

# %%
rng = np.random.default_rng(0)
q, k, v = rng.standard_normal((3, 3, 64))
weights = tn.masked_softmax(q @ k.T / np.sqrt(64), causal)
assert np.allclose(weights @ v, nn.functional.attention(q, k, v, causal=True))
print("scaled:", weights.numpy().round(2), "not scaled:", sep="\n")
print(tn.masked_softmax(q @ k.T, causal).numpy().round(2))

# %% [markdown]
# In *self-attention*, $Q$, $K$ and $V$ are three dense layers of one $X$, so $\bar X$ is a sum of three
# terms. Several *heads* are the same computation on slices of the width.
#
# ## What a head learns
#
# This model must repeat the token from two places back. Nothing tells it where to look.

# %%
tn.seed(0)
model = tn.models.MiniTransformer(8, seq_len=8, d_model=24, heads=1, d_ff=8, layers=1)
model.embedding.weight.data *= 0.3  # so that the tokens do not drown the positions
model.optimizer = nn.optim.Adam(model.parameters(), lr=0.02)
for _ in range(150):
    tokens = rng.integers(8, size=(32, 8))
    loss = model.train_step(tokens, tokens[:, [0, 0, 0, 1, 2, 3, 4, 5]])
assert loss < 0.1

tn.plots.attention(model(tokens[0]), "attention.png")

# %% [markdown]
# ## Your turn
#
# Carry the derivation through $u = e^s$, until neither $u$ nor $Z$ is left. What does it give for a masked
# entry?

# %% tinygrad-nu exercise start masked-softmax
