"""Finding a C compiler, and building with it into a cache that belongs to the user."""

import ctypes
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ...support.interpreter import processor_features

HOW_TO_GET_ONE = "install gcc or clang, or run: pip install 'tinygrad_nu[cc]'"
MOST_CACHED = 500  # libraries; the oldest go first

# None of these changes what NaN or infinity means. -fwrapv lets integers overflow as NumPy's do.
# Multiply-adds are not fused across statements: an expression in two loops must round alike in both.
_FLAGS = (
    "-O2", "-shared", "-fPIC", "-pthread", "-w", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno",
    "-fno-trapping-math", "-ffp-contract=on", "-fopenmp-simd",
)  # fmt: skip

Command = tuple[str, ...]


def find_compiler() -> Command | None:
    """$CC if it is set, and otherwise the system's compiler or the `cc` extra's. Windows has no pthreads."""
    if os.name != "posix":
        return None
    if chosen := shlex.split(os.environ.get("CC", "")):
        return tuple(chosen) if shutil.which(chosen[0]) else None
    for name in ("gcc", "clang", "cc"):
        if path := shutil.which(name):
            return (path,)
    return (sys.executable, "-m", "ziglang", "cc") if importlib.util.find_spec("ziglang") else None


def vector_bytes() -> int:
    """The width of this processor's vectors. NumPy's NPY_DISABLE_CPU_FEATURES narrows it."""
    features = processor_features()
    return 64 if features & {"AVX512_SKX", "X86_V4"} else 32 if features & {"AVX2", "X86_V3"} else 16


def target_flags(width: int) -> Command:
    """Name a level of the instruction set, so that a cached build runs on every processor that has it."""
    if platform.machine().lower() not in ("x86_64", "amd64") or width == 16:
        return ()
    if width == 32:  # a row's 16 accumulators are two vectors, which stay in registers only if peeled
        return "-mavx2", "-mfma", "-fpeel-loops"
    return "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma", "-mprefer-vector-width=512"


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TINYGRAD_NU_CACHE") or user_cache_path("tinygrad_nu"))


def load(source: str) -> ctypes.CDLL:
    """The library that `source` builds to. A cache that cannot be used costs time, and nothing else."""
    compiler = find_compiler()
    if compiler is None:
        raise RuntimeError(f"no C compiler was found: {HOW_TO_GET_ONE}")
    command = (*compiler, *_FLAGS, *target_flags(vector_bytes()))
    stamp = os.stat(shutil.which(compiler[0]) or compiler[0]).st_mtime_ns
    key = _digest(repr((source, command, stamp, platform.machine(), platform.libc_ver())).encode()).hex()
    entry = cache_folder() / f"{key}.so"
    try:
        if not _is_whole(entry):
            entry.parent.mkdir(0o700, parents=True, exist_ok=True)
            _build(source, command, entry)
            for old in sorted(entry.parent.glob("?" * 64 + ".so"), key=os.path.getmtime)[:-MOST_CACHED]:
                old.unlink(missing_ok=True)
        return ctypes.CDLL(str(entry))
    except OSError:
        return _load_once(source, command)


def unload(library: ctypes.CDLL) -> None:
    """ctypes never does this, so each build would stay mapped. The system counts loads of the same file."""
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))


def _load_once(source: str, command: Command) -> ctypes.CDLL:
    try:
        with tempfile.TemporaryDirectory() as folder:
            _build(source, command, library := Path(folder, "program.so"))
            return ctypes.CDLL(str(library))
    except OSError as error:
        raise RuntimeError(f"C cannot be built in {cache_folder()} or a temporary folder: {error}") from None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _is_whole(entry: Path) -> bool:
    """An entry ends with the hash of what comes before, which the system's loader ignores."""
    data = entry.read_bytes() if entry.exists() else b""
    return data[-32:] == _digest(data[:-32])


def _build(source: str, command: Command, entry: Path) -> None:
    """Build beside `entry` and rename, so that another process sees a whole file or none."""
    with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
        code, library = Path(folder, "program.c"), Path(folder, "program.so")
        code.write_text(source, encoding="ascii")
        done = subprocess.run([*command, code, "-o", library, "-lm"], capture_output=True, text=True)
        if done.returncode or not library.exists():
            raise RuntimeError(f"the C compiler {command[0]} failed\n{done.stderr[-2000:]}")
        data = library.read_bytes()
        library.write_bytes(data + _digest(data))
        library.replace(entry)
