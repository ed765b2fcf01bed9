import functools
import gc
import importlib.util
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu.support.devices import require_device

STAND_IN = Path(__file__).parent / "stand_in"
EMULATOR_GAPS = re.compile(
    r"EMULATOR GAP: cuBLAS|Failure finding \"lib(nvJitLink|cusolver)|cudaErrorInvalidDevice"
)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="fail without a GPU, instead of using the stand-in")


def pytest_configure(config):
    if config.getoption("--gpu") and (reason := _why_no_gpu()):
        raise pytest.UsageError(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The plugin `cpucupy` runs real CuPy on the CPU, but without the libraries that solve and sort."""
    try:
        return (yield)
    except Exception as error:
        if "cpucupy" in sys.modules and EMULATOR_GAPS.search(str(error)):
            pytest.skip("the emulator has no cuSOLVER or Thrust")
        raise


@functools.cache
def _why_no_gpu():
    try:
        require_device("cuda")
    except RuntimeError as error:
        return str(error)
    return None


@functools.cache
def _stand_in(name):
    spec = importlib.util.spec_from_file_location(name, STAND_IN / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """Some of the library's checks search or collect the heap, which need not include all earlier tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded():
    """A test's random weights do not depend on which tests ran before it in the same worker."""
    tn.seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def stand_in(monkeypatch):
    """The strict imitation of CuPy, which `import cupy` now finds, in subprocesses too."""
    for name in ("cupy", "cupyx"):
        monkeypatch.setitem(sys.modules, name, _stand_in(name))
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
    return _stand_in("cupy")


@pytest.fixture
def cuda(request):
    """The device "cuda": a GPU if there is one, and otherwise the stand-in."""
    if _why_no_gpu():
        request.getfixturevalue("stand_in")
    return "cuda"


@pytest.fixture
def real_cupy():
    """CuPy itself, on a GPU or an emulator, for what the stand-in cannot do."""
    if reason := _why_no_gpu():
        pytest.skip(reason)
    return importlib.import_module("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def costly_device(request):
    """`device` for a long test, whose half on "cuda" is left to the slow run."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
