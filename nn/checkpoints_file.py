"""The checkpoint file: tensors in safetensors format, with one JSON description in its metadata.

Another program may have cut its tensors into several such files, the shards, which an index lists.
"""

import importlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ..support.atomic_writes import replacing
from ..support.dtypes import Array, Shape

VERSION = 1
PathLike = str | os.PathLike[str]
_KEY = "tinygrad_nu"
_DTYPES = {"F64", "F32", "F16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL", "BF16"}
_DAMAGED = "its checksum is wrong, so it was damaged after it was saved: use another copy"
_MALFORMED = (json.JSONDecodeError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def write(path: PathLike, tensors: Mapping[str, Array], description: Mapping[str, Any]) -> None:
    """Replace `path` in one step: whatever happens, it is the whole old file or the whole new one."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    tensors = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    for name, array in tensors.items():
        if array.itemsize > 8:
            raise ValueError(
                f"cannot save {path}: {name} has dtype {array.dtype}, which safetensors lacks. "
                "Convert the model first, with model.astype(np.float64)"
            )
    plain = json.loads(json.dumps({"version": VERSION, **description}, default=_as_plain))
    plain["tensors_crc32"] = _tensors_checksum(tensors)
    metadata = {_KEY: json.dumps({**plain, "crc32": _checksum(plain)})}
    with replacing(path, "checkpoint") as partial:
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise OSError(error) from None


def _as_plain(item: Any) -> Any:
    if isinstance(item, np.generic | np.ndarray):
        return item.tolist()
    raise TypeError(f"a checkpoint stores numbers, text, lists and dicts, not {type(item).__name__}")


def _checksum(plain: Any) -> int:
    return zlib.crc32(json.dumps(plain).encode())


def _tensors_checksum(tensors: Mapping[str, Array]) -> int:
    crc = _checksum([(name, tensors[name].dtype.name, tensors[name].shape) for name in sorted(tensors)])
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, crc)
    return crc


class File:
    """An open safetensors file. Its `shapes` and `description` are known before any tensor is read.

    The description is `None` in a file that another program wrote.
    """

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        names = handle.keys()
        self.shapes: dict[str, Shape] = {name: tuple(handle.get_slice(name).get_shape()) for name in names}
        self.description: dict[str, Any] | None = None
        if (text := (handle.metadata() or {}).get(_KEY)) is not None:
            self.description = _description(text)

    def tensor(self, name: str) -> Array:
        if (dtype := self._handle.get_slice(name).get_dtype()) not in _DTYPES:
            raise ValueError(f"{name} has dtype {dtype}, which a Value cannot hold: save it as float32")
        if dtype != "BF16":
            return np.asarray(self._handle.get_tensor(name))
        try:
            importlib.import_module("ml_dtypes")  # gives NumPy the dtype
        except ImportError:
            raise ImportError(
                f'{name} is bfloat16, which needs ml_dtypes: pip install "tinygrad_nu[hub]"'
            ) from None
        return np.asarray(self._handle.get_tensor(name), np.float32)  # which holds every bfloat16 exactly

    def tensors(self) -> dict[str, Array]:
        """All of them, checked against the checksum if there is one."""
        tensors = {name: self.tensor(name) for name in self.shapes}
        if self.description and self.description["tensors_crc32"] != _tensors_checksum(tensors):
            raise ValueError(_DAMAGED)
        return tensors


class Shards(File):
    """The files that an index names, read as one. The index is {"weight_map": {tensor: shard}}."""

    def __init__(self, index: Path, stack: ExitStack) -> None:
        homes = _weight_map(index)
        names = sorted(set(homes.values()))
        if missing := [name for name in names if not (index.parent / name).is_file()]:
            raise ValueError(f"its folder lacks the shards {', '.join(missing)}: fetch them too")
        self._shards = {}
        for name in names:
            with _blaming(index.parent / name):
                self._shards[name] = stack.enter_context(_opened(index.parent / name))
        for tensor, name in homes.items():
            if tensor not in self._shards[name].shapes:
                raise ValueError(f"the shard {name} lacks {tensor}: use an index and shards of one version")
        self._homes, self._folder, self.description = homes, index.parent, None
        self.shapes = {tensor: self._shards[name].shapes[tensor] for tensor, name in homes.items()}

    def tensor(self, name: str) -> Array:
        with _blaming(self._folder / self._homes[name]):
            return self._shards[self._homes[name]].tensor(name)


def _weight_map(index: Path) -> dict[str, str]:
    try:
        homes = {**json.loads(index.read_bytes())["weight_map"]}
    except (*_MALFORMED, UnicodeError) as error:
        raise ValueError(
            f"it is not an index of shards, with a weight_map ({type(error).__name__}: {error}). "
            "Use a whole model.safetensors.index.json, or a safetensors file"
        ) from None
    for name in homes.values():  # a Windows path also splits at a backslash, and after a drive
        if not isinstance(name, str) or name in ("", "..") or PureWindowsPath(name).name != name:
            raise ValueError(f"it names the shard {name!r}, but a shard must be a file in the index's folder")
    return homes


def _description(text: str) -> dict[str, Any]:
    description: dict[str, Any] = json.loads(text)
    if (version := description["version"]) > VERSION:
        raise ValueError(
            f"it has format version {version}, newer than this release's {VERSION}: upgrade tinygrad_nu"
        )
    if description.pop("crc32") != _checksum(description):
        raise ValueError(_DAMAGED)
    return description


@contextmanager
def reading(path: PathLike) -> Iterator[File]:
    """Open a file, or an index of shards. Whatever its contents break in the block is a `ValueError`."""
    with _blaming(path), ExitStack() as stack:
        yield Shards(Path(path), stack) if _is_index(path) else stack.enter_context(_opened(path))


def _is_index(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".index.json")


@contextmanager
def _opened(path: PathLike) -> Iterator[File]:
    from safetensors import safe_open

    Path(path).open("rb").close()  # a missing file, a folder or a refusal raises its usual OSError
    with safe_open(os.fspath(path), "np") as handle:
        yield File(handle)


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    """Errors in the block become a `ValueError` that names the file."""
    from safetensors import SafetensorError

    try:
        yield
    except SafetensorError as error:
        raise ValueError(
            f"cannot load {path}: it is cut short, or not a safetensors file ({error}). "
            "Use a whole file written by nn.save or by a safetensors library"
        ) from None
    except _MALFORMED as error:
        raise ValueError(
            f"cannot load {path}: its description is damaged ({type(error).__name__}: {error}). "
            "Use another copy"
        ) from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
