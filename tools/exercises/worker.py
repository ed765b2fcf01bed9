"""The process that grades one submission. `processes.py` starts it, in a folder of its own."""

import faulthandler
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from .catalog import find
from .findings import ExerciseError
from .grading import grade, refusal
from .roster import is_clutter

RESULT = "result.json"
TRACE = "trace.txt"  # where Python was when time ran out or it crashed
_LARGEST_FILE = 2**27  # bytes, so that a submission cannot fill the disk with one file


def main(exercise_file: str, file: str, has_folder: bool, seconds: float, megabytes: int) -> None:
    exercise, scratch, process = find(exercise_file), Path.cwd(), os.getpid()
    with (scratch / TRACE).open("w") as trace:
        faulthandler.enable(trace)
        faulthandler.dump_traceback_later(seconds, file=trace, exit=True)
        result: dict[str, Any]
        try:
            copy = _copy(Path(file), has_folder, scratch / "work")
            os.chdir(copy.parent)
            _limit(megabytes)
            try:
                result = grade(exercise, copy).as_data()
            finally:
                _limit(None)  # so that there is room to report that memory ran out
        except ExerciseError as error:
            result = {"exercise_error": str(error)}
        except BaseException as error:
            result = refusal(exercise, f"grading it ended with {error!r:.300}").as_data()
        if os.getpid() == process:  # and not a fork of the student's
            (scratch / RESULT).write_text(json.dumps(result), "utf-8")
        os._exit(0)  # without waiting for the student's threads


def _copy(file: Path, has_folder: bool, folder: Path) -> Path:
    """What the submission writes then stays out of the class's folder."""
    if has_folder:
        shutil.copytree(
            file.parent, folder, symlinks=True, ignore=lambda _, names: [*filter(is_clutter, names)]
        )
    else:
        folder.mkdir()
        shutil.copyfile(file, folder / file.name)
    return folder / file.name


def _limit(megabytes: int | None) -> None:
    if sys.platform == "linux":  # macOS does not enforce a limit on memory, and Windows has no `resource`
        import resource

        limits = {resource.RLIMIT_FSIZE: _LARGEST_FILE, resource.RLIMIT_CORE: 0}
        for kind, wanted in (limits | {resource.RLIMIT_AS: megabytes and megabytes << 20}).items():
            _, most = resource.getrlimit(kind)
            is_within = wanted is not None and (most == resource.RLIM_INFINITY or wanted < most)
            resource.setrlimit(kind, (wanted or 0 if is_within else most, most))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
