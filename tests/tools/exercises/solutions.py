"""The answers to the built-in backward passes, and a way to write them into a starter."""

import re

from tinygrad_nu.tools.exercises import EXERCISES

# For each exercise, the line that defines each of these names once it is solved.
SOLUTIONS = {
    "chain-rule": {
        "d_h": "d_y * z",
        "d_z": "d_y * h + d_h * (1 - h**2)",
        "d_w": "d_z * x",
        "d_x": "d_z * w",
    },
    "broadcasting": {
        "d_bias": "d_y.sum((0, 1))",
        "d_scaled": "d_y",
        "d_scale": "(d_scaled * x).sum((0, 2))[:, None]",
        "d_x": "d_scaled * scale",
    },
    "matmul": {"d_v": "h.mT @ d_y", "d_h": "d_y @ v.mT", "d_w": "(x.mT @ d_h).sum(0)", "d_x": "d_h @ w.T"},
    "gather": {
        "d_positions": "d_y.sum(0)",
        "d_tokens": "d_y",
        "d_table": "np.zeros_like(table); np.add.at(d_table, ids, d_tokens)",
    },
    "pooling": {
        "d_windows": "(windows == y[:, :, None]) * d_y[:, :, None]",
        "d_x": "np.zeros_like(x)\n    for p in range(y.shape[2]): d_x[..., 2*p : 2*p+3] += d_windows[..., p]",
    },
    "masked-softmax": {
        "d_v": "p.mT @ d_y",
        "d_p": "d_y @ v.mT",
        "d_scores": "p * (d_p - (d_p * p).sum(-1, keepdims=True))",
    },
    "layernorm": {
        "d_bias": "d_y.sum((0, 1))",
        "d_weight": "(d_y * normal).sum((0, 1))",
        "d_normal": "d_y * weight",
        "d_x": "(d_normal - d_normal.mean(-1)[..., None] - normal * (d_normal * normal).mean(-1)[..., None])"
        " / np.sqrt(x.var(-1, keepdims=True) + 1e-5)",
    },
    "own-op": {
        "x": "g * (beta * out + tn.sigmoid(beta * x) * (1 - beta * out))",
        "beta": "g * out * (x - out)",
    },
    "lost-residual": {"d_x": "d_y + layernorm_backward(d_normal, x, normal)"},
    "small-loss": {"d_logits": "(p - one_hot) / targets.size"},
}


def filled(name, lines):
    """The starter, with these lines."""
    text = EXERCISES[name].text
    for target, line in lines.items():
        if name == "own-op":
            text += f'swish.rule("{target}")(lambda g, out, x, beta: {line})\n'
        else:
            text, count = re.subn(rf"(?m)^    {target} = .*", f"    {target} = {line}", text)
            assert count == 1
    return text


def solved(name, **lines):
    return filled(name, SOLUTIONS[name] | lines)
