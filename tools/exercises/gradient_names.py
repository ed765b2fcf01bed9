"""The many ways to name a tensor's gradient: `h`, `d_h`, `dh`, `grad_h`, `h_grad`, `dL/dh` and so on."""

import re
from collections.abc import Collection, Mapping
from typing import Any

_BEFORE = r"(?:[d∂](?:l|loss|j|y|out)?[_/]?[d∂]|[d∂∇g]|grad|gradient|delta)[_ ]?"
_AFTER = r"[_.]?(?:grad|gradient|bar)"


def tensor_of(key: object, tensors: Collection[str]) -> str | None:
    """The tensor whose gradient is called `key`. A tensor's own name is not another's gradient."""
    if not isinstance(key, str) or key in tensors:
        return None
    for flags in (re.NOFLAG, re.IGNORECASE):
        for name in sorted(tensors, key=len, reverse=True):  # `ddown` is down's, though there be an `own`
            if re.fullmatch(f"(?i:{_BEFORE}){re.escape(name)}|{re.escape(name)}(?i:{_AFTER})", key, flags):
                return name
    return None


def key_of(key: object, tensors: Collection[str]) -> str | None:
    """As `tensor_of`, for the key of an answer, which may also be the tensor's own name."""
    same = [name for name in tensors if name == key] or [n for n in tensors if n.lower() == str(key).lower()]
    return same[0] if same else tensor_of(key, tensors)


def by_tensor(answers: Mapping[Any, Any], tensors: Collection[str]) -> dict[str, Any]:
    """Where both `h` and `d_h` are keys, as in `locals()`, the gradient is `d_h`."""
    keys = sorted(answers, key=lambda key: (tensor_of(key, tensors) is not None, str(key).startswith("d_")))
    return {name: answers[key] for key in keys if (name := key_of(key, tensors))}
