"""One GunPoint prediction on one thread: our C, and our ONNX and PyTorch's in ONNX Runtime.

Run `python benchmarks/export.py`. It needs a C compiler, and the extras `dev` and `peers`. The network is
the one that `train-cnn` builds for GunPoint, with random weights. Each time includes one call from Python.
"""

import contextlib
import ctypes
import io
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import tinygrad_nu as tn
from tinygrad_nu.compiler.c.toolchain import find_compiler

LENGTH, WIDTH, CLASSES = 150, 32, 2
BUILDS = ["-O3 -march=native", "-O3"]
ROUNDS, CALLS = 31, 200

Contestant = tuple[Callable[[], object], np.ndarray]  # a prediction, and the array that it fills


class Twin(torch.nn.Module):
    """`SignalClassifier` in PyTorch, with the same `state_dict`."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("input_mean", torch.zeros(1, 1))
        self.register_buffer("input_std", torch.ones(1, 1))
        self.convolutions = torch.nn.ModuleList(
            torch.nn.Conv1d(inputs, WIDTH, kernel, padding=kernel // 2, bias=False)
            for inputs, kernel in [(1, 7), (WIDTH, 5), (WIDTH, 5)]
        )
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(WIDTH) for _ in range(3))
        self.head = torch.nn.Linear(WIDTH, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = (x - self.input_mean) / self.input_std
        for depth, (convolution, norm) in enumerate(zip(self.convolutions, self.norms)):
            x = norm(convolution(torch.max_pool1d(x, 2) if depth else x)).relu()
        return self.head(x.mean(-1))


def in_onnxruntime(path: Path, x: np.ndarray) -> Contestant:
    """With its input and output bound beforehand, which is its quickest way."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    binding, logits = session.io_binding(), np.zeros((1, CLASSES), np.float32)
    binding.bind_cpu_input(session.get_inputs()[0].name, x)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
    return lambda: session.run_with_iobinding(binding), logits


def in_c(source: Path, flags: str, x: np.ndarray) -> Contestant:
    library = source.with_name(f"net{BUILDS.index(flags)}.so")
    command = [*find_compiler(), "-std=c99", *flags.split(), "-shared", "-fPIC", source, "-o", library, "-lm"]
    subprocess.run(command, check=True)
    net, logits = ctypes.CDLL(str(library)).net, np.zeros((1, CLASSES), np.float32)
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (x, logits, np.zeros(1 << 17))]
    return lambda: net(*pointers), logits


def contestants(folder: Path, model: tn.nn.Module, x: np.ndarray) -> dict[str, Contestant]:
    tn.export(model, folder / "net.c", x)
    tn.export(model, folder / "net.onnx", x)
    tn.export(model, folder / "open.onnx", x, open_batch=True)
    twin = Twin().eval()
    twin.load_state_dict({name: torch.tensor(array) for name, array in model.state_dict().items()})
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(twin, (torch.tensor(x),), folder / "torch.onnx")
    return {
        "PyTorch's ONNX": in_onnxruntime(folder / "torch.onnx", x),
        "our ONNX": in_onnxruntime(folder / "net.onnx", x),
        "our ONNX, open batch": in_onnxruntime(folder / "open.onnx", x),
        **{f"our C, {flags}": in_c(folder / "net.c", flags, x) for flags in BUILDS},
    }


def main() -> None:
    tn.seed(0)
    signals = np.random.default_rng(0).normal(1, 2, (8, 1, LENGTH)).astype(np.float32)
    model, x = tn.models.SignalClassifier(1, LENGTH, CLASSES, WIDTH).scale_inputs_like(signals), signals[:1]
    model.train_step(signals, np.arange(8) % CLASSES)  # so that no scale is 1 and no shift is 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ways = contestants(Path(folder), model.eval(), x)
    for name, (predict, logits) in ways.items():
        predict()
        np.testing.assert_allclose(logits, model(x).numpy(), atol=1e-4, err_msg=name)
    times = [[timeit.timeit(way, number=CALLS) / CALLS for way, _ in ways.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*times)]
    print("| One prediction | Microseconds | Against PyTorch's ONNX |\n|---|---|---|")
    for name, seconds in zip(ways, medians):
        print(f"| {name} | {seconds * 1e6:.1f} | {seconds / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
