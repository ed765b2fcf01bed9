"""Readers of the graph that find mistakes: wrong rules, wrong hand-written gradients, and NaNs."""

from .handwritten.compare import compare_gradients
from .nans import detect_nans
from .report import Fault, Report
from .rules.gradcheck import gradcheck
from .rules.numpy_pair import check_backward

__all__ = ["Fault", "Report", "check_backward", "compare_gradients", "detect_nans", "gradcheck"]
