"""Loss plus gradient with no compiling, beside PyTorch, autograd, MyGrad and micrograd."""

from statistics import geometric_mean
from typing import Any

import numpy as np

from .contenders import compare
from .harness import duration, isolated, seconds_per_call, table
from .workloads import HESSIANS, LARGE, MORE_LARGE, MORE_SMALL, SMALL

OURS, PEERS = ["value_and_grad", "backward()"], ["PyTorch", "autograd", "MyGrad"]
SHOWN = [*OURS, *PEERS, "MyGrad, unguarded"]
"""The ratios are to the peers with their default settings."""


def scalar_network(library: str) -> tuple[float, list[float]]:
    """A 2-16-16-1 relu network of scalar Values on 30 points."""
    if library == "micrograd":
        from micrograd.engine import Value
    else:
        from tinygrad_gd import Value
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 3)).tolist()
    shapes = [(16, 3), (16, 17), (1, 17)]
    layers = [[[Value(w) for w in neuron] for neuron in (rng.normal(size=shape) / 3).tolist()] for shape in shapes]
    parameters = [w for layer in layers for neuron in layer for w in neuron]

    def call() -> list[float]:
        loss: Any = 0
        for *x, y in points:
            for layer in layers:
                x = [sum((w * each for w, each in zip(weights, x, strict=True)), bias) for bias, *weights in layer]
                x = x if layer is layers[-1] else [each.relu() for each in x]
            loss = loss + (x[0] - y) ** 2
        for parameter in parameters:
            parameter.grad = 0
        loss.backward()
        return [float(parameter.grad) for parameter in parameters]

    return seconds_per_call(call, round_seconds=2), call()


def second_order(library: str, kind: str) -> tuple[float, Any]:
    if library == "autograd":
        import autograd as tool
        import autograd.numpy as xp
    else:
        import tinygrad_gd as tool

        xp = np
    if kind in HESSIANS:
        work = HESSIANS[kind]()
        data = work.data if library == "autograd" else [*map(tool.constant, work.data)]
        derivative, (x,) = tool.hessian(lambda x: work.loss(xp, x, *data)), work.parameters
    else:
        A, x = np.random.default_rng(0).normal(size=(100, 100)) / 10, np.linspace(-1, 1, 100)
        derivative = tool.jacobian(lambda x: xp.tanh(A @ x) * xp.exp(-(x**2)))
    return seconds_per_call(lambda: derivative(x)), derivative(x)


def _pair(function: Any, peer: str, *args: Any) -> list[str]:
    (ours, got), (theirs, want) = (isolated(function, library, *args) for library in ("tinygrad_gd", peer))
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)
    return [duration(ours), f"{peer}, {duration(theirs)}", f"{theirs / ours:.1f}×"]


def main() -> None:
    rows = [["network of scalars", *_pair(scalar_network, "micrograd")]]
    rows += [[f"Hessian of {kind}", *_pair(second_order, "autograd", kind)] for kind in HESSIANS]
    rows.append(["Jacobian of a tanh layer", *_pair(second_order, "autograd", "Jacobian")])
    table("Scalars and matrices of derivatives", ["Work", "Ours", "Peer", "Ratio"], rows)

    rows, ratios = [], []
    for name in SMALL | MORE_SMALL:
        times = {contender: timing.seconds for contender, timing in compare(SHOWN, name).items()}
        ratios.append([min(times[peer] for peer in PEERS) / times[each] for each in OURS])
        rows.append([name, *map(duration, times.values()), " / ".join(f"{ratio:.1f}×" for ratio in ratios[-1])])
    means = " / ".join(f"{geometric_mean(column):.1f}×" for column in zip(*ratios, strict=True))
    rows.append(["geometric mean", *[""] * len(SHOWN), means])
    table("Small work, eager", ["Work", *SHOWN, "Beside the fastest peer"], rows)

    rows, on_numpy = [], ("value_and_grad", "autograd", "MyGrad")
    for name in LARGE | MORE_LARGE:
        timings = compare(SHOWN, name, memory=on_numpy)
        ratio = min(timings[peer].seconds for peer in on_numpy[1:]) / timings[OURS[0]].seconds
        peaks = " / ".join(f"{timings[each].peak_bytes / 1e6:.0f}" for each in on_numpy)
        rows.append([name, *(duration(timing.seconds) for timing in timings.values()), f"{ratio:.1f}×", peaks])
    header = ["Work", *SHOWN, "Beside autograd and MyGrad", "Peak MB: ours / autograd / MyGrad"]
    table("Large work, eager", header, rows)


if __name__ == "__main__":
    main()
