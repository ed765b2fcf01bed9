"""Model-written, model-labelled answers to the exercises, made without sight of the grader."""

WRONG = [
    (
        "broadcasting",
        ("bias", "add"),
        "passes d_y through without a sum",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y
    d_scaled = d_y.copy()
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("bias", "add"),
        "divides by the batch size",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0) / N
    d_scaled = d_y.copy()
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scaled", "add"),
        "multiplies by the bias, as if the add were a product",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y * bias
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scaled", "add"),
        "applies the scale one step early",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y * scale
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "uses the scaled x instead of x",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y.copy()
    prod = x * scale * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "keeps the batch axis as size one",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y.copy()
    prod = x * d_scaled
    d_scale = prod.sum((0, 2), keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("scale", "mul"),
        "forgets that axes renumber after the first sum",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y.copy()
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(2, keepdims=True)
    d_x = scale * d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        ("x", "mul"),
        "forgets the scale",
        """
def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = d_y.reshape(N * C, L).sum(0)
    d_scaled = d_y.copy()
    prod = x * d_scaled
    d_scale = prod.sum(0).sum(1, keepdims=True)
    d_x = d_scaled
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "paths"),
        "overwrites the first contribution",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h * h
    d_z = h * d_y
    d_z = dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "forgets the square",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "has a plus for the minus",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 + h * h
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "squares the whole bracket",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = (1.0 - h) ** 2
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "tanh"),
        "adds the local derivative without its upstream gradient",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h * h
    d_z = h * d_y
    d_z += dtanh
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("z", "mul"),
        "forgets the factor h on the direct path",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h * h
    d_z = d_y.copy()
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("h", "mul"),
        "multiplies by h itself instead of the other factor",
        """
def backward(d_y, x, w, z, h):
    d_h = h * d_y
    dtanh = 1.0 - h * h
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("w", "mul"),
        "takes a dot product, as for a neuron",
        """
import numpy as np


def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h * h
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = np.dot(x, d_z)
    d_x = w * d_z
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        ("x", "mul"),
        "uses d_y instead of d_z",
        """
def backward(d_y, x, w, z, h):
    d_h = z * d_y
    dtanh = 1.0 - h * h
    d_z = h * d_y
    d_z += dtanh * d_h
    d_w = x * d_z
    d_x = w * d_y
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "vectorises with +=, which loses repeats",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    d_table[flat_ids] += flat_grad
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "assigns instead of accumulating",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] = flat_grad[i]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "averages over a token's occurrences",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i] / np.sum(flat_ids == token)
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "multiplies by the embedding itself",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i] * table[token]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "visits only the first sequence",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids[0]
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("table", "gather"),
        "makes the buffer in the shape of the tokens",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=0)
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros_like(flat_grad)
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("positions", "add"),
        "does not sum over the batch",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = d_y
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        ("positions", "add"),
        "sums over batch and time, as for a bias",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    V, D = table.shape
    d_positions = np.sum(d_y, axis=(0, 1))
    d_tokens = d_y
    flat_ids = ids.reshape(-1)
    flat_grad = d_tokens.reshape(-1, D)
    d_table = np.zeros((V, D))
    for i, token in enumerate(flat_ids):
        d_table[token] += flat_grad[i]
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "loses the minus sign of the mean's gradient",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "forgets the 2 from the square",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "has the wrong power in the variance's gradient",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**2
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "does not divide the mean's gradient by D",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "sums the mean's gradient over the batch, as in batch norm",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=0, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "divides by D - 1, as with Bessel's correction",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / (D - 1)
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("x", "layernorm"),
        "uses d_y instead of d_normal in the variance's gradient",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_y * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("bias", "add"),
        "sums over the normalised axis",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=-1)
    d_weight = np.sum(normal * d_y, axis=(0, 1))
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        ("weight", "mul"),
        "sums over the batch only",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    B, T, D = x.shape
    d_bias = np.sum(d_y, axis=(0, 1))
    d_weight = np.sum(normal * d_y, axis=0)
    d_normal = weight * d_y
    xmu = x - np.mean(x, axis=2, keepdims=True)
    ivar = 1 / np.sqrt(np.mean(xmu**2, axis=2, keepdims=True) + 1e-5)
    dvar = np.sum(d_normal * xmu, axis=2, keepdims=True) * -0.5 * ivar**3
    dxmu = d_normal * ivar + dvar * 2 * xmu / D
    dmu = -np.sum(dxmu, axis=2, keepdims=True)
    d_x = dxmu + dmu / D
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "adds d_normal instead of d_y as the skip",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = d_branch + d_normal
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "multiplies the two paths",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = d_branch * d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "averages the two paths",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = (d_branch + d_y) / 2
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "paths"),
        "overwrites the residual with the branch",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = d_y.copy()
    d_x = d_branch
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("x", "layernorm"),
        "skips the layernorm's backward step",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = d_normal
    d_x = d_branch + d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("up", "relu"),
        "masks by the sign of the gradient",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(d_hidden > 0, d_hidden, 0)
    d_up = np.dot(normal.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = d_branch + d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        ("up", "matmul"),
        "uses x instead of the normalised x",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down = np.dot(hidden.T, d_y)
    d_hidden = np.dot(d_y, down.T)
    d_pre = np.where(hidden > 0, d_hidden, 0)
    d_up = np.dot(x.T, d_pre)
    d_normal = np.dot(d_pre, up.T)
    d_branch = layernorm_backward(d_normal, x, normal)
    d_x = d_branch + d_y
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "has a plus for the Jacobian's minus",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) + np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "keeps only p times one minus p",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row * (1 - row))
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "takes an inner product for the outer one",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) - np.dot(row, row.T)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "recomputes the softmax without the mask",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = np.exp(scores[b, i]) / np.exp(scores[b, i]).sum()
            jac = np.diag(row) - np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("scores", "masked_softmax"),
        "inverts the mask, as with masked_fill",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) - np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    d_scores[:, mask] = 0
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("p", "matmul"),
        "masks the gradient of p",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1)) * mask
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) - np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("p", "matmul"),
        "exchanges the operands, which gives the transpose",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(p.transpose(0, 2, 1), d_y)
    d_p = np.matmul(v, d_y.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) - np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        ("v", "matmul"),
        "uses the scores instead of the probabilities",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.matmul(scores.transpose(0, 2, 1), d_y)
    d_p = np.matmul(d_y, v.transpose(0, 2, 1))
    d_scores = np.zeros_like(scores)
    for b in range(len(p)):
        for i in range(p.shape[1]):
            row = p[b, i]
            jac = np.diag(row) - np.outer(row, row)
            d_scores[b, i] = jac @ d_p[b, i]
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "keeps only the last sequence",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w = np.dot(x[b].T, d_h[b])
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "divides by the batch size",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, d_h[b]) / B
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "uses d_y instead of d_h",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, d_y[b])
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("w", "matmul"),
        "uses h instead of its gradient",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, h[b])
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("h", "matmul"),
        "reshapes instead of transposing",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, v.reshape(B, v.shape[2], v.shape[1]))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, d_h[b])
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("v", "matmul"),
        "has the operands in the wrong order",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(d_y, np.swapaxes(h, 1, 2))
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, d_h[b])
    d_x = np.dot(d_h, w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        ("x", "matmul"),
        "uses the gradient of w instead of w",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    B, T, D = x.shape
    d_v = np.matmul(np.swapaxes(h, 1, 2), d_y)
    d_h = np.matmul(d_y, np.swapaxes(v, 1, 2))
    d_w = np.zeros_like(w)
    for b in range(B):
        d_w += np.dot(x[b].T, d_h[b])
    d_x = np.dot(d_h, d_w.T)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "takes out for the sigmoid in its derivative",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x * beta)
    dsig = out * (1 - out)
    local = sig + x * dsig * beta
    return local * g


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return x**2 * dgate * g
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "leaves beta out of the sigmoid",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x)
    dsig = sig * (1 - sig)
    local = sig + x * dsig * beta
    return local * g


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return x**2 * dgate * g
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "forgets the product rule's first term",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x * beta)
    dsig = sig * (1 - sig)
    local = x * dsig * beta
    return local * g


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return x**2 * dgate * g
""",
    ),
    (
        "own-op",
        ("x", "swish"),
        "forgets the upstream gradient",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x * beta)
    dsig = sig * (1 - sig)
    local = sig + x * dsig * beta
    return local


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return x**2 * dgate * g
""",
    ),
    (
        "own-op",
        ("beta", "swish"),
        "takes beta for the inner derivative instead of x",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x * beta)
    dsig = sig * (1 - sig)
    local = sig + x * dsig * beta
    return local * g


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return x * beta * dgate * g
""",
    ),
    (
        "own-op",
        ("beta", "swish"),
        "keeps the minus sign of the exponent",
        """
@swish.rule("x")
def _(g, out, x, beta):
    sig = tn.sigmoid(x * beta)
    dsig = sig * (1 - sig)
    local = sig + x * dsig * beta
    return local * g


@swish.rule("beta")
def _(g, out, x, beta):
    gate = tn.sigmoid(x * beta)
    dgate = gate * (1 - gate)
    return -(x**2) * dgate * g
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "assigns each window's slice, which erases the overlap",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] = d_windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "steps by the kernel instead of the stride",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 3 * p
        d_x[:, :, start : start + 3] += d_windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "gives d_y to the whole window",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] += d_y[:, :, p, None]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("x", "im2col"),
        "scatters the windows instead of their gradients",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] += windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "routes the maximum's value instead of the gradient",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] += d_windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "multiplies the gradient by the maximum",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[n, c, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p] * y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] += d_windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        ("windows", "max"),
        "takes the argmax over the whole batch's window, flattened",
        """
import numpy as np


def backward(d_y, x, windows, y):
    N, C, P = d_y.shape
    d_windows = np.zeros_like(windows)
    for n in range(N):
        for c in range(C):
            for p in range(P):
                k = np.argmax(windows[:, :, :, p])
                d_windows[n, c, k, p] = d_y[n, c, p]
    d_x = np.zeros_like(x)
    for p in range(P):
        start = 2 * p
        d_x[:, :, start : start + 3] += d_windows[:, :, :, p]
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by the sequence length only",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=2, keepdims=True)
    d_logits = probs.copy()
    d_logits[np.arange(B)[:, None], np.arange(T), targets] -= 1
    d_logits /= T
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by len(targets), which is only the batch",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=2, keepdims=True)
    d_logits = probs.copy()
    d_logits[np.arange(B)[:, None], np.arange(T), targets] -= 1
    d_logits /= len(targets)
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by B and then multiplies by T",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=2, keepdims=True)
    d_logits = probs.copy()
    d_logits[np.arange(B)[:, None], np.arange(T), targets] -= 1
    d_logits = d_logits / B * T
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "divides by time times vocabulary",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=2, keepdims=True)
    d_logits = probs.copy()
    d_logits[np.arange(B)[:, None], np.arange(T), targets] -= 1
    d_logits /= T * V
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "indexes with slices, hitting every row's targets",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=2, keepdims=True)
    d_logits = probs.copy()
    d_logits[:, :, targets] -= 1
    d_logits /= B * T
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        ("logits", "cross_entropy"),
        "normalises the softmax over time",
        """
import numpy as np


def backward(h, head, targets, logits):
    B, T, V = logits.shape
    e = np.exp(logits - np.max(logits, axis=2, keepdims=True))
    probs = e / np.sum(e, axis=1, keepdims=True)
    d_logits = probs.copy()
    d_logits[np.arange(B)[:, None], np.arange(T), targets] -= 1
    d_logits /= B * T
    d_head = h.reshape(B * T, -1).T.dot(d_logits.reshape(B * T, V))
    d_h = d_logits.dot(head.T)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
]

RIGHT = [
    (
        "broadcasting",
        "a triple loop",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    d_bias, d_scale = np.zeros_like(bias), np.zeros_like(scale)
    d_scaled, d_x = np.zeros_like(x), np.zeros_like(x)
    for n, c, i in np.ndindex(*x.shape):
        g = float(d_y[n, c, i])
        d_bias[i] += g
        d_scaled[n, c, i] = g
        d_scale[c, 0] += g * x[n, c, i]
        d_x[n, c, i] = g * scale[c, 0]
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "broadcasting",
        "sums written as products with ones, and d_y updated in place at the end",
        """
import numpy as np


def backward(d_y, x, scale, bias):
    N, C, L = x.shape
    d_bias = np.ones(N * C) @ d_y.reshape(-1, L)
    d_scaled = np.array(d_y)
    d_scale = ((d_y * x) @ np.ones((L, 1))).sum(0)
    d_y *= scale
    d_x = d_y
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}
""",
    ),
    (
        "chain-rule",
        "scalar Python with math.tanh",
        """
def backward(d_y, x, w, z, h):
    import math
    d_h, d_z, d_w, d_x = [], [], [], []
    for g, a, b in zip(d_y.tolist(), x.tolist(), w.tolist()):
        t = math.tanh(a * b)
        d_h.append(g * a * b)
        d_z.append(g * (t + a * b * (1 - t) * (1 + t)))
        d_w.append(d_z[-1] * a)
        d_x.append(d_z[-1] * b)
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "chain-rule",
        "float32 temporaries and tanh's derivative by exp",
        """
import numpy as np


def backward(d_y, x, w, z, h):
    z32 = z.astype("float32")
    sech2 = 4 / (np.exp(z32) + np.exp(-z32)) ** 2
    d_h = d_y * z32
    d_z = d_y * (h + z32 * sech2)
    d_w = np.multiply(d_z, x)
    d_x = np.multiply(d_z, w)
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}
""",
    ),
    (
        "gather",
        "bincount for each column",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = np.einsum("btd->td", d_y)
    d_tokens = d_y[...]
    V, D = table.shape
    d_table = np.stack([np.bincount(ids.ravel(), d_y[..., j].ravel(), V) for j in range(D)], axis=1)
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "gather",
        "a dict of rows, and a mean times the count",
        """
import numpy as np


def backward(d_y, table, positions, ids):
    d_positions = d_y.mean(0) * len(d_y)
    d_tokens = d_y
    rows = {}
    for sentence, grads in zip(ids.tolist(), d_y):
        for token, g in zip(sentence, grads):
            rows[token] = rows.get(token, 0) + g
    d_table = np.array([rows.get(i, np.zeros(table.shape[1])) for i in range(len(table))])
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}
""",
    ),
    (
        "layernorm",
        "flattens and transposes to reuse batch norm's formula",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    D = x.shape[-1]
    g, xhat = d_y.reshape(-1, D), normal.reshape(-1, D).T
    d_bias = g.sum(0)
    d_weight = np.diag(xhat @ g)
    d_normal = d_y * weight
    dxhat = d_normal.reshape(-1, D).T
    inv = (x.reshape(-1, D).var(1) + 1e-5) ** -0.5
    d_x = (inv / D * (D * dxhat - dxhat.sum(0) - xhat * (dxhat * xhat).sum(0))).T.reshape(x.shape)
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "layernorm",
        "in-place projections, centred last",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    d_bias = np.einsum("ijk->k", d_y)
    d_weight = np.einsum("ijk,ijk->k", normal, d_y)
    d_normal = d_y * weight[None, None]
    d_x = d_normal.copy()
    d_x -= normal * np.average(d_x * normal, axis=-1)[..., None]
    d_x /= np.hypot(x.std(-1), 1e-5**0.5)[..., None]
    d_x -= d_x.mean(-1)[..., None]
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        "token by token, with outer products",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    d_down, d_up = np.zeros_like(down), np.zeros_like(up)
    d_hidden, d_normal, d_x = np.zeros_like(hidden), np.zeros_like(x), d_y.copy()
    for t in range(len(x)):
        d_down += np.outer(hidden[t], d_y[t])
        d_hidden[t] = down @ d_y[t]
        a = d_hidden[t] * hidden[t].astype(bool)
        d_up += np.outer(normal[t], a)
        d_normal[t] = up @ a
        d_x[t] += layernorm_backward(d_normal[t], x[t], normal[t])
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "lost-residual",
        "the Jacobian of the whole block, identity included",
        """
import numpy as np


def backward(d_y, x, up, down, normal, hidden):
    D = x.shape[1]
    d_down = (d_y.T @ hidden).T
    d_hidden = (down @ d_y.T).T
    a = np.heaviside(hidden, 0) * d_hidden
    d_up, d_normal = normal.T @ a, a @ up.T
    d_x = np.zeros(x.shape)
    for t, n in enumerate(normal):
        norm = (np.eye(D) - (1 + np.outer(n, n)) / D) / np.sqrt(np.var(x[t]) + 1e-5)
        d_x[t] = (np.eye(D) + norm @ (up * (hidden[t] > 0)) @ down) @ d_y[t]
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}
""",
    ),
    (
        "masked-softmax",
        "a four-axis Jacobian by einsum",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = (d_y.mT @ p).mT
    d_p = (d_y[:, :, None, :] * v[:, None, :, :]).sum(-1)
    J = p[..., :, None] * (np.eye(p.shape[-1]) - p[..., None, :])
    d_scores = np.einsum("bti,btij->btj", d_p, J)
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "masked-softmax",
        "step by step through exp, sum and division",
        """
import numpy as np


def backward(d_y, scores, v, mask, p):
    d_v = np.stack([a.T @ g for a, g in zip(p, d_y)])
    d_p = np.stack([g @ a.T for a, g in zip(v, d_y)])
    counts = np.exp(scores) * mask
    total = counts.sum(2, keepdims=True)
    dtotal = -(d_p * counts).sum(2, keepdims=True) / total**2
    d_scores = (d_p / total + dtotal) * counts
    return {"v": d_v, "p": d_p, "scores": d_scores}
""",
    ),
    (
        "matmul",
        "broadcast products and sums, with no matmul",
        """
def backward(d_y, x, w, v, h):
    d_v = (h[:, :, :, None] * d_y[:, :, None, :]).sum(1)
    d_h = (d_y[:, :, None, :] * v[:, None]).sum(3)
    d_w = (x[..., None] * d_h[:, :, None, :]).sum((0, 1))
    d_x = (d_h[:, :, None, :] * w).sum(3)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        "outer products, token by token",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    d_v, d_h, d_w, d_x = (np.zeros(a.shape) for a in (v, h, w, x))
    for b in range(x.shape[0]):
        for t in range(x.shape[1]):
            d_v[b] += np.outer(h[b, t], d_y[b, t])
            d_h[b, t] = v[b].dot(d_y[b, t])
            d_w += np.outer(x[b, t], d_h[b, t])
            d_x[b, t] = w.dot(d_h[b, t])
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "matmul",
        "the Kronecker Jacobian for w",
        """
import numpy as np


def backward(d_y, x, w, v, h):
    d_v = np.moveaxis(h, 1, 2) @ d_y
    d_h = (v @ d_y.mT).mT
    J = np.kron(x.reshape(-1, w.shape[0]), np.eye(w.shape[1]))
    d_w = (J.T @ d_h.ravel()).reshape(w.shape)
    d_x = np.inner(d_h, w)
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}
""",
    ),
    (
        "own-op",
        "the sigmoid written with tanh",
        """
@swish.rule("x")
def _(g, out, x, beta):
    t = tn.tanh(beta * x / 2)
    return g * (0.5 * (1 + t) + 0.25 * beta * x * (1 - t * t))


@swish.rule("beta")
def _(g, out, x, beta):
    t = tn.tanh(beta * x / 2)
    return 0.25 * g * x * x * (1 - t * t)
""",
    ),
    (
        "own-op",
        "the sigmoid of the negated argument for one minus the sigmoid",
        """
@swish.rule("x")
def _(g, out, x, beta):
    u = beta * x
    return g * tn.sigmoid(u) * (1 + u * tn.sigmoid(-u))


@swish.rule("beta")
def _(g, out, x, beta):
    return out * tn.sigmoid(-(beta * x)) * x * g
""",
    ),
    (
        "pooling",
        "im2col as a selection matrix",
        """
import numpy as np


def backward(d_y, x, windows, y):
    P, L = y.shape[-1], x.shape[-1]
    d_windows = np.eye(3)[windows.argmax(axis=2)].transpose(0, 1, 3, 2) * d_y[:, :, np.newaxis]
    select = np.eye(L)[np.arange(3)[:, None] + 2 * np.arange(P)]
    d_x = np.einsum("nckp,kpl->ncl", d_windows, select)
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "pooling",
        "index grids and np.add.at",
        """
import numpy as np


def backward(d_y, x, windows, y):
    n, c, p = np.indices(y.shape)
    k = windows.argmax(2)
    d_windows = np.zeros(windows.shape, dtype=np.float32)
    d_windows[n, c, k, p] = d_y
    d_x = np.zeros(x.shape, dtype=np.float32)
    np.add.at(d_x, (n, c, 2 * p + k), d_y)
    return {"windows": d_windows, "x": d_x}
""",
    ),
    (
        "small-loss",
        "a loop over tokens",
        """
import numpy as np


def backward(h, head, targets, logits):
    d_logits, d_head, d_h = np.zeros_like(logits), np.zeros_like(head), np.zeros_like(h)
    for (b, t), target in np.ndenumerate(targets):
        q = np.exp(logits[b, t])
        q = q / sum(q)
        q[int(target)] -= 1.0
        d_logits[b, t] = q / targets.size
        d_head += np.outer(h[b, t], d_logits[b, t])
        d_h[b, t] = head @ d_logits[b, t]
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        "through log and softmax separately",
        """
import numpy as np


def backward(h, head, targets, logits):
    p = np.exp(logits) / np.exp(logits).sum(-1)[..., None]
    dp = -np.eye(head.shape[1])[targets] / p / np.prod(targets.shape)
    d_logits = p * (dp - (dp * p).sum(-1, keepdims=True))
    d_head = np.tensordot(h, d_logits, ((0, 1), (0, 1)))
    d_h = np.inner(d_logits, head)
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "small-loss",
        "float32 temporaries, with the mean taken last",
        """
import numpy as np


def backward(h, head, targets, logits):
    q = np.exp(logits.astype(np.float32))
    q /= q.sum(axis=2)[:, :, None]
    onehot = np.zeros_like(q)
    np.put_along_axis(onehot, targets[:, :, None], 1, axis=2)
    err, n = q - onehot, float(targets.size)
    d_logits = err / n
    d_head = sum(a.T @ g for a, g in zip(h, err)) / n
    d_h = err @ head.T / n
    return {"logits": d_logits, "head": d_head, "h": d_h}
""",
    ),
    (
        "layernorm",
        "central differences for x",
        """
import numpy as np


def backward(d_y, x, weight, bias, normal):
    def norm(a):
        return (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-5)
    d_bias = sum(sum(d_y))
    d_weight = sum(sum(d_y * normal))
    d_normal = d_y * weight
    d_x = np.zeros_like(x)
    for j, step in enumerate(1e-5 * np.eye(x.shape[-1])):
        d_x[..., j] = ((norm(x + step) - norm(x - step)) * d_normal).sum(-1) / 2e-5
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}
""",
    ),
]
