"""`Blocks` as the body of a C function: loops over matrices, blocks and tiles, which call other kernels."""

import math
from collections.abc import Callable

from ..loops.nests import Blocks, Loop, Stage
from ..loops.views import Axis, Buffer
from .syntax import Pointers, block, for_header

KernelOf = Callable[[Loop], tuple[int, dict[Buffer, int]]]  # its number, and the entries that it is given


def blocks_body(blocks: Blocks, pointers: Pointers, kernel_of: KernelOf) -> list[str]:
    names = [*(f"i{n}" for n in range(len(blocks.batch))), "block", "tile"]
    sizes = (*blocks.batch, *blocks.shown.shape)
    axes = [Axis(name, size, n) for n, (name, size) in enumerate(zip(names, sizes))]
    *batch, rows, tiles = axes

    def address(small: Buffer, entry: int = 0) -> str:
        starts, per_chunk = blocks.windows[small]
        view = starts._replace(offset=starts.offset + blocks.chunk * per_chunk + entry)
        return " + ".join(pointers.at(view, axes))

    def call(loop: Loop) -> str:
        kernel, entries = kernel_of(loop)
        return f"kernel{kernel}((void *[]){{{', '.join(address(*pair) for pair in entries.items())}}});"

    def run(stage: Stage) -> list[str]:
        lines = []
        for short, loops in stage.items():
            tests = [
                f"{axis.counter} {'==' if short[n] else '<'} {axis.size - 1}"
                for n, axis in enumerate((rows, tiles))
                if any(other[n] for other in stage)
            ]
            calls = list(map(call, loops))
            lines += block(f"if ({' && '.join(tests)})", calls) if tests else calls
        return lines

    skips = not blocks.shown.all()
    skip = ["if (!doubted && shown[block][tile] == '.') continue;"] * skips
    stages = [
        block(for_header(tiles), skip + run(stage)) if n % 2 else run(stage)
        for n, stage in enumerate(blocks.stages)
    ]
    # The last stage over tiles adds to what other blocks have computed, so it must run only once.
    early, late = ([line for stage in some for line in stage] for some in (stages[:-2], stages[-2:]))
    job = [
        f"long {axis.counter} = job / {blocks.parts * math.prod(blocks.batch[n + 1 :])} % {axis.size};"
        for n, axis in enumerate(batch)
    ]
    table = []
    if skips:
        picture = ["".join(".#"[int(shown)] for shown in row) for row in blocks.shown]
        table = [
            f"static const char shown[][{tiles.size + 1}] = {{",
            *(f'  "{row}",' for row in picture),
            "};",
        ]
        job += [f"int32_t *doubt = {address(blocks.doubt)}, doubted;", "*doubt = 0;"]
        job += block(for_header(tiles), run(blocks.setup))
        early = [*block("do", ["doubted = *doubt;", *early]), "while (*doubt != doubted);"]
    job += block(
        f"for (long block = job % {blocks.parts}; block < {rows.size}; block += {blocks.parts})", early + late
    )
    return table + block(f"for (long job = {blocks.jobs.start}; job < {blocks.jobs.stop}; job++)", job)
