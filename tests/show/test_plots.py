"""The plots, checked by what is on their axes."""

import math
import sys

import numpy as np
import pytest

import tinygrad_gd as tg

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def parabola(x):
    return (x + 8) ** 2


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("run, sign", [(tg.minimize, 1), (tg.maximize, -1)])
@pytest.mark.parametrize("start", [-3.0, [-3.0], {"x": -3.0}])
def test_one_parameter_gives_the_path_on_the_curve(run, sign, start):
    result = run(lambda x: sign * parabola(x).sum(), start, lr=0.2)
    curve, path, *_ = result.plot().lines
    for line in (curve, path):
        np.testing.assert_allclose(line.get_ydata(), sign * parabola(line.get_xdata()), atol=1e-12)
    assert path.get_xdata()[[0, 1, -1]] == pytest.approx([-3, -5, -8])


def test_two_parameters_give_the_path_on_contours():
    ax = tg.minimize(lambda a, b: a**2 + 4 * b**2, {"a": -4, "b": 2}, lr=0.2).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b") and "converged" in ax.get_title()
    np.testing.assert_allclose(ax.lines[0].get_xydata()[:2], [[-4, 2], [-2.4, -1.2]])
    [contours] = ax.collections
    a, b = contours.get_paths()[4].vertices[:10].T
    np.testing.assert_allclose(a**2 + 4 * b**2, contours.levels[4], rtol=0.02)


def test_contours_keep_their_level_in_a_narrow_valley():
    loss = lambda a, b: 100 * (b - a**2) ** 2 + (1 - a) ** 2
    [contours] = tg.minimize(loss, {"a": -1.2, "b": 1}).plot().collections
    np.testing.assert_allclose(loss(*contours.get_paths()[0].vertices.T), contours.levels[0], rtol=0.1)


def test_a_function_that_raises_outside_its_domain_leaves_a_gap():
    x, heights = tg.plot_tangent(math.log, 1).lines[0].get_data()
    np.testing.assert_allclose(np.ma.filled(heights, np.nan), [math.log(t) if t > 0 else np.nan for t in x])


def test_more_parameters_give_the_loss_curve():
    result = tg.minimize(lambda w: (w**2).sum(), np.ones(3), lr=0.2)
    ax = result.plot()
    assert ax.get_yscale() == "log" and ax.lines[0].get_ydata().tolist() == result.history.loss.tolist()


@pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")
@pytest.mark.parametrize(
    "loss, start, lr",
    [
        (parabola, -8.0, 0.1),
        (parabola, -3.0, 1.5),
        (lambda x: x**4, 3.0, 1e30),
        (lambda x: x - np.log(x), 0.1, 0.05),
        (lambda x: (x**4).sum(), [3.0, 1.0], 1.0),
        (lambda x: 0 * x.sum(), [3.0, 1.0], 1.0),
    ],
)
def test_runs_that_stand_still_diverge_or_near_an_edge_can_be_plotted(loss, start, lr):
    ax = tg.minimize(loss, start, lr=lr).plot()
    ax.figure.canvas.draw()
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()


def test_results_are_compared_under_their_labels():
    runs = [tg.minimize(parabola, -3.0, lr=lr) for lr in (0.1, 0.4)]
    assert legend(tg.plot_results(runs)) == ["gd, lr=0.1", "gd, lr=0.4"]
    assert legend(tg.plot_results(runs[0])) == ["gd, lr=0.1"]
    labels = ["_first", r"$\broken^$"]
    ax = tg.plot_results(dict(zip(labels, runs, strict=True)))
    ax.figure.canvas.draw()
    assert legend(ax) == labels
    assert [line.get_xdata()[-1] for line in ax.lines] == [run.iterations for run in runs]


def test_fits_are_compared_by_epoch():
    loss, data = lambda w, y: ((w - y) ** 2).mean(), {"y": np.arange(8.0)}
    ax = tg.plot_results(tg.fit(loss, {"w": 20}, data, batch_size=size, epochs=4, lr=0.1, seed=0) for size in (2, 4))
    assert ax.get_xlabel() == "epoch"
    assert [line.get_xdata().tolist() for line in ax.lines] == [[0, 1, 2, 3, 4]] * 2


def test_a_parameters_name_is_not_read_as_mathematics():
    ax = tg.minimize(lambda **point: parabola(point["$^$"]), {"$^$": 0.0}).plot()
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == "$^$"


def test_the_tangent_touches_the_curve():
    given = plt.subplots()[1]
    assert tg.plot_tangent(lambda t: t**2, 3, (0, 5), given) is given and given.get_xlabel() == "t"
    t, heights = given.lines[1].get_data()
    np.testing.assert_allclose(heights, 6 * t - 9, atol=1e-6)
    assert (t[0], t[-1]) == (0, 5) and legend(given)[1] == "tangent at 3: slope 6"


def test_the_step_error_is_least_between_rounding_and_curvature():
    steps, errors = tg.plot_step_error(np.sin, 1.0).lines[0].get_data()
    assert 1e-7 < steps[np.argmin(errors)] < 1e-4
    assert errors[-1] == pytest.approx(np.cos(1) - np.sin(2) / 2)


def test_bad_input():
    for plot in (tg.plot_tangent, tg.plot_step_error):
        with pytest.raises(ValueError, match="one number"):
            plot(np.sin, [1.0, 2.0])
    with pytest.raises(ValueError, match="no results"):
        tg.plot_results([])


def test_without_matplotlib_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        tg.plot_tangent(np.sin, 1.0)
