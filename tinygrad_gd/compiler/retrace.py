"""For a function that must run on every call: its backward pass, compiled and found again by its structure."""

import copy
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.graph import Forgotten, Node
from ..engine.op import SMALL, Array
from ..engine.pullback import Pullback
from ..engine.value import Value, wrap
from .compiled import Compiled
from .program import NotRecordable, record

MAX_STRUCTURES = 8


def _varies(node: Node, data: Array) -> bool:
    """Whether saved data is an input of the compiled pass. Python's floats are, since they may be random draws."""
    if type(data) is float:
        return node.op.name != "power" and node.out.dtype == np.float64
    return type(data) not in (int, Forgotten)


class Retracer:
    """The engine's `SHORTCUT`."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.compiled: dict[Any, tuple[Compiled, list[int]]] = {}
        self.sightings: Counter[int] = Counter()
        self.latest: Compiled | None = None

    def __call__(self, pullback: Pullback, seed: Array) -> list[Array] | None:
        nodes = pullback.nodes
        if self.backend == "auto" and not any(node.shape and node.out.size > SMALL for node in nodes):
            return None  # on small arrays, reading the structure costs as much as the pass
        places: dict[Any, int] = {node: place for place, node in enumerate(nodes)}
        saved = [seed, pullback.output._data]
        structure: list[Any] = [(places.get(node), node.shape, node.out.dtype) for node in pullback.inputs]
        for node in nodes:
            if node.op.custom:  # a user's rule may be impure too
                return None
            data = (*node.args, node.out)
            layouts = [(each.shape, each.dtype, type(each)) if hasattr(each, "shape") else None for each in data]
            fixed = [each for each in data if type(each) in (int, float) and not _varies(node, each)]
            saved += [np.float64(each) if type(each) is float else each for each in data if _varies(node, each)]
            structure.append((node.op, repr(node.params), *map(places.get, node.parents), *layouts, *fixed))
        key = tuple(structure)
        if key not in self.compiled:
            self._consider(key, pullback, saved)
        if key not in self.compiled:
            return None
        self.latest, used = self.compiled[key]
        gradients = self.latest.run(*[saved[place] for place in used])
        return gradients and list(gradients)

    def _consider(self, key: Any, pullback: Pullback, saved: list[Array]) -> None:
        if len(self.sightings) > 100 * MAX_STRUCTURES:
            self.sightings.clear()
        self.sightings[hash(key)] += 1
        if len(self.compiled) >= MAX_STRUCTURES or self.sightings[hash(key)] % (20 if self.backend == "auto" else 1):
            return

        def backward(seed: Value, output: Value, *values: Value) -> list[Array]:
            given = iter(values)
            twins: dict[Any, Any] = {node: copy.copy(node) for node in pullback.nodes}
            for node, twin in twins.items():
                *args, twin.out = (
                    next(given)._data if _varies(node, each) else each for each in (*node.args, node.out)
                )
                twin.args, twin.parents = tuple(args), tuple(map(twins.get, node.parents))
            again = copy.copy(pullback)
            again.nodes, again.output = dict.fromkeys(twins.values()), wrap(output._data)
            again.inputs = [twins.get(node, node) for node in pullback.inputs]
            return again(seed)

        with suppress(NotRecordable):
            program = record("backward", backward, saved, ["seed", "output", *["saved"] * (len(saved) - 2)])
            read = {*program.outputs, *(arg for var in program.body for arg in var.args)}
            used = [place for place, var in enumerate(program.inputs) if var in read]
            inputs = {var: name for var, name in program.inputs.items() if var in read}
            self.compiled[key] = Compiled(program._replace(inputs=inputs), self.backend), used
