"""The examples that make their own data, run from the command line. Each must print a good result."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def output_of(name, *flags):
        command = [sys.executable, "-W", "error", EXAMPLES / f"{name}.py", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        assert plt.imread(tmp_path / f"{name}.png")[..., :3].std() > 0.1
        return done.stdout

    return output_of


def numbers(pattern, text):
    """Those that stand where the pattern has a #."""
    return np.array(re.findall(pattern.replace("#", r"([\d.]+)"), text), float)


def test_seq2seq_rewrites_unseen_dates(run):
    text = run("seq2seq", "--steps", "600")
    assert numbers("exactly right: #%", text).item() > 70
    assert "April 27, 1907 -> 1907-04-27" in text


def test_the_gaussian_process_finds_its_hyperparameters(run):
    found, error = numbers(r"# \+- #", run("gaussian_process")).T
    assert (abs(found - [0.6, 1.5, 0.25]) < 2 * error).all()
    assert error[2] / found[2] == pytest.approx((2 * 100) ** -0.5, rel=0.2)  # about 100 degrees of freedom


@pytest.mark.peers
def test_the_pinn_is_near_the_exact_solution(run):
    assert numbers("exact solution: #%", run("pinn", "--steps", "400")).item() < 3


def test_the_neural_ode_follows_a_long_swing(run):
    assert numbers("long swing: #%", run("neural_ode", "--steps", "1000")).item() < 20


def test_per_example_gradients_find_the_wrong_labels(run):
    text = run("per_example_gradients", "--steps", "2000")
    (accuracy, found), *_ = numbers("Clipped: test accuracy #%, and # of the 40", text)
    assert accuracy > 92
    assert found >= 32  # 4 by chance


def test_maml_needs_both_the_learnt_start_and_the_adaptation(run):
    random_start, not_adapted, both = numbers(r"new tasks, [\w ,]+: #", run("maml", "--steps", "1000"))
    assert both < min(random_start, not_adapted) / 5
