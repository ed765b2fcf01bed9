"""From whatever a user names, a file or a folder, to examples in the shape that a network takes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...support.dtypes import Shape
from ..messages import listed, note
from . import folders, shaping
from .array_files import idx_name, is_idx, npz_splits, read_idx
from .examples import TEST, TRAIN, VALIDATION, WHOLE, Examples, Form, Layout, Splits, split_of
from .series_files import read_series
from .signal_files import read_signals

Reader = Callable[[Form | None], Examples]


class Dataset:
    """A file or folder, which may hold training and test data apart. `channels` is 0 unless the user said."""

    def __init__(self, path: Path, layout: Layout, channels: int = 0) -> None:
        self.path, self.layout, self.channels = path, layout, channels
        self.splits = self._folder() if path.is_dir() else self._file(path)

    def for_training(self) -> Examples:
        if not (read := self.splits.get(TRAIN) or self.splits.get(WHOLE) or self._only()):
            raise ValueError(
                f"{self.path} has {' and '.join(sorted(self.splits))} data, but none to train on."
            )
        return read(None)

    def own_test(self, training: Examples) -> Examples | None:
        """The test split, or else the validation split, if it is labelled and beside a training one."""
        for split in (TEST, VALIDATION):
            if split in self.splits and TRAIN in self.splits:
                examples = self._read(split, training.form)
                # Unlabelled images often lie in a folder of their own, such as test/unknown/.
                labels = set(examples.labels or [""])
                if "" not in labels and (len(labels) > 1 or labels <= set(training.labels or ())):
                    unused = split == TEST and VALIDATION in self.splits
                    note(f"{self.path}: testing on its {split} data{', not its validation data' * unused}.")
                    return examples
                note(f"{self.path}: its {split} data lacks labels, so it cannot be tested on.")
        return None

    def for_model(self, form: Form) -> Examples:
        """Of several splits, the one for testing. Labels are optional."""
        split = next(split for split in (TEST, VALIDATION, TRAIN, WHOLE) if split in self.splits)
        if len(self.splits) > 1:
            note(f"{self.path}: reading its {split} data.")
        return self._read(split, form)

    def _only(self) -> Reader | None:
        return next(iter(self.splits.values())) if len(self.splits) == 1 else None

    def _read(self, split: str, form: Form) -> Examples:
        examples = self.splits[split](form)
        if len(form.shape) == 2:
            return examples
        x = shaping.in_training_units(self.path, examples.samples, form, from_pictures=bool(examples.files))
        shaping.note_odd_brightness(self.path, x, form)
        return replace(examples, samples=x)

    def _file(self, path: Path) -> Splits:
        suffix = path.suffix.lower()
        if suffix in folders.PICTURES:
            path.stat()  # so that a missing file is not called damaged
            return {WHOLE: partial(self._pictures, path.parent, [path])}
        if suffix in (".zip", ".tar", ".tgz", ".7z", ".rar"):
            raise ValueError(f"{path} is an archive. Unpack it, and name the folder.")
        if suffix == ".ts":
            return {WHOLE: partial(self._shaped, path, partial(read_series, path, self.layout), "signals")}
        if suffix in (".mat", ".h5", ".hdf5", ".pkl", ".pickle", ".pt", ".parquet"):
            raise ValueError(
                f"{path}: {suffix} files are not supported. Load it in Python, and save its arrays with "
                "np.savez(path, x=examples, y=labels)."
            )
        if suffix in (".npz", ".npy"):
            splits = npz_splits(path)
            kind = "bytes" if len(splits) > 1 else ""
            return {split: partial(self._shaped, path, read, kind) for split, read in splits.items()}
        if is_idx(path):
            return {WHOLE: partial(self._shaped, path, partial(read_idx, path), "images")}
        return {WHOLE: partial(self._shaped, path, partial(self._table, path), "")}

    def _folder(self) -> Splits:
        files = list(folders.files_in(self.path))
        images = [file for file in files if is_idx(file) and "images" in file.name.lower()]
        idx = {(file.parent, idx_name(file)): file for file in images}  # one may be there packed and unpacked
        whole_files = [*idx.values(), *(file for file in files if file.suffix.lower() == ".ts")]
        if len(whole_files) <= sum(file.suffix.lower() in folders.PICTURES for file in files) / 4:
            splits = folders.by_split(self.path, folders.pictures_among(self.path, files))
            return {split: partial(self._pictures, *found) for split, found in splits.items()}
        named = {split_of(file.name): file for file in whole_files}
        if len(named) < len(whole_files) or (WHOLE in named and len(named) > 1):
            names = (str(file.relative_to(self.path)) for file in whole_files)
            raise ValueError(
                f"{self.path} holds several data sets: {listed(names)}. "
                "Name one file, and any to test on with --test."
            )
        return {split: self._file(file)[WHOLE] for split, file in named.items()}

    def _table(self, path: Path, form: Form | None) -> Examples:
        if form is None:
            return read_signals(path, self.layout)
        return read_signals(path, self.layout, math.prod(form.shape), form.columns)

    def _shaped(self, path: Path, read: Reader, three_axes: str, form: Form | None) -> Examples:
        """`three_axes` says what such an array holds: "signals", "images", or images only if of "bytes"."""
        layout = self.layout
        if three_axes == "signals":
            if layout.images or layout.size or (form and len(form.shape) == 3):
                raise ValueError(f"{path} holds signals, which cannot be read as images.")
            layout = replace(layout, channels_last=None)  # the file says which axis is which
        examples = read(form)
        x = examples.samples
        if form:
            return replace(examples, samples=shaping.in_form(path, x, layout, form))
        images = layout.images
        if images is None:
            usual = three_axes == "images" or (three_axes == "bytes" and x.dtype == np.uint8)
            ordered = layout.channels_last is not None  # (N, A, B) with an axis of channels is no grey image
            images = (
                x.ndim == 4 or layout.size is not None or (usual and not ordered if x.ndim == 3 else ordered)
            )
            if not (images or ordered or self.channels) and three_axes != "signals":
                shaping.note_if_like_images(path, x)
        if images:
            return replace(examples, samples=shaping.as_images(path, x, layout, self.channels))
        if layout.size:
            raise ValueError("--size is for images, not --signals.")
        return replace(examples, samples=shaping.as_signals(path, x, layout, self.channels))

    def _pictures(self, folder: Path, files: list[Path], form: Form | None) -> Examples:
        from .pictures import read_pictures

        if form is None:
            if self.layout.images is False:
                raise ValueError(f"{self.path} holds images, not signals. Leave --signals out.")
            labelled = folders.training_set(folder, files, self.layout.label)
            files, labels = list(labelled), list(labelled.values())
            x = read_pictures(files, self.layout.size, self.channels)
        elif len(form.shape) == 3:
            labels = folders.classes_of(folder, files, "1" if self.layout.label == "1" else "last")
            x = read_pictures(files, form.shape[1:], form.shape[0])
        else:
            raise ValueError(f"{self.path} holds images, but the model takes signals. Train with --images.")
        return Examples(x, labels if any(labels) else None, files=list(map(folders.shown, files)))


def read_for_model(path: Path, layout: Layout, shape: Shape, saved: dict[str, Any]) -> Examples:
    """For a model that takes `shape`, and whose checkpoint has these notes."""
    trained = Layout().or_as_saved(saved.get("layout"))
    layout = layout.or_as_saved({"label": trained.label, "channels_last": trained.channels_last})
    return Dataset(path, layout).for_model(Form.from_notes(shape, saved))
