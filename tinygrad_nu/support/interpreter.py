"""The three tricks that rely on how CPython, glibc or NumPy work inside. Each only buys speed."""

import importlib
import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace

import numpy as np

# Compiled code may update a parameter's array in place only if nobody else could see the change, that is, if
# `reference_count(holder.attribute) == ONLY_HOLDER`. The count includes the call's own references, which
# differ between versions of Python, so a probe measures it. Where the interpreter keeps no counts, as PyPy
# does not, the test is never true: every array is taken to be shared, and is copied before it is written.
_probe = SimpleNamespace(attribute=object())
reference_count: Callable[[object], int] = getattr(sys, "getrefcount", lambda thing: 0)
ONLY_HOLDER = max(reference_count(_probe.attribute), 1)


def keep_freed_pages() -> None:
    """Keep the C allocator from returning a training step's memory to the system after every step.

    Once one large block has been freed, glibc serves blocks up to that size from a heap that it rarely
    shrinks. Otherwise each large temporary is mapped afresh, and page faults can take half of a step. The
    block is never touched, so this costs no memory, and with another allocator it does nothing.
    """
    np.empty(31 << 20, np.uint8)  # glibc adapts to blocks of up to 32 MiB


@cache
def processor_features() -> frozenset[str]:
    """The instruction sets that NumPy found, such as "AVX2". It lists them only in a private module.

    Without that list there are none, and generated code keeps to the baseline that every processor has.
    """
    try:
        features = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    except (ImportError, AttributeError):
        return frozenset()
    return frozenset(name for name, present in features.items() if present)
