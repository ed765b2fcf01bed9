"""Plant each kind of mistake in each built-in rule, over random shapes, and count what the checkers say.

Run it from the repository's root: python -m benchmarks.planted_faults [--rounds N] [--most N] [--misses]
"""

import argparse
import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import tinygrad_nu as tn
from tests import op_table
from tinygrad_nu import Value, ops
from tinygrad_nu.backward import topological_order
from tinygrad_nu.ops import indexing, sliding, subscripts

SIZES = (1, 2, 3, 4, 5)
CASES = [
    *op_table.CASES,
    # The table reaches these two through methods, which record nothing when there is nothing to change.
    op_table.Case("astype-op", lambda x: ops.astype(x, dtype="float64"), lambda xp, x: x, "ab"),
    op_table.Case("to_device-op", lambda x: ops.to_device(x, device="cpu"), lambda xp, x: x, "ab"),
]


class Plant(NamedTuple):
    """A wrong rule, and what a report should say of it."""

    cause: str
    form: str
    rule: object
    factor: float | None = None
    broadcasts: bool = True  # False takes away the sum that backpropagation does for the op


def plants(op, name, x, rng):
    """Every mistake, as made in the rule of `op` for its input `name`, whose value is x."""
    right = op.rules[name]

    def after(change):
        return lambda *arguments, **options: change(right(*arguments, **options))

    def upstream(change):
        return lambda g, *arguments, **options: right(change(g), *arguments, **options)

    def replacing(*replacements):
        def rule(*arguments, **options):
            with ExitStack() as stack:
                for replacement in replacements:
                    stack.enter_context(patch.object(*replacement))
                return right(*arguments, **options)

        return rule

    def with_own_input(change):
        def rule(g, out, *inputs, **options):
            names = op.signature.inputs
            own = inputs[names.index(name) if name in names else len(names) + options["position"]]
            return change(right(g, out, *inputs, **options), own, g)

        return rule

    def transposing(number):
        def rule(g, out, *inputs, **options):
            return right(g, out, *(a.mT if i == number else a for i, a in enumerate(inputs)), **options)

        return rule

    yield Plant("sign", "negated", after(lambda r: -r))
    yield Plant("zero", "zeros", after(tn.zeros_like))
    yield Plant("upstream", "ones for g", upstream(tn.ones_like))
    for form, factor in [("constant", rng.choice([2, 0.5, -2, 1.01])), ("mean for sum", 1 / max(x.size, 1))]:
        yield Plant("factor", form, after(lambda r, factor=float(factor): r * factor), factor)

    yield Plant("transpose", "result", after(_flipped))
    yield Plant("transpose", "reshape for transpose", after(lambda r: _flipped(r).reshape(r.shape)))
    yield Plant("transpose", "g", upstream(_flipped))
    if op is tn.matmul:
        yield Plant("transpose", "other operand", transposing(int(name == "a")))

    def summing_with(wrong):
        return replacing((indexing, "sum_to", wrong), (subscripts, "sum_to", wrong))

    yield Plant("broadcast", "no sum", summing_with(lambda r, _: r), broadcasts=False)
    yield Plant("broadcast", "first slice", summing_with(_first_slice))
    if op.broadcasts:
        yield Plant("broadcast", "first slice", with_own_input(lambda r, x, g: _first_slice(r, x.shape)))

    yield Plant("overwrite", "= for +=", replacing(*((op, "forward", f) for op, f in _OVERWRITING.items())))

    # No usual cause fits this one, so the right name for it is "unknown". NumPy hides its formula.
    yield Plant(
        "unknown", "extra term", with_own_input(lambda r, x, g: Value((r + tn.sin(x) * g.mean()).numpy()))
    )


def _flipped(x):
    return x.mT if x.ndim > 1 else x


def _first_slice(gradient, shape):
    return gradient[(0,) * (gradient.ndim - len(shape))][tuple(map(slice, shape))]


def _written(out, subscript, update):
    out[subscript] = update
    return out


def _scatter(x, index, *, size, axis):
    out = np.zeros((*x.shape[:axis], size, *x.shape[axis + index.ndim :]))
    return _written(out, (slice(None),) * axis + (index,), x)


def _put_along_axis(x, indices, *, size, axis):
    out = np.zeros([size if at == axis % x.ndim else n for at, n in enumerate(x.shape)])
    np.put_along_axis(out, indices, x, axis)
    return out


def _col2im(columns, *, shape, **window):
    """Numbering the entries from 1 shows where each column's entries came from. 0 is the padding."""
    numbers = sliding.im2col.forward(np.arange(1, math.prod(shape) + 1).reshape(shape), **window)
    return _written(np.zeros(math.prod(shape) + 1), numbers.mT, columns.mT)[1:].reshape(shape)


_OVERWRITING = {
    ops.scatter_add: _scatter,
    indexing.add_along_axis: _put_along_axis,
    subscripts.add_at: lambda x, update, *arrays, key: _written(
        x.copy(), subscripts.join(key, arrays), update
    ),
    ops.col2im: _col2im,
}


class Outcome(NamedTuple):
    checker: str
    case: str
    rule: str  # as "matmul.a"; empty where nothing was planted
    cause: str
    form: str
    verdict: str  # "right", "unknown", "wrong", "missed", or "passed" where nothing was planted
    blamed: int  # faults reported in right rules
    report: object


def trial(case, rng, turns):
    """The outcomes for one draw of a case's shapes and entries: first as it is, then with each fault.

    `turns` counts down, for each rule, how many more cases are to have faults planted in it.
    """
    arrays = case.arguments(rng, sizes=SIZES)
    inputs = [Value(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    leaves, out = [x for x in inputs if x.requires_grad], case.function(*inputs)
    if not out.requires_grad:
        return
    weights = rng.normal(size=out.shape)
    loss = (out * weights).sum()
    uses = {
        (node.op, node.op.signature.input_name(at)): x
        for node in topological_order(out)
        for at, x in enumerate(node.inputs)
        if x.requires_grad
    }
    # Where a tensor is used twice, a fault in a rule is another fault in its gradient: zero is a lost branch.
    operands = [x for node in topological_order(out) for x in node.inputs]
    used_once = len(operands) == len(set(operands))
    seed, right = int(rng.integers(2**31)), tn.gradients(out, leaves, weights)
    reports = {
        "gradcheck": tn.gradcheck(case.function, *inputs, seed=seed),
        "compare_gradients": tn.compare_gradients(loss, dict(zip(leaves, right))),
    }
    for checker, report in reports.items():
        yield Outcome(checker, case.name, "", "", "", "passed", len(report.faults), report)

    for (op, name), x in uses.items():
        if turns[op, name] <= 0:
            continue
        turns[op, name] -= bool(out.size)
        for plant in plants(op, name, x, rng):
            with (
                patch.dict(op.rules, {name: plant.rule}),
                patch.object(op, "broadcasts", op.broadcasts and plant.broadcasts),
            ):
                wrong = _gradients_or_error(out, leaves, weights, op, name)
                if wrong is None or _is_same(wrong, right):
                    continue
                report = tn.gradcheck(case.function, *inputs, seed=seed)
            # Without `broadcasts`, the rules of the op's other inputs lose their sums too.
            own = [f for f in report.faults if f.op == op.name and (f.input == name or not plant.broadcasts)]
            where = case.name, f"{op.name}.{name}", plant.cause, plant.form
            verdict = _verdict([fault for fault in own if fault.input == name], plant)
            yield Outcome("gradcheck", *where, verdict, len(report.faults) - len(own), report)

            if used_once and isinstance(wrong, list):
                report = tn.compare_gradients(loss, dict(zip(leaves, wrong)))
                affected = sum(not _is_same([a], [b]) for a, b in zip(wrong, right))
                blamed = max(0, len(report.faults) - affected)
                yield Outcome("compare_gradients", *where, _verdict(report.faults, plant), blamed, report)


def _gradients_or_error(out, leaves, weights, op, name):
    """The gradients with the planted rule. None if that cannot run, or if another rule fails first."""
    try:
        return tn.gradients(out, leaves, weights)
    except (ValueError, IndexError) as error:
        return error if f"{op.name}'s rule for {name} returned shape" in str(error) else None


def _is_same(wrong, right):
    return isinstance(wrong, list) and all(
        np.allclose(a.numpy(), b.numpy(), rtol=1e-9, atol=1e-9) for a, b in zip(wrong, right)
    )


def _verdict(faults, plant):
    if not faults:
        return "missed"
    fault = faults[0]
    if fault.cause == plant.cause:
        return "right" if math.isclose(fault.factor or 0, plant.factor or 0, rel_tol=1e-3) else "wrong"
    return "unknown" if fault.cause == "unknown" else "wrong"


def run(cases, rounds, seed, most=math.inf):
    """A rule that many cases use gets its faults in the first `most` of them."""
    rng, turns = np.random.default_rng(seed), defaultdict(lambda: most)
    with np.errstate(all="ignore"):  # a planted rule may take the mean of nothing
        return [outcome for _ in range(rounds) for case in cases for outcome in trial(case, rng, turns)]


def table(outcomes):
    """One checker's outcomes in Markdown."""

    def row(title, chosen):
        counts = Counter(outcome.verdict for outcome in chosen)
        rates = (f"{counts[v] / len(chosen):.1%}" for v in ("right", "unknown", "wrong"))
        return f"| {title} | {len(chosen):,} | {counts['missed']} | {' | '.join(rates)} |"

    planted = [outcome for outcome in outcomes if outcome.rule]
    named = [outcome for outcome in planted if outcome.cause != "unknown"]
    causes = sorted({outcome.cause for outcome in named})
    return "\n".join(
        [
            "| Planted | Faults | Missed | Named rightly | `unknown` | Named wrongly |",
            "|---|---|---|---|---|---|",
            *(row(f"`{cause}`", [o for o in named if o.cause == cause]) for cause in causes),
            row("All of these", named),
            row("No usual cause", [outcome for outcome in planted if outcome.cause == "unknown"]),
            f"\n{len({outcome.rule for outcome in planted})} rules. Right gradients blamed: "
            f"{sum(outcome.blamed for outcome in outcomes)}, in those runs and "
            f"{len(outcomes) - len(planted):,} with nothing planted.",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="draws of each case's shapes and entries")
    parser.add_argument("--most", type=int, default=math.inf, help="cases in which one rule gets faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="also count the faults not named rightly")
    arguments = parser.parse_args()
    outcomes = run(CASES, arguments.rounds, arguments.seed, arguments.most)
    for checker in ("gradcheck", "compare_gradients"):
        own = [outcome for outcome in outcomes if outcome.checker == checker]
        print(f"{checker}\n\n{table(own)}\n")
        misses = Counter(
            f"{o.cause} ({o.form}) in {o.rule}: {', '.join(f.cause for f in o.report.faults) or 'missed'}"
            for o in own
            if arguments.misses and (o.blamed or o.verdict not in ("right", "passed"))
        )
        for miss, count in sorted(misses.items()):
            print(f"{count:5} {miss}")


if __name__ == "__main__":
    main()
