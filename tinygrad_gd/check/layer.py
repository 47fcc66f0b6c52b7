"""`check_layer`: a forward and a backward pass as courses write them, recast as a claim to check."""

import copy
import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..engine.convert import is_pandas
from ..engine.core import Array
from ..engine.value import Value
from ..tree import Path, flatten, leaves, tree_map, unflatten
from .claims import Backprop, Tamper
from .frameworks import framework_of
from .matching import TARGET, WEIGHT, Quantity, TooMany, gradients_in, match_returned, match_stored
from .passes import UPSTREAM, BackwardRaised, Convention, RoundTrip
from .problem import Function, dtype_name, is_float, layout_of, numbers, random_weights, refuse_complex
from .report import Report
from .state import clear, copier, held, is_gradient_path, private_copy
from .verdict import NOT_FINITE, check


@np.errstate(all="ignore")
def check_layer(forward: Any, backward: Any = None, *inputs: Any, **settings: Any) -> Report:
    """Hold a hand-written backward pass against numerical differences of its forward pass.

    `forward(*inputs, **settings)` returns `(out, cache)`, and `backward(dout, cache)` a gradient for each input that
    has one. Leave `backward` out for a loss that returns `(loss, gradient)`, or an object that has both methods.

    >>> x = np.array([1.0, 2.0])
    >>> check_layer(lambda x: (x**3, x), lambda dout, x: dout * 3 * x**2, x).verdict
    'pass'
    >>> check_layer(lambda x: (x**3, x), lambda dout, x: dout * x**2, x).reason
    'a constant factor of 0.3333333'
    """
    if backward is not None and not callable(backward):
        backward, inputs = None, (backward, *inputs)
    if backward is None and hasattr(forward, "backward"):
        forward, backward = getattr(forward, "forward", forward), forward.backward
    elif hasattr(forward, "forward") and backward is None:
        raise TypeError("this layer has no `backward`: to check a framework's own gradient, use `gradcheck(layer, x)`")
    if not callable(forward):
        raise TypeError("`forward` must be a function, or an object with the methods `forward` and `backward`")

    framework = framework_of((inputs, settings))
    with framework.precision(), _keeping_random_state():
        try:
            return _Layer(forward, backward, inputs, settings).check()
        except (BackwardRaised, TooMany) as error:
            return Report("fail", str(error))


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)


class _Layer:
    """A layer's code with private copies of all that it reads. Each pass gets further copies, to change."""

    def __init__(self, forward: Function, backward: Function | None, inputs: Any, settings: dict[str, Any]) -> None:
        self.framework = framework_of((inputs, settings))
        self.random_state: Any = np.random.get_state()
        self.convention = Convention(forward, backward, len(inputs), settings)
        self.forward, self.backward = forward, backward
        self.original = _owner(forward) or _owner(backward)
        self.owner = private_copy(self.original, self.framework.like)
        self.memo = copier(self.owner)
        self.names = self.convention.input_names
        self.given = tree_map(self._as_array, dict(zip(self.names, inputs, strict=True)) | settings)
        self.leaves = dict(flatten(self.given))
        self.has_many_outputs = False
        self.returned: dict[Quantity, Path] = {}  # where each gradient is: in what the backward pass returns,
        self.stored: dict[Quantity, list[Path]] = {}  # or in the object,
        self.stepped: list[Quantity] = []  # or nowhere, since it went straight into a step of descent

    def _as_array(self, leaf: Any) -> Any:
        if isinstance(leaf, Value):
            leaf = numbers(leaf)
        elif is_pandas(leaf) or (isinstance(leaf, list) and leaf):
            leaf = np.array(leaf)
        return self.framework.like(leaf)

    def run(self, values: dict[Quantity, Array]) -> "_Run":
        return _Run(self, {quantity: self.framework.array(value) for quantity, value in values.items()})

    def check(self) -> Report:
        quantities = self._find_gradients()
        given = [quantity for quantity in quantities if quantity in {*self.returned, *self.stored, *self.stepped}]
        checked = [quantity for quantity in quantities if quantity in given or self._is_owed(quantity, given)]
        if not checked:
            return Report("fail", "the backward pass gave no gradient: is a `return` missing?")
        names = _names(checked)
        layout = layout_of(dict(zip(names, [quantity.value for quantity in checked], strict=True)))
        if not np.isfinite(layout.vector(layout.arrays)).all():
            return NOT_FINITE

        def forward(x: dict[str, Array]) -> Any:
            return self.run(dict(zip(checked, x.values(), strict=True))).outputs

        def backward(arrays: Sequence[Array], upstream: Sequence[Array], tamper: Tamper | None) -> list[Array]:
            run = self.run(dict(zip(checked, arrays, strict=True)))
            if tamper:
                tamper(list(run.values.values()), leaves(run.outputs))
            run.go_back(upstream)
            return list(map(run.gradient, checked))

        problem = Backprop(forward, layout, backward, takes_upstream=bool(self.convention.upstream))
        if not all(map(UPSTREAM.fullmatch, self.convention.upstream)):
            problem.caveat = (
                f"The backward pass was given the upstream gradient as `{', '.join(self.convention.upstream)}`."
            )
        left_out = [quantity for quantity in quantities if quantity.is_parameter and quantity not in checked]
        report = check(problem)
        if left_out:
            return report.noting(f"Held fixed, as no gradient was given for them: {', '.join(_names(left_out))}.")
        return report

    def _is_owed(self, quantity: Quantity, given: list[Quantity]) -> bool:
        """Whether it is a mistake to give `quantity` no gradient. A loss has data and targets, which need none."""
        if not quantity.is_parameter or quantity.origin == "setting":
            return False
        has_company = len(quantity.path) > 1 and any(other.path[:-1] == quantity.path[:-1] for other in given)
        if quantity.origin == "input" and len(quantity.path) == 1:
            return self.has_many_outputs and not TARGET.fullmatch(quantity.path[0])
        return has_company or bool(WEIGHT.fullmatch(str(quantity.path[-1])))

    def _find_gradients(self) -> list[Quantity]:
        """Run once, to see where the gradients turn up. Returns all that might have one."""
        run = self._first_run()
        if all(map(np.array_equal, self.random_state, np.random.get_state())):
            self.random_state = None  # it draws nothing, and setting the state is slow
        everything = [*self.leaves.values(), *held(self.owner).values(), *leaves(run.outputs)]
        refuse_complex(everything, "give `gradcheck` a real loss, such as `np.sum(np.real(np.conj(dout) * out))`")
        self.has_many_outputs = layout_of(run.outputs).size > 1
        if self.has_many_outputs and not self.convention.upstream:
            raise TypeError(
                "the output is an array, so a backward pass must take its upstream gradient: "
                "write `backward(dout, cache)`, or for a plain derivative `gradcheck(f, x, grad=derivative)`"
            )
        quantities = [
            Quantity(path, value, "input" if path[0] in self.names else "setting")
            for path, value in self.leaves.items()
            if _is_numbers(value)
        ]
        attributes, unwritten = self._find_stored(run)
        self.returned = match_returned(run.gradients, quantities + unwritten, self.names)
        self.stored |= match_stored(
            run.held, set(), [quantity for quantity in quantities if quantity not in self.returned]
        )
        clear(self.owner, set().union(*self.stored.values()))
        return quantities + attributes

    def _find_stored(self, run: "_Run") -> tuple[list[Quantity], list[Quantity]]:
        """The object's parameters, and those among them for which the backward pass stored nothing."""
        before = held(self.owner)
        start = before if self.convention.is_loss else run.held_between
        written = {path for path, item in run.held.items() if not _is_same(item, start.get(path))}
        parameters = self._parameters(before)
        if self.convention.rate:
            self.stepped = [quantity for quantity in parameters if quantity.path in written]
        others = [quantity for quantity in parameters if quantity not in self.stepped]

        kept = {path: item for path, item in before.items() if path not in written}  # which show what is shared
        self.stored = match_stored(run.held | kept, written - {quantity.path for quantity in self.stepped}, others)
        buffers = set().union(*self.stored.values())
        others = [quantity for quantity in others if quantity.path not in buffers]
        return others + self.stepped, [
            quantity for quantity in others if written.isdisjoint(self.stored.get(quantity, ()))
        ]

    def _parameters(self, attributes: dict[Path, Any]) -> list[Quantity]:
        """The floats that keep a mark through a forward pass. What it overwrites is a cache or a running mean."""
        found: dict[int, Quantity] = {}
        for path, item in attributes.items():
            is_a_gradient = any(is_gradient_path(path, other) for other in attributes)
            if item is not None and not is_a_gradient:
                found.setdefault(id(item), Quantity(path, item, "attribute"))
        marked = {quantity: np.nextafter(numbers(quantity.value), np.inf) for quantity in found.values()}
        after = held(self.run({quantity: mark.copy() for quantity, mark in marked.items()}).owner)
        return [quantity for quantity, mark in marked.items() if _is_same(mark, after.get(quantity.path))]

    def _first_run(self) -> "_Run":
        """Several outputs and one upstream argument may mean a tuple, or that only the first output has a gradient."""
        convention, run = self.convention, self.run({})
        if len(convention.upstream) == 1 and len(run.step.rest) > len(convention.wanted) - 1 - convention.has_context:
            convention.bundled = True
            with suppress(BackwardRaised, TypeError, ValueError):
                trial = self.run({}).at_random()
                shapes = {np.shape(item) for item in (*self.leaves.values(), *held(self.owner).values())}
                if all(np.shape(gradient) in shapes for gradient in trial.gradients.values()):
                    return trial
            convention.bundled = False
        return run.at_random()


class _Run:
    """A forward pass on fresh copies, in which some quantities have new values."""

    def __init__(self, layer: _Layer, values: dict[Quantity, Array]) -> None:
        self.layer, self.values = layer, values
        swaps = {id(quantity.value): value for quantity, value in values.items() if quantity.origin == "attribute"}
        self.owner = copy.deepcopy(layer.owner, layer.memo | swaps)
        new = {quantity.path: value for quantity, value in values.items() if quantity.origin != "attribute"}
        items = [new[path] if path in new else _copy(leaf) for path, leaf in layer.leaves.items()]
        given = unflatten(layer.given, items)
        inputs = [given.pop(name) for name in layer.names]
        if layer.random_state:  # so that dropout drops the same every time
            np.random.set_state(layer.random_state)
        self.step = RoundTrip(layer.convention, self._bound(layer.forward), inputs, given)
        self.outputs = self.step.outputs

    def _bound(self, method: Any) -> Any:
        """The same method of this run's copy of the object."""
        if self.owner is None or _owner(method) is not self.layer.original:
            return method
        return method.__func__.__get__(self.owner) if inspect.ismethod(method) else self.owner

    def at_random(self) -> "_Run":
        self.held_between = {path: _copy(item) for path, item in held(self.owner).items()}
        self.go_back([random_weights(np.shape(output)) for output in leaves(self.outputs)])
        return self

    def go_back(self, upstream: Sequence[Array]) -> None:
        layer, stored = self.layer, held(self.owner)
        self.before_step = {quantity: numbers(stored[quantity.path]) for quantity in layer.stepped}
        returned = self.step.backward(self._bound(layer.backward), list(map(layer.framework.array, upstream)))
        self.gradients = gradients_in(returned, len(layer.names))
        self.held = held(self.owner)

    def gradient(self, quantity: Quantity) -> Array:
        layer = self.layer
        if quantity in layer.returned:
            return self.gradients.get(layer.returned[quantity])
        if quantity in layer.stepped:
            rate = self.step.settings.get(layer.convention.rate or "", 1.0)
            return (self.before_step[quantity] - numbers(self.held[quantity.path])) / rate
        parts = {id(part): part for part in map(self.held.get, layer.stored.get(quantity, ())) if part is not None}
        return sum(map(numbers, parts.values())) if parts else None


def _owner(function: Any) -> Any:
    """The object that a method belongs to, or that is itself called. None for a plain function."""
    if inspect.ismethod(function):
        return None if isinstance(function.__self__, type) else function.__self__
    is_users_object = callable(function) and inspect.isfunction(type(function).__call__)
    return function if is_users_object else None


def _copy(item: Any) -> Any:
    return item if callable(item) or inspect.ismodule(item) else copy.deepcopy(item)


def _is_numbers(item: Any) -> bool:
    is_integer = type(item) is int or "int" in dtype_name(item)
    return is_integer or is_float(item)


def _is_same(one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    return np.array_equal(numbers(one), numbers(other), equal_nan=True)


def _names(quantities: list[Quantity]) -> list[str]:
    """The last name in each path, with what follows it; or the whole path, where that would not tell two apart."""

    def short(path: Path) -> Path:
        named = [place for place, key in enumerate(path) if isinstance(key, str) and key not in ("data", "value")]
        return path[named[-1] :] if named else path

    def spelled(path: Path) -> str:
        return "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path).removeprefix(".")

    uses = Counter(short(quantity.path) for quantity in quantities)
    names = []
    for quantity in quantities:
        whole = ("self", *quantity.path) if quantity.origin == "attribute" else quantity.path
        names.append(spelled(short(quantity.path) if uses[short(quantity.path)] == 1 else whole))
    return names
