"""A gradient as a formula with its numbers, in which any term can be replaced and the result recomputed."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import ops
from ..backward import apply_rule
from ..ir.python_text import Code
from ..operation import Op
from ..ops.axes import broadcasts_to
from ..ops.normalization import layernorm_backward
from ..show import notation
from ..support.dtypes import Array
from ..support.modes import Observer, setting
from ..value import Value
from .edges import Edge

# How to build a term: a term, a number, or a tuple of an op, its operands' recipes and perhaps its options.
Recipe = Any

_LARGEST = 20_000_000  # entries that a changed formula may broadcast to
_LONG = 60  # characters, beyond which a term that has a name goes by it
_GUARDS = {"identity", "astype", "reshape", "broadcast_to", "multiply", "divide", "logical_or"}


@dataclass(eq=False)
class Term:
    """`op(*args, **options)` and its result, or with no op, a tensor or number that the formula reads."""

    array: Array
    op: Op | None = None
    args: tuple[Term, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    is_gradient: bool = False  # does it depend on an upstream gradient?
    name: str | None = None
    source: Value | None = None  # the node whose value, or whose gradient, this is
    edge: Edge | None = None  # whose rule it belongs to

    @property
    def kind(self) -> str | None:
        return self.op.name if self.op and self.op.built_in else None

    @property
    def number(self) -> float | None:
        """Its value, if it is written as a number."""
        return self.array.item() if not (self.op or self.name or self.array.ndim) else None

    def belonging_to(self, edge: Edge) -> Term:
        """Mark a term that was just built, and those inside it that are new, as parts of an edge's rule."""
        if self.edge is None:
            self.edge = edge
            for arg in self.args:
                arg.belonging_to(edge)
        return self

    def __str__(self) -> str:
        return self.text()

    def text(self, beside: Term | None = None) -> str:
        """As a user would write it. Long terms that it shares with the one `beside` it are left out."""
        shared = {*Formula(beside).terms} - {self, beside} if beside else set()
        code = self._code({term: Code("(...)") for term in shared if term.op and len(str(term)) > _LONG})
        return code.text if code else notation.entries(self.array) if self.array.ndim else f"{self.array:.6g}"

    def _code(self, known: dict[Term, Code | None]) -> Code | None:
        if self.op is None:
            return Code(self.name) if self.name else None
        if self not in known:
            node = Value._wrap(self.array)
            node.op, node.options = self.op, self.options
            node.inputs = tuple(Value._wrap(arg.array) for arg in self.args)
            names = {x: code for x, arg in zip(node.inputs, self.args) if (code := arg._code(known))}
            code = names.get(node.inputs[0]) if self.op is ops.identity else notation.formula(node, names)
            if code and len(code.text) > (_LONG if self.name else 4 * _LONG):
                code = Code(self.name or "(...)")
            known[self] = code
        return known[self]


def build(recipe: Recipe, current: Mapping[Term, Term] = {}) -> Term:
    """Compute a recipe. A term in it that has a `current` version stands for that."""
    if isinstance(recipe, Term):
        return current.get(recipe, recipe)
    if not isinstance(recipe, tuple):
        return Term(np.asarray(float(recipe)))
    op, *operands = recipe
    options = op.signature.option_defaults | (operands.pop() if isinstance(operands[-1], dict) else {})
    args = tuple([build(operand, current) for operand in operands])
    arrays = [arg.array for arg in args]
    if op.broadcasts and math.prod(x.size for x in arrays) > _LARGEST and _size(op, arrays) > _LARGEST:
        raise ValueError("too large")
    return Term(op.compute(arrays, options), op, args, options, any(arg.is_gradient for arg in args))


def _size(op: Op, arrays: list[Array]) -> int:
    shapes = [x.shape for x in arrays]
    if op is ops.matmul:
        shapes = [(*shapes[0][:-1], 1), (*shapes[1][:-2], 1, shapes[1][-1])]
    return math.prod(np.broadcast_shapes(*shapes))


def with_operand(term: Term, position: int, operand: Recipe) -> Recipe:
    return term.op, *term.args[:position], operand, *term.args[position + 1 :], term.options


class Formula:
    """The terms behind a result, each after its operands."""

    def __init__(self, result: Term) -> None:
        self.result = result
        self.terms: list[Term] = []
        self.uses: dict[Term, list[tuple[Term, int]]] = {result: []}  # by which term, as which operand
        stack = [(result, enumerate(result.args))]
        while stack:
            term, operands = stack[-1]
            for position, arg in operands:
                self.uses.setdefault(arg, []).append((term, position))
                if len(self.uses[arg]) == 1:
                    stack.append((arg, enumerate(arg.args)))
                    break
            else:
                self.terms.append(stack.pop()[0])

    @property
    def is_short(self) -> bool:
        """Is it short enough to search and to quote? A rule with a loop in it may not be."""
        return len(self.terms) <= 200

    def changed(self, changes: Mapping[Term, Recipe], keeps_labels: bool = False) -> Term | None:
        """The result with some terms replaced, or None if that cannot be computed."""
        current: dict[Term, Term] = {}
        with suppress(Exception):  # most often, shapes that do not fit
            for term in self.terms:
                if current and not current.keys().isdisjoint(term.args):
                    new = build((term.op, *term.args, term.options), current)
                    current[term] = replace(term, array=new.array, args=new.args) if keeps_labels else new
                if term in changes:
                    current[term] = build(changes[term], current)
            return current.get(self.result, self.result)
        return None


def rule_formula(edge: Edge, upstream: Term, read: Callable[[int | None], Term]) -> Term:
    """What an edge's rule computes. `read` gives the term for an input's position, or for None the output."""
    node, g = edge.copy(edge.out, edge.arrays), Value._wrap(upstream.array)
    known = {g: upstream, node: read(None)} | {x: read(at) for at, x in enumerate(node.inputs)}
    known = {x: replace(term, edge=edge) for x, term in known.items()}
    with setting(observers=(writer := _Writer(known, edge),), recording=False):
        result = apply_rule(node, edge.position, g)
        if node.op.broadcasts and broadcasts_to(edge.x.shape, result.shape):
            result = ops.sum_to(result, edge.x.shape)
    return writer.term(result)


class _Writer(Observer):
    """Makes a term of each op that a rule applies, and one term of ops that are the same."""

    def __init__(self, known: dict[Value, Term], edge: Edge) -> None:
        self.known, self.edge = known, edge
        self.shared: dict[Hashable, Term] = {}

    def term(self, x: Value) -> Term:
        if x not in self.known:
            key = x if x.ndim else (x.dtype, x._array.item())
            self.known[x] = self.shared.setdefault(key, Term(x._array, edge=self.edge))
        return self.known[x]

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        if op is layernorm_backward and op.composition:
            self.known[out] = self.term(op.composition(*inputs, **options))
            return
        args = tuple(map(self.term, inputs))
        term = Term(out._array, op, args, options, any(arg.is_gradient for arg in args), edge=self.edge)
        with suppress(ValueError):  # it only looks like that form
            if (recipe := _as_on_a_blackboard(term)) and _same((plain := build(recipe)).array, term.array):
                term = plain.belonging_to(self.edge)
        self.known[out] = self.shared.setdefault((op, args, repr(options)), term)


def _as_on_a_blackboard(term: Term) -> Recipe:
    """Where a rule is written for speed or for safety, the form in which people make their mistakes."""
    match term:
        case Term(kind="where", args=(mask, x, Term(number=0))):
            return ops.multiply, x, mask
        case Term(kind="multiply", args=(x, Term(kind="divide", args=(Term(number=1), divisor)))):
            return ops.divide, x, divisor
        case Term(kind="mean", args=(Term(kind="multiply", args=(Term(kind="subtract") as a, b)),)) if a is b:
            return (ops.var, a.args[0], term.options) if a.args[1].kind == "mean" else None
        case Term(kind="matmul", args=(Term(kind="swapaxes", args=(a,)), Term(kind="reshape", args=(g,)))):
            if a.kind == "reshape" and (shape := g.array.shape[:-1]) == a.args[0].array.shape[:-1]:
                batch = tuple(range(len(shape) - 1))
                return ops.sum, (ops.matmul, transposed(a.args[0]), g), {"axis": batch}
    return None


def transposed(recipe: Recipe) -> Recipe:
    return ops.swapaxes, recipe, {"axis1": -1, "axis2": -2}


def tidied(result: Term, named: Sequence[Term]) -> Formula:
    """Without what makes no difference at these numbers, and with the `named` tensors where they occur."""
    formula, done = Formula(result), 0
    if not (result.array.any() and np.isfinite(result.array).all()):  # then nothing makes a difference
        return formula
    while done < len(formula.terms) and formula.is_short:
        term, done = formula.terms[done], done + 1
        simpler = []
        reads_tensor = any(
            x.source is not None and not x.is_gradient for x in term.args if x.array.dtype != bool
        )
        if term.kind in _GUARDS and term.source is None and not (reads_tensor and len(term.args) > 1):
            simpler = [arg for arg in term.args if arg.is_gradient == term.is_gradient]
        if (
            term.op
            and not term.is_gradient
            and term.array.dtype.kind == "f"
            and np.unique(term.array).size > 1
        ):
            simpler += [replace(x, edge=term.edge) for x in named if _same(x.array, term.array)]
        for other in simpler:
            if (new := formula.changed({term: other}, True)) and _same(new.array, result.array):
                later = len(formula.terms) - done
                formula = Formula(new)
                done = max(0, len(formula.terms) - later)
                break
    return formula


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-12 * np.abs(b * 1.0).max(initial=0))
