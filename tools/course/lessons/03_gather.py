# %% [markdown]
# # 3. Gather and embeddings
#
# An embedding is a table $E$ with a row for each token, and `gather` reads the rows that a text names. Here
# each row is a single number. Row 2 is read three times, and row 1 never: look at the table's gradient.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

table = Value([0.1, 0.3, 0.5], requires_grad=True, name="table")
ids = np.array([2, 0, 2, 2])
rows = tn.gather(table, Value(ids, name="ids")).named("rows")
drows = np.array([1.0, 5.0, 10.0, 100.0])
rows.backward(drows)
assert table.grad.tolist() == [5, 0, 111]
tn.draw(rows, "gather.png")

# %% [markdown]
# ## The derivation
#
# The output is $y_t = E_{\mathrm{ids}_t}$. So $\partial y_t / \partial E_r$ is 1 where $\mathrm{ids}_t = r$,
# and 0 elsewhere: each row of the Jacobian is *one-hot*.

# %%
print(tn.jacobian(lambda table: tn.gather(table, ids))(table).numpy())

# %% [markdown]
# The vector-Jacobian product is therefore a sum over the places that read each row:
#
# $$\bar E_r = \sum_{t \,:\, \mathrm{ids}_t = r} \bar y_t$$
#
# That op is called *scatter-add*. Once more, a copy forward is a sum backward. The ids are whole numbers, and
# have no gradient.
#
# The usual mistake looks right. NumPy's `+=` reads each row once, adds, and writes back, so of three
# contributions only the last stays.

# %%
dtable = np.zeros(3)
dtable[ids] += drows
print("with +=:", dtable, "  right:", table.grad.numpy())

# %% [markdown]
# ## Cross-entropy
#
# A language model gives *logits* $z$ for the next token, and the probabilities
# $p_j = e^{z_j} / \sum_k e^{z_k}$. If the right token is $c$, the loss is
#
# $$\ell = -\log p_c = \log \sum_k e^{z_k} - z_c$$
#
# The derivative of the first term with respect to $z_j$ is $p_j$. The second term is a gather. So
#
# $$\frac{\partial \ell}{\partial z_j} = p_j - [j = c]$$
#
# where $[j = c]$ is 1 for the right token and 0 for the others.

# %%
z = Value([[2.0, 0.0, 1.0]], requires_grad=True)
nn.functional.cross_entropy(z, np.array([2])).backward()
print("p: ", tn.softmax(z).numpy().round(3), "\ndz:", z.grad.numpy().round(3))
assert np.allclose(z.grad, tn.softmax(z).numpy() - [0, 0, 1])

# %% [markdown]
# With it we can train the smallest language model, a *bigram* model: a table whose row for one character
# holds the logits of the next. A row's gradient vanishes when $p$ equals the frequencies of its targets, so
# gradient descent should find what counting finds.

# %%
text = "the cat sat on the mat "
tokenizer = tn.models.Tokenizer.fit(text)
ids, size = np.array(tokenizer.encode(text)), tokenizer.vocab_size
before, after = ids[:-1], ids[1:]
table = Value(np.zeros((size, size)), requires_grad=True, name="table")

optimizer = nn.optim.SGD([table], lr=10)
for _ in range(200):
    optimizer.zero_grad()
    nn.functional.cross_entropy(tn.gather(table, before), after).backward()
    optimizer.step()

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
# ## Your turn
#
# Now the rows are vectors, and there is a batch of texts.

# %% tinygrad-nu exercise start gather
