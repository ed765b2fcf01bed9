"""Each tuned forward computes what its op's definition does, on the large inputs that it is for too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.op_table import CASES
from tests.ops.test_table import declared_ops, leaves

TUNED = [op for op in declared_ops() if op.forward is not op.plain_forward]


def uses_a_tuned_op(case):
    out = case.function(*leaves(case.arguments(np.random.default_rng(0))))
    return out.op in TUNED or case.name.startswith(("argmax", "argtopk", "floor_divide"))


ROWS = list(filter(uses_a_tuned_op, CASES))


def test_every_tuned_op_has_a_row():
    assert {op.name for op in TUNED} <= {case.name.split("-")[0] for case in ROWS} != set()


@pytest.mark.parametrize("case", ROWS, ids=repr)
def test_the_definition_agrees(case, rng, monkeypatch):
    inputs = [
        case.arguments(rng, dtype, sizes)
        for dtype in (np.float32, np.float64)
        for sizes in [(1, 2), (2, 3, 4), (9, 40)]
    ]
    tuned = [case.function(*leaves(arrays)).numpy() for arrays in inputs]
    for op in TUNED:
        monkeypatch.setattr(op, "forward", op.plain_forward)
    for arrays, quick in zip(inputs, tuned):
        plain = case.function(*leaves(arrays)).numpy()
        tolerance = 1e-3 if arrays[0].dtype == np.float32 else 1e-11
        assert_allclose(quick, plain, rtol=tolerance, atol=tolerance, strict=True)
