"""Finding a C compiler, and building with it into a cache that belongs to the user."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from ...support.interpreter import processor_features

MOST_CACHED = 500  # libraries; the oldest go first
PATIENCE = 15.0  # seconds that a compiler's first build may take without a word

_WINDOWS = sys.platform == "win32"
_SUFFIX = ".dll" if _WINDOWS else ".so"

# None of these changes what NaN or infinity means. -fwrapv lets integers overflow as NumPy's do.
# Multiply-adds are not fused across statements: an expression in two loops must round alike in both.
_FLAGS = (
    "-O2", "-shared", *(["-s"] if _WINDOWS else ["-fPIC", "-pthread"]), "-w", "-fwrapv",
    "-fno-strict-aliasing", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=on", "-fopenmp-simd",
)  # fmt: skip

Command = tuple[str, ...]


def find_compiler() -> Command | None:
    """The first candidate that works."""
    return next((compiler for compiler in _candidates() if not _failure(compiler)), None)


def why_no_compiler() -> str:
    """What is wrong where `find_compiler` finds none, and what helps on this system."""
    extra = 'pip install "tinygrad_nu[cc]"'
    if sys.platform == "win32":
        fix = f"run: {extra}"
    elif sys.platform == "darwin":
        fix = f"run `xcode-select --install`, or: {extra}"
    else:
        fix = f"install gcc or clang, or run: {extra}"
    if not (tried := _candidates()):
        return f"no C compiler was found. To get one, {fix}"
    if chosen := os.environ.get("CC", "").strip():
        return f"CC is {chosen}, which does not work ({_failure(tried[0])}). Correct it or unset it"
    if tried[0] == _zig():
        return f"the C compiler of the `cc` extra does not work ({_failure(tried[0])}). Set CC to another"
    return f"{tried[0][0]} does not work ({_failure(tried[0])}). To get a C compiler, {fix}"


def _candidates() -> list[Command]:
    """$CC alone if it is set, and otherwise the system's compilers and the `cc` extra's."""
    if chosen := os.environ.get("CC", "").strip():
        words = shlex.shlex(chosen, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", "" if _WINDOWS else "\\"
        program, *options = [chosen] if shutil.which(chosen) else words  # a path may have spaces
        return [(os.path.abspath(path) if (path := shutil.which(program)) else program, *options)]
    extra = [_zig()] if find_spec("ziglang") else []
    if sys.platform == "win32":  # MSVC has no vector types, and pool.c says why gcc will not do
        return extra
    paths = filter(None, map(shutil.which, ("gcc", "clang", "cc")))
    system: list[Command] = [(os.path.abspath(path),) for path in paths]
    # Until Xcode's tools are installed, macOS's compilers only fail and open a dialog.
    return extra + system if sys.platform == "darwin" else system + extra


def _zig() -> Command:
    """On Windows it builds for this Python's processor, which may be an emulated one."""
    processor = "aarch64" if sysconfig.get_platform() == "win-arm64" else "x86_64"
    return sys.executable, "-m", "ziglang", "cc", *["-target", f"{processor}-windows-gnu"] * _WINDOWS


@cache
def _failure(compiler: Command) -> str | None:
    """In one line, why it cannot build and load the threads, which every program needs. `None` if it can."""
    if not shutil.which(compiler[0]):
        return "there is no such program"
    notice = "tinygrad_nu: the C compiler is preparing its libraries, which takes a few minutes, once"
    waiting = threading.Timer(PATIENCE, lambda: print(notice, file=sys.stderr))
    if "ziglang" in compiler:
        waiting.start()
    try:
        library = _load(files(__package__).joinpath("pool.c").read_text(encoding="ascii"), compiler)
    except RuntimeError as error:
        lines = str(error).strip().splitlines()
        return next((line for line in lines if "error" in line.lower()), lines[:2][-1]).strip()
    finally:
        waiting.cancel()
    return None if hasattr(library, "run") else "its libraries export no functions"


def vector_bytes() -> int:
    """The width of this processor's vectors. NumPy's NPY_DISABLE_CPU_FEATURES narrows it."""
    features = processor_features()
    return 64 if features & {"AVX512_SKX", "X86_V4"} else 32 if features & {"AVX2", "X86_V3"} else 16


def target_flags(width: int) -> Command:
    """Name a level of the instruction set, so that a cached build runs on every processor that has it."""
    if width == 16:  # every processor's baseline; the wider ones are x86's
        return ()
    if width == 32:  # a row's 16 accumulators are two vectors, which stay in registers only if peeled
        return "-mavx2", "-mfma", "-fpeel-loops"
    return "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mfma", "-mprefer-vector-width=512"


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TINYGRAD_NU_CACHE") or user_cache_path("tinygrad_nu")).absolute()


def load(source: str) -> ctypes.CDLL:
    """The library that `source` builds to."""
    if (compiler := find_compiler()) is None:
        raise RuntimeError(why_no_compiler())
    return _load(source, compiler)


def unload(library: ctypes.CDLL) -> None:
    """ctypes never does this, so each build would stay mapped. The system counts loads of the same file."""
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").FreeLibrary(ctypes.c_void_p(library._handle))
    else:
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))


def _load(source: str, compiler: Command) -> ctypes.CDLL:
    """A cache that cannot be used costs time, and nothing else."""
    command = (*compiler, *_FLAGS, *target_flags(vector_bytes()))
    stamp = os.stat(shutil.which(compiler[0]) or compiler[0]).st_mtime_ns
    key = _digest(repr((source, command, stamp, platform.machine(), platform.libc_ver())).encode()).hex()
    entry = cache_folder() / f"{key}{_SUFFIX}"
    try:
        if not _is_whole(entry):
            _store(source, command, entry)
        return ctypes.CDLL(str(entry))
    except OSError:
        return _load_once(source, command)


def _load_once(source: str, command: Command) -> ctypes.CDLL:
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps a loaded file
            return ctypes.CDLL(str(_build(source, command, Path(folder))))
    except OSError as error:
        raise RuntimeError(f"C cannot be built in {cache_folder()} or a temporary folder: {error}") from None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _is_whole(entry: Path) -> bool:
    """An entry ends with the hash of what comes before, which the system's loader ignores."""
    data = entry.read_bytes() if entry.exists() else b""
    return data[-32:] == _digest(data[:-32])


def _store(source: str, command: Command, entry: Path) -> None:
    """Build beside `entry` and rename, so that another process sees a whole file or none.

    Windows neither replaces nor removes a library that a process has loaded.
    """
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True) as folder:
        library = _build(source, command, Path(folder))
        data = library.read_bytes()
        library.write_bytes(data + _digest(data))
        try:
            library.replace(entry)
        except PermissionError:
            if not _is_whole(entry):  # if it is, another process has built the same meanwhile
                raise
    for old in sorted(entry.parent.glob("?" * 64 + _SUFFIX), key=os.path.getmtime)[:-MOST_CACHED]:
        with suppress(OSError):
            old.unlink()


def _build(source: str, command: Command, folder: Path) -> Path:
    """The compiler runs in the folder, so that it need not understand the letters of its path."""
    code, library = folder / "program.c", folder / f"program{_SUFFIX}"
    code.write_text(source, encoding="ascii")
    words = [*command, code.name, "-o", library.name, "-lm"]
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode or not library.exists():
        raise RuntimeError(f"the C compiler {command[0]} failed\n{done.stderr[-2000:]}")
    return library
