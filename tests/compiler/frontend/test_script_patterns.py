"""No ordinary script gives other results when compiled, unless it is told so. A well-behaved one is not."""

import functools
import re
import warnings

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.frontend.script_patterns import PATTERNS


def outcome(pattern, backend):
    """Whether the compiled script observes what the eager one does, and what it was told."""
    expected = pattern(lambda function: function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            got = pattern(functools.partial(tn.jit, backend=backend))
        except Exception as error:
            return False, [f"{type(error).__name__}: {error}"]
    agrees = len(got) == len(expected) and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=1e-8, equal_nan=True)
        for a, b in zip(got, expected)
    )
    return agrees, [str(warning.message) for warning in caught]


# These alone may differ from their eager runs, and each must be told of its own cause.
DIFFERENT = {
    "a_whole_epoch_in_one_call": "batches, which reads a Value",
    "accumulation_by_a_function_attribute": r"changes Python state \(calls\)",
    "argument_normalised_in_place": "would change the caller's array",
    "bad_batch_skipped": r"float\(\) of a Value",
    "csv_row_every_tenth_step": r"\.item\(\) needs",
    "dataclasses_in_and_out": "cannot take a Batch",
    "item_appended_inside": r"\.item\(\) needs",
    "mutable_config_as_an_argument": "cannot take a SimpleNamespace",
    "nonlocal_counter_with_a_late_switch": r"changes Python state \(calls\)",
    "one_hot_by_assignment": "using a Value as a Python integer",
    "predictions_returned_as_numpy": r"\.numpy\(\) needs",
    "print_inside": r"\.item\(\) needs",
    "progress_dots": "prints or writes",
    "rate_decayed_inside": r"Optimizer\.lr, which reads a Value",
    "row_indices_into_numpy_data": "using a Value as a Python integer",
    "rows_selected_by_a_mask": r"the shape of x\[mask\]",
    "samples_counted_in_numpy": r"changes Python state \(the numbers in seen\)",
    "snapshots_taken_inside": "state_dict, which reads a Value",
    "stochastic_depth": r"\.item\(\) needs",
    "wrapped_model_with_the_loss_outside": "no gradient can pass",
}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.__name__)
def test_none_differs_in_silence(pattern, backend):
    agrees, told = outcome(pattern, backend)
    if pattern.__name__ in DIFFERENT:
        assert any(re.search(DIFFERENT[pattern.__name__], message) for message in told)
    else:
        assert agrees
        assert not (pattern.well_behaved and told)
    assert all("script_patterns.py:" in message or "cannot take" in message for message in told)
