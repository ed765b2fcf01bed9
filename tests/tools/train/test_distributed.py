"""Real ranks on this machine, started by mpiexec."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.trainers import (
    TINY_LM,
    assert_same_tensors,
    refusal,
    result,
    saved_step,
    start,
    succeed,
    tiny_command,
    wait_for_step,
    write_text,
)
from tinygrad_nu import nn

mpi = pytest.mark.mpi
HANG = 120  # seconds

# Each rank seeds itself differently, so only a broadcast can make the weights and the shuffles agree.
SCRIPT = """
import sys
import numpy as np
import tinygrad_nu as tn
from tinygrad_nu import models, nn

backend, batch_size = sys.argv[1], int(sys.argv[2])
world = nn.distributed.world()
data = np.random.default_rng(0).integers(0, 7, (10 * batch_size + 1, 6))

def train(seed, make_step):
    tn.seed(seed)
    model = models.MiniTransformer(7, 5, 8, 2, 16, 1)
    model.unused = nn.Parameter(np.ones(3, np.float32))
    model.optimizer = nn.optim.SGD(model.parameters(), 0.1, weight_decay=0.01)
    step = make_step(model)
    batches = [batch for _ in range(5) for batch in nn.batches(data, batch_size=batch_size)][:50]
    return [step(rows[:, :-1], rows[:, 1:]) for [rows] in batches], model.state_dict()

jit = (lambda f: f) if backend == "eager" else lambda f: tn.jit(f, backend)
losses, weights = train(world.rank, lambda m: nn.distributed.DataParallel(m, m.loss, m.optimizer.step, jit))
own_losses, own_weights = train(0, lambda m: m.train_step)
assert len(losses) == 50 and world.size > 1
np.testing.assert_allclose(losses, own_losses, rtol=1e-5)
for name, w in weights.items():
    np.testing.assert_allclose(w, own_weights[name], rtol=0, atol=5e-6, err_msg=name)
    np.testing.assert_array_equal(w, world.broadcast(w))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # the wheel's mpiexec
    return tmp_path


def mpiexec(ranks):
    return ["mpiexec", "-n", str(ranks)]


def finish(process):
    try:
        out, err = process.communicate(timeout=HANG)
    finally:
        process.terminate()
    return process.returncode, out, err


def run_script(source, *arguments, ranks=2):
    Path("script.py").write_text(source)
    words = [*mpiexec(ranks), sys.executable, "script.py", *map(str, arguments)]
    pipe = subprocess.PIPE
    return finish(subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True))


def on_two_ranks(*arguments):
    status, out, err = finish(start(*arguments, "--distributed", "--json", launcher=mpiexec(2)))
    assert status == 0, err
    return json.loads(out), err


def test_a_missing_mpi_names_its_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "tinygrad_nu[mpi]" in refusal("train-lm", write_text(folder), "--distributed")


@mpi
@pytest.mark.parametrize(
    ("ranks", "backend", "batch"), [(2, "eager", 4), (2, "c", 5), (2, "numpy", 7), (3, "eager", 2)]
)
def test_ranks_match_one_process_after_fifty_steps(ranks, backend, batch):
    """An epoch's last batch is one row, which leaves a rank with none."""
    status, _, err = run_script(SCRIPT, backend, batch, ranks=ranks)
    assert status == 0, err


@mpi
def test_ranks_draw_their_own_dropout_masks():
    script = """
import numpy as np
from tinygrad_nu import nn
model = nn.Module()
model.w = nn.Parameter(np.ones(200))
seen = []
loss = lambda x: nn.functional.dropout(model.w, 0.5).sum()
nn.distributed.DataParallel(model, loss, lambda: seen.append(model.w.grad.numpy()))(np.ones(2))
assert set(seen[0]) == {0, 1, 2}  # kept by neither rank, by one, and by both
"""
    status, _, err = run_script(script)
    assert status == 0, err


@mpi
def test_ranks_share_the_cores(monkeypatch):
    for name in ("TINYGRAD_NU_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    script = """
import os, threadpoolctl
from tinygrad_nu import nn
from tinygrad_nu.compiler.c.runner import thread_count
nn.distributed.world()
threads = [thread_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]
assert max(threads) <= max(1, os.cpu_count() // 2), threads
"""
    status, _, err = run_script(script)
    assert status == 0, err


@mpi
def test_a_failing_rank_ends_a_script_with_its_error():
    script = "from tinygrad_nu import nn\nworld = nn.distributed.world()\nworld.sum([1 / (world.rank - 1)])"
    status, _, err = run_script(script)
    assert status != 0 and "Rank 1 of 2 has failed" in err and "ZeroDivisionError" in err


@mpi
def test_train_lm_on_two_ranks_is_the_run_of_one(folder):
    command = ["train-lm", write_text(folder), *TINY_LM, "--steps", 20, "--backend", "numpy"]
    shared, said = on_two_ranks(*command, "--out", "two")
    alone = result(*command)
    assert said.count("tokens to train on") == said.count("Saved") == 1
    assert [shared["train_loss"], shared["val_loss"]] == pytest.approx(
        [alone["train_loss"], alone["val_loss"]], rel=1e-4
    )


@mpi
def test_train_cnn_learns_on_two_ranks(folder):
    command, tiny = tiny_command("train-cnn", folder)
    assert on_two_ranks(*command, *tiny, "--steps", 100, "--batch", 15)[0]["test_accuracy"] == 1


@mpi
def test_ctrl_c_leaves_a_checkpoint_that_resumes_on_two_ranks_or_one(folder):
    command, tiny = tiny_command("train-lm", folder)
    options = [*command, *tiny, "--steps", 150, "--backend", "numpy"]
    on_two_ranks(*options, "--out", "whole")
    process = start(*options, "--out", "parts", "--save-every", 1, "--distributed", launcher=mpiexec(2))
    wait_for_step(process, folder / "parts", 3)
    process.send_signal(signal.SIGINT)
    err = finish(process)[2]
    assert f"Stopped at step {saved_step('parts')} of 150" in err and saved_step("parts") < 150

    succeed(*command, "--resume", "parts", "--out", "one", "--backend", "numpy")
    assert saved_step("one") == nn.checkpoints.read_extra("one")["recipe"]["steps"]
    on_two_ranks(*command, "--resume", "parts", "--backend", "numpy")
    assert_same_tensors("whole", "parts")


@mpi
@pytest.mark.parametrize(
    ("options", "message"),
    [(["--context", 5000], "too few for a context"), (["--out", "absent/lm"], "cannot be written")],
    ids=["on every rank", "on rank 0 alone"],
)
def test_a_mistake_ends_the_job_with_one_message(folder, options, message):
    process = start("train-lm", write_text(folder), *options, "--distributed", launcher=mpiexec(2))
    status, _, err = finish(process)
    assert (status, err.count(message)) == (2, 1) and "Traceback" not in err


@mpi
def test_two_ranks_make_one_backup_and_keep_others_off_their_file(folder):
    command, tiny = tiny_command("train-cnn", folder)
    options = [*command, *tiny, "--backend", "numpy", "--out", "cnn"]
    succeed(*options, "--steps", 2)
    process = start(*options, "--steps", 10**6, "--save-every", 1, "--distributed", launcher=mpiexec(2))
    try:
        wait_for_step(process, folder / "cnn", 3)
        assert "still running" in refusal(*options)
    finally:
        process.terminate()
    assert "Stopped at step" in finish(process)[2]
    assert sorted(os.listdir()) == ["cnn", "cnn.earlier-1", "signals.csv"]
    assert saved_step("cnn.earlier-1") == 2


@mpi
def test_the_example_in_the_manual_learns(folder):
    page = (Path(__file__).parents[3] / "docs" / "distributed.md").read_text("utf-8")
    status, out, err = run_script(page.split("```python no-run\n")[1].split("```")[0])
    assert status == 0, err
    assert float(out.removeprefix("loss ")) < 0.5 and (folder / "model.safetensors").exists()


@mpi
def test_two_ranks_train_on_cuda(folder, cuda):
    command = ["train-lm", write_text(folder), *TINY_LM, "--steps", 3]
    shared, _ = on_two_ranks(*command, "--device", cuda)
    assert shared["val_loss"] == pytest.approx(result(*command, "--backend", "eager")["val_loss"], rel=1e-3)
