# %% [markdown]
# # 12. Transforms: grad, vmap, scan, remat and jit
#
# A *transform* takes a function and gives a function. You write the simplest case, for one example or one
# time step, and transforms make the rest. They nest in any order.
#
# ## grad
#
# `tn.grad(f)` is the function $\nabla f$. It differentiates with respect to the first argument, which may be
# a dict of arrays, and touches no `.grad`. Take the loss of one example, $\ell = (w \cdot x + b - t)^2$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value
from tinygrad_nu.backward import topological_order


def loss(params, x, t):
    return (params["w"] @ x + params["b"] - t) ** 2


params = {"w": np.array([1.0, -1.0]), "b": np.array(0.0)}
for name, gradient in tn.grad(loss)(params, np.array([3.0, 1.0]), 1.0).items():
    print(name, gradient.numpy())

# %% [markdown]
# ## vmap
#
# `tn.vmap(f)` applies $f$ to each example of a batch. It is no loop: $f$ runs once, with every op widened by
# a batch axis. `in_axes` names that axis for each argument, with `None` for one that all examples share.
#
# The order of two transforms matters. `grad` of a mean over `vmap` is the usual gradient of a batch. `vmap`
# of `grad` keeps each example's own, and the mean of those is the same.

# %%
rng = np.random.default_rng(0)
xs, ts = rng.standard_normal((4, 2)), rng.standard_normal(4)

each = tn.vmap(tn.grad(loss), in_axes=(None, 0, 0))(params, xs, ts)["w"].numpy()
whole = tn.grad(lambda params: tn.vmap(loss, in_axes=(None, 0, 0))(params, xs, ts).mean())(params)["w"]
assert np.allclose(each.mean(0), whole)
print("of each example:", each.round(3), "of the batch:", whole.numpy().round(3), sep="\n")

# %% [markdown]
# ## scan
#
# `tn.scan` is a loop that carries a state, $(h_t, y_t) = f(h_{t-1}, x_t)$. Its gradient is *backpropagation
# through time*. For $h_t = a \, h_{t-1} + x_t$, each step back multiplies by $a$:
#
# $$\frac{\partial h_T}{\partial x_t} = a^{T - t}$$
#
# So the gradient of an early input vanishes if $|a| < 1$, and explodes if $|a| > 1$.


# %%
def last_state(inputs, a):
    state, _ = tn.scan(lambda h, x: (a * h + x, h), 0.0, inputs)
    return state


rates = np.array([0.8, 1.0, 1.2])
influence = tn.vmap(tn.grad(last_state), in_axes=(None, 0))(np.zeros(40), rates).numpy()
assert np.allclose(influence, rates[:, None] ** np.arange(39, -1, -1))

figure, panel = plt.subplots(figsize=(6.5, 3.5), layout="constrained")
panel.semilogy(np.arange(1, 41), influence.T, ".-", label=[f"a = {a}" for a in rates])
panel.set(xlabel="time step t", ylabel=r"$\partial h_T / \partial x_t$")
panel.legend()
figure.savefig("through_time.png")

# %% [markdown]
# ## remat
#
# Reverse mode keeps every value of the forward pass. `tn.remat(f)`, or *gradient checkpointing*, keeps only
# the inputs of $f$, and computes the rest again when the backward pass gets there. With $n$ layers in blocks
# of $\sqrt n$, about $2 \sqrt n$ values are alive at once, for one more forward pass.


# %%
def block(h):
    for _ in range(10):
        h = tn.sin(h)
    return h


found = []
for name, f in {"plain": block, "remat": tn.remat(block)}.items():
    h = x = Value(np.ones(1000), requires_grad=True)
    for _ in range(10):
        h = f(h)
    print(f"{name}: the graph holds {len(topological_order(h))} nodes")
    found += tn.gradients(h.sum(), [x])
assert np.allclose(*found)

# %% [markdown]
# ## jit
#
# `tn.jit(f)` *traces* $f$: it runs it, writes down its ops, and compiles that list for later calls with the
# same shapes. So the ops run at every call, but the Python around them, such as a `print`, does not. Here one
# compiled function holds a gradient, a `vmap` and an update.


# %%
def update(params, xs, ts):
    gradient = tn.grad(lambda params: tn.vmap(loss, in_axes=(None, 0, 0))(params, xs, ts).mean())(params)
    return {name: params[name] - 0.1 * gradient[name] for name in params}


compiled = tn.jit(update, backend="numpy")  # leave `backend` out to use C where there is a compiler
xs = rng.standard_normal((32, 2))
ts = xs @ [2.0, -3.0] + 0.5
for _ in range(60):
    params = compiled(params, xs, ts)
assert np.allclose(params["w"], [2, -3], atol=0.01)
print("after 60 calls: w =", params["w"].numpy().round(2), "and b =", params["b"].numpy().round(2))

# %% [markdown]
# ## Your turn
#
# Build `tn.jacobian` from `tn.vjp` and `tn.vmap`, and then from `tn.jvp` and `tn.vmap`. Lesson 11 tells you
# what to map over. Compare both with the real one.
