"""A write that fails part-way names its file, and leaves the earlier one and nothing else."""

import os
import time
from contextlib import contextmanager

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn
from tinygrad_nu.tools.cli.commands import predict

resource = pytest.importorskip("resource")


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def loss():
    return tn.tanh(Value([1.0, 2.0], requires_grad=True)).sum()


WRITERS = {
    "graph.dot": lambda path: tn.draw(loss(), path),
    "graph.html": lambda path: tn.explore(loss(), path),
    "loss.svg": lambda path: tn.plots.losses([3, 2, 1], path),
    "model.safetensors": lambda path: nn.save(path, nn.Linear(8, 8)),
}


def check_the_old_file_stays(path, write):
    write(path)
    before, neighbours = path.read_bytes(), sorted(os.listdir(path.parent))
    with pytest.raises(OSError, match=f"cannot write .*{path.name}.*too large"), full_disk():
        write(path)
    assert len(before) > 200 and path.read_bytes() == before
    assert sorted(os.listdir(path.parent)) == neighbours


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_old_file(name, tmp_path):
    check_the_old_file_stays(tmp_path / name, WRITERS[name])


def test_a_full_disk_leaves_the_old_predictions(tmp_path):
    model = models.ConvNet(1, 8)
    model.set_fc_head([8, (2, "sigmoid")], lr=0.1)
    nn.save(tmp_path / "model.safetensors", model)
    np.savez(tmp_path / "new.npz", x=np.ones((50, 8)))
    check_the_old_file_stays(
        tmp_path / "labels.csv",
        lambda path: predict.command(tmp_path / "model.safetensors", tmp_path / "new.npz", out=path),
    )


def test_a_write_removes_old_leftovers_but_not_work_in_progress_or_a_users_folder(tmp_path):
    days = {".partial-0123456789ab": 2, ".partial-ba9876543210": 0, ".partial-results": 2}
    for name, age in days.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "new").write_text("half")
        os.utime(tmp_path / name, (time.time() - age * 86400,) * 2)
    nn.save(tmp_path / "model", nn.Linear(8, 8))
    assert sorted(os.listdir(tmp_path)) == [".partial-ba9876543210", ".partial-results", "model"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_link_is_written_through_and_a_pipe_is_not_replaced(name, tmp_path):
    path, real = tmp_path / name, tmp_path / "real"
    path.symlink_to(real)
    WRITERS[name](path)
    assert path.is_symlink() and real.stat().st_size > 200
    real.unlink()
    os.mkfifo(real)
    with pytest.raises(OSError, match="a folder or a device"):
        WRITERS[name](path)
    assert real.is_fifo()
