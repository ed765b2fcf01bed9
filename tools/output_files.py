"""Writing a command's result without losing a file: checks before the work, a lock, and backups."""

import errno
import filecmp
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..support.atomic_writes import name_digest, remove_partial_writes, replacing
from .messages import note

# How the files that the commands write begin. Such a file is replaced without a backup.
PREDICTIONS = rb'\A(file,)?label,"?(p|output)\('
PLOT = rb"Matplotlib v|\A%PDF-1\.4\n%\xac\xdc"
GRAPH = (
    rb"\Adigraph computation|<title>Graph explorer<|\A<\?xml.*<!-- Title: computation "
    rb"|\A\x89PNG.{33}bKGD.{14}IDAT|\A%PDF-1\..\n%\xb5\xed"  # Graphviz draws these two with Cairo
)
HEAD = 2048  # bytes that are searched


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
        if same_file(path, other):
            raise ValueError(
                f"{option} {path} would overwrite {other}, which this command uses. Name another file."
            )
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"{option} {path} cannot be written: {error.strerror}. Choose an existing, writable folder."
        ) from None


def same_file(path: Path, other: Path) -> bool:
    return path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))


@contextmanager
def writing(path: Path, option: str, mark: bytes) -> Iterator[None]:
    """For a result that is cheap to make again. Only a file without its `mark` needs a backup."""
    with locked(path, option):
        back_up_unless_marked(path, mark)
        yield


@contextmanager
def locked(path: Path | None, option: str) -> Iterator[None]:
    """Refuse other commands this file. The system drops the lock when a process dies, so none goes stale."""
    if path is None:
        yield
        return
    target = path.resolve()
    lock = target.with_name(f".lock-{name_digest(target)}")
    with lock.open("ab") as file:
        held = _try_lock(file.fileno())
        # A holder removes its lock file as it leaves, and a lock on a removed file excludes nobody.
        if not (held and lock.exists() and os.path.samestat(lock.stat(), os.fstat(file.fileno()))):
            raise ValueError(
                f"{option} {path} is being written by another tinygrad-nu command that is still running. "
                "Name another file, or stop that command first."
            )
        try:
            remove_partial_writes(target, locked=True)
            yield
        finally:
            if sys.platform == "win32":  # where an open file cannot be removed
                file.close()
            with suppress(OSError):
                lock.unlink()


def _try_lock(descriptor: int) -> bool:
    """False if another command holds it. A file system that has no locks must not prevent the work."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return sys.platform != "win32" and error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def back_up_unless_marked(path: Path, mark: bytes) -> None:
    if not _has_content(path):
        return
    with path.open("rb") as file:
        marked = re.search(mark, file.read(HEAD), re.DOTALL)
    if not marked:
        note(f"{path} held another kind of file, which is kept as {back_up(path)}.")


def back_up(path: Path) -> Path | None:
    """Copy a file to NAME.earlier-N.SUFFIX with a new N, unless one of those is a copy already."""
    if not _has_content(path):
        return None
    existing = backups(path)
    filecmp.clear_cache()
    for backup in existing.values():
        if filecmp.cmp(path, backup, shallow=False):
            return backup
    backup = path.with_name(f"{path.stem}.earlier-{max(existing, default=0) + 1}{path.suffix}")
    with replacing(backup, "backup") as partial:
        shutil.copyfile(path, partial)
    with suppress(OSError):  # some file systems keep no permissions or times
        shutil.copystat(path, backup)
    return backup


def backups(path: Path) -> dict[int, Path]:
    """Those of this file, by their number."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.earlier-(\d+){re.escape(path.suffix)}", re.IGNORECASE)
    return {int(found[1]): file for file in path.parent.iterdir() if (found := pattern.fullmatch(file.name))}


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def inert(cell: str) -> str:
    """A spreadsheet would run a CSV's cell such as =1+1, even in quotes. After an apostrophe it is text."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@＝＋－＠")) else cell
