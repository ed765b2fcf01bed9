"""Readers of the graph that find mistakes: wrong rules, wrong hand-written gradients, and NaNs."""

from .checker import gradcheck
from .grading import compare_gradients
from .nans import detect_nans
from .report import Fault, Report

__all__ = ["Fault", "Report", "compare_gradients", "detect_nans", "gradcheck"]
