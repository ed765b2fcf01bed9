"""Give a new op its derivative rules, so that it can be differentiated twice.

Declare one rule for x and one for beta, each in this form:

    @swish.rule("x")
    def _(g, out, x, beta):
        return ...

A rule gets Values, where g is the upstream gradient. Write it in Value ops, such as `tn.sigmoid`. The op
broadcasts, so a rule may return the shape of `out`, and the backward pass does the sum.
"""

import numpy as np

import tinygrad_nu as tn


@tn.op(broadcasts=True)
def swish(x, beta):
    """x * sigmoid(beta * x)"""
    return x / (1 + np.exp(-beta * x))


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a, b), "beta": (b,)}
