"""Choosing a compiler among several, some of which only fail, and what the user is told."""

import math
import os
import shlex
import shutil
import sys
from types import SimpleNamespace

import pytest

import tinygrad_nu as tn
from tests.tools.trainers import refusal, tiny_command
from tinygrad_nu.compiler.c import toolchain
from tinygrad_nu.compiler.c.elementwise import ELEMENTWISE, Row

XCRUN = "xcrun: error: invalid active developer path"
posix = pytest.mark.skipif(os.name != "posix", reason="the mock compilers are shell scripts")


@pytest.fixture
def machine(c, tmp_path, monkeypatch):
    """Makes a system whose only compilers are those named. Each fails as macOS's do, or runs a real one."""
    real = f"PATH={shlex.quote(os.environ['PATH'])} {shlex.join(toolchain.find_compiler())}"

    def make(platform, **works):
        for name, is_real in works.items():
            body = f'{real} "$@"' if is_real else f"echo {XCRUN} >&2; exit 1"
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o700)
        monkeypatch.delenv("CC", raising=False)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("TINYGRAD_NU_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(toolchain, "_zig", lambda: (str(tmp_path / "zig"),))
        monkeypatch.setattr(toolchain, "find_spec", lambda name: "zig" in works)

    return make


@posix
@pytest.mark.parametrize(
    ("platform", "works", "chosen"),
    [
        ("linux", {"gcc": True, "clang": True, "zig": True}, "gcc"),
        ("linux", {"gcc": False, "clang": False, "zig": True}, "zig"),
        ("darwin", {"gcc": False, "clang": False, "zig": True}, "zig"),
        ("darwin", {"gcc": False, "clang": True, "zig": False}, "clang"),
    ],
)
def test_the_first_compiler_that_works_is_used(machine, tmp_path, platform, works, chosen):
    machine(platform, **works)
    assert toolchain.find_compiler() == (str(tmp_path / chosen),)
    assert toolchain.load("int answer(void) { return 42; }").answer() == 42


@posix
@pytest.mark.parametrize(
    ("platform", "works", "words"),
    [
        ("linux", {}, ["no C compiler was found", "install gcc", '"tinygrad_nu[cc]"']),
        ("darwin", {"gcc": False}, [XCRUN, "xcode-select --install", '"tinygrad_nu[cc]"']),
        ("win32", {"gcc": True}, ['run: pip install "tinygrad_nu[cc]"']),
        ("win32", {"zig": False}, ["`cc` extra does not work", XCRUN]),
    ],
)
def test_with_none_the_advice_fits_the_system(machine, tmp_path, capsys, platform, works, words):
    machine(platform, **works)
    assert tn.jit(tn.exp).backend == "numpy"
    [notice] = capsys.readouterr().err.splitlines()
    for message in (notice, refusal(*tiny_command("train-cnn", tmp_path)[0], "--backend", "c")):
        assert [word for word in words if word not in message] == []


def test_a_wrong_cc_is_named_and_no_other_is_tried(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler -O1")
    with pytest.raises(RuntimeError, match=r"CC is no-such-compiler -O1, .*no such program.*unset it"):
        tn.jit(tn.exp, "c")


@pytest.mark.parametrize(("form", "options"), [("{}", ()), ('"{}" -O1', ("-O1",))])
def test_cc_may_be_a_path_with_spaces(tmp_path, monkeypatch, form, options):
    program = shutil.copy(sys.executable, tmp_path / "my compiler.exe")
    monkeypatch.setenv("CC", form.format(program))
    assert toolchain._candidates() == [(str(program), *options)]


def test_libraries_in_use_survive_being_rebuilt_and_evicted_in_a_folder_of_any_name(c, tmp_path, monkeypatch):
    toolchain.find_compiler()
    monkeypatch.setenv("TINYGRAD_NU_CACHE", str(folder := tmp_path / "Zoë θ 名"))
    monkeypatch.setattr(toolchain, "MOST_CACHED", 1)
    builds, build = [], toolchain._build

    def build_while_another_does(source, command, place):
        builds.append(source)
        if len(builds) == 1:
            loaded.append(toolchain.load(source))
        return build(source, command, place)

    monkeypatch.setattr(toolchain, "_build", build_while_another_does)
    loaded = []
    for n in (1, 2):
        loaded.append(toolchain.load(f"int answer(void) {{ return {n}; }}"))
    assert ([library.answer() for library in loaded], len(builds)) == ([1, 1, 2], 3)
    for library in loaded:
        toolchain.unload(library)
    toolchain.load("int answer(void) { return 3; }")
    assert len(list(folder.iterdir())) == 1


def test_positions_have_64_bits_and_the_system_has_every_function_of_math(c):
    rows = [row.code if isinstance(row, Row) else row for row in ELEMENTWISE.values()]
    pythons = {"tgamma": math.gamma, "log_gamma": math.lgamma, "rint": round, **vars(math)}
    checks = ["sizeof(long) == 8"]
    for name in (row for row in rows if row in pythons):
        x = [1.75] if name == "acosh" else [0.75] * (1 + (name in ("pow", "hypot", "atan2")))
        for function in {name, name + "f" * (name != "log_gamma")}:
            operands = ", ".join(f"{number} * one" for number in x)
            checks.append(f"fabs({function}({operands}) - {pythons[name](*x)}) < 1e-6")
    f = tn.jit(tn.exp, c)
    f([1.0])
    cases = "".join(f"if (n == {n}) return {check};\n" for n, check in enumerate(checks))
    library = toolchain.load(f.source() + f"int holds(int n, int one) {{ {cases} return 0; }}")
    assert len(checks) > 50 and [check for n, check in enumerate(checks) if not library.holds(n, 1)] == []
