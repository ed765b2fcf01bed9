# %% [markdown]
# # 8. Higher order
#
# `backward()` leaves plain numbers in `.grad`. `tn.gradients` returns the gradient with the graph that
# computed it, so you can differentiate it again. For $y = \sin^2 x$, we expect $y' = \sin 2x$ and
# $y'' = 2 \cos 2x$. Here is the graph of $y'$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn

x = Value(0.5, requires_grad=True, name="x")
[slope] = tn.gradients(tn.sin(x) ** 2, [x])
[curvature] = tn.gradients(slope, [x])
assert np.allclose([slope.item(), curvature.item()], [np.sin(2 * 0.5), 2 * np.cos(2 * 0.5)])
tn.draw(slope.named("slope"), "slope.png")

# %% [markdown]
# ## Hessian-vector products
#
# The *Hessian*, $H_{ij} = \partial^2 L / \partial w_i \partial w_j$, is the Jacobian of the gradient. For a
# million weights it does not fit in memory, but its product with a vector is the gradient of a scalar:
#
# $$H v = \nabla_w \big( \nabla_w L \cdot v \big)$$
#
# Multiplying by $H$ again and again, the *power iteration*, finds its largest eigenvalue $\lambda$, the
# sharpest curvature of the loss. On a quadratic loss, gradient descent diverges once the learning rate passes
# $2 / \lambda$.

# %%
rng = np.random.default_rng(0)
data, targets = rng.standard_normal((20, 3)) * [1, 2, 3], rng.standard_normal(20)


def loss(w):
    return ((data @ w - targets) ** 2).mean()


def hessian_times(w, v):
    return tn.grad(lambda w: tn.grad(loss)(w) @ v)(w).numpy()


def descend(lr):
    w = np.zeros(3)
    for _ in range(60):
        w = w - lr * tn.grad(loss)(w).numpy()
    return loss(w)


v = np.ones(3)
for _ in range(30):
    v = hessian_times(np.zeros(3), v / np.linalg.norm(v))
sharpest = np.linalg.norm(v)
assert np.isclose(sharpest, np.linalg.eigvalsh(2 * data.T @ data / 20).max())

below, above = descend(1.9 / sharpest), descend(2.1 / sharpest)
print(f"the loss is {below:.2f} just below that rate, and {above:.0f} just above")
assert below < loss(np.zeros(3)) < above

# %% [markdown]
# ## A gradient penalty
#
# To keep a network $f$ smooth, add the mean of $(\partial f / \partial x)^2$, its squared derivative with
# respect to the *input*, to the loss. The gradient for the weights then passes through a backward pass. Each
# output depends on its own input alone, so the gradient of their sum holds every such derivative.

# %%
points = np.linspace(-1, 1, 12)[:, None]
labels = np.sign(points)
grid = Value(np.linspace(-1, 1, 60)[:, None], requires_grad=True)

figure, panel = plt.subplots(figsize=(6.5, 3.5), layout="constrained")
steepest = []
for strength in (0, 0.1):
    tn.seed(0)
    network = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = nn.optim.Adam(network.parameters(), lr=0.1)
    for _ in range(120):
        [slopes] = tn.gradients(network(grid).sum(), [grid])
        optimizer.zero_grad()
        (nn.functional.mse_loss(network(points), labels) + strength * (slopes**2).mean()).backward()
        optimizer.step()
    panel.plot(grid.numpy(), network(grid).numpy(), label=f"penalty {strength}")
    steepest.append(slopes.max().item())
panel.plot(points, labels, "k.", label="data")
panel.set(xlabel="input", ylabel="output")
panel.legend()
figure.savefig("penalty.png")
assert steepest[1] < steepest[0] / 2

# %% [markdown]
# ## Per-example gradients
#
# A backward pass sums over the batch. To see what each example asks for, take the Jacobian of the vector of
# losses, $J_{ij} = \partial \ell_i / \partial w_j$. Or give each example a copy of the weights: lesson 2's
# sum then never happens, and one pass is enough. Lesson 12 does this with `vmap`.

# %%
w = rng.standard_normal(3)
one_by_one = tn.jacobian(lambda w: (data @ w - targets) ** 2)(w)
at_once = tn.grad(lambda copies: (((data * copies).sum(1) - targets) ** 2).sum())(np.tile(w, (20, 1)))
assert one_by_one.shape == (20, 3)
assert np.allclose(one_by_one, at_once)
assert np.allclose(at_once.mean(0), tn.grad(loss)(w))
print("the example that pulls hardest:", np.linalg.norm(at_once.numpy(), axis=1).argmax())
