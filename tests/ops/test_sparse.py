"""SciPy's sparse matrices as constants and as data, against the same matrices made dense."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import tinygrad_gd as tg

RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(5, 4)) * (RNG.random((5, 4)) < 0.5)
W = RNG.normal(size=4)
FORMATS = ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
KINDS = [getattr(scipy.sparse, f"{name}_{family}") for name in FORMATS for family in ("array", "matrix")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "source",
    ["A @ w", "w @ A.T", "A.T @ (A @ w)", "A @ np.outer(w, w[:2])", "np.outer(w[:2], w) @ A.T", "A @ w[:, None]"],
)
def test_products_in_every_format(kind, source):
    def loss(A):
        return lambda w: np.sum(np.sin(eval(source, {"A": A, "w": w, "np": np})))

    ours, dense = loss(kind(DENSE)), loss(DENSE)
    assert ours(tg.Value(W)).item() == pytest.approx(ours(W))
    assert_allclose(tg.grad(ours)(W), tg.grad(dense)(W), atol=1e-14)
    assert_allclose(tg.hessian(ours)(W), tg.hessian(dense)(W), atol=1e-14)


@pytest.mark.parametrize("kind", KINDS)
def test_the_method_dot(kind):
    assert_allclose(tg.jacobian(kind(DENSE).dot)(W), DENSE)


def test_the_star_of_a_matrix_is_a_product():
    A = scipy.sparse.csr_matrix(DENSE)
    assert_allclose(tg.jacobian(lambda w: A * w)(W), DENSE)
    assert_allclose(tg.jacobian(lambda w: w * A.T)(W), DENSE)


def test_np_multiply_is_not_taken_for_the_star():
    square = scipy.sparse.csr_matrix(DENSE[:4])
    with pytest.raises(tg.GradientError, match="np.multiply"):
        np.multiply(square, tg.Value(DENSE[:4]))


def test_a_sparse_vector_and_whole_numbers():
    a = scipy.sparse.coo_array(np.array([0, 2, 0, 1]))
    for product in (lambda w: a @ w, lambda w: w @ a):
        value, slope = tg.value_and_grad(product)(W)
        assert value == pytest.approx(2 * W[1] + W[3])
        assert_allclose(slope, [0, 2, 0, 1])


@pytest.mark.parametrize("source", ["A * w", "w[0] * A", "A * w[0]", "A.multiply(w)", "A / w", "w + M", "np.dot(A, w)"])
def test_what_would_not_be_an_array_is_refused(source):
    if source in ("A * w", "A.multiply(w)"):
        pytest.importorskip("scipy", "1.17", reason="an older one may stumble over a Value before we are asked")
    names = {"A": scipy.sparse.csr_array(DENSE), "M": scipy.sparse.csr_matrix(DENSE), "np": np}
    with pytest.raises(tg.GradientError, match="@"):
        tg.grad(lambda w: eval(source, {**names, "w": w}).sum())(W)


def test_shapes_that_do_not_fit():
    with pytest.raises(ValueError, match=r"\(5, 4\) and \(3,\)"):
        scipy.sparse.csr_array(DENSE) @ tg.Value(W[:3])


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array])
def test_a_change_after_the_forward_pass_does_not_reach_the_gradient(kind):
    A, w = kind(DENSE), tg.Value(W)
    loss = (A @ w).sum()
    A.data *= 2
    (A.col if A.format == "coo" else A.indices)[:] = 0
    pickle.loads(pickle.dumps(loss)).backward()
    loss.backward()
    assert_allclose(w.grad, DENSE.sum(0))


def test_a_compiled_function_sees_a_change():
    A = scipy.sparse.csr_array(DENSE)
    closed = tg.jit(tg.grad(lambda w: (A @ w).sum()), "numpy")
    given = tg.jit(tg.grad(lambda w, A: (A @ w).sum()), "numpy")
    for factor in (1, 2, 4):
        for _ in range(2):
            assert_allclose(closed(W), factor * DENSE.sum(0))
            assert_allclose(given(W, A), factor * DENSE.sum(0))
        A.data *= 2
    assert closed.mode == given.mode == "replay"
    assert_allclose(given(W, scipy.sparse.csr_array(DENSE)), DENSE.sum(0))


@pytest.mark.parametrize("make", [scipy.sparse.csc_matrix, scipy.sparse.coo_array, scipy.sparse.dia_array])
@pytest.mark.parametrize("prepare", [lambda A: A, tg.constant])
def test_a_sparse_argument_is_compiled(make, prepare):
    slope = tg.jit(tg.grad(lambda w, A: np.sum((A @ w) ** 2)), "numpy")
    A = prepare(make(DENSE))
    for w in (W, 2 * W, 3 * W):
        assert_allclose(slope(w, A), 2 * DENSE.T @ DENSE @ w)
    assert slope.mode == "replay"


def test_a_function_that_changes_its_sparse_argument_does_so_once_a_call():
    def halving(w, A):
        A.data /= 2
        return (A @ w).sum()

    slope, A = tg.jit(tg.grad(halving), "numpy"), scipy.sparse.csr_array(DENSE)
    for factor in (2, 4, 8, 16):
        assert_allclose(slope(W, A), DENSE.sum(0) / factor)


def test_an_empty_row_and_a_masked_nan_have_no_slope():
    A = scipy.sparse.csr_array([[4.0, 0], [0, 0], [np.nan, 1]])
    slope = tg.grad(lambda w: np.sum(np.sqrt(A @ w)[:2]))(np.ones(2))
    assert_allclose(slope, [1, 0])


def test_it_is_drawn_and_explained():
    loss = (scipy.sparse.csr_array(DENSE) @ tg.Value(W, "w")).sum()
    assert "sparse" in tg.draw(loss).source
    assert ".T @" in str(tg.explain(loss))


X = RNG.normal(size=(300, 4)) * (RNG.random((300, 4)) < 0.4)
Y = (X @ W + RNG.logistic(size=300) > 0) * 1.0


def logit(w, X, y):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.lil_array])
def test_minimize_and_its_error_bars(kind):
    ours, dense = (tg.minimize(logit, np.zeros(4), {"X": each, "y": Y}) for each in (kind(X), X))
    assert (ours.status, ours.derivatives) == ("converged", "backprop")
    assert_allclose(ours.x, dense.x, rtol=1e-6)
    assert_allclose(ours.stderr(), dense.stderr(), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(ours)).stderr(kind="robust"), dense.stderr(kind="robust"), rtol=1e-6)


def test_the_loss_gets_a_sparse_matrix_and_the_other_data_meet_it():
    def loss(w, X, y):
        assert isinstance(X, scipy.sparse.csc_array)
        return w @ (X.T @ (X @ w)) - 2 * (X.T @ y) @ w + 0 * abs(X).sum()

    result = tg.minimize(loss, np.zeros(4), {"X": scipy.sparse.csc_array(X), "y": pd.Series(Y)})
    assert result.derivatives == "backprop"
    assert_allclose(result.x, np.linalg.lstsq(X, Y)[0], rtol=1e-6)


def test_duplicate_entries_add_up():
    twice = scipy.sparse.csr_array(([1.0, 2.0, 1.0], [1, 1, 0], [0, 2, 3]))
    result = tg.minimize(lambda w, A: np.sum((A @ w - abs(A).sum()) ** 2), np.zeros(2), {"A": twice})
    assert_allclose(result.x, [4, 4 / 3])


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_fit_cuts_it_by_rows(backend):
    settings = {"batch_size": 64, "epochs": 4, "seed": 0, "lr": 3, "backend": backend}
    ours, dense = (
        tg.fit(logit, np.zeros(4), {"X": each, "y": Y}, **settings) for each in (scipy.sparse.csc_array(X), X)
    )
    assert_allclose(ours.x, dense.x, rtol=1e-9)


def test_fit_without_a_rate():
    best = tg.minimize(logit, np.zeros(4), {"X": X, "y": Y}).loss
    result = tg.fit(logit, np.zeros(4), {"X": scipy.sparse.csr_array(X), "y": Y}, epochs=10, seed=0)
    assert result.loss == pytest.approx(best, rel=1e-3)


def test_validation_data_has_its_own_matrix():
    def run(kind):
        data, held_out = {"X": kind(X[:200]), "y": Y[:200]}, {"X": kind(X[200:]), "y": Y[200:]}
        return tg.fit(logit, np.zeros(4), data, validation=held_out, batch_size=50, epochs=4, seed=0, lr=3)

    assert_allclose(run(scipy.sparse.csr_array).x, run(np.array).x, rtol=1e-9)


def test_a_function_of_batches_is_told_to_stack_them():
    with pytest.raises(TypeError, match="vstack"):
        tg.fit(logit, np.zeros(4), lambda: [{"X": scipy.sparse.csr_array(X), "y": Y}], epochs=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_is_copied_once(kind):
    original = kind(DENSE.copy())
    A = tg.constant(original)
    original *= 2
    assert_allclose(tg.grad(lambda w: np.sum(A @ w))(W), DENSE.sum(0))
    assert np.shares_memory(tg.constant(A).data, A.data)
    with pytest.raises(ValueError, match="read-only"):
        A.data[0] = 1
    with pytest.raises(TypeError, match="expected numbers"):
        tg.Value(A)
