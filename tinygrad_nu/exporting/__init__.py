"""`tn.export`: trace a module or a function, and write it as a file that runs without Python."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..support.atomic_writes import replacing
from .tracing import ExportError, trace_for_export

__all__ = ["ExportError", "export"]


class Format(NamedTuple):
    writer: str  # a module here, with `files(exported, name)`: the contents of each file, by its suffix
    most_bytes: int  # of weights


FORMATS = {
    ".onnx": Format("onnx_writer", most_bytes=2000 << 20),  # a protocol buffer ends at 2 GiB
    ".c": Format("c_writer", most_bytes=64 << 20),  # as text they are three times that, and slow to compile
}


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
    if target.suffix not in FORMATS:
        raise ExportError(f"cannot export to {target}: end its name with {' or '.join(FORMATS)}")
    writer, most_bytes = FORMATS[target.suffix]
    if target.suffix == ".onnx" and not importlib.util.find_spec("onnx"):
        raise ImportError("exporting to ONNX needs the onnx package: pip install onnx")
    trace = partial(trace_for_export, f, metadata=metadata, most_bytes=most_bytes)
    if not open_batch:
        files = importlib.import_module(f".{writer}", __name__).files(trace(examples), target.stem)
    elif target.suffix == ".onnx":
        files = importlib.import_module(".onnx_batch", __name__).files(trace, examples, target.stem)
    else:
        raise ExportError("C has fixed shapes: leave out open_batch, and call the function for each batch")
    with ExitStack() as written:  # none takes its place until all are complete
        for suffix, contents in files.items():
            written.enter_context(replacing(target.with_suffix(suffix), "model")).write_bytes(contents)
