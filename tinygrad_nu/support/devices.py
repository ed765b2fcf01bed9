"""Where an array lives: NumPy holds it on the "cpu", and CuPy on the "cuda" device.

NumPy's functions hand CuPy arrays over to CuPy, so the same forwards serve both.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .placeholders import computed

DEVICES = ("cpu", "cuda")


def device_of(data: Any) -> str:
    """The device of an array. Numbers and lists count as being on the CPU."""
    return "cuda" if type(data) is not np.ndarray and type(data).__module__ == "cupy" else "cpu"


def require_device(device: str) -> None:
    """Raise unless tensors can be put on this device."""
    if device not in DEVICES:
        raise ValueError(f'a device is "cpu" or "cuda", not {device!r}')
    if device == "cuda":
        _cupy()


def _cupy() -> Any:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # raises if there is no driver or no GPU
    except ImportError as error:
        raise RuntimeError(
            'the cuda device needs CuPy, which could not be imported: pip install "tinygrad_nu[cuda]"'
        ) from error
    except RuntimeError as error:
        raise RuntimeError(f'CuPy found no GPU that it can use ({error}): use the device "cpu"') from None
    return cupy


def to_host(array: Any) -> NDArray[Any]:
    """The array itself if it is on the CPU, and otherwise a copy there."""
    host: NDArray[Any] = array.get() if device_of(array) == "cuda" else computed(array)
    return host


def move(array: NDArray[Any], device: str) -> NDArray[Any]:
    """The array itself if it is on this device, and otherwise a copy there."""
    if device == "cuda":
        moved: NDArray[Any] = _cupy().asarray(array)
        return moved
    require_device(device)
    return to_host(array)
