"""Convolutions by Winograd's algorithm give what eager ones give."""

import re
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.c.test_system import sanitized
from tests.compiler.graphs import assert_agrees, with_gradients
from tinygrad_nu.compiler.c import convolution, toolchain, winograd
from tinygrad_nu.nn import functional as F

slow = pytest.mark.slow
DTYPES = np.float32, np.float64


def conv3d(x, w):
    return (w.reshape(len(w), -1) @ tn.im2col(x, kernel=3, padding=1)).reshape(len(x), len(w), *x.shape[2:])


def same(x, w, **options):
    return F.conv2d(x, w, padding=1, **options)


# The convolution, and the shapes of its image and its weight.
CASES = {
    "even": (same, (3, 16, 12, 14), (32, 16, 3, 3)),
    "odd": (same, (3, 32, 11, 9), (16, 32, 3, 3)),
    "unpadded": (F.conv2d, (3, 16, 15, 16), (16, 16, 3, 3)),
    "one image": (same, (1, 16, 38, 21), (48, 16, 3, 3)),
    "blocks of channels": (same, (6, 128, 8, 7), (96, 128, 3, 3)),
    "groups": (lambda x, w: same(x, w, groups=2), (3, 32, 10, 10), (64, 16, 3, 3)),
    "stride and dilation": (lambda x, w: same(x, w, stride=2, dilation=2), (3, 16, 26, 29), (16, 16, 3, 3)),
    "transposed": (F.conv_transpose2d, (3, 32, 13, 12), (32, 16, 3, 3)),
    "volume": (conv3d, (3, 16, 4, 6, 8), (16, 16, 3, 3, 3)),
}


def graph(name, dtype):
    convolve, *shapes = CASES[name]
    rng = np.random.default_rng(len(name))
    x, w = (rng.normal(size=shape) for shape in shapes)
    function = with_gradients(lambda x, w: {"y": tn.tanh(convolve(x, w))})
    return function, [x.astype(dtype), (w / w[0].size ** 0.5).astype(dtype)]


def uses(function, *arrays):
    compiled = tn.jit(function, backend="c")
    compiled(*arrays)
    return len(set(re.findall(r"winograd\d+", compiled.source())))


@pytest.fixture
def no_fallback(monkeypatch):
    """The direct convolution computes nothing, so a right result can only be Winograd's."""
    monkeypatch.setattr(convolution, "lines", lambda *_: ())


def test_the_matrices_make_a_convolution():
    x, w, y = (np.array(winograd.MATRICES[name]) for name in "xwy")
    expected = [[[i == p + k for i in range(4)] for k in range(3)] for p in range(2)]
    assert np.array_equal(np.einsum("np,nk,ni->pki", y, w, x), expected)


@pytest.mark.parametrize(
    "name", [name if name == "odd" else pytest.param(name, marks=slow) for name in CASES]
)
@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=slow)])
def test_the_convolution_and_both_gradients(c, monkeypatch, name, threads):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(threads))
    function, arrays = graph(name, DTYPES[threads > 1])
    if threads == 1 and name != "transposed":  # whose own operand has its channels first
        monkeypatch.setattr(convolution, "lines", lambda *_: ())
    assert_agrees(function, arrays, c)
    assert uses(function, *arrays)


@slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_other_compilers_and_vectors(no_fallback, monkeypatch, compiler, vector_bytes):
    monkeypatch.setenv("CC", compiler)
    if toolchain.find_compiler() is None:
        pytest.skip(f"there is no {compiler}")
    flags = toolchain.target_flags(min(vector_bytes, toolchain.vector_bytes()))  # wider ones are cut in two
    monkeypatch.setattr(toolchain, "target_flags", lambda _: flags)
    monkeypatch.setattr(toolchain, "vector_bytes", lambda: vector_bytes)
    for name, dtype in zip(["blocks of channels", "odd"], DTYPES):
        assert_agrees(*graph(name, dtype), "c")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("operand", range(3))
def test_nan_and_infinity_reach_the_same_entries(c, rng, operand, special):
    def function(x, w, g):
        x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
        y = F.conv2d(x, w)
        return dict(zip("yxw", [y, *tn.gradients((y * F.conv2d(g, np.ones((16, 16, 1, 1)))).sum(), [x, w])]))

    arrays = [rng.normal(size=shape) for shape in ((4, 16, 14, 14), (16, 16, 3, 3), (4, 16, 12, 12))]
    arrays[operand][1, 2, 1, 2] = special
    assert_agrees(function, arrays, c)
    assert uses(function, *arrays) == 3


def test_an_output_depends_only_on_its_window(c, no_fallback, rng):
    x, w = np.zeros((4, 16, 16, 16), np.float32), rng.normal(size=(16, 16, 3, 3)).astype(np.float32)
    x[1] = rng.normal(size=(16, 1, 1))
    x[:2, :, 7, 6] = 1e20
    y = tn.jit(F.conv2d, backend=c)(x, w).data
    far = np.ones((14, 14), bool)
    far[5:8, 4:7] = False
    assert np.all(y[0][:, far] == 0) and np.all(y[0][:, ~far] != 0)
    assert np.all(y[1][:, far] == y[1, :, :1, 0])
    np.testing.assert_allclose(y[1, :, 0, 0], w.sum((2, 3)) @ x[1, :, 0, 0], atol=1e-4)


def test_a_weight_of_zero_hides_its_input_exactly(c, rng):
    causal = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], np.float32)
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in ((4, 16, 16, 16), (16, 16, 3, 3)))

    @tn.jit(backend=c)
    def pixel_and_gradient(x, w):
        x = x.detach().requires_grad_()
        y = tn.tanh(same(x, 0.1 * w * causal))
        return y, *tn.gradients((y * np.pad([[1.0]], [(8, 7), (8, 7)]).astype(np.float32)).sum(), [x])

    y, gradient = (value.numpy() for value in pixel_and_gradient(x, w))
    assert len(set(re.findall(r"winograd\d+", pixel_and_gradient.source()))) >= 2
    assert np.array_equal((gradient != 0).any((0, 1)), np.pad(causal, [(7, 6), (7, 6)]))
    x[:, :, 9:] = 1e20
    assert np.array_equal(pixel_and_gradient(x, w)[0].numpy()[:, :, :9], y[:, :, :9])


@slow
def test_a_weight_of_zero_in_a_later_block_of_channels(c):
    function, (x, w) = graph("blocks of channels", np.float32)
    w[-1, -1, 1, 1] = 0
    assert_agrees(function, [x, w], c)


SMALL_STACK = """
import threading
import numpy as np
import tinygrad_nu as tn
convolve = tn.jit(tn.nn.functional.conv2d, backend="c")
arrays = np.ones((4, 64, 16, 16), np.float32), np.ones((64, 64, 3, 3), np.float32)
convolve(*arrays)
threading.stack_size(256 << 10)
threading.Thread(target=lambda: print(convolve(*arrays).min().item())).start()
"""


@slow
def test_a_thread_with_a_small_stack(c):
    assert subprocess.check_output([sys.executable, "-c", SMALL_STACK], text=True) == "576.0\n"


WINOGRAD_GRAPHS = """
from tests.compiler.c.test_winograd import CASES, DTYPES, graph
for n, name in enumerate(CASES):
    assert_agrees(*graph(name, DTYPES[n % 2]), "c")
print("clean")
"""


@pytest.mark.sanitizer
def test_winograd_is_clean_under_address_sanitizer(tmp_path):
    assert sanitized(tmp_path, 0, WINOGRAD_GRAPHS).stdout == "clean\n"
