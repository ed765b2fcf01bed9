"""The definitions in prelude.h one by one, for generated code that needs only some of them."""

import re
from functools import cache
from importlib.resources import files

_DEFINITION = re.compile(  # a comment, and a function or a type
    r"^(?:/\*.*\*/\n)?"
    r"(?:(?:INLINE|static inline) \w+ (\w+)\(.*(?:\}$|\{\n(?: .*\n)+\})|typedef .* (\w+);)",
    re.MULTILINE,
)


@cache
def definitions(qualifier: str) -> dict[str, str]:
    """By name, each after those that it uses. Functions are declared with this `qualifier`."""
    text = files(__package__).joinpath("prelude.h").read_text(encoding="ascii")
    return {m[1] or m[2]: re.sub("INLINE|static inline", qualifier, m[0]) for m in _DEFINITION.finditer(text)}
