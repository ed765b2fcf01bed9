"""`tn.export`: trace a module or a function, and write it as a file that runs without Python."""

import importlib.util
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ..support.atomic_writes import replacing
from .tracing import ExportError, trace_for_export

__all__ = ["ExportError", "export"]


MOST_BYTES = {  # of weights, for each format
    ".onnx": 2000 << 20,  # a protocol buffer ends at 2 GiB
    ".c": 64 << 20,  # as text they are three times that, and slow to compile
}
MARK = rb"\A\x08.\x12\x0btinygrad_nu|\A/\* Exported by tinygrad_nu"  # how the ONNX and the C files begin


def export(
    f: Callable[..., Any],
    path: str | os.PathLike[str],
    *examples: Any,
    open_batch: bool = False,
    metadata: Mapping[str, str | Sequence[str]] | None = None,
) -> None:
    """Write a module, as in evaluation, or a function to `net.onnx`, or to `net.c` and `net.h`.

    The examples give the inputs' shapes and dtypes. With `open_batch`, an ONNX model takes any size for
    their first axis. `metadata` is text to keep in the file, such as `{"labels": ["gun", "point"]}`. After
    an error, an earlier file of that name is unchanged.
    """
    if not callable(f) or not isinstance(path, str | os.PathLike):
        raise TypeError("export takes a module or a function, a file's name, and then example inputs")
    target = Path(path)
    files = contents(f, target, examples, open_batch, metadata)
    for other in files.keys() - {target}:
        if other.is_file() and not re.match(MARK, other.read_bytes()):
            raise ExportError(
                f"{target} would replace {other}, which is no export. Move it, or rename {target}"
            )
    write(files)


def contents(
    f: Callable[..., Any],
    target: Path,
    examples: Sequence[Any],
    open_batch: bool,
    metadata: Mapping[str, str | Sequence[str]] | None,
) -> dict[Path, bytes]:
    """What `export` writes to each file. A format's code is loaded when it is first needed."""
    if target.suffix not in MOST_BYTES:
        raise ExportError(f"cannot export to {target}: end its name with {' or '.join(MOST_BYTES)}")
    trace = partial(trace_for_export, f, metadata=metadata, most_bytes=MOST_BYTES[target.suffix])
    if target.suffix == ".c":
        if open_batch:
            raise ExportError(
                "C has fixed shapes: leave out open_batch, and call the function for each batch"
            )
        from . import c_writer

        files = c_writer.files(trace(examples), target.stem)
    else:
        if not importlib.util.find_spec("onnx"):
            raise ImportError("exporting to ONNX needs the onnx package: pip install onnx")
        from . import onnx_batch, onnx_writer

        if open_batch:
            files = onnx_batch.files(f, trace, examples, target.stem)
        else:
            files = onnx_writer.files(trace(examples), target.stem)
    return {target.with_suffix(suffix): data for suffix, data in files.items()}


def write(files: dict[Path, bytes]) -> None:
    with ExitStack() as written:  # none takes its place until all are complete
        for path, data in files.items():
            written.enter_context(replacing(path, "model")).write_bytes(data)
