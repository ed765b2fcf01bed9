"""Optimizers and learning-rate schedules."""

from typing import TYPE_CHECKING

from ..alternatives import suggesting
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

if not TYPE_CHECKING:
    __getattr__ = suggesting(__name__)
