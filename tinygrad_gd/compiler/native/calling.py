"""How Python calls a kernel: as a built-in function, with a tuple of contiguous arrays and a number.

A call through `ctypes`, or asking NumPy for an address, takes longer than a small kernel does. So each kernel gets a
wrapper like those of an extension module, and reads its arrays' addresses from the objects themselves.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from .assembly import BYTE, Assembly, Pointer

Native = Callable[[tuple[Any, ...], int], int]

PYTHON_API = {
    "PyLong_AsLongLong": "declare i64 @PyLong_AsLongLong(ptr)",
    "PyLong_FromLongLong": "declare ptr @PyLong_FromLongLong(i64)",
    "PyEval_SaveThread": "declare ptr @PyEval_SaveThread()",
    "PyEval_RestoreThread": "declare void @PyEval_RestoreThread(ptr)",
}
METH_FASTCALL = 0x80

_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_NEW_BUILTIN = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class MethodDef(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


def wrapper(kernel: str) -> str:
    """The function `call_<kernel>`, which lets other threads run while the kernel does."""
    return f"""define ptr @call_{kernel}(ptr %self, ptr %args, i64 %count) nounwind {{
%arrays = load ptr, ptr %args
%second = getelementptr ptr, ptr %args, i64 1
%boxed = load ptr, ptr %second
%number = call i64 @PyLong_AsLongLong(ptr %boxed)
%thread = call ptr @PyEval_SaveThread()
%result = call i64 @{kernel}(ptr %arrays, i64 %number)
call void @PyEval_RestoreThread(ptr %thread)
%answer = call ptr @PyLong_FromLongLong(i64 %result)
ret ptr %answer
}}"""


def address_in_python(name: str) -> int | None:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value


def builtin(address: int, owner: Any) -> Native:
    """The wrapper at `address` as a function, which keeps the `owner` of its machine code alive."""
    definition = MethodDef(b"kernel", address, METH_FASTCALL, None)
    return _NEW_BUILTIN(ctypes.addressof(definition), (definition, owner), None)  # type: ignore[no-any-return]


def array_at(code: Assembly, place: int) -> Pointer:
    """The memory of one of a kernel's arrays. A tuple's items, and an array's pointer to it, follow their headers."""
    array = Pointer(code, "%arrays", BYTE).at(tuple.__basicsize__ + place * _POINTER_BYTES).followed()
    return array.at(object.__basicsize__).followed()


def check_layout_of_objects() -> None:
    """What `array_at` takes for granted."""
    arrays = (np.zeros(1),)
    array = ctypes.c_void_p.from_address(id(arrays) + tuple.__basicsize__).value
    data = ctypes.c_void_p.from_address(id(arrays[0]) + object.__basicsize__).value
    if (array, data) != (id(arrays[0]), arrays[0].ctypes.data):
        raise NotImplementedError("this Python lays out its tuples or arrays in a way that we do not know")
