"""Running the trainers as a user does, on small files."""

import io
import json
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pytest
from safetensors.numpy import load_file

from tinygrad_nu import nn
from tinygrad_nu.tools.cli import app
from tinygrad_nu.tools.train import demos

PROGRAM = [sys.executable, "-W", "error", "-m", "tinygrad_nu.tools.cli"]
TINY_LM = ["--context", 8, "--width", 8, "--heads", 2, "--layers", 1, "--batch", 5, "--length", 10]
TINY_CNN = ["--width", 4, "--batch", 7]


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@contextmanager
def running(*arguments, **settings):
    """A command in another process, which does not outlive the block."""
    with start(*arguments, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def attempt(*arguments):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ending:
        app.main(list(map(str, arguments)))
    return Ending(ending.value.code or 0, out.getvalue(), err.getvalue())


def succeed(*arguments):
    ending = attempt(*arguments)
    assert ending.status == 0, ending.err
    return ending


def result(*arguments):
    return json.loads(succeed(*arguments, "--json").out)


def refusal(*arguments):
    """The message of a command that ends as a user's mistake should."""
    ending = attempt(*arguments)
    assert (ending.status, ending.out) == (2, ""), ending.err
    return ending.err


def start(*arguments, launcher=(), **settings):
    """Run a command in another process."""
    words = list(map(str, [*launcher, *PROGRAM, *arguments]))
    pipe = subprocess.PIPE
    streams = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
    return subprocess.Popen(words, encoding="utf-8", **streams | settings)


def saved_step(path):
    return nn.checkpoints.read_extra(path)["history"]["step"]


def wait_for_step(process, path, step):
    while not (path.exists() and saved_step(path) >= step):
        assert process.poll() is None, process.stderr and process.stderr.read()
        time.sleep(0.005)


def assert_same_tensors(path, other, atol=0):
    first, second = load_file(path), load_file(other)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 0, atol, equal_nan=False, err_msg=name)


def write_text(folder):
    path = folder / "text.txt"
    path.write_text(demos.TEXT.replace(". ", ".\n") * 3, "utf-8")
    return path


def write_table(folder, labels=("slow", "fast")):
    """Forty noisy sines under a header, with the label first."""
    x, one_hot = demos.sines(20, np.random.default_rng(0))
    lines = [["label", *(f"s{n}" for n in range(16))]]
    lines += [[labels[kind], *map(str, row)] for kind, row in zip(one_hot.argmax(1), x)]
    path = folder / "signals.csv"
    path.write_text("".join(",".join(line) + "\n" for line in lines), "utf-8")
    return path


def tiny_command(name, folder):
    """A trainer with its file, and the options that make it small. Both models draw on all saved state."""
    if name == "train-cnn":
        return [name, write_table(folder)], TINY_CNN
    return [name, write_text(folder)], [*TINY_LM, "--dropout", 0.1]
