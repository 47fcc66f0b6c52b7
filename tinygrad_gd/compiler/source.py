"""Writing Python source. Users' objects and text reach it only by name, through its namespace."""

import builtins
import keyword
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np


class Source:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"np": np}
        self.taken = {"np", *keyword.kwlist, *dir(builtins)}
        self.uses: Counter[str] = Counter()
        self.held: dict[int, str] = {}
        self.text = ""

    def name(self, wish: str, numbered: bool = False) -> str:
        """An identifier that is not in use yet, as near to `wish` as may be."""
        wish = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", wish)).strip("_")[:40]
        name = stem = wish if wish.isidentifier() else "x"
        while name in self.taken or (numbered and name == stem):
            self.uses[stem] += 1
            name = f"{stem}{self.uses[stem]}"
        self.taken.add(name)
        return name

    def hold(self, thing: Any, wish: str = "held") -> str:
        """The name by which the source can use `thing`."""
        if id(thing) not in self.held:
            self.held[id(thing)] = self.name(wish)
            self.namespace[self.held[id(thing)]] = thing
        return self.held[id(thing)]

    def define(self, name: str, parameters: Iterable[str], lines: Iterable[str]) -> Any:
        text = "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines]) + "\n"
        self.text += ("\n\n" if self.text else "") + text
        exec(compile(text, f"<compiled {name}>", "exec"), self.namespace)
        return self.namespace.pop(name)  # with no cycle through its globals, its buffers go when it does

    def evaluate(self, expression: str, **variables: Any) -> Any:
        return eval(expression, self.namespace, variables)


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
