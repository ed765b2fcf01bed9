"""The ops that one rule ran, as a formula: in the library's notation, or in LaTeX."""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..ir.numpy_writer import Line, Writer
from ..ir.program import Program, Step
from ..ir.python_text import Code
from ..operation import constant
from ..support.dtypes import Array
from ..value import Value
from . import latex
from .notation import Notation, gradient_of, tangent_of


class Graph(NamedTuple):
    """What all the steps of one pass share."""

    output: Value
    names: Mapping[Value, Code]
    taken: set[str]
    is_forward_mode: bool

    def latex_derivative(self, x: Value) -> str:
        name = self.names[x].text
        return (
            latex.tangent(name) if self.is_forward_mode else latex.partial(self.names[self.output].text, name)
        )


class RuleText(NamedTuple):
    graph: Graph
    node: Value
    position: int
    program: Program  # from the derivative that arrives, to the contribution

    @property
    def _ends(self) -> tuple[Value, Value]:
        """The sender and the receiver."""
        x = self.node.inputs[self.position]
        return (x, self.node) if self.graph.is_forward_mode else (self.node, x)

    def plain(self) -> str:
        """The rule as a user of the library would write it."""
        derivative = tangent_of if self.graph.is_forward_mode else gradient_of
        sender, receiver = (derivative(self.graph.names[x].text) for x in self._ends)
        lines, code = self._written(Notation(), sender, str)
        where = "; ".join(f"{line.name} = {line.code}" for line in lines)
        return f"{receiver} += {code}" + (where and f" where {where}")

    def latex(self, result: Array | None) -> str:
        """Rows of an `aligned` environment: the op on the left, and its rule on the right."""
        names, writer = self.graph.names, latex.Latex()
        sender, receiver = map(self.graph.latex_derivative, self._ends)
        operands = [
            Code(latex.symbol(names[x].text)) if x in names else latex.nameless(x) for x in self.node.inputs
        ]
        forward = (
            f"{latex.symbol(names[self.node].text)} &= {writer.expression(Step.of(self.node), operands)}"
        )
        lines, code = self._written(writer, sender, latex.symbol)
        numbers = "" if result is None or not latex.fits(result) else f" = {latex.entries(result)}"
        rows = [rf"{forward} & {receiver} &\mathrel{{+}}= {code}{numbers}"]
        rows += [rf"&& \text{{where }} {line.name} &= {line.code}" for line in lines]
        return " \\\\\n".join(rows)

    def reads(self) -> dict[str, Value]:
        """The forward values in the rule, as they were when the op read them."""
        names, as_read = self.graph.names, dict(zip(self.node.inputs, self.node._read))
        read = [x.value for step in self.program.steps for x in step.inputs if x.value in names]
        return {names[x].text: constant(as_read.get(x, x._array)) for x in read}

    def _written(self, writer: Writer, sender: str, symbol: Callable[[str], str]) -> tuple[list[Line], Code]:
        program, names = self.program, self.graph.names
        known = {x: Code(symbol(names[x.value].text)) for x in program.tensors() if x.value in names}
        known[program.inputs[0]] = Code(sender)
        spare = (symbol(name) for n in itertools.count(1) if (name := f"u{n}") not in self.graph.taken)
        lines, (code,) = writer.write(program, known, {}, spare)
        return lines, code
