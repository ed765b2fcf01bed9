# %% [markdown]
# # 7. Your own op
#
# An op is a NumPy function and one rule for each input. The library declares its own in the same way. We add
# the Huber loss, a parabola near zero and a straight line beyond, so that an outlier cannot pull harder than
# $\delta$:
#
# $$h(e) = \begin{cases} e^2 / 2 & |e| \le \delta \\ \delta \, (|e| - \delta / 2) & |e| > \delta \end{cases}$$
#
# Tensors are positional, and options are keyword-only.

# %%
import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value


@tn.op
def huber(error, *, delta=1.0):
    size = np.abs(error)
    return np.where(size <= delta, error**2 / 2, delta * (size - delta / 2))


# %% [markdown]
# A rule is the op's vector-Jacobian product. It gets the upstream gradient `g`, the op's output, and then the
# op's own arguments. The derivative $h'(e)$ is $e$ on the parabola and $\pm\delta$ on the lines. This first
# try has a mistake.


# %%
@huber.rule("error")
def _(g, out, error, *, delta):
    return tn.clip(error, -delta, delta)


errors = [-3.0, -0.5, 0.2, 2.0]
report = tn.gradcheck(huber, errors)
assert report.faults[0].cause == "upstream"
print(report)

# %% [markdown]
# `gradcheck` compares the rule with a *central difference*, whose error is $O(\epsilon^2)$:
#
# $$\frac{\partial f}{\partial x} \approx \frac{f(x + \epsilon) - f(x - \epsilon)}{2 \epsilon}$$
#
# Its upstream gradient is random: with `huber(errors).sum()` alone, `g` would be all ones and the mistake
# unseen.


# %%
@huber.rule("error")
def _(g, out, error, *, delta):
    return g * tn.clip(error, -delta, delta)


assert tn.gradcheck(huber, errors)

error = Value(errors, requires_grad=True, name="error")
loss = huber(error, delta=1.5).sum().named("loss")
loss.backward()
tn.draw(loss, "own_op.png")

# %% [markdown]
# ## Why a rule is written in `Value` ops
#
# The forward gets arrays, but the rule gets `Value`s, and must not look inside them with `.numpy()` or `if`.
# In return the backward pass is a graph like any other. It can be differentiated again, and printed as a
# NumPy program.

# %%
assert tn.gradcheck(huber, errors, order=2)
assert tn.grad(tn.grad(huber))(0.5).item() == 1  # the parabola's curvature
print(tn.to_source(lambda error: huber(error).sum(), np.array(errors)))

# %% [markdown]
# ## Two inputs that broadcast
#
# With `broadcasts=True`, a rule may return a gradient of the output's shape, and the engine does lesson 2's
# sum. These rules also reuse the output: for $r = \sqrt{a^2 + b^2}$, $\partial r / \partial a = a / r$.


# %%
@tn.op(broadcasts=True)
def hypot(a, b):
    return np.hypot(a, b)


hypot.rule("a")(lambda g, out, a, b: g * a / out)
hypot.rule("b")(lambda g, out, a, b: g * b / out)
assert tn.gradcheck(hypot, [[3.0], [5.0]], [4.0, 12.0, 1.0], order=2)

# %% [markdown]
# At the origin that rule is 0 / 0. `detect_nans` stops at the op where a NaN is born.

# %%
try:
    with tn.detect_nans():
        tn.grad(hypot)(0.0, 0.0)
except FloatingPointError as complaint:
    print(complaint)

# %% [markdown]
# ## Your turn
#
# The product rule and lesson 1's table give both derivatives.

# %% tinygrad-nu exercise start own-op
