"""`check_layer`: a forward and a backward pass as courses write them, recast as a claim to check."""

import copy
import inspect
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..engine.convert import is_pandas
from ..engine.core import Array
from ..engine.value import Value
from ..tree import Path, flatten, leaves, tree_map, unflatten
from .claims import Backprop, Tamper
from .frameworks import framework_of
from .matching import WEIGHT, Quantity, TooMany, gradients_in, match_returned, match_stored
from .omissions import NOT_FOUND, OUT_OF_REACH, Omissions, doubting, out_of_reach
from .passes import UPSTREAM, BackwardRaised, Convention, RoundTrip
from .problem import Function, dtype_name, is_float, layout_of, numbers, random_weights, refuse_complex
from .report import Report
from .state import State, clear, copier, held, is_gradient_path, is_record, places, private_copy
from .verdict import NOT_FINITE, check


@np.errstate(all="ignore")
def check_layer(
    forward: Any, backward: Any = None, *inputs: Any, fixed: str | Collection[str] = (), **settings: Any
) -> Report:
    """Hold a hand-written backward pass against numerical differences of its forward pass.

    `forward(*inputs, **settings)` returns `(out, cache)`, and `backward(dout, cache)` a gradient for each input that
    has one. Leave `backward` out for a loss that returns `(loss, gradient)`, or an object that has both methods.
    `fixed` names the inputs or attributes that are constants, and so need no gradient.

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
    if not isinstance(fixed, Collection):
        raise TypeError("`fixed` takes the names of constants: give a layer's own setting of that name by position")

    framework = framework_of((inputs, settings))
    with framework.precision(), _keeping_random_state():
        try:
            return _Layer(forward, backward, inputs, settings).check({fixed} if isinstance(fixed, str) else set(fixed))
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
        self.names = self.convention.input_names
        self.given = tree_map(self._as_array, dict(zip(self.names, inputs, strict=True)) | settings)
        self.leaves = dict(flatten(self.given))
        records = {path: leaf for path, leaf in self.leaves.items() if is_record(leaf)}
        self.state = private_copy(State(self.original, records), self.framework.like)
        self.memo = copier(self.state)
        self.has_many_outputs = False
        self.has_spare_number = False  # whether the backward pass gave a single number that is matched with nothing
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

    def check(self, fixed: set[str]) -> Report:
        quantities = self._find_gradients()
        names = dict(zip(quantities, _names(quantities), strict=True))
        given = [quantity for quantity in quantities if quantity in {*self.returned, *self.stored, *self.stepped}]
        omissions = Omissions(
            given,
            places(self.state),
            self.has_many_outputs,
            takes_upstream=bool(self.convention.upstream),
            has_positional_inputs=bool(self.names),
            has_spare_number=self.has_spare_number,
        )
        omitted = [each for each in quantities if each not in given and fixed.isdisjoint([names[each], *each.path])]
        owed = [each for each in omitted if omissions.is_a_mistake(each)]
        owed = [each for each in owed if each.origin != "attribute" or self._affects_output(each)]
        checked = [quantity for quantity in quantities if quantity in given + owed]
        if not checked:
            return Report("fail", "the backward pass gave no gradient: is a `return` missing?")
        report = self._compare(checked)

        constants = [names[each] for each in quantities if each not in checked and each.is_worth_a_note]
        if constants:
            report = report.noting(f"Held fixed, as no gradient was given for them: {', '.join(constants)}.")
        suspects = [each for each in omitted if each not in owed and omissions.is_in_doubt(each)]
        doubts = {names[each]: NOT_FOUND for each in suspects if self._affects_output(each)}
        for path in out_of_reach(self.forward, self.backward or self.forward):
            if fixed.isdisjoint([_spelled(path), *path]):
                doubts[_spelled(path)] = OUT_OF_REACH
        return doubting(report, doubts)

    def _compare(self, checked: list[Quantity]) -> Report:
        layout = layout_of(dict(zip(_names(checked), [quantity.value for quantity in checked], strict=True)))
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
        report = check(problem)
        step = layout.vector(map(_off_initial_values, checked))
        if report and step.any():
            moved = check(problem.moved_by(step))
            if moved.verdict == "fail":
                return moved.noting("It passes at the values given, where ones or zeros hide this. They were moved.")
        return report

    def _affects_output(self, quantity: Quantity) -> bool:
        """The steps are wide, so that they reach past the flat side of a ReLU."""
        value = numbers(quantity.value)
        step = np.maximum(abs(value), 1) * random_weights(value.shape)
        here = leaves(self.run({}).outputs)
        try:
            beside = [leaves(self.run({quantity: value + each}).outputs) for each in (step, -step)]
        except Exception:  # it ran before, so it has read the new value
            return True
        return not all(all(map(_is_same, here, outputs)) for outputs in beside)

    def _build(self) -> None:
        """If the first forward pass makes parameters, as one does that reads their sizes from its input, keep them."""
        fresh, before = self.state, held(self.state)
        self.state = built = self.run({}).state
        made = [path for path, item in held(built).items() if np.ndim(item) and before.get(path) is None]
        if made:
            self.state = self.run({}).state  # what one step of a recurrence leaves for the next is now out of use
            lasting = [quantity for quantity in self._parameters(held(self.state)) if quantity.path in made]
            made = [quantity.path for quantity in lasting if self._affects_output(quantity)]
        self.state = private_copy(built, self.framework.like) if made else fresh

    def _make_floats(self, run: "_Run") -> bool:
        """Turn parameters that were typed as whole numbers or lists into float arrays. Returns whether any were."""
        gradients = [path for path in run.written() if run.held[path] is not None]
        typed = []
        for path, place in places(self.state).items():
            if isinstance(place.holder, dict | list) and _is_typed_in(place.item):
                is_weight = not isinstance(place.item, int | list) and WEIGHT.fullmatch(str(path[-1]))
                if is_weight or any(is_gradient_path(gradient, path) for gradient in gradients):
                    typed.append(place)
        for place in typed:
            place.holder[place.key] = self.framework.array(numbers(place.item))
        return bool(typed)

    def _find_gradients(self) -> list[Quantity]:
        """Run once, to see where the gradients turn up. Returns all that might have one."""
        if places(self.state) or self.original is not None:
            self._build()
        run = self._first_run()
        if self._make_floats(run):
            run = self._first_run()
        if all(map(np.array_equal, self.random_state, np.random.get_state())):
            self.random_state = None  # it draws nothing, and setting the state is slow
        everything = [*self.leaves.values(), *held(self.state).values(), *leaves(run.outputs)]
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
        buffers = set().union(*self.stored.values())
        spare = [item for path, item in run.gradients.items() if path not in self.returned.values()]
        if not self.convention.is_loss:  # whose one pass writes its caches too
            spare += [run.held[path] for path in run.written() - buffers]
        self.has_spare_number = any(is_float(item) and not np.ndim(item) for item in spare)
        clear(self.state, buffers)
        return quantities + attributes

    def _find_stored(self, run: "_Run") -> tuple[list[Quantity], list[Quantity]]:
        """The object's parameters, and those among them for which the backward pass stored nothing."""
        before, written = held(self.state), run.written()
        parameters = self._parameters(before)
        parameters += self._rewritten(before, written, parameters)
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
        after = held(self.run({quantity: mark.copy() for quantity, mark in marked.items()}).state)
        return [quantity for quantity, mark in marked.items() if _is_same(mark, after.get(quantity.path))]

    def _rewritten(self, attributes: dict[Path, Any], written: set[Path], others: list[Quantity]) -> list[Quantity]:
        """The parameters that a forward pass reads and then overwrites, as when it prunes or clips its weights."""
        known = {id(quantity.value) for quantity in others}
        rest = [Quantity(path, item, "attribute") for path, item in attributes.items() if id(item) not in known]
        found = []
        for quantity in rest:
            has_gradient = any(is_gradient_path(path, quantity.path) for path in written)
            is_likely = quantity.is_parameter and (has_gradient or quantity.is_named_as_a_weight)
            if is_likely and self._affects_output(quantity):
                found.append(quantity)
        return found

    def _first_run(self) -> "_Run":
        """Several outputs and one upstream argument may mean a tuple, or that only the first output has a gradient."""
        convention, run = self.convention, self.run({})
        if len(convention.upstream) == 1 and len(run.step.rest) > len(convention.wanted) - 1 - convention.has_context:
            convention.bundled = True
            with suppress(BackwardRaised, TypeError, ValueError):
                trial = self.run({}).at_random()
                shapes = {np.shape(item) for item in (*self.leaves.values(), *held(self.state).values())}
                if all(np.shape(gradient) in shapes for gradient in trial.gradients.values()):
                    return trial
            convention.bundled = False
        return run.at_random()


class _Run:
    """A forward pass on fresh copies, in which some quantities have new values."""

    def __init__(self, layer: _Layer, values: dict[Quantity, Array]) -> None:
        self.layer, self.values = layer, values
        swaps = {id(quantity.value): value for quantity, value in values.items() if quantity.origin == "attribute"}
        self.state = copy.deepcopy(layer.state, layer.memo | swaps)
        new = {quantity.path: value for quantity, value in values.items() if quantity.origin != "attribute"}
        new |= self.state.arguments
        items = [new[path] if path in new else _copy(leaf) for path, leaf in layer.leaves.items()]
        given = unflatten(layer.given, items)
        inputs = [given.pop(name) for name in layer.names]
        if layer.random_state:  # so that dropout drops the same every time
            np.random.set_state(layer.random_state)
        self.step = RoundTrip(layer.convention, self._bound(layer.forward), inputs, given)
        self.outputs = self.step.outputs

    def _bound(self, method: Any) -> Any:
        """The same method of this run's copy of the object."""
        owner = self.state.owner
        if owner is None or _owner(method) is not self.layer.original:
            return method
        return method.__func__.__get__(owner) if inspect.ismethod(method) else owner

    def at_random(self) -> "_Run":
        self.held_between = {path: _copy(item) for path, item in held(self.state).items()}
        self.go_back([random_weights(np.shape(output)) for output in leaves(self.outputs)])
        return self

    def written(self) -> set[Path]:
        """The places in the objects that the backward pass changed."""
        start = held(self.layer.state) if self.layer.convention.is_loss else self.held_between
        return {path for path, item in self.held.items() if not _is_same(item, start.get(path))}

    def go_back(self, upstream: Sequence[Array]) -> None:
        layer, stored = self.layer, held(self.state)
        self.before_step = {quantity: numbers(stored[quantity.path]) for quantity in layer.stepped}
        returned = self.step.backward(self._bound(layer.backward), list(map(layer.framework.array, upstream)))
        self.gradients = gradients_in(returned, len(layer.names))
        self.held = held(self.state)

    def gradient(self, quantity: Quantity) -> Array:
        layer = self.layer
        if quantity in layer.returned:
            return self.gradients.get(layer.returned[quantity])
        if quantity in layer.stepped:
            rate = self.step.settings.get(layer.convention.rate or "", 1.0)
            return (self.before_step[quantity] - numbers(self.held[quantity.path])) / rate
        parts = {id(part): part for part in map(self.held.get, layer.stored.get(quantity, ())) if part is not None}
        return sum(map(numbers, parts.values())) if parts else None


def _off_initial_values(quantity: Quantity) -> Array:
    """A step away from ones, zeros or the identity, at which a forgotten `gamma` or transpose changes nothing."""
    value = numbers(quantity.value)
    is_identity = value.ndim == 2 and np.array_equal(value, np.eye(*value.shape))
    is_initial = is_identity or np.all(value == 0) or np.all(value == 1)
    if is_initial and not quantity.may_be_a_target:
        return abs(random_weights(value.shape)) / 2  # upwards, as a domain more often ends below
    return np.zeros_like(value)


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


def _is_typed_in(item: Any) -> bool:
    """Whether it is whole numbers, or a list of numbers."""
    if isinstance(item, list):
        return bool(item) and leaves(item)[0] is item
    return _is_numbers(item) and not is_float(item)


def _is_same(one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    return np.array_equal(numbers(one), numbers(other), equal_nan=True)


def _spelled(path: Path) -> str:
    return "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path).removeprefix(".")


def _names(quantities: list[Quantity]) -> list[str]:
    """The last name in each path, with what follows it; or the whole path, where that would not tell two apart."""

    def short(path: Path) -> Path:
        named = [place for place, key in enumerate(path) if isinstance(key, str) and key not in ("data", "value")]
        return path[named[-1] :] if named else path

    uses = Counter(short(quantity.path) for quantity in quantities)
    names = []
    for quantity in quantities:
        whole = ("self", *quantity.path) if quantity.origin == "attribute" else quantity.path
        names.append(_spelled(short(quantity.path) if uses[short(quantity.path)] == 1 else whole))
    return names
