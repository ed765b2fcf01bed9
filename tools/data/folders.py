"""Which files of a folder are its images, and which class and split each belongs to."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..messages import listed, note
from .examples import TRAIN, WHOLE, split_of

# Also formats that cannot be read: such a file is an error, and not a stray.
PICTURES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
PICTURES |= {".pgm", ".ppm", ".pbm", ".heic", ".heif", ".svg", ".dcm", ".dng", ".jxl"}
LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__pycache__", "@eadir"}


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In order of their names, without what systems and editors leave behind. Links are followed."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not path.name.startswith(".") and path.name.lower() not in LITTER:
            yield from files_in(path, (*above, real)) if path.is_dir() else [path]


def pictures_among(folder: Path, files: list[Path]) -> list[Path]:
    from .pictures import is_picture

    kept = {file: file.suffix.lower() in PICTURES or (file.is_file() and is_picture(file)) for file in files}
    strays = [shown(file.relative_to(folder)) for file in files if not kept[file]]
    if len(strays) == len(files):
        raise ValueError(
            f"{folder} holds no images{f', only {listed(strays, 3)}' * bool(strays)}. "
            "Give a folder with a folder of images for each class, or name one file."
        )
    if strays:
        note(f"{folder}: skipping what is not an image: {listed(strays, 3)}.")
    return [file for file in files if kept[file]]


def by_split(folder: Path, pictures: list[Path]) -> dict[str, tuple[Path, list[Path]]]:
    """Each split's folder and pictures. A folder train/ with no folders inside may be a class of vehicles."""
    folder = _unwrapped(folder, pictures)
    groups: dict[str, list[Path]] = {}
    for picture in pictures:
        first, *rest = picture.parts[len(folder.parts) :]
        groups.setdefault(first if rest else "", []).append(picture)
    splits = {name: split_of(name) for name in groups if split_of(name)}
    training = [name for name in splits if splits[name] == TRAIN]
    if not any(picture.parent != folder / name for name in training for picture in groups[name]):
        return {WHOLE: (folder, pictures)}
    if len(set(splits.values())) < len(splits):
        raise ValueError(
            f"{folder} has several folders for one purpose among {listed(splits)}. "
            "Name the one to use, and any to test on with --test."
        )
    if others := [name or groups[name][0].name for name in groups if name not in splits]:
        note(f"{folder}: skipping {listed(others, 3)}, beside {listed(splits)}.")
    return {splits[name]: (_unwrapped(folder / name, groups[name]), groups[name]) for name in splits}


def _unwrapped(folder: Path, pictures: list[Path]) -> Path:
    """Below folders that hold nothing but one folder of folders, as unpacking an archive makes."""
    below = [picture.parts[len(folder.parts) :] for picture in pictures]
    if len({parts[0] for parts in below}) == 1 and max(map(len, below)) > 2:
        return _unwrapped(folder / below[0][0], pictures)
    return folder


def classes_of(folder: Path, pictures: list[Path], level: str | None) -> list[str]:
    """The name of the folder that holds each picture, or "" for a loose one. `level` is from --label."""
    chains = [picture.parts[len(folder.parts) : -1] for picture in pictures]
    nested = sorted({chain for chain in chains if len(chain) > 1})
    if nested and level not in ("1", "last"):
        raise ValueError(
            f"{folder} has folders within folders, such as {Path(*nested[0])}. If the class there is "
            f"{nested[0][0]!r}, add --label 1. If it is {nested[0][-1]!r}, add --label last."
        )
    return [shown(chain[0 if level == "1" else -1]) if chain else "" for chain in chains]


def training_set(folder: Path, pictures: list[Path], level: str | None) -> dict[Path, str]:
    """The pictures that have a class, each with it."""
    labelled = {file: label for file, label in zip(pictures, classes_of(folder, pictures, level)) if label}
    if len(labelled) <= len(pictures) / 2 or all(map(split_of, set(labelled.values()))):
        example = next((file for file in pictures if file not in labelled), pictures[0])
        raise ValueError(
            f"{example} is not in a folder that names its class. Sort the images into a folder for each, "
            f"as in {example.parent / 'cat' / example.name}."
        )
    if loose := [shown(file.name) for file in pictures if file not in labelled]:
        note(f"{folder}: skipping what is in no class's folder: {listed(loose, 3)}.")
    between = {name for file in labelled for name in file.parts[len(folder.parts) : -1]} - {
        *labelled.values()
    }
    splits = sorted(filter(split_of, between))
    if len(set(map(split_of, splits))) > 1:
        fix = "To keep them apart, name a folder that holds train/CLASS and test/CLASS."
        note(f"{folder}: training on {listed(splits)} alike. {fix}")
    used = {picture.parts[len(folder.parts)] for picture in pictures}
    empty = [path.name for path in sorted(folder.iterdir()) if path.is_dir() and path.name not in used]
    if empty := [name for name in empty if not name.startswith(".") and name.lower() not in LITTER]:
        note(f"{folder}: there are no images in {listed(empty)}, so no such class.")
    return labelled


def shown(path: str | Path) -> str:
    """A name as text that can be written, even if its bytes are of another code page."""
    return os.fsencode(path).decode(errors="backslashreplace")
