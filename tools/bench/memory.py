"""Memory must stay flat over a long training run, and grow in proportion to the graph."""

import sys
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np

from ... import ops
from ...value import Value
from .process import worker

ALLOWED_GROWTH = 1 << 20  # bytes: over 9,000 steps, about one small object a step
ALLOWED_SPREAD = 1.25  # between the most and the least bytes per node


def peak_bytes() -> int | None:
    """This process's largest resident size so far. Windows gives `None`."""
    if sys.platform == "linux":  # there `ru_maxrss` would start from the parent's size
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def long_run(workload: str, contestant: str, threads: int, steps: int = 10_000) -> dict[str, Any]:
    """The peak size of a process after a tenth of the steps, and after all of them."""
    with worker(threads) as ask:
        ask("start", contestant, workload)
        ask("train", steps // 10)
        early = ask("peak_bytes")
        if early is None:
            raise OSError("the memory check reads a process's peak size, which needs Linux or macOS")
        ask("train", steps - steps // 10)
        late = ask("peak_bytes")
    return {
        "workload": workload,
        "contestant": contestant,
        "steps": [steps // 10, steps],
        "peak_bytes": [early, late],
        "flat": late - early <= ALLOWED_GROWTH,
    }


def growing_graph(sizes: tuple[int, ...] = (1_000, 10_000, 100_000)) -> dict[str, Any]:
    """The most that forward and backward allocate for chains of these many nodes."""
    per_node = [_chain_bytes(nodes) / nodes for nodes in sizes]
    linear = max(per_node) <= ALLOWED_SPREAD * min(per_node)
    return {"nodes": list(sizes), "bytes_per_node": per_node, "linear": linear}


def _chain_bytes(nodes: int) -> int:
    tracemalloc.start()
    try:
        x = Value(np.ones(64, np.float32), requires_grad=True)
        for _ in range(nodes):
            x = ops.sin(x)
        x.sum().backward()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
