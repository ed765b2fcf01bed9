"""Values and gradients against PyTorch, for the ops that NumPy lacks and wherever a convention is needed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn

pytestmark = pytest.mark.peers

# Ours, and PyTorch's given `torch` and `torch.nn.functional`. Each takes x of shape (N, C, H, W).
PAIRS = {
    "relu": (tn.relu, lambda t, f, x: f.relu(x)),
    "leaky_relu": (tn.leaky_relu, lambda t, f, x: f.leaky_relu(x)),
    "sigmoid": (tn.sigmoid, lambda t, f, x: f.sigmoid(x)),
    "softplus": (tn.softplus, lambda t, f, x: f.softplus(x)),
    "gelu": (tn.gelu, lambda t, f, x: f.gelu(x)),
    "gelu-tanh": (lambda x: tn.gelu(x, "tanh"), lambda t, f, x: f.gelu(x, approximate="tanh")),
    "softmax": (lambda x: tn.softmax(x, 1), lambda t, f, x: x.softmax(1)),
    "log_softmax": (tn.log_softmax, lambda t, f, x: x.log_softmax(-1)),
    "logsumexp": (lambda x: tn.logsumexp(x, (0, 2)), lambda t, f, x: x.logsumexp((0, 2))),
    "masked_softmax": (
        lambda x: tn.masked_softmax(x, np.tri(*x.shape[2:], dtype=bool)),
        lambda t, f, x: (x + t.full(x.shape[2:], -t.inf).triu(1)).softmax(-1),
    ),
    "layernorm": (
        lambda x: tn.layernorm(x, x[0, 0, 0], x[0, 0, 1], eps=0.1),
        lambda t, f, x: f.layer_norm(x, x.shape[-1:], x[0, 0, 0], x[0, 0, 1], 0.1),
    ),
    "im2col": (
        lambda x: tn.im2col(x, (2, 3), (2, 1), 1, (2, 1)),
        lambda t, f, x: f.unfold(x, (2, 3), (2, 1), 1, (2, 1)),
    ),
    "col2im": (
        lambda x: tn.col2im(tn.im2col(x, 2) ** 2, x.shape, 2),
        lambda t, f, x: f.fold(f.unfold(x, 2) ** 2, x.shape[2:], 2),
    ),
    "gather": (lambda x: tn.gather(x, [1, 0, 1], 2), lambda t, f, x: x.index_select(2, t.tensor([1, 0, 1]))),
    "at-add": (
        lambda x: x.at[[0, 0]].add(x[:2] ** 2),
        lambda t, f, x: x.index_put((t.tensor([0, 0]),), x[:2] ** 2, accumulate=True),
    ),
    "at-set": (
        lambda x: x.at[[1, 0]].set(x[:2] ** 2),
        lambda t, f, x: x.index_put((t.tensor([1, 0]),), x[:2] ** 2),
    ),
    "max": (lambda x: x.max((1, 3)), lambda t, f, x: x.amax((1, 3))),
    "maximum": (lambda x: tn.maximum(x, x[0]), lambda t, f, x: t.maximum(x, x[0])),
    "abs": (abs, lambda t, f, x: x.abs()),
    "clip": (lambda x: x.clip(-1, 1), lambda t, f, x: x.clamp(-1, 1)),
    "prod": (lambda x: x.prod(2), lambda t, f, x: x.prod(2)),
    "remainder": (lambda x: x % (x[0] + 0.3), lambda t, f, x: x % (x[0] + 0.3)),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("whole_numbers", [False, True], ids=["generic", "ties-and-kinks"])
def test_to_second_order(name, whole_numbers, rng):
    torch = pytest.importorskip("torch")
    ours, theirs = PAIRS[name]
    for shape in rng.integers(2, 6, (10, 4)):
        data = rng.standard_normal(shape).round(0 if whole_numbers else 12)
        x, tensor = tn.Value(data, requires_grad=True), torch.tensor(data, requires_grad=True)
        y, expected = ours(x), theirs(torch, torch.nn.functional, tensor)
        for order in range(3):
            assert_allclose(y.numpy(), expected.detach().numpy(), atol=1e-9, err_msg=f"order {order}")
            weights = rng.standard_normal(y.shape)  # the square keeps every order from vanishing
            (y,) = tn.gradients(((y + weights) ** 2).sum(), [x])
            loss = ((expected + torch.tensor(weights)) ** 2).sum()
            (expected,) = torch.autograd.grad(loss, [tensor], create_graph=True)
