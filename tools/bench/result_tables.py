"""The results as plain data, for `--json`, and that data as text."""

import importlib.metadata
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

import numpy as np

from ... import __version__
from .contestants import CONTESTANTS, PEERS
from .forward_only import Generation
from .timing import Result, ratios
from .workloads import named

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
    """Times are in seconds. A ratio is the median of the rounds' ratios, or `None` unless both sides ran."""
    job = named(workload)
    flops = job.flops() if hasattr(job, "flops") else None
    ran = {name: result for name, result in results.items() if result.step}
    torches = [name for name in ("torch", "torch.nchw") if name in ran]
    peers = [name for name in ran if name in PEERS]

    def ratio(over: str | None, under: str | None) -> float | None:
        return median(ratios(ran[over], ran[under])) if over in ran and under in ran else None

    def fastest(names: Sequence[str], beside: str) -> str | None:
        return min(names, key=lambda name: ratio(name, beside) or ran[name].step or 0, default=None)

    def utilisation(result: Result) -> float | None:
        return flops / result.step / 1e9 / blas_gflops if flops and result.step else None

    peer = fastest(peers, "c")
    peak = ran["c"].peak_bytes if "c" in ran else None
    torch_peak = min((ran[name].peak_bytes or 0 for name in torches), default=None)
    return {
        "flops": flops,
        "tokens": job.tokens if isinstance(job, Generation) else None,
        "contestants": {
            name: {"step": result.step, "share_of_blas": utilisation(result), **asdict(result)}
            for name, result in results.items()
        },
        "eager_time_over_torch": ratio("eager", fastest(torches, "eager")),
        "fastest_peer": peer,
        "c_speed_over_fastest_peer": ratio(peer, "c"),
        "c_speed_quartiles": _quartiles(ratios(ran[peer], ran["c"])) if peer and "c" in ran else None,
        "c_speed_over_eager": ratio("eager", "c"),
        "speed_over_blas": {name: ratio("blas", name) for name in ran if name != "blas" and "blas" in ran},
        "c_peak_over_torch": peak / torch_peak if peak and torch_peak else None,
    }


def first_call_summary(results: dict[str, Result]) -> Data:
    first = next(iter(results.values()))
    return {
        workload: {"seconds": each.step, "rounds": each.rounds, "over_first": median(ratios(each, first))}
        for workload, each in results.items()
    }


def _quartiles(numbers: list[float]) -> list[float]:
    return [float(quartile) for quartile in np.percentile(numbers, [25, 75])]


def setting_text(data: Data) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    return (
        f"{data['machine']}; {versions}\n"
        f"One float32 step, threads: {data['threads']}. "
        f"BLAS reaches {data['blas_gflops']:.0f} GFLOP/s on large matrices."
    )


def summary_text(workload: str, data: Data) -> str:
    row = "{:<20}{:>10}{:>20}{:>9}{:>9}{:>8}{:>10}".format
    lines = [row(workload, "step ms", "range of rounds", "of BLAS", "peak MB", "cold s", "cached s")]
    for name, result in data["contestants"].items():
        if not result["step"]:
            reason = f"FAILED: {result['error']}" if result["error"] else "does not run this workload"
            lines.append(f"  {name:<20}{reason}")
            continue
        lines.append(
            row(
                f"  {name}",
                _milliseconds(result["step"]),
                f"{_milliseconds(min(result['rounds']))} to {_milliseconds(max(result['rounds']))}",
                _number(result["share_of_blas"], ".1%"),
                _number(result["peak_bytes"], ".0f", unit=1e6),
                _number(result["first_call_cold"], ".2f"),
                _number(result["first_call_cached"], ".2f"),
            )
        )
    if data["tokens"]:
        steps = {name: result["step"] for name, result in data["contestants"].items() if result["step"]}
        rates = ", ".join(f"{name} {data['tokens'] / step:,.1f}" for name, step in steps.items())
        lines.append(f"  tokens a second: {rates}")
        if data["c_speed_over_eager"]:
            lines.append(f"  c is {data['c_speed_over_eager']:.2f} times as fast as eager")
    for name, speed in data["speed_over_blas"].items():
        lines.append(f"  {name} runs at {speed:.0%} of the speed of blas")
    if data["eager_time_over_torch"]:
        lines.append(f"  eager takes {data['eager_time_over_torch']:.2f} times as long as torch")
    if speed := data["c_speed_over_fastest_peer"]:
        lines.append(
            f"  c is {speed:.2f} times as fast as the fastest peer, {data['fastest_peer']} "
            "(the middle half of the rounds: {:.2f} to {:.2f})".format(*data["c_speed_quartiles"])
        )
    if data["c_peak_over_torch"]:
        lines.append(f"  c's peak memory is {data['c_peak_over_torch']:.2f} times torch's")
    return "\n".join(lines)


def first_call_text(contestant: str, data: Data) -> str:
    return "\n".join(
        f"{workload}, {contestant}: the first call takes {row['seconds']:.2f} s "
        f"({min(row['rounds']):.2f} to {max(row['rounds']):.2f}), "
        f"{row['over_first']:.2f} times that of {next(iter(data))}"
        for workload, row in data.items()
    )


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
