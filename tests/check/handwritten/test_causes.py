"""The kinds of mistake that are made in a backward pass: the op that is blamed, the cause, and the words."""

import numpy as np
import pytest

from tests.check.handwritten.passes import PASSES

SQUARE = "[square] "  # marks a mistake that only runs where the sizes are equal
# For each pass: the replaced lines | the tensor | the op | the cause | some words of the hint
MISTAKES = {
    "chain": """
        d_z = d_y * h + d_h * (1 - z**2) | z | tanh | operand | the input `z` in place of the output `h`
        d_z = d_y * h + d_h * (1 - np.tanh(h)**2) | z | tanh | operand | output of tanh already
        d_z = d_y * h + d_h * (1 - h) | z | tanh | exponent | `h` in place of `h**2`
        d_z = d_y * h + d_h * (1 - h)**2 | z | tanh | operator | `(1 - h)**2`
        d_z = d_y * h + d_h * (1 + h**2) | z | tanh | sign | `1 + h**2`
        d_z = d_y * h + d_h * 1 - h**2 | z | tanh | operator | grouped
        d_z = d_y * h + d_h * h * (1 - h) | z | tanh | operator | sigmoid
        d_z = d_y * h + d_h / (1 - h**2) | z | tanh | operator | `dh / (1 - h**2)`
        d_z = d_y * h + d_y * (1 - h**2) | z | tanh | operand | starts from `dy`
        d_z = d_y * h + (1 - h**2) | z | tanh | upstream | ignores
        d_z = d_y * h + d_h | z | tanh | term | derivative is missing
        d_z = d_y * h + d_y * (1 - z**2) | z | tanh | operand | Also
        d_z = d_y * h + d_h * np.cos(z) | z | tanh | unknown | any of them may be wrong
        d_z = d_y * h + d_h * (1 - np.tanh(x)**2) | z | tanh | operand | `tanh(x)`
        d_z = d_y * h + d_h * h | z | tanh | operand | `h` in place of `1 - h**2`
        d_z = d_y * h + d_h / (1 + z**2) | z | tanh | operator | arctan
        d_z = d_y * z + d_h * (1 - h**2) | z | multiply | operand | swapped
        d_z = d_y + d_h * (1 - h**2) | z | multiply | term | missing
        d_z = d_y * h * d_h * (1 - h**2) | z | multiply | operator | two paths
        d_z = (d_y * h + d_h * (1 - h**2)) / 2 | z | multiply | factor | 0.5
        d_z = d_h * (1 - h**2) | z | multiply | branch | used 2 times
        d_z = d_y * h | z | tanh | branch | used 2 times
        d_h = d_y * h | h | multiply | operand | swapped
        d_h = z | h | multiply | upstream | ignores
        d_w = d_z * w | w | multiply | operand | swapped
        d_w = d_y * x | w | multiply | operand | starts from `dy`
        d_w = d_z @ x | w | multiply | operator | shape () in place of (5,)
        d_x = d_z / w | x | multiply | operator | `dz / w`
        d_x = d_z * w * x | x | multiply | operand | `z`
    """,
    "broadcast": """
        d_bias = d_y | bias | add | broadcast | axes (0, 1)
        d_bias = d_y.sum(0) | bias | add | broadcast | is missing
        d_bias = d_y.sum() | bias | add | broadcast | in place of axes (0, 1)
        d_bias = d_y.sum((0, 2)) | bias | add | broadcast | it sums over axes (0, 2)
        d_bias = d_y.mean((0, 1)) | bias | add | factor | a mean in place of a sum
        d_bias = S(d_y, (0, 1)) | bias | add | broadcast | shape (1, 1, 5)
        d_scale = (d_y * x).sum((0, 2)) | scale | multiply | shape | keepdims
        d_scale = S(d_y * x, (0, 2)) | scale | multiply | broadcast | without keepdims
        d_scale = (d_y * x).sum(0) | scale | multiply | broadcast | is missing
        d_scale = (d_y * x).mean((0, 2)) | scale | multiply | factor | shape (4,)
        d_scale = d_y.sum((0, 2))[:, None] | scale | multiply | term | the factor `x`
        d_scale = (d_y * scale).sum((0, 2))[:, None] | scale | multiply | operand | swapped
        d_scale = (d_y * scaled).sum((0, 2))[:, None] | scale | multiply | operand | `scaled`
        d_scale = (d_y.sum((0, 2)) * x.sum((0, 2)))[:, None] | scale | multiply | operator | grouped
        d_scaled = d_y * scale | scaled | add | term | one step too far
        d_scaled = d_y + bias | scaled | add | term | too many
        [square] d_x = d_y * scale.T | x | multiply | transpose | scale
    """,
    "matmul": """
        d_w = x.mT @ d_h | w | matmul | broadcast | axis 0
        d_w = (x.mT @ d_h).mean(0) | w | matmul | factor | 1/3
        d_w = x[0].T @ d_h[0] | w | matmul | broadcast | first slice
        d_w = (d_h.mT @ x).sum(0) | w | matmul | transpose | order
        d_w = (x.mT @ d_h).sum(1) | w | matmul | axis | axis=1
        d_w = x.sum(0).T @ d_h.sum(0) | w | matmul | operator | grouped
        d_w = (x.mT @ h).sum(0) | w | matmul | operand | `h`
        d_v = (h.mT @ d_y).sum(0) | v | matmul | broadcast | sum too many
        d_w = x.reshape(5, -1) @ d_h.reshape(-1, 6) | w | matmul | transpose | a reshape
        d_h = d_y @ v[0].T | h | matmul | broadcast | first slice of `v`
        d_v = d_y.mT @ h | v | matmul | transpose | order
        d_v = h.reshape(3, 6, 4) @ d_y | v | matmul | transpose | reshape
        [square] d_v = h.T @ d_y | v | matmul | transpose | .T reverses all 3 axes
        [square] d_h = d_y @ v.T | h | matmul | transpose | .T reverses all 3 axes
        [square] d_w = (x.T @ d_h).sum(0) | w | matmul | transpose | .T reverses all 3 axes
        [square] d_h = v.mT @ d_y | h | matmul | transpose | order
        [square] d_h = d_y * v | h | matmul | operator | entry by entry
        [square] d_h = d_y @ h.mT | h | matmul | operand | swapped
        [square] d_x = d_h @ w | x | matmul | transpose | of w
        [square] d_x = d_y @ w.T | x | matmul | operand | starts from `dy`
    """,
    "gather": """
        d_table = scattered(0 * table, ids, d_y, assign) | table | gather | overwrite | np.add.at
        d_table = scattered(table, ids, d_y) | table | gather | term | a term too many: `table`
        d_table = scattered(0 * table, ids, 1) | table | gather | upstream | ignores
        d_table = scattered(0 * table, ids[0], d_y[0]) | table | gather | broadcast | first slice
        d_table = scattered(0 * table, ids[:, :-1], d_y[:, :-1]) | table | gather | index | [3] along axis 1
        d_table = scattered(0 * table, ids - 1, d_y) | table | gather | index | wrong positions
        d_table = scattered(0 * table, 0 * ids + np.arange(4), d_y) | table | gather | index | wrong positions
        d_table = scattered(0 * table, ids, d_y / reads[ids, None]) | table | gather | operator | mean
        d_table = sum(map(written, ids, d_y)) | table | gather | overwrite | only
        d_table = d_y | table | gather | shape | shape (3, 4, 5)
        d_positions = d_y.sum(1) | positions | add | broadcast | it sums over axis 1
        d_positions = d_y.sum((0, 1)) | positions | add | broadcast | in place of axis 0
    """,
    "pooling": """
        d_windows = g + 0 * windows | windows | max | term | the factor `windows ==
        d_windows = g / 3 + 0 * windows | windows | max | term | 0.3333
        d_windows = 1.0 * (windows == top) | windows | max | upstream | ignores
        d_windows = top * (windows == top) | windows | max | operand | `y`
        d_windows = g * (windows == top) * windows | windows | max | term | too many
        d_windows = g * (windows != top) | windows | max | operator | !=
        d_windows = g * (windows == windows.min(2, keepdims=True)) | windows | max | index | along axis 2
        d_windows = g * (windows == windows.max(3, keepdims=True)) | windows | max | axis | axis=3
        d_x = unwindowed(x, d_windows, put=overwrite) | x | im2col | overwrite | more than once
        d_x = unwindowed(x, d_windows, stride=1) | x | im2col | index | wrong positions
        d_x = unwindowed(x, d_windows, start=1) | x | im2col | index | wrong positions
        d_x = unwindowed(x, d_windows, count=-1) | x | im2col | index | leaves out [4]
        d_x = unwindowed(x, d_windows, taps=2) | x | im2col | index | leaves out [2
        d_x = unwindowed(x, windows) | x | im2col | operand | `windows`
    """,
    "softmax": """
        d_scores = d_p * p * (1 - p) | scores | masked_softmax | diagonal | Jacobian
        d_scores = p * (1 - p) | scores | masked_softmax | diagonal | upstream
        d_scores = d_p * p | scores | masked_softmax | term | is missing
        d_scores = d_p * mask | scores | masked_softmax | term | missing
        d_scores = d_p - S(d_p * p) | scores | masked_softmax | term | the factor `p`
        d_scores = (d_p - S(d_p * p)) * mask | scores | masked_softmax | operand | `mask`
        d_scores = p * (d_p - S(d_p)) | scores | masked_softmax | term | the factor `p`
        d_scores = p * (d_p + S(d_p * p)) | scores | masked_softmax | sign | +
        d_scores = p * (d_p - M(d_p * p)) | scores | masked_softmax | operator | mean
        d_scores = p * (d_p - S(d_p * p, 1)) | scores | masked_softmax | axis | axis=1
        d_scores = p * (d_p - (d_p * p).sum()) | scores | masked_softmax | axis | axis=(0, 1, 2)
        d_scores = p * d_p - S(d_p * p) | scores | masked_softmax | operator | grouped
        d_scores = scores * (d_p - S(d_p * scores)) | scores | masked_softmax | operand | the input `scores`
        d_scores = softmax(scores) * (d_p - S(d_p * softmax(scores))) | scores | masked_softmax | term | mask
        d_scores = p * (d_p - S(d_p * p)) / 5**0.5 | scores | masked_softmax | factor | 0.447
        [square] d_scores = p * (d_p - (d_p * p).sum(-1)) | scores | masked_softmax | shape | keepdims
        d_scores = np.where(mask, p * (d_p - S(d_p * p)), -np.inf) | scores | masked_softmax | term | a mask
        d_v = p @ d_y | v | matmul | transpose | of p
        d_v = scores.mT @ d_y | v | matmul | operand | `scores`
        d_p = v @ d_y.mT | p | matmul | transpose | order
    """,
    "layernorm": """
        d_x = g / s | x | layernorm | term | is missing
        d_x = g / x.std(-1, keepdims=True) | x | layernorm | term | is missing
        d_x = (g - M(g)) / s | x | layernorm | term | the term `normal * mean(
        d_x = (g - n * M(g * n)) / s | x | layernorm | term | the term `mean(dnormal
        d_x = g - M(g) - n * M(g * n) | x | layernorm | term | the division by
        d_x = (g - M(g) - M(g * n)) / s | x | layernorm | term | the factor `normal`
        d_x = (g - M(g) - n * M(g * n)) / var | x | layernorm | exponent | in place of `sqrt(
        d_x = (g - M(g) - n * M(g * n)) * s | x | layernorm | operator | in place of
        d_x = (g - M(g) + n * M(g * n)) / s | x | layernorm | sign | +
        d_x = (g + M(g) + n * M(g * n)) / s | x | layernorm | sign | wrong sign
        d_x = (g - S(g) - n * S(g * n)) / s | x | layernorm | operator | sum(
        d_x = (g - S(g) - n * S(g * n)) / s / D | x | layernorm | factor | 0.2
        d_x = (g - M(g) - 2 * n * M(g * n)) / s | x | layernorm | term | `2 * normal`
        d_x = (g - M(g, 0) - n * M(g * n, 0)) / s | x | layernorm | axis | axis=0
        d_x = (g - M(g) - x * M(g * x)) / s | x | layernorm | operand | `x`
        d_x = (g - M(g) - n * M(g) * M(n)) / s | x | layernorm | term | missing
        d_x = (d_y - M(d_y) - n * M(d_y * n)) / s | x | layernorm | operand | starts from `dy`
        d_x = (d_y - M(d_y) - n * M(d_y * n)) / s * weight | x | layernorm | operand | too many: `weight`
        d_x = d_y / s | x | layernorm | operand | is missing
        d_x = g * (1 - 1 / D - n * n / D) / s | x | layernorm | diagonal | Jacobian
        d_x = g - M(g) - n * M(g * n) / s | x | layernorm | operator | grouped
        s = np.sqrt(x.var(-1, ddof=1, keepdims=True) + 1e-5) | x | layernorm | term | n - 1
        s = np.sqrt(var) | x | layernorm | term | `1e-05`
        s = np.sqrt(var) + 1e-5 | x | layernorm | operator | grouped
        s = np.sqrt(x.var() + 1e-5) | x | layernorm | axis | axis=(0, 1, 2)
        s = np.sqrt(n.var(-1, keepdims=True) + 1e-5) | x | layernorm | term | the division by
        [square] d_x = (g - g.mean(-1) - n * (g * n).mean(-1)) / s | x | layernorm | shape | keepdims
        d_weight = (d_y * x).sum((0, 1)) | weight | multiply | operand | `x`
        d_weight = (d_y * normal).sum(0) | weight | multiply | broadcast | is missing
        d_normal = d_y | normal | multiply | term | missing
        d_normal = d_y * weight + bias | normal | multiply | term | too many
    """,
    "residual": """
        d_x = inner | x | add | branch | residual
        d_x = d_y | x | layernorm | branch | used 2 times
        d_x = x + inner | x | add | operand | `x`
        d_x = 1 + inner | x | add | upstream | ignores
        d_x = inner + np.sin(d_y + 2) | x | add | unknown | any of them may be wrong
        d_x = d_y * inner | x | add | operator | two paths
        d_x = d_y + d_normal | x | layernorm | term | missing
        d_x = d_normal + inner | x | add | operand | `dnormal`
        d_product = d_hidden | up | relu | term | missing
        d_hidden = d_y @ down.T * (hidden > 0) | hidden | matmul | term | one step too far
        d_product = d_hidden * (hidden < 0) | up | relu | zero | 0 everywhere
        d_product = d_hidden * hidden | up | relu | operand | the mask
        d_product = d_hidden * (d_hidden > 0) | up | relu | operator | applies relu
        d_product = d_hidden * (hidden >= 0) | up | relu | term | missing
        d_product = d_hidden * np.cos(hidden) | up | relu | unknown | wrong
    """,
    "loss": """
        N = 3 | logits | cross_entropy | factor | 4 times
        N = 1 | logits | cross_entropy | factor | a sum in place of a mean
        N = logits.size | logits | cross_entropy | factor | 1/6
        d_logits = (hot - p) / N | logits | cross_entropy | sign | negative
        d_logits = p / N | logits | cross_entropy | term | missing
        d_logits = p - hot / N | logits | cross_entropy | operator | one_hot / 12
        d_logits = (p + hot) / N | logits | cross_entropy | sign | + one_hot
        d_logits = (logits - hot) / N | logits | cross_entropy | term | in place of `softmax(logits)`
        d_head = (h.mT @ d_logits).mean(0) | head | matmul | factor | 1/3
    """,
}
# Right answers in unusual forms
RIGHT = {
    "chain": """
        d_z = d_y * (np.tanh(z) + z / np.cosh(z)**2)
        d_z = (d_y * h + d_h * (1 - h) * (1 + h)).tolist(); d_w = np.multiply(d_z, x); d_x = np.diag(w) @ d_z
        d_z = d_y * (np.tanh(z + 1e-6) * (z + 1e-6) - np.tanh(z - 1e-6) * (z - 1e-6)) / 2e-6
        d_z = (d_y * h + d_h * (1 - h**2)).astype(np.float32)
        d_w = (d_z * z / w).astype(np.float32).astype(float)
    """,
    "broadcast": "d_scale = np.einsum('ncl,ncl->c', d_y, x).reshape(-1, 1); d_bias = d_y.mean((0, 1)) * 12",
    "matmul": "d_w = np.tensordot(x, d_y @ v.mT, ([0, 1], [0, 1])); d_x = d_y @ (w @ v).mT",
    "gather": "d_table = np.eye(6)[ids.ravel()].T @ d_y.reshape(-1, 5)",
    "pooling": "d_windows = g * np.moveaxis(np.eye(3)[windows.argmax(2)], -1, 2)",
    "softmax": """
        d_scores = p * (d_p - S(d_y * y))
        d_scores = np.einsum('bij,bijk->bik', d_p, p[..., None] * (np.eye(4) - p[..., None, :]))
    """,
    "layernorm": """
        d_x = (D * g - S(g) - n * S(g * n)) / (D * s)
        d_x = g / s - M(g / s) - (x - M(x)) * M(g * (x - M(x))) / s**3
    """,
    "loss": "d_logits = (np.exp(logits - np.log(S(np.exp(logits)))) - hot) * (1 / N)",
}


def rows(table):
    return [(name, line.strip()) for name, text in table.items() for line in text.strip().splitlines()]


def report_of(name, replaced, **options):
    sizes = (4, 4, 4, 4) if replaced.startswith(SQUARE) else (3, 4, 5, 6)
    return PASSES[name].report(replaced.removeprefix(SQUARE), sizes=sizes, **options)


@pytest.mark.parametrize(("name", "row"), rows(MISTAKES))
def test_a_mistake_is_one_fault_with_its_op_and_cause(name, row):
    replaced, tensor, op, cause, words = row.split(" | ")
    report = report_of(name, replaced)
    assert [(fault.input, fault.op, fault.cause) for fault in report.faults] == [(tensor, op, cause)]
    assert words in report.faults[0].hint


@pytest.mark.parametrize("name", PASSES)
def test_a_right_answer_is_never_blamed(name):
    for replaced in ["", *(line for other, line in rows(RIGHT) if other == name)]:
        for seed in range(3):
            report = report_of(name, replaced, seed=seed)
            assert report and not report.consequences, replaced
    assert report_of(name, "", dtype=np.float32)
