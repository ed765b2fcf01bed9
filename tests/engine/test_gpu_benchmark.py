"""`bench` runs on the GPU, and computes PyTorch's losses there."""

import pytest

from tinygrad_nu.tools.bench import timing


@pytest.mark.peers
def test_the_benchmark_agrees_with_pytorch_on_cuda(cuda):
    peer = "torch.cuda" if pytest.importorskip("torch").cuda.is_available() else "torch"
    method = timing.Method(threads=1, rounds=1, seconds=0)
    results = timing.time_workload("char32:batch=2", ["eager.cuda", "cuda", peer], method, print)
    assert [(result.error, len(result.rounds)) for result in results.values()] == [(None, 1)] * 3
