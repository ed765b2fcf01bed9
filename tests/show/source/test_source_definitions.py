"""What a printed module holds besides its main function: copies of forwards, and constants."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show.source.test_source import printed
from tinygrad_nu import Value

_scale = 3.0


def _square(x):
    return x * x


@tn.op
def scaled(x, *, scale=2.0):
    return x * scale * _scale


@tn.op
def cube(x):
    square = _square(x)
    return x * square


scaled.rule("x")(lambda g, out, x, scale: g * scale * _scale)
cube.rule("x")(lambda g, out, x: g * 3 * x**2)


@pytest.mark.parametrize(("f", "value", "slope"), [(scaled, 12, 6), (cube, 8, 12)], ids=["option", "local"])
def test_a_forwards_own_names_do_not_hide_its_globals(f, value, slope):
    assert printed(f, 1.0)(2.0) == (value, (slope,))


def test_a_closure_over_a_variable_that_was_never_assigned():
    if has_bias := False:
        bias = 1.0

    @tn.op
    def double(x):
        return 2 * x + bias if has_bias else 2 * x

    double.rule("x")(lambda g, out, x: 2 * g)
    assert printed(lambda x: double(x + bias if has_bias else x), 1.0)(2.0) == (4, (2,))


def test_a_constant_that_both_passes_read_counts_once_towards_the_limit():
    matrix = Value(np.ones((2048, 1280)))  # 20 MiB
    value, (gradient,) = printed(lambda x: (x @ matrix).sum(), np.zeros(2048))(np.ones(2048))
    assert value == matrix.size and (gradient == 1280).all()
