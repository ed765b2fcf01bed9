"""Finding each student's file in a folder, as a learning platform exports it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..messages import listed

_HANDED_IN = {".py", ".ipynb", ".zip"}  # a file with one of these suffixes is a student's, and gets a row
_CLUTTER = {"__MACOSX", "__pycache__", "venv", "site-packages"}


class Student(NamedTuple):
    name: str
    file: Path  # or what was handed in, if there is a problem
    has_folder: bool = False  # then the files beside `file` are this student's too
    problem: str | None = None


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def students(folder: Path, file_name: str, ours: Iterable[Path]) -> tuple[list[Student], list[str]]:
    """One for each file or folder inside, but for `ours`; and the names of files that are nobody's work."""
    skipped = {path.resolve() for path in ours}
    entries = [x for x in sorted(folder.iterdir()) if not is_clutter(x.name) and x.resolve() not in skipped]
    work = [x for x in entries if x.is_dir() or not _HANDED_IN.isdisjoint(map(str.lower, x.suffixes))]
    found = [student(path, file_name) for path in work]
    counts = Counter(one.name.casefold() for one in found)  # ann.py and ann.ipynb must not share a row
    found = [
        one._replace(name=x.name) if counts[one.name.casefold()] > 1 else one for one, x in zip(found, work)
    ]
    return found, [x.name for x in entries if x not in work]


def student(path: Path, file_name: str) -> Student:
    """In a folder, the work is the file called `file_name`, or one called much the same, or the only one."""
    if not path.is_dir():
        problem = f"{path.name} is not a .py file or a notebook. Hand in {file_name}."
        return Student(path.stem, path, False, None if path.suffix.lower() in (".py", ".ipynb") else problem)
    inside = [x for x in sorted(path.rglob("*")) if not any(map(is_clutter, x.relative_to(path).parts))]
    files = [x for x in inside if x.is_file()]
    code, notebooks = ([x for x in files if x.suffix.lower() == kind] for kind in (".py", ".ipynb"))
    exact = [x for x in code if x.name.lower() == file_name.lower()]
    nearest = [x for x in exact if len(x.parts) == min(len(other.parts) for other in exact)]

    def similar(paths: list[Path]) -> list[Path]:
        return [x for x in paths if Path(file_name).stem.lower() in x.stem.lower().replace("-", "_")]

    if len(candidates := nearest or similar(code) or similar(notebooks) or code or notebooks) == 1:
        return Student(path.name, candidates[0], True)
    names = listed(x.relative_to(path).as_posix() for x in candidates or files) or "nothing"
    return Student(path.name, path, True, f"one file {file_name} is needed, but the folder has {names}.")
