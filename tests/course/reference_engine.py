"""A solution of the engine track, with tables of rules. Each part fills in one cell of the notebook."""

# %% engine-scalars
import numpy as np

VJP = {}


class Tensor:
    __array_ufunc__ = None

    def __init__(self, data, op=None, inputs=(), **options):
        self.data = np.asarray(data, dtype=float)
        self.op, self.inputs, self.options = op, inputs, options
        self.grad = None

    def __add__(self, other):
        return add(self, as_tensor(other))

    def __mul__(self, other):
        return multiply(self, as_tensor(other))

    def __pow__(self, n):
        return power(self, n)

    def __matmul__(self, other):
        return matmul(self, as_tensor(other))

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1.0

    def __rsub__(self, other):
        return -self + other

    def __rtruediv__(self, other):
        return self**-1.0 * other

    __radd__, __rmul__ = __add__, __mul__


def as_tensor(x):
    return x if isinstance(x, Tensor) else Tensor(x)


def contributions(node, g):
    if not node.inputs:
        return []
    parts = VJP[node.op](g, node.data, *[x.data for x in node.inputs], **node.options)
    assert isinstance(parts, list | tuple), f"the rule of {node.op} must return a list, even for one input"
    return list(zip(node.inputs, parts, strict=True))


def add(a, b):
    return Tensor(a.data + b.data, "add", (a, b))


def multiply(a, b):
    return Tensor(a.data * b.data, "multiply", (a, b))


def power(x, n):
    return Tensor(x.data**n, "power", (x,), n=n)


def exp(x):
    return Tensor(np.exp(x.data), "exp", (x,))


def log(x):
    return Tensor(np.log(x.data), "log", (x,))


def relu(x):
    return Tensor(np.maximum(x.data, 0), "relu", (x,))


VJP["add"] = lambda g, out, a, b: [g, g]
VJP["multiply"] = lambda g, out, a, b: [g * b, g * a]
VJP["power"] = lambda g, out, x, n: [g * n * x ** (n - 1)]
VJP["exp"] = lambda g, out, x: [g * out]
VJP["log"] = lambda g, out, x: [g / x]
VJP["relu"] = lambda g, out, x: [g * (x > 0)]


def backward(node, g=1.0):
    node.grad = g
    for x, part in contributions(node, g):
        backward(x, part)


# %% engine-backprop
def topological_order(output):
    order, seen, stack = [], set(), [(output, False)]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((x, False) for x in node.inputs)]
    return order


def backward(loss):  # noqa: F811
    order = topological_order(loss)
    for node in order:
        node.grad = np.zeros_like(node.data)
    loss.grad = np.ones_like(loss.data)
    for node in reversed(order):
        for x, part in contributions(node, node.grad):
            x.grad = x.grad + part


# %% engine-tensors
def unbroadcast(g, shape):
    g = g.sum(tuple(range(g.ndim - len(shape))))
    return g.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def reduce_sum(x, axis=None, keepdims=False):
    return Tensor(x.data.sum(axis, keepdims=keepdims), "reduce_sum", (x,), axis=axis, keepdims=keepdims)


def reshape(x, shape):
    return Tensor(x.data.reshape(shape), "reshape", (x,))


def transpose(x, axes):
    return Tensor(x.data.transpose(axes), "transpose", (x,), axes=axes)


def with_axis(g, axis, keepdims):
    return g if keepdims or axis is None else np.expand_dims(g, axis)


VJP["add"] = lambda g, out, a, b: [unbroadcast(g, a.shape), unbroadcast(g, b.shape)]
VJP["multiply"] = lambda g, out, a, b: [unbroadcast(g * b, a.shape), unbroadcast(g * a, b.shape)]
VJP["reduce_sum"] = lambda g, out, x, axis, keepdims: [np.broadcast_to(with_axis(g, axis, keepdims), x.shape)]
VJP["reshape"] = lambda g, out, x: [g.reshape(x.shape)]
VJP["transpose"] = lambda g, out, x, axes: [g.transpose(np.argsort(axes))]


# %% engine-matmul
def matmul(a, b):
    return Tensor(a.data @ b.data, "matmul", (a, b))


VJP["matmul"] = lambda g, out, a, b: [unbroadcast(g @ b.mT, a.shape), unbroadcast(a.mT @ g, b.shape)]


# %% engine-cnn
def gather(x, index):
    return Tensor(x.data[index], "gather", (x,), index=index)


def gather_vjp(g, out, x, index):
    dx = np.zeros_like(x)
    np.add.at(dx, index, g)
    return [dx]


def reduce_max(x):
    return Tensor(x.data.max(-1), "reduce_max", (x,))


def winners(x):
    return np.arange(x.shape[-1]) == x.argmax(-1)[..., None]


VJP["gather"] = gather_vjp
VJP["reduce_max"] = lambda g, out, x: [g[..., None] * winners(x)]


def conv1d(x, w):
    (batch, channels, length), (filters, _, size) = x.data.shape, w.data.shape
    index = np.arange(size)[:, None] + np.arange(length - size + 1)
    windows = gather(transpose(x, (2, 0, 1)), index)  # (size, places, batch, channels)
    columns = reshape(transpose(windows, (2, 3, 0, 1)), (batch, channels * size, -1))
    return reshape(w, (filters, -1)) @ columns


def max_pool1d(x, size):
    return reduce_max(reshape(x, (*x.data.shape[:-1], -1, size)))


# %% engine-attention
def shifted(x):
    return x - x.data.max(-1, keepdims=True)


def softmax(x):
    e = exp(shifted(x))
    return e / reduce_sum(e, -1, keepdims=True)


def mean(x):
    return reduce_sum(x, -1, keepdims=True) / x.data.shape[-1]


def layernorm(x):
    centred = x - mean(x)
    return centred / (mean(centred**2) + 1e-5) ** 0.5


def attention(q, k, v):
    _, length, width = q.data.shape
    scores = q @ transpose(k, (0, 2, 1)) / np.sqrt(width)
    return softmax(scores + np.where(np.tri(length), 0, -1e9)) @ v


def cross_entropy(logits, targets):
    z = shifted(logits)
    log_p = z - log(reduce_sum(exp(z), -1, keepdims=True))
    return -reduce_sum(log_p * np.eye(z.data.shape[-1])[targets]) / targets.size


# %% engine-forward-mode
JVP = {
    "add": lambda t, out, a, b: t[0] + t[1],
    "multiply": lambda t, out, a, b: t[0] * b + a * t[1],
    "power": lambda t, out, x, n: t[0] * n * x ** (n - 1),
    "exp": lambda t, out, x: t[0] * out,
    "log": lambda t, out, x: t[0] / x,
    "relu": lambda t, out, x: t[0] * (x > 0),
    "reduce_sum": lambda t, out, x, axis, keepdims: t[0].sum(axis, keepdims=keepdims),
    "reshape": lambda t, out, x: t[0].reshape(out.shape),
    "transpose": lambda t, out, x, axes: t[0].transpose(axes),
    "matmul": lambda t, out, a, b: t[0] @ b + a @ t[1],
    "gather": lambda t, out, x, index: t[0][index],
    "reduce_max": lambda t, out, x: (t[0] * winners(x)).sum(-1),
}


def jvp(f, primals, tangents):
    leaves = [Tensor(x) for x in primals]
    output, known = f(*leaves), dict(zip(leaves, tangents))
    for node in topological_order(output):
        if node.inputs:
            t, arrays = [known[x] for x in node.inputs], [x.data for x in node.inputs]
            known[node] = JVP[node.op](t, node.data, *arrays, **node.options)
        elif node not in known:
            known[node] = np.zeros_like(node.data)
    return output.data, known[output]


# %% engine-transformer
def transformer(params, tokens):
    x = gather(params["tokens"], tokens) + params["positions"]
    n = layernorm(x)
    x = x + attention(n @ params["query"], n @ params["key"], n @ params["value"])
    x = x + relu(layernorm(x) @ params["up"]) @ params["down"]
    return layernorm(x) @ params["head"]


def train_step(params, tokens, targets, lr):
    loss = cross_entropy(transformer(params, tokens), targets)
    backward(loss)
    for p in params.values():
        p.data = p.data - lr * p.grad
    return float(loss.data)
