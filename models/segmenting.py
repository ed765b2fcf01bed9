"""Where tokens begin and end, found a block at a time so that a long text needs little memory.

Most characters are grapheme clusters by themselves, and NumPy finds their words. The slower Unicode rules
see only the pieces of text that hold another kind, such as an accent or a vowel sign, and each of those once.
A piece begins at a space or after a line end, as a token always does.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ..support.dtypes import Array

BLOCK = 1 << 20  # characters
REMEMBERED = 1 << 18  # distinct pieces

# A word is a run of clusters that begin with a letter or a digit, with apostrophes inside it. Ideographs and
# hiragana are written without spaces, and stand alone, as in Unicode's rules for words.
_LETTER = r"(?![\p{Ideographic}\p{Hiragana}])(?=[\p{L}\p{N}_])\X"
_WORD = rf"(?:{_LETTER})+(?:['’](?:{_LETTER})+)*"
_TOKEN = {"grapheme": r"\X", "word": rf"{_WORD}|\X"}

# A character has the first role that fits. Only a joiner makes a cluster of several characters.
JOINER, LETTER, APOSTROPHE, OTHER = range(4)
_JOINER = r"[^\p{GCB=Other}\p{GCB=Control}\p{GCB=LF}\p{GCB=LV}\p{GCB=LVT}]|\p{InCB=Linker}"
_ROLES = (_JOINER, _LETTER, "['’]", "")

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


def is_word(token: str) -> bool:
    return bool(_compiled(_WORD).match(token))


@cache
def _role(character: str) -> int:
    return next(role for role, pattern in enumerate(_ROLES) if _compiled(pattern).match(character))


def _marks(kind: str, piece: str) -> str:
    """By Unicode's rules, a 1 for each character that begins a token and a 0 for each other."""
    return "".join(["\1".ljust(len(token), "\0") for token in _compiled(_TOKEN[kind]).findall(piece)])


def _by_character(function: Callable[[str], int], points: Array) -> Array:
    """The function of each code point, through a table of those that are present."""
    occurrences = np.bincount(points)
    present = np.flatnonzero(occurrences)
    table = np.zeros(len(occurrences), np.uint32)
    table[present] = [function(chr(point)) for point in present.tolist()]
    return table.take(points)


def _strings(points: Array, begins: Array) -> list[str]:
    """The code points as strings, a new one wherever `begins` says. None of them may be NUL."""
    parted = np.insert(points, np.flatnonzero(begins), 0)
    return parted.tobytes().decode("utf-32-le", "surrogatepass").split("\0")[1:]


class Numbering:
    """Cuts blocks into tokens, and numbers each new token as it comes. A number is an index in `tokens`."""

    def __init__(self, kind: str) -> None:
        # Looking up a new token gives it the next unused number, and `tokens` is a live view that grows too.
        numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self._kind, self.tokens, self._number = kind, numbers.keys(), numbers.__getitem__
        self._marks = cache(partial(_marks, kind))

    def __call__(self, block: str) -> Array:
        """The numbers of the block's tokens, in the smallest dtype that holds them."""
        points = np.frombuffer(block.encode("utf-32-le", "surrogatepass"), "<u4")
        if self._kind == "char" or (begins := self._beginnings(points)).all():
            numbers = _by_character(self._number, points)
        else:
            alone = begins & np.append(begins[1:], True)  # a token of one character needs no string
            longer = _strings(points[~alone], begins[~alone])
            numbers, is_short = np.empty(np.count_nonzero(begins), np.uint32), alone[begins]
            numbers[is_short] = _by_character(self._number, points[alone])
            numbers[~is_short] = np.fromiter(map(self._number, longer), np.uint32, len(longer))
        return numbers.astype(np.min_scalar_type(len(self.tokens)))

    def _beginnings(self, points: Array) -> Array:
        """Whether each character begins a token."""
        roles, begins = _by_character(_role, points), np.ones(len(points), bool)
        if self._kind == "word":
            inside = roles == LETTER
            inside[1:-1] |= (roles[1:-1] == APOSTROPHE) & inside[:-2] & inside[2:]
            begins[1:] = ~(inside[:-1] & inside[1:])
        if (joiners := roles == JOINER).any():
            self._apply_unicode_rules(points, joiners, begins)
        return begins

    def _apply_unicode_rules(self, points: Array, joiners: Array, begins: Array) -> None:
        """Correct `begins` in each piece that has a joiner. NUL is a piece by itself."""
        opens, closes = (points == ord(" ")) | (points == 0), (points == ord("\n")) | (points == 0)
        opens |= np.append(True, closes[:-1])
        starts = np.flatnonzero(opens)
        hard = np.repeat(np.logical_or.reduceat(joiners, starts), np.diff(starts, append=len(points)))
        if self._marks.cache_info().currsize > REMEMBERED:
            self._marks.cache_clear()
        marks = "".join(map(self._marks, _strings(points[hard], opens[hard])))
        begins[hard] = np.frombuffer(marks.encode(), bool)

    def counts(self, numbered: Iterable[Array]) -> dict[str, int]:
        """How often each token occurs in these numbered blocks."""
        counts = np.zeros(0, np.int64)
        for numbers in numbered:
            earlier, counts = counts, np.bincount(numbers, minlength=len(self.tokens))
            counts[: len(earlier)] += earlier
        return dict(zip(self.tokens, counts.tolist()))
