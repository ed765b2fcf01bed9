"""Writing a file in one step: whatever happens, its path holds the whole old file or the whole new one."""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ABANDONED = 24 * 3600  # seconds after which no write can still be going on


@contextmanager
def replacing(path: str | os.PathLike[str], what: str) -> Iterator[Path]:
    """A path to write, which takes the place of `path` once it is complete and on the disk.

    `what` is the kind of file, for errors: "checkpoint" or "picture".
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write the {what} {path}: it is a folder or a device, so name a file")
    folder = target.with_name(f".partial-{name_digest(target)}{secrets.token_hex(6)}")
    partial, fresh = folder / f"new{Path(path).suffix}", folder / "permissions"
    remove_partial_writes(target)
    try:
        folder.mkdir()
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        fresh.touch()  # safetensors makes private files; this one shows what the user's umask allows
        shutil.copymode(target if target.exists() else fresh, partial)
        _replace(partial, target)
    except OSError as error:
        raise type(error)(
            f"cannot write the {what} {path} ({error.strerror or error}): check that its folder exists, can "
            "be written and has room. An earlier file of that name is unchanged"
        ) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _replace(partial: Path, target: Path) -> None:
    """Windows refuses while another process has the target open, even to look at it, so there it waits."""
    for _ in range(50 if os.name == "nt" else 0):
        with suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(0.1)
    os.replace(partial, target)


def remove_partial_writes(target: Path, locked: bool = False) -> None:
    """Remove what killed processes left in the folder of `target`.

    Another process may be writing, so only old leftovers go, and all those of a target that is `locked`.
    """
    with suppress(OSError):
        for folder in target.parent.glob(".partial-*"):
            if re.fullmatch(r"\.partial-[0-9a-f]{12,}", folder.name) and (
                (locked and folder.name.startswith(f".partial-{name_digest(target)}"))
                or time.time() - folder.stat().st_mtime > ABANDONED
            ):
                shutil.rmtree(folder, ignore_errors=True)


def name_digest(target: Path) -> str:
    """Stands for a file in the names of its temporary files, where its own name might be too long."""
    return hashlib.sha256(os.fsencode(os.path.normcase(target.name))).hexdigest()[:12]
