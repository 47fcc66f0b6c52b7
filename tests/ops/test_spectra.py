"""Repeated eigenvalues and singular values: right where the loss is smooth, and loud where it is not.

Each smooth loss has a twin with no factorisation in it, which is the oracle.
"""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import eig, eigh, eigvals, eigvalsh, norm, pinv, qr, svd, svdvals
from numpy.testing import assert_allclose

import tinygrad_gd as tg

RNG = np.random.default_rng(0)
WEIGHTS, (TURN, _) = RNG.normal(size=(4, 4)), qr(RNG.normal(size=(4, 4)))
UNITARY, _ = qr(RNG.normal(size=(4, 4)) + 1j * RNG.normal(size=(4, 4)))


def with_values(*values, basis=TURN):
    return (basis * values) @ basis.conj().T


def hermitian(a):
    return (a + a.conj().mT) / 2


def of_matrix(function, a):
    values, vectors = eigh(hermitian(a))
    return (vectors * function(values)) @ vectors.conj().T


def weighed(a):
    return np.sum(a * WEIGHTS[: a.shape[0], : a.shape[1]]).real


def gram(a):
    return a.conj().T @ a


def through_svd(function, a):
    left, values, right = svd(a, full_matrices=False)
    return (left * function(values)) @ right


def through_eig(function, a):
    values, vectors = eig(a)
    return (vectors * function(values)) @ np.linalg.inv(vectors)


POINTS = {
    "identity": np.eye(4),
    "zeros": np.zeros((4, 4)),
    "a pair": with_values(1, 1, 2, 3),
    "two pairs": with_values(1, 1, 3, 3),
    "low rank": with_values(0, 0, 0, 2),
    "nearly a pair": with_values(1, 1 + 1e-12, 2, 3),
    "complex": with_values(1, 2, 2, 3, basis=UNITARY),
}
OF_VALUES = {
    "eigh": (
        lambda a: np.sum(eigh(hermitian(a))[0] ** 3),
        lambda a: np.trace(np.linalg.matrix_power(hermitian(a), 3)).real,
    ),
    "eigvalsh": (
        lambda a: np.sum(np.log(1 + eigvalsh(hermitian(a)))),
        lambda a: np.linalg.slogdet(np.eye(4) + hermitian(a))[1],
    ),
    "trace": (lambda a: np.sum(eigvalsh(hermitian(a))), lambda a: np.trace(a).real),
    "svd": (lambda a: np.sum(svd(a)[1] ** 2), lambda a: np.trace(gram(a)).real),
    "svdvals": (lambda a: np.sum(svdvals(a[:, :3]) ** 4), lambda a: np.trace(gram(a[:, :3]) @ gram(a[:, :3])).real),
}
OF_VECTORS = {
    "a square": (lambda a: weighed(of_matrix(np.square, a)), lambda a: weighed(hermitian(a) @ hermitian(a))),
    "an inverse": (
        lambda a: weighed(of_matrix(lambda w: 1 / (1 + w), a)),
        lambda a: weighed(np.linalg.inv(np.eye(4) + hermitian(a))),
    ),
    "one element": (lambda a: of_matrix(lambda w: w - 1, a)[0, 1].real, lambda a: hermitian(a)[0, 1].real),
    "svd": (lambda a: weighed(through_svd(lambda s: s**3, a)), lambda a: weighed(a @ gram(a))),
    "wide svd": (lambda a: weighed(through_svd(lambda s: s, a[:3])), lambda a: weighed(a[:3])),
    "qr": (lambda a: weighed(np.matmul(*qr(a))), weighed),
    "eig": (lambda a: weighed(through_eig(np.square, a + 0j)), lambda a: weighed(a @ a)),
}


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("name", OF_VALUES)
def test_a_symmetric_function_of_the_values_has_two_derivatives(name, point):
    (loss, twin), a = OF_VALUES[name], POINTS[point]
    assert_allclose(tg.grad(loss)(a), tg.grad(twin)(a), atol=1e-12)
    assert_allclose(tg.hvp(loss, a, WEIGHTS), tg.hvp(twin, a, WEIGHTS), atol=1e-7)


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("name", OF_VECTORS)
def test_a_function_of_the_matrix_has_its_gradient(name, point):
    (loss, twin), a = OF_VECTORS[name], POINTS[point]
    assert_allclose(tg.grad(loss)(a), tg.grad(twin)(a), atol=1e-7)


@pytest.mark.parametrize("a", [np.eye(4), POINTS["complex"], np.diag([1, 2, 3, 4 + 0j])])
def test_factors_from_separate_calls(a):
    loss = lambda a: weighed((eigh(a)[1] * eigvalsh(a)) @ eigh(a)[1].conj().T)
    assert_allclose(tg.grad(lambda a: loss(hermitian(a)))(a), hermitian(WEIGHTS), atol=1e-7)


def test_a_whole_hessian():
    loss, twin = OF_VALUES["eigvalsh"]
    assert_allclose(tg.hessian(loss)(np.eye(4)), tg.hessian(twin)(np.eye(4)), atol=1e-9)


@pytest.mark.parametrize("scale", [1, 30])
def test_the_exponential_against_scipy_through_backward(scale):
    """At the larger scale it bends too soon for the first step."""
    start = tg.Value(scale * with_values(-1, 1, 1, 0.5))
    a = hermitian(start)
    weighed(of_matrix(np.exp, a)).backward()
    want = hermitian(scipy.linalg.expm_frechet(start.data, WEIGHTS)[1])
    assert_allclose(start.grad, want, atol=1e-7 * abs(want).max())
    assert_allclose(a.grad, want, atol=1e-7 * abs(want).max())


def test_single_precision():
    loss, twin = OF_VECTORS["a square"]
    a = POINTS["a pair"].astype(np.float32)
    assert_allclose(tg.grad(loss)(a), tg.grad(twin)(a), atol=2e-2)


def test_a_vector_of_its_own_is_exact_beside_equal_values():
    a = with_values(0, 0, 0, 2)
    top = TURN[:, 3]
    want = hermitian(np.outer(WEIGHTS[0] - top * (top @ WEIGHTS[0]), top)) * (top @ WEIGHTS[0])
    for vector in (lambda a: eigh(hermitian(a))[1][:, -1], lambda a: svd(hermitian(a))[2][0]):
        loss = lambda a, vector=vector: (vector(a) @ WEIGHTS[0]) ** 2
        assert_allclose(tg.grad(loss)(a), want, atol=1e-14)
        compiled = tg.jit(tg.grad(loss), backend="numpy")
        assert_allclose([compiled(a), compiled(a)], [want, want], atol=1e-14)
        assert compiled.mode == "replay"


def test_the_space_of_a_pair():
    loss = lambda a: weighed(eigh(hermitian(a))[1][:, :2] @ eigh(hermitian(a))[1][:, :2].T)
    assert_allclose(tg.grad(loss)(POINTS["a pair"]), tg.grad(loss)(with_values(1, 1 + 1e-7, 2, 3)), atol=1e-6)


def test_a_steep_smooth_loss_is_no_kink():
    a = with_values(0, 0, 0, 2)
    gradient = tg.grad(lambda a: np.sum(np.log(eigvalsh(hermitian(a)) + 1e-10)))(a)
    assert_allclose(gradient, np.linalg.inv(a + 1e-10 * np.eye(4)), atol=1e6)


def test_the_nuclear_norm_of_a_product_of_low_rank():
    u, v = WEIGHTS[:, :1], WEIGHTS[1:2]
    assert_allclose(tg.grad(lambda u: svdvals(u @ v).sum())(u), u / norm(u) * norm(v))


def test_compiled_code_steps_aside_for_a_limit():
    loss, twin = OF_VECTORS["a square"]
    for points in ([WEIGHTS, np.eye(4)], [np.eye(4), WEIGHTS]):
        compiled = tg.jit(tg.grad(loss), backend="numpy")
        for a in points:
            assert_allclose(compiled(a), tg.grad(twin)(a), atol=1e-7)


NOT_SMOOTH = {
    "the largest eigenvalue": lambda a: eigvalsh(a)[-1],
    "the same by eigh": lambda a: eigh(a)[0][-1],
    "the same by eig": lambda a: np.sort(eigvals(a).real * [1, 2, 3, 4])[-1],
    "a gap": lambda a: np.diff(eigvalsh(a))[0],
    "the largest singular value": lambda a: svdvals(a)[0],
    "one vector": lambda a: eigh(a)[1][0, 0] ** 2,
    "one singular vector": lambda a: svd(a)[0][0, 0] ** 2,
    "a gap times a vector": lambda a: np.diff(eigh(a)[0])[0] * eigh(a)[1][0, 0] ** 2,
    "a corner at the pair": lambda a: weighed(of_matrix(lambda w: abs(w - 1), a)),
    "the polar factor of a singular matrix": lambda a: weighed(through_svd(np.ones_like, a * [1, 2, 3, 0])),
    "a sign that flips nearby": lambda a: weighed(of_matrix(np.square, a)) + qr(a)[1][0, 0],
    "a dependent column": lambda a: weighed(qr(a[:, [0, 0, 1]])[0]),
}


@pytest.mark.parametrize("name", NOT_SMOOTH)
def test_what_is_not_smooth_is_loud(name):
    with pytest.warns(tg.GradientWarning, match="may be"):
        tg.grad(NOT_SMOOTH[name])(np.eye(4))


@pytest.mark.parametrize(
    "loss, a",
    [
        (lambda a: norm(a, 2), np.eye(2)),
        (lambda a: norm(a, "nuc"), np.diag([1.0, 0])),
        (lambda a: np.sum(abs(eigvalsh(a))), np.diag([1.0, 0])),
        (lambda a: np.ptp(eigvalsh(a)) ** 2, np.eye(2)),
    ],
)
def test_a_second_derivative_at_a_kink_is_loud(loss, a):
    with pytest.warns(tg.GradientWarning):
        tg.hessian(loss)(a)


def test_a_defective_matrix_is_right_or_loud():
    jordan = np.array([[1.0, 1], [0, 1]])
    assert_allclose(tg.grad(lambda a: np.sum(eigvals(a + 0j) ** 2).real)(jordan), 2 * jordan.T, atol=1e-7)
    with pytest.warns(tg.GradientWarning):
        tg.grad(lambda a: abs(eigvals(a)).max())(jordan)


def test_tied_singular_values_share_a_norm():
    assert_allclose(tg.grad(lambda a: norm(a, 2))(TURN), TURN / 4, atol=1e-15)


def test_a_cutoff_that_leaves_out_more_than_rounding():
    a, along = with_values(0.1, 0.2, 2, 3), TURN * WEIGHTS
    want = (pinv(a + 1e-6 * along, 0.3) - pinv(a - 1e-6 * along, 0.3)) / 2e-6
    assert_allclose(tg.jvp(lambda a: pinv(a, 0.3), a, along), want, atol=1e-8)


@pytest.mark.parametrize(
    "loss, a, choice",
    [
        (lambda a: svd(a)[0][1, 0].real, UNITARY * [1, 2, 3, 4], "phase"),
        (lambda a: svd(a)[0][0, 3], WEIGHTS[:, :2], "full_matrices=False"),
        (lambda a: qr(a, "complete")[0][0, 3], WEIGHTS[:, :2], "mode='reduced'"),
    ],
)
def test_a_loss_that_depends_on_lapacks_choice_is_refused(loss, a, choice):
    with pytest.raises(tg.GradientError, match=choice):
        tg.grad(loss)(a)


def test_forward_mode_is_loud_too():
    with pytest.warns(tg.GradientWarning):
        tg.jvp(eigvalsh, np.eye(4), WEIGHTS)


@pytest.mark.parametrize("part", [1, 1 + 0.5j])
def test_a_cholesky_factor_of_several_blocks(part):
    half = np.random.default_rng(1).normal(size=(2, 150, 150))
    a = gram(half[0] + part * half[1]) + np.eye(150)
    loss = lambda a: 2 * np.sum(np.log(np.diag(np.linalg.cholesky(hermitian(a))).real))
    inverse = np.linalg.inv(a)
    assert_allclose(tg.grad(loss)(a), inverse, atol=1e-13)
    assert_allclose(tg.hvp(loss, a, np.eye(150)), -inverse @ inverse, atol=1e-13)


@pytest.mark.parametrize("noise", [1e-2, 1e-6])
def test_a_gaussian_process_whose_kernel_has_many_tiny_eigenvalues(noise):
    x = np.linspace(0, 5, 30)
    kernel = lambda p: np.exp(-p[0] * (x[:, None] - x) ** 2) + p[1] * np.eye(30)

    def loss(p):
        values, vectors = eigh(kernel(p))
        return np.sum((vectors.T @ np.sin(x)) ** 2 / values + np.log(values))

    twin = lambda p: np.sin(x) @ np.linalg.solve(kernel(p), np.sin(x)) + np.linalg.slogdet(kernel(p))[1]
    assert_allclose(tg.grad(loss)([0.5, noise]), tg.grad(twin)([0.5, noise]), rtol=1e-5)


def test_a_small_kink_is_not_lost_in_the_rounding_of_small_steps():
    with pytest.warns(tg.GradientWarning):
        tg.grad(lambda a: weighed(of_matrix(lambda w: w + 1e-5 * abs(w - 1), a)))(POINTS["a pair"])


@pytest.mark.parametrize("a", [np.eye(4), POINTS["two pairs"], POINTS["complex"], with_values(1, 1 + 1e-7, 2, 3)])
@pytest.mark.parametrize("name", ["an inverse", "svd", "eig"])
def test_a_function_of_the_matrix_has_its_second_and_forward_derivatives(name, a):
    loss, twin = OF_VECTORS[name]
    assert_allclose(tg.hvp(loss, a, WEIGHTS), tg.hvp(twin, a, WEIGHTS), atol=1e-6)
    assert_allclose(tg.jvp(loss, a, WEIGHTS), tg.jvp(twin, a, WEIGHTS), atol=1e-7)


RING = np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0)
LEVELS = np.sort(2 * np.cos(np.arange(8) * np.pi / 4))


def test_levels_that_a_symmetry_keeps_equal():
    levels = lambda p: eigvalsh(p[0] ** 2 * RING + p[1] * np.eye(8))
    twin = lambda p: p[0] ** 2 * LEVELS + p[1]
    misfit = lambda f: lambda p: np.sum((f(p) - np.arange(8)) ** 2)
    p = np.array([0.7, 1.3])
    assert_allclose(tg.jacobian(levels)(p), tg.jacobian(twin)(p), atol=1e-8)
    assert_allclose(tg.hessian(misfit(levels))(p), tg.hessian(misfit(twin))(p), atol=1e-6)


@pytest.mark.parametrize("size", [1, 1e-6])
def test_levels_that_part_at_second_order_are_loud(size):
    with pytest.warns(tg.GradientWarning):
        tg.hessian(lambda p: eigvalsh(POINTS["a pair"] + size * p**2 * hermitian(WEIGHTS))[0])(0.0)


@pytest.mark.parametrize("values", [eigvalsh, lambda a: eigh(a)[0], lambda a: svdvals(a)[::-1]])
def test_a_value_of_its_own_has_an_exact_hessian_beside_equal_ones(values, monkeypatch):
    monkeypatch.setattr("tinygrad_gd.engine.pullback.as_limits", None)
    change = TURN.T @ hermitian(WEIGHTS) @ TURN
    curvature = tg.hessian(lambda p: values(with_values(1, 1, 1, 3) + p * hermitian(WEIGHTS))[-1])(0.0)
    assert_allclose(curvature, np.sum(change[3, :3] ** 2), rtol=1e-13)  # second-order perturbation theory


@pytest.mark.parametrize("coupling", [0.7, 1, 2.3])
def test_a_limit_of_zero_whose_size_shrinks_with_the_step(coupling):
    two_spins = np.array([[1, 0, 0, 0], [0, -1, 2, 0], [0, 2, -1, 0], [0, 0, 0, 1]])
    triplet = lambda p: eigvalsh(p[0] * two_spins + p[1] * np.eye(4))[-1]
    assert_allclose(tg.hessian(triplet)(np.array([coupling, 0.3])), 0, atol=1e-10)


@pytest.mark.parametrize("place", range(4))
def test_a_kink_with_two_sides_is_loud_whichever_way_the_random_moves_go(place):
    with pytest.warns(tg.GradientWarning):
        tg.grad(lambda a: weighed(of_matrix(abs, a)))(np.diag(np.roll([0.0, 1, 1, 2], place)))


def test_a_simple_eigenvalue_beside_a_defective_one():
    jordan = np.diag(np.ones(6), 1) + np.diag([3.0, 0, 0, 0, 0, 0, 0])
    basis = np.random.default_rng(0).normal(size=(7, 7))
    a, right, left = basis @ jordan @ np.linalg.inv(basis), basis[:, 0], 3.0 ** -np.arange(7) @ np.linalg.inv(basis)
    assert_allclose(tg.grad(lambda a: abs(eigvals(a)).max())(a), np.outer(left, right), atol=1e-7)


def test_a_tiny_singular_value_is_no_tip_to_a_logarithm():
    assert_allclose(tg.grad(lambda a: np.log(svdvals(a)).sum())(np.diag([1, 1e-20])), np.diag([1, 1e20]))


@pytest.mark.parametrize("gap", [1e-14, 1e-13, 1e-11, 1e-9])
def test_vectors_from_two_factorisations_of_one_matrix_keep_their_digits(gap):
    turn, weights, change = np.random.default_rng(0).normal(size=(3, 3, 3))
    basis = np.linalg.qr(turn)[0]

    def loss(t):
        a = (basis * [1, 1 + gap, 2]) @ basis.T + t * (change + change.T)
        (values, left), right = np.linalg.eigh(a), np.linalg.eigh(a)[1]
        return np.sum(weights * ((left * np.exp(values)) @ right.T))

    assert tg.grad(loss)(0.0) == pytest.approx((loss(1e-5) - loss(-1e-5)) / 2e-5, rel=1e-6)


def test_a_hessian_at_a_kink_seeks_its_limit_once(monkeypatch):
    searches = []
    monkeypatch.setattr("tinygrad_gd.engine.pullback.as_limits", lambda *args: searches.append(args) or {})
    with pytest.warns(tg.GradientWarning):
        tg.hessian(lambda a: eigvalsh(a)[-1])(np.eye(4))
    assert len(searches) == 2  # for the gradient, and for the first row


@pytest.mark.parametrize("keep", [np.tril, np.triu, lambda a: scipy.linalg.block_diag(a[:70, :70], a[70:, 70:])])
def test_a_large_system_with_an_empty_corner(keep):
    rng = np.random.default_rng(2)
    a, b = keep(rng.normal(size=(141, 141)) + 20 * np.eye(141)), rng.normal(size=(2, 141, 3))
    value, (by_a, by_b) = tg.value_and_grad(lambda a, b: np.sum(np.linalg.solve(a, b) ** 2), (0, 1))(a, b)
    x = np.linalg.solve(a, b)
    assert_allclose(value, np.sum(x**2), rtol=1e-13)
    assert_allclose(by_b, 2 * np.linalg.solve(a.T, x), atol=1e-15)
    assert_allclose(by_a, -np.sum(by_b @ x.mT, 0), atol=1e-15)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_singular_matrix_whose_log_determinant_is_left_out(dtype):
    def loss(stack):
        signs, logs = np.linalg.slogdet(stack)
        return np.sum(np.where(signs != 0, logs, 0))

    stack, inverse = np.array([WEIGHTS, np.ones((4, 4))], dtype), np.linalg.inv(WEIGHTS)
    assert_allclose(tg.grad(loss)(stack), [inverse.T, np.zeros((4, 4))])
    curvature = tg.hvp(loss, stack, np.array([TURN, TURN], dtype))
    assert_allclose(curvature, [-(inverse @ TURN @ inverse).T, np.zeros((4, 4))])


def test_one_long_right_hand_side_and_a_large_triangle():
    """At this size the triangles' patterns are views, and the outer product is by broadcasting."""
    rng = np.random.default_rng(0)
    root, y = rng.normal(size=(100, 100)), rng.normal(size=100)
    a = root @ root.T + 100 * np.eye(100)
    x = np.linalg.solve(a, y)
    by_solve = tg.grad(lambda a: y @ np.linalg.solve(a, y))(a)
    by_cholesky = tg.grad(lambda a: np.sum(np.linalg.solve(np.linalg.cholesky(a), y) ** 2))(a)
    assert_allclose(by_solve, -np.outer(x, x), atol=1e-16)
    assert_allclose(by_cholesky, -2 * np.tril(np.outer(x, x)) + np.diag(x * x), atol=1e-16)
