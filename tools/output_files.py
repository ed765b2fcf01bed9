"""Checking, before any work is done, that its result can be written."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path


def require_writable(
    path: Path, option: str, others: Iterable[Path | None] = (), suffixes: Sequence[str] = ()
) -> None:
    """`others` are files that the command needs, and so must not replace."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{option} {path} must end in one of {', '.join(suffixes)}.")
    if path.is_dir():
        raise ValueError(f"{option} {path} is a folder. Name a file in it.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{option} {path} is not a regular file. Name one, or leave {option} out.")
    for other in filter(None, others):
        if other.resolve() == path.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise ValueError(
                f"{option} {path} would overwrite {other}, which this command uses. Name another file."
            )
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"{option} {path} cannot be written: {error.strerror}. Choose an existing, writable folder."
        ) from None
