"""What `help` says of the one-line methods of `Value`. Most take their op's docstring."""

import inspect
from types import ModuleType

_WITHOUT_AN_OP = {
    "shape": "The size of each axis.",
    "dtype": "The NumPy dtype of the entries.",
    "ndim": "The number of axes, len(shape).",
    "size": "The number of entries, the product of the shape.",
    "device": 'Where the numbers are: "cpu" or "cuda".',
    "is_leaf": "Has it no recorded inputs, as data and parameters have none?",
    "T": "The axes reversed: (m, n) gives (n, m), and (b, m, n) gives (n, m, b). For a batch, use `mT`.",
    "flatten": "The entries in row-major order, with the shape (size,).",
    "copy": "The same numbers as a new node, which passes its gradient on.",
    "real": "The same numbers, since all are real.",
    "sort": "Raises an error, since a Value is never changed in place. Write `tn.sort(x)`.",
}


def document(kind: type, ops: ModuleType) -> None:
    """Give a docstring to each public method and property of the class that has none."""
    for name, text in _WITHOUT_AN_OP.items():
        vars(kind)[name].__doc__ = text
    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not method.__doc__ and name in vars(ops) and name[0] != "_":
            text = inspect.getdoc(getattr(ops, name)) or ""  # `python -OO` drops docstrings
            method.__doc__ = text.partition(">>>")[0].strip()  # the examples are of the function
