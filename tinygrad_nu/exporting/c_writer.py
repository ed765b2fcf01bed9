"""A program as `net.c` and `net.h`: C99 that needs only libm, and keeps nothing between calls."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..compiler.c.syntax import block
from ..ir.program import Tensor
from .c_planning import plan
from .c_program import Address, Code, member
from .c_text import Identifiers, comment, is_taken, plain, prelude_for, stored_type, string, table
from .tracing import Exported, ExportError

_LONGEST_STRING = 4095  # bytes: all that C99 promises
_LOCALS = "workspace", "work", "fault"
_BYTES = {"float": 4, "double": 8} | {f"{u}int{8 * n}_t": n for u in ("", "u") for n in (1, 2, 4, 8)}
_QUIET = """\
/* A model may compare a tensor with itself, or an unsigned one with 0. */
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif"""


class _Parameter(NamedTuple):
    name: str
    tensor: Tensor
    is_input: bool

    def __str__(self) -> str:
        return f"{'const ' * self.is_input}{stored_type(self.tensor.dtype)} *{self.name}"


def files(exported: Exported, name: str) -> dict[str, bytes]:
    """`name` is the files' stem. The function has that name too, with `_` for each `-` or `.`."""
    function = re.sub("[-.]", "_", name)
    about = f"the C function is named after the file, and {function!r}"
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", function):
        raise ExportError(f"{about} is no name in C. Use an ASCII letter, then letters, digits and _: net.c")
    if is_taken(function):
        raise ExportError(f"{about} already has a meaning in C. Choose another, such as {function}_net.c")
    program = exported.program
    identifiers = Identifiers([function, f"{function}_workspace", *_LOCALS])
    parameters = [
        _Parameter(identifiers.new(text), x, n < len(program.inputs))
        for n, (text, x) in enumerate(
            zip(exported.inputs + exported.outputs, program.inputs + program.outputs)
        )
    ]
    code = Code(identifiers)
    statements = code.statements(plan(program), [Address(x.name) for x in parameters], Counter())
    signature = f"int {function}({', '.join([*map(str, parameters), 'void *workspace'])})"
    texts = list(_metadata(exported.metadata, function, identifiers))
    parts = {
        ".c": _source(name, function, signature, parameters, code, statements),
        ".h": _header(function, signature, parameters, +code.workspace, texts),
    }
    return {suffix: ("\n\n".join(part) + "\n").encode("ascii") for suffix, part in parts.items()}


def _source(
    name: str, function: str, signature: str, parameters: list[_Parameter], code: Code, statements: list[str]
) -> list[str]:
    kernels = [
        f"static void {kernel}({takes}) {{\n{body}\n}}" for (takes, body), kernel in code.kernels.items()
    ]
    may_fail, has_work = "&fault" in code.used, any(base.startswith("work->") for base in code.used)
    body = [
        f"{function}_workspace *work = workspace;" if has_work else "(void)workspace;",
        *(f"(void){x.name};" for x in parameters if x.name not in code.used),
        *["int32_t fault = 0;"] * may_fail,
        *statements,
        f"return fault ? {function.upper()}_BAD_INDEX : 0;" if may_fail else "return 0;",
    ]
    return [
        f"/* Exported by tinygrad_nu. {name}.h says how to call it. The entry point is at the end. */",
        f'#include "{name}.h"\n\n#include <math.h>',
        _QUIET,
        *code.constants,
        *prelude_for("\n".join(body for _, body in code.kernels)),
        *kernels,
        "\n".join(block(signature, body)),
    ]


def _header(
    function: str, signature: str, parameters: list[_Parameter], entries: Counter[str], texts: list[str]
) -> list[str]:
    prefix = function.upper()
    entries = entries or Counter(uint8_t=1)  # C has no empty struct
    kinds = sorted(entries, key=lambda kind: -_BYTES[kind])  # so that only the end is padded
    size = sum(entries[kind] * _BYTES[kind] for kind in kinds)
    width = max(len(x.name) for x in parameters)
    about = [
        *(
            f"{x.name:{width}}  {'input ' if x.is_input else 'output'}  {x.tensor.type}"
            + ", each 0 or 1" * (x.tensor.dtype.kind == "b")
            for x in parameters
        ),
        "",
        "Arrays are in row-major order. An output must overlap no other array.",
        f"`workspace` is a {function}_workspace, or {prefix}_WORKSPACE_BYTES bytes aligned as by malloc.",
        "It need not be cleared. Calls may run at the same time, if each has its own.",
        f"Returns 0, or {prefix}_BAD_INDEX if an index was out of range: the outputs then mean nothing.",
    ]
    members = [f"{kind} {member(kind)}[{entries[kind]}];" for kind in kinds]
    return [
        "/* Exported by tinygrad_nu. It is C99, and needs only the math library: link with -lm. */",
        f"#ifndef {prefix}_H_INCLUDED\n#define {prefix}_H_INCLUDED\n\n#include <stdint.h>",
        f"#define {prefix}_BAD_INDEX 1\n#define {prefix}_WORKSPACE_BYTES {size + -size % _BYTES[kinds[0]]}",
        "\n".join(block("typedef struct", members)) + f" {function}_workspace;",
        *texts,
        '#ifdef __cplusplus\nextern "C"\n#endif\n' + f"{comment(about)}\n{signature};",
        "#endif",
    ]


def _metadata(metadata: dict[str, str | list[str]], function: str, identifiers: Identifiers) -> Iterator[str]:
    """Text in UTF-8. It takes no space in a program that does not use it."""
    for key, value in metadata.items():
        name = identifiers.new(key, prefix=function)
        texts = [x.encode(errors="surrogatepass") for x in ([value] if isinstance(value, str) else value)]
        if any(len(text) > _LONGEST_STRING for text in texts):
            raise ExportError(f"C99 strings end at {_LONGEST_STRING} bytes: split the metadata {key!r} up")
        lines = [f"/* {plain(key)} */"]
        if isinstance(value, str):
            lines.append(f"static const char {name}[] = {string(texts[0])};")
        else:
            lines.append(f"#define {name.upper()}_COUNT {len(texts)}")
            lines += [table(f"char *const {name}", map(string, texts))] if texts else []
            if any(0 in text for text in texts):  # where strlen would stop short
                lengths = identifiers.new("lengths", prefix=name)
                lines.append(table(f"uint16_t {lengths}", (str(len(text)) for text in texts), per_line=16))
        yield "\n".join(lines)
