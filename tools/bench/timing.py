"""One workload, every contestant: start each, check that they agree, then time them in turn."""

import contextlib
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .contestants import CONTESTANTS, line_up
from .process import Ask, WorkerFailed, empty_cache, worker
from .workloads import named

BLAS_SIZE = 2048
JUDGES = "eager", "torch", "torch.cuda", "transformers"  # the first that takes part sets the right answer


class Method(NamedTuple):
    threads: int
    rounds: int
    seconds: float  # of one contestant's turn in a round
    cache: Path | None = None  # keeps builds from one run to the next


@dataclass
class Result:
    """How one contestant did on one workload. Times are in seconds."""

    losses: list[float] = field(default_factory=list)  # of the first steps
    tokens: list[int] | None = None  # of the first step, if it generates
    first_call_cold: float | None = None
    first_call_cached: float | None = None
    rounds: list[float] = field(default_factory=list)  # the median step of each round
    peak_bytes: int | None = None
    error: str | None = None
    takes_part: bool = True  # false if the workload is not written for it

    @property
    def step(self) -> float | None:
        return None if self.error or not self.rounds else statistics.median(self.rounds)


def blas_gflops(threads: int) -> float:
    with worker(threads) as ask:
        return float(ask("blas_gflops", BLAS_SIZE))


def agree(losses: Sequence[float], expected: Sequence[float]) -> bool:
    """Each loss must match to float32's rounding, plus 1% of what the updates have changed so far."""
    return all(
        abs(loss - wanted) <= 1e-5 * abs(expected[0]) + 0.01 * abs(wanted - expected[0])
        for loss, wanted in zip(losses, expected, strict=True)
    )


def ratios(over: Result, under: Result) -> list[float]:
    """One for each round. Both sides of a ratio met the same load on the machine, which so cancels."""
    return [a / b for a, b in zip(over.rounds, under.rounds, strict=True)]


def time_workload(
    workload: str, contestants: Sequence[str], method: Method, progress: Callable[[str], object]
) -> dict[str, Result]:
    """Only one process works at a time. A contestant that fails or disagrees drops out with an `error`."""
    results = {name: Result() for name in line_up(contestants, named(workload))}
    for name, result in results.items():
        result.takes_part = isinstance(named(workload), CONTESTANTS[name].runs)
    entrants = [name for name, result in results.items() if result.takes_part]
    running: dict[str, Ask] = {}

    @contextlib.contextmanager
    def attempt(name: str) -> Iterator[Result]:
        try:
            yield results[name]
        except WorkerFailed as failure:
            results[name].error = str(failure)
            running.pop(name, None)

    with empty_cache() as empty, contextlib.ExitStack() as workers:
        for name in entrants:
            progress(f"{workload}: starting {name}")
            with attempt(name) as result:
                caches = CONTESTANTS[name].caches
                cache = method.cache or empty / name
                if caches and not method.cache:  # one process fills the build cache, and the next is timed
                    with worker(method.threads, cache) as ask:
                        result.first_call_cold = ask("start", name, workload, 1)["seconds"]
                running[name] = workers.enter_context(worker(method.threads, cache))
                started = running[name]("start", name, workload)
                result.losses, result.tokens = started["losses"], started["tokens"]
                if not caches:
                    result.first_call_cold = started["seconds"]
                elif not method.cache:
                    result.first_call_cached = started["seconds"]

        judge = next((name for name in JUDGES if name in running), None)
        if running:
            expected = results[judge] if judge else _eager(workload, method.threads)
        for name in list(running):
            with attempt(name) as result:
                _require_agreement(result, expected, judge or "eager")

        rng = random.Random(0)  # a new order in each round, so that nobody always follows the same process
        for number in range(method.rounds):
            progress(f"{workload}: round {number + 1} of {method.rounds}")
            for name in rng.sample(list(running), len(running)):
                with attempt(name) as result:
                    result.rounds.append(running[name]("time", method.seconds))
        for name in list(running):
            with attempt(name) as result:
                result.peak_bytes = running[name]("peak_bytes")
    return results


def first_calls(workloads: Sequence[str], contestant: str, method: Method) -> dict[str, Result]:
    """Each round times each workload's first step, in a new process with an empty build cache."""
    results = {workload: _eager(workload, method.threads, 1) for workload in workloads}
    for _ in range(method.rounds):
        for workload, result in results.items():
            with worker(method.threads) as ask:
                started = ask("start", contestant, workload, 1)
            _require_agreement(Result(started["losses"], started["tokens"]), result, "eager")
            result.rounds.append(started["seconds"])
    return results


def _eager(workload: str, threads: int, steps: int | None = None) -> Result:
    with worker(threads) as ask:
        started = ask("start", "eager", workload, steps)
    return Result(started["losses"], started["tokens"])


def _require_agreement(result: Result, expected: Result, judge: str) -> None:
    if not agree(result.losses, expected.losses):
        raise WorkerFailed(f"its losses are {result.losses}, but {judge}'s are {expected.losses}")
    if result.tokens is not None and result.tokens != expected.tokens:
        raise WorkerFailed(f"its tokens are {result.tokens}, but {judge}'s are {expected.tokens}")
