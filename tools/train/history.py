"""How a run has gone so far. It is saved with each checkpoint, so a resumed run reports the whole of it."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class History:
    step: int = 0
    setting: str = ""  # the device, the back end and the number of ranks
    first_loss: float = 0.0
    wild_steps: int = 0  # in a row, whose loss has exploded
    total: float = 0.0  # of the losses since the last point of `train`
    count: int = 0
    train: list[tuple[int, float]] = field(default_factory=list)  # (step, mean loss up to it)
    held_out: list[tuple[int, float]] = field(default_factory=list)
    gradients: list[tuple[int, dict[str, float]]] = field(default_factory=list)  # (step, size by layer)

    @classmethod
    def restore(cls, saved: Any) -> Self:
        """From `vars` of one, as it comes back from JSON."""
        try:
            saved = {"gradients": [], **saved}  # which an older checkpoint lacks
            kinds = {name: type(value) for name, value in vars(cls()).items()}
            history = cls(**{name: kind(saved[name]) for name, kind in kinds.items()})
            history.train = [(int(step), float(loss)) for step, loss in history.train]
            history.held_out = [(int(step), float(loss)) for step, loss in history.held_out]
            history.gradients = [
                (int(step), {layer: float(size) for layer, size in sizes.items()})
                for step, sizes in history.gradients
            ]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("that checkpoint holds a model, but no run to resume.") from None
        return history

    def record(self, loss: float) -> None:
        if not self.step:
            self.first_loss = loss
        self.wild_steps = self.wild_steps + 1 if self.has_exploded(loss) else 0
        self.step, self.total, self.count = self.step + 1, self.total + loss, self.count + 1

    def has_exploded(self, loss: float) -> bool:
        """Far above the first loss, or NaN."""
        return not loss < 10 * (self.first_loss + 1)

    def close_period(self) -> None:
        """Add the mean loss since the last point to the curve."""
        self.train.append((self.step, self.total / self.count))
        self.total, self.count = 0.0, 0

    @property
    def loss(self) -> float:
        """The mean over the last whole period."""
        return self.train[-1][1] if self.train else self.total / max(self.count, 1)
