"""What commands tell the user beside their result. It goes to standard error, so results can be piped."""

import shlex
import subprocess
import sys
from collections.abc import Iterable

from . import ranks


def note(message: str) -> None:
    if ranks.rank() == 0:
        print(message, file=sys.stderr)


def quoted(text: str) -> str:
    """A user's text inside a message: on one line, and cut if it is long."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    """The first few of a user's texts.

    >>> listed("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def command_line(*words: object) -> str:
    """A command for the user to paste, quoted for this system's shell: cmd.exe knows no single quotes."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)
