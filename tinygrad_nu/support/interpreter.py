"""Keeps the C allocator from returning a training step's memory to the system after every step."""

import numpy as np


def keep_freed_pages() -> None:
    """Free one large block. glibc then serves blocks up to that size from a heap that it rarely shrinks.

    Otherwise each large temporary is mapped afresh, and page faults can take half of a step. The block is
    never touched, so this costs no memory, and with another allocator it does nothing.
    """
    np.empty(31 << 20, np.uint8)  # glibc adapts to blocks of up to 32 MiB
