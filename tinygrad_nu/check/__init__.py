"""Readers of the graph that find mistakes: wrong rules, wrong hand-written gradients, and NaNs."""

from .checker import gradcheck
from .report import Fault, Report

__all__ = ["Fault", "Report", "gradcheck"]
