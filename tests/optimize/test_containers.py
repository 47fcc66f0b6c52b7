"""Frames and labelled arrays as `data` and as `start`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import tinygrad_gd as tg

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"u": RNG.normal(size=48), "group": list("abc") * 16}, index=np.arange(48)[::-1] * 3)
FRAME["y"] = 1 + 2 * FRAME.u + 0.1 * RNG.normal(size=48)
LINE, START = np.polyfit(FRAME.u, FRAME.y, 1), {"slope": 0, "base": 0}


def squares(slope, base, u, y, unused=None):
    return ((slope * u + base - y) ** 2).mean()


def converted(kind):
    if kind == "pandas":
        return FRAME
    if kind == "batches":
        return lambda: (FRAME.iloc[k : k + 16] for k in (0, 16, 32))
    library, numbers = pytest.importorskip(kind.split()[0]), {name: FRAME[name].to_numpy() for name in "uy"}
    if kind == "dask.dataframe":
        return library.from_pandas(FRAME[["u", "y"]], npartitions=2)
    if kind.startswith("polars"):
        return library.DataFrame(numbers) if kind == "polars" else {k: library.Series(v) for k, v in numbers.items()}
    return FRAME.to_xarray() if kind == "xarray" else {k: library.DataArray(v, dims="t") for k, v in numbers.items()}


@pytest.mark.parametrize("kind", ["pandas", "batches", "polars", "polars columns", "xarray", "xarray columns"])
def test_the_loss_gets_the_columns_that_it_names(kind):
    exact, rough = (
        tg.minimize(squares, START, converted(kind)),
        tg.fit(squares, START, converted(kind), 16, lr=0.1, seed=0),
    )
    assert exact.derivatives == "backprop" and list(exact.x.values()) == pytest.approx(LINE)
    assert list(rough.x.values()) == pytest.approx(LINE, abs=0.02)


def test_a_keyword_that_a_partial_has_bound_is_no_column():
    assert tg.minimize(partial(lambda m, u, y: np.mean((m - u * y) ** 2), u=2), 0, FRAME).x == pytest.approx(
        2 * FRAME.y.mean()
    )


def test_a_column_that_is_missing_is_named():
    with pytest.raises(ValueError, match="`z`.*u, group, y"):
        tg.minimize(lambda w, z: w * z, 0, FRAME)


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_a_column_keeps_its_own_meaning(kind):
    assert tg.minimize(lambda k, y: (k * y.std() - 1) ** 2, 1, converted(kind)).x == pytest.approx(1 / FRAME.y.std())


@pytest.mark.parametrize("solve", [tg.minimize, lambda *args: tg.fit(*args, 12, lr=0.05, seed=0, backend="numpy")])
def test_text_and_categories_arrive_as_they_are(solve):
    frame, means = FRAME.assign(kind=pd.Categorical(FRAME.group, list("cab"))), FRAME.groupby("group").y.mean()
    by_text = solve(lambda m, group, y: np.mean((group == "b") * (m - y) ** 2), 0, frame)
    by_codes = solve(lambda m, kind, y: np.mean((m[kind.cat.codes] - y) ** 2), np.zeros(3), frame)
    assert [by_text.x, *by_codes.x] == pytest.approx(list(means[list("bcab")]), abs=0.15)
    with pytest.raises(TypeError, match="'group'"):
        solve(lambda m, group: m * len(group), 0, lambda: [frame])


def test_a_loss_that_runs_only_on_values_keeps_the_labels():
    assert tg.minimize(lambda k, y: (k.exp() * y.std() - 1) ** 2, 0, FRAME).x == pytest.approx(-np.log(FRAME.y.std()))


def test_a_loss_that_wants_arrays_gets_them():
    data = {"X": FRAME[["u"]], "y": FRAME.y}
    loss = lambda w, X, y: np.mean((w[0] * X[:, :1] + w[1] - y[:, None]) ** 2)
    assert tg.minimize(loss, [0, 0], data).x == pytest.approx(LINE)


def test_rows_are_never_paired_by_position():
    loss, offset = lambda k, u, y: ((k * u - y) ** 2).sum(), {"u": FRAME.u.iloc[1:], "y": 2 * FRAME.u.iloc[:-1]}
    assert tg.minimize(loss, 0, offset).x == pytest.approx(2)
    with pytest.raises(ValueError, match="different labels"):
        tg.fit(loss, 0, offset)
    with pytest.raises((ValueError, tg.GradientError), match="align|label"):
        tg.minimize(lambda k, y: (k - (y > FRAME.u.sort_index()).mean()) ** 2, 0, FRAME)
    with pytest.raises(TypeError, match="np.matrix"), pytest.warns(PendingDeprecationWarning):
        tg.minimize(loss, 0, {"u": np.asmatrix(np.eye(2)), "y": np.eye(2)})


def test_xarrays_meet_by_name():
    xarray = pytest.importorskip("xarray")
    loss, table = lambda k, u, y: ((k * u - y) ** 2).sum(), xarray.DataArray([[1.0, 1], [3, 3]], dims=["a", "b"])
    assert tg.minimize(loss, 0, {"u": table, "y": xarray.DataArray([2.0, 6], dims="a")}).x == pytest.approx(2)
    with pytest.raises(ValueError, match="first dimension"):
        tg.minimize(loss, 0, {"u": table, "y": xarray.DataArray([2.0, 6], dims="b")})


def test_dask_frames():
    pytest.importorskip("pyarrow")
    frame = converted("dask.dataframe")
    assert list(tg.minimize(squares, START, frame).x.values()) == pytest.approx(LINE)
    reversed_rows = pytest.importorskip("dask.dataframe").from_pandas(FRAME.y, npartitions=2, sort=False)
    with pytest.raises(ValueError, match="different orders"):
        tg.minimize(squares, START, {"u": frame.u, "y": reversed_rows})


def test_a_series_as_start():
    loss, start = lambda p: squares(p["slope"], p["base"], FRAME.u, FRAME.y), pd.Series(START, dtype=float)
    result = tg.minimize(loss, start)
    assert result.derivatives == "backprop" and dict(result.x) == pytest.approx({"slope": LINE[0], "base": LINE[1]})
    assert list(result.stderr().index) == list(START) and result.loss_at(result.x[::-1]) == pytest.approx(result.loss)
    held = tg.minimize(loss, start, bounds=(None, pd.Series({"base": 9, "slope": 1})), fixed=["base"])
    assert list(held.x) == [1, 0] and held.at_bounds == ["x['slope']"]


def test_a_step_outside_the_domain_is_not_hidden_by_pandas_skipping_nan():
    y = FRAME.y * 100
    result = tg.minimize(lambda m, s: np.sum(np.log(s - 1) + ((y - m) / (s - 1)) ** 2 / 2), {"m": y.mean(), "s": 1e4})
    assert result.success and result.x["s"] == pytest.approx(1 + y.std(ddof=0))
    assert np.isnan(result.loss_at({"m": 0, "s": 0.5}))


def test_nan_that_pandas_skips_from_the_start_is_skipped():
    assert tg.minimize(lambda m: np.sum((FRAME.y.shift() - m) ** 2), 0).x == pytest.approx(FRAME.y[:-1].mean())
    lagged = tg.minimize(lambda s: np.sum(np.log(s) + (FRAME.y.shift() / s) ** 2 / 2), 30)
    assert lagged.x == pytest.approx(np.mean(FRAME.y[:-1] ** 2) ** 0.5) and np.isnan(lagged.loss_at(-1))
    with pytest.raises(ValueError, match="'y'.*row 0"):
        tg.minimize(lambda m, y: np.sum((y - m) ** 2), 0, FRAME.shift())
