"""From a user's file to text."""

import io
from pathlib import Path

from ..messages import note

MAX_BYTES = 250_000_000
PIECE = 1 << 20  # characters
USUAL = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp932", "cp949", "cp950", "gb18030"]
USUAL += ["cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256"]


def read_bytes(path: Path) -> bytes:
    """A pipe does not know its size, so the limit is also held while reading."""
    if path.stat().st_size <= MAX_BYTES:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) <= MAX_BYTES:
            return data
    raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB. Use a part of it.")


def read_text(path: Path, encoding: str | None = None) -> list[str]:
    """The text with "\\n" for every line end, in pieces that end with a line where lines are not huge.

    As one string, a single emoji would make Python spend four bytes on every character of the file.
    """
    data = read_bytes(path)
    encoding = encoding or _encoding_of(data, path)
    try:
        file = io.TextIOWrapper(io.BytesIO(data), encoding, newline=None)
        pieces = list(iter(lambda: file.read(PIECE) + file.readline(PIECE), ""))
    except LookupError:
        raise ValueError(f"there is no encoding called {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text: {error}. Name another with --encoding.") from None
    if pieces:
        pieces[0] = pieces[0].removeprefix("\ufeff")
    if not any(piece.strip() for piece in pieces):
        raise ValueError(f"{path} is empty.")
    return pieces


def _encoding_of(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they look like prose, which tables and emoji do not. So it is
    # asked to discard hardly any. UTF-8 wins if it is possible, and the commonest code page wins a tie.
    match = min(
        from_bytes(data, threshold=5, cp_isolation=USUAL, preemptive_behaviour=False),
        key=lambda each: (each.encoding != "utf_8", each.chaos, "cp1252" not in each.could_be_from_charset),
        default=None,
    )
    if match is None or (match.encoding != "utf_8" and match.chaos > 0.5):
        raise ValueError(
            f"{path} does not look like text. "
            "Save it as UTF-8 text or CSV, or name its encoding with --encoding."
        )
    if match.encoding != "utf_8":
        note(f"Reading {path} as {match.encoding}. If that is wrong, name the encoding with --encoding.")
    return match.encoding
