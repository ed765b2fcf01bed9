"""What to write in place of the methods of PyTorch's tensors that a `Value`, like an ndarray, lacks."""

from typing import Any, NoReturn

_ALTERNATIVES = {
    "view": "x.reshape(...)",
    "permute": "x.transpose(...), with the new order of all axes",
    "unsqueeze": "x[None] or tn.expand_dims(x, axis)",
    "expand": "tn.broadcast_to(x, shape)",
    "chunk": "tn.split(x, count, axis)",
    "masked_fill": "tn.where(mask, fill, x)",
    "gather": "tn.take_along_axis(x, indices, axis)",
    "clamp": "x.clip(low, high)",
    "pow": "x ** n",
    "t": "x.T",
    "dim": "x.ndim",
    "numel": "x.size",
    "float": "x.astype(np.float32)",
    "long": "x.astype(np.int64)",
    **{name: f"tn.{name}(x, axis)" for name in ("softmax", "log_softmax", "logsumexp", "flip")},
    **{name: f"tn.{name}(x, ...)" for name in ("topk", "split", "roll", "tile", "tril", "triu")},
    **{name: f"tn.{name}(x)" for name in ("sin", "cos", "square", "sign", "log1p", "isnan")},
    "norm": "tn.linalg.norm(x)",
    "normal_": "nn.init.normal_(x)",
    "zero_": "nn.init.zeros_(x), or for a gradient, w.grad = None",
    **dict.fromkeys(("contiguous", "clone"), "x itself, since a Value is never changed in place"),
}


class _Missing:
    """A `__getattr__` would do too, but Python reads every attribute of a class that has one more slowly."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"a Value has no attribute {self.name!r}: use {_ALTERNATIVES[self.name]}")


def suggest_on(kind: Any) -> None:
    """Completion, which asks `dir`, must not offer them."""
    for name in _ALTERNATIVES:
        setattr(kind, name, _Missing(name))
    kind.__dir__ = _offered


def _offered(self: object) -> list[str]:
    return sorted(set(object.__dir__(self)) - _ALTERNATIVES.keys())
