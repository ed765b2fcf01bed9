"""The op table's rows for linear algebra, special functions, sorting, and the rest of NumPy."""

import numpy as np
import scipy.linalg
from scipy import special

import tinygrad_nu as tn
from tests.op_case import Case, called, like_numpy, through_numpy
from tinygrad_nu import ops


def of(function, pattern, suffix="", *arguments, **options):
    """A case that gives this function the Values, and then these arguments."""
    name = {special.psi: "digamma"}.get(function, function.__name__)
    return through_numpy(name + suffix, pattern, lambda *xs: function(*xs, *arguments, **options))


def joined(function, pattern, suffix="", *arguments, **options):
    """The same for a function with several results, which are flattened and joined."""

    def formula(*xs):
        return np.concatenate([np.ravel(part) for part in function(*xs, *arguments, **options)])

    return through_numpy(function.__name__ + suffix, pattern, formula)


def of_list(function, pattern):
    return through_numpy(function.__name__, pattern, lambda *xs: function(xs))


def triangular(suffix, pattern, **options):
    def reference(xp, a, b):
        if b.ndim == 1 or a.ndim == b.ndim == 2:
            return scipy.linalg.solve_triangular(a, b, **options).astype(a.dtype)
        solve = np.vectorize(
            lambda a, b: reference(xp, a, b), otypes=[a.dtype], signature="(n,n),(n,k)->(n,k)"
        )
        return solve(a, b)

    def function(a, b):
        return tn.linalg.solve_triangular(a, b, **options)

    return Case(f"solve_triangular{suffix}", function, reference, pattern)


def _cofactors(xp, a):
    return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT


def _some_of_full_svd(a):
    u, s, vh = np.linalg.svd(a)
    return (u[:, : len(s)] * s**2) @ vh


la = np.linalg
LINEAR_ALGEBRA = [
    of(la.solve, "aa:matrix ab"),
    of(la.solve, "baa:matrix a", "-vector"),
    of(la.solve, "2133:matrix b3c", "-broadcast"),
    triangular("", "aa:matrix ab"),
    triangular("-lower-vector", "aa:matrix a", lower=True),
    triangular("-transposed-batch", "baa:matrix ac", lower=True, trans="T"),
    triangular("-unit", "aa:matrix 2ab", lower=True, unit_diagonal=True),
    of(la.cholesky, "aa:matrix"),
    of(la.cholesky, "baa:matrix", "-batch"),
    of(la.cholesky, "aa:matrix", "-upper", upper=True),
    of(la.inv, "baa:matrix"),
    of(la.pinv, "2ab:matrix"),
    of(la.pinv, "33:matrix", "-hermitian", hermitian=True),
    of(la.pinv, "43:matrix", "-cut", rcond=0.42),
    of(la.det, "aa:matrix"),
    of(la.det, "b33:matrix", "-batch"),
    Case("cofactors", ops.solving.cofactors, _cofactors, "b33:matrix"),
    joined(la.slogdet, "baa:matrix"),
    joined(la.slogdet, "aa:matrix", "-one"),
    joined(la.eigh, "b33:matrix"),
    joined(la.eigh, "44:matrix", "-upper", "U"),
    of(la.eigvalsh, "aa:matrix"),
    joined(la.svd, "b33:matrix"),
    joined(la.svd, "53:matrix", "-tall", full_matrices=False),
    joined(la.svd, "224:matrix", "-wide", full_matrices=False),
    joined(la.svd, "b23:matrix", "-null-vector"),
    through_numpy("svd-full", "32:matrix", _some_of_full_svd),
    of(la.svdvals, "ab:matrix"),
    *(of(la.matrix_power, "b33:matrix", f"-{n}", n) for n in (-2, 0, 5)),
    of_list(la.multi_dot, "a ab bc"),
    of(la.norm, "abc"),
    of(la.norm, "abc", "-last", axis=-1, keepdims=True),
    *(of(la.norm, "a3", f"-vector-{n}", n, 1) for n in (1, 3, 0.5, -1, np.inf, -np.inf)),
    *(of(la.norm, "b32:matrix", f"-matrix-{n}", n, (2, 1), True) for n in ("fro", "nuc", 2, -2, 1, -np.inf)),
    of(la.vector_norm, "abc", axis=(0, 2), ord=1),
    of(la.matrix_norm, "abc"),
    Case("check_unique", lambda m: ops.spectral.check_unique(m & ~m), lambda xp, m: m & ~m, "a:mask"),
]

SPECIAL = [
    *(of(f, "ab") for f in (special.erf, special.erfc, special.expit, special.log_expit, special.ndtr)),
    *(of(f, "ab") for f in (special.gamma, special.gammaln, special.digamma)),
    of(special.erfinv, "ab:unit"),
    through_numpy("logit", "ab:positive", lambda x: special.logit(x / 2)),
    *(of(f, "ab:positive b:positive") for f in (special.xlogy, special.xlog1py, special.betaln)),
    Case(
        "polygamma",
        lambda x: ops.special.polygamma(x, n=2),
        lambda xp, x: special.polygamma(2, x).astype(x.dtype),
        "ab:positive",
    ),
]

ELEMENTWISE = [
    *(called(name, "ab") for name in ["arctan", "sinh", "cosh", "arcsinh"]),
    *(called(name, "ab:unit") for name in ["tan", "arcsin", "arccos", "arctanh"]),
    *(called(name, "ab:large") for name in ["arccosh", "log2", "log10"]),
    *(called(name, "ab b") for name in ["arctan2", "hypot", "logaddexp"]),
    *(of(f, "ab b") for f in (np.logaddexp2, np.fmax, np.fmin)),
    *(of(f, "ab") for f in (np.exp2, np.cbrt, np.fabs, np.reciprocal, np.sinc, np.nan_to_num)),
    *(of(f, "ab") for f in (np.deg2rad, np.radians, np.rad2deg, np.degrees)),
    *(of(f, "ab") for f in (np.real, np.imag, np.conjugate, np.real_if_close, np.angle)),
    through_numpy("sinc-near-0", "ab", lambda x: np.sinc(x / 22)),
    through_numpy("select", "ab b", lambda x, y: np.select([x > 1, x > 0], [x * x, y], 0.5)),
]


def _top(xp, x, k, axis):
    return np.take(np.argsort(-x, axis, kind="stable"), range(k), axis)


DISCRETE = [
    *(of(f, "ab") for f in (np.ceil, np.trunc, np.rint)),
    *(
        Case(f.__name__, getattr(tn, f.__name__), lambda xp, x, f=f: f(x), "ab")
        for f in (np.isnan, np.isinf, np.isfinite)
    ),
    like_numpy("round", "ab:divisor", lambda xp, x: xp.round(x * 1.62, 1)),
    Case("one_hot", lambda i: tn.one_hot(i, 3), lambda xp, i: np.eye(3, dtype=np.float32)[i], "ab:id<3"),
    Case("argsort", lambda x: tn.argsort(x, 0), lambda xp, x: np.argsort(x, 0), "ab"),
    Case("argsort-ties", tn.argsort, lambda xp, x: np.argsort(x, kind="stable"), "a9:id<3"),
    Case("argtopk", lambda x: tn.topk(x, 1).indices, lambda xp, x: _top(xp, x, 1, -1), "a9"),
    Case("argtopk-ties", lambda x: tn.topk(x, 4, 0).indices, lambda xp, x: _top(xp, x, 4, 0), "9a:id<3"),
    Case("topk", lambda x: tn.topk(x, 2).values, lambda xp, x: -np.sort(-x)[:, :2], "a5"),
    called("sort", "ab"),
    called("sort", "abc", "-first", axis=0),
    called("sort", "ab", "-flat", axis=None),
    through_numpy("partition", "a5", lambda x: np.partition(x, 2)[:, 2]),
]

REARRANGING = [
    called("moveaxis", "abc", source=(0, -1), destination=(1, 0)),
    of(np.rollaxis, "abc", "", 2, 1),
    *(
        of(f, "ab")
        for f in (np.fliplr, np.flipud, np.rot90, np.atleast_3d, np.fft.fftshift, np.fft.ifftshift)
    ),
    of(np.rot90, "abc", "-back", -1, (2, 0)),
    of(np.atleast_1d, "-"),
    joined(np.atleast_2d, "a ab"),
    joined(np.broadcast_arrays, "a1 b"),
    called("roll", "ab", shift=3),
    called("roll", "abc", "-axes", shift=(1, -5), axis=(0, -1)),
    called("repeat", "ab", repeats=2),
    called("repeat", "abc", "-middle", repeats=3, axis=1),
    called("repeat", "a3", "-counts", repeats=[2, 0, 1], axis=-1),
    called("tile", "ab", reps=2),
    called("tile", "ab", "-more", reps=(2, 1, 3)),
    of_list(np.vstack, "ab b"),
    of_list(np.hstack, "ab ac"),
    through_numpy("block", "ab ac b c", lambda p, q, r, s: np.block([[p, q], [r, s]])),
    of_list(np.dstack, "ab ab"),
    of_list(np.column_stack, "a ab"),
    of(np.append, "ab c"),
    joined(np.array_split, "a5", "", 3, 1),
    joined(np.vsplit, "4a", "", 2),
    joined(np.hsplit, "a4", "", [1]),
    joined(np.dsplit, "ab4", "", 2),
    through_numpy("compress", "a3", lambda x: np.compress([True, False, True], x, 1)),
    through_numpy("full", "b", lambda x: np.full((2, len(x)), x, like=x)),
    like_numpy("copy", "ab", lambda xp, x: x.copy()),
]

MATRICES = [
    *(called(name, "abc") for name in ["tril", "triu"]),
    *(called(name, "ab", f"-{k}", k=k) for name in ["tril", "triu", "diag"] for k in (-1, 2)),
    *(called("diag", "a", f"-vector-{k}", k=k) for k in (0, -1, 2)),
    *(called(name, "abc", offset=1, axis1=2, axis2=0) for name in ["diagonal", "trace"]),
    called("trace", "ab", "-plain"),
    called("tensordot", "abc bcd"),
    called("tensordot", "abc cda", "-pairs", axes=([0, -1], [2, 0])),
    called("tensordot", "a b", "-none", axes=0),
    like_numpy("einsum-lists", "ab bc", lambda xp, a, b: xp.einsum(a, [0, 1], b, [1, 2], [2, 0])),
    of(np.inner, "ab 2cb"),
    of(np.vdot, "ab ab"),
    of(np.vecdot, "ab b"),
    of(np.kron, "a2 2"),
    of(np.cross, "a3 3"),
    of(np.cross, "3a 3a", "-first", axis=0),
]

SEQUENCES = [
    called("cumprod", "23"),
    called("cumprod", "a5b", "-middle", axis=1),
    of(np.ptp, "ab", "", 1),
    called("diff", "ab"),
    called("diff", "5b", "-twice", n=2, axis=0),
    through_numpy("diff-ends", "ab a1", lambda x, y: np.diff(x, prepend=np.float32(0.5), append=y)),
    joined(np.gradient, "34", "", 0.5),
    through_numpy(
        "gradient-uneven",
        "a5 5:positive",
        lambda y, steps: np.gradient(y, np.cumsum(steps), axis=1, edge_order=2),
    ),
    of(np.linspace, "a -", "", 4),
    of(np.linspace, "a a", "-open", 3, endpoint=False, axis=-1),
]

NUMPY = LINEAR_ALGEBRA + SPECIAL + ELEMENTWISE + DISCRETE + REARRANGING + MATRICES + SEQUENCES
