"""`tinygrad-nu bench`"""

import json
from collections.abc import Callable, Collection
from typing import Annotated

import typer

from ...bench import memory, result_tables, timing
from ...bench.contestants import CONTESTANTS, OURS
from ...bench.process import WorkerFailed
from ...bench.workloads import WORKLOADS
from ...messages import note

Show = Callable[[str], object]
MEMORY_WORKLOADS = ["cnn1", "char1"]  # the ones quick enough for 10,000 steps


def command(
    workloads: Annotated[
        str | None, typer.Option("--workloads", "-w", help=f"With commas, any of: {', '.join(WORKLOADS)}.")
    ] = None,
    contestants: Annotated[
        str | None,
        typer.Option("--contestants", "-c", help=f"With commas, any of: {', '.join(CONTESTANTS)}."),
    ] = None,
    threads: Annotated[int, typer.Option(min=1, help="For every contestant.")] = 2,
    rounds: Annotated[int, typer.Option(min=1, help="How often each contestant is timed.")] = 7,
    seconds: Annotated[float, typer.Option(min=0, max=60, help="How long each timing lasts.")] = 0.1,
    check_memory: Annotated[
        bool,
        typer.Option("--memory", help="Instead, check that memory is flat in time and linear in graph size."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time one float32 training step (forward, backward, update) beside the frameworks that are installed.

    eager, numpy and c are ours. Each contestant has a process of its own, and must compute the same losses
    from the same weights. The exit status is 1 if one fails.
    """
    rows = _chosen("workload", workloads, WORKLOADS, MEMORY_WORKLOADS if check_memory else WORKLOADS)
    names = _chosen("contestant", contestants, CONTESTANTS, OURS if check_memory else CONTESTANTS)
    skipped = [name for name in names if not CONTESTANTS[name].installed]
    if skipped:
        missing = f"not installed: {', '.join(skipped)}. The extra tinygrad_nu[peers] has every peer."
        if skipped == names:
            raise ImportError(missing)
        note(f"Skipped, as they are {missing}")
    names = [name for name in names if name not in skipped]

    show: Show = (lambda text: None) if as_json else print
    try:
        if check_memory:
            data = _memory(rows, names, threads, show)
        else:
            data = _speed(rows, names, threads, rounds, seconds, show)
    except WorkerFailed as failure:
        note(f"FAILED: {failure}")
        raise typer.Exit(1) from None
    if as_json:
        print(json.dumps(data | {"skipped": skipped}))
    if not data["passed"]:
        raise typer.Exit(1)


def _chosen(kind: str, text: str | None, known: Collection[str], default: Collection[str]) -> list[str]:
    names = list(default) if text is None else [name.strip() for name in text.split(",")]
    for name in names:
        if name not in known:
            raise ValueError(f"there is no {kind} called {name!r}: choose from {', '.join(known)}")
    return list(dict.fromkeys(names))


def _speed(
    workloads: list[str], names: list[str], threads: int, rounds: int, seconds: float, show: Show
) -> result_tables.Data:
    from rich.console import Console
    from rich.live import Live

    setting = result_tables.setting(names, threads, timing.blas_gflops(threads))
    show(result_tables.setting_text(setting))
    summaries, passed = {}, True
    for workload in workloads:
        # Without a refresh thread, which would compete with the contestants for a core.
        with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as line:
            results = timing.time_workload(
                workload, names, threads, rounds, seconds, lambda text: line.update(text, refresh=True)
            )
        passed &= not any(result.error for result in results.values())
        summaries[workload] = result_tables.summary(workload, results, setting["blas_gflops"])
        show("\n" + result_tables.summary_text(workload, summaries[workload]))
    return setting | {"workloads": summaries, "passed": passed}


def _memory(workloads: list[str], names: list[str], threads: int, show: Show) -> result_tables.Data:
    graph = memory.growing_graph()
    show(result_tables.growing_graph_text(graph))
    runs = []
    for workload in workloads:
        for name in names:
            runs.append(memory.long_run(workload, name, threads))
            show(result_tables.long_run_text(runs[-1]))
    return {"graph": graph, "runs": runs, "passed": graph["linear"] and all(run["flat"] for run in runs)}
