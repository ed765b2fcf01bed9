"""The trial of benchmarks/planted_faults.py, held to its targets."""

import sys

import pytest

import tinygrad_nu as tn
from benchmarks.planted_faults import CASES, run

CAUSES = {"sign", "factor", "transpose", "broadcast", "overwrite", "upstream", "zero", "unknown"}
SLICE = ["divide-row", "tanh", "mean-middle", "masked_softmax", "matmul", "gather", "im2col-1d"]


def require_targets(outcomes):
    assert [outcome for outcome in outcomes if outcome.blamed or outcome.verdict == "missed"] == []
    assert {outcome.cause for outcome in outcomes if outcome.rule} == CAUSES
    planted = [outcome for outcome in outcomes if outcome.rule and outcome.checker == "gradcheck"]
    verdicts = [outcome.verdict for outcome in planted if outcome.cause != "unknown"]
    assert verdicts.count("right") >= 0.9 * len(verdicts)
    assert verdicts.count("wrong") < 0.02 * len(verdicts)
    guesses = [outcome.verdict for outcome in planted if outcome.cause == "unknown"]
    assert guesses.count("wrong") < 0.02 * len(guesses)


def test_a_slice():
    require_targets(run([case for case in CASES if case.name in SLICE], rounds=1, seed=0))


@pytest.mark.slow
def test_every_rule():
    outcomes = run(CASES, rounds=1, seed=1, most=2)
    require_targets(outcomes)
    modules = [module for name, module in sys.modules.items() if name.startswith("tinygrad_nu.ops.")]
    ops = {op for module in modules for op in vars(module).values() if isinstance(op, tn.Op)}
    rules = {f"{op.name}.{name}" for op in ops for name in op.rules}
    # A composite gets a rule for each input, but that of a boolean mask can never run.
    assert rules - {outcome.rule for outcome in outcomes} == {"masked_softmax.mask"}
