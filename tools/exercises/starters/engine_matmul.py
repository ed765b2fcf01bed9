"""Engine, stage 4: the matrix product.

Add one op, which the starter's `Tensor` calls for `a @ b`:

    def matmul(a, b):
        raise NotImplementedError

- `a @ b` is NumPy's product of two Tensors that have at least two axes each. The last two axes hold the
  matrices. Those before them are batch axes, which broadcast.
"""

# --- grading ---
from operator import matmul
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("matmul")
MISSING = "A missing transpose: write the gradient with indices, and see which index is summed over."
SIDE = "The factors are in the wrong order: matrix products do not commute. Try it with three unequal sizes."
MISPLACED = "A misplaced transpose: with three unequal sizes, only one arrangement has the input's shape."


def verify_product(work, *shapes, **symptoms):
    probes.verify(work, "a @ b", matmul, matmul, dict(zip("ab", probes.random(*shapes))), **symptoms)


@check()
def check_matrices(work):
    """two matrices"""
    suspects = {  # square matrices let every wrong arrangement run
        MISSING: lambda g, a, b: [g @ b, a @ g],
        SIDE: lambda g, a, b: [b.T @ g, g @ a.T],
        MISPLACED: lambda g, a, b: [b @ g.T, g.T @ a],
        "Swapped factors: the gradient of each factor is made from the other one.": (
            lambda g, a, b: [g @ a.T, b.T @ g]
        ),
        "An entrywise product: the rule of a matrix product sums over an index.": (
            lambda g, a, b: [g * b, g * a]
        ),
    }
    verify_product(work, (3, 3), (3, 3), backwards=suspects)
    verify_product(work, (2, 3), (3, 4))


@check(check_matrices)
def check_batches(work):
    """batches of matrices"""
    message = "`.T` on a batch: it reverses all the axes. `.mT` exchanges only the last two."
    verify_product(work, (3, 3, 3), (3, 3, 3), backwards={message: lambda g, a, b: [g @ b.T, a.T @ g]})
    verify_product(work, (2, 3, 4), (2, 4, 5))


@check(check_batches)
def check_shared_matrix(work):
    """batch axes that broadcast"""
    message = (
        f"{probes.NOT_UNDONE}: a matrix that served a whole batch gets the sum of the batch's gradients."
    )
    for shapes in [[(2, 3, 4), (4, 5)], [(3, 4), (2, 4, 5)], [(2, 1, 2, 3), (3, 3, 2)]]:
        verify_product(work, *shapes, misshapen=message)
