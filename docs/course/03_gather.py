# %% [markdown]
# # 3. Gather and embeddings
#
# An embedding is a table with a row for each token, and `gather` reads the rows that a text names. Row 2 is
# read three times here, and row 1 never: look at the table's gradient.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

table = Value([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], requires_grad=True, name="table")
ids = np.array([2, 0, 2, 2])
rows = tn.gather(table, Value(ids, name="ids")).named("rows")
total = rows.sum().named("total")
total.backward()
tn.draw(total, "gather.png")

# %% [markdown]
# ## The derivation
#
# `rows[t] = table[ids[t]]` is a copy, so its backward pass is a sum over the places that read each row:
#
#     dtable[r] = sum of drows[t] over the t with ids[t] = r
#
# That op is `scatter_add`. To see it another way, write the lookup as `one_hot @ table`. Lesson 2 then gives
# `dtable = one_hot.T @ drows`; gather does the same without multiplying by all those zeros. The ids are
# whole numbers, and have no gradient.

# %%
drows = rows.grad.numpy()
assert tn.compare_gradients(total, {table: tn.scatter_add(drows, ids, 3)})
assert tn.compare_gradients(total, {table: np.eye(3)[ids].T @ drows})

# %% [markdown]
# The usual mistake looks right. NumPy's `+=` reads each row once, adds, and writes back, so of three
# contributions only the last stays. `np.add.at(dtable, ids, drows)` keeps them all.

# %%
dtable = np.zeros((3, 2))
dtable[ids] += drows
report = tn.compare_gradients(total, {table: dtable})
print(report)
assert report.faults[0].cause == "overwrite"

# %% [markdown]
# ## Cross-entropy
#
# A language model gives logits `z` for the next token, and `p = softmax(z)`. If the right token is `c`:
#
#     loss = -log p[c] = log(sum over k of exp(z[k])) - z[c]
#
# The first term's slope in `z[j]` is `exp(z[j]) / sum(exp(z))`, which is `p[j]`. The second term is a gather,
# with slope -1 at `c`. For the mean over `n` tokens:
#
#     dz = (p - one_hot) / n
#
# With it we can train the smallest language model: a table whose row for one character holds the logits of
# the next.

# %%
text = "the cat sat on the mat "
tokenizer = tn.models.Tokenizer.fit(text)
ids, size = np.array(tokenizer.encode(text)), tokenizer.vocab_size
before, after = ids[:-1], ids[1:]
table = Value(np.zeros((size, size)), requires_grad=True, name="table")

logits = tn.gather(table, before).named("logits")
dlogits = (tn.softmax(logits).numpy() - np.eye(size)[after]) / len(after)
assert tn.compare_gradients(nn.functional.cross_entropy(logits, after), {logits: dlogits})

optimizer = nn.optim.SGD([table], lr=10)
for _ in range(200):
    optimizer.zero_grad()
    nn.functional.cross_entropy(tn.gather(table, before), after).backward()
    optimizer.step()

# %% [markdown]
# A row's gradient vanishes when `p` equals the mean of its one-hot targets. So gradient descent should have
# found what counting finds.

# %%
counts = np.eye(size)[before].T @ np.eye(size)[after]
counted, learned = counts / counts.sum(1, keepdims=True), tn.softmax(table).numpy()
assert np.abs(learned - counted).max() < 0.02

figure, panels = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
letters = [token.replace(" ", "_") for token in tokenizer.tokens]
for panel, title, probabilities in zip(panels, ["counted", "learned"], [counted, learned]):
    image = panel.imshow(probabilities, cmap="Blues", vmin=0, vmax=1)
    panel.set(title=title, xlabel="next character", ylabel="character")
    panel.set_xticks(range(size), letters)
    panel.set_yticks(range(size), letters)
figure.colorbar(image, label="probability")
figure.savefig("bigram.png")

# %% [markdown]
# **Your turn:** `tinygrad-nu exercise start gather`
