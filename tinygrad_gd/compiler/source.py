"""Writing Python source. Users' objects and text reach it only by name, through its namespace."""

import builtins
import keyword
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from types import CodeType
from typing import Any

import numpy as np

_RESERVED = frozenset({"np", *keyword.kwlist, *dir(builtins)})


@lru_cache(1024)
def _stem(wish: str) -> str:
    wish = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", wish)).strip("_")[:40]
    return wish if wish.isidentifier() else "x"


@lru_cache(64)
def bytecode(text: str, name: str, mode: str = "exec") -> CodeType:
    """Kept, because a second run, or the same loss on other data, has the same text."""
    return compile(text, f"<compiled {name}>", mode)


class Source:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"np": np}
        self.taken: set[str] = set()
        self.uses: dict[str, int] = {}
        self.held: dict[int, str] = {}
        self.text = ""

    def name(self, wish: str, numbered: bool = False) -> str:
        """An identifier that is not in use yet, as near to `wish` as may be."""
        stem = _stem(wish)
        for number in count(self.uses.get(stem, int(numbered))):
            name = f"{stem}{number}" if number else stem
            if name not in self.taken and name not in _RESERVED:
                break
        self.uses[stem] = number + 1
        self.taken.add(name)
        return name

    def hold(self, thing: Any, wish: str = "held") -> str:
        """The name by which the source can use `thing`."""
        name = self.held.get(id(thing))
        if name is None:
            self.held[id(thing)] = name = self.name(wish)
            self.namespace[name] = thing
        return name

    def define(self, name: str, parameters: Iterable[str], lines: Iterable[str]) -> Any:
        text = "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines]) + "\n"
        self.text += ("\n\n" if self.text else "") + text
        exec(bytecode(text, name), self.namespace)
        return self.namespace.pop(name)  # with no cycle through its globals, its buffers go when it does

    def evaluate(self, expression: str, **variables: Any) -> Any:
        return eval(bytecode(expression, "result", "eval"), self.namespace, variables)


def identifier(name: str) -> str:
    """`name`, which is about to be written into source, and so must be nothing but a name."""
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not a name")
    return name


def number(value: Any) -> str:
    """A Python number as an operand."""
    text = repr(value) if math.isfinite(value) else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return f"({text})" if text.startswith("-") else text


def indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
