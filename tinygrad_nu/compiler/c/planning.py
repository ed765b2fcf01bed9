"""The passes that take a program to phases of loops, in order."""

from ...ir.expansion import expand
from ...ir.passes import simplify
from ...ir.program import Program
from ..loops.blocking import block_attention
from ..loops.fusion import compute_in_place, merge_loops, overwrite_inputs, remove_dead_stores
from ..loops.lookups import multiply_tables
from ..loops.lowering import lower
from ..loops.matrix_vector import read_in_bands
from ..loops.nests import Lowered
from ..loops.parallel import parallelize
from ..loops.partial_updates import checks_first, remove_self_copies
from ..loops.schedule import Phase, schedule
from ..loops.searching import definition_for_loops
from . import elementwise, toolchain


def plan(
    program: Program, arguments: int, results: int, replaces: dict[int, int], threads: int, steps: int = 1
) -> tuple[Lowered, list[Phase]]:
    """`arguments`, `results` and `replaces` tell a call's own tensors from its state, as for `lower`.

    The body of a scan runs for many `steps`. Even its small loops are split, if no thread then waits.
    """
    program = simplify(multiply_tables(expand(program, definition_for_loops), threads))
    for tensor in program.tensors():
        if tensor.dtype.kind == "f" and tensor.dtype.char not in "fd":
            raise RuntimeError(f'the "c" back end computes in float32 and float64, not in {tensor.dtype}')
    lowered = checks_first(lower(program, arguments, results, replaces, elementwise.functions()))
    work = parallelize(block_attention(lowered.work, threads), threads, toolchain.vector_bytes(), steps)
    lowered = lowered._replace(work=remove_dead_stores(merge_loops(work)))
    lowered = lowered._replace(work=overwrite_inputs(remove_self_copies(compute_in_place(lowered))))
    phases = read_in_bands(schedule(lowered, threads))
    if steps > 1 and threads > 1 and (len(phases) > 1 or any(phase.calls for phase in phases)):
        return plan(program, arguments, results, replaces, threads)
    return lowered, phases
