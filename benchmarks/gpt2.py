"""Greedy GPT-2 generation here and in the transformers library, in tokens a second.

    python benchmarks/gpt2.py [--model NAME] [--length N] [--rounds N] [--threads N]

Each library has its own process, and they take turns. It needs the `hub` and `peers` extras.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache

PROMPT = "The history of science is the study of how"
Generate = Callable[[int], list[int]]


@cache
def ours(name: str) -> Generate:
    from tinygrad_nu import models

    model, tokenizer = models.from_pretrained(name)
    return lambda length: model.generate(tokenizer.encode(PROMPT), length, temperature=0, stop=())


@cache
def theirs(name: str) -> Generate:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    model.generation_config.eos_token_id = None
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    return lambda length: model.generate(**prompt, max_new_tokens=length, do_sample=False)[
        0, -length:
    ].tolist()


LIBRARIES = {"tinygrad_nu": ours, "transformers": theirs}


def timed(library: str, name: str, length: int) -> tuple[float, list[int]]:
    generate = LIBRARIES[library](name)
    time.sleep(0.3)  # until the other library's threads have stopped spinning
    start = time.perf_counter()
    ids = generate(length)
    return len(ids) / (time.perf_counter() - start), ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--length", type=int, default=100, help="new tokens per round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(given.threads)

    rates: dict[str, list[float]] = {library: [] for library in LIBRARIES}
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {library: stack.enter_context(ProcessPoolExecutor(1, spawn)) for library in LIBRARIES}
        for _ in range(1 + given.rounds):  # the first round loads and warms up
            results = [
                pool.submit(timed, key, given.model, given.length).result() for key, pool in pools.items()
            ]
            if results[0][1] != results[1][1]:
                raise SystemExit("the two libraries generated different tokens")
            for library, (rate, _) in zip(LIBRARIES, results):
                rates[library].append(rate)

    print(f"{given.model}: the same {given.length} greedy tokens from both, on {given.threads} thread(s)")
    medians = []
    for library, (_, *measured) in rates.items():
        medians.append(statistics.median(measured))
        print(f"{library:14}{medians[-1]:7.1f} tokens/s  ({min(measured):.1f} to {max(measured):.1f})")
    print(f"{'ratio':14}{medians[0] / medians[1]:7.2f}")


if __name__ == "__main__":
    main()
