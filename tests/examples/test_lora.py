"""examples/lora.py trains and saves the adapters, and nothing else."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import load_file

import tinygrad_nu as tn
from tinygrad_nu import models, nn

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lora.py"))


def base():
    tn.seed(0)
    return models.MiniTransformer(5, 64, 8, 2, 8, layers=1)


@pytest.mark.filterwarnings("error")
def test_the_adapters_alone_learn_and_merge_into_the_same_function(tmp_path):
    model, ids, x = EXAMPLE["adapt"](base()), np.arange(700) % 5, [[1, 2, 3]]
    assert_equal(model(x).numpy(), base()(x).numpy())
    before = model.state_dict()
    _, held_out = EXAMPLE["train"](model, ids, 20)["held out"]
    assert held_out[-1] < held_out[0]
    changed = {name for name, array in model.state_dict().items() if not np.array_equal(array, before[name])}
    nn.save(tmp_path / "adapters", model, only="*.lora_*")
    assert len(changed) == 4 and load_file(tmp_path / "adapters").keys() == changed
    nn.load(tmp_path / "adapters", fresh := EXAMPLE["adapt"](base()))
    assert_allclose(EXAMPLE["merge"](fresh)(x).numpy(), model(x).numpy(), atol=1e-5)


@pytest.mark.hub
def test_the_program_on_distilgpt2(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("The heron stood in the shallows and waited for the tide to turn. " * 60)
    monkeypatch.setattr(sys, "argv", ["lora.py", "text", "--steps", "2"])
    EXAMPLE["main"]()
    first, last, sample, *_ = capsys.readouterr().out.splitlines()
    assert float(last.split()[-1]) < float(first.split()[-1]) and sample.startswith("The heron")
    assert sum(array.size for array in load_file("lora.safetensors").values()) == 6 * 2 * 2 * 8 * 768
    assert Path("lora.png").is_file()
