"""Searching the mutations of a formula: for one that makes a wrong gradient, or that fixes a wrong rule."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .. import ops
from ..ops.axes import broadcasts_to
from ..support.dtypes import Array
from .formulas import Formula, Term, build, rule_formula, tidied, with_operand
from .handwritten.answers import Answer
from .mutations import Mutation, mutations
from .report import Diagnosis
from .rules.rule_check import RuleCheck

# How many entries a search may compute, where each term counts as _CALL more.
_SINGLES, _PAIRS, _CALL = 2e8, 5e7, 1000


def make_mistake(formula: Formula, at_hand: Sequence[Term], answer: Answer) -> Diagnosis | None:
    """How the right formula must be changed to give the answer: by one mutation, or else by two."""
    if not formula.is_short:
        return None
    factors = [x for term in formula.terms if term.is_gradient for x in term.args if not x.is_gradient]
    at_hand = [*at_hand, *[x for x in dict.fromkeys(factors) if x.op][:3]]
    tried: dict[object, Mutation] = {}  # one for each different result
    if found := _one_mutation(formula, at_hand, answer, tried, _SINGLES):
        return found
    if np.count_nonzero(answer.given) < 3:  # so many more tries would match a number or two by chance
        return None
    pairs = ((a, b) for at, b in enumerate(tried.values()) for a in itertools.islice(tried.values(), at))
    for a, b in itertools.islice(pairs, _affordable(formula, _PAIRS)):
        both = a.changes.keys().isdisjoint(b.changes) and formula.changed(a.changes | b.changes)
        if both and answer.is_explained_by(_fitted(both, answer)):
            return _diagnosis([a, b], both)
    # Whoever starts from another gradient often skips a step, so that gets a whole search of its own.
    for start in itertools.islice(filter(_changes_upstream, tried.values()), 2):
        other = Formula(formula.changed(start.changes, keeps_labels=True) or formula.result)
        if found := _one_mutation(other, at_hand, answer, {}, _PAIRS):
            return _diagnosis([start])._replace(hint=f"{_in_words(start)}. Also, {found.hint}")
    return None


def _changes_upstream(mutation: Mutation) -> bool:
    """Does it put one gradient in place of another, everywhere?"""
    old, new = mutation.term, mutation.edit.recipe
    is_exchange = mutation.edit.cause == "operand" and isinstance(new, Term) and old in mutation.changes
    return is_exchange and old.is_gradient and new.is_gradient


def _one_mutation(
    formula: Formula, at_hand: Sequence[Term], answer: Answer, tried: dict[object, Mutation], effort: float
) -> Diagnosis | None:
    """One mutation, or other coefficients in one sum, or one mutation and a constant factor."""
    scaled = None
    for mutation, mutant in _mutants(formula, at_hand, effort):
        if answer.is_explained_by(array := _fitted(mutant, answer)):
            return _diagnosis([mutation], mutant)
        if not answer.is_right(array):
            tried.setdefault((array.shape, hash(array.tobytes())), mutation)
        may_scale = not scaled and (mutant.array.size > 2 or mutation.edit.cause == "upstream")
        if may_scale and (factor := answer.multiple_of(array)):
            found = _diagnosis([mutation])
            also = "its sign is wrong" if math.isclose(factor, -1, rel_tol=1e-3) else ""
            scaled = found._replace(hint=f"{found.hint}. Also, {also or f'it is {factor:.4g} times that'}")
    return next(_weighted_terms(formula, answer), scaled)


def _fitted(term: Term, answer: Answer) -> Array:
    """A formula that lacks a factor may also lack the shape that the factor gave it."""
    if term.array.shape != answer.given.shape == answer.shape and broadcasts_to(
        term.array.shape, answer.shape
    ):
        return np.broadcast_to(term.array, answer.shape)
    return term.array


def fix_rule(check: RuleCheck) -> Iterator[Diagnosis]:
    """One change to the rule, as its author wrote it, that makes it right."""
    edge = check.edge
    if check.error:
        return
    names = [edge.node.op.signature.input_name(at) for at in range(len(edge.arrays))]
    inputs = [Term(x, name=name, source=v) for x, name, v in zip(edge.arrays, names, edge.node.inputs)]
    g = Term(check.upstream, is_gradient=True, name="g", source=edge.node)
    out = Term(edge.out, name="out", source=edge.node)
    formula = tidied(rule_formula(edge, g, lambda at: out if at is None else inputs[at]), [])
    if not (formula.is_short and formula.result.is_gradient):  # it may be computed in NumPy, out of sight
        return
    functions = [term for term in formula.terms if len(term.args) == 1 and not term.is_gradient]
    squares = [build((ops.power, x, 2)) for x in inputs[:3]]
    for mutation, mutant in _mutants(formula, [g, out, *inputs[:6], *functions[:3], *squares], _SINGLES):
        if check.is_right(mutant.array) and np.any(mutant.array):
            yield _as_fix(mutation)


def _as_fix(mutation: Mutation) -> Diagnosis:
    edit, (old, recipe) = mutation.edit, next(iter(mutation.changes.items()))
    new, others = build(recipe), ", and the same elsewhere," * (len(mutation.changes) > 1)
    hint = f"{_quoted(new, old)} in place of {_quoted(old, new)}{others} makes it right"
    if edit.part and edit.recipe == (ops.multiply, mutation.term, edit.part):
        hint = f"a factor {_quoted(edit.part)} is missing: {hint}"
    return Diagnosis("term" if edit.cause in ("diagonal", "upstream") else edit.cause, hint)


def _mutants(formula: Formula, at_hand: Sequence[Term], effort: float) -> Iterator[tuple[Mutation, Term]]:
    for mutation in itertools.islice(mutations(formula, at_hand), _affordable(formula, effort)):
        if mutant := formula.changed(mutation.changes):
            yield mutation, mutant


def _affordable(formula: Formula, effort: float) -> int:
    return int(effort / sum(_CALL + term.array.size for term in formula.terms))


def _diagnosis(made: list[Mutation], mutant: Term | None = None) -> Diagnosis:
    hint = ". Also, ".join(_in_words(mutation) for mutation in made)
    if mutant and len(text := _quoted(mutant)) < 120 and text not in hint:
        hint += f". It equals {text}"
    edge = next((x.edge for one in made for x in (one.term, one.edit.part) if x and x.edge), None)
    return Diagnosis(made[0].edit.cause, hint, edge=edge)


def _in_words(mutation: Mutation) -> str:
    edit = mutation.edit
    words = edit.words + ", and the same elsewhere" * (len(mutation.changes) > 1)
    old, new = mutation.term, build(edit.recipe) if "{new}" in words else None
    return words.format(
        old=_quoted(old, new), new=new and _quoted(new, old), part=edit.part and _quoted(edit.part)
    )


def _quoted(term: Term, beside: Term | None = None) -> str:
    return f"`{term.text(beside)}`"


def _weighted_terms(formula: Formula, answer: Answer) -> Iterator[Diagnosis]:
    """The answer has the terms of some sum in the formula, but with other coefficients."""
    right = formula.result.array
    if answer.given.shape != right.shape:
        return

    def is_sum(term: Term) -> bool:
        return term.kind in ("add", "subtract") and term.is_gradient

    def summands(term: Term) -> Iterator[tuple[Term, int]]:
        for position, arg in enumerate(term.args):
            yield from summands(arg) if is_sum(arg) and len(formula.uses[arg]) == 1 else [(term, position)]

    for total in filter(is_sum, reversed(formula.terms)):
        places, parts = list(summands(total)), []
        for user, at in places:
            without = formula.changed({user: with_operand(user, at, (ops.multiply, user.args[at], 0))})
            parts.append((right - (without or formula.result).array).ravel())
        if np.count_nonzero(right) < len(places) + 2 or not np.isfinite(parts).all():
            continue
        excess = np.linalg.lstsq(np.transpose(parts), (answer.given - right).ravel())[0]
        if answer.is_explained_by(right + (excess @ parts).reshape(right.shape)):
            terms = [user.args[at] for user, at in places]
            found = [_reweighted(x, 1 + e) for x, e in zip(terms, excess) if abs(e) > 1e-3]
            if found:
                yield found[0]._replace(hint=". Also, ".join(one.hint for one in found))


def _reweighted(term: Term, weight: float) -> Diagnosis:
    subject = f"the term {_quoted(term)}"
    if abs(weight) < 1e-4:
        return Diagnosis("term", f"{subject} is missing", edge=term.edge)
    if abs(weight + 1) < 1e-3:
        return Diagnosis("sign", f"{subject} has the wrong sign", edge=term.edge)
    hint = f"{subject} is {weight:.4g} times what it should be"
    return Diagnosis("factor", hint, factor=float(f"{weight:.6g}"), edge=term.edge)
