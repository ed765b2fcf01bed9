"""Whatever users type comes out as an identifier, a comment or a literal, and as nothing more."""

import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinygrad_nu.ir.python_text import Names, comment, literal


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text() | st.sampled_from(["x", "x_2", "\uff58", "if", "np", "None"])))
def test_any_text_gives_distinct_names_and_one_line_comments(texts):
    names = Names()
    source = "".join(f"{names.fresh(text)} = 0  # {comment(text)}\n" for text in texts)
    assigned = [statement.targets[0].id for statement in ast.parse(source).body]
    assert len({*assigned, "np"}) == len(texts) + 1


@pytest.mark.parametrize(
    "thing",
    [
        *[None, ..., "a'\n", -0.0, -np.inf, np.nan, (1,), [(), {"k": slice(1, None, -1)}]],
        *[np.float32(0.1), np.uint8(3), np.True_, np.float32, np.zeros((0, 2)), np.float16([[0.1, np.inf]])],
    ],
    ids=repr,
)
def test_literals_read_back(thing):
    assert repr(eval(literal(thing), {"np": np})) == repr(thing)


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="cannot be written as source"):
        literal(object())
