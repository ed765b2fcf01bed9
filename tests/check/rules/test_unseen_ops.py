"""The checker on ops that are not ours. `python -m tests.check.rules.test_unseen_ops 20` prints its rates."""

import sys
from collections import Counter

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.check import unseen_ops, unseen_ops_second

SETS = {"first": unseen_ops.CASES, "second": unseen_ops_second.CASES}
NUMBERS = {case.forward: number for cases in SETS.values() for number, case in enumerate(cases)}
# A mistake inside a formula, such as the sign or the loss of one of its terms, has the label "unknown".
OF_FORMULAS = (
    "sign",
    "branch",
    "operand",
    "operator",
    "exponent",
    "term",
    "diagonal",
    "axis",
    "shape",
    "index",
)
CASES = [case for cases in SETS.values() for case in cases]


def draw(case, seed):
    rng = np.random.default_rng([seed, NUMBERS[case.forward]])
    return case.draw(rng, *rng.integers(2, 6, size=3))


def changes_the_gradient(case, name, rule, inputs):
    out = case.forward(*inputs)
    upstream = np.random.default_rng(0).normal(size=np.shape(out))
    arguments = [tn.Value(array) for array in (upstream, out, *inputs)]
    right, wrong = case.rules[name](*arguments), rule(*arguments)
    return right.shape != wrong.shape or not np.allclose(right.numpy(), wrong.numpy())


def measure(cases, seeds):
    """Counts the outcomes by planted cause, and the verdicts other than the label by op and mistake."""
    outcomes, others = Counter(), Counter()
    for case in cases:
        op = case.forward.__name__
        for seed in seeds:
            inputs = draw(case, seed)
            outcomes["right rule", "passed" if tn.gradcheck(case.build(), *inputs) else "blamed"] += 1
            for number, (name, cause, rule) in enumerate(case.mistakes):
                if not changes_the_gradient(case, name, rule, inputs):
                    continue
                faults = tn.gradcheck(case.build(**{name: rule}), *inputs).faults
                said = [fault.cause for fault in faults if (fault.op, fault.input) == (op, name)]
                if len(said) < len(faults):
                    outcomes["right rule", "blamed"] += 1
                verdict = said[0] if said else "missed"
                if cause == "unknown" and verdict in OF_FORMULAS:
                    outcomes[cause, "explained"] += 1
                    continue
                named = "right" if verdict == cause else "wrong"
                outcomes[cause, verdict if verdict in ("missed", "unknown") else named] += 1
                if verdict != cause:
                    others[op, number, cause, verdict] += 1
    return outcomes, others


def totals(outcomes):
    """Sums over causes. An `unknown` for a mistake of no kind is kept apart, and does not count as named."""
    total = Counter()
    for (cause, outcome), count in outcomes.items():
        total["no kind" if cause == outcome == "unknown" else outcome] += count
        total["of a kind"] += count * (cause not in ("unknown", "right rule"))
        total["faults"] += count * (cause != "right rule")
    return total


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.forward.__name__)
def test_the_right_rules_match_finite_differences(case):
    rng = np.random.default_rng(1)
    inputs = [x + 0.01 * rng.normal(size=x.shape) if x.dtype.kind == "f" else x for x in draw(case, 0)]
    out = case.forward(*inputs)
    upstream = rng.normal(size=np.shape(out))
    for name, rule in case.rules.items():
        place = case.forward.__code__.co_varnames.index(name)
        step = 1e-6 * rng.normal(size=inputs[place].shape)
        above, below = (
            case.forward(*inputs[:place], inputs[place] + move, *inputs[place + 1 :])
            for move in (step, -step)
        )
        gradient = rule(*map(tn.Value, (upstream, out, *inputs))).numpy()
        assert np.sum(gradient * step) == pytest.approx(np.sum(upstream * (above - below)) / 2, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_mistakes_are_caught_and_named_and_right_rules_are_not_blamed(name):
    outcomes, others = measure(SETS[name], range(1))
    total = totals(outcomes)
    assert total["missed"] == total["blamed"] == 0, others
    assert total["right"] >= 0.9 * total["of a kind"], others
    assert total["wrong"] < 0.02 * total["faults"], others


if __name__ == "__main__":
    for name, cases in SETS.items():
        outcomes, others = measure(cases, range(*map(int, sys.argv[1:])))
        for key, count in [*sorted(others.items()), *sorted(outcomes.items())]:
            print(*key, count)
        print(name, dict(totals(outcomes)))
