"""The benchmark's checks and arithmetic. Nothing here asserts a speed."""

import json
import subprocess
import sys

import pytest

from tinygrad_nu.tools.bench import memory, result_tables, timing
from tinygrad_nu.tools.bench.workloads import WORKLOADS


def bench(*arguments):
    command = [sys.executable, "-m", "tinygrad_nu.tools.cli", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_contestant_that_does_not_update_disagrees():
    expected = [2.0, 1.9, 1.8]
    assert timing.agree([2.00001, 1.9001, 1.7999], expected)
    assert not timing.agree([2.0, 2.0, 2.0], expected)
    assert not timing.agree([2.001, 1.9, 1.8], expected)


def test_ratios_leave_out_a_contestant_that_failed():
    times = {"eager": [3.0, 9.0, 4.0], "c": [1.0] * 3, "torch": [8.0] * 3, "jax": [5.0] * 3, "mygrad": [0.1]}
    results = {name: timing.Result(rounds=rounds) for name, rounds in times.items()}
    results["mygrad"].error = "its losses differ"
    summary = result_tables.summary("cnn1", results, blas_gflops=1)
    assert (summary["eager_time_over_torch"], summary["c_speed_over_fastest_peer"]) == (0.5, 5)
    assert "FAILED: its losses differ" in result_tables.summary_text("cnn1", summary)


def test_flops_match_a_count_by_hand():
    convolution, dense = 2 * 8 * 5 * 12, 2 * (24 * 16 + 16 * 2)
    assert WORKLOADS["cnn1"].flops() == 2 * convolution + 3 * dense


def test_memory_is_linear_in_the_graph():
    assert memory.growing_graph((500, 5000))["linear"]


def test_an_unknown_workload_is_named():
    done = bench("-w", "huge")
    assert (done.returncode, "'huge'" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.peers
def test_every_peer_computes_our_losses():
    done = bench(
        "-w", "cnn64,char1,image", "-c", "eager,numpy,c,torch,jax,autograd,mygrad", "--rounds=1", "--json"
    )
    data = json.loads(done.stdout)
    errors = [result["error"] for row in data["workloads"].values() for result in row["contestants"].values()]
    assert (errors, done.returncode) == ([None] * 22, 0)
