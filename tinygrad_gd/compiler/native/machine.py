"""From LLVM's assembly language to machine code."""

import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .assembly import Assembly
from .calling import PYTHON_API, Native, address_in_python, builtin, check_layout_of_objects, wrapper

MOST_OPTIMISED = 12_000
"""LLVM takes some 50 µs over an instruction that it optimises, and 10 µs otherwise. More than this many are not."""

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


def compiled(functions: Sequence[Assembly]) -> list[Native]:
    declarations = PYTHON_API | {name: text for code in functions for name, text in code.declarations.items()}
    definitions = [text for code in functions for text in (code.text(), wrapper(code.name))]
    is_short = sum(len(code.lines) for code in functions) <= MOST_OPTIMISED
    with _COMPILING:
        engine = _engine("\n".join([*declarations.values(), *definitions]), processor(), is_short)
        return [builtin(engine.get_function_address(f"call_{code.name}"), engine) for code in functions]


@lru_cache(64)
def _engine(text: str, processor: Processor, optimise: bool) -> Any:
    """Kept, because a second run, or the same loss on other data, has the same kernels."""
    check_layout_of_objects()
    for name in PYTHON_API:
        llvm.add_symbol(name, address_in_python(name))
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
