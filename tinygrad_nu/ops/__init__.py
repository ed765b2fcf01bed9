"""Every op, one file per family; start with `core.py`. `__all__` lists those that are functions of `tn`."""

from ..support.modes import setting

with setting(declaring_built_ins=True):
    from . import norms as norms
    from . import tuned as tuned
    from .activations import gelu, leaky_relu, relu, sigmoid, softplus
    from .arithmetic import (
        clip,
        divide,
        floor_divide,
        maximum,
        minimum,
        negative,
        power,
        remainder,
        subtract,
    )
    from .contraction import dot, einsum, outer, tensordot
    from .copies import astype, full_like, ones_like, zeros_like
    from .copies import detach as detach
    from .copies import identity as identity
    from .copies import to_device as to_device
    from .core import add, broadcast_to, matmul, multiply, sum
    from .core import sum_to as sum_to
    from .discrete import ceil, isfinite, isinf, isnan, one_hot
    from .discrete import round as round
    from .elementary import abs, cos, exp, expm1, floor, log, log1p, sign, sin, sqrt, square, tanh
    from .formulas import log2, log10, logaddexp
    from .grids import diff
    from .indexing import check_ids as check_ids
    from .indexing import gather, scatter_add, take_along_axis
    from .indexing import take as take
    from .logic import (
        equal,
        greater,
        greater_equal,
        less,
        less_equal,
        logical_and,
        logical_not,
        logical_or,
        not_equal,
        where,
    )
    from .matrices import diag, diagonal, trace, tril, triu
    from .noise import uniform as uniform
    from .normalization import layernorm, log_softmax, logsumexp, masked_softmax, softmax
    from .rearranging import moveaxis, repeat, roll, tile
    from .reductions import all, any, argmax, argmin, cumprod, cumsum, max, mean, min, prod, std, var
    from .shapes import (
        concatenate,
        expand_dims,
        flip,
        pad,
        reshape,
        split,
        squeeze,
        stack,
        swapaxes,
        transpose,
    )
    from .sliding import col2im, im2col
    from .sorting import argsort, sort, topk
    from .special import digamma, erf, erfc, expit, gammaln
    from .subscripts import getitem as getitem
    from .trigonometry import (
        arccos,
        arccosh,
        arcsin,
        arcsinh,
        arctan,
        arctan2,
        arctanh,
        cosh,
        hypot,
        sinh,
        tan,
    )

__all__ = [
    "gelu", "leaky_relu", "relu", "sigmoid", "softplus",
    "add", "clip", "divide", "floor_divide", "maximum", "minimum", "multiply", "negative", "power",
    "remainder", "subtract",
    "einsum",
    "astype", "full_like", "ones_like", "zeros_like",
    "abs", "cos", "exp", "expm1", "floor", "log", "log1p", "sign", "sin", "sqrt", "square", "tanh",
    "gather", "scatter_add", "take_along_axis",
    "equal", "greater", "greater_equal", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "not_equal", "where",
    "layernorm", "log_softmax", "logsumexp", "masked_softmax", "softmax",
    "dot", "matmul", "outer", "tensordot",
    "all", "any", "argmax", "argmin", "cumprod", "cumsum", "max", "mean", "min", "prod", "std", "sum", "var",
    "broadcast_to", "concatenate", "expand_dims", "flip", "pad", "reshape", "split", "squeeze", "stack",
    "swapaxes", "transpose",
    "col2im", "im2col",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cosh", "hypot", "sinh", "tan",
    "log2", "log10", "logaddexp",
    "digamma", "erf", "erfc", "expit", "gammaln",
    "ceil", "isfinite", "isinf", "isnan", "one_hot",
    "argsort", "sort", "topk",
    "diag", "diagonal", "trace", "tril", "triu",
    "diff", "moveaxis", "repeat", "roll", "tile",
]  # fmt: skip
