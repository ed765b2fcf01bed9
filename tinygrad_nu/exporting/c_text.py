"""Users' text as C identifiers, comments and strings; numbers as tables; and the prelude's functions."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from ..compiler.c import prelude
from ..compiler.c.syntax import c_type, literal
from ..compiler.loops.expressions import number
from ..compiler.loops.views import BOOL, DType
from ..support.dtypes import Array

# Words of C and C++, and names that the standard headers or the compilers define.
_RESERVED = re.compile(
    r"""
    auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|int|long
    |register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile
    |while|asm|typeof|bool|true|false|nullptr|alignas|alignof|constexpr|static_assert|thread_local
    |and|or|not|xor|catch|class|concept|delete|explicit|export|friend|mutable|namespace|new|operator|private
    |protected|public|requires|template|this|throw|try|typeid|typename|using|virtual
    |linux|unix|i386|errno|math_errhandling|signgam|\w*_t
    """,
    re.VERBOSE,
)
_LIBRARY = re.compile(
    r"""
    (a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?|[lt]?gamma|fabs
    |ceil|floor|trunc|l?l?rint|l?l?round|nearbyint|fmod|modf|remainder|remquo|drem|frexp|ldexp|scalbl?n?
    |ilogb|copysign|nan|nextafter|nexttoward|fdim|fmax|fmin|fma|significand|finite|[jy][01n])[fl]?
    |is(nan|inf|finite|normal)|signbit|fpclassify|main|abs|index|exit|abort|free|[cm]alloc|printf|puts|rand
    |math|stdint|NAN|INFINITY|NULL|mem(cpy|set|move|cmp)|read|write|open|close|time|signal
    |remove|rename|tmp(file|nam)|f(close|flush|open|reopen|read|write|[gs]etpos|seek|tell|eof|error|wide)
    |setv?buf|v?(f|s|sn)?w?(print|scan)f|f?(get|put)(w?c|w?s|w?char)|ungetw?c|rewind|clearerr|perror|FILE|EOF
    |std(in|out|err|io|lib|def|arg|bool)|ato(f|i|ll?)|s?rand(om)?|realloc|atexit|getenv|system|bsearch|qsort
    |l{0,2}(abs|div)|mb(len|towc|stowcs)|wc(tomb|stombs)|memchr|string|ctype|limits|assert|raise|select
    |str(n?(cpy|cat|cmp)|coll|xfrm|r?chr|c?spn|pbrk|str|tok|error|len|ftime|dup|to(d|f|ld|u?ll?))
    |is(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit)|to(lower|upper)
    |is(greater|less)(equal)?|islessgreater|isunordered|clock|(diff|mk|asc|c|gm|local)time|(set|long)jmp
    |setlocale|localeconv|features
    """,
    re.VERBOSE,
)
_PORTABLE = {  # in place of what prelude.h takes from GNU C
    "MAD": "#define MAD(a, b, c) ((a) * (b) + (c))",
    "log_gamma": "static inline double log_gamma(double x) { return x == -INFINITY ? x : lgamma(x); }",
}


def stored_type(dtype: DType) -> str:
    return "uint8_t" if dtype == BOOL else c_type(dtype)


def is_taken(name: str) -> bool:
    """Could a function of this name clash with the language, its library or the prelude?"""
    return bool(_RESERVED.fullmatch(name) or _LIBRARY.fullmatch(name)) or name in _prelude()


class Identifiers:
    """Hands out names that differ from each other. They are in lower case, where there are few macros."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def new(self, text: str, otherwise: str = "tensor", prefix: str = "") -> str:
        stem = "_".join(re.findall("[a-z0-9]+", text.lower()))[:48].rstrip("_")
        name = stem = f"{prefix or otherwise}_{stem}".rstrip("_") if prefix or stem[:1] < "a" else stem
        count = 1
        while name in self._taken or _RESERVED.fullmatch(name):
            name = f"{stem}_{(count := count + 1)}"
        self._taken.add(name)
        return name


def plain(text: str) -> str:
    """For a comment. Nothing stays that could end it, nest in it, join lines or make a trigraph."""
    return re.sub(r"[^][A-Za-z0-9 _.,:'()<>-]", "_", text)


def string(data: bytes) -> str:
    """An octal escape has at most three digits, so it cannot swallow the next character."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data)
    return f'"{"".join(escaped)}"'


def table(declaration: str, items: Iterable[str], per_line: int = 6) -> str:
    items = list(items)
    rows = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    return "\n".join([f"static const {declaration}[{len(items)}] = {{", *(f"  {row}," for row in rows), "};"])


def numbers(array: Array) -> list[str]:
    """The shortest digits that read back as the same bits."""
    flat = array.ravel()
    if flat.dtype.kind != "f" or not np.isfinite(flat).all():
        return [literal(number(x, flat.dtype)) for x in flat]
    with np.printoptions(legacy=False):
        return [str(x) + "f" * (flat.itemsize == 4) for x in flat]


def comment(paragraphs: Iterable[str]) -> str:
    return "/* " + textwrap.indent("\n".join(paragraphs), "   ").lstrip() + " */"


def _prelude() -> dict[str, str]:
    return _PORTABLE | prelude.definitions("static inline") | _PORTABLE  # they come first, and win


def prelude_for(code: str) -> list[str]:
    """The definitions that the code uses, and those that they use in turn."""
    used, definitions = set(re.findall(r"\w+", code)), []
    for name, text in reversed(_prelude().items()):
        if name in used:
            definitions.append(text)
            used.update(re.findall(r"\w+", re.sub(r"/\*.*\*/", "", text)))
    return definitions[::-1]
