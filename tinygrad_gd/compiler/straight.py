"""The `numpy` back end: a program as straight-line Python, which gives the eager results bit for bit."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.op import SUPPORTED
from ..ops.indexing import Slot
from ..ops.reductions import count
from .program import GUARD, Program, Var, root
from .source import Source, indented, number

REUSE_FROM = 2048
_SUM = np.add.reduce

INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip


class Straight:
    """Writes the function that takes a program's inputs and returns its outputs, or None if a guard fails."""

    def __init__(self, program: Program, source: Source | None = None) -> None:
        self.program, self.source = program, source or Source()
        self.names = {var: self.source.name(name) for var, name in program.inputs.items()}
        self.lines: list[str] = []
        self.returned = {root(var) for var in program.outputs}
        self.last_use = {root(arg): var for var in program.body for arg in var.args}
        self.uses = Counter([*program.outputs, *(arg for var in program.body for arg in var.args)])
        self.buffers: dict[Var, str] = {}
        self.spare: dict[Any, list[str]] = defaultdict(list)
        self.shares_memory, self.calls_numpy = False, True

    def build(self) -> Callable[..., Any]:
        self.write_body()
        results, fresh = [], set(self.program.body)
        for var in self.program.outputs:
            copied = var.shape and not self.program.private and (var not in fresh or root(var) is not var)
            results.append(self.operand(var, typed=True) + (".copy()" if copied else ""))
            fresh.discard(var)
        lines = [*self.lines, f"return ({', '.join(results)}{',' * (len(results) == 1)})"]
        if self.shares_memory:  # calls from two threads must not meet in the same buffers
            lines = [f"with {self.source.hold(threading.Lock(), 'lock')}:", *indented(lines)]
        parameters = [self.names[var] for var in self.program.inputs]
        function = self.source.define(self.source.name(self.program.name), parameters, lines)
        return function  # type: ignore[no-any-return]

    def write_body(self) -> None:
        for var in self.program.body:
            self.write(var)

    def operand(self, var: Var, typed: bool = False) -> str:
        """A constant scalar is written as a literal, unless its NumPy type matters."""
        if var.value is None:
            return self.names[var]
        if type(var.value) in (int, float):
            return number(var.value)
        return self.source.hold(var.value, "constant") if typed or var.shape else number(var.value.item())

    def write(self, var: Var) -> None:
        plain = any(arg.value is None and arg.dtype == np.float64 for arg in var.args) and var.name in INFIX
        args = [self.operand(arg, typed=not plain) for arg in var.args]
        if var.op is GUARD:
            seen = var.args[1]
            if (
                self.uses[var.args[0]] == 1
                and self.lines
                and self.lines[-1].startswith(f"{args[0]} = ")
                and seen.dtype == bool
            ):
                args[0] = self.lines.pop().partition(" = ")[2]  # a test that is only looked at needs no name
            if seen.shape:
                test = f"not np.array_equal({args[0]}, {args[1]})"
            else:
                test = f"{'not ' * bool(seen.value)}{args[0]}" if seen.dtype == bool else f"{args[0]} != {args[1]}"
            self.lines += [f"if {test}:", "    return None"]
            return
        # An operand that is not needed again can lend its buffer to the result, unless it is read through a view.
        done = [
            base for base in dict.fromkeys(map(root, var.args)) if self.last_use.get(base) is var and root(var) is var
        ]
        viewed = {root(arg) for arg in var.args if root(arg) is not arg}
        early = [base for base in done if base not in viewed]
        self.names[var] = name = self.source.name("t", numbered=True)
        self._release(early)
        self.lines += f"{name} = {self._into_buffer(var, args) or self._expression(var, name, args)}".split("\n")
        self._release(done)
        if var.op and var.op.custom:
            self.lines += [f"if ({name}.shape, {name}.dtype) != ({var.shape}, {var.dtype.name!r}):", "    return None"]
        large = [base for base in done if base.op and math.prod(base.shape) > 16 * REUSE_FROM and base in self.names]
        self.lines += [
            f"del {self.names[base]}" for base in large if base not in self.returned and base not in self.buffers
        ]

    def _release(self, variables: list[Var]) -> None:
        for var in variables:
            if (buffer := self.buffers.get(var)) and buffer not in (spare := self.spare[var.shape, var.dtype]):
                spare.append(buffer)
                self.buffers[var] = ""

    def _into_buffer(self, var: Var, args: list[str]) -> str | None:
        """Fresh memory costs more than the arithmetic on a large array, so its ufuncs write where they wrote before."""
        name = var.name
        if name == "power":
            name, args = ("square", args[:1]) if var.args[1].value is not None and args[1] in ("2", "2.0") else ("", [])
        function = getattr(np, name, None)
        if (
            type(function) is not np.ufunc
            or function.signature
            or math.prod(var.shape) <= REUSE_FROM
            or var in self.returned
            or not var.in_c_order  # another layout would change the order of a later sum
        ):
            return None
        spare = self.spare[var.shape, var.dtype]
        self.buffers[var] = spare.pop() if spare else self.source.hold(np.empty(var.shape, var.dtype), "buffer")
        self.shares_memory = True
        return f"np.{name}({', '.join(args)}, out={self.buffers[var]})"

    def _expression(self, var: Var, result: str, args: list[str]) -> str:
        assert var.op
        name, params, first = var.name, var.params, args[0]
        if name in INFIX:
            return f"{first} {INFIX[name]} {args[1]}"
        if name == "negative":
            return f"-{first}"
        if name == "matmul":
            quick = all(arg.in_c_order and len(arg.shape) <= 2 for arg in var.args)  # the same BLAS call, sooner
            return f"{first}.dot({args[1]})" if quick else f"{first} @ {args[1]}"
        if name == "all_finite":
            return f"{self.source.hold(SUPPORTED[name] if var.args[0].shape else math.isfinite, 'finite')}({first})"
        if name == "invert" and not var.shape and var.dtype == np.bool:
            return f"{first} ^ np.True_"
        if name == "sum" or (name == "mean" and var.args[0].dtype == var.dtype):
            total = f"{self.source.hold(_SUM, 'add_up')}({first}, {params['axis']})"
            return total if name == "sum" else f"{total} / {count(var.args[0].shape, params['axis'])}"
        if name == "getitem":
            if params["index"] == (Slot(0),) and var.args[1].shape and var.in_c_order and var.args[1].dtype == np.intp:
                return f"{first}.take({args[1]}, axis=0)"
            return (
                f"{first}[{_index(params['index'], args[1:])}]{'' if var.shape else '[()]' * (... in params['index'])}"
            )
        if name == "scatter" and len(params["indices"]) == len(args):
            pieces = (
                f"{result}[{_index(at, [])}] += {piece}" for at, piece in zip(params["indices"], args, strict=True)
            )
            return "\n".join([f"np.zeros({var.shape}, {var.dtype.name!r})", *pieces])
        if name == "stack" and len(var.shape) == 1:
            return f"np.array([{', '.join(args)}])"
        if name in ("reshape", "transpose") and var.shape:
            return f"{first}.{name}({next(iter(params.values()))})"

        forward = getattr(var.op.forward, "__wrapped__", var.op.forward) if name in ("expit", "gap") else var.op.forward
        function = f"np.{name}" if forward is getattr(np, name, None) else self.source.hold(forward, var.op.name)
        if var.op.custom:
            return f"{function}({', '.join(args)}{f', **{self.source.hold(params)}' if params else ''})"
        keywords = [f"{key}={self._literal(value, key)}" for key, value in params.items()]
        scalar = not function.startswith("np.") or name == "where"  # these may give an array with no axes
        return f"{function}({', '.join([*args, *keywords])}){'[()]' if scalar and not var.shape else ''}"

    def _literal(self, value: Any, wish: str) -> str:
        simple = value is None or type(value) is int or (type(value) is tuple and all(type(n) is int for n in value))
        return repr(value) if simple else self.source.hold(value, wish)


def _index(index: tuple[Any, ...], arrays: list[str]) -> str:
    def spelled(part: Any) -> str:
        if type(part) is slice:
            ends = ["" if end is None else str(end) for end in (part.start, part.stop, part.step)]
            return ":".join(ends if ends[2] else ends[:2])
        return arrays[part.position] if type(part) is Slot else "..." if part is ... else str(part)

    return ", ".join(map(spelled, index)) or "()"
