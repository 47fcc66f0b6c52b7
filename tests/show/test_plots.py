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


# Several runs, noisy runs and runs that diverge


def bowl(a, b):
    return a**2 + 4 * b**2


def paths(ax):
    return [line for line in ax.lines if line.get_marker() == "."]


CORNER = {"a": -4.0, "b": 2.0}
ROWS = {"y": np.random.default_rng(0).normal(size=(50, 2))}
quiet = pytest.mark.filterwarnings("ignore::tinygrad_gd.ConvergenceWarning")


def distance(p, y):
    return ((p - y) ** 2).mean()


@pytest.mark.parametrize("one_by_one", [False, True])
def test_several_runs_share_one_set_of_contours(one_by_one):
    runs, ax = [tg.minimize(bowl, CORNER, lr=lr) for lr in (0.05, 0.1, 0.2)], plt.subplots()[1]
    [own] = ax.plot([0], [0], "x")
    for some in runs if one_by_one else [runs]:
        tg.plot_paths(some, ax)
    assert len(ax.collections) == 1 and own in ax.lines and [text.get_text() for text in ax.texts].count("start") == 1
    assert legend(ax) == ["gd, lr=0.05", "gd, lr=0.1", "gd, lr=0.2"]
    assert [line.get_ydata()[1] for line in paths(ax)] == pytest.approx([1.2, 0.4, -1.2])
    colours = [line.get_color() for line in paths(ax)]
    assert len(set(colours)) == 3 and colours == [line.get_color() for line in tg.plot_results(runs).lines]
    ax.clear()
    assert len(paths(runs[0].plot(ax))) == 1


def test_loss_curves_that_are_added_one_by_one_keep_their_labels():
    ax = None
    for lr in (0.1, 0.2):
        ax = tg.minimize(lambda w: (w**2).sum(), np.ones(3), lr=lr).plot(ax)
    assert legend(ax) == ["gd, lr=0.1", "gd, lr=0.2"] and ax.lines[0].get_color() != ax.lines[1].get_color()


def test_runs_on_different_losses_say_whose_contours_they_are_on():
    runs = {"$^$": tg.minimize(bowl, CORNER), "other": tg.minimize(lambda a, b: bowl(a - 1, b), CORNER)}
    ax = tg.plot_paths(runs)
    ax.figure.canvas.draw()
    assert ax.get_title().endswith("those of: $^$")
    ax = tg.plot_paths([tg.minimize(parabola, 0.0), tg.maximize(lambda x: -parabola(x), 0.0)])
    assert sum(len(line.get_xdata()) == 300 for line in ax.lines) == 2


def test_paths_that_cannot_share_a_picture_are_refused():
    with pytest.raises(ValueError, match="same parameters"):
        tg.plot_paths([tg.minimize(bowl, CORNER), tg.minimize(parabola, 0.0)])
    with pytest.raises(ValueError, match="one or two real parameters"):
        tg.plot_paths(tg.minimize(lambda w: (w**2).sum(), np.ones(3)))


@quiet
def test_each_step_of_stochastic_descent_is_drawn():
    runs = [tg.fit(distance, np.array([5.0, 5]), ROWS, batch_size=size, epochs=2, lr=0.1) for size in (1, 10, None)]
    ax = tg.plot_paths(runs)
    assert [len(line.get_xdata()) for line in paths(ax)] == [101, 11, 3]
    assert legend(ax) == ["gd, lr=0.1, batch_size=1", "gd, lr=0.1, batch_size=10", "gd, lr=0.1, all rows"]
    points = paths(ax)[0].get_xydata()
    rows_stepped_towards = points[:-1] + np.diff(points, axis=0) / 0.1
    np.testing.assert_allclose(np.sort(rows_stepped_towards[:50], 0), np.sort(ROWS["y"], 0), atol=1e-9)


@quiet
def test_a_stochastic_path_of_one_parameter_lies_on_the_curve():
    run = tg.fit(distance, 5.0, ROWS, batch_size=1, epochs=2, lr=0.1, seed=0)
    [path] = paths(run.plot())
    np.testing.assert_allclose(path.get_ydata(), list(map(run.loss_at, path.get_xdata())), atol=1e-3)


@quiet
@pytest.mark.parametrize("run, sign", [(tg.minimize, 1), (tg.maximize, -1)])
def test_a_run_that_diverges_is_framed_on_its_first_steps(run, sign):
    ax = run(lambda x: sign * parabola(x), -3.0, lr=1.1).plot()
    assert -30 < ax.get_xlim()[0] < -14 and -3 < ax.get_xlim()[1] < 20 and max(map(abs, ax.get_ylim())) < 1000
    assert "up to step 6" in ax.get_title()
    ax = run(lambda a, b: sign * (a**2 + 25 * b**2), CORNER, lr=0.045).plot()
    assert ax.get_xlim()[1] > 0 > paths(ax)[0].get_xdata().max() + 1 and ax.get_ylim()[1] < 15  # the bottom is in view


@quiet
def test_a_first_step_uphill_on_a_batch_does_not_end_the_frame():
    ax = tg.fit(distance, ROWS["y"].mean(0), ROWS, batch_size=1, lr=4.0, seed=0).plot()
    assert len(paths(ax)[0].get_xdata()) > 4 and max(map(abs, ax.get_xlim())) < 300


@quiet
def test_a_run_that_diverges_leaves_room_for_the_others():
    runs = [tg.minimize(parabola, -3.0, lr=lr) for lr in (0.1, 1.1)]
    for ax, top in ((tg.plot_paths(runs), 100), (tg.plot_results(runs), 1e4)):
        assert ax.get_ylim()[1] < top and legend(ax)[1] == "gd, lr=1.1 (diverged)"
        assert max(line.get_ydata()[-1] for line in ax.lines) > ax.get_ylim()[1]


# The gradient by layer


def chain(depth, factor):
    """Parameters listed from the last layer to the first, and a loss whose gradient is known at each."""
    start = {}
    for k in range(depth, 0, -1):
        start |= {f"b{k}": np.zeros(2), f"W{k}": factor * np.eye(2)}

    def loss(**p):
        h = np.ones(2)
        for k in range(1, depth + 1):
            h = h @ p[f"W{k}"] + p[f"b{k}"]
            h.name = "h"
        return h.sum()

    return loss, start


@pytest.mark.parametrize("factor", [1e-60, 0.5, 3.0])
def test_the_gradient_is_shown_by_layer_in_the_order_of_use(factor):
    ax = tg.plot_gradients(*chain(4, factor))
    assert [text.get_text() for text in ax.get_xticklabels()] == [f"W{k}\nb{k}" for k in (1, 2, 3, 4)]
    weights, biases = ax.lines
    np.testing.assert_allclose(weights.get_ydata(), [factor**3] * 4)
    np.testing.assert_allclose(biases.get_ydata(), factor ** np.arange(3.0, -1, -1))
    [states] = tg.plot_gradients(*chain(4, factor), at="h").lines
    np.testing.assert_allclose(states.get_ydata(), biases.get_ydata())


def test_networks_are_compared_on_one_axes():
    ax = tg.plot_gradients(*chain(3, 0.5), label="$^$")
    tg.plot_gradients(*chain(20, 2.0), ax, label="deep").figure.canvas.draw()
    assert legend(ax)[:2] == ["$^$", "deep"] and ax.lines[0].get_color() != ax.lines[2].get_color()
    assert ax.get_xlim() == (0.5, 20.5) and all(text.get_text().isdigit() for text in ax.get_xticklabels())


def test_a_gradient_with_no_logarithm_is_marked_at_the_edge():
    ax = tg.plot_gradients(lambda a, b: 0 * a + np.sqrt(b), {"a": 1.0, "b": 0.0})
    ax.figure.canvas.draw()
    assert legend(ax) == ["exactly 0", "not finite"] and [line.get_xdata().tolist() for line in ax.lines[1:]] == [
        [1],
        [2],
    ]


def test_gradients_of_one_size_lie_flat():
    low, high = tg.plot_gradients(lambda a, b: a + 1.01 * b, {"a": 1.0, "b": 1.0}).get_ylim()
    assert high / low > 100


def test_a_name_that_no_value_has_is_refused():
    with pytest.raises(ValueError, match=r"h\.name = 'z'"):
        tg.plot_gradients(*chain(2, 1.0), at="z")
