"""What a NumPy function, or a ufunc of `scipy.special`, does when it is given a `Value`."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ..value import Value
from . import numpy_table
from .devices import to_host
from .dtypes import read_only
from .errors import mistake
from .modes import Observer, state
from .pytrees import tree_leaves, tree_map

_WRITERS = ("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")


def call_numpy(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Use our op where one is needed. NumPy may do the rest, unless that would drop a gradient."""
    numpy_table.refuse_out(options)
    for observer in state.observers:
        if (result := observer.on_numpy(function, arguments, options)) is not None:
            return result
    if function in numpy_table.always():
        return numpy_table.always()[function](*arguments, **options)

    given = (tuple(arguments), options)
    values = [x for x in tree_leaves(given) if isinstance(x, Value)]
    tracked = state.recording and any(x.requires_grad for x in values)
    keeps_gradient = (tracked or state.origin) and function not in numpy_table.QUESTIONS
    if (keeps_gradient or _is_traced(values)) and (ours := _op_for(function)):
        return _call(ours, function, arguments, options)

    if not (tracked and function.__name__ in _WRITERS):
        plain, plain_options = tree_map(partial(_numbers, f"np.{function.__name__}"), given)
        result = function(*plain, **plain_options)
        if not (tracked and any(np.asarray(part).dtype.kind in "fc" for part in tree_leaves(result))):
            return result
    raise mistake(
        f"NumPy's {function.__name__} has no op behind it, and would lose the gradient. "
        "Build it from ops, declare it with @tn.op, or call it on x.numpy() if you want no gradient",
        TypeError,
    )


def _numbers(how: str, x: Any) -> Any:
    return read_only(to_host(x._escape(how))) if isinstance(x, Value) else x


def _is_traced(values: list[Value]) -> bool:
    """Would a tracer mind if these numbers left the graph? What stands in for a Python number may."""
    watched = any(type(observer).on_escape is not Observer.on_escape for observer in state.observers)
    return watched and any(type(x)._escape is Value._escape for x in values)


def _op_for(function: Any) -> Callable[..., Any] | None:
    """Whoever calls one of SciPy's ufuncs has imported SciPy, so we need not."""
    if ours := numpy_table.where_needed().get(function):
        return ours
    is_scipys = getattr(sys.modules.get("scipy.special"), function.__name__, None) is function
    return numpy_table.special().get(function.__name__) if is_scipys else None


def _call(ours: Callable[..., Any], function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Ours has the first of NumPy's parameters. Any other is refused, unless it is left at its default."""
    positions, names = _parameters(ours)
    if len(arguments) > positions or not names.issuperset(options):
        theirs = {} if isinstance(function, np.ufunc) else inspect.signature(function).parameters
        options = dict(list(zip(theirs, arguments))[positions:]) | options
        for name in [name for name in options if name not in names]:
            if options.pop(name) is not (theirs[name].default if name in theirs else None):
                raise mistake(
                    f"{function.__name__} of a Value does not take {name}=: leave it out", TypeError
                )
    return ours(*arguments[:positions], **options)


@cache
def _parameters(ours: Callable[..., Any]) -> tuple[int, set[str]]:
    """How many arguments it takes by position, and the names of all."""
    found = inspect.getfullargspec(inspect.unwrap(ours))
    return sys.maxsize if found.varargs else len(found.args), {*found.args, *found.kwonlyargs}
