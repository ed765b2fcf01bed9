"""Optimizers and learning-rate schedules."""

from . import lr_scheduler
from .lr_scheduler import LambdaLR, ReduceLROnPlateau, SequentialLR
from .methods import SGD, Adam, AdamW, RMSprop
from .optimizer import Optimizer
from .schedules import CosineAnnealingLR, LinearLR, Schedule, StepLR, WarmupCosineLR

__all__ = [
    "SGD", "Adam", "AdamW", "Optimizer", "RMSprop",
    "CosineAnnealingLR", "LinearLR", "Schedule", "WarmupCosineLR",
    "LambdaLR", "ReduceLROnPlateau", "SequentialLR", "StepLR", "lr_scheduler",
]  # fmt: skip
