"""examples/diffusion.py learns to make images like its data, and draws its picture."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diffusion.py"))


def test_the_samples_are_like_the_data_and_vary(tmp_path, rng):
    images = EXAMPLE["rings"](500, 10, rng)  # 10 does not halve twice, so the U-Net must restore odd sizes
    np.save(tmp_path / "rings.npy", images)
    flags = ["--data", str(tmp_path / "rings.npy"), "--steps", "600", "--output", str(tmp_path / "out.png")]
    losses, samples = EXAMPLE["main"](flags)
    made = (samples + 1) / 2  # (11, 1, 10, 10)
    nearest = ((made - images) ** 2).mean((2, 3)).min(1)
    nearest_to_the_mean = ((images.mean(0) - images) ** 2).mean((1, 2)).min()
    assert np.mean(losses[-50:]) < np.mean(losses[:20]) / 2
    assert np.median(nearest) < nearest_to_the_mean / 2
    assert made.std(0).mean() > images.std(0).mean() / 2
    assert plt.imread(tmp_path / "out.png").std() > 0.1


def test_a_wrong_file_is_refused(tmp_path, capsys):
    np.save(tmp_path / "data.npy", np.full((8, 8, 8), 255))
    with pytest.raises(SystemExit):
        EXAMPLE["main"](["--data", str(tmp_path / "data.npy")])
    assert "from 0 to 1" in capsys.readouterr().err
