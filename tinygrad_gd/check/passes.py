"""Running a layer forward and backward, in whichever of the usual ways it was written."""

import inspect
import os
import re
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from ..engine.errors import IN_A_LIBRARY
from ..tree import leaves, unflatten
from .calling import Parameter, named_parameters
from .problem import Function

UPSTREAM = re.compile(r"d|d(?!ata|ims?$|rop).+|g|g[_\dhcxyz].*|.*(grad|upstream|delta|error|cotangent).*|.+_bar")
OUTPUT = ("out", "output", "y", "Y", "result")
RATE = ("lr", "learning_rate", "eta", "step_size")
CONTEXT = ("ctx", "context")


class BackwardRaised(Exception):
    """A backward pass that cannot run is a wrong one."""


class Context:
    """The `ctx` of a layer that is written as PyTorch's Functions are."""

    def __init__(self, inputs: int) -> None:
        self.needs_input_grad = (True,) * inputs

    def save_for_backward(self, *arrays: Any) -> None:
        self.saved_tensors = self.saved_values = arrays


class Convention:
    """Which of `forward`'s results are outputs, and what `backward` is to be given. Both are read from signatures."""

    def __init__(self, forward: Function, backward: Function | None, inputs: int, settings: dict[str, Any]) -> None:
        names = [each.name for each in named_parameters(forward)]
        if names[:1] == ["self"]:
            raise TypeError("pass an instance of the layer's class, as in `check_layer(Affine(W, b), x)`")
        self.has_context = bool(names) and names[0] in CONTEXT
        names = names[self.has_context :]
        self.input_names = names[:inputs] + [f"input {number}" for number in range(len(names), inputs)]
        self.is_method = inspect.ismethod(backward)
        self.is_loss = backward is None
        self.bundled = False  # whether several outputs have their upstream gradients in one tuple

        parameters = named_parameters(backward) if backward else []
        self.backward_settings = [each.name for each in parameters if each.name in settings]
        self.forward_settings = [name for name in settings if name in names or name not in self.backward_settings]
        self.rate = next((each.name for each in parameters if each.name in RATE), None)
        self.wanted = self._wanted([each for each in parameters if each.name not in (*settings, *RATE)])
        if backward and not parameters and not _takes_nothing(backward):
            self.wanted = ["dout", "cache"]
        self.upstream = self._upstream()

    def _wanted(self, parameters: list[Parameter]) -> list[str]:
        """The arguments that we are to supply: those that are required, and `dout=1` or `cache=None`."""
        positional = [each for each in parameters if each.kind != Parameter.KEYWORD_ONLY]
        names = [each.name for each in positional if each.default is Parameter.empty or "cache" in each.name]
        if positional and not names:
            return [each.name for each in positional[:1] if UPSTREAM.fullmatch(each.name)]
        return names

    def _upstream(self) -> list[str]:
        names = [name for name in self.wanted if "cache" not in name and name not in CONTEXT]
        likely = [name for name in names if UPSTREAM.fullmatch(name) and name not in self.input_names]
        if len(likely) == len(self.wanted) == 2 and not self.is_method:  # `(dout, cache)`, under whatever names
            return likely[:1]
        unknown = [name for name in names if name not in self.input_names]
        if len(names) < len(self.wanted):  # the cache is named, so the rest are not part of it
            return likely or unknown
        return likely or unknown[:1]

    def outputs(self, result: Any) -> tuple[Any, list[Any]]:
        """The outputs that get an upstream gradient, and the rest of what `forward` returned."""
        is_several = isinstance(result, list) and leaves(result)[0] is not result  # a list of numbers is one array
        items = list(result) if is_several or isinstance(result, tuple) else [result]
        if self.is_loss and len(items) < 2:
            raise TypeError("with no `backward`, `forward` must return `(loss, gradient)`")
        if self.is_loss and isinstance(items[0], Mapping):  # `(grads, cost)`
            items = [items[-1], *items[:-1]]
        count = max(len(self.upstream), 1)
        if self.bundled:
            count = len(items) - (len(self.wanted) - len(self.upstream) - self.has_context)
        if count > len(items):
            raise TypeError(f"`backward` takes the upstream gradients {self.upstream}, but there is one output")
        return tuple(items[:count]) if count > 1 else items[0], items[count:]

    def arguments(self, upstream: Any, outputs: Any, rest: list[Any], known: dict[str, Any]) -> dict[str, Any]:
        """A value for each wanted name, in order. `known` has the inputs, and the context."""
        several = len(self.upstream) > 1
        values = dict(zip(self.upstream, upstream if several else [upstream], strict=False))
        others = [name for name in self.wanted if name not in values]
        if self.has_context or len(others) > len(rest):
            values |= {name: known[name] for name in others if name in known}
            others = [name for name in others if name not in known]
        if len(others) > len(rest):
            values |= {name: outputs for name in others if name in OUTPUT}
            others = [name for name in others if name not in OUTPUT]
        if len(others) > len(rest):
            raise TypeError(
                f"`backward` takes `{others[0]}`, which is neither an input's name nor `out`, and `forward` returns "
                "nothing to fill it: return `(out, cache)`"
            )
        values |= zip(others, rest[len(rest) - len(others) :], strict=True)
        return {name: values[name] for name in self.wanted}


def _takes_nothing(function: Function) -> bool:
    try:
        return not inspect.signature(function).parameters
    except ValueError:
        return False


class RoundTrip:
    """One forward pass, and then at most one backward pass, which may use up or change the cache."""

    def __init__(
        self, convention: Convention, forward: Function, inputs: Sequence[Any], settings: dict[str, Any]
    ) -> None:
        self.convention, self.settings = convention, settings
        context = Context(len(inputs))
        self.known = dict(zip(convention.input_names, inputs, strict=True)) | dict.fromkeys(CONTEXT, context)
        given = (context, *inputs) if convention.has_context else inputs
        result = forward(*given, **{name: settings[name] for name in convention.forward_settings})
        self.outputs, self.rest = convention.outputs(result)

    def backward(self, backward: Function | None, upstream: Sequence[Any]) -> Any:
        convention = self.convention
        if backward is None:
            return self.rest[0] if len(self.rest) == 1 else tuple(self.rest)
        arguments = convention.arguments(unflatten(self.outputs, upstream), self.outputs, self.rest, self.known)
        settings = {name: self.settings[name] for name in convention.backward_settings}
        if convention.rate:
            settings.setdefault(convention.rate, 1.0)
        try:
            return backward(*arguments.values(), **settings)
        except Exception as error:
            raise BackwardRaised(_describe(error, list(arguments))) from error


def _describe(error: Exception, names: list[str]) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not IN_A_LIBRARY[frame.filename]] or frames
    place = f"{os.path.basename(users[-1].filename)}:{users[-1].lineno}"
    is_product = re.search("matmul|not aligned|cannot be multiplied", str(error))
    hint = " (the shapes in a matrix product do not fit: a missing transpose?)" if is_product else ""
    return f"`backward({', '.join(names)})` raised {error!r} at {place}{hint}"
