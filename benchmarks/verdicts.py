"""How often each gradient checker is wrong, on seeded right and wrong gradients: `python -m benchmarks.verdicts`.

Every checker gets the same NumPy function and hand-written gradient, in float64, with its default tolerances. The
peers take them as a custom operation, and check reverse mode at first order, which is all that is claimed.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import isolated, table

Function = Callable[[Any], Any]
ROUNDS = 8
GROUPS = ("ordinary", "far from scale 1", "awkward")


class Case(NamedTuple):
    group: str
    f: Function
    gradient: Function
    x: Any
    right: bool


def functions(generator: np.random.Generator) -> Iterator[tuple[str, Function, Function, Any]]:
    """One of each kind of function, with its closed-form gradient and a point."""
    power = lambda low, high: 10 ** generator.uniform(low, high)
    X, y = generator.normal(size=(40, 4)), generator.normal(size=40)
    w, u = generator.normal(size=4), generator.uniform(0.2, 1.3, 4)
    shapes = [
        (lambda w: np.mean((X @ w - y) ** 2), lambda w: X.T @ (X @ w - y) / 20, w),
        (lambda w: np.sum(np.logaddexp(0, X @ w)), lambda w: X.T @ (1 + np.tanh(X @ w / 2)) / 2, w),
        (lambda w: y @ np.tanh(X @ w), lambda w: X.T @ (y / np.cosh(X @ w) ** 2), w),
        (lambda x: np.log(np.sum(np.exp(x))), lambda x: np.exp(x) / np.sum(np.exp(x)), w),
        (lambda x: np.sum(np.log(x)), lambda x: 1 / x, u),
        (lambda x: np.sqrt(x @ x), lambda x: x / np.sqrt(x @ x), u),
    ]

    def rescaled(f: Function, gradient: Function, x: Any, height: float, width: float) -> Any:
        return lambda x: height * f(x / width), lambda x: height / width * gradient(x / width), x * width

    for shape in shapes:
        yield GROUPS[0], *shape
        yield GROUPS[1], *rescaled(*shape, power(-12, 12), power(-9, 12))

    offset, speed, big, X32, y32 = power(3, 12), power(2, 6), power(3, 9), np.float32(X), np.float32(y)
    for awkward in (
        (lambda x: offset + x @ x, lambda x: 2 * x, u),
        (lambda x: np.sum(np.sin(speed * x)), lambda x: speed * np.cos(speed * x), u),
        (lambda x: np.sum(abs(x)), np.sign, w * power(-9, -3)),
        (lambda x: np.sum(np.arcsin(x)), lambda x: 1 / np.sqrt((1 - x) * (1 + x)), 1 - u * power(-9, -3)),
        (lambda x: np.sum(big + np.exp(x) - big) / 3, lambda x: np.exp(x) / 3, u),
        (lambda w: np.mean((X32 @ np.float32(w) - y32) ** 2), shapes[0][1], w),
    ):
        yield GROUPS[2], *awkward


def mistakes(gradient: Function, x: Any, generator: np.random.Generator) -> list[Function]:
    """Wrong versions of a gradient. Each is off by at least 0.1% of the largest entry."""
    size, largest = 10 ** generator.uniform(-3, -1), abs(gradient(x)).max()
    one = np.arange(x.size) == generator.integers(x.size)
    return [
        lambda at: -gradient(at),
        lambda at: gradient(at) / 2,
        lambda at: gradient(at) * (1 + size),
        lambda at: gradient(at) + size * largest,
        lambda at: gradient(at) - size * largest * at / abs(x).max(),
        lambda at: gradient(at) + size * largest * one,
    ]


def cases(seed: int) -> Iterator[Case]:
    generator = np.random.default_rng(seed)
    for _ in range(ROUNDS):
        for group, f, gradient, x in functions(generator):
            yield Case(group, f, gradient, x, True)
            for wrong in generator.choice(mistakes(gradient, x, generator), 2, replace=False):
                yield Case(group, f, wrong, x, False)


def ours(case: Case) -> str:
    import tinygrad_gd as tg

    return tg.gradcheck(case.f, case.x, grad=case.gradient).verdict


def with_torch(case: Case) -> str:
    import torch

    class Operation(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            context.x = x.detach().numpy().copy()
            return torch.tensor(float(case.f(context.x)), dtype=torch.float64)

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            return g * torch.tensor(case.gradient(context.x))

    x = torch.tensor(case.x, requires_grad=True)
    return "pass" if torch.autograd.gradcheck(Operation.apply, x, raise_exception=False) else "fail"


def _asserted(check_grads: Any, f: Function, x: Any) -> str:
    try:
        check_grads(f, x)
    except AssertionError:
        return "fail"
    return "pass"


def with_jax(case: Case) -> str:
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    f = jax.custom_vjp(lambda x: np.float64(case.f(np.asarray(x))))
    f.defvjp(lambda x: (f(x), case.gradient(np.asarray(x))), lambda slope, g: (g * slope,))
    return _asserted(lambda f, x: check_grads(f, (x,), order=1, modes=["rev"]), f, case.x)


def with_autograd(case: Case) -> str:
    from autograd.extend import defvjp, primitive
    from autograd.test_util import check_grads

    np.random.seed(0)  # it draws its direction from the global generator
    f = primitive(lambda x: np.float64(case.f(x)))
    defvjp(f, lambda out, x: lambda g: g * case.gradient(x))
    return _asserted(lambda f, x: check_grads(f, modes=["rev"], order=1)(x), f, case.x)


CHECKERS = {
    "tinygrad_gd": ours,
    "torch.autograd.gradcheck": with_torch,
    "JAX check_grads": with_jax,
    "autograd check_grads": with_autograd,
}


def verdicts(checker: str, seed: int) -> list[tuple[str, bool, str]]:
    warnings.simplefilter("ignore", RuntimeWarning)  # fixed steps leave the domain
    return [(case.group, case.right, CHECKERS[checker](case)) for case in cases(seed)]


def main() -> None:
    results, rows = {checker: isolated(verdicts, checker, 0) for checker in CHECKERS}, []
    for name, groups in (("all", GROUPS), *((group, [group]) for group in GROUPS)):
        for checker, result in results.items():
            right = [verdict for group, is_right, verdict in result if group in groups and is_right]
            wrong = [verdict for group, is_right, verdict in result if group in groups and not is_right]
            undecided = [verdict not in ("pass", "fail") for verdict in right + wrong]
            counts = (
                (right.count("fail"), len(right)),
                (wrong.count("pass"), len(wrong)),
                (sum(undecided), len(undecided)),
            )
            rows.append([name, checker, *(f"{count} of {total}" for count, total in counts)])
    table("Verdicts of gradient checkers", ["Cases", "Checker", "False alarms", "Misses", "Inconclusive"], rows)


if __name__ == "__main__":
    main()
