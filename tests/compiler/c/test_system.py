"""Compiled code among threads, processes, signals, caches and compilers."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu.tools.bench.ours import training_step
from tinygrad_nu.tools.bench.workloads import WORKLOADS

ROOT = Path(__file__).parents[3]
DOUBLE = "import tinygrad_nu as tn; f = tn.jit(lambda x: x * 2); print(f([21.0]).item(), f.backend)"
posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no fork and no alarm signal")


def python(code, **environment):
    settings = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=settings, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def losses(workload, backend, steps):
    step, batch = training_step(workload, backend)
    return [step(*batch).item() for _ in range(steps)]


@pytest.mark.parametrize(
    "name", [n if n == "cnn64" else pytest.param(n, marks=pytest.mark.slow) for n in WORKLOADS]
)
def test_a_hundred_steps_track_eager(backend, name):
    np.testing.assert_allclose(losses(name, backend, 100), losses(name, "eager", 100), rtol=0.01, atol=0.002)


@pytest.mark.slow
def test_a_transformer_trains_in_three_threads_as_it_does_eagerly(c, three_threads):
    """Small enough to run under emulation."""

    def train(compile):
        tn.seed(0)
        model = tn.models.MiniTransformer(7, 5, 8, 2, 16, 1)
        optimizer = tn.nn.optim.SGD(model.parameters(), 0.1, momentum=0.9)

        @compile
        def step(ids):
            optimizer.zero_grad()
            loss = model.loss(ids[:, :-1], ids[:, 1:])
            loss.backward()
            optimizer.step()
            return loss

        ids = np.random.default_rng(0).integers(0, 7, (6, 6))
        return [step(ids).item() for _ in range(20)], model.state_dict()

    (found, weights), (wanted, eager_weights) = train(lambda f: tn.jit(f, c)), train(lambda f: f)
    assert wanted[-1] < 0.7 * wanted[0]
    np.testing.assert_allclose(found, wanted, rtol=1e-3)
    for name in weights:
        np.testing.assert_allclose(weights[name], eager_weights[name], atol=1e-4, err_msg=name)


def test_the_same_bits_on_every_run_and_from_several_threads_at_once(c, three_threads):
    alone = losses("cnn64", c, 200)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(losses, ["cnn64"] * 3, [c] * 3, [200] * 3)) == [alone] * 3


def test_one_function_called_from_several_threads(backend):
    f = tn.jit(lambda x: (x * x).sum(), backend=backend)
    with ThreadPoolExecutor(3) as pool:
        totals = pool.map(lambda n: f(np.full(50_000, float(n))).item(), range(200))
    assert list(totals) == [50_000 * n * n for n in range(200)]


@posix
def test_threads_survive_a_fork(c):
    code = """
        import os, numpy as np, tinygrad_nu as tn
        f, x = tn.jit(lambda x: tn.exp(x).sum()), np.zeros(1 << 16)
        f(x)
        child = os.fork()
        right = all(f(x).item() == x.size for _ in range(50))
        if not child:
            os._exit(0 if right else 1)
        print(right, os.waitpid(child, 0)[1], "chunk 1" in f.source())
    """
    assert python(code, TINYGRAD_NU_THREADS=2).stdout == "True 0 True\n"


@posix
def test_ctrl_c_leaves_whole_steps(backend):
    code = f"""
        import signal, sys, numpy as np, tinygrad_nu as tn
        a, b = tn.Value(np.zeros(200_000)), tn.Value(np.zeros(3))
        @tn.jit(backend="{backend}")
        def step():
            a.data, b.data = a + 1, b + 1
        step()
        class Interrupt(KeyboardInterrupt):  # Python's exit status remembers a plain one that left an `exec`
            pass
        def interrupt(*_):
            raise Interrupt
        signal.signal(signal.SIGALRM, interrupt)
        # Python drops an exception that is raised in a finalizer, and the user then presses Ctrl-C again.
        sys.unraisablehook = lambda _: signal.setitimer(signal.ITIMER_REAL, 0.1)
        for n in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (n + 1))
                for _ in range(100_000):
                    held = b.numpy() if n % 2 else None
                    step()
                raise AssertionError("the interrupt was lost")
            except KeyboardInterrupt:
                assert a.numpy().min() == a.numpy().max() == b.numpy()[0], n
            if n % 50 == 49:
                step()
        print(b.numpy()[0] > 4)
    """
    assert python(code).stdout == "True\n"


def test_a_build_is_cached_and_a_damaged_one_is_replaced(c, tmp_path):
    def stamps():
        return {entry: entry.stat().st_mtime_ns for entry in tmp_path.iterdir()}

    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda _: python(DOUBLE, TINYGRAD_NU_CACHE=tmp_path).stdout, range(2))
    assert list(runs) == ["42.0 c\n"] * 2
    first, second = built = stamps()
    python(DOUBLE, TINYGRAD_NU_CACHE=tmp_path)
    assert stamps() == built
    first.write_bytes(first.read_bytes()[:5000])
    second.write_bytes(second.read_bytes().replace(b"\x48", b"\xcc"))
    assert python(DOUBLE, TINYGRAD_NU_CACHE=tmp_path).stdout == "42.0 c\n"


def test_a_cache_that_cannot_be_written_costs_only_time(c, tmp_path):
    (tmp_path / "file").touch()
    assert python(DOUBLE, TINYGRAD_NU_CACHE=tmp_path / "file" / "cache").stdout == "42.0 c\n"


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_numpy_runs_with_one_line_of_notice(compiler):
    done = python(f"{DOUBLE}; tn.jit(tn.exp)([1.0])", CC=compiler)
    assert (done.stdout, len(done.stderr.splitlines())) == ("42.0 numpy\n", 1)


def test_without_reference_counts_state_is_copied_and_training_is_right(c):
    code = """
        import sys
        del sys.getrefcount
        import numpy as np, tinygrad_nu as tn
        from tinygrad_nu import nn

        def train(compile):
            tn.seed(0)
            model, x = nn.Linear(3, 2), tn.randn(8, 3)
            optimizer = nn.optim.Adam(model.parameters(), lr=0.1)
            @compile
            def step():
                optimizer.zero_grad()
                (model(x) ** 2).mean().backward()
                optimizer.step()
            held = []  # not copies, so a write in place would show
            for _ in range(5):
                step()
                held += [model.weight.data, model.weight.grad.data]
            return held

        np.testing.assert_allclose(train(lambda f: tn.jit(f, "c")), train(lambda f: f), rtol=1e-4, atol=1e-6)
    """
    python(code)


def test_without_numpys_list_of_features_the_baseline_is_built(c):
    code = f"""
        import numpy._core._multiarray_umath as private
        del private.__cpu_features__
        {DOUBLE}
        from tinygrad_nu.compiler.c import toolchain
        print(toolchain.vector_bytes(), toolchain.target_flags(toolchain.vector_bytes()))
    """
    assert python(code).stdout == "42.0 c\n16 ()\n"


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["clang", f'"{sys.executable}" -m ziglang cc'], ids=["clang", "zig"])
def test_other_compilers(monkeypatch, three_threads, compiler):
    from tests.compiler.graphs import assert_agrees, every_op, tangled_graph  # SciPy crashes under Wine

    if not (shutil.which("clang") if compiler == "clang" else importlib.util.find_spec("ziglang")):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CC", compiler)
    for function, arrays in [
        *every_op(4, np.float32, 60),
        tangled_graph(1, np.float32),
        tangled_graph(2, np.float64),
    ]:
        assert_agrees(function, arrays, "c")


# Every block becomes an allocation of exactly its size, so that the sanitizer sees any step outside one.
SANITIZED = """
import ctypes, numpy as np, tinygrad_nu as tn
from tests.compiler.graphs import assert_agrees, every_op, tangled_graph
from tests.compiler.attention_graphs import SMALL, random_attention
from tinygrad_nu.compiler.loops import memory_plan as memory, parallel
calloc = ctypes.CDLL(None).calloc
calloc.restype = ctypes.POINTER(ctypes.c_uint8)
block = lambda n: np.ctypeslib.as_array(calloc(n - SHORT * (n > 64), 1), (n,))
memory.Workspace.blocks = lambda self, sizes, forget: list(map(block, sizes))
memory.ROOMY, parallel.WORTH_PARALLELIZING, SHORT = 1, 0, {short}
"""
RANDOM_GRAPHS = """
for seed, dtype in enumerate([np.float32, np.float64]):
    for n in range(seed, 12, 2):
        assert_agrees(*tangled_graph(n, dtype), "c")
for function, arrays in every_op(0, np.float32):
    assert_agrees(function, arrays, "c")
take = tn.jit(lambda x, i: x.at[i].add(x[i]))
take(np.ones(100), np.array([1]))
try:
    take(np.ones(100), np.array([100]))
except IndexError:
    print("clean")
"""
RANDOM_ATTENTION = """
for setting in SMALL:
    setattr(*setting)
for seed in range(12):
    with np.errstate(all="ignore"):
        assert_agrees(*random_attention(seed), "c")
print("clean")
"""
RANDOM_LOOPS = """
from tests.compiler import test_scans
for seed in range(8):
    f, *draws = test_scans.random_loop(seed)
    test_scans.assert_agrees(f, "c", *draws)
print("clean")
"""


def sanitized(tmp_path, short, script=RANDOM_GRAPHS):
    runtimes = [
        subprocess.check_output(["gcc", f"-print-file-name={n}"], text=True).strip()
        for n in ("libasan.so", "libstdc++.so.6")
    ]
    settings = {
        "CC": "gcc -fsanitize=address",
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    return python(
        SANITIZED.format(short=short) + script, TINYGRAD_NU_CACHE=tmp_path, TINYGRAD_NU_THREADS=3, **settings
    )


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "script", [RANDOM_GRAPHS, RANDOM_ATTENTION, RANDOM_LOOPS], ids=["ops", "attention", "loops"]
)
def test_random_graphs_are_clean_under_address_sanitizer(tmp_path, script):
    assert sanitized(tmp_path, 0, script).stdout == "clean\n"


@pytest.mark.sanitizer
def test_the_sanitizer_notices_blocks_that_are_too_short(tmp_path):
    with pytest.raises(AssertionError, match=r"Heap left redzone|heap-buffer-overflow"):
        sanitized(tmp_path, short=4)
