# %% [markdown]
# # 9. A custom model from raw ops
#
# The library has no graph network, so we write one. There are points on two moons, each linked to its
# nearest neighbours. Only four have labels, and the network must label the rest by passing messages along
# the links.

# %%
import tempfile

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn

NODES, NEIGHBOURS = 80, 4
rng = np.random.default_rng(0)
moon, angle = np.arange(NODES) % 2, np.linspace(0, np.pi, NODES)
places = np.column_stack([np.cos(angle) + moon, (np.sin(angle) - 0.25) * (1 - 2 * moon)])
places += rng.normal(0, 0.04, places.shape)

distances = np.linalg.norm(places[:, None] - places, axis=-1)
senders = distances.argsort(1)[:, 1 : NEIGHBOURS + 1].ravel()
receivers = np.arange(NODES).repeat(NEIGHBOURS)
known = np.array([18, 19, 60, 61])

# %% [markdown]
# In one round of *message passing*, each node $i$ takes in the mean of its neighbours $N(i)$:
#
# $$h_i \leftarrow \tanh \Big( h_i + \frac{1}{|N(i)|} \sum_{j \in N(i)} h_j \Big)$$
#
# That is two ops from lesson 3: `gather` reads each link's sender, and `scatter_add` sums
# what each node receives. A `Module` finds the `Parameter`s among its attributes. There is no backward code
# to write.


# %%
def spread(features):
    messages = tn.gather(features, senders)  # (links, width)
    return tn.scatter_add(messages, receivers, NODES) / NEIGHBOURS  # (nodes, width)


class GraphNetwork(nn.Module):
    def __init__(self, width, classes, rounds):
        self.table = nn.Parameter(np.zeros((NODES, width)))  # each node learns its own features
        self.weight = nn.Parameter(tn.randn(width, classes))
        self.rounds = rounds

    def forward(self):
        features = self.table
        for _ in range(self.rounds):
            features = tn.tanh(features + spread(features))
        return features @ self.weight  # (nodes, classes)


tn.seed(0)
model = GraphNetwork(width=4, classes=2, rounds=12)


def loss():
    return nn.functional.cross_entropy(model()[known], moon[known])


# %% [markdown]
# Before training anything new, make two checks. The first loss should be that of a blind guess,
# $\log 2$, and the gradient should agree with finite differences.

# %%
assert np.isclose(loss().item(), np.log(2))
small = GraphNetwork(width=4, classes=2, rounds=1)
small.table.data = tn.randn(NODES, 4)  # zeros would hide mistakes
assert tn.gradcheck(small)
tn.draw(small().named("logits"), "message_passing.png")

# %% [markdown]
# A training step is an ordinary function, so `tn.jit` can compile all of it, with the update.

# %%
optimizer = nn.optim.SGD(model.parameters(), lr=0.01)


def step():
    optimizer.zero_grad()
    value = loss()
    value.backward()
    optimizer.step()
    return value


compiled = tn.jit(step, backend="numpy")  # leave `backend` out to use C where there is a compiler
for _ in range(20):
    compiled()

guess = model().numpy().argmax(1)
accuracy = np.delete(guess == moon, known).mean()
print(f"{accuracy:.0%} of the unlabelled nodes are right")
assert accuracy > 0.95

figure, panel = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
panel.plot(*places[[senders, receivers]].transpose(2, 0, 1), color="0.8", zorder=0)
panel.scatter(*places.T, c=np.array(["#0072B2", "#D55E00"])[guess], s=25)
panel.scatter(*places[known].T, s=160, facecolors="none", edgecolors="black", label="labelled")
panel.set(title="the class that each node is given", aspect="equal", xticks=[], yticks=[])
panel.legend()
figure.savefig("moons.png")

# %% [markdown]
# Any `Module` can be saved, and loaded into a new one of the same shape.

# %%
with tempfile.TemporaryDirectory() as folder:
    nn.save(f"{folder}/moons.safetensors", model)
    nn.load(f"{folder}/moons.safetensors", twin := GraphNetwork(width=4, classes=2, rounds=12))
assert np.array_equal(twin().numpy(), model().numpy())

# %% [markdown]
# ## Your turn
#
# Lower `rounds` until the labels no longer reach every node. Then weight each message by
# attention, with lesson 5's softmax over a node's `NEIGHBOURS` links.
