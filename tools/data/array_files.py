"""Labelled arrays from NumPy's .npz and .npy files, and from the IDX files of MNIST and its relatives."""

import gzip
import io
import math
import re
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from ...support.dtypes import Array
from ..messages import listed, note, quoted
from . import column_hints
from .examples import WHOLE, Examples, Form, Splits, split_of, words_of
from .tables import LABEL_NAMES
from .text_files import MAX_BYTES, read_bytes

_GZIP = b"\x1f\x8b"
_IDX_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}  # by the header's third byte


def npz_splits(path: Path) -> Splits:
    """One pair of arrays with any names, or a pair for each split, as x_train, y_train, x_test and y_test."""
    arrays = _without_extras(path, _npz_arrays(path))
    splits = {split_of(name) for name in arrays}
    if (len(arrays) <= 2 and len(splits) <= 1) or WHOLE in splits:
        return {WHOLE: partial(_npz_examples, path, arrays)}
    return {
        split: partial(_npz_examples, path, {k: v for k, v in arrays.items() if split_of(k) == split})
        for split in splits
    }


def _without_extras(path: Path, arrays: dict[str, Array]) -> dict[str, Array]:
    """Beside labels that are named as such, other lists and scalars are file names, class names and so on."""
    counts = {values.shape[:1] for values in arrays.values() if values.ndim > 1}
    named = filter(_names_labels, arrays)
    labels = [name for name in named if split_of(name) or arrays[name].shape[:1] in counts]
    extras = [name for name, values in arrays.items() if values.ndim < 2 and name not in labels]
    if not (labels and extras):
        return arrays
    note(f"{path}: taking the labels from {listed(labels)}, and skipping {listed(extras)}.")
    return {name: values for name, values in arrays.items() if name not in extras}


def _names_labels(name: str) -> bool:
    return bool(words_of(name) & {*LABEL_NAMES, "targets"})


def _npz_examples(path: Path, arrays: dict[str, Array], form: Form | None) -> Examples:
    labels = [name for name in arrays if _holds_labels(name, arrays)]
    data = [name for name, values in arrays.items() if name not in labels and values.ndim in (2, 3, 4)]
    if len(data) != 1 or not (form is None) <= len(labels) <= 1 or len(arrays) != 1 + len(labels):
        found = listed(f"{name} {values.shape}" for name, values in arrays.items()) or "nothing"
        raise ValueError(
            f"{path} holds {found}. Save it with np.savez(path, x=examples, y=labels), where y is (rows,), "
            "and x is (rows, length), (rows, channels, length), or images with their channels first or last."
        )
    x = _numbers(path, data[0], arrays[data[0]])
    if form is None and x.ndim == 2 and x.dtype != np.uint8:
        for column in column_hints.dwarfing_columns(x):
            note(
                f"{path}: {data[0]}[:, {column}] {column_hints.DOUBT}. "
                "If it is no sample, save the array without it."
            )
    return Examples(x, _labels(path, arrays[labels[0]], x) if labels else None)


def _holds_labels(name: str, arrays: dict[str, Array]) -> bool:
    """Labels may also be a column, or one-hot rows."""
    values = arrays[name]
    if values.ndim != 2 or len(arrays) == 1:
        return values.ndim == 1
    return _names_labels(name) or values.shape[1] == 1 or any(other.ndim > 2 for other in arrays.values())


def _numbers(path: Path, name: str, x: Array) -> Array:
    """As float32. Bytes stay bytes, which take a quarter of the memory."""
    if x.dtype.kind not in "biuf" or not x.size:
        raise ValueError(f"{path}: {quoted(name)} must hold real numbers, but is {x.dtype} {x.shape}.")
    if x.dtype == np.uint8:
        return x
    with np.errstate(over="ignore"):
        samples = x.astype(np.float32)
    if not (finite := np.isfinite(samples)).all():
        index = tuple(map(int, np.unravel_index(finite.argmin(), x.shape)))
        raise ValueError(f"{path}: {name}{list(index)} is {x[index]}. Fix it or remove the row.")
    return samples


def _labels(path: Path, labels: Array, x: Array) -> list[str]:
    if len(labels) != len(x):
        raise ValueError(f"{path} has {len(x):,} examples but {len(labels):,} labels.")
    if labels.ndim == 2 and labels.shape[1] != 1:
        if labels.dtype.kind not in "biuf" or not (
            np.isin(labels, (0, 1)).all() & (labels.sum(1) == 1).all()
        ):
            raise ValueError(
                f"{path} has labels {labels.shape} that are not one-hot. Give each example one class."
            )
        labels = labels.argmax(1)
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise ValueError(f"{path}: label {np.isnan(labels).argmax()} is nan. Fill it in or remove the row.")
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in labels.ravel()
    ]


def _npz_arrays(path: Path) -> dict[str, Array]:
    data = io.BytesIO(read_bytes(path))
    try:
        if data.getvalue().startswith(np.lib.format.MAGIC_PREFIX):  # an .npy file, of one array
            return {"x": np.lib.format.read_array(data, allow_pickle=False)}
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) <= MAX_BYTES:
                return {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(name), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
    except (
        ValueError,
        OSError,
        EOFError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(
            f"{path} cannot be read as {path.suffix} ({error}). Save plain arrays of numbers or strings with "
            "np.savez. Labels from pandas need np.array(labels, str)."
        ) from None
    raise _too_large(path)


def _too_large(path: Path) -> ValueError:
    return ValueError(f"{path} unpacks to more than the limit of {MAX_BYTES // 10**6} MB. Use a part of it.")


def is_idx(path: Path) -> bool:
    """By its name, which ends as train-images-idx3-ubyte or images.idx do, perhaps with .gz."""
    return bool(re.search(r"(ubyte|\.idx\d?|idx\d[-_]?\w*)( \(\d+\))?(\.gz)?$", path.name, re.IGNORECASE))


def idx_name(path: Path) -> str:
    """What the copies of one file have in common: train-images.idx3-ubyte.gz gives train-images-idx-ubyte."""
    return re.sub(r"idx\d", "idx", re.sub(r"[._]", "-", path.name.lower().removesuffix(".gz")))


def read_idx(path: Path, form: Form | None) -> Examples:
    """The labels are in the file beside it that has "labels" in its name for "images"."""
    x = _idx_array(path)
    if x.ndim not in (2, 3, 4):
        raise ValueError(f"{path} holds an array {x.shape}, as labels are. Name the file of images instead.")
    x, wanted = _numbers(path, "images", x), idx_name(path).replace("images", "labels")
    if x.ndim == 3 and path.name.lower().startswith("emnist"):
        note(f"{path}: turning the images upright, since EMNIST stores them transposed.")
        x = x.swapaxes(1, 2)
    beside = [file for file in sorted(path.parent.iterdir()) if idx_name(file) == wanted != idx_name(path)]
    if beside := [file for file in beside if file.is_file()]:
        return Examples(x, _labels(beside[0], _idx_array(beside[0]), x))
    if form is None:
        raise ValueError(
            f"{path} has no labels beside it. Put them in the same folder, and name the two files as "
            "train-images-idx3-ubyte and train-labels-idx1-ubyte are, with or without .gz."
        )
    return Examples(x, None)


def _idx_array(path: Path) -> Array:
    """Two zero bytes, a byte each for the dtype and the number of axes, the shape, and the entries."""
    data = read_bytes(path)
    if data.startswith(_GZIP):  # not by the suffix: a browser may unpack a download and keep its name
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is damaged ({error}). Download it again.") from None
        if len(data) > MAX_BYTES:
            raise _too_large(path)
    if len(data) < 8 or any(data[:2]) or data[2] not in _IDX_DTYPES or not 0 < 4 * data[3] <= len(data) - 4:
        raise ValueError(f"{path} is named like an IDX file, but does not begin like one. Download it again.")
    shape, start = np.frombuffer(data, ">u4", data[3], 4).tolist(), 4 + 4 * data[3]
    dtype = np.dtype(_IDX_DTYPES[data[2]])
    if (size := math.prod(shape) * dtype.itemsize) != len(data) - start:
        raise ValueError(
            f"{path} is damaged: its header promises an array {tuple(shape)} of {size:,} bytes, "
            f"but {len(data) - start:,} follow. Download it again."
        )
    return np.frombuffer(data, dtype, offset=start).reshape(shape)
