"""The `numpy` back end: a program as straight-line Python, which makes the calls that the engine would."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.core import OPERATORS
from ..engine.traits import written
from ..ops.elementwise import power
from .program import GUARD, Program, Var, root
from .source import Source, number

REUSE_FROM = 2048
"""From this many elements on, fresh memory costs more than keeping a buffer."""
FREE_FROM = 16 * REUSE_FROM
"""From this many on, a result is deleted after its last use."""

Workspace = dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
"""The shape and dtype of each buffer, by its name."""


def with_buffers(function: Callable[..., Any], workspace: Workspace) -> Callable[..., Any]:
    """`function`, given buffers after its inputs. A call has a set to itself, which it hands on only if it returns.

    So two threads never meet in one, and no lock is needed that a fork could inherit. If Ctrl-C ends a call, a thread
    that is still working for it writes to memory that no later call will use.
    """
    spare: list[list[Any]] = []

    def run(*inputs: Any) -> Any:
        try:
            buffers = spare.pop()
        except IndexError:
            buffers = [np.empty(*each) for each in workspace.values()]
        outputs = function(*inputs, *buffers)
        spare.append(buffers)
        return outputs

    return run


class NumpyWriter:
    """Writes the function that takes a program's inputs and returns its outputs, or None if a guard fails."""

    reuses_buffers = True

    def __init__(self, program: Program) -> None:
        self.program, self.source = program, Source()
        self.names = {var: self.source.name(name) for var, name in program.inputs.items()}
        self.lines: list[str] = []
        self.returned = {root(var) for var in program.outputs}
        self.last_use = {root(arg): var for var in program.body for arg in var.args}
        self.uses = Counter([*program.outputs, *(arg for var in program.body for arg in var.args)])
        self.views: dict[Var, list[str]] = defaultdict(list)
        self.workspace: Workspace = {}
        self.buffers: dict[Var, str] = {}
        self.spare: dict[Any, list[str]] = defaultdict(list)
        self.calls_numpy = True

    def build(self) -> Callable[..., Any]:
        self.write_body()
        outputs = zip(self.program.outputs, self.program.copied(), strict=True)
        results = [self.operand(var, typed=True) + (".copy()" if copied else "") for var, copied in outputs]
        lines = [*self.lines, f"return ({', '.join(results)}{',' * (len(results) == 1)})"]
        parameters = [*(self.names[var] for var in self.program.inputs), *self.workspace]
        function: Callable[..., Any] = self.source.define(self.source.name(self.program.name), parameters, lines)
        return with_buffers(function, self.workspace) if self.workspace else function

    def text(self) -> str:
        return self.source.text

    def assign(self, expression: str) -> str:
        name = self.source.name("t", numbered=True)
        self.lines.append(f"{name} = {expression}")
        return name

    def new_buffer(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
        name = self.source.name("buffer")
        self.workspace[name] = shape, dtype
        return name

    def free(self, done: list[Var]) -> None:
        """Let go of the large arrays among these, and of the views that would keep their memory."""
        for var in filter(self._is_worth_freeing, done):
            self.lines.append(f"del {', '.join([self.names[var], *self.views.pop(var, ())])}")

    def write_body(self) -> None:
        for var in self.program.body:
            self.write(var)

    def operand(self, var: Var, typed: bool = False) -> str:
        """A constant scalar is written as a literal, unless its NumPy type matters."""
        if var.value is None:
            return self.names[var]
        if type(var.value) in (int, float):
            return number(var.value)
        has_literal = not var.shape and var.dtype.kind != "c"  # `-1j` would lose the sign of its real zero
        return number(var.value.item()) if has_literal and not typed else self.source.hold(var.value, "constant")

    def write(self, var: Var) -> None:
        beside_float64 = any(arg.value is None and arg.dtype == np.float64 for arg in var.args)
        takes_literals = beside_float64 and var.op in OPERATORS.values()
        args = [self.operand(arg, typed=not takes_literals) for arg in var.args]
        if var.op is GUARD:
            self._write_guard(var, *args)
            return
        # An operand that is not needed again can lend its buffer to the result, unless it is read through a view.
        bases = [] if var.traits.view else dict.fromkeys(map(root, var.args))
        done = [base for base in bases if self.last_use.get(base) is var]
        viewed = {root(arg) for arg in var.args if root(arg) is not arg}
        self.names[var] = name = self.source.name("t", numbered=True)
        self._release([base for base in done if base not in viewed])
        self.lines += f"{name} = {self._into_buffer(var, args) or self._expression(var, name, args)}".split("\n")
        self._release(done)
        if var.traits.custom:
            self.lines += [f"if ({name}.shape, {name}.dtype) != ({var.shape}, {var.dtype.name!r}):", "    return None"]
        if var.traits.view:
            self.views[root(var)].append(name)
        self.free(done)

    def _write_guard(self, guard: Var, now: str, before: str) -> None:
        tested, seen = guard.args
        just_made = bool(self.lines) and self.lines[-1].startswith(f"{now} = ")
        if just_made and self.uses[tested] == 1 and seen.dtype == bool:
            now = self.lines.pop().partition(" = ")[2]  # a test that is only looked at needs no name
        if seen.shape:
            test = f"not np.array_equal({now}, {before})"
        elif seen.dtype == bool:
            test = f"not {now}" if seen.value else now
        else:
            test = f"{now} != {before}"
        self.lines += [f"if {test}:", "    return None"]

    def _is_worth_freeing(self, var: Var) -> bool:
        if var.op is None or var in self.returned or var in self.buffers:
            return False
        return var in self.names and math.prod(var.shape) > FREE_FROM

    def _release(self, variables: list[Var]) -> None:
        for var in variables:
            if self.buffers.get(var):
                self.spare[var.shape, var.dtype].append(self.buffers[var])
                self.buffers[var] = ""

    def _into_buffer(self, var: Var, args: list[str]) -> str | None:
        """Fresh memory costs more than the arithmetic on a large array, so its ufuncs write where they wrote before."""
        ufunc = var.traits.ufunc
        if var.op is power.op:  # `**` has quick ways for some exponents, whose digits are not those of `np.power`
            is_square = var.args[1].value is not None and args[1] in ("2", "2.0")
            ufunc, args = np.square if is_square else None, args[:1]
        if ufunc is None or not self.reuses_buffers:
            return None
        if math.prod(var.shape) <= REUSE_FROM or var in self.returned:
            return None
        if not var.in_c_order:  # another layout would change the order of a later sum
            return None
        spare = self.spare[var.shape, var.dtype]
        self.buffers[var] = spare.pop() if spare else self.new_buffer(var.shape, var.dtype)
        return f"np.{ufunc.__name__}({', '.join(args)}, out={self.buffers[var]})"

    def _expression(self, var: Var, result: str, args: list[str]) -> str:
        """The operation's own `code`, or else a call of its forward function."""
        assert var.op
        if code := written(var.traits.code, var.use(args, result, self.source.hold)):
            return code
        if var.op.forward is var.traits.ufunc:
            return f"np.{var.traits.ufunc.__name__}({', '.join(args)})"
        if var.traits.custom and var.params:  # whose names are the user's text
            keywords = [f"**{self.source.hold(var.params)}"]
        else:
            keywords = [f"{key}={self._literal(value, key)}" for key, value in var.params.items()]
        call = f"{self.source.hold(var.op.forward, var.op.name)}({', '.join([*args, *keywords])})"
        return call if var.shape else f"{call}[()]"  # it may give an array with no axes

    def _literal(self, value: Any, wish: str) -> str:
        parts = value if type(value) is tuple else (value,)
        is_simple = all(part is None or type(part) is int for part in parts)
        return repr(value) if is_simple else self.source.hold(value, wish)
