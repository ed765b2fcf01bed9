"""What the transforms save: vmap's time over a loop, a long Hessian's memory, and remat's.

Run `python benchmarks/transforms.py`. Each memory figure comes from a process of its own.
"""

import statistics
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.tools.bench.memory import peak_bytes

rng = np.random.default_rng(0)


def per_example_gradients(rounds: int = 15) -> str:
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4))
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    x, y = rng.standard_normal((64, 16), np.float32), rng.integers(4, size=64)
    gradient = tn.grad(lambda w, x, y: nn.functional.cross_entropy(nn.functional_call(model, w, (x,)), y))
    ways = (
        (lambda: [gradient(weights, *pair) for pair in zip(x, y)]),
        (lambda: tn.vmap(gradient, (None, 0, 0))(weights, x, y)),
    )
    times = [[min(timeit.repeat(way, number=1, repeat=3)) for way in ways] for _ in range(rounds)]
    loop, mapped = map(statistics.median, zip(*times))
    return f"64 gradients: {loop * 1e3:.1f} ms by a loop, {mapped * 1e3:.2f} by vmap, {loop / mapped:.1f}x"


def hessian_peak() -> int | None:
    cell = nn.RNNCell(8, 64)
    tn.hessian(
        lambda x: tn.scan(lambda h, _: (cell(x, h), None), np.zeros(64, np.float32), length=1000)[0].sum()
    )(rng.standard_normal(8, np.float32))
    return peak_bytes()


def step_peak(checkpointed: bool, compiled: bool) -> int:
    """The most that NumPy and Python hold in a step beyond the weights, whose gradients count."""
    blocks = [nn.TransformerBlock(128, 4, 512) for _ in range(12)]
    model = nn.Sequential(*(map(tn.remat, blocks) if checkpointed else blocks))
    x = rng.standard_normal((8, 128, 128), np.float32)

    def step(x: np.ndarray) -> None:
        (model(x) ** 2).mean().backward(keep_inner=False)

    run = tn.jit(step) if compiled else step
    tracemalloc.start()
    run(x)
    return tracemalloc.get_traced_memory()[1]


if __name__ == "__main__":
    print(per_example_gradients())
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        peak = processes.submit(hessian_peak).result() or 0
        print(f"Hessian of 8 inputs through 1,000 recurrent steps: the process peaks at {peak / 1e6:.0f} MB")
        for compiled in (False, True):
            plain, saved = processes.map(step_peak, (False, True), (compiled, compiled))
            way = "compiled" if compiled else "eager"
            print(f"12 transformer blocks, {way}: {plain / 1e6:.0f} MB, with remat {saved / 1e6:.0f} MB")
