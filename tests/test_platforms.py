"""What Windows does differently, imitated on every system: code pages, and checkouts without links."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.tools import messages

ROOT = Path(__file__).parent.parent
LINKS = ("nn", "models", "tools")


def test_a_checkout_whose_links_are_text_files(tmp_path):
    for folder in ("tinygrad_nu", *LINKS):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=lambda *_: LINKS, copy_function=shutil.copyfile
        )
    for link in LINKS:
        (tmp_path / "tinygrad_nu" / link).write_text(f"../{link}")
    code = "import tinygrad_nu as tn, tinygrad_nu.tools\n"
    code += "for module in tn.nn, tn.models, tn.tools: print(module.__file__)"
    settings = {**os.environ, "PYTHONPATH": str(tmp_path), "PYTHONUTF8": "1"}
    files = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=settings, encoding="utf-8"
    )
    assert [Path(file).parent.resolve() for file in files.splitlines()] == [tmp_path / link for link in LINKS]


def printed(thing, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as pipe:
        print(thing)
    return pipe.buffer.getvalue().decode(encoding)


def theta():
    return tn.Value([0.5, 2.0], requires_grad=True, name="θ")


def second_derivative():
    x = theta()
    [slope] = tn.gradients(tn.sin(x).sum(), [x])
    return list(tn.steps(slope.sum()))


@tn.op
def θ(x):
    return x * x


@θ.rule("x")
def _(g, out, x):
    return g * x  # wrong, so that there is a fault to print


class Model(nn.Module):
    def __init__(self):
        self.θ = nn.Linear(2, 1)

    def forward(self, x):
        return self.θ(x)


X = np.ones((3, 2), np.float32)
SHOWN = {
    "value": theta,
    "steps": second_derivative,
    "report": lambda: tn.gradcheck(θ, theta()),
    "fault": lambda: tn.gradcheck(θ, theta()).faults[0],
    "module": Model,
    "summary": lambda: nn.summary(Model(), X),
    "profile": lambda: tn.jit(Model(), "numpy").profile(X),
}


@pytest.mark.parametrize("name", SHOWN)
def test_our_objects_print_to_a_pipe_in_any_encoding(name):
    thing = SHOWN[name]()
    assert "θ" in printed(thing, "utf-8")
    assert r"\u03b8" in printed(thing, "cp1252")


def test_a_gradients_name_stays_readable_without_its_symbol():
    steps = second_derivative()
    assert "∇θ" in printed(steps, "utf-8")
    assert "grad_θ" in printed(steps, "cp1253")


def test_a_page_prints_its_path_in_any_encoding(tmp_path):
    assert r"\u03b8.html" in printed(tn.explore(theta().sum(), tmp_path / "θ.html"), "cp1252")


@pytest.mark.parametrize(
    ("platform", "expected"),
    [("win32", r'lab C:\course "my notes"'), ("linux", r"lab 'C:\course' 'my notes'")],
)
def test_a_suggested_command_is_quoted_for_the_systems_shell(monkeypatch, platform, expected):
    monkeypatch.setattr(messages, "sys", SimpleNamespace(platform=platform))
    assert messages.command_line("lab", r"C:\course", "my notes") == expected
