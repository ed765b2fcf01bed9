"""Exercises: files with a backward pass to write or to fix, and their grader."""

from .catalog import EXERCISES, Exercise
from .grading import Grade, grade

__all__ = ["EXERCISES", "Exercise", "Grade", "grade"]
