"""From a list of ops back to expressions: nested where that reads well, and with names where it does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..ir.numpy_writer import Code
from ..value import Value
from .tape import Call, leading_to

LONGEST = 64  # characters in an expression that is nested inside another


class Line(NamedTuple):
    """`name = code`, which computes `value`."""

    name: str
    code: Code
    value: Value


def formula(
    result: Value,
    calls: Sequence[Call],
    known: Mapping[Value, Code],
    spell: Callable[[Call, Mapping[Value, Code]], Code],
    temporary: Callable[[], str],
) -> tuple[list[Line], Code | None]:
    """The lines that name what `calls` use twice, and then the expression for `result`.

    `spell` writes one call, given the spellings so far. The expression is `None` if `result` is neither in
    `known` nor made by `calls`.
    """
    calls = leading_to([result], calls, known)
    uses = Counter(value for call in calls for value in call.inputs)
    codes = {value: known[value] for value in (*uses, result) if value in known}
    lines = []
    for call in calls:
        code = spell(call, codes)
        # An op that is spelled as just its input, such as `identity`, needs no name of its own.
        renames = any(code == codes.get(value) and uses[value] > 1 for value in call.inputs)
        simple = renames or code.text.isidentifier() or call.out is result
        if not simple and (uses[call.out] > 1 or len(code.text) > LONGEST):
            lines.append(Line(temporary(), code, call.out))
            code = Code(lines[-1].name)
        codes[call.out] = code
    return lines, codes.get(result)
