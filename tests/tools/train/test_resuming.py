"""Runs that are stopped, killed, starved of disk or diverging lose nothing."""

import errno
import os
import signal
import time

import numpy as np
import pytest

from tests.tools.trainers import (
    assert_same_tensors,
    attempt,
    refusal,
    result,
    saved_step,
    start,
    succeed,
    tiny_command,
    wait_for_step,
)
from tinygrad_nu import models, nn
from tinygrad_nu.tools.train import checkpointing, loop
from tinygrad_nu.tools.train.history import History

NUMPY, EAGER = ["--backend", "numpy"], ["--backend", "eager"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def after_step(monkeypatch, step, action):
    record = History.record

    def record_and_act(history, loss):
        record(history, loss)
        if history.step == step:
            action()

    monkeypatch.setattr(History, "record", record_and_act)


@pytest.mark.parametrize(
    ("name", "stop", "backend"),
    [
        ("train-lm", signal.SIGINT, NUMPY),
        ("train-cnn", signal.SIGTERM, EAGER),
        pytest.param("train-lm", signal.SIGINT, ["--backend", "c"], marks=pytest.mark.slow),
        pytest.param("train-cnn", signal.SIGINT, ["--backend", "c"], marks=pytest.mark.slow),
    ],
)
def test_a_stopped_run_resumes_bit_for_bit(folder, monkeypatch, name, stop, backend):
    command, tiny = tiny_command(name, folder)
    whole = result(*command, *tiny, *backend, "--steps", 7, "--seed", 3, "--out", "whole")
    after_step(monkeypatch, 3, lambda: signal.raise_signal(stop))
    stopped = attempt(*command, *tiny, *backend, "--steps", 7, "--seed", 3, "--out", "parts")
    assert stopped.status == 128 + stop and "parts holds step 3. Continue with --resume parts" in stopped.err
    resumed = result(*command, *backend, "--resume", "parts")
    assert_same_tensors("whole", "parts")
    assert all(resumed[key] == whole[key] for key in ("steps", "train_loss", "val_loss"))


def test_only_a_second_ctrl_c_does_not_wait_for_the_save(folder, monkeypatch):
    command, tiny = tiny_command("train-cnn", folder)
    signals = [signal.SIGTERM, signal.SIGTERM]
    after_step(monkeypatch, 3, lambda: [signal.raise_signal(stop) for stop in signals])
    assert attempt(*command, *tiny, *EAGER, "--out", "terminated").status == 143
    signals[:] = [signal.SIGINT, signal.SIGINT]
    assert attempt(*command, *tiny, *EAGER, "--out", "interrupted").status != 0
    assert (saved_step("terminated"), saved_step("interrupted")) == (3, 0)


def test_a_failed_evaluation_comes_after_a_save(folder, monkeypatch):
    command, tiny = tiny_command("train-cnn", folder)

    def fail(model, x):
        raise MemoryError

    monkeypatch.setattr(models.SignalClassifier, "predict", fail)
    assert "out of memory" in refusal(*command, *tiny, *EAGER, "--steps", 40, "--out", "cnn")
    assert saved_step("cnn") == 4


def test_a_checkpoint_that_changes_while_it_is_read_is_refused(folder, monkeypatch):
    command, tiny = tiny_command("train-cnn", folder)
    for steps in (2, 3):
        succeed(*command, *tiny, *EAGER, "--steps", steps, "--out", steps)
    monkeypatch.setattr(loop, "summarize", lambda model: os.replace("3", "2"))
    assert "changed while" in refusal(*command, *EAGER, "--resume", "2", "--steps", 5, "--out", "next")


def test_a_cuda_checkpoint_resumes_on_the_cpu_and_back(folder, cuda):
    command, tiny = tiny_command("train-lm", folder)
    for steps, device, fresh in [(2, cuda, True), (4, "cpu", False), (6, cuda, False)]:
        start_from = [*tiny, "--out", "moved"] if fresh else ["--resume", "moved"]
        moved = result(*command, *start_from, *EAGER, "--steps", steps, "--device", device)
        stayed = result(*command, *start_from[:-1], "stayed", *EAGER, "--steps", steps)
    assert moved["val_loss"] == pytest.approx(stayed["val_loss"], rel=1e-3)


def test_a_resume_that_would_be_another_run_is_refused(folder):
    command, tiny = tiny_command("train-lm", folder)
    succeed(*command, *tiny, *EAGER, "--steps", 3, "--out", "lm")
    before = (folder / "lm").read_bytes()
    assert "has --batch 5, not 6" in refusal(*command, "--resume", "lm", "--batch", 6)
    assert "has taken 3 steps already" in refusal(*command, "--resume", "lm", "--steps", 2)
    assert "did not write that checkpoint" in refusal(*tiny_command("train-cnn", folder)[0], "--resume", "lm")
    nn.save("plain", models.load("lm"))
    assert "no run to resume" in refusal(*command, "--resume", "plain")
    command[1].write_text(command[1].read_text()[::-1])
    assert "other data" in refusal(*command, "--resume", "lm")
    assert (folder / "lm").read_bytes() == before


def test_saves_come_at_intervals(folder, monkeypatch):
    command, tiny = tiny_command("train-cnn", folder)
    clock, seen = [0], []
    monkeypatch.setattr(checkpointing.time, "monotonic", lambda: clock[0])
    after_step(monkeypatch, 2, lambda: clock.insert(0, checkpointing.SAVE_SECONDS + 1))
    after_step(monkeypatch, 4, lambda: seen.append(saved_step("cnn")))
    succeed(*command, *tiny, *EAGER, "--steps", 5, "--out", "cnn")
    succeed(*command, *tiny, *EAGER, "--steps", 5, "--out", "cnn", "--save-every", 3)
    assert (seen, saved_step("cnn")) == ([2, 3], 5)


def test_a_full_disk_leaves_a_checkpoint_that_resumes(folder, monkeypatch):
    command, tiny = tiny_command("train-lm", folder)
    succeed(*command, *tiny, *EAGER, "--steps", 6, "--out", "whole")

    def no_room(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        after_step(patch, 3, lambda: patch.setattr(os, "fsync", no_room))
        said = refusal(*command, *tiny, *EAGER, "--steps", 6, "--out", "parts", "--save-every", 2)
    assert "No space left" in said and "parts holds step 2" in said
    succeed(*command, *EAGER, "--resume", "parts")
    assert_same_tensors("whole", "parts")


@pytest.mark.parametrize("lr", [1e3, 1e30])
def test_a_diverging_run_keeps_a_good_checkpoint(folder, lr):
    command, tiny = tiny_command("train-lm", folder)
    said = refusal(*command, *tiny, *NUMPY, "--steps", 40, "--lr", lr, "--out", "lm", "--save-every", 1)
    assert "diverged" in said and "lower learning rate" in said
    assert f"lm holds step {saved_step('lm')}" in said
    model, ids = models.load("lm"), np.arange(9)
    assert model.loss(ids[:-1], ids[1:]).item() < 10


@pytest.mark.slow
def test_a_run_killed_at_twenty_random_moments_always_resumes_to_the_same_weights(folder, rng):
    command, tiny = tiny_command("train-lm", folder)
    options = [*command, *tiny, "--steps", 300]
    succeed(*options, "--out", "whole")
    moments = zip(rng.integers(0, 100, 20), rng.uniform(0, 0.02, 20))
    for number, (step, delay) in enumerate(moments):
        path = folder / f"killed-{number}"
        with start(*options, "--out", path, "--save-every", 1) as process:
            wait_for_step(process, path, step)
            time.sleep(delay)
            process.kill()
        assert saved_step(path) < 300
        succeed(*command, "--resume", path, "--length", 0)
        assert_same_tensors("whole", path)
