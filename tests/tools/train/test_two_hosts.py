"""A job on two hosts, which are network namespaces of this machine with a virtual cable between them."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.tools.trainers import saved_step, start, succeed, tiny_command, wait_for_step

pytestmark = pytest.mark.mpi
ADDRESSES = ["192.0.2.1", "192.0.2.2"]  # reserved for examples; the namespaces have no other route
HANG = 120  # seconds

# In place of ssh, which is given options, a host and a command.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
shift
ip netns exec {host} sh -c "$*"
"""


def ip(words):
    return subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=True).stdout


def kill_all_on(host):
    for pid in ip(f"netns pids {host}").split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


@pytest.fixture
def hosts():
    if not shutil.which("ip"):
        pytest.skip("network namespaces need Linux's `ip`, from iproute2")
    first, second = names = [f"tinygrad-nu-{secrets.token_hex(4)}" for _ in ADDRESSES]
    try:
        try:
            for host in names:
                ip(f"netns add {host}")
            ip(f"-n {first} link add cable type veth peer name cable netns {second}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here, which takes root: {error.stderr.strip()}")
        for host, address in zip(names, ADDRESSES):
            ip(f"-n {host} address add {address}/24 dev cable")
            ip(f"-n {host} link set cable up")
            ip(f"-n {host} link set lo up")
        yield names
    finally:
        for host in names:
            with suppress(subprocess.CalledProcessError):
                kill_all_on(host)
                ip(f"netns delete {host}")


@pytest.fixture
def launcher(hosts, tmp_path, monkeypatch):
    """MPICH's mpiexec on the first host, with one rank on each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("UCX_TLS", "tcp,self")  # the namespaces do share memory, which real hosts do not
    monkeypatch.setenv("FI_PROVIDER", "tcp")
    shell = tmp_path / "remote-shell"
    shell.write_text(REMOTE_SHELL.format(host=hosts[1]))
    shell.chmod(0o700)
    where = ["-hosts", ",".join(ADDRESSES), "-iface", "cable", "-launcher", "ssh", "-launcher-exec", shell]
    return ["ip", "netns", "exec", hosts[0], "mpiexec", *where, "-n", 2]


def bytes_received(host):
    return int(ip(f"netns exec {host} cat /sys/class/net/cable/statistics/rx_bytes"))


def wait_until(condition):
    deadline = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("silent", [False, True], ids=["killed", "unplugged"])
def test_losing_a_host_ends_the_job_with_its_checkpoint_whole(hosts, launcher, tmp_path, monkeypatch, silent):
    monkeypatch.setenv("TINYGRAD_NU_TIMEOUT", "10" if silent else str(10 * HANG))
    command, tiny = tiny_command("train-lm", tmp_path)
    command += ["--backend", "eager"]
    options = [*tiny, "--steps", 10**6, "--out", "lm", "--save-every", 1, "--distributed"]
    said = tmp_path / "said"
    with said.open("w") as log:
        job = start(*command, *options, launcher=launcher, stdout=log, stderr=log)
    wait_for_step(job, tmp_path / "lm", 20)
    assert bytes_received(hosts[1]) > 20 * 4000  # each step's gradients have crossed the cable

    if silent:
        ip(f"-n {hosts[1]} link set cable down")
    kill_all_on(hosts[1])
    if silent:  # the rank ends, but MPICH's mpiexec goes on waiting for the other's exit status
        wait_until(lambda: set(ip(f"netns pids {hosts[0]}").split()) <= {str(job.pid)})
        assert "takes a host to be lost" in said.read_text()
        job.kill()
    assert job.wait(HANG) != 0
    wait_until(lambda: not ip(f"netns pids {hosts[0]}"))

    step = saved_step("lm")
    assert step >= 20
    succeed(*command, "--resume", "lm", "--steps", step + 5)
    assert saved_step("lm") == step + 5
