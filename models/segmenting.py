"""Where tokens begin and end, found a block at a time so that a long text needs little memory.

A space always begins a token, and a line end always closes one. So a text is cut there first, which is quick,
and the slower Unicode rules see each distinct piece once. Plain ASCII does not need them.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from ..dtypes import Array

BLOCK = 1 << 20  # characters
REMEMBERED = 1 << 18  # distinct pieces

# A word is a run of clusters that begin with a letter or a digit, with apostrophes inside it. Ideographs and
# hiragana are written without spaces, and stand alone, as in Unicode's rules for words.
_LETTERS = r"(?:(?![\p{Ideographic}\p{Hiragana}])(?=[\p{L}\p{N}_])\X)+"
_WORD = rf"{_LETTERS}(?:['’]{_LETTERS})*"
_TOKEN = {"grapheme": r"\X", "word": rf"{_WORD}|\X"}
# What those come to on ASCII text, where `re` is quicker.
_ASCII_TOKEN = {"grapheme": re.compile(r"(?s)\r\n|."), "word": re.compile(r"(?s)\w+(?:'\w+)*|\r\n|.")}
_IN_ASCII_WORD = np.array([bool(re.match(r"\w", chr(point))) for point in range(128)])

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


def tokens(piece: str, kind: str) -> list[str]:
    if kind == "char":
        return list(piece)
    found: list[str] = (_ASCII_TOKEN[kind] if piece.isascii() else _compiled(_TOKEN[kind])).findall(piece)
    return found


def is_word(token: str) -> bool:
    return bool(_compiled(_WORD).match(token))


def pieces(block: str) -> list[str]:
    """The text cut before each space and after each line end."""
    if "\0" in block:  # it marks the cuts below, and is always a token by itself
        return [piece for part in block.split("\0") for piece in ("\0", *pieces(part))][1:]
    return block.replace(" ", "\0 ").replace("\n", "\n\0").split("\0")


class Numbering:
    """Cuts blocks into tokens, and numbers each new token as it comes. A number is a place in `tokens`."""

    def __init__(self, kind: str) -> None:
        # A token's code is its number as a str of four bytes, since nothing else is joined as quickly.
        # Looking up a new token gives it the next unused code, and `tokens` is a live view that grows too.
        unused = (number.to_bytes(4, "little").decode("latin-1") for number in itertools.count())
        codes: dict[str, str] = defaultdict(unused.__next__)
        self._kind, self.tokens, self._code = kind, codes.keys(), codes.__getitem__
        self._codes_of = cache(lambda piece: "".join(map(codes.__getitem__, tokens(piece, kind))))

    def __call__(self, block: str) -> Array:
        """The numbers of the block's tokens, in the smallest dtype that holds them."""
        plain = block.isascii() and "\r" not in block
        if self._kind == "char" or (self._kind == "grapheme" and plain):
            return self._of_characters(np.frombuffer(block.encode("utf-32-le", "surrogatepass"), "<u4"))
        if plain:
            return self._of_ascii_words(np.frombuffer(block.encode(), np.uint8))
        if self._codes_of.cache_info().currsize > REMEMBERED:
            self._codes_of.cache_clear()
        return self._numbers(map(self._codes_of, pieces(block)))

    def _of_characters(self, points: Array) -> Array:
        """Where each character is a token: through a table from code point to number."""
        present = np.flatnonzero(np.bincount(points))
        numbers = self._numbers(map(self._code, map(chr, present.tolist())))
        table = np.zeros(points.max(initial=0) + 1, numbers.dtype)
        table[present] = numbers
        return table.take(points)

    def _of_ascii_words(self, points: Array) -> Array:
        """NumPy finds the words, so a new word costs hardly more than a known one."""
        inside = _IN_ASCII_WORD.take(points)
        inside[1:-1] |= (points[1:-1] == ord("'")) & inside[:-2] & inside[2:]
        others = self._of_characters(points[~inside])
        spelled = np.where(inside, points, ord(" ")).tobytes().decode().split()
        words = self._numbers(map(self._code, spelled))
        is_word = inside[np.append(True, ~(inside[:-1] & inside[1:]))]  # at each token's first character
        numbers = np.empty(len(is_word), words.dtype)
        numbers[is_word], numbers[~is_word] = words, others
        return numbers

    def _numbers(self, codes: Iterable[str]) -> Array:
        numbers = np.frombuffer("".join(codes).encode("latin-1"), "<u4")
        return numbers.astype(np.min_scalar_type(len(self.tokens)))

    def counts(self, numbered: Iterable[Array]) -> dict[str, int]:
        """How often each token occurs in these numbered blocks."""
        totals = np.zeros(0, np.int64)
        for numbers in numbered:
            earlier, totals = totals, np.bincount(numbers, minlength=len(self.tokens))
            totals[: len(earlier)] += earlier
        return dict(zip(self.tokens, totals.tolist()))
