"""The interface of exported C, what it refuses, and other targets than this machine."""

import importlib.util
import re
import sys

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.export.c_programs import STRICT, Built, run, tool
from tinygrad_nu import models, nn
from tinygrad_nu.exporting import ExportError

X = np.ones((3, 3), np.float32)
SIGNAL = np.zeros((1, 1, 150), np.float32)
AWKWARD = [
    '"); exit(3); /*',
    "*/ #error",
    "back\\",
    "??/",
    "two\nlines",
    "naïve 猫",
    "",
    "%s\x017",
    "nul\0led",
]


@pytest.fixture
def classifier(rng):
    model = models.SignalClassifier(1, 150, ["gun", "point"])
    model(rng.normal(1, 2, (8, 1, 150)))  # for the running statistics
    return model.eval()


def test_a_classifier_needs_little_memory_and_keeps_nothing(tmp_path, rng, classifier):
    Built(tmp_path, classifier, [SIGNAL]).agrees_on(rng.normal(size=SIGNAL.shape).astype(np.float32))
    header = (tmp_path / "net.h").read_text()
    assert "int net(const float *x, float *output, void *workspace);" in header
    assert "float32[1, 1, 150]" in header and "w_convolutions_1_weight" in (tmp_path / "net.c").read_text()
    first_convolution_and_its_pooling = 4 * 32 * (150 + 75)
    assert int(re.search(r"NET_WORKSPACE_BYTES (\d+)", header)[1]) <= first_convolution_and_its_pooling

    run("gcc", "-c", "-fno-stack-protector", "-Wvla", "-Wstack-usage=1024", "net.c", folder=tmp_path)
    symbols = [line.split()[-2:] for line in run(tool("nm"), "net.o", folder=tmp_path).decode().splitlines()]
    assert [name for kind, name in symbols if kind not in "rt" and name != "memset"] == ["net"]


def test_names_and_labels_stay_text(tmp_path):
    model = nn.ModuleDict({"*/ x": nn.Linear(3, 3)})

    def f(int, work, NAN, net):
        return dict.fromkeys([*AWKWARD, "class", "a-b", "a_b", "exp"], tn.exp(model["*/ x"](int)) + work)

    tn.export(f, tmp_path / "net.c", X, X, X, X, metadata={"labels": AWKWARD, "*/": "??=", "none": []})
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "net.h"
        int main(void) {
          for (int n = 0; n < NET_LABELS_COUNT; n++) {
            fwrite(net_labels[n], 1, net_labels_lengths[n], stdout);
            putchar('|');
          }
        }
    """)
    run(tool("gcc"), *STRICT, "net.c", "main.c", "-lm", "-o", "main", folder=tmp_path)
    assert run("./main", folder=tmp_path).decode().split("|")[:-1] == AWKWARD


def test_two_models_link_into_a_program_in_c_plus_plus(tmp_path):
    tn.export(tn.tanh, tmp_path / "first-one.c", X, metadata={"labels": ["a"]})
    tn.export(lambda new: tn.tanh(new).sum(0), tmp_path / "Second.c", X, metadata={"labels": ["b"]})
    (tmp_path / "main.cpp").write_text("""
        #include "first-one.h"
        #include "Second.h"
        int main() {
          float x[9] = {0}, y[9], z[3];
          first_one_workspace first;
          Second_workspace second;
          return first_one(x, y, &first) + Second(y, z, &second);
        }
    """)
    run(tool("gcc"), *STRICT, "-c", "first-one.c", "Second.c", folder=tmp_path)
    run(tool("g++"), "-Wall", "-Wextra", "main.cpp", "first-one.o", "Second.o", "-o", "main", folder=tmp_path)
    run("./main", folder=tmp_path)


def test_outputs_that_are_inputs_constants_or_each_other(tmp_path):
    def f(x, unused, mask):
        return x, (y := x + 1), y, tn.Value(np.arange(3)), mask, tn.broadcast_to(x[0, 0], (40,)).sum()

    Built(tmp_path, f, [X, X, X > 0]).agrees_on(X * 2, X, np.eye(3, dtype=bool))


def test_constant_masks_in_subscripts(tmp_path, rng):
    def f(x):
        upper, rows = np.triu(X) > 0, np.array([True, False, True])
        return x[:, upper], x[rows, :, [0, 1]], x.at[upper].set(x[0, 0]), x.at[..., rows].add(1.0)

    Built(tmp_path, f, [np.ones((3, 3, 3))]).agrees_on(rng.normal(size=(3, 3, 3)))


def test_empty_tensors(tmp_path):
    def f(x, none):
        joined = tn.concatenate([none, x, x[:0]])
        return (
            joined,
            none.cumsum(0),
            none.prod(0) + x,
            none.T @ none,
            x.at[:0].add(none),
            x[np.zeros(3, bool)],
        )

    Built(tmp_path, f, [X, X[:0]]).agrees_on(X * 2, X[:0])


@pytest.mark.parametrize(
    "name", ["exp", "main", "int", "3d", "a b", 'a"b', "né", "tanhf", "within", "remove", "qsort"]
)
def test_a_file_name_that_cannot_name_a_function_is_refused(tmp_path, name):
    with pytest.raises(ExportError, match="named after the file") as error:
        tn.export(tn.exp, tmp_path / f"{name}.c", X)
    assert ("ASCII" in str(error.value)) != (name.isascii() and name.isidentifier())
    assert not list(tmp_path.iterdir())


def test_only_an_exported_header_is_replaced(tmp_path):
    for _ in range(2):
        tn.export(tn.exp, tmp_path / "Net.c", X, metadata={"labels": ["a"]})
    header = tmp_path / "Net.h"
    assert "Net_labels[1]" in header.read_text()
    header.write_text("/* mine, for tinygrad_nu */")
    with pytest.raises(ExportError, match=r"would replace .*Net\.h"):
        tn.export(tn.exp, tmp_path / "Net.c", X)
    assert header.read_text() == "/* mine, for tinygrad_nu */"


@pytest.mark.parametrize(
    ("f", "example", "message"),
    [
        (lambda x: tn.linalg.inv(x), np.eye(3), "inv cannot be exported: there is no C"),
        (lambda x: tn.scan(lambda c, r: (tn.linalg.inv(c), r), x, x), np.eye(3), "inv cannot be exported"),
        (lambda x: x**x, np.arange(3), "power cannot be exported: there is no C for it on int64"),
        (lambda x: x.at[x > 1].set(0.0), X, "set_at cannot be exported: .* Use tn.where"),
        (lambda x: x @ x, X > 0, "matmul cannot be exported"),
        (lambda x: tn.sort(x), np.ones(5000), "argsort cannot be exported: the C sorts at most 4,096"),
        (lambda x: x.astype(np.float16), X, "astype cannot be exported: C has no float16"),
    ],
)
def test_a_refusal_names_the_op_and_the_line_and_keeps_the_old_file(tmp_path, f, example, message):
    (tmp_path / "net.c").write_text("old")
    with pytest.raises(ExportError, match=rf"test_c_files.py:{f.__code__.co_firstlineno}: {message}"):
        tn.export(f, tmp_path / "net.c", example)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("net.c", "old")]


def many_functions(model):
    """The classifier, and functions that come from libm or from the prelude."""
    unary = (
        tn.exp,
        tn.expm1,
        tn.log,
        tn.log1p,
        tn.tanh,
        tn.sin,
        tn.arcsin,
        tn.sqrt,
        tn.erf,
        tn.gammaln,
        tn.digamma,
    )
    return lambda x: [model(x), x % 0.3, x.argmax(), *(f(x) for f in unary)]


@pytest.mark.slow
def test_it_links_for_a_cortex_m4_without_an_allocator(tmp_path, classifier):
    tn.export(many_functions(classifier), tmp_path / "net.c", SIGNAL + 0.5)
    target = (
        "-mcpu=cortex-m4",
        "-mthumb",
        "-mfloat-abi=hard",
        "-mfpu=fpv4-sp-d16",
        "-Os",
        "-Wstack-usage=1024",
    )
    # With no start-up files and no system calls, anything but arithmetic is an undefined symbol.
    bare = "--specs=nano.specs", "-nostartfiles", "-Wl,--entry=net,--gc-sections"
    run(tool("arm-none-eabi-gcc"), *target, *STRICT, *bare, "net.c", "-lm", "-o", "net.elf", folder=tmp_path)
    symbols = run("arm-none-eabi-nm", "net.elf", folder=tmp_path).decode()
    assert " T net\n" in symbols and "malloc" not in symbols


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the cc extra")
def test_it_runs_as_webassembly_in_node(tmp_path, rng, classifier):
    (tmp_path / "run.mjs").write_text("""
        import { readFileSync } from "node:fs";
        import { WASI } from "node:wasi";
        const wasi = new WASI({ version: "preview1" });
        const imports = { wasi_snapshot_preview1: wasi.wasiImport };
        wasi.start((await WebAssembly.instantiate(readFileSync(process.argv[2]), imports)).instance);
    """)
    zig = sys.executable, "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-O2"
    node = tool("node"), "--no-warnings", "--experimental-wasi-unstable-preview1", "run.mjs"
    built = Built(tmp_path, many_functions(classifier), [SIGNAL + 0.5], zig, node)
    built.agrees_on(rng.uniform(0.1, 0.9, SIGNAL.shape).astype(np.float32))
