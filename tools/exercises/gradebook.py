"""A class's results as files: one CSV, and Gradescope's results.json."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path

from ...support.atomic_writes import replacing
from ..output_files import inert, writing
from .processes import Result
from .roster import Student

_OURS = rb'\A\xef\xbb\xbf"student","file",'  # how the CSV begins until a spreadsheet saves it


def write_csv(path: Path, results: Mapping[Student, Result], folder: Path) -> None:
    """A row for each student, a column for each check, and a byte order mark, so that Excel reads UTF-8."""
    titles = [check["title"] for check in next(iter(results.values()))["checks"]]
    rows: list[list[object]] = [["student", "file", "points", "out_of", "passed", "flag", "error", *titles]]
    for student, result in results.items():
        rows.append(
            [
                student.name,
                student.file.relative_to(folder).as_posix(),
                result["points"],
                result["out_of"],
                "yes" if result["passed"] else "no",
                result["flag"] or "",
                " ".join((result["error"] or "").split()),
                *(check["points"] * check["passed"] for check in result["checks"]),
            ]
        )
    with (
        writing(path, "--out", _OURS),
        replacing(path, "grades") as partial,
        open(partial, "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        cells = [[inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)


def write_gradescope(path: Path, result: Result) -> None:
    """The format is at https://gradescope-autograders.readthedocs.io/en/latest/specs/"""
    tests = [
        {
            "name": check["title"],
            "score": check["points"] * check["passed"],
            "max_score": check["points"],
            "output": check["message"],
        }
        for check in result["checks"]
    ]
    extra = {"flag": result["flag"]}
    data = {"score": result["points"], "output": result["feedback"], "extra_data": extra, "tests": tests}
    path.write_text(json.dumps(data, indent=2) + "\n", "utf-8")
