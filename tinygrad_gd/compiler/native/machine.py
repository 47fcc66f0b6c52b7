"""From LLVM's assembly language to functions that Python can call."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from .assembly import BYTE, Assembly, Pointer

Native = Callable[[tuple[Any, ...], int], int]
"""Takes a tuple of contiguous arrays, and a number. Other threads run while it does."""

MOST_OPTIMISED = 12_000
"""LLVM takes some 20 µs over an instruction that it optimises, and 4 µs otherwise. More than this many are not."""

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_int64)
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)

_COMPILING = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child that was forked in the middle of LLVM's work could never use it
    os.register_at_fork(
        before=_COMPILING.acquire, after_in_parent=_COMPILING.release, after_in_child=_COMPILING.release
    )


class Processor(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    has_fma: bool
    """Whether `a * b + c` can be had with one rounding."""


@cache
def processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    vector_bytes = 32 if features.get("avx") else 16
    is_x86 = llvm.get_process_triple().startswith("x86")
    return Processor(llvm.get_host_cpu_name(), features.flatten(), vector_bytes, features.get("fma") or not is_x86)


def array_at(code: Assembly, place: int) -> Pointer:
    """The memory of one of the arrays that the function is given.

    Asking NumPy for an address takes longer than a small kernel does. So the kernel reads it from the objects, as C's
    macros do: a tuple's items, and an array's pointer to its data, come straight after the header.
    """
    array = Pointer(code, "%arrays", BYTE).at(tuple.__basicsize__ + place * _POINTER_BYTES).followed()
    return array.at(object.__basicsize__).followed()


def _check_layout_of_objects() -> None:
    arrays = (np.zeros(1),)
    array = ctypes.c_void_p.from_address(id(arrays) + tuple.__basicsize__).value
    data = ctypes.c_void_p.from_address(id(arrays[0]) + object.__basicsize__).value
    if (array, data) != (id(arrays[0]), arrays[0].ctypes.data):
        raise NotImplementedError("this Python lays out its tuples or arrays in a way that we do not know")


def compiled(functions: Sequence[Assembly]) -> list[Native]:
    declarations = {name: text for code in functions for name, text in code.declarations.items()}
    text = "\n".join([*declarations.values(), *[code.text() for code in functions]])
    is_short = sum(len(code.lines) for code in functions) <= MOST_OPTIMISED
    with _COMPILING:
        engine = _engine(text, processor(), is_short)
        natives = [_SIGNATURE(engine.get_function_address(code.name)) for code in functions]
    for native in natives:
        native.engine = engine  # type: ignore[attr-defined]  # which owns the machine code
    return natives  # type: ignore[return-value]


@lru_cache(64)
def _engine(text: str, processor: Processor, optimise: bool) -> Any:
    """Kept, because a second run, or the same loss on other data, has the same kernels."""
    _check_layout_of_objects()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor.name, processor.features, opt=2 if optimise else 0, jit=True)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()

    # The loops are vector code already, so all that is left to do is to move what is on the stack into registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))

    engine = llvm.create_mcjit_compiler(module, machine)
    for function in module.functions:
        is_from_c = function.is_declaration and not function.name.startswith("llvm.")
        if is_from_c and not llvm.address_of_symbol(function.name):  # LLVM would end the process
            raise NotImplementedError(f"the C library has no `{function.name}`")
    engine.finalize_object()
    return engine
