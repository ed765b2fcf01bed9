"""The size of each layer's gradient over a run, measured without slowing the run or changing it."""

import numpy as np

from ... import ops
from ...show.layer_gradients import gradient_sizes
from ...value import Value
from .history import History
from .jobs import Job

EAGER_INTERVAL = 25  # steps between measurements, where each op has Python's overhead
PROBE_INTERVAL, FEWEST_PROBES = 1000, 20


class GradientMeter:
    """For a step that clips. It sums the squares anyway, so a compiled one gets the sizes almost free."""

    def __init__(self, job: Job, period: int, eager: bool) -> None:
        self.job, self.period, self.eager, self.is_due = job, period, eager, True
        for parameter in job.model.parameters():
            parameter.grad = np.zeros(parameter.shape, parameter.dtype)
        self.layers = list(gradient_sizes(job.model))
        job.model.zero_grad()
        self.totals = Value(np.zeros(len(self.layers) + 1)).to(job.model.device)  # and last, the count

    def measure(self) -> None:
        """Part of the step, between `backward()` and clipping."""
        if self.is_due:
            sizes, zero = gradient_sizes(self.job.model), 0 * self.totals[-1]
            row = [*(sizes.get(layer, zero) for layer in self.layers), zero + 1]
            self.totals.data = self.totals + ops.stack(row)

    def after_step(self, history: History) -> None:
        """At the end of a period, add its means to the history."""
        remaining = self.job.steps - history.step
        if remaining % self.period == 0:
            *totals, count = self.totals.numpy().tolist()
            self.totals.data = np.zeros(self.totals.shape)
            history.gradients.append((history.step, dict(zip(self.layers, (t / count for t in totals)))))
        if self.eager:
            self.is_due = (remaining - 1) % self.period % EAGER_INTERVAL == 0


class GradientProbe:
    """For the demos, whose steps are so short that summing squares would show. It takes an extra backward
    pass now and then, which their models allow: they have no dropout and no running statistics."""

    def __init__(self, job: Job) -> None:
        self.job, self.interval = job, min(PROBE_INTERVAL, max(1, job.steps // FEWEST_PROBES))

    def after_step(self, history: History) -> None:
        if (history.step - 1) % self.interval == 0:
            model = self.job.model
            model.loss(*self.job.batch(history.step)).backward(keep_inner=False)
            sizes = {layer: float(size) for layer, size in gradient_sizes(model).items()}
            history.gradients.append((history.step, sizes))
            model.zero_grad()
