import pytest

from tinygrad_nu.compiler.c import toolchain
from tinygrad_nu.compiler.loops import parallel


@pytest.fixture
def c():
    if toolchain.find_compiler() is None:
        pytest.skip("there is no C compiler")
    return "c"


@pytest.fixture(params=["numpy", "c"])
def backend(request):
    return request.getfixturevalue("c") if request.param == "c" else "numpy"


@pytest.fixture
def three_threads(monkeypatch):
    """Parallelize every loop that can be, however small, and unevenly."""
    monkeypatch.setenv("TINYGRAD_NU_THREADS", "3")
    monkeypatch.setattr(parallel, "WORTH_PARALLELIZING", 0)
