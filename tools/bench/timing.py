"""One workload, every contestant: start each, check that they agree, then time them in turn."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .contestants import CONTESTANTS
from .process import Ask, WorkerFailed, empty_cache, worker

BLAS_SIZE = 2048


@dataclass
class Result:
    """How one contestant did on one workload. Times are in seconds."""

    losses: list[float] = field(default_factory=list)  # of the first steps
    first_call_cold: float | None = None
    first_call_cached: float | None = None
    rounds: list[float] = field(default_factory=list)  # the median step of each round
    peak_bytes: int | None = None
    error: str | None = None

    def started(self, seconds: float, losses: list[float]) -> None:
        self.losses = losses
        if self.first_call_cold is None:
            self.first_call_cold = seconds
        else:
            self.first_call_cached = seconds

    @property
    def step(self) -> float | None:
        return None if self.error else statistics.median(self.rounds)


def blas_gflops(threads: int) -> float:
    with worker(threads) as ask:
        return float(ask("blas_gflops", BLAS_SIZE))


def agree(losses: Sequence[float], expected: Sequence[float]) -> bool:
    """Each loss must match to float32's rounding, plus 1% of what the updates have changed so far."""
    return all(
        abs(loss - wanted) <= 1e-5 * abs(expected[0]) + 0.01 * abs(wanted - expected[0])
        for loss, wanted in zip(losses, expected, strict=True)
    )


def time_workload(
    workload: str,
    contestants: Sequence[str],
    threads: int,
    rounds: int,
    seconds: float,
    progress: Callable[[str], object],
) -> dict[str, Result]:
    """Only one process works at a time. A contestant that fails or disagrees drops out with an `error`."""
    results = {name: Result() for name in contestants}
    running: dict[str, Ask] = {}

    @contextlib.contextmanager
    def attempt(name: str) -> Iterator[Result]:
        try:
            yield results[name]
        except WorkerFailed as failure:
            results[name].error = str(failure)
            running.pop(name, None)

    with empty_cache() as cache, contextlib.ExitStack() as workers:
        with worker(threads, cache) as ask:
            expected = ask("start", "eager", workload)["losses"]
        for name in contestants:
            progress(f"{workload}: starting {name}")
            with attempt(name) as result:
                if CONTESTANTS[name].caches:  # one process fills the build cache, and the next is timed
                    with worker(threads, cache) as ask:
                        result.first_call_cold = ask("start", name, workload)["seconds"]
                running[name] = workers.enter_context(worker(threads, cache))
                result.started(**running[name]("start", name, workload))
                if not agree(result.losses, expected):
                    raise WorkerFailed(f"its losses are {result.losses}, but eager's are {expected}")
        for number in range(rounds):
            progress(f"{workload}: round {number + 1} of {rounds}")
            for name in list(running)[:: -1 if number % 2 else 1]:
                with attempt(name) as result:
                    result.rounds.append(running[name]("time", seconds))
                    result.peak_bytes = running[name]("peak_bytes") if number == rounds - 1 else None
    return results
