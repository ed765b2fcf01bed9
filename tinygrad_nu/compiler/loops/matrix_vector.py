"""Matrix-vector products, which use each weight once, and so take as long as memory takes to supply them."""

from dataclasses import replace

from .expressions import entries
from .nests import Blocks, Loop
from .schedule import Phase

_BANDS = 4  # a core fetches from several distant places at once quicker than from one
_SHORTEST_ROW = 32  # entries


def read_in_bands(phases: list[Phase]) -> list[Phase]:
    """Within its chunk, let each matrix-vector product work on several bands of rows side by side."""
    return [
        phase._replace(
            chunks=[[part for loop in chunk for part in _in_bands(loop)] for chunk in phase.chunks]
        )
        for phase in phases
    ]


def _in_bands(loop: Loop | Blocks) -> list[Loop | Blocks]:
    """Each band is one store, with sums of its own. Rows that are left over get a second loop."""
    if not (isinstance(loop, Loop) and loop.is_matrix_vector) or loop.shape[-1] < _SHORTEST_ROW:
        return [loop]
    axis = len(loop.shape) - (3 if loop.shape[-2] == 1 else 2)
    rows, height = loop.shape[axis], loop.shape[axis] // _BANDS
    if not height or any(x.view.strides[-1] != 1 for x in entries(loop.stores[0].value)):
        return [loop]

    def cut(start: int, stop: int) -> Loop:
        return loop.viewed(lambda view: view.cut(axis, start, stop))

    bands = [cut(n * height, (n + 1) * height) for n in range(_BANDS)]
    together = replace(bands[0], stores=tuple(band.stores[0] for band in bands), is_product=False)
    return [together, cut(_BANDS * height, rows)] if rows % _BANDS else [together]
