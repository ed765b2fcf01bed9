"""Model-written, model-labelled answers to the exercises, made without sight of the grader."""

WRONG = [
    (
        "broadcasting",
        ("bias", "add"),
        "sums the bias gradient over the batch only",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=0)
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("bias", "add"),
        "averages where it should sum",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.mean(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("bias", "add"),
        "leaves the summed axes in with keepdims",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1), keepdims=True)
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "loses the axis of size one",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2))
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "forgets to multiply by x",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "sums over the batch but not the length",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=0)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("x", "mul"),
        "multiplies by x instead of scale",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * x
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("x", "mul"),
        "multiplies by the gradient of scale instead of scale",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.sum(d_y, axis=(0, 1))
    d_scaled = d_y
    d_scale = np.sum(d_scaled * x, axis=(0, 2)).reshape(-1, 1)
    d_x = d_scaled * d_scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "paths"),
        "forgets the direct path from z to y",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_h * (1 - h**2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "paths"),
        "forgets the path through tanh",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "uses the input of tanh in place of its output",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h + d_h * (1 - z**2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "applies tanh twice",
        """
import numpy as np


def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h + d_h * (1 - np.tanh(h) ** 2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "uses the derivative of the sigmoid",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h + d_h * h * (1 - h)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "feeds d_y instead of d_h into tanh",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h + d_y * (1 - h**2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("h", "mul"),
        "gives the local derivative without the upstream gradient",
        """
def backward(d_y, x, w, z, h):
    d_h = z
    d_z = d_y * h + d_h * (1 - h**2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("w", "mul"),
        "exchanges the two factors of the product",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h + d_h * (1 - h**2)
    d_w = d_z * w
    d_x = d_z * x
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "paths"),
        "multiplies the two paths instead of adding them",
        """
def backward(d_y, x, w, z, h):
    d_h = d_y * z
    d_z = d_y * h * d_h * (1 - h**2)
    d_w = d_z * x
    d_x = d_z * w
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "overwrites the row of a repeated token",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.sum(axis=0)
    d_tokens = d_y
    d_table = np.zeros_like(table)
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[ids[b, t]] = d_tokens[b, t]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "indexes the table by position instead of by id",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.sum(axis=0)
    d_tokens = d_y
    d_table = np.zeros_like(table)
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[t] += d_tokens[b, t]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "starts from a copy of the table instead of zeros",
        """
def backward(d_y, table, positions, ids):
    d_positions = d_y.sum(axis=0)
    d_tokens = d_y
    d_table = table.copy()
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[ids[b, t]] += d_tokens[b, t]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "counts the tokens instead of adding their gradients",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.sum(axis=0)
    d_tokens = d_y
    d_table = np.zeros_like(table)
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[ids[b, t]] += 1
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("positions", "add"),
        "averages over the batch",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.mean(axis=0)
    d_tokens = d_y
    d_table = np.zeros_like(table)
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[ids[b, t]] += d_tokens[b, t]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("positions", "add"),
        "sums over time instead of the batch",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.sum(axis=1)
    d_tokens = d_y
    d_table = np.zeros_like(table)
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            d_table[ids[b, t]] += d_tokens[b, t]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "fancy-index += drops repeated tokens",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = np.sum(d_y, 0)
    d_tokens = d_y.copy()
    d_table = np.zeros(table.shape)
    d_table[ids] += d_tokens
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "flattens the ids but not the gradients",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = np.sum(d_y, 0)
    d_tokens = d_y.copy()
    d_table = np.zeros(table.shape)
    np.add.at(d_table, ids.flatten(), d_tokens)
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "treats the mean and variance as constants",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = d_normal / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "forgets the path through the variance",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "forgets the path through the mean",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "divides by the variance instead of its root",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = var + 1e-5
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "divides by the batch size, as in batch norm",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[0]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "uses the unbiased variance",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, ddof=1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "forgets keepdims in a row sum",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("weight", "mul"),
        "uses x instead of the normalised x",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * x).sum(axis=(0, 1))
    d_normal = d_y * weight
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("normal", "mul"),
        "forgets the weight",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    d_bias = d_y.sum(axis=(0, 1))
    d_weight = (d_y * normal).sum(axis=(0, 1))
    d_normal = d_y
    var = np.var(x, axis=-1, keepdims=True)
    std = np.sqrt(var + 1e-5)
    s1 = d_normal.sum(axis=-1, keepdims=True)
    s2 = (d_normal * normal).sum(axis=-1, keepdims=True)
    d_x = (d_normal - s1 / D - normal * s2 / D) / std
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "leaves the residual out",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = layernorm_backward(d_normal, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "adds x instead of its gradient",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = x + layernorm_backward(d_normal, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "adds the local derivative 1 instead of d_y",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = 1 + layernorm_backward(d_normal, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "sends the residual through the layernorm",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = layernorm_backward(d_normal + d_y, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "keeps only the residual",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("up", "relu"),
        "masks with >= 0, which lets everything through",
        """
def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden >= 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = d_y + layernorm_backward(d_normal, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "keeps only the diagonal of the Jacobian",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=-1, keepdims=True)
    d_scores = p * (1 - p) * d_p
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "sums down the columns",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=1, keepdims=True)
    d_scores = p * (d_p - dot)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "forgets to weight the row sum by p",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p, axis=-1, keepdims=True)
    d_scores = p * (d_p - dot)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "forgets keepdims",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=-1)
    d_scores = p * (d_p - dot)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "misplaces the bracket",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=-1, keepdims=True)
    d_scores = p * d_p - dot
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "only masks the upstream gradient",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=-1, keepdims=True)
    d_scores = d_p * mask
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("v", "matmul"),
        "does not transpose the square p",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p @ d_y
    d_p = d_y @ v.mT
    dot = np.sum(d_p * p, axis=-1, keepdims=True)
    d_scores = p * (d_p - dot)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("p", "matmul"),
        "uses .T on a batch of matrices",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = p.mT @ d_y
    d_p = d_y @ v.T
    dot = np.sum(d_p * p, axis=-1, keepdims=True)
    d_scores = p * (d_p - dot)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "does not sum over the batch",
        """
def backward(d_y, x, w, v, h):
    d_v = h.mT @ d_y
    d_h = d_y @ v.mT
    d_w = x.mT @ d_h
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "averages over the batch",
        """
def backward(d_y, x, w, v, h):
    d_v = h.mT @ d_y
    d_h = d_y @ v.mT
    d_w = (x.mT @ d_h).mean(axis=0)
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "returns the transpose",
        """
def backward(d_y, x, w, v, h):
    d_v = h.mT @ d_y
    d_h = d_y @ v.mT
    d_w = (d_h.mT @ x).sum(axis=0)
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("v", "matmul"),
        "sums the unshared v over the batch",
        """
def backward(d_y, x, w, v, h):
    d_v = (h.mT @ d_y).sum(axis=0)
    d_h = d_y @ v.mT
    d_w = (x.mT @ d_h).sum(axis=0)
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("v", "matmul"),
        "uses .T on a batch of matrices",
        """
def backward(d_y, x, w, v, h):
    d_v = h.T @ d_y
    d_h = d_y @ v.mT
    d_w = (x.mT @ d_h).sum(axis=0)
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("x", "matmul"),
        "forgets the transpose",
        """
def backward(d_y, x, w, v, h):
    d_v = h.mT @ d_y
    d_h = d_y @ v.mT
    d_w = (x.mT @ d_h).sum(axis=0)
    d_x = d_h @ w
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("h", "matmul"),
        "uses np.dot on two batches",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    d_v = h.mT @ d_y
    d_h = np.dot(d_y, v.mT)
    d_w = (x.mT @ d_h).sum(axis=0)
    d_x = d_h @ w.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "forgets the inner factor beta",
        """
@swish.rule("x")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * (s + x * s * (1 - s))


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * x * x * s * (1 - s)
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "forgets the product rule's second term",
        """
@swish.rule("x")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * s


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * x * x * s * (1 - s)
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "multiplies only the first term by g",
        """
@swish.rule("x")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * s + beta * x * s * (1 - s)


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * x * x * s * (1 - s)
""",
    ),
    (
        "own-op",
        ("beta", "swish"),
        "has one factor of x too few",
        """
@swish.rule("x")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * (s + beta * x * s * (1 - s))


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * x * s * (1 - s)
""",
    ),
    (
        "own-op",
        ("beta", "swish"),
        "forgets the upstream gradient",
        """
@swish.rule("x")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * (s + beta * x * s * (1 - s))


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return x * x * s * (1 - s)
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "computes the sigmoid in NumPy, so the second derivative is wrong",
        """
import numpy as np


@swish.rule("x")
def _(g, out, x, beta):
    s = tn.Value(1 / (1 + np.exp(-beta.numpy() * x.numpy())))
    return g * (s + beta * x * s * (1 - s))


@swish.rule("beta")
def _(g, out, x, beta):
    s = tn.sigmoid(beta * x)
    return g * x * x * s * (1 - s)
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "overwrites where windows overlap",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y[:, :, None, :]
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(3):
            d_x[:, :, 2 * p + k] = d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "forgets the stride",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y[:, :, None, :]
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(3):
            d_x[:, :, p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "loops over the stride instead of the kernel",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y[:, :, None, :]
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(2):
            d_x[:, :, 2 * p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "skips the last window",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y[:, :, None, :]
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2] - 1):
        for k in range(3):
            d_x[:, :, 2 * p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "spreads the gradient evenly, as average pooling does",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = np.ones_like(windows) / 3
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(3):
            d_x[:, :, 2 * p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "returns the mask without the upstream gradient",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y[:, :, None, :]
    d_windows = is_max * 1.0
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(3):
            d_x[:, :, 2 * p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "compares with y without restoring the axis",
        """
import numpy as np


def backward(d_y, x, windows, y):
    is_max = windows == y
    d_windows = is_max * d_y[:, :, None, :]
    d_x = np.zeros_like(x)
    for p in range(y.shape[2]):
        for k in range(3):
            d_x[:, :, 2 * p + k] += d_windows[:, :, k, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by the batch size only",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot) / logits.shape[0]
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "drops the division",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot)
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by the number of logits",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot) / logits.size
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "still divides by batch times vocabulary",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot) / (logits.shape[0] * logits.shape[2])
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "has the sign reversed",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (one_hot - p) / (logits.shape[0] * logits.shape[1])
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("head", "matmul"),
        "averages over the batch a second time",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot) / (logits.shape[0] * logits.shape[1])
    d_head = (h.mT @ d_logits).mean(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
]

RIGHT = [
    (
        "broadcasting",
        "einsum throughout",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias = np.einsum("ncl->l", d_y)
    d_scaled = d_y.copy()
    d_scale = np.einsum("ncl,ncl->c", d_y, x)[:, None]
    d_x = np.einsum("ncl,c->ncl", d_y, scale[:, 0])
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        "Python lists and floats",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = [float(d_y[:, :, k].sum()) for k in range(L)]
    d_scaled = d_y.tolist()
    d_scale = [[float((d_y[:, c] * x[:, c]).sum())] for c in range(C)]
    d_x = (d_y * scale).tolist()
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        "a general unbroadcast helper",
        """
def backward(d_y, x, scale, bias):
    def unbroadcast(g, shape):
        while g.ndim > len(shape):
            g = g.sum(0)
        for i, n in enumerate(shape):
            if n == 1:
                g = g.sum(i, keepdims=True)
        return g
    d_bias = unbroadcast(d_y, bias.shape)
    d_scaled = unbroadcast(d_y, x.shape)
    d_scale = unbroadcast(d_scaled * x, scale.shape)
    d_x = d_scaled * scale
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "chain-rule",
        "one over cosh squared, accumulated in place",
        """
import numpy as np


def backward(d_y, x, w, z, h):
    d_h = z * d_y
    d_z = np.zeros_like(z)
    d_z += d_h / np.cosh(z) ** 2
    d_z += h * d_y
    d_w, d_x = x * d_z, w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        "explicit diagonal Jacobians",
        """
import numpy as np


def backward(d_y, x, w, z, h):
    d_h = np.diag(z).T @ d_y
    J = np.diag(h) + np.diag(z) @ np.diag(1 - h * h)
    d_z = J.T @ d_y
    d_w = np.diag(x) @ d_z
    d_x = np.diag(w) @ d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "gather",
        "a one-hot matrix product",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = sum(d_y[b] for b in range(len(d_y)))
    d_tokens = d_y
    one_hot = np.eye(len(table))[ids.ravel()]
    d_table = np.dot(one_hot.T, d_y.reshape(-1, table.shape[1]))
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        "a loop over the vocabulary with boolean masks",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = np.add.reduce(d_y)
    d_tokens = 1.0 * d_y
    d_table = np.array([d_tokens[ids == i].sum(axis=0) for i in range(table.shape[0])])
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "layernorm",
        "an explicit Jacobian for each row",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = d_y.reshape(-1, D).sum(0)
    d_weight = np.einsum("btd,btd->d", d_y, normal)
    d_normal = d_y @ np.diag(weight)
    d_x = np.empty_like(x)
    for b, t in np.ndindex(B, T):
        n = normal[b, t]
        J = (np.eye(D) - 1 / D - np.outer(n, n) / D) / np.sqrt(x[b, t].var() + 1e-5)
        d_x[b, t] = J @ d_normal[b, t]
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        "the staged form of the batch-norm paper",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[2]
    d_bias = d_y.sum(0).sum(0)
    d_weight = (normal * d_y).sum(0).sum(0)
    d_normal = weight * d_y
    xmu = x - x.mean(2, keepdims=True)
    var = (xmu**2).mean(2, keepdims=True) + 1e-5
    dvar = np.sum(d_normal * xmu * -0.5 * var**-1.5, 2, keepdims=True)
    dmu = np.sum(-d_normal * var**-0.5, 2, keepdims=True) + dvar * np.mean(-2 * xmu, 2, keepdims=True)
    d_x = d_normal * var**-0.5 + dvar * 2 * xmu / D + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        "ReLU by assignment into a copy, and the residual added in place",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    da = d_hidden.copy()
    da[np.dot(normal, up) <= 0] = 0
    d_up = np.dot(normal.T, da)
    d_normal = np.dot(da, up.T)
    d_x = layernorm_backward(d_normal, x, normal)
    d_x += d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        "einsum, with np.sign as the ReLU mask",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.einsum("th,td->hd", hidden, d_y)
    d_hidden = np.einsum("td,hd->th", d_y, down)
    d_up = np.einsum("td,th,th->dh", normal, d_hidden, np.sign(hidden))
    d_normal = np.einsum("th,th,dh->td", d_hidden, np.sign(hidden), up)
    d_x = np.add(layernorm_backward(d_normal, x, normal), d_y)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "masked-softmax",
        "an explicit Jacobian for each row",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.einsum("bqk,bqd->bkd", p, d_y)
    d_p = np.einsum("bqd,bkd->bqk", d_y, v)
    d_scores = np.zeros_like(scores)
    for b in range(p.shape[0]):
        for i in range(p.shape[1]):
            d_scores[b, i] = (np.diag(p[b, i]) - np.outer(p[b, i], p[b, i])).dot(d_p[b, i])
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        "the row sum taken from d_y and y, as in flash attention, and a needless mask",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.swapaxes(p, 1, 2) @ d_y
    d_p = d_y @ np.swapaxes(v, 1, 2)
    delta = (d_y * (p @ v)).sum(2)[:, :, None]
    d_scores = np.where(mask, p * (d_p - delta), 0.0)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "matmul",
        "tensordot and einsum",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    d_v = np.einsum("bth,bte->bhe", h, d_y)
    d_h = np.einsum("bte,bhe->bth", d_y, v)
    d_w = np.tensordot(x, d_h, axes=([0, 1], [0, 1]))
    d_x = np.tensordot(d_h, w, axes=(2, 1))
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        "lists of per-sequence matrices",
        """
def backward(d_y, x, w, v, h):
    B = len(x)
    d_v = [h[b].T.dot(d_y[b]) for b in range(B)]
    d_h = [d_y[b].dot(v[b].T) for b in range(B)]
    d_w = sum(x[b].T.dot(d_h[b]) for b in range(B))
    d_x = [g.dot(w.T) for g in d_h]
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        "float32 temporaries",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    g, x32, w32, v32, h32 = (a.astype(np.float32) for a in (d_y, x, w, v, h))
    d_v = h32.mT @ g
    d_h = g @ v32.mT
    d_w = x32.reshape(-1, w.shape[0]).T @ d_h.reshape(-1, w.shape[1])
    d_x = d_h @ w32.T
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "own-op",
        "written with out, as in the Swish paper",
        """
@swish.rule("x")
def _(g, out, x, beta):
    return g * (beta * out + tn.sigmoid(beta * x) * (1 - beta * out))


@swish.rule("beta")
def _(g, out, x, beta):
    return g * out * (x - out)
""",
    ),
    (
        "own-op",
        "the quotient rule with exp",
        """
@swish.rule("x")
def _(g, out, x, beta):
    e = tn.exp(-beta * x)
    return g * (1 + e + beta * x * e) / (1 + e) ** 2


@swish.rule("beta")
def _(g, out, x, beta):
    e = tn.exp(-beta * x)
    return g * x**2 * e / (1 + e) ** 2
""",
    ),
    (
        "pooling",
        "put_along_axis and strided slices",
        """
import numpy as np


def backward(d_y, x, windows, y):
    d_windows = np.zeros_like(windows)
    np.put_along_axis(d_windows, windows.argmax(2)[:, :, None], d_y[:, :, None], axis=2)
    d_x = np.zeros_like(x)
    for k in range(3):
        d_x[:, :, k : k + 2 * y.shape[2] : 2] += d_windows[:, :, k]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        "finds each maximum in x by its value",
        """
import numpy as np


def backward(d_y, x, windows, y):
    d_windows = np.where(windows == np.expand_dims(y, 2), np.expand_dims(d_y, 2), 0)
    d_x = ((x[..., :, None] == y[..., None, :]) * d_y[..., None, :]).sum(-1)
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "small-loss",
        "flattened, subtracting 1 in place as in CS231n",
        """
import numpy as np


def backward(h, head, targets, logits):
    flat = logits.reshape(targets.size, -1)
    probs = np.exp(flat) / np.exp(flat).sum(axis=1, keepdims=True)
    probs[np.arange(targets.size), targets.ravel()] -= 1
    probs /= targets.size
    d_logits = probs.reshape(logits.shape)
    d_head = h.reshape(targets.size, -1).T.dot(probs)
    d_h = probs.dot(head.T).reshape(h.shape)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        "log-sum-exp and a boolean one-hot",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
    d_logits = (p - (targets[..., None] == np.arange(head.shape[1]))) / h.shape[0] / h.shape[1]
    d_head = np.einsum("btd,btv->dv", h, d_logits)
    d_h = np.einsum("btv,dv->btd", d_logits, head)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
]
