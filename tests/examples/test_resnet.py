"""examples/resnet.py learns, and draws its picture."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "resnet.py"))["main"]


def test_it_learns_to_name_shapes(tmp_path):
    accuracy = main(["--count", "1200", "--epochs", "5", "--output", str(tmp_path / "resnet.png")])
    assert accuracy > 0.6  # guessing gets 0.2
    assert plt.imread(tmp_path / "resnet.png").std() > 0.1


def test_a_file_of_colour_images(tmp_path, rng):
    labels = rng.integers(3, size=200)
    images = rng.integers(128, size=(200, 3, 5, 7)) + 127 * np.eye(3, dtype=int)[labels][:, :, None, None]
    np.savez(tmp_path / "data.npz", images=images.astype(np.uint8), labels=labels)
    assert main(["--data", str(tmp_path / "data.npz"), "--output", str(tmp_path / "resnet.png")]) > 0.9


def test_a_wrong_file_is_refused(tmp_path, capsys):
    np.savez(tmp_path / "data.npz", images=np.zeros((60, 4, 4)), labels=np.zeros(60, int))
    with pytest.raises(SystemExit):
        main(["--data", str(tmp_path / "data.npz")])
    assert "must hold images (N, C, H, W)" in capsys.readouterr().err
