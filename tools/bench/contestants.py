"""Who takes part, and the environment that each runs in."""

import importlib
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .forward_only import Generation, Pretrained, Product
from .inference import Hamiltonian
from .networks import Classifier, ResNet, Transformer, Weights
from .workloads import Entry, Training, Workload


class Contestant(NamedTuple):
    module: str  # in this package; its `enter` builds the step
    arguments: tuple[object, ...] = ()
    package: str | None = None  # what a peer needs installed
    caches: bool = False  # it keeps its builds on disk, so a second process starts sooner
    runs: Any = Workload  # the kinds of workload that are written for it

    @property
    def installed(self) -> bool:
        return self.package is None or importlib.util.find_spec(self.package) is not None

    def enter(self, workload: Workload, weights: Weights) -> Entry:
        module = importlib.import_module(f".{self.module}", __package__)
        entry: Entry = module.enter(workload, weights, *self.arguments)
        return entry


_PEER, _NUMPY_STYLE = Training | Hamiltonian, Classifier | Transformer
CONTESTANTS = {
    "eager": Contestant("ours", ("eager",)),
    "numpy": Contestant("ours", ("numpy",)),
    "c": Contestant("ours", ("c",), caches=True),
    "torch": Contestant("with_torch", (False,), "torch", runs=_PEER),
    "torch.nchw": Contestant("with_torch", (False, False), "torch", runs=_PEER),
    "torch.compile": Contestant("with_torch", (True,), "torch", caches=True, runs=_PEER),
    "torch.compile.nchw": Contestant("with_torch", (True, False), "torch", caches=True, runs=_PEER),
    "jax": Contestant("with_jax", (), "jax", caches=True, runs=_PEER),
    "autograd": Contestant("with_autograd", (), "autograd", runs=_NUMPY_STYLE),
    "mygrad": Contestant("with_mygrad", (), "mygrad", runs=_NUMPY_STYLE),
    "transformers": Contestant("with_transformers", (), "transformers", runs=Pretrained),
    "blas": Contestant("with_blas", runs=Generation | Product),
    "eager.cuda": Contestant("ours", ("eager", "cuda"), runs=Transformer),
    "cuda": Contestant("ours", ("cuda", "cuda"), runs=Transformer),
    "torch.cuda": Contestant("with_torch", (False, True, "cuda"), "torch", runs=Transformer),
}
OURS = ["eager", "numpy", "c"]
USUAL = [*OURS, "torch", "torch.compile", "jax", "autograd", "mygrad"]
PEERS = [name for name, each in CONTESTANTS.items() if each.package and not name.endswith(".cuda")]


def line_up(names: Sequence[str], workload: Workload) -> list[str]:
    """Those chosen, and BLAS where it is the yardstick. On images, PyTorch comes in both memory formats."""
    images = isinstance(workload, ResNet) or (isinstance(workload, Classifier) and len(workload.sample) == 3)
    forms = [name + suffix for name in names for suffix in ("", ".nchw" if images else "")]
    if isinstance(workload, CONTESTANTS["blas"].runs):
        forms.append("blas")
    return [name for name in dict.fromkeys(forms) if name in CONTESTANTS]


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
