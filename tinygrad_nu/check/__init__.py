"""Readers of the graph that find mistakes: wrong rules, wrong hand-written gradients, and NaNs."""

from .handwritten.compare import compare_gradients
from .nans import detect_nans
from .report import Fault, Report
from .rules.gradcheck import gradcheck

__all__ = ["Fault", "Report", "compare_gradients", "detect_nans", "gradcheck"]
