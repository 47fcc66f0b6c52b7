"""Writing a function in LLVM's assembly language. Arithmetic on `Register`s writes the instructions that do it."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .formulas import BOOL, FLOAT64, INT64

DType = np.dtype[Any]
BYTE = np.dtype(np.uint8)

_NAMES = {FLOAT64: "double", np.dtype(np.float32): "float", BOOL: "i1"}


def type_name(dtype: DType, lanes: int = 1) -> str:
    element = _NAMES.get(dtype) or f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Assembly:
    """The text of `i64 name(ptr arrays, i64 number)`, as it is being written."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        """Of the functions that this one calls, by their names."""
        self.known: dict[str, str] = {}
        """The registers in reach, by their instructions, so that none is written twice (local value numbering)."""
        self.numbers = count()

    def text(self) -> str:
        head = f"define i64 @{self.name}(ptr %arrays, i64 %number) nounwind {{"
        return "\n".join([head, *self.entry, *self.lines, "unreachable", "}"])

    def fresh(self, instruction: str) -> str:
        name = f"%r{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """The register for an instruction whose result depends on its operands alone."""
        if instruction not in self.known:
            self.known[instruction] = self.fresh(instruction)
        return self.known[instruction]

    def constant(self, number: Any, dtype: DType, lanes: int = 1) -> "Register":
        """A float is written by its bits, which serves for NaN and infinity too."""
        text = "0x" + struct.pack(">d", dtype.type(number)).hex() if dtype.kind == "f" else str(int(number))
        return Register(self, text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes)

    def call(self, name: str, *operands: "Register") -> "Register":
        """A pure function, whose result is of its first operand's type."""
        first, types = operands[0], ", ".join([operand.type for operand in operands])
        self.declarations[name] = f"declare {first.type} @{name}({types}) nounwind"
        return first.then(f"call {first.type} @{name}({', '.join(map(str, operands))})")

    def on_stack(self, dtype: DType, size: int) -> "Pointer":
        """Memory that the optimiser turns into registers where it can."""
        name = f"%r{next(self.numbers)}"
        self.entry.append(f"{name} = alloca [{size} x {type_name(BYTE if dtype == BOOL else dtype)}]")
        return Pointer(self, name, dtype)

    def leave(self, result: "Register") -> None:
        """Return `result`. Whatever follows, until the next label, is out of reach."""
        self.lines += [f"ret {result.astype(INT64)}", f"unreached{next(self.numbers)}:"]

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer, self.known = self.known, {}
        yield
        self.known = outer

    @contextmanager
    def only_if(self, condition: "Register") -> Iterator[None]:
        tag = next(self.numbers)
        self.lines += [f"br {condition}, label %then{tag}, label %after{tag}", f"then{tag}:"]
        with self._scope():
            yield
        self.lines += [f"br label %after{tag}", f"after{tag}:"]

    @contextmanager
    def loop(self, start: "Register | int", stop: "Register | int", step: int = 1) -> Iterator["Register"]:
        """`for index in range(start, stop, step)`, which must not be empty."""
        tag = next(self.numbers)
        first, end = (each.name if isinstance(each, Register) else each for each in (start, stop))
        self.lines += [
            f"br label %before{tag}",
            f"before{tag}:",
            f"br label %loop{tag}",
            f"loop{tag}:",
            f"%i{tag} = phi i64 [{first}, %before{tag}], [%next{tag}, %again{tag}]",
        ]
        with self._scope():
            yield Register(self, f"%i{tag}", INT64)
        self.lines += [
            f"br label %again{tag}",
            f"again{tag}:",
            f"%next{tag} = add nsw i64 %i{tag}, {step}",
            f"%more{tag} = icmp slt i64 %next{tag}, {end}",
            f"br i1 %more{tag}, label %loop{tag}, label %after{tag}",
            f"after{tag}:",
        ]


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[["Register", Any], "Register"]:
    def operator(self: "Register", other: Any) -> "Register":
        left, right = alike(other, self) if reflected else alike(self, other)
        return left.then(f"{on_floats if left.dtype.kind == 'f' else on_integers} {left}, {right.name}")

    return operator


def _comparison(on_floats: str, on_integers: str) -> Callable[["Register", Any], "Register"]:
    def operator(self: "Register", other: Any) -> "Register":
        left, right = alike(self, other)
        test = f"fcmp {on_floats}" if left.dtype.kind == "f" else f"icmp {on_integers}"
        return left.then(f"{test} {left}, {right.name}", BOOL)

    return operator


class Register:
    """A number, or a vector of several `lanes` that one instruction works on together."""

    def __init__(self, code: Assembly, name: str, dtype: DType, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def then(self, instruction: str, dtype: DType | None = None, lanes: int = 0) -> "Register":
        """The result of `instruction`, of this register's type unless another is given."""
        return Register(self.code, self.code.pure(instruction), dtype or self.dtype, lanes or self.lanes)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    __eq__, __ne__ = _comparison("oeq", "eq"), _comparison("une", "ne")  # type: ignore[assignment]
    plus_in_any_order = _arithmetic("fadd reassoc nsz", "add")

    def __neg__(self) -> "Register":
        return self.then(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> "Register":
        return intrinsic("fabs", self)

    def astype(self, dtype: DType) -> "Register":
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self != 0
        return self.then(f"{_conversion(self.dtype, dtype)} {self} to {type_name(dtype, self.lanes)}", dtype)

    def view(self, dtype: DType) -> "Register":
        """The same bits, read as another type."""
        return self.then(f"bitcast {self} to {type_name(dtype, self.lanes)}", dtype)

    def part(self, start: int, lanes: int = 1) -> "Register":
        if lanes == self.lanes:
            return self
        if lanes == 1:
            return self.then(f"extractelement {self}, i32 {start}", lanes=1)
        picks = ", ".join([f"i32 {lane}" for lane in range(start, start + lanes)])
        return self.then(f"shufflevector {self}, {self.type} poison, <{lanes} x i32> <{picks}>", lanes=lanes)

    def repeated(self, lanes: int) -> "Register":
        """A number in every one of so many lanes."""
        if lanes == self.lanes:
            return self
        kind = type_name(self.dtype, lanes)
        first = self.then(f"insertelement {kind} poison, {self}, i32 0", lanes=lanes)
        return first.then(f"shufflevector {first}, {kind} poison, <{lanes} x i32> zeroinitializer")


def _conversion(source: DType, target: DType) -> str:
    """A float is never made an integer, since processors differ in what they do with one that does not fit."""
    if source.kind == "f":
        return "fpext" if target.itemsize > source.itemsize else "fptrunc"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source == BOOL:
        return "zext"
    if target.itemsize == source.itemsize:
        return "bitcast"
    if target.itemsize < source.itemsize:
        return "trunc"
    return "sext" if source.kind == "i" else "zext"


def alike(*operands: Any) -> list[Register]:
    """Registers and Python's numbers, as registers of one type. Python's take the others' type, as in NumPy."""
    registers = [each for each in operands if type(each) is Register]
    dtype, lanes = registers[0].dtype, 1
    for each in registers:
        dtype, lanes = np.promote_types(dtype, each.dtype), max(lanes, each.lanes)
    constant = registers[0].code.constant
    return [
        each.astype(dtype).repeated(lanes) if type(each) is Register else constant(each, dtype, lanes)
        for each in operands
    ]


def select(condition: Register, chosen: Any, other: Any) -> Register:
    """`np.where`: both sides are computed, so there is no branch to keep a loop from being vector code."""
    if type(chosen) is not Register and type(other) is not Register:
        chosen = condition.code.constant(chosen, FLOAT64)
    chosen, other = alike(chosen, other)
    lanes = max(condition.lanes, chosen.lanes)
    condition, chosen, other = (each.repeated(lanes) for each in (condition.astype(BOOL), chosen, other))
    return condition.then(f"select {condition}, {chosen}, {other}", chosen.dtype)


def intrinsic(name: str, *operands: Any) -> Register:
    """One of the functions on floats that LLVM itself knows."""
    registers = alike(*operands)
    first = registers[0]
    vector = f"v{first.lanes}" if first.lanes > 1 else ""
    return first.code.call(f"llvm.{name}.{vector}f{8 * first.dtype.itemsize}", *registers)


def vector_of(numbers: list[Register]) -> Register:
    if len(numbers) == 1:
        return numbers[0]
    vector = Register(numbers[0].code, "poison", numbers[0].dtype, len(numbers))
    for lane, number in enumerate(numbers):
        vector = vector.then(f"insertelement {vector}, {number}, i32 {lane}")
    return vector


class Pointer(NamedTuple):
    """The address of an element. In memory a truth value is a byte."""

    code: Assembly
    name: str
    dtype: DType

    @property
    def stored_as(self) -> DType:
        return BYTE if self.dtype == BOOL else self.dtype

    def at(self, elements: Register | int) -> "Pointer":
        if isinstance(elements, int) and not elements:
            return self
        step = f"i64 {elements}" if isinstance(elements, int) else elements
        name = self.code.pure(f"getelementptr {type_name(self.stored_as)}, ptr {self.name}, {step}")
        return Pointer(self.code, name, self.dtype)

    def of(self, dtype: DType) -> "Pointer":
        return Pointer(self.code, self.name, dtype)

    def followed(self) -> "Pointer":
        """The address that is stored here."""
        return Pointer(self.code, self.code.fresh(f"load ptr, ptr {self.name}"), BYTE)

    def aligned(self, multiple: int) -> "Pointer":
        """The first byte from here on whose address is a multiple of this power of two."""
        address = Register(self.code, self.code.pure(f"ptrtoint ptr {self.name} to i64"), INT64)
        return self.at(-address & (multiple - 1))

    def load(self, lanes: int = 1) -> Register:
        name = self.code.fresh(f"load {type_name(self.stored_as, lanes)}, ptr {self.name}, align 1")
        return Register(self.code, name, self.stored_as, lanes).astype(self.dtype)

    def store(self, value: Register) -> None:
        stored = value.astype(self.dtype).astype(self.stored_as)
        self.code.lines.append(f"store {stored}, ptr {self.name}, align 1")

    def copy_from(self, source: "Pointer", elements: int) -> None:
        name, size = "llvm.memcpy.p0.p0.i64", elements * self.dtype.itemsize
        self.code.declarations[name] = f"declare void @{name}(ptr, ptr, i64, i1)"
        self.code.lines.append(f"call void @{name}(ptr {self.name}, ptr {source.name}, i64 {size}, i1 0)")

    def prefetch(self) -> None:
        """Ask for this memory to be read into the cache. It is a hint, and harmless at any address."""
        name = "llvm.prefetch.p0"
        self.code.declarations[name] = f"declare void @{name}(ptr, i32, i32, i32)"
        self.code.lines.append(f"call void @{name}(ptr {self.name}, i32 0, i32 3, i32 1)")


class Accumulator:
    """A register that can be changed. It holds `start` at first, and again after each `take`."""

    def __init__(self, start: Register) -> None:
        self.start, self.name = start, f"%r{next(start.code.numbers)}"
        start.code.entry += [f"{self.name} = alloca {start.type}", f"store {start}, ptr {self.name}"]

    def get(self) -> Register:
        start = self.start
        return Register(start.code, start.code.fresh(f"load {start.type}, ptr {self.name}"), start.dtype, start.lanes)

    def set(self, value: Register) -> None:
        value.code.lines.append(f"store {value}, ptr {self.name}")

    def take(self) -> Register:
        value = self.get()
        self.set(self.start)
        return value
