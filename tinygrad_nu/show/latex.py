"""Names, numbers and ops as LaTeX, in commands that amsmath, MathJax and KaTeX all have."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from ..ir.numpy_writer import Writer
from ..ir.program import Step, Tensor
from ..ir.python_text import Code, Precedence
from ..support.devices import to_host
from ..support.dtypes import Array
from ..value import Value
from .notation import Notation

SIDE = 6  # a matrix with more rows or columns has dots in its middle

_GREEK = {
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu",
    "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega",
    "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega",
}  # fmt: skip
_ESCAPES = {c: f"\\{c}" for c in "#$%&_{} "} | {
    "\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", "∇": r"\nabla ", ":": "{:}", "=": "{=}", "'": "{'}",
    "-": "{-}",
}  # fmt: skip
_FUNCTIONS = {"exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "det"}
_INFIX = {
    "add": ("+", Precedence.SUM), "subtract": ("-", Precedence.SUM), "matmul": (r"\,", Precedence.PRODUCT),
    "equal": ("=", Precedence.COMPARISON), "not_equal": (r"\ne", Precedence.COMPARISON),
    "less": ("<", Precedence.COMPARISON), "less_equal": (r"\le", Precedence.COMPARISON),
    "greater": (">", Precedence.COMPARISON), "greater_equal": (r"\ge", Precedence.COMPARISON),
}  # fmt: skip


def escaped(text: str) -> str:
    """Users' text, in which no character is a command."""

    def escape(c: str) -> str:
        *kind, letter = unicodedata.name(c, "?").lower().replace("lamda", "lambda").split()
        letter = letter.title() if "capital" in kind else letter
        if kind[:1] == ["greek"] and len(kind) == 3 and letter in _GREEK:
            return f"\\{letter} "
        return _ESCAPES.get(c, c if c.isascii() else rf"\text{{{c}}}")

    return "".join(map(escape, text))


def symbol(name: str) -> str:
    r"""A variable's name as a mathematician writes it.

    >>> print(symbol("w1"), symbol("h_t"), symbol("beta"), symbol("head.weight"))
    w_{1} h_{t} \beta \mathrm{head.weight}
    """
    if name == "loss":
        return "L"
    if name.endswith("′") and len(name) > 1:
        return symbol(name[:-1]) + "'"
    parts = re.fullmatch(r"([^\W\d_]+)(?:_?(\d+)|_([^\W_]+))?", name)
    if not parts or not (len(parts[1]) == 1 or parts[1] in _GREEK):
        return rf"\mathrm{{{escaped(name)}}}"
    letter = f"\\{parts[1]}" if parts[1] in _GREEK else escaped(parts[1]).strip()
    return f"{letter}_{{{parts[2] or symbol(parts[3])}}}" if parts[2] or parts[3] else letter


def partial(output: str, name: str) -> str:
    return rf"\frac{{\partial {symbol(output)}}}{{\partial {symbol(name)}}}"


def tangent(name: str) -> str:
    return re.sub(r"^(\\mathrm.*|[^_]+)", r"\\dot{\1}", symbol(name))


def aligned(rows: Iterable[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\[1ex]\n".join(rows) + "\n\\end{aligned}"


def fits(array: Array) -> bool:
    """Can all its entries stand beside a formula?"""
    return array.ndim <= 2 and all(0 < side <= SIDE for side in array.shape)


def entries(array: Array) -> str:
    """A number, a row or a matrix. A tensor with more axes is a column of its matrices."""
    array = to_host(array)
    if array.ndim == 0:
        mantissa, _, exponent = f"{float(array):.4g}".partition("e")
        special = {"nan": r"\mathrm{NaN}", "inf": r"\infty", "-inf": r"-\infty", "-0": "0"}
        return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else special.get(mantissa, mantissa)

    def shown(size: int) -> list[int | None]:
        return [*range(size)] if size <= SIDE else [0, 1, None, size - 2, size - 1]

    def cell(row: int | None, column: int | None) -> str:
        if row is None or column is None:
            return r"\cdots" if row is not None else r"\vdots" if column is not None else r"\ddots"
        return entries(np.asarray(matrix[row, column]))

    matrix = array[:, None] if array.ndim > 2 else np.atleast_2d(array)
    rows = [" & ".join(cell(i, j) for j in shown(matrix.shape[1])) for i in shown(len(matrix))]
    return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"


def nameless(value: Value) -> Code:
    """A number in a formula, or a tensor that a rule brought in from outside the graph."""
    if value.name is not None or not fits(value._array):
        return Code(symbol(value.name or "constant"))
    text = entries(value._array)
    return Code(text, Precedence.SUM if text.startswith("-") or r"\times" in text else Precedence.ATOM)


def _at(code: Code, precedence: int) -> str:
    return code.text if code.precedence >= precedence else rf"\left({code}\right)"


def _raised(base: Code, exponent: object) -> Code:
    """A derivative is a fraction, which needs brackets as any other does."""
    text = rf"\left({base}\right)" if base.text.startswith(r"\frac") else _at(base, Precedence.ATOM)
    return Code(f"{text}^{{{exponent}}}", Precedence.POWER)


class Latex(Writer):
    longest = 240  # commands make the same formula four times as long

    def constant(self, tensor: Tensor, reader: Step | None = None) -> Code:
        return nameless(tensor.value)

    def expression(self, step: Step, operands: list[Code]) -> Code:
        a, b, kind = operands[0], operands[-1], step.kind
        if kind in _INFIX or kind == "multiply":
            times = r"\odot" if all(x.shape for x in step.inputs) else r"\cdot"
            sign, precedence = _INFIX.get(kind, (times, Precedence.PRODUCT))
            mixed = a.precedence == precedence and (r"\odot" if kind == "matmul" else r" \, ") in a.text
            return Code(f"{_at(a, precedence + mixed)} {sign} {_at(b, precedence + 1)}", precedence)
        if kind in _FUNCTIONS:
            return Code(rf"\{kind}\left({a}\right)", Precedence.POWER)
        match kind:
            case "divide" if r"\partial" in a.text:
                return Code(
                    rf"{_at(a, Precedence.PRODUCT)} \big/ {_at(b, Precedence.POWER)}", Precedence.PRODUCT
                )
            case "divide":
                return Code(rf"\frac{{{a}}}{{{b}}}")
            case "power" | "square":
                return _raised(a, b if kind == "power" else 2)
            case "astype" if all(x.dtype.kind == "f" for x in (step.inputs[0], step.output)):
                return a  # a change of precision has no place in a formula
            case "negative":
                return Code(f"-{_at(a, Precedence.POWER)}", Precedence.SUM)
            case "sqrt":
                return Code(rf"\sqrt{{{a}}}")
            case "abs":
                return Code(rf"\left|{a}\right|")
        return self._as_typed(step, operands)

    def _as_typed(self, step: Step, operands: list[Code]) -> Code:
        """An op that has no sign of its own is written as in the library, around its operands."""
        marks = [x if x.text == "0" else Code(f"\0{n}\0") for n, x in enumerate(operands)]
        typed = Notation().expression(step, marks)
        if typed in (marks[0].then(".T"), marks[0].then(".mT")):
            return _raised(operands[0], r"\top")
        if typed == marks[0]:
            return operands[0]
        pieces = typed.text.split("\0")  # text, an operand's number, text, and so on
        written = [
            _at(operands[int(piece)], Precedence.POWER if not pieces[n - 1] else 0)
            if n % 2
            else piece and rf"\mathrm{{{escaped(piece.replace(', ', ','))}}}"
            for n, piece in enumerate(pieces)
        ]
        return Code("".join(written), min(typed.precedence, Precedence.POWER))
