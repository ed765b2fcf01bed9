"""Convolutions that never store their columns give what eager ones give."""

import math

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.c.test_system import sanitized
from tests.compiler.graphs import assert_agrees, with_gradients
from tests.compiler.windows import window_graph
from tests.ir.test_passes import traced
from tinygrad_nu.compiler.c import toolchain
from tinygrad_nu.compiler.c.runner import plan
from tinygrad_nu.compiler.loops import convolution, memory_plan, parallel
from tinygrad_nu.nn import functional as F

slow = pytest.mark.slow
DTYPES = np.float32, np.float64


@pytest.fixture
def however_small(monkeypatch):
    monkeypatch.setattr(convolution, "FEW_COLUMNS", 0)
    monkeypatch.setattr(convolution, "LARGE_IMAGE", 2000)
    monkeypatch.setattr(memory_plan, "LARGE", 2000)
    monkeypatch.setattr(parallel, "WORTH_PARALLELIZING", 0)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("n", [0, *(pytest.param(n, marks=slow) for n in range(1, 8))])
def test_random_graphs_with_windows(c, however_small, monkeypatch, n, threads):
    monkeypatch.setenv("TINYGRAD_NU_THREADS", str(threads))
    assert_agrees(*window_graph(8 * threads + n, DTYPES[(n + threads) % 2]), c)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", [40, *(pytest.param(seed, marks=slow) for seed in range(41, 49))])
def test_nan_and_infinity_reach_the_same_entries(c, however_small, three_threads, seed):
    assert_agrees(*window_graph(seed, DTYPES[seed % 2], special=True), c)


@slow
@pytest.mark.parametrize("compiler, vector_bytes", [("gcc", 16), ("gcc", 32), ("clang", 32), ("clang", 64)])
def test_other_compilers_and_narrower_vectors(however_small, monkeypatch, compiler, vector_bytes):
    monkeypatch.setenv("CC", compiler)
    if toolchain.find_compiler() is None or vector_bytes > toolchain.vector_bytes():
        pytest.skip(f"there is no {compiler}, or this processor's vectors are narrower")
    monkeypatch.setattr(toolchain, "vector_bytes", lambda: vector_bytes)
    for seed, dtype in enumerate(DTYPES, start=vector_bytes + 50):
        assert_agrees(*window_graph(seed, dtype), "c")


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_clang_adds_up_short_overlapping_windows(monkeypatch, rng, dtype):
    monkeypatch.setenv("CC", "clang")
    if toolchain.find_compiler() is None:
        pytest.skip("there is no clang")

    def function(*columns):
        shapes = [(4, 32, 3, x.shape[-1]) for x in columns]
        return {str(s): tn.col2im(x, shape=s, kernel=3, padding=(0, 1)) for x, s in zip(columns, shapes)}

    assert_agrees(function, [rng.normal(size=(4, 288, width)).astype(dtype) for width in range(1, 6)], "c")


@slow
@pytest.mark.parametrize(
    ("image", "weight"),
    [((1, 67, 9, 9), (70, 67, 3, 3)), ((2, 5, 10_007), (9, 5, 4)), ((3, 4, 61, 53), (16, 4, 3, 3))],
)
def test_more_than_one_slab_and_one_band(c, three_threads, rng, image, weight):
    convolve = F.conv1d if len(image) == 3 else F.conv2d
    function = with_gradients(lambda x, w: {"y": convolve(x, w, padding=1)})
    assert_agrees(function, [rng.normal(size=shape) for shape in (image, weight)], c)


def test_a_reshape_that_cuts_across_windows_stores_the_columns(c, however_small, rng):
    function = with_gradients(lambda x, w: {"y": w @ tn.im2col(x, kernel=3).reshape(2, 4, -1)})
    assert_agrees(function, [rng.normal(size=shape) for shape in ((2, 2, 8), (5, 4))], c)


def small_around_large(x, before, large, after):
    return F.conv2d(F.conv2d(F.conv2d(x, before), large, padding=1), after, stride=2)


SMALL_AROUND_LARGE = (2, 3, 24, 24), (8, 3, 1, 1), (8, 8, 3, 3), (9, 8, 1, 1)


def test_small_convolutions_around_a_large_one(c, rng):
    function = with_gradients(lambda *operands: {"y": small_around_large(*operands)})
    assert_agrees(function, [rng.normal(size=shape) for shape in SMALL_AROUND_LARGE], c)


def test_a_small_convolution_after_a_large_one_keeps_the_channels_last():
    lowered, _ = plan(traced(small_around_large, *SMALL_AROUND_LARGE), 1)
    products = [isinstance(loop, convolution.Convolution) for loop in lowered.work if loop.is_product]
    assert products == [False, True, True]


def workspace(function, shapes, threads):
    return sum(memory_plan.plan_memory(plan(traced(function, *shapes), threads)[1]).sizes)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("convolve", "weight"),
    [
        (lambda x, w: F.conv2d(x, w, padding=3), (8, 8, 7, 7)),
        (lambda x, w: F.conv2d(x, w, padding=6, dilation=2, groups=2), (8, 4, 7, 7)),
        (lambda x, w: F.conv2d(x, w, padding="same", groups=8), (8, 1, 7, 7)),
        (lambda x, w: F.conv_transpose2d(x, w, padding=3), (8, 8, 7, 7)),
        (lambda x, w: tn.im2col(x, kernel=7, padding=3).mT.reshape(-1, 392) @ w, (392, 8)),
    ],
)
def test_the_memory_plan_has_no_room_for_columns(monkeypatch, convolve, weight, threads):
    def function(x, w):
        x, w = x.requires_grad_(), w.requires_grad_()
        return tn.gradients(tn.tanh(convolve(x, w)).sum(), [x, w])

    image = 4, 8, 32, 32
    columns = 49 * math.prod(image) * 4  # bytes
    assert workspace(function, (image, weight), threads) < columns / 5
    monkeypatch.setattr(convolution, "FEW_COLUMNS", math.inf)
    assert workspace(function, (image, weight), threads) > columns


@pytest.mark.parametrize("threads", [1, 2])
def test_a_deep_network_keeps_one_tensor_for_each_layer(however_small, threads):
    def function(x, *weights):
        for w in weights:
            x = tn.relu(F.conv2d(x, w.requires_grad_(), padding=1))
        return tn.gradients(x.sum(), weights)

    image, layers = (4, 8, 48, 48), 8
    tensor = math.prod(image) * 4  # bytes. About three more are in use: two gradients, and one padded image
    assert workspace(function, [image, *[(8, 8, 3, 3)] * layers], threads) < (layers + 4) * tensor


def test_large_temporaries_fit_in_the_room_of_their_peak(however_small):
    def function(x, w):
        for _ in range(4):
            x = tn.concatenate([x, x]) @ w
        return x.sum()

    last = 16 * 64 * 64 * 4  # bytes of the last product, and of its operand
    assert workspace(function, [(64, 64), (64, 64)], 1) < 2.1 * last


WINDOW_GRAPHS = """
from tests.compiler.windows import window_graph
from tinygrad_nu.compiler.loops import convolution
convolution.FEW_COLUMNS = 0
for seed in range(12):
    assert_agrees(*window_graph(seed, [np.float32, np.float64][seed % 2]), "c")
print("clean")
"""


@pytest.mark.sanitizer
def test_graphs_with_windows_are_clean_under_address_sanitizer(tmp_path):
    assert sanitized(tmp_path, 0, WINDOW_GRAPHS).stdout == "clean\n"
