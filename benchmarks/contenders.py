"""Loss plus gradient in each library. Each converts its data once, and returns the call to be timed."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .harness import isolated, seconds_per_call
from .workloads import WORKLOADS, Workload

Call = Callable[[], Any]


def ours(work: Workload, backend: str | None = None) -> Call:
    import tinygrad_gd as tg

    f = tg.value_and_grad(partial(work.loss, np), tuple(range(len(work.parameters))))
    return partial(tg.jit(f, backend) if backend else f, *work.parameters, *map(tg.constant, work.data))


def ours_backward(work: Workload) -> Call:
    import tinygrad_gd as tg

    return _by_backward(partial(work.loss, np), [*map(tg.Value, work.parameters)], [*map(tg.constant, work.data)])


def _by_backward(loss: Callable[..., Any], parameters: list[Any], data: list[Any]) -> Call:
    def call() -> Any:
        for parameter in parameters:
            parameter.grad = None
        value = loss(*parameters, *data)
        value.backward()
        return value.item(), [parameter.grad for parameter in parameters]

    return call


def pytorch(work: Workload, compiled: bool = False) -> Call:
    import torch

    loss = partial(work.loss, torch)
    parameters = [torch.tensor(each, requires_grad=True) for each in work.parameters]
    return _by_backward(torch.compile(loss) if compiled else loss, parameters, [*map(torch.tensor, work.data)])


def autograd(work: Workload) -> Call:
    import autograd.numpy as xp
    from autograd import value_and_grad

    return partial(value_and_grad(lambda parameters: work.loss(xp, *parameters, *work.data)), work.parameters)


def mygrad(work: Workload, guarded: bool = True) -> Call:
    import mygrad as mg

    if not guarded:  # then changing an array after its use can corrupt a gradient
        mg.turn_memory_guarding_off()
    parameters, data = [*map(mg.tensor, work.parameters)], [mg.tensor(each, constant=True) for each in work.data]

    def call() -> Any:
        value = work.loss(mg, *parameters, *data)
        value.backward()
        return value.item(), [parameter.grad for parameter in parameters]

    return call


def jax_in_float64() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def jax_jit(work: Workload) -> Call:
    jax = jax_in_float64()
    f = jax.jit(jax.value_and_grad(partial(work.loss, jax.numpy), tuple(range(len(work.parameters)))))
    args = [*map(jax.numpy.asarray, work.parameters + work.data)]

    def call() -> Any:
        result = f(*args)
        result[0].block_until_ready()  # one computation makes all the outputs
        return result

    return call


CONTENDERS: dict[str, Callable[[Workload], Call]] = {
    "value_and_grad": ours,
    "backward()": ours_backward,
    "numpy": partial(ours, backend="numpy"),
    "native": partial(ours, backend="native"),
    "PyTorch": pytorch,
    "autograd": autograd,
    "MyGrad": mygrad,
    "MyGrad, unguarded": partial(mygrad, guarded=False),
    "jax.jit": jax_jit,
    "torch.compile": partial(pytorch, compiled=True),
}


class Timing(NamedTuple):
    seconds: float
    first_call: float
    peak_bytes: int
    """What NumPy and Python allocate over the first calls. Other libraries' own allocators are not seen."""
    result: Any


def _measure(contender: str, workload: str, memory: bool) -> Timing:
    call, peak = CONTENDERS[contender](WORKLOADS[workload]()), 0
    began = time.perf_counter()
    call()
    first_call = time.perf_counter() - began
    value, gradients = call()
    result = np.hstack([float(value), *(np.ravel(np.asarray(each)) for each in gradients)])
    seconds = seconds_per_call(call)
    if memory:
        call = CONTENDERS[contender](WORKLOADS[workload]())
        tracemalloc.start()
        call()  # a compiled function keeps its buffers, so they count; the eager call before compiling does not
        tracemalloc.reset_peak()
        call()
        peak = tracemalloc.get_traced_memory()[1]
    return Timing(seconds, first_call, peak, result)


def compare(contenders: list[str], workload: str, memory: tuple[str, ...] = ()) -> dict[str, Timing]:
    """Time each contender in its own process, and check that all give the same loss and gradient."""
    timings = {contender: isolated(_measure, contender, workload, contender in memory) for contender in contenders}
    want = timings[contenders[0]].result
    for contender, timing in timings.items():
        np.testing.assert_allclose(timing.result, want, rtol=1e-8, atol=1e-9, err_msg=f"{contender} on {workload}")
    return timings
