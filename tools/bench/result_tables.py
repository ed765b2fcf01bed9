"""The results as plain data, for `--json`, and that data as text."""

import importlib.metadata
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ... import __version__
from .contestants import CONTESTANTS, PEERS
from .timing import Result
from .workloads import WORKLOADS

Data = dict[str, Any]


def setting(contestants: Sequence[str], threads: int, blas_gflops: float) -> Data:
    packages = ["numpy", *filter(None, (CONTESTANTS[name].package for name in contestants))]
    versions = {"python": platform.python_version(), "tinygrad_nu": __version__}
    return {
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} logical cores",
        "versions": versions | {package: importlib.metadata.version(package) for package in packages},
        "threads": threads,
        "blas_gflops": blas_gflops,
    }


def summary(workload: str, results: dict[str, Result], blas_gflops: float) -> Data:
    """Every time is in seconds. A ratio is `None` unless both of its sides ran."""
    flops = WORKLOADS[workload].flops()
    steps = {name: result.step for name, result in results.items() if result.step}
    fastest = min((name for name in steps if name in PEERS), key=steps.__getitem__, default=None)

    def ratio(over: str | None, under: str) -> float | None:
        return steps[over] / steps[under] if over in steps and under in steps else None

    def utilisation(name: str) -> float | None:
        return flops / steps[name] / 1e9 / blas_gflops if name in steps else None

    return {
        "flops": flops,
        "contestants": {
            name: {"step": result.step, "share_of_blas": utilisation(name), **asdict(result)}
            for name, result in results.items()
        },
        "eager_time_over_torch": ratio("eager", "torch"),
        "fastest_peer": fastest,
        "c_speed_over_fastest_peer": ratio(fastest, "c"),
    }


def setting_text(data: Data) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    return (
        f"{data['machine']}; {versions}\n"
        f"One float32 training step, threads: {data['threads']}. "
        f"BLAS reaches {data['blas_gflops']:.0f} GFLOP/s on large matrices."
    )


def summary_text(workload: str, data: Data) -> str:
    row = "{:<15}{:>10}{:>20}{:>9}{:>9}{:>8}{:>10}".format
    lines = [row(workload, "step ms", "range of rounds", "of BLAS", "peak MB", "cold s", "cached s")]
    for name, result in data["contestants"].items():
        if result["error"]:
            lines.append(f"  {name:<13}FAILED: {result['error']}")
            continue
        lines.append(
            row(
                f"  {name}",
                _milliseconds(result["step"]),
                f"{_milliseconds(min(result['rounds']))} to {_milliseconds(max(result['rounds']))}",
                f"{result['share_of_blas']:.1%}",
                _number(result["peak_bytes"], ".0f", unit=1e6),
                _number(result["first_call_cold"], ".2f"),
                _number(result["first_call_cached"], ".2f"),
            )
        )
    if data["eager_time_over_torch"]:
        lines.append(f"  eager takes {data['eager_time_over_torch']:.2f} times as long as torch")
    if speed := data["c_speed_over_fastest_peer"]:
        lines.append(f"  c is {speed:.2f} times as fast as the fastest peer, {data['fastest_peer']}")
    return "\n".join(lines)


def long_run_text(data: Data) -> str:
    sizes = ", ".join(
        f"{b / 1e6:.1f} MB after {n:,} steps" for b, n in zip(data["peak_bytes"], data["steps"])
    )
    return f"{data['workload']}, {data['contestant']}: {sizes}: {'flat' if data['flat'] else 'GROWING'}"


def growing_graph_text(data: Data) -> str:
    sizes = ", ".join(f"{b:,.0f} in a chain of {n:,}" for b, n in zip(data["bytes_per_node"], data["nodes"]))
    return f"Bytes per node: {sizes}: {'linear' if data['linear'] else 'NOT LINEAR'}"


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:#.3g}".rstrip(".") if seconds < 0.9 else f"{seconds * 1e3:.0f}"


def _number(number: float | None, style: str, unit: float = 1) -> str:
    return "-" if number is None else format(number / unit, style)
