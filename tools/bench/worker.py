"""The process that one contestant runs in. It answers requests, one line of JSON each."""

import itertools
import json
import os
import statistics
import sys
import time
import timeit
from typing import Any

import numpy as np

from . import memory
from .contestants import CONTESTANTS
from .forward_only import Generation
from .workloads import materials, named

CHECKED_STEPS = 5
LONG_STEP = 0.2  # seconds: a step this long has no need of a warm-up


class Worker:
    """Each public method is a request."""

    def start(self, contestant: str, workload: str, steps: int | None = None) -> dict[str, Any]:
        """Time the first step, then repeat its batch a few times, so that the loss shows the updates."""
        job = named(workload)
        weights, batches = materials(job)
        self._step, tensor, self._read = CONTESTANTS[contestant].enter(job, weights)
        tensors = [(tensor(x), tensor(y)) for x, y in batches]
        self._batches = itertools.cycle(tensors)

        began = time.perf_counter()
        output = self._step(*tensors[0])
        first = self._read(output)
        seconds = time.perf_counter() - began
        if isinstance(job, Generation):
            return {"seconds": seconds, "losses": [], "tokens": first}
        if not str(output.dtype).endswith("float32"):
            raise TypeError(f"the step computes in {output.dtype}, not float32")
        later = [self._read(self._step(*tensors[0])) for _ in range((steps or CHECKED_STEPS) - 1)]
        return {"seconds": seconds, "losses": [first, *later], "tokens": None}

    def time(self, seconds: float) -> float:
        """The median time of a step, after a warm-up that refills the caches and wakes the threads."""
        warm_up = self._durations(seconds / 4, least=1)
        if min(warm_up) > max(seconds, LONG_STEP):
            return min(warm_up)
        return statistics.median_low(self._durations(seconds, least=2))

    def _durations(self, seconds: float, least: int) -> list[float]:
        durations: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(durations) < least or time.perf_counter() < deadline:
            x, y = next(self._batches)
            began = time.perf_counter()
            self._read(self._step(x, y))
            durations.append(time.perf_counter() - began)
        return durations

    def train(self, steps: int) -> None:
        for x, y in itertools.islice(self._batches, steps):
            self._read(self._step(x, y))

    def peak_bytes(self) -> int | None:
        return memory.peak_bytes()

    def blas_gflops(self, size: int) -> float:
        """The best rate that NumPy's BLAS reaches on a product of two square float32 matrices."""
        a, b, out = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
        durations = timeit.repeat(lambda: np.matmul(a, b, out=out), number=1, repeat=8)
        return 2 * size**3 / min(durations) / 1e9


def _wait_until_idle(pause: float = 0.01, patience: int = 100) -> None:
    """Thread pools spin for a while after their last job, which would slow whoever is timed next."""
    for _ in range(patience):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def serve() -> None:
    worker = Worker()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints stays out of the answers
        for line in sys.stdin:
            request, *arguments = json.loads(line)
            answer = getattr(worker, request)(*arguments)
            _wait_until_idle()
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
