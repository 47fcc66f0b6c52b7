"""Watching the engine's backward pass, and noting what happens in the part of the graph near the output."""

import ast
from collections import defaultdict
from functools import partial

import numpy as np

from ..engine.accumulation import Patch, finished, gradients, spread, unbroadcast, whole
from ..engine.blame import blame
from ..engine.careful import CarefulPull, all_finite
from ..engine.complex_numbers import conjugate, in_kind_of, is_complex
from ..engine.core import Array, Node, pull
from ..engine.fixed import fixed_elements
from ..engine.limits import as_limits
from .boxes import Arrow, Box, Diagram, Step
from .folding import Expand
from .formula import Term, called, conjugated, gradient_of, rule_formula, summed, symbol
from .subject import Subject, is_input

ONE = ast.Name("1")


class Walk(Diagram):
    """A diagram with one backward pass through it, which leaves every `.grad` alone."""

    def __init__(self, subject: Subject, limit: int, expand: Expand) -> None:
        super().__init__(subject, limit, expand)
        self.culprit: Box | None = None
        root = subject.root
        if root.shape:
            self.notes.append("The output is an array, so the gradients are those of its sum.")
        if any(is_complex(node.out) for node in self.nodes):
            self.notes.append("The gradient of z = a + bj is d/da + (d/db)j, so that a step against it descends.")
        if is_complex(root.out):
            self.notes.append("The output is complex, so the gradients are those of its real part.")
        with np.errstate(all="ignore"):
            self._watch()

    def _watch(self) -> None:
        nodes, root = self.nodes, self.nodes[0]
        seed = np.ones(root.shape, root.out.dtype)[()]
        careful, victim = CarefulPull(root, None, fixed_elements(nodes)), None
        through_folds: dict[tuple[Node, Node], Array] = defaultdict(int)

        def watched(node: Node, position: int, g: Array) -> Array:
            contribution, parent = careful(node, position, g), node.parents[position]
            is_within_a_box = node in self.skipped or self.standing_for(parent) is self.standing_for(node)
            if self.behind(parent) in self.shown and not is_within_a_box:
                if node in self.folds:
                    product = _as_users_see_it(contribution, node, parent)
                    through_folds[self.standing_for(node), parent] += unbroadcast(product, node, parent.shape)
                else:
                    self._note_step(node, position, contribution)
            return contribution

        for node, box in self.shown.items():
            box.gradient = finished(np.float64(0), node)  # stays where no gradient arrives
        for node, g in gradients(nodes, seed, watched):
            if node in self.shown:
                self.shown[node].gradient = finished(g, node)
            if is_input(node) and not all_finite(g):
                victim = node
        for (result, parent), contribution in through_folds.items():
            self._note_folded_step(result, parent, contribution)
        for box in reversed(self.boxes):
            box.arrows = dict(sorted(box.arrows.items()))
            for position, arrow in box.arrows.items():
                box.operands[position].arrived.append(arrow)
        limits = as_limits(nodes, seed, None, list(filter(is_input, nodes))) if victim else {}
        if limits:
            for node in limits.keys() & self.shown.keys():
                self.shown[node].gradient = finished(limits[node], node)
            self.notes.append("At equal eigenvalues a rule is 0 / 0, so the gradients before it are taken as limits.")
        elif victim or (not root.shape and np.isnan(self.output.value)):
            culprit, message = blame(nodes, seed, None, victim or root)
            self.culprit = self.shown.get(self.standing_for(culprit))
            self.notes.append(f"{'A gradient is not finite' if victim else 'The output is NaN'}: {message}")

    def _upstream(self, box: Box) -> Term:
        """The gradient at `box`, as it stands in a rule. That of a loss is 1, which a textbook leaves out."""
        return ONE if box is self.output and not box.shape else gradient_of(box.name)

    def _note_step(self, node: Node, position: int, contribution: Array) -> None:
        """What the pass has just done, in full."""
        box, parent = self.shown.get(node), node.parents[position]
        self.shown[self.behind(parent)].uses += 1
        if box is None or position >= len(box.operands):
            return
        node, upstream = self.in_full(node), self._upstream(box)
        product = _as_users_see_it(contribution, node, parent)
        formula = partial(rule_formula, node, position, box.terms)
        if is_complex(node.out) or is_complex(parent.out):  # the rules work on conjugates, and have no one slope
            real = [] if is_complex(node.out) else [upstream]
            rule = formula(conjugate(box.gradient), conjugated(upstream, real))
            slope, rule = None, conjugated(rule, real) if is_complex(parent.out) else called("real", rule)
        else:
            slope, rule = _local_slope(node, position, box.gradient, product), formula(box.gradient, upstream)
        formulas = None if slope is None else formula(node.out.dtype.type(1), ONE), rule
        _add_arrow(box, position, formulas, slope, product, unbroadcast(product, node, parent.shape))

    def _note_folded_step(self, result: Node, parent: Node, contribution: Array) -> None:
        """What the pass did between the `result` of a named function and its argument, the `parent`."""
        box, fold = self.shown.get(result), self.folds[result]
        self.shown[self.behind(parent)].uses += 1
        position = [node for _, node in fold.operands()].index(parent)
        if box is None or position >= len(box.operands):
            return
        slope, formula = fold.slope(parent), partial(fold.rule, parent, box.terms, result=symbol(box.name))
        formulas = None if slope is None else formula(ONE), formula(self._upstream(box))
        _add_arrow(box, position, formulas, slope, contribution, contribution)


def _add_arrow(
    box: Box, position: int, formulas: tuple[Term | None, Term], slope: Array, product: Array, contribution: Array
) -> None:
    operand, (slope_formula, rule) = box.operands[position], formulas
    step = Step(box.name, operand.name, box.gradient, ast.unparse(slope_formula or rule), slope, product, contribution)
    whole_rule = summed(rule, product.shape, operand.shape)
    box.arrows[position] = Arrow(f"{box.id}p{position}", step, slope_formula, whole_rule)


def _all_elements(result: Array, node: Node, shape: tuple[int, ...]) -> Array:
    """What a rule of `node` gave for an input of `shape`, as a whole array."""
    if type(result) is Patch:
        return whole(result, shape)
    result = np.asarray(0.0 if result is None else result)[()]
    return spread(result, node.shape if node.op.traits.elementwise else result.shape or shape)


def _as_users_see_it(result: Array, node: Node, parent: Node) -> Array:
    """Within the pass, a complex gradient travels as its conjugate."""
    return conjugate(in_kind_of(_all_elements(result, node, parent.shape), parent.out))


def _local_slope(node: Node, position: int, g: Array, product: Array) -> Array:
    """The factor that turned `g` into `product`, or None if the operation mixes elements, and so has none."""
    if node.shape and not node.op.traits.elementwise:
        return None
    one = node.out.dtype.type(1)  # a rule is linear in the gradient, so 1 draws out the slope
    slope = _all_elements(pull(node, position, one), node, node.parents[position].shape)
    if node.op.traits.custom and not np.allclose(g * slope, product, atol=0, equal_nan=True):
        return None  # a user's rule need not be linear: it may clip the gradient, say
    return slope
