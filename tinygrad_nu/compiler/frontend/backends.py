"""The back ends: what each must do, and which one a function gets."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

from ...support.devices import require_device
from ...support.dtypes import Array
from ..c.toolchain import find_compiler, why_no_compiler
from ..loops.memory_plan import Workspace
from .numpy_backend import NumpyRunner
from .profiling import Cost
from .tracing import Trace

BACKENDS = ("c", "numpy", "cuda")


class Runner(Protocol):
    """A trace in a form that can run."""

    backend: str
    source: str

    def ready(self) -> bool:
        """Fetch the state that the program reads. False if it no longer has the types that were traced."""

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        """Compute the results and write the new state. After an error, no state has changed."""

    def costs(self, calls: Callable[[], None]) -> list[Cost]:
        """Time each part of the program while `calls` runs it."""


def choose_backend(requested: str | None) -> str:
    if requested is not None and requested not in BACKENDS:
        raise ValueError(f'backend is "c", "numpy" or "cuda", not {requested!r}')
    if requested == "cuda":
        require_device("cuda")
    if requested in ("numpy", "cuda"):
        return requested
    if find_compiler():
        return "c"
    if requested:
        raise RuntimeError(f'the "c" back end needs a C compiler, but {why_no_compiler()}')
    _notice(f"jit generates NumPy, which is slower than C, since {why_no_compiler()}")
    return "numpy"


def make_runner(trace: Trace, backend: str, may_switch: bool, workspace: Workspace) -> Runner:
    """`may_switch` says that the user did not ask for this back end, so that another will do."""
    if any(tensor.device == "cuda" for tensor in trace.program.tensors()):
        if backend == "c" and not may_switch:
            raise RuntimeError('the "c" back end cannot reach tensors on the GPU: use backend="cuda"')
        if backend != "numpy" or may_switch:
            from ..cuda.executable import as_kernels

            try:
                return NumpyRunner(trace, "cuda", as_kernels(trace.program))
            except RuntimeError as error:
                _notice(f"jit calls CuPy for each op, since {str(error).splitlines()[0]}")
        return NumpyRunner(trace, "cuda")
    if backend == "c":
        from ..c.runner import NativeRunner

        try:
            return NativeRunner(trace, workspace)
        except RuntimeError as error:
            if not may_switch:
                raise
            _notice(f"jit generates NumPy, since {str(error).splitlines()[0]}")
    return NumpyRunner(trace, "numpy")


@cache
def _notice(message: str) -> None:
    print(f"tinygrad_nu: {message}", file=sys.stderr)
