"""Who takes part, and the environment that each runs in."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

from .workloads import Entry, Weights, Workload


class Contestant(NamedTuple):
    module: str  # in this package; its `enter` builds the step
    arguments: tuple[object, ...] = ()
    package: str | None = None  # what a peer needs installed
    caches: bool = False  # it keeps its builds on disk, so a second process starts sooner

    @property
    def installed(self) -> bool:
        return self.package is None or importlib.util.find_spec(self.package) is not None

    def enter(self, workload: Workload, weights: Weights) -> Entry:
        module = importlib.import_module(f".{self.module}", __package__)
        entry: Entry = module.enter(workload, weights, *self.arguments)
        return entry


CONTESTANTS = {
    "eager": Contestant("ours", ("eager",)),
    "numpy": Contestant("ours", ("numpy",)),
    "c": Contestant("ours", ("c",), caches=True),
    "torch": Contestant("with_torch", (False,), "torch"),
    "torch.compile": Contestant("with_torch", (True,), "torch", caches=True),
    "jax": Contestant("with_jax", (), "jax", caches=True),
    "autograd": Contestant("with_autograd", (), "autograd"),
    "mygrad": Contestant("with_mygrad", (), "mygrad"),
}
OURS = [name for name, contestant in CONTESTANTS.items() if contestant.package is None]
PEERS = [name for name in CONTESTANTS if name not in OURS]

_THREAD_COUNTS = (
    "TINYGRAD_NU_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "PJRT_NPROC",  # Apple's BLAS, and XLA
)  # fmt: skip
_TUNING = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "XLA_", "JAX_", "TORCHINDUCTOR_", "TORCHDYNAMO_")


def environment(threads: int, cache: Path) -> dict[str, str]:
    """Ours, less any tuning left in the caller's shell, with the thread count and the build caches set."""
    return {
        **{name: setting for name, setting in os.environ.items() if not name.startswith(_TUNING)},
        **dict.fromkeys(_THREAD_COUNTS, str(threads)),
        "TINYGRAD_NU_CACHE": str(cache / "tinygrad_nu"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PLATFORMS": "cpu",
        "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",  # each loss is read at once, so a hand-over only costs time
    }
