"""Another solution of the engine track, as unlike the reference as its interface allows.

Nodes hold closures that write into `.grad`, the sort counts users, the fused ops have rules of their own, and
tangents travel with the values.
"""

from collections import Counter

import numpy as np


class Tensor:
    def __init__(self, data):
        self.data, self.parents, self.dot = np.array(data, float), [], None
        self.grad = np.zeros_like(self.data)

    def __add__(self, b):
        b = lift(b)
        return node(self.data + b.data, (self, same, same), (b, same, same))

    def __mul__(self, b):
        b = lift(b)
        return node(self.data * b.data, scaled(self, b.data), scaled(b, self.data))

    def __truediv__(self, b):
        b = lift(b)
        return node(self.data / b.data, scaled(self, 1 / b.data), scaled(b, -self.data / b.data**2))

    def __matmul__(self, other):
        a, b = self.data, other.data
        left, right = (
            (self, lambda g: g @ b.mT, lambda t: t @ b),
            (other, lambda g: a.mT @ g, lambda t: a @ t),
        )
        return node(a @ b, left, right)

    def __pow__(self, n):
        return node(self.data**n, scaled(self, n * self.data ** (n - 1)))

    def __neg__(self):
        return node(-self.data, scaled(self, -1))

    def __sub__(self, b):
        return self + -b

    def __rsub__(self, b):
        return lift(b) - self

    def __rtruediv__(self, b):
        return lift(b) / self

    __radd__, __rmul__ = __add__, __mul__


def lift(x):
    return x if isinstance(x, Tensor) else Tensor(x)


def same(x):
    return x


def scaled(x, slope):
    return x, lambda g: g * slope, lambda t: t * slope


def node(data, *edges):
    out = Tensor(data)
    out.parents = [(x, vjp) for x, vjp, _ in edges]
    if terms := [push(x.dot) for x, _, push in edges if x.dot is not None]:
        out.dot = sum(terms, np.zeros_like(out.data))
    return out


def exp(x):
    return node(np.exp(x.data), scaled(x, np.exp(x.data)))


def log(x):
    return node(np.log(x.data), scaled(x, 1 / x.data))


def relu(x):
    return node(x.data.clip(0), scaled(x, x.data > 0))


def topological_order(output):
    users, found = Counter(), [output]
    for out in found:
        for x, _ in out.parents:
            found += [] if users[x] else [x]
            users[x] += 1
    ready = [output]
    for out in ready:
        for x, _ in out.parents:
            users[x] -= 1
            ready += [] if users[x] else [x]
    return ready[::-1]


def backward(loss):
    order = topological_order(loss)
    for out in order:
        out.grad = np.full_like(out.data, out is loss)
    for out in order[::-1]:
        for x, vjp in out.parents:
            part = np.asarray(vjp(out.grad))
            while part.ndim > x.data.ndim:
                part = part.sum(0)
            for axis, size in enumerate(x.data.shape):
                part = part.sum(axis, keepdims=True) if size == 1 else part
            x.grad += part


def reduce_sum(x, axis=None, keepdims=False):
    kept = x.data.sum(axis, keepdims=True).shape

    def total(t):
        return t.sum(axis, keepdims=keepdims)

    return node(total(x.data), (x, lambda g: g.reshape(kept) * np.ones_like(x.data), total))


def picked(x, pick):
    """Any op that only moves and copies entries."""
    source = pick(np.arange(x.data.size).reshape(x.data.shape)).ravel()
    return node(
        pick(x.data), (x, lambda g: np.bincount(source, g.ravel(), x.data.size).reshape(x.data.shape), pick)
    )


def reshape(x, shape):
    return picked(x, lambda a: a.reshape(shape))


def transpose(x, axes):
    return picked(x, lambda a: a.transpose(axes))


def gather(x, index):
    return picked(x, lambda a: a[index])


def reduce_max(x):
    wins = x.data == x.data.max(-1, keepdims=True)
    return reduce_sum(x * (wins / wins.sum(-1, keepdims=True)), -1)


def conv1d(x, w):
    size = w.data.shape[-1]
    places = x.data.shape[-1] - size + 1
    return sum(
        picked(w, lambda a, k=k: a[..., k]) @ picked(x, lambda a, k=k: a[..., k : k + places])
        for k in range(size)
    )


def max_pool1d(x, size):
    return reduce_max(picked(x, lambda a: a[..., np.arange(a.shape[-1]).reshape(-1, size)]))


def softmax(x):
    p = np.exp(x.data - np.logaddexp.reduce(x.data, -1, keepdims=True))

    def symmetric(g):
        return p * (g - (g * p).sum(-1, keepdims=True))

    return node(p, (x, symmetric, symmetric))


def layernorm(x):
    sigma = np.sqrt(x.data.var(-1, keepdims=True) + 1e-5)
    n = (x.data - x.data.mean(-1, keepdims=True)) / sigma

    def symmetric(g):
        return (g - g.mean(-1, keepdims=True) - n * (g * n).mean(-1, keepdims=True)) / sigma

    return node(n, (x, symmetric, symmetric))


def attention(q, k, v):
    mask = np.triu(np.full(q.data.shape[1], -np.inf), 1)
    return softmax(q @ picked(k, lambda a: a.mT) * q.data.shape[-1] ** -0.5 + mask) @ v


def cross_entropy(logits, targets):
    log_p = logits.data - np.logaddexp.reduce(logits.data, -1, keepdims=True)
    chosen = np.arange(log_p.shape[-1]) == targets[..., None]
    slope = (np.exp(log_p) - chosen) / targets.size
    return node(-log_p[chosen].mean(), (logits, lambda g: g * slope, lambda t: np.sum(t * slope)))


def jvp(f, primals, tangents):
    leaves = [Tensor(x) for x in primals]
    for leaf, tangent in zip(leaves, tangents):
        leaf.dot = tangent
    out = f(*leaves)
    return [out.data, out.dot]


def transformer(params, tokens):
    x = params["positions"] + Tensor(np.eye(len(params["tokens"].data))[tokens]) @ params["tokens"]
    x += attention(*(layernorm(x) @ params[name] for name in ("query", "key", "value")))
    x += relu(layernorm(x) @ params["up"]) @ params["down"]
    return layernorm(x) @ params["head"]


def train_step(params, tokens, targets, lr):
    backward(loss := cross_entropy(transformer(params, tokens), targets))
    params.update({name: Tensor(p.data - lr * p.grad) for name, p in params.items()})
    return loss.data.item()
