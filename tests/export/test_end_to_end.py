"""From training to labels in Python, in ONNX Runtime and in the manual's C program."""

import csv
import json
import os
import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.export.c_programs import run, tool
from tests.export.runtime import load
from tests.test_docs import EXAMPLE, ROOT
from tests.tools.trainers import succeed

PAGE = (ROOT / "docs" / "export.md").read_text("utf-8")


def labels_in_c(folder, signals):
    (folder / "main.c").write_text(re.search(r"```c\n(.*?)```", PAGE, re.DOTALL)[1])
    run(tool("gcc"), "-O3", "main.c", "net.c", "-lm", "-o", "main", folder=folder)
    texts = (" ".join(map(str, signal.ravel())).encode() for signal in signals)
    return [run(folder / "main", folder=folder, given=text).decode().strip() for text in texts]


@pytest.mark.slow
def test_the_manual_ends_in_a_running_c_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text("\n".join(EXAMPLE.findall(PAGE)), "utf-8")
    page = runpy.run_path("page.py")
    assert labels_in_c(tmp_path, page["x"]) == [["slow", "fast"][n] for n in page["y"]]


@pytest.mark.slow
@pytest.mark.skipif("TINYGRAD_NU_DATA" not in os.environ, reason="TINYGRAD_NU_DATA names no folder")
def test_gunpoint_has_the_same_labels_everywhere(tmp_path):
    train, test = (Path(os.environ["TINYGRAD_NU_DATA"], f"GunPoint_{part}.txt") for part in ("TRAIN", "TEST"))
    succeed("train-cnn", train, "--out", checkpoint := tmp_path / "net.safetensors")
    for name in ("net.onnx", "net.c"):
        succeed("export", checkpoint, "--out", tmp_path / name)
    in_python = [
        row["label"] for row in csv.DictReader(succeed("predict", checkpoint, test).out.splitlines())
    ]
    assert len(in_python) == 150 and len(set(in_python)) == 2

    signals = np.loadtxt(test, np.float32)[:, None, 1:]
    texts = {entry.key: entry.value for entry in onnx.load(tmp_path / "net.onnx").metadata_props}
    (logits,) = load(tmp_path / "net.onnx")(signals)
    assert [json.loads(texts["labels"])[n] for n in logits.argmax(1)] == in_python
    assert labels_in_c(tmp_path, signals) == in_python
