"""The expression behind a custom forward whose text Python has not kept, as at the interactive prompt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ...ir.numpy_writer import Code, invoke, literal, tuple_of
from ...support.dtypes import Array


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that spells the NumPy calls made on it. Python cannot read its numbers."""

    def __init__(self, code: Code, array: Any) -> None:
        if not isinstance(array, np.ndarray | np.generic):
            self._refuse()
        self._code = code
        self._array: Any = array
        self.shape, self.dtype, self.ndim, self.size = array.shape, array.dtype, array.ndim, array.size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> _Symbol:
        if "out" in options or method == "at" or vars(np).get(ufunc.__name__) is not ufunc:
            self._refuse()
        name = f"np.{ufunc.__name__}.{method}".removesuffix(".__call__")
        return _called(name, getattr(ufunc, method), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> _Symbol:
        if "out" in options:
            self._refuse()
        name = f"np{function.__module__.removeprefix('numpy')}.{function.__name__}"
        return _called(name, function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        code, attribute = self._code.then(f".{name}"), getattr(self._array, name)
        if callable(attribute):
            return lambda *arguments, **options: _called(code.text, attribute, arguments, options)
        return _Symbol(code, attribute)

    def __getitem__(self, key: Any) -> _Symbol:
        return _Symbol(self._code.then(f"[{_text(key)}]"), self._array[_plain(key)])

    def __len__(self) -> int:
        return len(self._array)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "Python has not kept its text, and it is more than a chain of NumPy calls. Define it in a file"
        )

    __array__ = __bool__ = __float__ = __int__ = __index__ = __setitem__ = _refuse


def _called(name: str, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> _Symbol:
    code = invoke(name, map(_text, arguments), {key: _text(option) for key, option in options.items()})
    return _Symbol(code, function(*map(_plain, arguments), **{k: _plain(v) for k, v in options.items()}))


def _text(thing: Any) -> str:
    if isinstance(thing, list | tuple):
        items = [_text(item) for item in thing]
        return tuple_of(items) if isinstance(thing, tuple) else f"[{', '.join(items)}]"
    return thing._code.text if isinstance(thing, _Symbol) else literal(thing)


def _plain(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return type(thing)(map(_plain, thing))
    return thing._array if isinstance(thing, _Symbol) else thing


def followed(
    forward: Callable[..., Any], operands: Sequence[Code], arrays: Sequence[Array], options: Mapping[str, Any]
) -> Code:
    """Run `forward`, and return the NumPy calls that it made as one expression."""
    return Code(_text(forward(*map(_Symbol, operands, arrays), **options)))
