# %% [markdown]
# # 10. Two faults to find
#
# Both are of a kind found in real, hand-written transformers. Neither raises an error, and with either one
# the loss still falls. Read each piece of code before you read its report.
#
# ## The first: a block's backward pass
#
# This is the feed-forward half of a transformer block, with lesson 6's formula for layernorm.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

BATCH, LENGTH, WIDTH, VOCABULARY = 2, 5, 8, 50
rng = np.random.default_rng(0)


def leaf(name, *shape):
    return Value(rng.normal(0, 0.3, shape), requires_grad=True, name=name)


table, up, down = leaf("table", VOCABULARY, WIDTH), leaf("up", WIDTH, 16), leaf("down", 16, WIDTH)
tokens = rng.integers(VOCABULARY, size=BATCH * LENGTH)

x = tn.gather(table, tokens).named("x")
normal = tn.layernorm(x).named("normal")
hidden = tn.relu(normal @ up).named("hidden")
y = (x + hidden @ down).named("y")


def block_backward(dy):
    n, h = normal.numpy(), hidden.numpy()
    ddown, dhidden = h.T @ dy, dy @ down.numpy().T
    dlinear = dhidden * (h > 0)
    dup, dn = n.T @ dlinear, dlinear @ up.numpy().T
    sigma = np.sqrt(x.numpy().var(-1, keepdims=True) + 1e-5)
    dx = (dn - dn.mean(-1, keepdims=True) - n * (dn * n).mean(-1, keepdims=True)) / sigma
    dtable = np.zeros(table.shape)
    np.add.at(dtable, tokens, dx)
    return {down: ddown, hidden: dhidden, up: dup, normal: dn, x: dx, table: dtable}


tn.draw(y, "block.png")

# %% [markdown]
# The block's own weights get the right gradients, so it learns; only what lies before it is misled. Count
# the arrows that leave each node in the picture, and then ask the grader.

# %%
dy = rng.standard_normal(y.shape)
first = tn.compare_gradients(y, block_backward(dy), upstream=dy)
print(first)

# %% [markdown]
# ## The second: a loss that looks too good
#
# This model predicts one token for each window of a batch. It has not been trained.

# %%
head = leaf("head", LENGTH * WIDTH, VOCABULARY)
logits = (0.1 * y.reshape(BATCH, -1) @ head).named("logits")  # (BATCH, VOCABULARY)
targets = rng.integers(VOCABULARY, size=BATCH)


def my_loss(logits):
    one_hot = np.eye(VOCABULARY)[targets]
    return -(one_hot * tn.log_softmax(logits)).sum() / logits.size


print(f"loss {my_loss(logits).item():.3f}; a blind guess has {np.log(VOCABULARY):.3f}")
assert tn.gradcheck(my_loss, logits.numpy())

# %% [markdown]
# `gradcheck` passes, since this is the right gradient of the wrong loss. Adam would hide the fault too, as
# it divides each gradient by its own size. What gives it away is the first number: an untrained model cannot
# beat a blind guess. Grade the gradient against the loss that was meant.

# %%
[dlogits] = tn.gradients(my_loss(logits), [logits])
second = tn.compare_gradients(nn.functional.cross_entropy(logits, targets), {logits: dlogits})
print(second)

# %% [markdown]
# **Your turn:** change one line for each fault, until both reports say "no faults". Then do the same in
# larger code: `tinygrad-nu exercise start lost-residual`, and `small-loss`.
