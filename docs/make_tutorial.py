"""Run `examples/tutorial.ipynb` and store its outputs in it, so that it can be read without being run.

Needs Matplotlib and Graphviz's `dot`. Each picture is stored with a line that says what is in it, which is how a test
knows that it is current.
"""

import ast
import base64
import io
import json
import zlib
from contextlib import redirect_stdout
from pathlib import Path

import graphviz
import matplotlib.pyplot as plt
from PIL import Image

NOTEBOOK = Path(__file__).parents[1] / "examples" / "tutorial.ipynb"
DPI, COLOURS = 90, 48
"""Enough to read, in about 15 kB a picture."""


def run(code, known):
    """The value of a cell's last line, if that is an expression."""
    body = ast.parse(code).body
    last = body.pop() if isinstance(body[-1], ast.Expr) else None
    exec(compile(ast.Module(body, []), "tutorial", "exec"), known)
    return last and eval(compile(ast.Expression(last.value), "tutorial", "eval"), known)


def described(figure):
    [ax] = figure.axes
    legend = [text.get_text() for text in ax.get_legend().get_texts()] if ax.get_legend() else []
    limits = ", ".join(f"{limit:.4g}" for limit in (*ax.dataLim.intervalx, *ax.dataLim.intervaly))
    parts = [f"{ax.get_ylabel()} against {ax.get_xlabel()}", ax.get_title(), *legend, f"{len(ax.lines)} lines", limits]
    return f"<Figure: {'; '.join(filter(None, parts))}>"


def rendered(figure):
    file = io.BytesIO()
    figure.savefig(file, dpi=DPI)
    return file.getvalue()


def shown(text, png=None):
    data = {"text/plain": text.splitlines(keepends=True)}
    if png:
        small = io.BytesIO()
        picture = Image.open(io.BytesIO(png)).convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
        picture.save(small, "png", optimize=True)
        data["image/png"] = base64.b64encode(small.getvalue()).decode()
    return {"data": data, "metadata": {}, "output_type": "display_data"}


def outputs(code, known, with_pictures):
    with redirect_stdout(io.StringIO()) as printed:
        value = run(code, known)
    if text := printed.getvalue():
        yield {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}
    if isinstance(value, graphviz.Digraph):
        yield shown(f"<Drawing #{zlib.crc32(value.source.encode()):x}>", with_pictures and value.pipe(format="png"))
    elif value is not None:
        yield shown(repr(value))
    for figure in map(plt.figure, plt.get_fignums()):
        yield shown(described(figure), with_pictures and rendered(figure))
        plt.close(figure)


def executed(known, with_pictures=True):
    """The notebook with fresh outputs. Its variables are left in `known`."""
    plt.switch_backend("agg")
    plt.close("all")
    notebook = json.loads(NOTEBOOK.read_text("utf-8"))
    for count, cell in enumerate([cell for cell in notebook["cells"] if cell["cell_type"] == "code"], 1):
        cell.update(execution_count=count, outputs=list(outputs("".join(cell["source"]), known, with_pictures)))
    return notebook


if __name__ == "__main__":
    NOTEBOOK.write_text(json.dumps(executed({}), indent=1, ensure_ascii=False) + "\n", "utf-8")
