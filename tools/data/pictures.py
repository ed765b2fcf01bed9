"""From image files to one array of pixels, from 0 to 255. Pillow does the decoding."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...support.dtypes import Array, Shape
from ..messages import note

try:
    from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
except ImportError as error:
    raise ImportError('reading images needs Pillow: run pip install "tinygrad_nu[draw]"') from error

LONGEST_SIDE = 64  # unless the user gives a size
MOST_NUMBERS = 1_000_000_000  # in all the images, once they are resized
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")  # not EPS, a program
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # of red, green and blue in grey, from ITU-R 601
_DIM = "only 12 or fewer of the 16 bits are used, which is nearly black beside the other images"
Result = TypeVar("Result")


def is_picture(path: Path) -> bool:
    """By its content."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def read_pictures(files: list[Path], size: Shape | None, channels: int = 0) -> Array:
    """(N, channels, rows, columns). By default it has one channel if all are grey, and otherwise three."""
    if channels not in (0, 1, 3):
        raise ValueError(f"{files[0]} is an image, which gives 1 channel or 3, but {channels} are needed.")
    faults: dict[Path, str] = {}
    sizes = np.array(list(_each(files, _upright_size, faults)) or [(1, 1)])
    size = size or _usual_size(sizes)
    if 3 * len(files) * size[0] * size[1] > MOST_NUMBERS:
        raise ValueError(
            f"{len(files):,} images of {size[0]} x {size[1]} are too many to hold in memory. "
            "Use a part of them, or train with a smaller --size."
        )
    remarks: dict[str, list[Path]] = {}

    def pixels(path: Path, image: Image.Image) -> Array:
        return _pixels(image, size, lambda remark: remarks.setdefault(remark, []).append(path))

    arrays = list(_each(files, pixels, faults))
    if faults:  # all at once, so that one pass fixes a folder
        lines = [f"{path} {fault}" for path, fault in faults.items()]
        more = [f"and {len(lines) - 20:,} more"] * (len(lines) > 20)
        advice = "Remove each of these, or save it again as a PNG or JPEG of ordinary size."
        raise ValueError("\n  ".join([f"not all images can be used. {advice}", *lines[:20], *more]))
    if others := int((sizes != size).any(1).sum()):
        note(f"Resizing {others:,} of {len(files):,} images to {size[0]} x {size[1]}.")
    if len(remarks.get(_DIM, ())) == len(files):  # all on one scale
        del remarks[_DIM]
    for remark, paths in remarks.items():
        note(f"{paths[0]}{f' and {len(paths) - 1:,} more' * (len(paths) > 1)}: {remark}.")
    colour = any((x != x[:1]).any() for x in arrays)
    if colour and channels == 1:
        note("Turning colour into grey, which the model takes.")
        return np.stack([np.tensordot(LUMA, x, 1)[None] if len(x) == 3 else x for x in arrays])
    channels = channels or (3 if colour else 1)
    return np.stack([np.broadcast_to(x[:channels], (channels, *size)) for x in arrays])


def resized(planes: Array, size: Shape) -> Array:
    """(..., rows, columns) stretched to `size`, as float32."""
    flat = planes.reshape(-1, *planes.shape[-2:])
    arrays = [np.asarray(_stretched(Image.fromarray(plane.astype(np.float32)), size)) for plane in flat]
    return np.reshape(arrays, (*planes.shape[:-2], *size))


def _stretched(image: Image.Image, size: Shape) -> Image.Image:
    return image.resize((size[1], size[0]), Image.Resampling.BILINEAR)


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    Image.init()
    with path.open("rb") as file:  # given a name, Pillow maps the file, and garbles a TIFF that is turned
        yield Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN])


def _each(
    files: list[Path], read: Callable[[Path, Image.Image], Result], faults: dict[Path, str]
) -> Iterator[Result]:
    """What `read` makes of each file that it can read. The others are added to `faults`."""
    for path in files:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of an odd EXIF tag
                warnings.simplefilter("error", Image.DecompressionBombWarning)
                with _open(path) as image:
                    result = read(path, image)
        except (Image.DecompressionBombWarning, Image.DecompressionBombError):
            faults[path] = f"is too large, with over {Image.MAX_IMAGE_PIXELS:,} pixels"
        except UnidentifiedImageError:
            faults[path] = "is damaged, or in a format that is not supported"
        except Exception as fault:  # a decoder may raise anything for damaged data
            faults[path] = f"cannot be read: {fault}"
        else:
            yield result


def _upright_size(path: Path, image: Image.Image) -> Shape:
    # Orientations 5 to 8 are quarter turns. Pillow has applied a TIFF's to its size already.
    turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if turned else image.size[::-1]


def _usual_size(sizes: Array) -> Shape:
    median = np.median(sizes, axis=0)
    return tuple(max(4, round(side * min(1, LONGEST_SIDE / median.max()))) for side in median)


def _pixels(image: Image.Image, size: Shape, remark: Callable[[str], None]) -> Array:
    """(1 or 3, rows, columns), as a viewer shows it: upright, and on a white page."""
    if image.format != "MPO" and getattr(image, "is_animated", False):  # an MPO is a photo and its preview
        remark("only the first frame is used")
    image.draft(None, (4 * max(size),) * 2)  # a large JPEG decodes several times faster at a part of its size
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
        deep = np.asarray(image)
        if image.mode == "F" or deep.min() < 0 or deep.max() > 65535:
            raise ValueError(
                "its pixels are floats, signed or of 32 bits, with no set scale. Use an .npz file"
            )
        if deep.max() < 2**12:
            remark(_DIM)
        return resized(deep[None] / 257, size)
    if image.has_transparency_data:
        drawn = image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), drawn)
        least, most = drawn.getchannel("A").getextrema()
        if least != most and np.asarray(image).min() == 255:
            raise ValueError("it is white on a transparent background, so blank on a white one")
        if least != 255:
            remark("transparent parts count as white")
    image = image.convert("L" if image.mode in ("1", "L") else "RGB")
    return np.moveaxis(np.atleast_3d(np.asarray(_stretched(image, size))), -1, 0)
