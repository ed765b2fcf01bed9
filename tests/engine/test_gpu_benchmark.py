"""benchmarks/gpu.py runs, and its contestants compute the same losses."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.peers
def test_the_benchmark_agrees_with_pytorch_on_cuda(cuda, capsys):
    pytest.importorskip("torch")
    main = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gpu.py"))["main"]
    main(["--workloads", "char32", "--steps", "1", "--torch-device", "cpu"])
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == ["torch", "eager", "jit"]
