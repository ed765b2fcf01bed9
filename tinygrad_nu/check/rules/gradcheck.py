"""`gradcheck`: try every rule in a graph by itself, which traces a wrong gradient to the op that made it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backward import apply_rule, topological_order
from ...operation import Op
from ...support import errors
from ...support.modes import setting
from ...support.provenance import Scope, Source
from ...support.pytrees import tree_leaves, tree_map
from ...support.signatures import parameter_names
from ...value import Value, as_value
from ..edges import Use, widened
from ..report import Diagnosis, Fault, Report
from .diagnosis import diagnose
from .end_to_end import Whole, pull_back
from .finite_differences import scattered
from .float64_trace import Cut, Run, is_tensor
from .trials import Trial, examine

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
        spoiled = checker.check(call, run, order, getattr(f, "__name__", "the function"))
    names |= {leaf: name for leaf, name in _leaf_names(run).items() if leaf not in names}
    return Report(
        checker.report(),
        [name for leaf, name in names.items() if leaf not in spoiled],
        [name for leaf, name in names.items() if leaf in spoiled],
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
        self, f: Callable[[], Any], run: Run, orders: int, subject: str | Use, order: int = 1
    ) -> set[Value]:
        """Check `orders` derivatives of one call, and return the nodes whose gradients are spoiled.

        The call is the user's function, or the rule of `subject` on the way to a derivative of this `order`.
        """
        uses = _uses(reversed(_graph(run.outputs)))
        wrong = [use for use in uses if not self._check_rule(use, order)]
        spoiled = set(_graph(use.input for use in wrong))
        leaves = [leaf for leaf in run.parameters if leaf not in spoiled]
        if leaves and not wrong:
            spoiled |= self._check_whole(Whole(f, leaves, self.rng), run, subject, order)
        elif run.cuts:
            spoiled |= set(_graph(cut.value for cut in run.cuts))  # not known to be right
        if orders > 1:
            right = [use for use in uses if use not in wrong]
            deeper = [use for use in right if not self._check_next_order(use, orders, order)]
            spoiled |= set(_graph(use.input for use in deeper))
        return spoiled

    def _check_rule(self, use: Use, order: int) -> bool:
        """Is the rule right at this use? If not, its fault is noted."""
        op = use.node.op
        key = (op, use.name)
        if key in self.faults:
            return False
        if use.name not in op.rules:
            hint = f'it has no rule: declare one with @{op.name}.rule("{use.name}"), or detach that input'
            self.faults[key] = _fault(use, Diagnosis("unknown", hint), order)
            return False
        trial = examine(use, self.rng)
        if not trial.passed:
            if not self._fails_inside(trial, order):
                self.faults[key] = replace(_fault(use, diagnose(trial), order), worst=trial.worst())
        elif trial.coverage or not (use.x.size and use.out.size):
            self.passed[key] = None
        else:
            self.notes[key] = (
                f"{op.name}'s rule for {use.name} was not checked at {use.node.source}: "
                "the op is not smooth, not finite or not repeatable there"
            )
        return trial.passed

    def _fails_inside(self, trial: Trial, order: int) -> bool:
        """A fused op borrows the rules of its composition. If one of those is wrong, that is the fault."""
        use = trial.use
        if use.node.op.composition is None:
            return False
        inputs = use.values(use.arrays)
        inputs[use.position].requires_grad = True
        with setting(recording=True, origin=(use.node, use.position)):
            nodes = topological_order(use.node.op.composition(*inputs, **use.options))
        passed = [self._check_rule(inner, order) for inner in _uses(nodes)]  # all, to find every fault
        return not all(passed)

    def _check_whole(self, whole: Whole, run: Run, subject: str | Use, order: int) -> set[Value]:
        """Right rules make a right gradient, unless the graph was cut or a NaN got in."""
        if run.cuts and (cuts := whole.harmful_cuts()):
            self._blame(cuts, subject, order)
            return set(_graph(cut.value for cut in run.cuts))
        if isinstance(subject, str):
            upstream = scattered(self.rng, (sum(out.size for out in run.outputs),))
            gradient = pull_back(run.outputs, whole.leaves, upstream)
            if np.isnan(gradient).any() and not whole.is_right(whole.given):
                hint = (
                    "every rule is right, yet the gradient is NaN. Run it under tn.detect_nans() to see why"
                )
                self.faults[subject] = Fault(subject, "its inputs", "unknown", hint)
                return set(whole.leaves)
        return set()

    def _blame(self, cuts: list[Cut], subject: str | Use, order: int) -> None:
        cut = cuts[0]
        how = _CUTS.get(cut.how, f"{cut.how}, which is not differentiable,")
        if isinstance(subject, Use):
            hint = f"{how} at {cut.source} hides a dependence. Write the rule in Value ops only"
            self.faults[subject.node.op, subject.name] = _fault(subject, Diagnosis("branch", hint), order)
            return
        hint = f"the result depends on this value through {how}, and no gradient comes back that way"
        others = dict.fromkeys(str(other.source) for other in cuts if other.source != cut.source)
        hint += f". Its graph is also cut at {', '.join(others)}" if others else ""
        name = errors.operand_name(cut.value, cut.scope) or "its input"
        self.faults[cut.source] = Fault(
            cut.how, name, "branch", hint, source=cut.source, module=_path(cut.scope)
        )

    def _check_next_order(self, use: Use, orders: int, order: int) -> bool:
        """The next derivative is that of the rule, so check the rule as a function of its arguments."""
        node = use.node
        key = (
            node.op,
            use.position,
            repr(use.options),
            tuple(a.shape for a in use.arrays),
            orders,
            node._site,
        )
        if key not in self.differentiated:
            inputs = use.values(use.arrays)
            for value, original in zip(inputs, node.inputs):
                value.requires_grad, value.name = original.requires_grad, original.name
            upstream = Value(scattered(self.rng, node.shape), requires_grad=True)

            def rule() -> Value:
                with setting(origin=(node, use.position)):
                    return apply_rule(node.op(*inputs, **use.options), use.position, upstream)

            self.differentiated[key] = not self.check(rule, Run(rule), orders - 1, use, order + 1)
        return self.differentiated[key]


_CUTS = {
    "detach": ".detach() or .data",
    "numpy": ".numpy() or .item()",
    "no_grad": "an op under no_grad()",
    "Value": "a copy made by Value(...)",
    "data": "an assignment to .data",
}


def _fault(use: Use, diagnosis: Diagnosis, order: int) -> Fault:
    node = use.node
    code = getattr(node.op.rules.get(use.name), "__code__", None)
    rule = Source(code.co_filename, code.co_firstlineno) if code else None
    return Fault(node.op.name, use.name, *diagnosis, node.source, _path(node.scope), rule, order=order)


def _path(scope: Scope | None) -> str:
    return str(scope) if scope else ""


def _uses(nodes: Iterable[Value]) -> list[Use]:
    """One for each rule that a backward pass would run on these nodes."""
    return [Use.of(node, at) for node in nodes for at, x in enumerate(node.inputs) if x.requires_grad]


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
