"""What a compiled function cannot do with a `Value`, and what to write instead."""

from __future__ import annotations

from itertools import takewhile

from ...support import errors
from ...support.provenance import Source, callers, is_library, module_of, user_site


class TraceError(RuntimeError):
    """The function did something that a fixed sequence of ops cannot repeat."""


_RETURN_IT = "Return the Value, and read it outside the compiled function"
_OWN_READS = ("Conversions.", "Value.")  # the user has called one of these, and not some other function
_READS = {
    "bool": (
        "`if`, `and`, `or`, `min` or `max` on a Value",
        "Choose with tn.where, tn.minimum or tn.maximum, or return the Value and branch outside",
    ),
    "index": (
        "using a Value as a Python integer, such as an index into a list or an ndarray,",
        "Index a Value instead, as in tn.Value(table)[t], or pass a size as a Python int",
    ),
    "slice": ("a slice whose bound is a Value", "In place of x[i : i + n], write x[i + np.arange(n)]"),
    "array": (
        "converting a Value to an ndarray",
        "Use tn's or NumPy's functions on the Value itself, or put the NumPy code in a @tn.op",
    ),
    "copy": ("a copy or pickle of a Value", "Use x.detach()"),
    "format": ("formatting a Value", _RETURN_IT),
    **{name: (f".{name}()", _RETURN_IT) for name in ("item", "numpy", "tolist")},
    **{name: (f"{name}() of a Value", _RETURN_IT) for name in ("float", "int", "round")},
}


def reading_numbers(how: str) -> TraceError:
    call, fix = _READS.get(how) or (
        f"{how}, which has no op behind it,",
        "Build it from ops, or declare it with @tn.op",
    )
    ours = list(takewhile(lambda frame: is_library(module_of(frame)), callers()))
    names = [frame.f_code.co_qualname.removesuffix(".__init__") for frame in ours]
    if any(name.startswith("Conversions.") for name in names[:-1]) and not names[-1].startswith(_OWN_READS):
        public = [name for name in names if "<" not in name and not name.rpartition(".")[2].startswith("_")]
        call, fix = public[-1], "Do that outside the compiled function, and pass in what it gives"
        call += ", which reads a Value,"
    line = Source.at(user_site()).text
    return TraceError(
        f"{errors.here()}: {call} needs the Value's numbers, but a compiled function does not run its Python "
        f"again when they change. {fix}" + (line and f"\n    {line}")
    )
