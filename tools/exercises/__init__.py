"""Exercises, and their grader. `tinygrad_nu.course` and `tinygrad-nu exercise` are its public doors."""

from .catalog import EXERCISES, Exercise, find
from .grading import Grade, grade

__all__ = ["EXERCISES", "Exercise", "Grade", "find", "grade"]
