"""Optimizers, for a training loop written by hand. Their settings mean what PyTorch's do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.errors import GradientError
from ..engine.value import Value, data_of, is_leaf, is_lent, unspent_grad
from ..tree import leaves
from .rules import Moments, Momentum, Rate, RootMeanSquare, Rule, checked, checked_rate, rate_at, update


def _listed(params: Any) -> list[Any]:
    found = leaves(list(params) if isinstance(params, Iterator | set | type({}.values())) else params)
    # To `leaves`, a list of scalars is one array.
    groups = [_listed(tuple(leaf)) if isinstance(leaf, list) else [leaf] for leaf in found]
    return [param for group in groups for param in group]


def _real_numbers(x: Any) -> Any:
    """A complex parameter is stepped as two real ones, so that Adam squares each part by itself."""
    return np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x


class Optimizer:
    """Applies a rule to `params`: a Value, or dicts, lists and tuples of them. `lr` can be changed between steps."""

    def __init__(self, params: Any, lr: Rate, rule: Rule, weight_decay: float) -> None:
        self.params = _listed(params)
        if not self.params:
            raise ValueError("there are no parameters to update: pass a list of `tg.Value`s")
        for place, param in enumerate(self.params):
            if not is_leaf(param):
                kind = "a constant or a computed Value" if type(param) is Value else f"of type {type(param).__name__}"
                raise TypeError(f"parameter {place} is {kind}: pass the leaves made by `tg.Value(...)`")
        if len(set(self.params)) < len(self.params):
            raise ValueError("a parameter is listed twice, and would be stepped twice: list each one once")
        self.lr, self.rule, self.weight_decay = checked_rate(lr), rule, checked("weight_decay", weight_decay)
        self.memories = [rule.start(_real_numbers(data_of(param))) for param in self.params]
        self.steps = 0

    def step(self) -> None:
        """Move each parameter that has a gradient not yet spent."""
        if not self.steps and all(param.grad is None for param in self.params):
            raise GradientError("no parameter has a gradient: call `loss.backward()` before `step()`")
        lr = rate_at(checked_rate(self.lr), self.steps)
        for place, param in enumerate(self.params):
            x, g = data_of(param), unspent_grad(param)
            if g is not None:
                g = g + self.weight_decay * x if self.weight_decay else g
                point, slopes = _real_numbers(x), _real_numbers(g)
                (new,), self.memories[place] = update(self.rule, (point,), (slopes,), self.memories[place], lr)
                if point is not x:
                    new = new[0] + 1j * new[1]
                if is_lent(param):  # whoever holds `.data` sees the step
                    x[...] = new
                param.data = x if is_lent(param) else new
        self.steps += 1

    def zero_grad(self) -> None:
        """Forget the gradients. After `step()` this is optional."""
        for param in self.params:
            param.grad = None


class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    def __init__(
        self, params: Any, lr: Rate, momentum: float = 0, nesterov: bool = False, weight_decay: float = 0
    ) -> None:
        if not isinstance(nesterov, bool | np.bool):
            raise TypeError(
                f"nesterov must be True or False, got {nesterov!r}. There is no `dampening`, which PyTorch has in this "
                "place: leave it out, and name the settings, as in `SGD(params, lr, momentum=0.9)`"
            )
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum, such as momentum=0.9")
        super().__init__(params, lr, Momentum(checked("momentum", momentum, 1), nesterov), weight_decay)


class Adam(Optimizer):
    """Steps of about `lr` along each parameter's recent mean gradient."""

    def __init__(
        self,
        params: Any,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        beta1, beta2 = (checked("each of betas", beta, 1) for beta in betas)
        super().__init__(params, lr, Moments(beta1, beta2, checked("eps", eps)), weight_decay)


class RMSProp(Optimizer):
    """Gradient descent with each gradient divided by its own recent size."""

    def __init__(
        self,
        params: Any,
        lr: Rate = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        then = Momentum(checked("momentum", momentum, 1))
        super().__init__(
            params, lr, RootMeanSquare(checked("alpha", alpha, 1), checked("eps", eps), then), weight_decay
        )
