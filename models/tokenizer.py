"""Text to ids and back: by character, by grapheme cluster or by word."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..support.dtypes import Array
from . import segmenting

KINDS = ("char", "grapheme", "word")


class Tokenizer:
    """Turns text into lists of ids and back. Make one with `Tokenizer.fit`.

    >>> tokenizer = Tokenizer.fit("to be or not to be", "word")
    >>> tokenizer.decode(tokenizer.encode("not to sleep"))
    'not to <UNK>'
    """

    kind: str
    vocab_size: int
    pad_id: int | None = None  # fills a window on the left
    end_id: int | None = None  # closes a sequence
    unk_id: int | None = None  # stands for whatever the vocabulary lacks
    _end_ids: tuple[int, ...] = ()  # `end_id` and any others that close a sequence, if a file lists them

    @staticmethod
    def fit(
        text: str | Iterable[str], kind: str = "char", *, max_size: int | None = None, lines: bool = False
    ) -> VocabularyTokenizer:
        """Learn the tokens of a text, or of several. `kind` is "char", "grapheme" or "word".

        `max_size` caps `vocab_size`, keeping the commonest tokens. Capped and word vocabularies have `<UNK>`.
        With `lines`, each line is a sequence: ids 0 and 1 are `<PAD>` and `<END>`, and a line end is `<END>`.
        """
        _require_settings(kind, max_size, lines)
        numbering, texts = segmenting.Numbering(kind), [text] if isinstance(text, str) else text
        counts = numbering.counts(numbering(block) for part in texts for block in _blocks(part, lines))
        return _of_commonest(counts, kind, max_size, lines)

    def encode(self, text: str) -> list[int]:
        """The ids of a text's tokens."""
        return list(self.encode_array(text).tolist())

    def encode_array(self, text: str) -> Array:
        """The same ids in the smallest unsigned dtype that holds them, for long texts."""
        dtype = np.min_scalar_type(self.vocab_size - 1)
        return np.concatenate([np.zeros(0, dtype), *(ids.astype(dtype) for ids in self._encode(text))])

    def decode(self, ids: Iterable[int]) -> str:
        """The text that these ids stand for."""
        ids = [int(number) for number in ids]
        for number in ids:
            if not 0 <= number < self.vocab_size:
                raise IndexError(
                    f"token id {number} is outside this tokenizer's range [0, {self.vocab_size})"
                )
        return self._decode(ids)

    def decode_stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text that `ids` add to the ids `after`, piece by piece, in whole characters."""
        shown, waiting = list(after[-4:]), []  # a character is at most 4 bytes, so at most 4 tokens
        for number in ids:
            waiting.append(number)
            text = self.decode(shown + waiting)
            if not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text[len(self.decode(shown)) :]
                shown, waiting = (shown + waiting)[-4:], []
        if waiting:
            yield self.decode(shown + waiting)[len(self.decode(shown)) :]

    def config(self) -> dict[str, Any]:
        """The tokenizer as plain data, as a checkpoint stores it."""
        raise NotImplementedError

    def _encode(self, text: str) -> Iterator[Array]:
        """The ids of the text, a block at a time."""
        raise NotImplementedError

    def _decode(self, ids: list[int]) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"Tokenizer(kind={self.kind!r}, vocab_size={self.vocab_size})"


class VocabularyTokenizer(Tokenizer):
    """A token's id is its index in `tokens`, where the special ones come first.

    Among words, a single space between two is left out when encoding and put back when decoding.
    """

    def __init__(self, kind: str, tokens: Sequence[str], lines: bool = False, unknown: bool = False) -> None:
        _require_kind(kind)
        fits = all(
            isinstance(token, str) and token and (kind != "char" or len(token) == 1) for token in tokens
        )
        if not fits or len(set(tokens)) != len(tokens) or (kind == "word" and " " not in tokens):
            raise ValueError(f"these are not the distinct tokens of a {kind} vocabulary: use Tokenizer.fit")
        special = ["<PAD>", "<END>"] * bool(lines) + ["<UNK>"] * bool(unknown)
        self.kind, self.tokens = kind, [*special, *tokens]
        self.vocab_size, self._first = len(self.tokens), len(special)
        self._ids = {token: number for number, token in enumerate(tokens, self._first)}
        self._texts = self.tokens.copy()
        if lines:
            self.pad_id, self.end_id = 0, 1
            self._ids["\n"], self._texts[:2] = 1, ["", "\n"]
        if unknown:
            self.unk_id = self._first - 1
        self._is_word = np.zeros(self.vocab_size, bool)
        if kind == "word":
            self._is_word[self._first :] = [segmenting.is_word(token) for token in tokens]
            if unknown:
                self._is_word[self.unk_id] = True

    def config(self) -> dict[str, Any]:
        flags = {"lines": self.end_id is not None, "unknown": self.unk_id is not None}
        return {"kind": self.kind, "tokens": self.tokens[self._first :], **flags}

    def _id(self, token: str) -> int:
        number = self._ids.get(token, self.unk_id)
        if number is None:
            points = " ".join(f"U+{ord(character):04X}" for character in token)
            raise ValueError(
                f"{token!r} ({points}) is not in the vocabulary: leave it out, or train on a text that has it"
            )
        return number

    def _encode(self, text: str) -> Iterator[Array]:
        numbering = segmenting.Numbering(self.kind)
        numbered = list(map(numbering, _blocks(text, lines=self.end_id is not None)))
        return self._translate(numbered, self._table(numbering))

    def _table(self, numbering: segmenting.Numbering) -> Array:
        """The id of each number."""
        return np.fromiter(map(self._id, numbering.tokens), np.min_scalar_type(self.vocab_size - 1))

    def _translate(self, numbered: list[Array], table: Array) -> Iterator[Array]:
        encoded = (table[numbers] for numbers in numbered)
        return self._without_implied_spaces(encoded) if self.kind == "word" else encoded

    def _without_implied_spaces(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """No block ends between a space and a word, so only the word before a space can be in another."""
        last_was_word = False
        for ids in blocks:
            word = np.concatenate([[last_was_word], self._is_word[ids], [False]])
            yield ids[~((ids == self._ids[" "]) & word[:-2] & word[2:])]
            last_was_word = word[-2]

    def _decode(self, ids: list[int]) -> str:
        word = [False, *self._is_word[ids].tolist()]
        return "".join(
            " " * (word[at] and word[at + 1]) + self._texts[number] for at, number in enumerate(ids)
        )


def fit_and_encode(
    texts: Iterable[str], kind: str, max_size: int | None, lines: bool
) -> tuple[Tokenizer, Array]:
    """`Tokenizer.fit`, and then the ids of one text after the other, from a single reading."""
    _require_settings(kind, max_size, lines)
    numbering = segmenting.Numbering(kind)
    numbered = [list(map(numbering, _blocks(text, lines))) for text in texts]
    tokenizer = _of_commonest(numbering.counts(chain(*numbered)), kind, max_size, lines)
    table = tokenizer._table(numbering)
    return tokenizer, np.concatenate([ids for text in numbered for ids in tokenizer._translate(text, table)])


def _of_commonest(
    counts: dict[str, int], kind: str, max_size: int | None, lines: bool
) -> VocabularyTokenizer:
    if lines:
        counts.pop("\n", None)
    if not counts:
        raise ValueError("there are no tokens to learn: give a text that is not empty")
    if kind == "word":
        counts[" "] = sum(counts.values()) + 1  # no cap may drop the space, which stands between words
    room = len(counts) if max_size is None else max_size - _reserved(lines)
    kept = heapq.nsmallest(room, counts, key=lambda token: (-counts[token], token))
    return VocabularyTokenizer(kind, sorted(kept), lines, unknown=kind == "word" or max_size is not None)


def _reserved(lines: bool) -> int:
    """How many special tokens a capped vocabulary has: `<UNK>`, and with lines `<PAD>` and `<END>`."""
    return 3 if lines else 1


def _require_settings(kind: str, max_size: int | None, lines: bool) -> None:
    _require_kind(kind)
    if max_size is not None and max_size <= (reserved := _reserved(lines)):
        raise ValueError(f"max_size={max_size} leaves no room beside {reserved} special tokens: raise it")


def _require_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"a tokenizer's kind is one of {', '.join(KINDS)}, not {kind!r}")


def _blocks(text: str, lines: bool) -> Iterator[str]:
    return (block.replace("\r\n", "\n") if lines else block for block in segmenting.blocks(text))
