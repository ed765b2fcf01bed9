"""Engine, stage 5: the ops of a convolutional network.

Add two primitives with their rules, and two functions that you can compose from ops that you have:

    def gather(x, index):
        raise NotImplementedError


    def reduce_max(x):
        raise NotImplementedError


    def conv1d(x, w):
        raise NotImplementedError


    def max_pool1d(x, size):
        raise NotImplementedError

- `gather(x, index)` is `x[index]`: it picks along the first axis. `index` is a NumPy array of integers, of
  any shape, and may name a row several times.
- `reduce_max(x)` is the maximum along the last axis, which it removes. In a tie, the winners together get g:
  give it to one of them, or split it.
- `conv1d(x, w)` takes x of shape (N, C, L) and w of shape (F, C, K), and gives (N, F, L - K + 1).
  `y[n, f, t]` is the sum over c and k of `w[f, c, k] * x[n, c, t + k]`.
- `max_pool1d(x, size)` takes (N, C, L) and gives (N, C, L // size): the maximum of each `size` neighbours
  along the last axis, with no overlap. `size` divides L.
"""

# --- grading ---
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("cnn")


def convolved(x, w):
    return np.einsum("nctk,fck->nft", np.lib.stride_tricks.sliding_window_view(x, w.shape[-1], -1), w)


def verify_gather(work, index, suspects):
    text, [x] = f"gather(x, {index.tolist()})", probes.random((4, 2))
    probes.verify(
        work, text, lambda x: work.gather(x, index), lambda x: x[index], {"x": x}, backwards=suspects
    )


@check()
def check_gather(work):
    """gather"""
    verify_gather(work, np.array([2, 0, 3]), {})


@check(check_gather)
def check_repeats(work):
    """gather, with a row that is read several times"""
    index = np.array([[2, 0, 2], [3, 2, 0]])

    def last_only(g, x):
        dx = np.zeros_like(x)
        dx[index] = g
        return [dx]

    message = (
        "Repeated indices overwrite: `dx[index] += g` keeps only the last contribution to a row. Add them "
        "one by one, or see `np.add.at`."
    )
    verify_gather(work, index, {message: last_only})


@check()
def check_max(work):
    """reduce_max"""
    message = "The losers get a gradient: a small change in an entry that is not the maximum does nothing."
    suspects = {message: lambda g, x: [g[..., None] * np.ones_like(x)]}
    for x in probes.random((3, 3), (2, 3, 4)):
        probes.verify(
            work, "reduce_max(x)", work.reduce_max, lambda x: x.max(-1), {"x": x}, backwards=suspects
        )


@check(check_max)
def check_ties(work):
    """reduce_max, with a tie"""
    [dx] = probes.gradients(work, lambda x: work.reduce_sum(work.reduce_max(x)), [[4.0, 1.0, 4.0]])
    seen = f"For the maximum of [4, 1, 4], the gradient is {dx}."
    assert not probes.close(dx, [[1, 0, 1]]), (
        f"A tie counts twice: raise both winners by h, and the maximum grows by h, not 2h. {seen}"
    )
    assert probes.close([np.sum(dx), np.abs(dx).sum(), dx[0, 1]], [1, 1, 0]), (
        f"Wrong gradient: in a tie. {seen}"
    )


@check(check_repeats)
def check_conv1d(work):
    """conv1d"""

    def scrambled(x, w):
        return convolved(x, w.reshape(len(w), w.shape[2], w.shape[1]).mT)

    suspects = {
        "A flipped kernel: here, as in every deep learning library, w[f, c, k] meets x[n, c, t + k].": (
            lambda x, w: convolved(x, w[..., ::-1])
        ),
        "Channels and taps are mixed up: flatten (C, K) in one order in both the windows and w.": scrambled,
    }
    inputs = dict(zip("xw", probes.random((2, 2, 7), (4, 2, 3))))
    probes.verify(work, "conv1d(x, w)", work.conv1d, convolved, inputs, forwards=suspects)


@check(check_max)
def check_max_pool1d(work):
    """max_pool1d"""
    message = "The windows are not neighbours: after a reshape, neighbours lie along the last axis."
    probes.verify(
        work,
        "max_pool1d(x, 3)",
        lambda x: work.max_pool1d(x, 3),
        lambda x: np.maximum.reduceat(x, [0, 3], axis=-1),
        {"x": probes.random((2, 2, 6))[0]},
        forwards={message: lambda x: x.reshape(2, 2, 3, 2).max(2)},
    )
