"""`gradcheck`: working out whose gradient is meant, from the function and the point as they were given."""

from typing import Any, Literal

import numpy as np

from ..engine.core import Array
from ..tree import leaves, tree_map, unflatten
from .calling import taking
from .claims import Autodiff, Claim, Claimed, Computed
from .frameworks import NUMPY, Framework, framework_of, refuse_other_frameworks
from .problem import BlackBox, Function, arrays_in, dtype_name, from_pairs, is_complex, layout_of
from .report import Report
from .rules import ABOUT_THE_SECOND, check_autodiff
from .verdict import NOT_FINITE, check


@np.errstate(all="ignore")
def gradcheck(f: Function, x: Any, grad: Any = None, order: Literal[1, 2] = 1) -> Report:
    """Hold a gradient of `f` at `x` against numerical differences.

    `x` is a number, an array, or a dict, list or tuple of them; a dict reaches `f` and `grad` by keyword. `grad` is a
    function of `x`, or the gradient itself, or True if `f` returns `(value, gradient)`. Left out, it is that of our
    autodiff, or of PyTorch or JAX if `x` holds their arrays. `order=2` then checks second derivatives as well.

    >>> gradcheck(np.sin, 1.0, grad=lambda x: -np.cos(x)).reason
    'a flipped sign'
    """
    if not callable(f):
        raise TypeError("`f` must be a function of x, as in `gradcheck(lambda x: x**2, 3.0, lambda x: 2*x)`")
    if order not in (1, 2):
        raise ValueError(f"`order` must be 1 or 2, got {order!r}")
    grad = None if grad is False else grad
    if order == 2 and grad is not None:
        raise ValueError("`order=2` needs autodiff: check a hand-written Hessian with `gradcheck(grad, x, hessian)`")
    framework = framework_of(x)
    if grad is None and framework is NUMPY:
        refuse_other_frameworks(x)
    point = _Point(x, framework, own_gradient=grad is None)
    if not point.layout.size:
        raise ValueError("x holds no numbers that have a gradient, so there is nothing to check")
    if not np.isfinite(point.layout.vector(point.layout.arrays)).all():
        return NOT_FINITE
    try:
        report = _check_at(point, f, grad, order)
    except Exception as error:
        if not framework.takes_less_precision(error):
            raise
        report = _check_at(point, f, grad, order)
    own = framework.by_parameters(f, x) if grad is None else None
    if report and own:
        theirs = gradcheck(*own, order=order)
        report = (
            report.noting("The module's parameters pass too.") if theirs else theirs.noting("The gradient by x passes.")
        )
    return report


def assert_gradients(f: Function, x: Any, grad: Any = None, order: Literal[1, 2] = 1) -> None:
    """Raise an `AssertionError` that holds the report, unless `gradcheck` passes."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = gradcheck(f, x, grad, order)
    if not report:
        raise AssertionError(str(report))


class _Point:
    """x as it was given, and the layout of its numbers, in which a leaf that has no gradient is empty."""

    def __init__(self, x: Any, framework: Framework, own_gradient: bool) -> None:
        self.x, self.framework, self.given = x, framework, leaves(x)
        self.fixed = [own_gradient and framework.is_fixed(leaf, self.given) for leaf in self.given]
        varied = [np.zeros(0) if fixed else leaf for leaf, fixed in zip(self.given, self.fixed, strict=True)]
        self.layout = layout_of(unflatten(x, varied))

    def on_own_arrays(self, f: Function) -> Function:
        """`f` as a function of one tree of the framework's arrays, with the fixed leaves put back."""
        function = taking(self.framework.prepared(f), self.x, spread=self.framework is not NUMPY)
        if not any(self.fixed) and not any(map(is_complex, self.given)):
            return function

        def whole(tree: Any) -> Any:
            triples = zip(arrays_in(tree, self.layout), self.given, self.fixed, strict=True)
            return function(
                unflatten(
                    self.x, [self.framework.like(old) if fixed else from_pairs(new, old) for new, old, fixed in triples]
                )
            )

        return whole

    def on_numpy_arrays(self, f: Function) -> Function:
        function = self.on_own_arrays(f)
        return function if self.framework is NUMPY else lambda tree: function(tree_map(self.framework.array, tree))


def _check_at(point: _Point, f: Function, grad: Any, order: int) -> Report:
    framework = point.framework
    with framework.precision():
        try:
            problem = _claim(point, f, grad)
        except (ArithmeticError, ValueError) as error:
            return Report("inconclusive", f"outside the domain, or a bug in the function: at x it raised {error!r}")
        is_ambiguous = grad is None and _may_return_its_gradient(problem)
        if is_ambiguous and any(point.layout.shapes):  # a few single numbers are far likelier to be outputs
            raise TypeError(f"{IF_A_GRADIENT}; to check both as outputs, return them in a dict")
        report = check_autodiff(problem, order) if isinstance(problem, Autodiff) else check(problem)
        has_second_order = order == 2 and framework is not NUMPY
        if report and has_second_order:
            report = check(framework.backprop(point.on_own_arrays(f), point.layout, order)).noting(ABOUT_THE_SECOND)
        return report.noting(f"{IF_A_GRADIENT}.") if is_ambiguous else report


def _claim(point: _Point, f: Function, grad: Any) -> Claim:
    layout = point.layout
    if grad is None and point.framework is NUMPY:
        return Autodiff(point.on_own_arrays(f), layout)
    if grad is None:
        return point.framework.backprop(point.on_own_arrays(f), layout, order=1)

    function = point.on_numpy_arrays(f)
    value = (lambda x: _pair(function(x))[0]) if grad is True else function
    reads_elsewhere = _reads_the_original(value, point)

    def run(function: Function) -> Function:
        return _lending(function, point) if reads_elsewhere else function

    if grad is True:
        return Claimed(run(value), layout, run(lambda x: _pair(function(x))[1]))
    if callable(grad):
        return Claimed(run(value), layout, run(point.on_numpy_arrays(grad)))
    is_float32 = any(dtype_name(leaf) in ("float32", "torch.float32") for leaf in leaves((point.x, grad)))
    return Computed(run(value), layout, _copied(grad), np.float32 if is_float32 else float)


def _copied(gradient: Any) -> Any:
    """`f` may well run the backward pass again, into the same arrays."""
    return tree_map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, gradient)


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) < 2:
        raise TypeError("with `grad=True`, `f` must return `(value, gradient)`")
    return result[0], result[1] if len(result) == 2 else result[1:]


IF_A_GRADIENT = "`f` returns a number and something shaped like x. If that is its gradient, pass `grad=True`"


def _may_return_its_gradient(problem: Claim) -> bool:
    """Autodiff of a loss and its hand-written gradient, as two outputs, would pass whatever that gradient is."""
    outputs, inputs = problem.outputs, problem.inputs
    starts_with_a_loss = isinstance(outputs.like, tuple | list) and outputs.shapes[0] == ()
    return starts_with_a_loss and sorted(outputs.shapes[1:]) == sorted(inputs.shapes)


def _reads_the_original(f: Function, point: _Point) -> bool:
    """Whether `f` ignores its argument and reads the user's own arrays, as `lambda _: model.loss(X, y)` does."""
    if not all(map(_can_be_written, point.given)):
        return False
    box = BlackBox(f, point.layout)
    step = box.nudge()
    if not np.array_equal(box.line(step)(1), box.centre):
        return False
    lent = box.line(step, lambda x: np.concatenate(leaves(box.run(_lending(f, point), x)), axis=None))
    return not np.array_equal(lent(1), box.centre)


def _can_be_written(leaf: Any) -> bool:
    return type(leaf) is np.ndarray and leaf.dtype.kind == "f" and leaf.flags.writeable


def _lending(f: Function, point: _Point) -> Function:
    """`f`, with the user's own arrays set to its argument for the length of each call."""

    def write(arrays: tuple[Array, ...]) -> None:
        for original, array in zip(point.given, arrays, strict=True):
            original[...] = array

    def lent(tree: Any) -> Any:
        try:
            write(arrays_in(tree, point.layout))
            return _copied(f(tree))
        finally:
            write(point.layout.arrays)

    return lent
