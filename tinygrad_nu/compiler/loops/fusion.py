"""Passes that save trips through memory: merging loops, dropping stores, and updating state in place."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from .expressions import Entry, entries
from .nests import Loop, Lowered, Work, buffers
from .views import Buffer

_MOST_STREAMS = 14  # arrays in one loop; more would run out of registers
_NEAR = 8  # loops


def merge_loops(work: list[Work]) -> list[Work]:
    """Join loops of one shape that touch the same memory, by moving the earlier down or the later up."""
    placed: list[Work | None] = []
    last_write: dict[Buffer, int] = defaultdict(lambda: -1)
    last_read: dict[Buffer, int] = defaultdict(lambda: -1)

    def can_move(loop: Loop, since: int) -> bool:
        """Can it change places with all that stands after `since`?"""
        writes, reads = buffers(loop.writes), buffers(loop.reads)
        return all(last_write[b] <= since for b in writes + reads) and all(
            last_read[b] <= since for b in writes
        )

    for item in work:
        position = end = len(placed)
        placed.append(None)
        if isinstance(item, Loop):
            sources = buffers(item.reads)
            readers = [last_read[b] for b in sources if last_read[b] >= end - _NEAR and b.shape]
            for n in sorted({*(last_write[b] for b in sources), *readers}, reverse=True):
                earlier = placed[n]
                if isinstance(earlier, Loop) and (merged := _merged(earlier, item)):
                    if can_move(earlier, n):
                        placed[n], item = None, merged
                    elif n >= end - _NEAR and len(item.stores) == 1 and can_move(item, n):
                        position, item = n, merged
                        break
        placed[position] = item
        for table, touched in ((last_write, item.writes), (last_read, item.reads)):
            for buffer in buffers(touched):
                table[buffer] = max(table[buffer], position)
    return [item for item in placed if item]


def _merged(first: Loop, second: Loop) -> Loop | None:
    """One loop that does both, if each entry that passes between them is finished within one iteration."""
    stores = first.stores + second.stores
    if first.shape != second.shape or any(loop.is_product or loop.alone for loop in (first, second)):
        return None
    if any(not store.fresh or store.target.view.buffer.role != "temporary" for store in stores):
        return None
    plain = {store.target for store in first.stores if store.combine is None}
    written = set(buffers(first.writes))
    if any(x.view.buffer in written and x not in plain for x in second.reads):
        return None
    if not written.union(buffers(first.reads)).isdisjoint(buffers(second.writes)):
        return None
    split, other = (second, first) if second.pieces > 1 else (first, second)
    if other.pieces != split.pieces and any(not x.view.strides[split.axis] for x in other.writes):
        return None
    merged = replace(split, stores=stores, label=f"{first.label}\n{second.label}")
    return merged if len(merged.reads) + len(stores) <= _MOST_STREAMS else None


def remove_dead_stores(work: list[Work]) -> list[Work]:
    """Do not write to memory what nothing reads from there. A later store in its loop may still use it."""
    needed: set[Buffer] = set()
    kept: list[Work] = []
    for item in reversed(work):
        if isinstance(item, Loop):
            stores, used = [], set[Entry]()
            for store in reversed(item.stores):
                buffer = store.target.view.buffer
                wanted = buffer in needed or buffer.role != "temporary"
                if wanted or store.target in used:
                    stores.append(store._replace(kept=wanted))
                    used.update(entries(store.value))
            if not stores:
                continue
            item = replace(item, stores=tuple(reversed(stores)))
        kept.append(item)
        needed.update(buffers(item.reads))
    return kept[::-1]


def compute_in_place(lowered: Lowered) -> list[Work]:
    """Compute an output in its own memory, instead of copying it there at the end.

    State may be overwritten once nothing will read the old numbers again, and nothing can fail any more.
    """
    work = lowered.work
    safe_after = max((n for n, item in enumerate(work) if lowered.may_fail(item)), default=-1)
    first_write = {b: n for n, item in reversed(list(enumerate(work))) for b in buffers(item.writes)}
    last_read = {b: n for n, item in enumerate(work) for b in buffers(item.reads)}

    def moves_in(copy: Work) -> bool:
        if not isinstance(copy, Loop) or copy.writes[0].view.buffer.role == "temporary":
            return False
        target, source = copy.stores[0].target.view, copy.stores[0].value
        if not isinstance(source, Entry) or source.index is not None or not copy.stores[0].fresh:
            return False
        output, temporary = target.buffer, source.view.buffer
        fits = temporary.size == output.size and temporary.dtype == output.dtype
        if temporary.home.role != "temporary" or not fits or source.view[1:] != target[1:]:
            return False
        start = first_write[temporary]
        if output.role == "state" and (start <= safe_after or last_read.get(output, -1) > start):
            return False
        if not _reads_before_writing(work[start], output, temporary):
            return False
        temporary.moved_to = output
        return True

    return [item for item in work if not moves_in(item)]


def overwrite_inputs(work: list[Work]) -> list[Work]:
    """Let a loop put its result over a temporary that nothing else reads, and which is in the cache."""
    readers = Counter(b for item in work for b in buffers(item.reads))
    writers = Counter(b for item in work for b in buffers(item.writes))
    for loop in work:
        if not isinstance(loop, Loop) or loop.is_product:
            continue
        spare = [b for b in buffers(loop.reads) if readers[b] == 1 and b.home.role == "temporary"]
        for new in buffers([store.target for store in loop.stores if store.kept and store.fresh]):
            alike = [old for old in spare if (old.size, old.dtype) == (new.size, new.dtype)]
            old = next((old for old in alike if _reads_before_writing(loop, old, new)), None)
            if old and writers[new] == 1 and new.home.role == "temporary":
                new.moved_to = old.home
                spare.remove(old)
    return work


def _reads_before_writing(item: Work, old: Buffer, new: Buffer) -> bool:
    """Is each entry of `old` read only by the iteration that writes the same entry of `new`?"""
    reads = [x for x in item.reads if x.view.buffer is old]
    if not reads:
        return True
    if not isinstance(item, Loop):
        return False
    (store,) = (store for store in item.stores if store.target.view.buffer is new)
    return store.combine is None and all(
        x.index is None and x.view[1:] == store.target.view[1:] for x in reads
    )
