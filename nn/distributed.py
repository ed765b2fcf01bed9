"""Data-parallel training over MPI: one script, started several times by `mpiexec`."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .. import ops
from ..support.dtypes import Array
from ..support.randomness import stream
from ..value import Value
from .checks import require
from .module import Module

__all__ = ["DataParallel", "World", "world"]

_GRACE = 3.0  # seconds that a failing rank waits to see whether the others fail too
_KEYS_PER_RANK = 1 << 44  # each rank draws its dropout masks from its own range of the random keys


@cache
def world() -> World:
    """The processes of this job. The first call joins them, so every rank must make it."""
    return World()


class World:
    """This process is number `rank` of `size`. Get it from `world()`."""

    def __init__(self) -> None:
        try:
            import threadpoolctl
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:  # mpi4py raises RuntimeError without an MPI library
            raise ImportError(
                f"distributed training needs MPI ({str(error).splitlines()[0]}): "
                'pip install "tinygrad_nu[mpi]", and `pip install mpich` if there is no mpiexec'
            ) from None
        self._ranks, self._failing = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._ranks.rank, self._ranks.size

        machine = self._ranks.Split_type(MPI.COMM_TYPE_SHARED)
        self._waiting_since: float | None = None
        if machine.size < self.size:
            threading.Thread(target=self._watch, args=[_timeout()], daemon=True).start()

        threads = _own_cores(machine)
        os.environ.setdefault("TINYGRAD_NU_THREADS", str(min(threads, 8)))  # as `jit` has by default
        for pool in threadpoolctl.ThreadpoolController().lib_controllers:
            pool.set_num_threads(min(threads, pool.num_threads))

        report = sys.excepthook
        sys.excepthook = lambda *error: report(*error) if self.fail(1) else None

    def sum(self, numbers: Any) -> Array:
        """The sum of every rank's array, on every rank."""
        own = np.asarray(numbers, order="C")
        summed = np.empty_like(own)
        self._collective(self._ranks.Allreduce, own, summed)
        return summed

    def broadcast(self, array: Any) -> Array:
        """Rank 0's array, on every rank."""
        return np.asarray(self._collective(self._ranks.bcast, array))

    def _collective(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        self._waiting_since = time.monotonic()
        try:
            return operation(*arguments)
        finally:
            self._waiting_since = None

    def _watch(self, timeout: int) -> None:
        """A host that loses its power or its network says nothing, and MPI would wait for it for ever."""
        while (since := self._waiting_since) is None or time.monotonic() - since < timeout:
            time.sleep(1)
        print(
            f"Rank {self.rank} of {self.size} has waited {timeout} s for the others, so it takes a host to "
            "be lost, and ends. If mpiexec stays, kill it. If a rank is only slow, set TINYGRAD_NU_TIMEOUT "
            "to more seconds.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)  # no exception reaches the main thread, and MPI_Abort would wait for the lost host too

    def fail(self, status: int) -> bool:
        """See to it that no rank waits for this one, which is about to exit. Should it print its error?

        If all ranks fail, they end normally and rank 0 speaks for them. If not, this one's exit aborts them.
        """
        from mpi4py.run import set_abort_status

        everyone, deadline = self._failing.Ibarrier(), time.monotonic() + _GRACE
        while not everyone.Test():
            if time.monotonic() > deadline:
                set_abort_status(status)
                print(f"Rank {self.rank} of {self.size} has failed, which ends the job.", file=sys.stderr)
                return True
            time.sleep(0.01)
        return self.rank == 0


def _timeout() -> int:
    asked = os.environ.get("TINYGRAD_NU_TIMEOUT") or "1800"
    if not asked.isdecimal() or not int(asked):
        raise ValueError(f"TINYGRAD_NU_TIMEOUT must be a whole number of seconds above 0, not {asked!r}")
    return int(asked)


def _own_cores(machine: Any) -> int:
    """How many of the cores that it may run on fall to this rank. `mpiexec` may have bound it to a few."""
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))
    sharing = sum(not cores.isdisjoint(other) for other in machine.allgather(cores))
    return max(1, len(cores) // sharing)


class DataParallel:
    """A training step, parallelised over the ranks. Call it on every rank with the same whole batch.

    Each rank differentiates `loss`, a mean over rows, on its shard of the batch. One all-reduce averages the
    gradients, and each rank calls `update`, such as `optimizer.step`. The result is the whole batch's loss.
    With `jit=tn.jit`, the code before and after the all-reduce is compiled.

    Making it gives every rank the weights and the random state of rank 0.
    """

    def __init__(
        self,
        model: Module,
        loss: Callable[..., Value],
        update: Callable[[], object],
        jit: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function,
    ) -> None:
        self.world, self._model, self._loss, self._update = world(), model, loss, update
        self._parameters = model.parameters()
        self._before, self._after = jit(self._gradients), jit(self._apply)
        model.load_state_dict({name: self.world.broadcast(w) for name, w in model.state_dict().items()})
        stream.key.data = self.world.broadcast(stream.key.numpy())

    def __call__(self, *batch: Any) -> float:
        rank, size = self.world.rank, self.world.size
        lengths = [len(part) for part in batch]
        require(len(set(lengths)) == 1 and all(lengths), f"a batch is arrays of one length, not {lengths}")
        start, stop = rank * lengths[0] // size, (rank + 1) * lengths[0] // size
        shard = [part[start : max(stop, start + 1)] for part in batch]  # with none, one row of weight 0

        stream.key.data += rank * _KEYS_PER_RANK
        own = self._before(np.array((stop - start) / lengths[0]), *shard)
        stream.key.data -= rank * _KEYS_PER_RANK  # outside the step all ranks draw, and so shuffle, alike

        summed = self.world.sum(own.numpy())
        used = summed[-1 - len(self._parameters) : -1] > 0
        self._after(summed, used.tobytes())
        return float(summed[-1])

    def _gradients(self, weight: Value | Array, *shard: Any) -> Value:
        """One vector: each gradient of `weight` times the loss, a 1 for each that exists, and that loss."""
        self._model.zero_grad()
        loss = self._loss(*shard)
        loss = loss * weight.astype(loss.dtype)
        loss.backward(keep_inner=False)
        parameters, device = self._parameters, self._model.device
        parts = [Value(np.zeros(p.size, p.dtype)) if p.grad is None else p.grad for p in parameters]
        parts += [Value([p.grad is not None for p in parameters], dtype=loss.dtype), loss.detach()]
        self._model.zero_grad()
        return ops.concatenate([part.to(device).reshape(-1) for part in parts])

    def _apply(self, summed: Value | Array, used: bytes) -> None:
        """A parameter that no rank has used gets no gradient, as in one process."""
        start = 0
        for parameter, has_gradient in zip(self._parameters, used):
            if has_gradient:
                parameter.grad = summed[start : start + parameter.size].reshape(parameter.shape)
            start += parameter.size
        self._update()
        self._model.zero_grad()
