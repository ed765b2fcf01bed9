"""Passes that let `x.data = x.at[i].set(v)` write only the entries at i, as a key-value cache needs.

Lowering copies x and then writes into the copy. `compute_in_place` puts that copy in x's own memory if
nothing after it can fail, and it is then a copy of x onto itself.
"""

from .expressions import Entry
from .nests import Loop, Lowered, Work, buffers
from .views import Buffer


def checks_first(lowered: Lowered) -> Lowered:
    """If state is updated in part, move the work that can fail to the front, with all that it depends on."""
    patched = {
        store.target.view.buffer
        for item in lowered.work
        if isinstance(item, Loop)
        for store in item.stores
        if not store.fresh
    }
    copies = filter(None, map(_as_copy, lowered.work))
    if not any(
        source.view.buffer.role == "state" and target.view.buffer in patched for source, target in copies
    ):
        return lowered

    early: list[Work] = []
    late: list[Work] = []
    read: set[Buffer] = set()  # by the early work
    written: set[Buffer] = set()
    for item in reversed(lowered.work):
        reads, writes = set(buffers(item.reads)), set(buffers(item.writes))
        if lowered.may_fail(item) or writes & read or (reads | writes) & written:
            early.append(item)
            read |= reads
            written |= writes
        else:
            late.append(item)
    return lowered._replace(work=early[::-1] + late[::-1])


def remove_self_copies(work: list[Work]) -> list[Work]:
    def changes_nothing(item: Work) -> bool:
        copy = _as_copy(item)
        return copy is not None and len({(x.view.buffer.home, x.view[1:], x.dtype) for x in copy}) == 1

    return [item for item in work if not changes_nothing(item)]


def _as_copy(item: Work) -> tuple[Entry, Entry] | None:
    """The source and the target, if this only copies one view to another."""
    if not isinstance(item, Loop) or len(item.stores) != 1:
        return None
    target, source, combine, *_ = item.stores[0]
    if isinstance(source, Entry) and combine is None and source.index is None and target.index is None:
        return source, target
    return None
