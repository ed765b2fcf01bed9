"""Optimizers and learning-rate schedules."""

from .methods import SGD, Adam, AdamW, RMSprop
from .optimizer import Optimizer
from .schedules import CosineAnnealingLR, LinearLR, Schedule, WarmupCosineLR

__all__ = [
    "SGD", "Adam", "AdamW", "Optimizer", "RMSprop",
    "CosineAnnealingLR", "LinearLR", "Schedule", "WarmupCosineLR",
]  # fmt: skip
