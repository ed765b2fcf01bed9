"""`tinygrad-nu bench`"""

import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer

from ...bench import memory, result_tables, timing
from ...bench.contestants import CONTESTANTS, OURS, USUAL
from ...bench.process import WorkerFailed
from ...bench.workloads import ON_REQUEST, WORKLOADS, named
from ...messages import note

Show = Callable[[str], object]
MEMORY_WORKLOADS = ["cnn1", "char1"]  # the ones quick enough for 10,000 steps
FIRST_CALL_WORKLOADS = ["lstm:steps=30", "lstm:steps=1000"]
WORKLOADS_HELP = (
    f"With commas, any of: {', '.join(WORKLOADS)} (the default); {', '.join(ON_REQUEST)}. "
    "Sizes may follow a name, as in lstm:steps=30:batch=8."
)


def command(
    workloads: Annotated[str | None, typer.Option("--workloads", "-w", help=WORKLOADS_HELP)] = None,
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
    first_call: Annotated[
        bool,
        typer.Option("--first-call", help="Instead, time first calls, each with an empty build cache."),
    ] = False,
    cache: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="Keep builds in this folder for later runs, and do not time them."
        ),
    ] = None,
) -> None:
    """Time one float32 training step (forward, backward, update) beside the frameworks that are installed.

    eager, numpy and c are ours. Each contestant has a process of its own, and must compute the same losses
    from the same weights. The exit status is 1 if one fails. Workloads outside the default also time
    sampling, generation (which may download a model) and the GPU.
    """
    if check_memory + first_call + (cache is not None) > 1:
        raise ValueError("--memory, --first-call and --cache do not go together: give one of them")
    if check_memory:
        rows, names = _listed(workloads, MEMORY_WORKLOADS), _listed(contestants, OURS)
    elif first_call:
        rows, names = _listed(workloads, FIRST_CALL_WORKLOADS), _listed(contestants, ["c"])
    else:
        rows, names = _listed(workloads, WORKLOADS), _listed(contestants, USUAL)
    _require_runnable(rows, names, every_pair=check_memory or first_call)
    skipped = [name for name in names if not CONTESTANTS[name].installed]
    if skipped:
        missing = f"not installed: {', '.join(skipped)}. The extra tinygrad_nu[peers] has every peer."
        if skipped == names:
            raise ImportError(missing)
        note(f"Skipped, as they are {missing}")
    names = [name for name in names if name not in skipped]

    show: Show = (lambda text: None) if as_json else print
    method = timing.Method(threads, rounds, seconds, cache.resolve() if cache else None)
    try:
        if check_memory:
            data = _memory(rows, names, threads, show)
        elif first_call:
            data = _first_calls(rows, names, method, show)
        else:
            data = _speed(rows, names, method, show)
    except WorkerFailed as failure:
        note(f"FAILED: {failure}")
        raise typer.Exit(1) from None
    if as_json:
        print(json.dumps(data | {"skipped": skipped}))
    if not data["passed"]:
        raise typer.Exit(1)


def _listed(text: str | None, default: Collection[str]) -> list[str]:
    return list(default if text is None else dict.fromkeys(name.strip() for name in text.split(",")))


def _require_runnable(workloads: list[str], names: list[str], every_pair: bool) -> None:
    for name in names:
        if name not in CONTESTANTS:
            raise ValueError(f"there is no contestant called {name!r}: choose from {', '.join(CONTESTANTS)}")
    for workload in workloads:
        able = [name for name, each in CONTESTANTS.items() if isinstance(named(workload), each.runs)]
        unable = [name for name in names if name not in able]
        if unable == names or (unable and every_pair):
            raise ValueError(f"{unable[0]} does not run {workload}: choose from {', '.join(able)}")


def _speed(workloads: list[str], names: list[str], method: timing.Method, show: Show) -> result_tables.Data:
    from rich.console import Console
    from rich.live import Live

    setting = result_tables.setting(names, method.threads, timing.blas_gflops(method.threads))
    show(result_tables.setting_text(setting))
    summaries, passed = {}, True
    for workload in workloads:
        # Without a refresh thread, which would compete with the contestants for a core.
        with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as line:
            results = timing.time_workload(
                workload, names, method, lambda text: line.update(text, refresh=True)
            )
        passed &= not any(result.error for result in results.values())
        summaries[workload] = result_tables.summary(workload, results, setting["blas_gflops"])
        show("\n" + result_tables.summary_text(workload, summaries[workload]))
    return setting | {"workloads": summaries, "passed": passed}


def _first_calls(
    workloads: list[str], names: list[str], method: timing.Method, show: Show
) -> result_tables.Data:
    summaries = {}
    for name in names:
        summaries[name] = result_tables.first_call_summary(timing.first_calls(workloads, name, method))
        show(result_tables.first_call_text(name, summaries[name]))
    return {"threads": method.threads, "first_calls": summaries, "passed": True}


def _memory(workloads: list[str], names: list[str], threads: int, show: Show) -> result_tables.Data:
    graph = memory.growing_graph()
    show(result_tables.growing_graph_text(graph))
    runs = []
    for workload in workloads:
        for name in names:
            runs.append(memory.long_run(workload, name, threads))
            show(result_tables.long_run_text(runs[-1]))
    return {"graph": graph, "runs": runs, "passed": graph["linear"] and all(run["flat"] for run in runs)}
