import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from tinygrad_nu.models import Tokenizer, segmenting
from tinygrad_nu.models.tokenizer import fit_and_encode

KINDS = ["char", "grapheme", "word"]
PARTS = [
    "\0",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "a",
    "bc",
    "'",
    ",",
    "_",
    "e\u0301",
    "\u0301",
    "কি",
    "্",
    "漢",
    "👍🏽",
]
texts = st.lists(st.sampled_from(PARTS) | st.text(max_size=2), min_size=1).map("".join).filter(bool)
quickly = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def pieces(text, kind):
    tokenizer = Tokenizer.fit(text, kind)
    return [tokenizer.tokens[number] for number in tokenizer.encode(text)]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("e\u0301!", "char", ["e", "\u0301", "!"]),
        ("e\u0301!", "grapheme", ["e\u0301", "!"]),
        ("👩‍🔬🇧🇩🇮🇹👍🏽", "grapheme", ["👩‍🔬", "🇧🇩", "🇮🇹", "👍🏽"]),
        ("বাংলা", "grapheme", ["বাং", "লা"]),
        ("আমি বাংলায় গান গাই।", "word", ["আমি", "বাংলায়", "গান", "গাই", "।"]),
        ("cafe\u0301 isn't open, 👩‍🔬", "word", ["cafe\u0301", "isn't", "open", ",", " ", "👩‍🔬"]),
        ("a  b", "word", ["a", " ", " ", "b"]),
        ("漢字", "word", ["漢", "字"]),
    ],
)
def test_where_tokens_end(text, kind, expected):
    assert pieces(text, kind) == expected


@pytest.mark.parametrize("kind", KINDS)
@quickly
@given(texts)
def test_decoding_gives_the_text_back(kind, text):
    tokenizer = Tokenizer.fit(text, kind)
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert "".join(tokenizer.decode_stream(ids)) == text
    assert tokenizer.decode(ids[:2]) + "".join(tokenizer.decode_stream(ids[2:], after=ids[:2])) == text


@quickly
@given(st.lists(st.sampled_from(PARTS), min_size=1).map("".join))
def test_graphemes_are_unicode_s(text):
    assert pieces(text, "grapheme") == regex.findall(r"\X", text)


@pytest.mark.parametrize("kind", KINDS)
@quickly
@given(
    st.lists(st.sampled_from([" ab", " কি", " ", "\r\n", "\nb", " 漢", " \u0301"]), min_size=1).map("".join)
)
def test_reading_in_blocks_changes_nothing(kind, text):
    whole = pieces(text, kind)
    with mock.patch.multiple(segmenting, BLOCK=4, REMEMBERED=2):
        assert pieces(text, kind) == whole


def assert_cut_as_by_the_pattern(block, kind):
    numbering = segmenting.Numbering(kind)
    numbers, known = numbering(block).tolist(), list(numbering.tokens)
    parts = regex.split(r"(?V1)(?= )|(?<=\n)", block)
    expected = [token for part in parts for token in regex.findall(segmenting._TOKEN[kind], part)]
    assert [known[number] for number in numbers] == expected


@pytest.mark.parametrize("kind", ["grapheme", "word"])
def test_numpy_cuts_where_unicode_s_rules_do(kind, rng):
    joiners = "\r\u0301\u200d\u09bf\u09cd\u0600\u1100\u1161\u11a8🇧🏽"
    letters = [*map(chr, range(128)), *joiners, *"aB3_éж漢のカ한하ক👩\ud800''’   \n\n" * 5]
    text = "".join(letters[at] for at in rng.integers(len(letters), size=20_000))
    for block in [text, *(text[at : at + 1 + at % 5] for at in range(300))]:
        assert_cut_as_by_the_pattern(block, kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["grapheme", "word"])
def test_every_character_is_cut_as_unicode_s_rules_say(kind):
    assigned = regex.findall(r"[^\p{Cn}\p{Co}]", "".join(map(chr, range(0x110000))))
    assert_cut_as_by_the_pattern("".join(f" a{c}{c}'{c}ক{c}ক👩{c}👩" for c in assigned), kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("max_size", "lines"), [(None, False), (6, False), (6, True)])
def test_one_reading_gives_what_two_do(kind, max_size, lines, rng):
    parts = ["".join(PARTS[at] for at in rng.integers(len(PARTS), size=size)) for size in (300, 0, 50)]
    parts.append(" ".join(f"{number}{chr(0x4E00 + number)}" for number in range(300)))  # past one byte
    tokenizer, ids = fit_and_encode(parts, kind, max_size, lines)
    apart = Tokenizer.fit(parts, kind, max_size=max_size, lines=lines)
    expected = np.concatenate([apart.encode_array(part) for part in parts])
    assert tokenizer.config() == apart.config()
    assert ids.dtype == expected.dtype and np.array_equal(ids, expected)


def test_an_unknown_character_is_named():
    with pytest.raises(ValueError, match=r"'\?' \(U\+003F\) is not in the vocabulary"):
        Tokenizer.fit("ab").encode("a?")


def test_a_cap_keeps_the_commonest_words():
    tokenizer = Tokenizer.fit("b a c a b d a", "word", max_size=4)
    assert tokenizer.tokens == ["<UNK>", " ", "a", "b"]
    assert tokenizer.decode(tokenizer.encode("a c b z")) == "a <UNK> b <UNK>"


def test_a_text_that_spells_a_special_token_stays_text():
    text = "<PAD> <END>\n<UNK>"
    tokenizer = Tokenizer.fit(text, "word", lines=True)
    ids = tokenizer.encode(text)
    assert [ids.count(number) for number in (tokenizer.pad_id, tokenizer.end_id, tokenizer.unk_id)] == [
        0,
        1,
        0,
    ]
    assert tokenizer.decode([tokenizer.pad_id, *ids]) == text


@pytest.mark.parametrize(("size", "dtype"), [(256, np.uint8), (257, np.uint16)])
def test_arrays_of_ids_are_small(size, dtype):
    text = "".join(map(chr, range(size)))
    ids = Tokenizer.fit(text).encode_array(text)
    assert (ids.dtype, ids.tolist()) == (dtype, list(range(size)))


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: Tokenizer.fit(""), ValueError, "not empty"),
        (lambda: Tokenizer.fit("\n", lines=True), ValueError, "not empty"),
        (lambda: Tokenizer.fit("a", "byte"), ValueError, "not 'byte'"),
        (lambda: Tokenizer.fit("a", max_size=1), ValueError, "no room"),
        (lambda: Tokenizer.fit("a").encode(b"a"), TypeError, "not bytes"),
        (lambda: Tokenizer.fit("a").decode([-1]), IndexError, r"-1 is outside.*\[0, 1\)"),
    ],
)
def test_mistakes_are_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


@pytest.mark.slow
@pytest.mark.skipif("TINYGRAD_NU_DATA" not in os.environ, reason="TINYGRAD_NU_DATA is not set")
def test_a_bengali_corpus():
    text = Path(os.environ["TINYGRAD_NU_DATA"], "bengali.txt").read_text("utf-8")
    assert pieces(text, "grapheme") == regex.findall(r"\X", text)
    words = Tokenizer.fit(text, "word")
    assert words.vocab_size > 10_000
    assert words.decode(words.encode(text)) == text
