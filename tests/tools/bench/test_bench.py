"""The benchmark's checks and arithmetic. Nothing here asserts a speed."""

import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest

from tinygrad_nu.tools.bench import memory, result_tables, timing
from tinygrad_nu.tools.bench.contestants import line_up
from tinygrad_nu.tools.bench.ours import training_step
from tinygrad_nu.tools.bench.workloads import materials, named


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


def test_a_ratio_is_taken_within_each_round():
    """The machine is busy from the middle of the second round on. A ratio of medians would be 10."""
    times = {"c": [1.0, 1.0, 5.0], "torch": [4.0, 20.0, 20.0], "torch.nchw": [2.0, 10.0, 10.0]}
    peaks = {"c": 100, "torch": 200, "torch.nchw": 400}
    results = {name: timing.Result(rounds=times[name], peak_bytes=peaks[name]) for name in times}
    summary = result_tables.summary("resnet", results, blas_gflops=1)
    assert (summary["fastest_peer"], summary["c_speed_over_fastest_peer"]) == ("torch.nchw", 2)
    assert summary["c_peak_over_torch"] == 0.5


def test_blas_is_a_yardstick_and_not_a_peer():
    times = {"c": 2.0, "transformers": 5.0, "blas": 1.0}
    results = {name: timing.Result(rounds=[seconds]) for name, seconds in times.items()}
    text = result_tables.summary_text("x", result_tables.summary("distilgpt2:tokens=80", results, 1))
    for part in ("second: c 40.0", "c runs at 50%", "2.50 times as fast as the fastest peer, transformers"):
        assert part in text


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        ("cnn1", ["c", "torch"]),
        ("image", ["c", "torch", "torch.nchw"]),
        ("resnet", ["c", "torch", "torch.nchw"]),
        ("generate", ["c", "torch", "blas"]),
    ],
)
def test_who_lines_up(workload, expected):
    assert line_up(["c", "torch"], named(workload)) == expected


@pytest.mark.parametrize(
    ("workload", "first", "others"),  # multiplications in the forward pass; the data needs no gradient
    [
        ("cnn1", 8 * 5 * 12, 24 * 16 + 16 * 2),
        ("lstm:batch=2:steps=3", 0, 2 * 3 * (64 * 512 + 128 * 512 + 128 * 65)),
        (
            "resnet:batch=1:size=5:channels=2:stages=2",
            25 * 2 * 27,
            2 * 25 * 2 * 18 + 9 * 4 * (18 + 36 + 2) + 4 * 10,
        ),
    ],
)
def test_flops_match_a_count_by_hand(workload, first, others):
    assert named(workload).flops() == 2 * (2 * first + 3 * others)


def test_large_batches_are_few_so_that_they_stay_out_of_the_peak():
    assert [len(materials(named(name))[1]) for name in ("image", "resnet224")] == [32, 1]


def test_memory_is_linear_in_the_graph():
    assert memory.growing_graph((500, 5000))["linear"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("-w huge", "'huge'"),
        ("-w lstm:step=3", "batch, vocabulary, steps"),
        ("-w lstm:steps=0", "above 0"),
        ("-w lstm -c autograd", "autograd does not run lstm"),
        ("--memory --first-call", "do not go together"),
    ],
)
def test_a_bad_choice_is_named(arguments, said):
    done = bench(*arguments.split())
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_contestant_with_other_tokens_drops_out(monkeypatch):
    @contextlib.contextmanager
    def worker(*_):
        def ask(request, contestant=None, *_):
            tokens = {"eager": [5, 9000], "c": [5, 9001]}.get(contestant)
            return {"seconds": 1, "losses": [], "tokens": tokens} if request == "start" else 1

        yield ask

    monkeypatch.setattr(timing, "worker", worker)
    results = timing.time_workload("generate", ["eager", "c", "jax"], timing.Method(1, 1, 0), print)
    lines = result_tables.summary_text("generate", result_tables.summary("generate", results, 1)).splitlines()
    assert [name for name, result in results.items() if result.step] == ["eager", "blas"]
    assert "FAILED: its tokens are [5, 9001]" in lines[2] and "does not run" in lines[3]


@pytest.mark.peers
def test_the_gaussian_process_has_scipys_likelihood():
    from scipy import spatial, stats

    weights, [(x, y), *_] = materials(named("gp"))
    lengths, signal, noise = (np.exp(array.astype(float)) for array in weights.values())
    distances = spatial.distance.cdist(x / lengths, x / lengths, "sqeuclidean")
    covariance = signal**2 * np.exp(-distances / 2) + noise**2 * np.eye(100)
    step, batch = training_step("gp", "eager")
    expected = -stats.multivariate_normal(cov=covariance).logpdf(y[:, 0]) / 100
    assert step(*batch).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.peers
def test_the_chain_moves_and_has_scipys_posterior():
    from scipy import special, stats

    weights, [(momentum, _), *_] = materials(named("hmc"))
    q, x, counts = (array.astype(float) for array in weights.values())
    r, mean = np.exp(q[-1]), np.exp(x @ q[:-1])
    log_p = stats.nbinom.logpmf(counts, r, r / (r + mean)) + special.gammaln(counts + 1)
    step, batch = training_step("hmc", "eager")
    rejected = step(momentum, np.float32(-np.inf)).item()
    assert rejected == pytest.approx(q @ q / 2 - log_p.sum(), rel=1e-5)
    energies = [rejected, *(step(*batch).item() for _ in range(3))]
    assert np.abs(np.diff(energies)).min() > 0.01  # else a wrong gradient would not show


@pytest.mark.slow
def test_first_calls_are_compared_with_the_first_workloads():
    done = bench("--first-call", "-w", "lstm:steps=2,lstm:steps=3", "--rounds=1", "--json")
    short, long = json.loads(done.stdout)["first_calls"]["c"].values()
    assert (short["over_first"], long["over_first"]) == (1, long["seconds"] / short["seconds"])


@pytest.mark.parametrize(
    ("workload", "contestants"),
    [
        *(
            pytest.param(name, "eager,numpy,c,torch,jax,autograd,mygrad", marks=pytest.mark.peers)
            for name in ("cnn64", "char1", "image")
        ),
        *(
            pytest.param(name, "c,torch,jax", marks=pytest.mark.peers)
            for name in ("lstm:steps=6:batch=3", "resnet:size=9:batch=4:blocks=2", "gp", "hmc")
        ),
        pytest.param("generate:blocks=1", "eager,c", marks=pytest.mark.slow),
        pytest.param("product:rows=9", "c", marks=pytest.mark.slow),
        pytest.param("distilgpt2:tokens=4", "eager,transformers", marks=pytest.mark.hub),
    ],
)
def test_every_contestant_computes_the_same(workload, contestants, tmp_path):
    method = timing.Method(threads=2, rounds=1, seconds=0, cache=tmp_path)
    results = timing.time_workload(workload, contestants.split(","), method, print)
    assert {(result.error, len(result.rounds)) for result in results.values()} == {(None, 1)}
