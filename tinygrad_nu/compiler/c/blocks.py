"""`Blocks` as the body of a C function: loops over matrices, blocks and tiles, which call other kernels."""

import itertools
import math
from collections.abc import Callable

import numpy as np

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
        tests = f"block == {rows.size - 1}", f"tile == {tiles.size - 1}", "picture[block][tile] == '#'"
        lines: list[str] = []
        for variant, loops in stage.items():
            test = " && ".join(itertools.compress(tests, variant))
            header = " ".join(["else"] * bool(lines) + [f"if ({test})"] * bool(test))
            lines += block(header, list(map(call, loops))) if header else map(call, loops)
        return lines

    skip = "if (!doubted && picture[block][tile] == '.') continue;"
    stages = [
        block(for_header(tiles), [skip, *run(stage)]) if n % 2 else run(stage)
        for n, stage in enumerate(blocks.stages)
    ]
    # The last stage over tiles adds to what other blocks have computed, so it must run only once.
    # The earlier ones run again, skipping nothing, if they find that an assumption of the skipping is false.
    early, late = ([line for stage in some for line in stage] for some in (stages[:-2], stages[-2:]))
    job = [
        f"long {axis.counter} = job / {blocks.parts * math.prod(blocks.batch[n + 1 :])} % {axis.size};"
        for n, axis in enumerate(batch)
    ]
    job += [f"int32_t *doubt = {address(blocks.doubt)}, doubted;", "*doubt = 0;"]
    job += block(for_header(tiles), run(blocks.setup))
    job += block(
        f"for (long block = job % {blocks.parts}; block < {rows.size}; block += {blocks.parts})",
        [*block("do", ["doubted = *doubt;", *early]), "while (*doubt != doubted);", *late],
    )
    picture = np.select([~blocks.shown, blocks.unmasked], [".", "#"], "+")
    return [
        f"static const char picture[][{tiles.size + 1}] = {{ /* . is hidden, + is masked, and # is not */",
        *(f'  "{"".join(row)}",' for row in picture),
        "};",
        *block(f"for (long job = {blocks.jobs.start}; job < {blocks.jobs.stop}; job++)", job),
    ]
