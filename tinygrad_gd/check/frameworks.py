"""PyTorch and JAX. Given their arrays, a function is theirs, and so is the gradient to check. Neither is imported."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from ..engine.convert import has_own_meaning, is_instance, is_xarray
from ..engine.core import Array, Node
from ..engine.errors import GradientError
from ..tree import Layout, leaves, tree_map, unflatten
from .claims import Backprop
from .problem import Function, arrays_in, from_pairs, is_complex, is_float, numbers

Pull = Callable[[Sequence[Array]], Sequence[Array]]


class Framework:
    """Whose arrays a function takes. This one is NumPy, which has no gradients of its own."""

    def array(self, data: Array) -> Any:
        return data

    def like(self, leaf: Any) -> Any:
        """An input that is held fixed, at the precision of the others."""
        return self.array(from_pairs(numbers(leaf), leaf)) if is_float(leaf) and np.ndim(leaf) else leaf

    def precision(self) -> AbstractContextManager[Any]:
        """Within this block, the arrays that a function makes are as precise as those that it is given."""
        return nullcontext()

    def takes_less_precision(self, error: Exception) -> bool:
        """Whether it is worth trying again after `error`, in which case `array` now gives float32."""
        return False

    def is_fixed(self, leaf: Any, others: list[Any]) -> bool:
        """Whether an input has no gradient."""
        return False

    def vjp(self, f: Function, inputs: Sequence[Any], again: bool = False) -> tuple[list[Any], Pull]:
        """The outputs of `f(inputs)`, and its backward pass. With `again`, that can itself be differentiated."""
        raise NotImplementedError

    def prepared(self, f: Function) -> Function:
        return f

    def by_parameters(self, f: Function, x: Any) -> tuple[Function, dict[str, Any]] | None:
        """If `f` holds parameters of its own: its output at `x` as a function of those, and their values."""
        return None

    def backprop(self, f: Function, layout: Layout, order: int) -> Backprop:
        """The claim of this framework's backward pass about `f(tree)`, or at order 2 about that pass."""

        def flat(arrays: Sequence[Any]) -> list[Any]:
            outputs = []
            for output in leaves(f(unflatten(layout.like, arrays))):
                outputs += [output.real, output.imag] if is_complex(output) else [output]
            return outputs

        def gradient(arrays: Sequence[Any]) -> list[Any]:
            outputs, pull = self.vjp(flat, arrays, again=True)
            return list(pull([self.array(np.random.default_rng(0).normal(size=each.shape)) for each in outputs]))

        function = flat if order == 1 else gradient

        def forward(x: Any) -> Any:
            return tuple(self.vjp(function, list(map(self.array, arrays_in(x, layout))))[0])

        def backward(arrays: Sequence[Array], upstream: Sequence[Array], tamper: Any) -> Sequence[Array]:
            _, pull = self.vjp(function, list(map(self.array, arrays)))
            return pull(list(map(self.array, upstream)))

        return Backprop(forward, layout, backward)


class PyTorch(Framework):
    def __init__(self, example: Any) -> None:
        self.torch, self.device = sys.modules["torch"], example.device
        self.dtype = self.torch.float64

    def array(self, data: Array) -> Any:
        tensor = self.torch.tensor(np.array(data), device=self.device)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    @contextmanager
    def precision(self) -> Iterator[None]:
        before = self.torch.get_default_dtype()
        self.torch.set_default_dtype(self.dtype)
        try:
            yield
        finally:
            self.torch.set_default_dtype(before)

    def takes_less_precision(self, error: Exception) -> bool:
        """PyTorch's products do not mix dtypes, so a function that holds float32 weights needs float32 inputs."""
        mixes = isinstance(error, RuntimeError) and self.dtype == self.torch.float64 and "float" in str(error).lower()
        if mixes:
            self.dtype = self.torch.float32
        return mixes

    def is_fixed(self, leaf: Any, others: list[Any]) -> bool:
        if any(getattr(other, "requires_grad", False) for other in others):
            return not getattr(leaf, "requires_grad", False)
        return not (isinstance(leaf, self.torch.Tensor) and is_float(leaf))

    def prepared(self, f: Function) -> Function:
        return copy.deepcopy(f).double() if isinstance(f, self.torch.nn.Module) else f

    def by_parameters(self, f: Any, x: Any) -> tuple[Function, dict[str, Any]] | None:
        if not isinstance(f, self.torch.nn.Module):
            return None
        module: Any = self.prepared(f)
        trained = {name: each for name, each in module.named_parameters() if each.requires_grad}

        def output(**parameters: Any) -> Any:
            with_them = partial(self.torch.func.functional_call, module, parameters)
            given = tree_map(self.like, x)
            return with_them((), given) if isinstance(given, dict) else with_them(given)

        return (output, trained) if trained else None

    def vjp(self, f: Function, inputs: Sequence[Any], again: bool = False) -> tuple[list[Any], Pull]:
        torch = self.torch
        inputs = [each.requires_grad_() for each in inputs]
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):  # so that dropout drops the same every time
            outputs = [torch.as_tensor(each) for each in f([each.clone() for each in inputs])]  # f may work in place

        def pull(upstream: Sequence[Any]) -> Sequence[Any]:
            pairs = [(out, g.to(out.dtype)) for out, g in zip(outputs, upstream, strict=True) if out.requires_grad]
            if not pairs:
                return list(map(torch.zeros_like, inputs))
            tracked, seeds = zip(*pairs, strict=True)
            with torch.enable_grad():
                return list(torch.autograd.grad(tracked, inputs, seeds, create_graph=again, materialize_grads=True))

        return outputs, pull


class JAX(Framework):
    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def array(self, data: Array) -> Any:
        return self.jax.numpy.array(data)

    def precision(self) -> AbstractContextManager[Any]:
        home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
        return home.enable_x64(True)  # type: ignore[no-any-return]

    def is_fixed(self, leaf: Any, others: list[Any]) -> bool:
        return not is_float(leaf)

    def vjp(self, f: Function, inputs: Sequence[Any], again: bool = False) -> tuple[list[Any], Pull]:
        outputs, pull = self.jax.vjp(f, list(inputs))
        return outputs, lambda upstream: pull([g.astype(out.dtype) for out, g in zip(outputs, upstream, strict=True)])[
            0
        ]


NUMPY = Framework()


def framework_of(x: Any) -> Framework:
    for leaf in leaves(x):
        if is_instance(leaf, "torch", "Tensor"):
            return PyTorch(leaf)
        if is_instance(leaf, "jax", "Array"):
            return JAX()
    return NUMPY


def refuse_other_frameworks(x: Any) -> None:
    """Our gradient of another framework's function would say nothing about its own."""
    for leaf in leaves(x):
        library = type(leaf).__module__.partition(".")[0]
        is_foreign = has_own_meaning(leaf) or hasattr(leaf, "backward")
        if is_foreign and library not in ("tinygrad_gd", "numpy") and not is_xarray(leaf):
            raise GradientError(
                f"x holds a `{library}.{type(leaf).__name__}`, and we cannot run that library's backward pass: "
                "give its gradient as `grad=`, or pass `np.asarray(x)` to check ours"
            )


def refuse_a_bypassed_backward(nodes: list[Node]) -> None:
    """A PyTorch Function runs its `forward` on our Values too, and its `backward` then goes unchecked."""
    torch = sys.modules.get("torch")
    functions = torch.autograd.Function.__subclasses__() if torch else []
    names = {getattr(function.forward, "__code__", function): function.__name__ for function in functions}
    for node in nodes:
        if name := names.get(getattr(node, "code", None)):
            raise GradientError(f"to check the `backward` of the PyTorch Function `{name}`, pass x as a tensor")
