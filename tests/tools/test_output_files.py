"""Whatever an output option names, nothing is lost."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.trainers import (
    TINY_CNN,
    TINY_LM,
    refusal,
    running,
    saved_step,
    succeed,
    wait_for_step,
    write_table,
    write_text,
)

EAGER = ["--backend", "eager"]
CNN = ["train-cnn", "signals.csv", *TINY_CNN, *EAGER]
LM = ["train-lm", "text.txt", *TINY_LM, *EAGER]
FOR_EVER = ["--steps", 10**6, "--save-every", 1]
slow = pytest.mark.slow
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path), write_text(tmp_path)
    return tmp_path


def written():
    return sorted(set(os.listdir()) - {"signals.csv", "text.txt"})


@posix
@pytest.mark.parametrize("stop", ["SIGINT", pytest.param("SIGKILL", marks=slow)])
def test_a_finished_model_outlives_two_restarts_that_are_stopped(stop):
    out = Path("m.safetensors")
    succeed(*CNN, "--steps", 30, "--out", out)
    finished = out.read_bytes()
    for _ in range(2):
        with running(*CNN, *FOR_EVER, "--out", out) as process:
            said = next(line for line in process.stderr if "is kept as" in line)
            before = out.stat().st_mtime_ns
            while out.stat().st_mtime_ns == before:
                assert process.poll() is None
            process.send_signal(signal.Signals[stop])
            rest = process.stderr.read()
        assert Path("m.earlier-1.safetensors").read_bytes() == finished != out.read_bytes()
        assert "m.earlier-1.safetensors (step 30)" in said or saved_step("m.earlier-2.safetensors") >= 30
        assert stop == "SIGKILL" or said in rest


@pytest.mark.parametrize(
    "command",
    [[*CNN, "--steps", 2], [*LM, "--steps", 2], ["cnn-seq", 1, 0.01, 1, *EAGER]],
    ids=["train-cnn", "train-lm", "cnn-seq"],
)
def test_each_different_model_is_kept_once(command):
    models = []
    for seed in (0, 1, 0, 0):
        said = succeed(*command, "--seed", seed, "--out", "m").err
        models.append(Path("m").read_bytes())
    assert written() == ["m", "m.earlier-1", "m.earlier-2"]
    assert [Path(name).read_bytes() for name in written()] == [models[0], models[0], models[1]]
    assert "Saved m. The earlier m is kept as m.earlier-1 (step 2).\n" in said


def test_a_longer_run_among_the_backups_is_named():
    for steps in (5, 1, 2):
        said = succeed(*CNN, "--steps", steps, "--out", "m").err
    assert "kept as m.earlier-2 (step 1). A longer run is in m.earlier-1 (step 5)." in said


def test_runs_that_start_from_a_checkpoint(folder):
    more = ["train-lm", "text.txt", "--length", 0, *EAGER]
    succeed(*LM, "--steps", 3, "--out", "m")
    succeed(*more, "--resume", "m", "--out", folder / "m")
    assert written() == ["m"]
    succeed(*more, "--resume", "m", "--steps", 4)
    succeed(*more, "--from", "m", "--steps", 1, "--out", "m")
    succeed(*more, "--resume", "m.earlier-1", "--steps", 5, "--out", "m")
    assert [saved_step(name) for name in written()] == [5, 3, 4, 1]


def test_an_empty_file_and_a_refused_command_get_no_backup():
    Path("m").touch()
    succeed(*CNN, "--steps", 1, "--out", "m")
    refusal(*CNN, "--channels", 3, "--out", "m")
    assert written() == ["m"]


OUTPUTS = {
    "a.csv": ["predict", "m", "signals.csv", "--out"],
    **{f"loss.{kind}": [*CNN, "--steps", 1, "--plot"] for kind in ("svg", "png", "pdf")},
    **{f"graph.{kind}": ["draw", "cnn", "--out"] for kind in ("svg", "png", "pdf", "dot", "html")},
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_another_kind_of_file_is_kept_and_a_commands_own_kind_is_replaced(name):
    succeed(*CNN, "--steps", 1, "--out", "m")
    Path(name).write_text("label,my thesis")
    backup = name.replace(".", ".earlier-1.")
    assert f"kept as {backup}" in succeed(*OUTPUTS[name], name).err
    assert Path(backup).read_text() == "label,my thesis" and b"thesis" not in Path(name).read_bytes()
    assert "kept as" not in succeed(*OUTPUTS[name], name).err
    assert written() == sorted([name, backup, "m"])


def test_a_table_at_a_trainers_out_is_kept_with_its_permissions():
    table = Path("signals.csv")
    table.chmod(0o600)
    before = table.read_bytes(), table.stat().st_mode
    assert "kept as signals.earlier-1.csv." in succeed(*LM, "--steps", 1, "--out", table).err
    backup = Path("signals.earlier-1.csv")
    assert (backup.read_bytes(), backup.stat().st_mode) == before and saved_step(table) == 1


@slow
def test_the_tour_keeps_a_users_files():
    Path("convnet.html").write_text("mine")
    succeed("tour", "--out", ".")
    assert [path.read_text() for path in Path().glob("*.earlier-*")] == ["mine"]


def test_a_running_trainers_files_are_refused_until_it_is_killed(folder):
    succeed(*CNN, "--steps", 1, "--out", "other")
    with running(*CNN, *FOR_EVER, "--out", "m", "--plot", "loss.svg") as process:
        next(line for line in process.stderr if "head" in line)
        while not Path("m").exists():
            assert process.poll() is None
        for command in [
            [*LM, "--out", folder / "m"],
            [*CNN, "--out", "loss.svg"],
            ["cnn-seq", *EAGER, "--plot", "loss.svg"],
            ["predict", "other", "signals.csv", "--out", "m"],
            ["draw", "cnn", "--out", "loss.svg"],
        ]:
            assert "still running" in refusal(*command)
        assert "exists already" in refusal("exercise", "start", "matmul", "m")
    succeed(*CNN, "--resume", "m", "--steps", saved_step("m") + 1, "--plot", "loss.svg")
    assert written() == ["loss.svg", "m", "other"]


@posix
@slow
def test_a_running_trainer_cannot_be_resumed_or_reached_through_a_link():
    Path("link").symlink_to("m")
    with running(*CNN, *FOR_EVER, "--out", "m") as process:
        wait_for_step(process, Path("m"), 1)
        assert "still running" in refusal(*CNN, "--resume", "m")
        assert "still running" in refusal(*CNN, "--out", "link")


def test_the_next_run_removes_what_a_kill_in_mid_write_left():
    script = """import os
from tinygrad_nu.support.atomic_writes import replacing
with replacing("m", "checkpoint") as partial:
    partial.write_text("half")
    os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    [leftover] = written()
    succeed(*CNN, "--steps", 1, "--out", "other")
    assert written() == [leftover, "other"]
    succeed(*CNN, "--steps", 1, "--out", "m")
    assert written() == ["m", "other"]


def test_a_file_system_without_locks_can_be_written(monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    succeed(*CNN, "--steps", 1, "--out", "m")
    assert written() == ["m"]
