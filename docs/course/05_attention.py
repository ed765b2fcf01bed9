# %% [markdown]
# # 5. Masked softmax and attention
#
# Softmax turns a row of scores into weights that sum to 1. With a mask, only the kept entries take part:
#
#     p[i] = exp(s[i]) / Z where the mask keeps i, and 0 elsewhere;  Z = sum of exp(s[k]) over the kept k
#
# Subtracting the row's largest score first changes nothing, and keeps `exp` from overflowing.
#
# ## The derivation
#
# `s[j]` is in the numerator of `p[j]`, and through `Z` in the denominator of every `p[i]`. So `p[i]` grows
# with `s[j]` at the rate `p[j] - p[j]^2` if `i = j`, and `-p[i] p[j]` otherwise. By the chain rule:
#
#     ds[j] = dp[j] p[j] - sum over i of dp[i] p[i] p[j]  =  p[j] (dp[j] - sum(dp p))
#
# Only the gap between `dp[j]` and the row's weighted mean counts. A masked entry has `p[j] = 0`, so the
# formula covers it too.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn


def softmax_backward(dp, p):
    return p * (dp - (dp * p).sum(-1, keepdims=True))


rng = np.random.default_rng(0)
causal = np.tri(3, dtype=bool)  # position t sees positions 0 to t
scores = Value([[1.0, 9.0, 9.0], [1.0, 1.0, 9.0], [1.0, 2.0, 3.0]], requires_grad=True, name="scores")
p = tn.masked_softmax(scores, Value(causal, name="causal")).named("p")
dp = np.array([[1.0, 0.0, 0.0]] * 3)
assert tn.compare_gradients(p, {scores: softmax_backward(dp, p.numpy())}, upstream=dp)

p.backward(dp)
tn.draw(p, "masked_softmax.png")

# %% [markdown]
# Never test this rule with an upstream gradient of ones. A row sums to 1 whatever the scores are, so the
# right answer is then all zeros, and a rule that always returns zeros passes.

# %%
assert np.allclose(softmax_backward(np.ones((3, 3)), p.numpy()), 0)

# %% [markdown]
# ## Attention
#
# Each position has a query, a key and a value, of `d` numbers each. It takes a mean of the values, weighted
# by how well their keys match its query. A sum of `d` products has a spread of about `sqrt(d)`; dividing by
# that keeps the softmax from starting out with one weight near 1 and no gradient.
#
#     s = q @ k.T / sqrt(d)        p = masked_softmax(s)        y = p @ v
#
# Backward, that is lesson 2, the rule above, and lesson 2 again:
#
#     dv = p.T @ dy                dp = dy @ v.T                ds = softmax_backward(dp, p)
#     dq = ds @ k / sqrt(d)        dk = ds.T @ q / sqrt(d)

# %%
q, k, v = (Value(rng.standard_normal((3, 4)), requires_grad=True, name=name) for name in "qkv")
p = tn.masked_softmax(q @ k.T / np.sqrt(4), causal)
y = p @ v
assert np.allclose(y, nn.functional.attention(q, k, v, causal=True))

dy = rng.standard_normal(y.shape)
ds = softmax_backward(dy @ v.numpy().T, p.numpy())
mine = {v: p.numpy().T @ dy, q: ds @ k.numpy() / np.sqrt(4), k: ds.T @ q.numpy() / np.sqrt(4)}
assert tn.compare_gradients(y, mine, upstream=dy)

# %% [markdown]
# In self-attention, `q`, `k` and `v` are three dense layers of one `x`, so `dx` is a sum of three terms.
# Several heads are the same computation on slices of the width. Slicing and rejoining only move entries, so
# each is the other's backward pass.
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
# **Your turn:** `tinygrad-nu exercise start masked-softmax`
