"""The drop-in modules as modules, and the corners of `special` and `linalg`. Their rows are in `operations/`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_gd as tg
from tinygrad_gd import scipy as ours
from tinygrad_gd.scipy import linalg, special

A = np.array([[2.0, 0.5], [0.3, 1.0]])


def test_scipy_is_imported_only_on_demand():
    code = """
import pickle, sys, tinygrad_gd
assert "scipy" not in sys.modules and "tinygrad_gd.ops.special.declare" not in sys.modules
pickle.load(sys.stdin.buffer).backward()
from tinygrad_gd import scipy
scipy.linalg.expm
assert "scipy.stats" not in sys.modules
"""
    graph = scipy.special.gammaln(linalg.expm(tg.Value(A))).sum()
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(graph), check=True)


def test_other_names_are_scipys():
    assert ours.optimize is scipy.optimize and ours.__version__ == scipy.__version__
    assert (linalg.schur, special.gammaln) == (scipy.linalg.schur, scipy.special.gammaln)
    names = {}
    exec("from tinygrad_gd.scipy.special import *", names)
    assert names["logsumexp"] is special.logsumexp and "erf" in names and "erf" in dir(special)
    assert not hasattr(linalg, "no_such_thing")


def test_plain_arrays_go_to_scipy():
    assert np.array_equal(linalg.cho_factor(A)[0], scipy.linalg.cho_factor(A)[0])
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.solve(A * np.nan, A)


def test_an_option_that_we_lack_is_refused_unless_all_is_constant():
    assert_allclose(linalg.eigh(tg.constant(A), A, type=2)[0], scipy.linalg.eigh(A, A, type=2)[0])
    with pytest.raises(tg.GradientError, match="scipy.linalg.eigh` with `type`"):
        linalg.eigh(tg.Value(A), A, type=2)


def test_eigenvectors_point_as_scipys_do():
    for a in np.random.default_rng(0).normal(size=(5, 4, 4)):
        assert_allclose(linalg.eigh(tg.Value(a))[1].data, scipy.linalg.eigh(a)[1], atol=1e-12)


def test_a_weight_of_zero_hides_a_huge_term_and_still_has_a_slope():
    value, slope = tg.value_and_grad(lambda a: special.logsumexp(a, b=[0, 1, 1]))(np.array([1e4, 1, 1]))
    assert_allclose([value, *slope], [1 + np.log(2), 0, 0.5, 0.5])
    assert_allclose(tg.grad(lambda b: special.logsumexp([1.0, 0.0], b=b))(np.array([0.0, 1.0])), [np.e, 1])


def test_lists_of_values():
    assert tg.grad(lambda x: special.logsumexp([x, 0.0]))(0.0) == 0.5
    assert tg.grad(lambda x: linalg.det([[x, 1], [1, x]]))(3.0) == pytest.approx(6)
    assert tg.grad(lambda x: linalg.cho_solve([x * np.eye(1), True], [1.0])[0])(2.0) == -2 / 2**3


def test_a_call_is_drawn_as_one_step():
    loss = ours.stats.gamma.logsf([1.0, 2.0], tg.Value(2.0, "a"), scale=linalg.expm(tg.Value(A))[0, 0]).sum()
    assert "gamma.logsf(" in str(tg.explain(loss)) and "gamma.logsf" in tg.draw(loss).source


def test_the_slope_of_expm_keeps_its_digits_beside_a_huge_gradient():
    want = scipy.linalg.expm_frechet(A.T, np.ones((2, 2)))[1]
    assert_allclose(tg.grad(lambda a: 1e150 * linalg.expm(a).sum())(A), 1e150 * want, rtol=1e-13)


def test_the_corners_of_the_bands_are_never_read():
    bands = np.array([[np.nan, 1], [3, 4], [2, np.nan]])
    slope = tg.grad(lambda bands: linalg.solve_banded((1, 1), bands, [1.0, 2.0]).sum())(bands)
    dense = tg.grad(lambda a: np.linalg.solve(a, [1.0, 2.0]).sum())(np.array([[3.0, 1], [2, 4]]))
    assert_allclose(slope, [[0, dense[0, 1]], np.diag(dense), [dense[1, 0], 0]])


def test_what_is_not_finite_gives_nan():
    assert np.isnan(linalg.solve_sylvester(tg.Value(A) * np.nan, A, A).data).all()


def test_shapes_that_do_not_fit():
    with pytest.raises(ValueError, match="square"):
        linalg.expm(tg.Value(np.ones((2, 3))))
    with pytest.raises(ValueError, match="2 equations"):
        linalg.cho_solve((tg.Value(A), True), np.ones(3))
