"""`gradcheck`: try every rule in a graph by itself, which traces a wrong gradient to the op that made it."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...backward import apply_rule, topological_order
from ...operation import Op
from ...support import errors
from ...support.modes import setting
from ...support.provenance import Source
from ...support.pytrees import tree_leaves, tree_map
from ...support.signatures import parameter_names
from ...value import Value, as_value
from ..edges import Edge, widened
from ..finite_differences import random_nonzero
from ..formula_search import fix_rule
from ..mistakes import searches_for, unexplained
from ..report import Diagnosis, Entry, Fault, Report
from .end_to_end import harmful_cuts, has_needless_nan
from .float64_trace import Cut, Run, is_tensor
from .forward_graph import compare_with_forward
from .rule_check import RuleCheck, check_rule

RuleKey = tuple[Op, str]


def gradcheck(f: Callable[..., Any] | Value, *inputs: Any, order: int = 1, seed: int = 0) -> Report:
    """Check the derivatives of `f(*inputs)` up to `order` against finite differences, in float64.

    Parameters that `f` closes over are checked too, so `f` may be `lambda: loss(model(x), y)`, or the loss
    itself. The report is true when all is right, and otherwise names each wrong rule and the likely cause.

    >>> import tinygrad_nu as tn
    >>> @tn.op
    ... def cosine(x):
    ...     return np.cos(x)
    >>> _ = cosine.rule("x")(lambda g, out, x: g * tn.sin(x))
    >>> [(fault.op, fault.input, fault.cause) for fault in gradcheck(cosine, [1.0, 2.0]).faults]
    [('cosine', 'x', 'sign')]
    """
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"{errors.here()}: order is a whole number from 1 up, not {order!r}")
    if not (callable(f) or (isinstance(f, Value) and not inputs)):
        raise TypeError(f"{errors.here()}: gradcheck takes a function and its inputs, or just a loss Value")
    with setting(observers=(), recording=False), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        arguments, names = _fresh_inputs(f, inputs)
        call = (lambda: f) if isinstance(f, Value) else (lambda: f(*arguments))
        run = Run(call)
        _require_gradient(run)
        checker = _Checker(np.random.default_rng(seed))
        affected = checker.check(call, run, order, getattr(f, "__name__", "the function"))
    names |= {leaf: name for leaf, name in _leaf_names(run).items() if leaf not in names}
    return Report(
        checker.report(),
        [name for leaf, name in names.items() if leaf not in affected],
        [name for leaf, name in names.items() if leaf in affected],
        list(checker.notes.values()),
    )


class _Checker:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.faults: dict[object, Fault] = {}  # one for each rule, however often it is used
        self.passed: dict[RuleKey, None] = {}
        self.notes: dict[RuleKey, str] = {}
        self.differentiated: dict[object, bool] = {}

    def report(self) -> list[Fault]:
        def right(key: object) -> tuple[str, ...]:
            op = key[0] if isinstance(key, tuple) else None
            return tuple(name for other, name in self.passed if other is op and (op, name) not in self.faults)

        return [replace(fault, right=right(key)) for key, fault in self.faults.items()]

    def check(
        self, f: Callable[[], Any], run: Run, orders: int, subject: str | Edge, order: int = 1
    ) -> set[Value]:
        """Check `orders` derivatives of one call, and return the nodes whose gradients the faults affect.

        The call is the user's function, or the rule of `subject` on the way to a derivative of this `order`.
        """
        edges = _edges(reversed(_graph(run.outputs)))
        wrong = [edge for edge in edges if not self._check_edge(edge, order)]
        affected = set(_graph(edge.input for edge in wrong))
        leaves = [leaf for leaf in run.parameters if leaf not in affected]
        # Right rules make a right gradient, unless the graph was cut or a NaN got in.
        if leaves and not wrong:
            if run.cuts and (cuts := harmful_cuts(f, leaves, self.rng)):
                self._blame(cuts, subject, order)
                affected |= set(_graph(cut.value for cut in run.cuts))
            elif isinstance(subject, str) and has_needless_nan(f, run, leaves, self.rng):
                self.faults[subject] = Fault(subject, "its inputs", "unknown", _NAN)
                affected |= set(leaves)
        elif run.cuts:
            affected |= set(_graph(cut.value for cut in run.cuts))  # not known to be right
        if orders > 1:
            right = [edge for edge in edges if edge not in wrong]
            deeper = [edge for edge in right if not self._check_next_order(edge, orders, order)]
            affected |= set(_graph(edge.input for edge in deeper))
        return affected

    def _check_edge(self, edge: Edge, order: int) -> bool:
        """Is the rule right on this edge? If not, its fault is noted."""
        op = edge.node.op
        key = (op, edge.name)
        if key in self.faults:
            return False
        if edge.name not in op.rules:
            hint = f'it has no rule: declare one with @{op.name}.rule("{edge.name}"), or detach that input'
            self.faults[key] = _fault(edge, Diagnosis("unknown", hint), order)
            return False
        check = check_rule(edge, self.rng)
        if not check.passed:
            if not self._fails_inside(check, order):
                self.faults[key] = _fault(edge, _diagnose(check), order, check.worst())
        elif check.coverage or not (edge.x.size and edge.out.size):
            self.passed[key] = None
        else:
            self.notes[key] = (
                f"{op.name}'s rule for {edge.name} was not checked at {edge.node.source}: "
                "the op is not smooth, not finite or not repeatable there"
            )
        return check.passed

    def _fails_inside(self, check: RuleCheck, order: int) -> bool:
        """A rule that a composite does not declare comes from the ops inside it, and so do its faults."""
        edge = check.edge
        if edge.node.op.composition is None or not isinstance(edge.node.op.rules[edge.name], partial):
            return False
        inputs = edge.copy(edge.out, edge.arrays).inputs
        inputs[edge.position].requires_grad = True
        with setting(recording=True, origin=(edge.node, edge.position)):
            nodes = topological_order(edge.node.op.composition(*inputs, **edge.options))
        passed = [self._check_edge(inner, order) for inner in _edges(nodes)]  # all, to find every fault
        return not all(passed)

    def _blame(self, cuts: list[Cut], subject: str | Edge, order: int) -> None:
        cut = cuts[0]
        how = _CUTS.get(cut.how, f"{cut.how} (which is not differentiable)")
        if isinstance(subject, Edge):
            hint = f"{how} at {cut.source} hides a dependence. Write the rule in Value ops only"
            self.faults[subject.node.op, subject.name] = _fault(subject, Diagnosis("branch", hint), order)
            return
        hint = f"the result depends on this value through {how}, and no gradient comes back that way"
        others = dict.fromkeys(str(other.source) for other in cuts if other.source != cut.source)
        hint += f". Its graph is also cut at {', '.join(others)}" if others else ""
        name = errors.operand_name(cut.value, cut.scope) or "its input"
        self.faults[cut.source] = Fault(
            cut.how, name, "branch", hint, source=cut.source, module=str(cut.scope or "")
        )

    def _check_next_order(self, edge: Edge, orders: int, order: int) -> bool:
        """The next derivative is that of the rule, so check the rule as a function of its arguments."""
        node = edge.node
        shapes = tuple(array.shape for array in edge.arrays)
        key = node.op, edge.position, repr(edge.options), shapes, orders, node._site
        if key not in self.differentiated:
            inputs = edge.copy(edge.out, edge.arrays).inputs
            for value, original in zip(inputs, node.inputs):
                value.requires_grad, value.name = original.requires_grad, original.name
            upstream = Value(random_nonzero(self.rng, node.shape), requires_grad=True)

            def rule() -> Value:
                with setting(origin=(node, edge.position)):
                    g = upstream if edge.is_unique.all() else upstream * edge.is_unique
                    return apply_rule(node.op(*inputs, **edge.options), edge.position, g)

            self.differentiated[key] = not self.check(rule, Run(rule), orders - 1, edge, order + 1)
        return self.differentiated[key]


_NAN = "every rule is right, yet the gradient is NaN. Run it under tn.detect_nans() to see why"
_CUTS = {
    "detach": ".detach() or .data",
    "numpy": ".numpy() or .item()",
    "no_grad": "an op under no_grad()",
    "Value": "a copy made by Value(...)",
    "data": "an assignment to .data",
}


def _diagnose(check: RuleCheck) -> Diagnosis:
    """The first cause that fits here and at other inputs too, since one number is a multiple of any other."""
    again = RuleCheck(check.edge.moved(check.rng, 0.2), check.rng)
    for search in [*searches_for(RuleCheck), fix_rule, compare_with_forward]:
        found = next(search(check), None)
        if found and (found.formula or again.passed or any(_same(found, other) for other in search(again))):
            return found
    if check.error:
        return Diagnosis("unknown", f"the rule raises {type(check.error).__name__}: {check.error}")
    return unexplained(check, check.edge)


def _same(one: Diagnosis, other: Diagnosis) -> bool:
    return one.cause == other.cause and math.isclose(one.factor or 0, other.factor or 0, rel_tol=1e-3)


def _fault(edge: Edge, diagnosis: Diagnosis, order: int, worst: Entry | None = None) -> Fault:
    code = getattr(edge.node.op.rules.get(edge.name), "__code__", None)
    rule = Source(code.co_filename, code.co_firstlineno) if code else None
    return diagnosis.fault(edge.node, edge.name, rule=rule, worst=worst, order=order)


def _edges(nodes: Iterable[Value]) -> list[Edge]:
    """One for each rule that a backward pass would run on these nodes."""
    return [Edge.of(node, at) for node in nodes for at, x in enumerate(node.inputs) if x.requires_grad]


def _graph(outputs: Iterable[Value]) -> list[Value]:
    """All that the outputs were computed from, each node after its inputs."""
    root = Value._wrap(np.zeros(()))  # a node above them all, so that one search finds everything
    root.inputs = tuple(outputs)
    return topological_order(root)[:-1]


def _require_gradient(run: Run) -> None:
    if not run.outputs:
        raise TypeError(
            f"{errors.here()}: gradcheck needs a function that returns a Value of floats. "
            "If its inputs are integers, write 2.0 for 2"
        )
    if not (run.cuts or any(out.requires_grad for out in run.outputs)):
        raise ValueError(
            f"{errors.here()}: there is no gradient to check, as the result depends on no float input and on "
            "nothing with requires_grad=True. Write 2.0 for 2, and compute a loss outside no_grad() and jit"
        )
    if all(out.size and np.isnan(widened(out._array)).all() for out in run.outputs):
        raise ValueError(
            f"{errors.here()}: the result is NaN, so it has no gradient. tn.detect_nans() finds why"
        )


def _fresh_inputs(f: Any, inputs: Sequence[Any]) -> tuple[list[Any], dict[Value, str]]:
    """The inputs with float64 leaves for their floats, and the names of those that are to be checked."""
    # Once the caller has marked some Value with requires_grad, the unmarked ones are constants.
    chosen = any(isinstance(x, Value) and x.requires_grad for x in tree_leaves(tuple(inputs)))

    def fresh(given: Any) -> Any:
        if not is_tensor(given):
            return given
        if (value := as_value(given)).dtype.kind != "f":
            return given
        constant = chosen and isinstance(given, Value) and not given.requires_grad
        return Value(value.astype(np.float64), requires_grad=not constant, name=value.name)

    arguments = [tree_map(fresh, given) for given in inputs]
    declared, names = parameter_names(f), {}
    for position, argument in enumerate(arguments):
        name = declared[position] if position < len(declared) else f"input {position}"
        leaves = [x for x in tree_leaves(argument) if isinstance(x, Value) and x.requires_grad]
        for number, leaf in enumerate(leaves):
            names[leaf] = leaf.name = leaf.name or (name if leaf is argument else f"{name}[{number}]")
    return arguments, names


def _leaf_names(run: Run) -> dict[Value, str]:
    scopes = dict(run.parameters)
    for node in _graph(run.outputs):
        for value in node.inputs:
            if value.is_leaf and value.requires_grad:
                scopes.setdefault(value, node.scope)
    return {
        leaf: errors.full_name(leaf, scope) or f"a leaf of shape {leaf.shape}"
        for leaf, scope in scopes.items()
    }
