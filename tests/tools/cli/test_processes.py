"""Commands in real processes, with warnings as errors, whose terminal or pipes go away."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.trainers import TINY_CNN, TINY_LM, running, saved_step, succeed, write_table, write_text

CNN = ["train-cnn", "signals.csv", *TINY_CNN, "--backend", "eager", "--out", "m"]
slow = pytest.mark.slow
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and terminals")
HANG = 120  # seconds


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path), write_text(tmp_path)


def wait_for_progress(lines):
    next(line for line in lines if "train loss" in line)


@posix
@pytest.mark.parametrize("stop", ["SIGHUP", "SIGTERM"])
@slow
def test_a_signal_that_comes_twice_saves(stop):
    with running(*CNN, "--steps", 1000) as process:
        wait_for_progress(process.stderr)
        for _ in range(2):
            process.send_signal(signal.Signals[stop])
        said = process.stderr.read()
    assert 100 <= saved_step("m") < 1000 and f"m holds step {saved_step('m')}" in said


@posix
def test_a_terminal_that_hangs_up_saves(monkeypatch):
    """The launcher makes the terminal the process's own, as a login does."""
    monkeypatch.setenv("TERM", "xterm")
    login = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    screen, terminal = os.openpty()
    with running(*CNN, "--steps", 1000, launcher=login, stdin=terminal) as process:
        os.close(terminal)
        with open(screen, encoding="utf-8") as lines:
            wait_for_progress(lines)
        assert process.wait(HANG) == 128 + signal.SIGHUP
    assert 100 <= saved_step("m") < 1000


@posix
@slow
def test_under_nohup_a_run_goes_on():
    with running(*CNN, "--steps", 300, launcher=["nohup"]) as process:
        wait_for_progress(process.stderr)
        process.send_signal(signal.SIGHUP)
        assert process.wait(HANG) == 0
    assert saved_step("m") == 300


def test_a_run_goes_on_when_standard_error_closes():
    with running(*CNN, "--steps", 100, "--json") as process:
        wait_for_progress(process.stderr)
        process.stderr.close()
        assert json.load(process.stdout)["steps"] == saved_step("m") == 100
        assert process.wait(HANG) == 0


@slow
def test_a_run_saves_when_both_streams_close():
    with running(*CNN, "--steps", 100, "--plot", "loss.svg", stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        process.wait(HANG)
    assert saved_step("m") == 100 and Path("loss.svg").exists()


@posix
@slow
@pytest.mark.parametrize("closing", ["2>&-", ">&-", "<&- >&- 2>&-"])
def test_streams_that_were_never_open(closing):
    with running(
        *CNN, "--steps", 5, "--json", launcher=["sh", "-c", f'exec "$@" {closing}', "sh"]
    ) as process:
        out, _ = process.communicate(timeout=HANG)
    assert (process.returncode, saved_step("m")) == (0, 5)
    assert closing != "2>&-" or json.loads(out)["steps"] == 5


@pytest.mark.parametrize(
    "command",
    [
        [
            "train-lm",
            "text.txt",
            *TINY_LM,
            "--steps",
            3,
            "--dropout",
            0.1,
            "--backend",
            "numpy",
            "--out",
            "m",
        ],
        *(
            pytest.param(line.split(), marks=slow, id=line)
            for line in [
                "tour",
                "cnn-seq 2 --plot loss.png --out m",
                "transformer-char 1 0.005 5",
                "train-cnn signals.csv --steps 300 --plot loss.svg",
                "train-cnn signals.csv --resume m --steps 3",
                "train-lm text.txt --steps 3 --preset nano --context 8",
                "train-lm text.txt --steps 3 --preset window --tokens word",
                "train-lm text.txt --steps 3 --from lm --backend eager",
                "predict m signals.csv --out labels.csv",
                "generate lm --length 5 --beams 2",
                "draw m --backward",
                "draw lm --out lm.html",
                "check",
                "exercise start matmul",
                "bench -w cnn1 -c eager --rounds 1 --seconds 0",
            ]
        ),
    ],
)
def test_no_command_warns(command):
    succeed(*CNN, "--steps", 1)
    succeed("train-lm", "text.txt", *TINY_LM, "--steps", 1, "--backend", "eager", "--out", "lm")
    with running(*command) as process:
        assert process.args[1:3] == ["-W", "error"]
        _, said = process.communicate(timeout=HANG)
    assert process.returncode == 0 and "Warning" not in said, said
