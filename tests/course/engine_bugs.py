"""Bugs to plant in the reference engine. A row has a bug's name, a piece of the engine, and its stand-in."""

from pathlib import Path

REFERENCE = Path(__file__).with_name("reference_engine.py").read_text("utf-8")
SORT = REFERENCE[REFERENCE.index("    order, seen, stack =") : REFERENCE.index("\n\ndef backward(loss)")]
LOOP = REFERENCE[
    REFERENCE.index("    for node in reversed(order):") : REFERENCE.index("\n\n# %% engine-tensors")
]
ZERO = "        node.grad = np.zeros_like(node.data)\n"
SWEEP = REFERENCE[REFERENCE.index("    output, known = f(") : REFERENCE.index("\n\n# %% engine-transformer")]
SOFTMAX = "    return e / reduce_sum(e, -1, keepdims=True)\n"
MASKED = "softmax(scores + np.where(np.tri(length), 0, -1e9))"

EARLY = "A node is visited before its gradient is complete"
TWICE = "A node is visited more than once"
SHARED = "A shared array changed in place"
CONSTANT = "A path is treated as a constant"
NOT_UNDONE = "Broadcasting not undone"

RECURSIVE_SORT = """
    order, seen = [], set()
    def visit(node):
        if node not in seen:
            seen.add(node)
            for x in node.inputs:
                visit(x)
            order.append(node)
    visit(output)
    return order
"""
BREADTH_FIRST_SORT = """
    order, seen = [output], {output}
    for node in order:
        for x in node.inputs:
            if x not in seen:
                seen.add(x)
                order.append(x)
    return order[::-1]
"""
MARKED_WHEN_PUSHED = """
    order, seen, stack = [], {output}, [(output, False)]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
            continue
        stack.append((node, True))
        for x in node.inputs:
            if x not in seen:
                seen.add(x)
                stack.append((x, False))
    return order
"""
WORKLIST = """
    todo, seen = [loss], set()
    for node in todo:
        if {}:
            seen.add(node)
            for x, part in contributions(node, node.grad):
                x.grad = x.grad + part
                todo.append(x)
"""
EVERY_PATH = """
    todo = [(loss, loss.grad)]
    for node, g in todo:
        for x, part in contributions(node, g):
            x.grad = x.grad + part
            todo.append((x, part))
"""
IN_PLACE = """
    for node in order[:-1]:
        node.grad = None
    for node in reversed(order):
        for x, part in contributions(node, node.grad):
            if x.grad is None:
                x.grad = part
            else:
                x.grad += part
"""
DIFFERENCES = """
    at = lambda h: f(*(Tensor(x + h * t) for x, t in zip(primals, tangents))).data
    return at(0), (at(1e-6) - at(-1e-6)) / 2e-6
"""
ROW_BY_ROW = """
    y = f(*leaves)
    dy = np.zeros_like(y.data)
    for at, row in zip(np.ndindex(dy.shape), np.eye(dy.size)):
        backward(reduce_sum(y * row.reshape(dy.shape)))
        dy[at] = sum(np.sum(x.grad * t) for x, t in zip(leaves, tangents))
    return y.data, dy
"""
DIAGONAL = """
    VJP["softmax"] = lambda g, p, x: [g * p * (1 - p)]
    return Tensor(e.data / e.data.sum(-1, keepdims=True), "softmax", (x,))
"""

BUGS = {
    "engine-scalars": [
        ("No gradient arrives", "g=1.0", "g=0.0"),
        ("The gradient stops short", "        backward(x, part)", "        x.grad = part"),
        ("Swapped factors", "[g * b, g * a]", "[g * a, g * b]"),
        ("The upstream gradient is ignored", "[g * b, g * a]", "[b, a]"),
        ("The upstream gradient is ignored", "[g * out]", "[out]"),
        ("Wrong exponent", "g * n * x ** (n - 1)", "g * n * x**n"),
        ("A missing factor", "g * n * x ** (n - 1)", "g * x ** (n - 1)"),
        ("The slope is taken at the output", "[g / x]", "[g / out]"),
        ("The slope is taken at the output", "[g * out]", "[g * np.exp(out)]"),
        ("A leaking ReLU", "[g * (x > 0)]", "[g]"),
        ("The value in place of the slope", "[g * (x > 0)]", "[g * out]"),
        ("The graph is cut", 'np.log(x.data), "log", (x,))', "np.log(x.data))"),
        ("Not a Tensor", 'Tensor(np.exp(x.data), "exp", (x,))', "np.exp(x.data)"),
        ("Wrong value", "np.log(x.data)", "np.log2(x.data)"),
        ("Wrong gradient", "[g / x]", "[g / x**2]"),
    ],
    "engine-backprop": [
        ("`=` for `+=`", "x.grad = x.grad + part", "x.grad = part"),
        (EARLY, SORT, BREADTH_FIRST_SORT),
        (EARLY, SORT, MARKED_WHEN_PUSHED),
        (EARLY, LOOP, WORKLIST.format("node not in seen")),
        (TWICE, LOOP, WORKLIST.format("True")),
        (TWICE, LOOP, EVERY_PATH),
        (TWICE, "elif node not in seen:", "else:"),
        ("The gradient stops short", "in reversed(order)", "in order"),
        ("Stale gradients", ZERO, "        node.grad = 0.0 if node.grad is None else node.grad\n"),
        (
            "Stale gradients",
            ZERO,
            "        node.grad = node.grad if node.inputs and node.grad is not None else 0.0\n",
        ),
        ("Recursion on a deep graph", SORT, RECURSIVE_SORT),
        (
            "State is kept between calls",
            "(output):\n    order, seen, stack = [], set(),",
            "(output, seen=set()):\n    order, stack = [],",
        ),
        (
            "One input counted once",
            "in contributions(node, node.grad):",
            "in dict(contributions(node, node.grad)).items():",
        ),
        (SHARED, LOOP, IN_PLACE),
    ],
    "engine-tensors": [
        (NOT_UNDONE, "[unbroadcast(g, a.shape), unbroadcast(g, b.shape)]", "[g, g]"),
        (NOT_UNDONE, "unbroadcast(g * a, b.shape)]", "g * a]"),
        (NOT_UNDONE, "if size == 1), keepdims=True)", "if False), keepdims=True)"),
        (NOT_UNDONE, "if size == 1), keepdims=True)", "if size == 1))"),
        (
            NOT_UNDONE,
            "g = g.sum(tuple(range(g.ndim - len(shape))))",
            "g = g.sum(0) if g.ndim > len(shape) else g",
        ),
        ("A mean in place of a sum", "g = g.sum(tuple(", "g = g.mean(tuple("),
        ("The summed axis is not put back", "else np.expand_dims(g, axis)", "else g"),
        ("The shape is not restored", "[g.reshape(x.shape)]", "[g]"),
        ("The permutation is not inverted", "np.argsort(axes)", "axes"),
        ("The permutation is not inverted", "g.transpose(np.argsort(axes))", "g.T"),
    ],
    "engine-matmul": [
        ("A missing transpose", "g @ b.mT", "g @ b"),
        ("The factors are in the wrong order", "a.mT @ g", "g @ a.mT"),
        ("A misplaced transpose", "a.mT @ g", "g.mT @ a"),
        ("An entrywise product", "g @ b.mT", "g * b"),
        ("`.T` on a batch", "b.mT", "b.T"),
        (NOT_UNDONE, "unbroadcast(a.mT @ g, b.shape)", "a.mT @ g"),
    ],
    "engine-cnn": [
        ("Repeated indices overwrite", "np.add.at(dx, index, g)", "dx[index] += g"),
        ("The losers get a gradient", "g[..., None] * winners(x)", "g[..., None] * np.ones_like(x)"),
        ("A tie counts twice", "g[..., None] * winners(x)", "g[..., None] * (x == out[..., None])"),
        ("A flipped kernel", "np.arange(size)[:, None]", "np.arange(size)[::-1, None]"),
        ("Channels and taps are mixed up", "(2, 3, 0, 1)", "(2, 0, 3, 1)"),
        ("The graph is cut", "reshape(w, (filters, -1))", "Tensor(w.data.reshape(filters, -1))"),
        (
            "The windows are not neighbours",
            "reshape(x, (*x.data.shape[:-1], -1, size))",
            "transpose(reshape(x, (*x.data.shape[:-1], size, -1)), (0, 1, 3, 2))",
        ),
    ],
    "engine-attention": [
        ("Overflow in exp", "exp(shifted(x))", "exp(x)"),
        ("Overflow in exp", "x.data.max(-1, keepdims=True)", "x.data.max()"),
        ("The rows do not sum to 1", "reduce_sum(e, -1, keepdims=True)", "reduce_sum(e, -1)"),
        ("The rows do not sum to 1", "reduce_sum(e, -1, keepdims=True)", "reduce_sum(e)"),
        ("Only the Jacobian's diagonal", SOFTMAX, DIAGONAL),
        (CONSTANT, "reduce_sum(e, -1, keepdims=True)", "e.data.sum(-1, keepdims=True)"),
        (CONSTANT, "x - mean(x)", "x - x.data.mean(-1, keepdims=True)"),
        (CONSTANT, "mean(centred**2)", "x.data.var(-1, keepdims=True)"),
        (
            "The sample variance",
            "mean(centred**2)",
            "reduce_sum(centred**2, -1, True) / (x.data.shape[-1] - 1)",
        ),
        ("A misplaced epsilon", "(mean(centred**2) + 1e-5) ** 0.5", "(mean(centred**2) ** 0.5 + 1e-5)"),
        ("Wrong scale", " / np.sqrt(width)", ""),
        ("The future leaks", MASKED, "softmax(scores)"),
        ("The mask is inverted", MASKED, "softmax(scores + np.tri(length) * -1e9)"),
        ("The mask is inverted", MASKED, "softmax(scores + np.tri(length) * -1e30)"),
        ("The future leaks", MASKED, "softmax(scores * np.tri(length))"),
        ("The future leaks", MASKED, "(softmax(scores) * np.tri(length))"),
        ("Wrong divisor", "/ targets.size", "/ len(targets)"),
        ("Wrong sign", "-reduce_sum(log_p", "reduce_sum(log_p"),
        ("The logarithm of 0 or of inf", "z - log(reduce_sum(exp(z), -1, keepdims=True))", "log(softmax(z))"),
    ],
    "engine-forward-mode": [
        ("`=` for `+=`", "t[0] + t[1]", "t[0] + 0 * t[1]"),
        ("Half of the product rule", "t[0] * b + a * t[1]", "t[0] * b"),
        ("Half of the product rule", "t[0] @ b + a @ t[1]", "a @ t[1]"),
        ("A constant has a tangent", "known[node] = np.zeros_like", "known[node] = np.ones_like"),
        ("The tangent is not broadcast", "known[node] = np.zeros_like(node.data)", "known[node] = 0.0"),
        ("The tangents are ignored", "zip(leaves, tangents)", "zip(leaves, map(np.ones_like, primals))"),
        ("No tangent arrives", "elif node not in known:", "else:"),
        ("The transposed Jacobian", "t[0].transpose(axes)", "t[0].transpose(np.argsort(axes))"),
        ("The largest tangent", "(t[0] * winners(x)).sum(-1)", "t[0].max(-1)"),
        ("Not a pair of arrays", "return output.data,", "return output,"),
        ("Not forward mode", SWEEP, DIFFERENCES),
        ("Not forward mode", SWEEP, ROW_BY_ROW),
    ],
    "engine-transformer": [
        ("No positions", ' + params["positions"]', ""),
        ("A lost residual", "x = x + attention", "x = attention"),
        ("A lost residual", "x = x + relu", "x = relu"),
        ("A normalised residual", "x = x + attention", "x = n + attention"),
        ("No last layernorm", 'layernorm(x) @ params["head"]', 'x @ params["head"]'),
        ("Gradient ascent", "p.data - lr", "p.data + lr"),
        ("The update is lost", "p.data = p.data - lr * p.grad", "p -= lr * p.grad"),
        (
            "The update is in the graph",
            "p in params.values():\n        p.data = p.data -",
            "name, p in params.items():\n        params[name] = p -",
        ),
        ("Wrong step", "lr * p.grad", "p.grad"),
        ("Not a float", "float(loss.data)", "loss"),
    ],
}
