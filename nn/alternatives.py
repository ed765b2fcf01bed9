"""What to write in place of PyTorch's names that `nn` does not have."""

from collections.abc import Callable
from typing import NoReturn

_SCHEDULES = "ConstantLR CosineAnnealingWarmRestarts CyclicLR MultiStepLR MultiplicativeLR PolynomialLR"
_BLOCK = "nn.TransformerBlock(d_model, heads, d_ff, {}), which is Pre-LN and has the batch first"
_ALTERNATIVES = {
    "utils": "nn.clip_grad_norm or nn.clip_grad_value",
    "ParameterList": "a plain list",
    "ParameterDict": "a plain dict",
    "MultiheadAttention": "nn.SelfAttention(d_model, heads), which has the batch first; True in a mask keeps",
    "TransformerEncoderLayer": _BLOCK.format("causal=False"),
    "TransformerDecoderLayer": _BLOCK.format("cross_attention=True"),
    "TransformerEncoder": "a list of nn.TransformerBlock",
    "TransformerDecoder": "a list of nn.TransformerBlock",
    "InstanceNorm1d": "nn.GroupNorm(channels, channels, affine=False)",
    "InstanceNorm2d": "nn.GroupNorm(channels, channels, affine=False)",
    "Dropout2d": "x * F.dropout(tn.ones_like(x[:, :, :1, :1]), p, self.training)",
    "ReLU6": "lambda x: x.clip(0, 6)",
    "Unflatten": "lambda x: x.reshape(len(x), *sizes)",
    "scaled_dot_product_attention": "F.attention(q, k, v, mask, causal=..., dropout_p=...)",
    "pad": "tn.pad(x, widths), with one (before, after) for each axis, from the first to the last",
    "one_hot": "tn.one_hot",
    "normalize": "x / tn.maximum(tn.linalg.norm(x, axis=1, keepdims=True), 1e-12)",
    "unfold": "tn.im2col",
    "fold": "tn.col2im",
    "ExponentialLR": "StepLR(optimizer, 1, gamma)",
    "OneCycleLR": "WarmupCosineLR, which is similar",
    **dict.fromkeys(_SCHEDULES.split(), "LambdaLR, or a subclass of nn.optim.Schedule"),
}


def suggesting(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module of this name."""

    def refuse(name: str) -> NoReturn:
        fix = f": use {_ALTERNATIVES[name]}" if name in _ALTERNATIVES else ""
        raise AttributeError(f"module {module!r} has no attribute {name!r}{fix}")

    return refuse
