"""Linear algebra where a formula would divide by 0: singular matrices, repeated values and zero norms."""

import importlib.util
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value, linalg
from tinygrad_nu.ops.tuned import solving

pytestmark = pytest.mark.filterwarnings("error")
ROTATION = np.linalg.qr(np.arange(9.0).reshape(3, 3) ** 2).Q
TWICE = ROTATION @ np.diag([1.0, 1.0, 3.0]) @ ROTATION.T  # the two 1s come out equal only to rounding
TALL = np.array([[1.0, 2], [0, 1], [3, -1], [2, 2]])
RANK_ONE = np.outer([1.0, 2, 3, 4], [1.0, -1, 2])


def symmetrised(f):
    return lambda a: f((a + a.T) / 2)


def differences(f, a, step=1e-6):
    moves = step * np.eye(a.size).reshape(a.size, *a.shape)
    return np.reshape([(f(a + move).item() - f(a - move).item()) / (2 * step) for move in moves], a.shape)


def leibniz(a):
    return np.cross(a[0], a[1]) @ a[2]


@pytest.mark.parametrize(
    "a", [np.arange(1.0, 10).reshape(3, 3), RANK_ONE[:3], np.zeros((3, 3)), np.eye(3), -TWICE]
)
def test_the_determinant_is_smooth_at_singular_matrices(a):
    for derivative in (tn.grad, tn.hessian):
        assert_allclose(derivative(linalg.det)(a).numpy(), derivative(leibniz)(a).numpy(), atol=1e-12)


def test_a_batch_with_one_singular_matrix():
    batch = np.stack([TWICE, np.diag([2.0, 0, 3])])
    expected = [tn.grad(leibniz)(a).numpy() for a in batch]
    assert_allclose(tn.grad(lambda a: linalg.det(a).sum())(batch).numpy(), expected, atol=1e-12)


def top_direction(a):
    return (linalg.eigh(a).eigenvectors[:, -1] @ np.array([1.0, 2, 4])) ** 2


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (symmetrised(lambda a: (linalg.eigh(a)[0] ** 3).sum()), np.eye(3)),
        (symmetrised(lambda a: tn.log(linalg.eigvalsh(a)).sum()), TWICE),
        (symmetrised(top_direction), TWICE),
        (lambda a: linalg.norm(a, "nuc"), np.eye(4, 3)),
        (lambda a: linalg.norm(a, 2), RANK_ONE),
        (lambda a: (linalg.svd(a).S ** 2).sum(), RANK_ONE.T),
        (lambda a: linalg.svd(a).U[1, 0] ** 2, RANK_ONE),
        (lambda a: linalg.svd(a).Vh[-1, 0] ** 2, TALL[:3].T),
        (lambda a: (linalg.svd(a).U[0, 2:] ** 2).sum(), TALL),
        (lambda a: linalg.pinv(a).sum(), np.eye(4, 3)),
    ],
)
def test_repeated_values_do_no_harm_unless_their_vectors_are_used(f, a):
    assert_allclose(tn.grad(f)(a).numpy(), differences(f, a), atol=1e-7)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: linalg.eigh(a).eigenvectors[0, 0], TWICE),
        (lambda a: linalg.svd(a).Vh[1, 0], np.eye(3)),
        (lambda a: linalg.svd(a).U[0, 3], TALL),
        (lambda a: linalg.svd(a).U[0, 3], RANK_ONE),
        (lambda a: linalg.svd(a, full_matrices=False).U[0, 1], RANK_ONE[:, :2]),
    ],
)
def test_a_vector_that_is_not_unique_gives_nan_and_a_warning(f, a):
    with pytest.warns(RuntimeWarning, match=r"test_linalg\.py.*not unique"):
        assert np.isnan(tn.grad(f)(a).numpy()).any()


@pytest.mark.parametrize("a", [np.eye(3), TWICE, np.zeros((3, 3))])
def test_a_second_derivative_at_a_repeated_value_is_never_a_wrong_number(a):
    with pytest.warns(RuntimeWarning):
        found = tn.hessian(symmetrised(lambda a: (linalg.eigvalsh(a) ** 2).sum()))(a).numpy()
    right = tn.hessian(symmetrised(lambda a: (a**2).sum()))(a).numpy()
    assert (~np.isfinite(found) | np.isclose(found, right)).all()


def test_the_pseudo_inverse_along_a_path_of_constant_rank():
    def f(v):
        return (linalg.pinv(tn.outer(v, v[:2]), rcond=1e-13) * np.arange(6).reshape(2, 3)).sum()

    v = np.array([1.0, -2, 0.5])
    assert_allclose(tn.grad(f)(v).numpy(), differences(f, v), atol=1e-7)


@pytest.mark.parametrize("ord", [None, 0.5, 1, 2, 3, np.inf])
def test_a_norm_has_no_slope_at_0(ord):
    assert tn.grad(lambda x: linalg.norm(x, ord))(np.zeros(3)).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda a: np.linalg.solve(a, np.ones(2)),
            r"solve\(a \(2, 2\), b \(2, 1\)\): the matrix is singular",
        ),
        (lambda a: linalg.solve_triangular(a, np.ones(2), lower=True), "the matrix is singular"),
        (np.linalg.inv, "the matrix is singular"),
        (np.linalg.cholesky, "not positive definite. If only rounding"),
        (lambda a: np.linalg.slogdet(a).logabsdet.backward(), "the matrix is singular"),
        (lambda a: np.linalg.solve(a, np.ones((3, 2))), r"solve for b\[..., None\]"),
    ],
)
def test_errors_are_numpys_kind_and_name_the_line(call, message):
    with pytest.raises(np.linalg.LinAlgError, match=rf"test_linalg\.py.*{message}"):
        call(Value([[1.0, 0], [0, 0]], requires_grad=True))


@pytest.mark.parametrize("name", ["eigh", "svd", "slogdet"])
def test_results_have_numpys_fields(name):
    ours, numpys = getattr(np.linalg, name)(Value(TWICE, requires_grad=True)), getattr(np.linalg, name)(TWICE)
    assert ours._fields == numpys._fields and all(isinstance(part, Value) for part in ours)


def test_a_triangular_solve_needs_no_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.setattr(solving, "_routine", solving._routine.__wrapped__)
    assert importlib.util.find_spec("scipy") is None
    assert linalg.solve_triangular([[2.0, 9], [1, 1]], [2.0, 3], lower=True).tolist() == [1, 2]
    with pytest.raises(ImportError, match=r"gammaln needs SciPy: pip install"):
        tn.gammaln(2.0)
