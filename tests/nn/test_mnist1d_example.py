"""examples/mnist1d.py builds the paper's models, and they learn."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mnist1d.py"))


@pytest.mark.parametrize(("name", "size"), [("logistic", 410), ("mlp", 15_210), ("cnn", 5210), ("gru", 5134)])
def test_the_models_have_the_papers_sizes_and_every_parameter_trains(name, size, rng):
    model = EXAMPLE["MODELS"][name]()
    before = model.state_dict()
    EXAMPLE["train"](model, rng.standard_normal((100, 40)), rng.integers(10, size=100), 1, "eager")
    assert sum(array.size for array in before.values()) == size
    assert not any(np.array_equal(array, before[key]) for key, array in model.state_dict().items())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "notebook"), [("logistic", 0.315), ("mlp", 0.651), ("cnn", 0.923), ("gru", 0.891)]
)
def test_accuracy_is_at_most_two_points_below_the_authors(name, notebook):
    if "TINYGRAD_NU_DATA" not in os.environ:
        pytest.skip("TINYGRAD_NU_DATA is not set")
    folder = Path(os.environ["TINYGRAD_NU_DATA"])
    training, test = (EXAMPLE["read"](folder / f"mnist1d_{part}.csv") for part in ("train", "test"))
    tn.seed(0)
    model = EXAMPLE["MODELS"][name]()
    EXAMPLE["train"](model, *training, 6000, None)
    assert EXAMPLE["accuracy"](model, *test) >= notebook - 0.02
