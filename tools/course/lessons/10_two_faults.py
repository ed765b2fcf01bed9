# %% [markdown]
# # 10. Two faults to find
#
# Both are of a kind found in real, hand-written models. Neither raises an error, and with either one the loss
# still falls. Read each piece of code before you read its report.
#
# ## The first: a gate's backward pass
#
# A *gate* lets each entry of $h$ through by a factor between 0 and 1, which it computes from $h$ itself:
#
# $$h = xU, \qquad s = \sigma(hW), \qquad y = h \odot s$$

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

rng = np.random.default_rng(0)
x = rng.standard_normal(2)
U = Value(rng.standard_normal((2, 3)), requires_grad=True, name="U")
W = Value(rng.standard_normal((3, 3)), requires_grad=True, name="W")

h = (x @ U).named("h")
z = (h @ W).named("z")
s = tn.sigmoid(z).named("s")
y = (h * s).named("y")


def gate_backward(dy):
    ds = dy * h.numpy()
    dz = ds * s.numpy() * (1 - s.numpy())
    dh = W.numpy() @ dz
    return {s: ds, z: dz, W: np.outer(h.numpy(), dz), h: dh, U: np.outer(x, dh)}


tn.draw(y, "block.png")

# %% [markdown]
# The gate's own weights get the right gradient, so it learns; only what lies before it is misled. Count the
# arrows that leave each node in the picture, and then ask the checker.

# %%
dy = rng.standard_normal(y.shape)
first = tn.compare_gradients(y, gate_backward(dy), upstream=dy)
print(first)

# %% [markdown]
# ## The second: a loss that looks too good
#
# These texts have different lengths, so the batch is padded, and the padding must not count. The model has
# not been trained: its logits are noise.

# %%
VOCABULARY = 50
logits = Value(rng.normal(0, 0.1, (3, 8, VOCABULARY)), requires_grad=True, name="logits")
targets = rng.integers(VOCABULARY, size=(3, 8))
real = np.arange(8) < np.array([[8], [3], [1]])  # False where there is padding


def my_loss(logits):
    each = -(np.eye(VOCABULARY)[targets] * tn.log_softmax(logits)).sum(-1)
    return (each * real).mean()


print(f"loss {my_loss(logits).item():.3f}; a blind guess has {np.log(VOCABULARY):.3f}")
assert tn.gradcheck(my_loss, logits.numpy())

# %% [markdown]
# `gradcheck` passes, since this is the right gradient of the wrong loss. Adam would hide much of the fault
# too, as it divides each gradient by its own size. What gives it away is the first number: an untrained model
# cannot beat a blind guess, whose loss is $\log V$. Check the gradient against the loss that was meant.

# %%
[dlogits] = tn.gradients(my_loss(logits), [logits])
second = tn.compare_gradients(nn.functional.cross_entropy(logits[real], targets[real]), {logits: dlogits})
print(second)

# %% [markdown]
# ## Your turn
#
# Change one line above for each fault, until neither report finds one. Then do the same in larger code.

# %% tinygrad-nu exercise start lost-residual

# %% tinygrad-nu exercise start small-loss
