"""Where and how a job runs, as against what it trains."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tinygrad_nu as tn

from ...compiler.frontend.backends import choose_backend
from ...nn.checkpoints import read_extra
from ...support.devices import require_device
from .. import ranks
from ..messages import note
from ..output_files import require_writable
from .history import History

PICTURES = (".png", ".svg", ".pdf")


@dataclass
class Run:
    """Making one checks that its device and back end are there, and that its files can be written."""

    backend: str | None = None  # None is the fastest one here
    device: str = "cpu"
    distributed: bool = False
    out: Path | None = None
    resume: Path | None = None
    plot: Path | None = None
    save_every: int | None = None  # in steps
    inputs: tuple[Path | None, ...] = ()  # files that must not be overwritten
    plot_gradients: Path | None = None
    plot_confusion: Path | None = None

    def __post_init__(self) -> None:
        if self.distributed:
            ranks.join()
            if ranks.size() == 1:
                note("There is only one rank. For more, start with `mpiexec -n 2 tinygrad-nu ...`.")
        self._choose_backend()
        self.saved = read_extra(self.resume) if self.resume else {}
        self.history = History.restore(self.saved.get("history")) if self.resume else History()
        self.out = self.out or self.resume
        if self.save_every and not self.out:
            raise ValueError("--save-every needs a place to save: add --out CHECKPOINT.")
        self.measures_gradients = self.plot_gradients is not None  # on every rank, so that all round alike
        if ranks.rank():
            self.out = self.plot = self.plot_gradients = self.plot_confusion = None
        if self.out:
            require_writable(self.out, "--out", self.inputs)
        taken = [*self.inputs, self.out, self.resume]
        for option, path in self.pictures.items():
            require_writable(path, option, taken, PICTURES)
            taken.append(path)
            importlib.import_module("tinygrad_nu.show.plots")  # without matplotlib, says how to get it

    @property
    def pictures(self) -> dict[str, Path]:
        """Those to draw, by their option."""
        paths = {
            "--plot": self.plot,
            "--plot-gradients": self.plot_gradients,
            "--plot-confusion": self.plot_confusion,
        }
        return {option: path for option, path in paths.items() if path}

    def _choose_backend(self) -> None:
        self.device, self.backend = str(self.device), self.backend and str(self.backend)
        if self.device == "cuda":
            if self.backend in ("c", "numpy"):
                raise ValueError(f"--backend {self.backend} runs on the CPU. Leave it or --device cuda out.")
            self.backend = self.backend or "cuda"
        try:
            require_device(self.device)
            self.backend_name = "eager" if self.backend == "eager" else choose_backend(self.backend)
        except RuntimeError as missing:
            raise ValueError(str(missing)) from None

    @property
    def setting(self) -> str:
        """What the rounding depends on."""
        return f"{self.device} ({self.backend_name})" + f" with {ranks.size()} ranks" * (ranks.size() > 1)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function on this run's back end."""
        if self.backend == "eager":
            return function
        compiled = tn.jit(function, self.backend)

        def call(*arguments: Any) -> Any:
            result = compiled(*arguments)
            self.backend_name = compiled.backend  # `jit` falls back to NumPy if the C compiler does not work
            return result

        return call
