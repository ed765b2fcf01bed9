"""What the release pickled loads, and then computes and trains as it did there."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.release import samples

STORED = pickle.loads(samples.FILE.read_bytes())


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_released_pickle_works(name):
    pickled, results = STORED[name]
    for got, expected in zip(samples.outcome(name, pickled), results, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


def test_an_old_path_is_found_before_the_package_is_imported():
    script = "import pickle, sys; print(pickle.loads(b'ctinygrad_nu.randomness\\nrand\\n.')(2).shape)"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "(2,)\n"


@pytest.mark.parametrize(
    ("path", "error"), [("nowhere\nrand", ImportError), ("modes\nnothing", AttributeError)]
)
def test_what_never_existed_is_still_an_error(path, error):
    with pytest.raises(error, match=r"nowhere|nothing"):
        pickle.loads(f"ctinygrad_nu.{path}\n.".encode())
