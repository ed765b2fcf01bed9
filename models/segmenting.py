"""Where tokens begin and end, found a block at a time so that a long text needs little memory.

A space always begins a token, and a line end always closes one. So a text is cut there first, which is quick,
and the slower Unicode rules see each distinct piece once.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from ..dtypes import Array

BLOCK = 1 << 20  # characters
REMEMBERED = 1 << 18  # distinct pieces
_PIECE = re.compile(r" ?[^ \n]*\n?")

# A word is a run of clusters that begin with a letter or a digit, with apostrophes inside it. Ideographs and
# hiragana are written without spaces, and stand alone, as in Unicode's rules for words.
_LETTERS = r"(?:(?![\p{Ideographic}\p{Hiragana}])(?=[\p{L}\p{N}_])\X)+"
_WORD = rf"{_LETTERS}(?:['’]{_LETTERS})*"
_TOKEN = {"grapheme": r"\X", "word": rf"{_WORD}|\X"}

# Where to end a block, best first: after a line end or before a space; before punctuation or an ideograph;
# between two ASCII letters, which splits only a word that is a whole block long.
_CUTS = (r"(?<=\n)|(?= )", r"(?<=[\p{Ideographic}!-~])(?=[\p{Ideographic}!-&(-/:-@])", r"(?<=[!-~])(?=[!-~])")


@cache
def _compiled(pattern: str) -> Any:
    import regex  # unlike `re`, it knows grapheme clusters

    return regex.compile(pattern)


def blocks(text: str) -> Iterator[str]:
    """The text in parts of about `BLOCK` characters, cut between tokens."""
    if not isinstance(text, str):
        raise TypeError(f"a tokenizer reads a str, not {type(text).__name__}")
    start = 0
    while start < len(text):
        end = _cut_after(text, start + BLOCK)
        yield text[start:end]
        start = end


def _cut_after(text: str, start: int) -> int:
    for begin in range(start, len(text) - BLOCK, BLOCK):  # a shorter remainder joins this block
        for pattern in _CUTS:
            if found := _compiled(pattern).search(text, begin, begin + BLOCK):
                return int(found.start())
    return len(text)


def code_points(block: str) -> Array:
    return np.frombuffer(block.encode("utf-32-le", "surrogatepass"), "<u4")


def tokens(piece: str, kind: str) -> list[str]:
    return list(_compiled(_TOKEN[kind]).findall(piece))


def are_words(tokens: Iterable[str]) -> list[bool]:
    return [bool(_compiled(_WORD).match(token)) for token in tokens]


def count(blocks: Iterable[str], kind: str) -> Counter[str]:
    """How often each token occurs."""
    counts: Counter[str] = Counter()
    if kind == "char":
        for block in blocks:
            times = np.bincount(code_points(block))
            counts.update({chr(point): int(times[point]) for point in np.flatnonzero(times)})
        return counts
    for piece, repeats in _counted_pieces(blocks):
        for token in tokens(piece, kind):
            counts[token] += repeats
    return counts


def pieces(block: str) -> list[str]:
    """The text cut before each space and after each line end."""
    return _PIECE.findall(block)


def _counted_pieces(blocks: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Pieces and how often they occur. A piece may come more than once."""
    counts: Counter[str] = Counter()
    for block in blocks:
        counts.update(pieces(block))
        if len(counts) > REMEMBERED:
            yield from counts.items()
            counts.clear()
    yield from counts.items()
