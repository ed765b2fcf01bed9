"""Writing a file in one step: whatever happens, its path holds the whole old file or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str], what: str) -> Iterator[Path]:
    """A path to write, which takes the place of `path` once it is complete and on the disk.

    `what` is the kind of file, for errors: "checkpoint" or "picture".
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write the {what} {path}: it is a folder or a device, so name a file")
    folder = target.with_name(f".partial-{secrets.token_hex(6)}")
    partial, fresh = folder / f"new{Path(path).suffix}", folder / "permissions"
    try:
        folder.mkdir()
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        fresh.touch()  # safetensors makes private files; this one shows what the user's umask allows
        shutil.copymode(target if target.exists() else fresh, partial)
        partial.replace(target)
    except OSError as error:
        raise type(error)(
            f"cannot write the {what} {path} ({error.strerror or error}): check that its folder exists, can "
            "be written and has room. An earlier file of that name is unchanged"
        ) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
