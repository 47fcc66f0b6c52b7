"""A `graphviz.Digraph` that saves by file suffix, and says how to install what it needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import graphviz


@contextmanager
def _needing_dot() -> Iterator[None]:
    try:
        yield
    except graphviz.ExecutableNotFound as error:
        error.args = (
            "making a picture needs Graphviz's `dot` program: install it with `apt install graphviz`, `brew install "
            "graphviz` or `winget install graphviz`. Saving the drawing as a .dot file works without it",
        )
        raise


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    pipe = _needing_dot()(graphviz.Digraph.pipe)
    render = _needing_dot()(graphviz.Digraph.render)

    def save(self, filename: str | os.PathLike[str] | None = None, directory: Any = None, **options: Any) -> Any:
        """Write a picture to a .svg, .png or .pdf file, or DOT text to a .dot or .gv file. Returns the path."""
        path = Path(directory or "", filename or "")
        kind = path.suffix.lower()[1:]
        if options or kind in ("", "dot", "gv"):  # `render` comes here with options, for the text
            return super().save(filename, directory=directory, **options)
        if kind not in ("svg", "png", "pdf"):
            raise ValueError(f"cannot save a drawing as {path.suffix}: end the name in .svg, .png, .pdf or .dot")
        path.write_bytes(self.pipe(format=kind))
        return str(path)
