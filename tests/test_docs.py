"""The examples, the manual's code and the docstrings all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import tinygrad_gd as tg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = {"matplotlib": r"plot", "dask": r"dask", "llvmlite": r'"native"'}


def can_run(code):
    """Whether the extras and programs that `code` needs are here."""
    needed = [package for package, sign in OPTIONAL.items() if re.search(sign, code)]
    return all(map(importlib.util.find_spec, needed)) and (
        shutil.which("dot") or not re.search(r"\.(save|render)\(", code)
    )


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_prints_its_result(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    """A page's Python runs in order. A text block straight after one is what it prints."""
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for code, printed in re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.S):
        if can_run(code):
            exec(compile(code, page.name, "exec"), namespace)
            output = capsys.readouterr().out
            assert not printed or output.split() == printed.split()
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()


def test_the_api_page_has_an_example_for_each_name():
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.S))
    assert [name for name in tg.__all__ if not re.search(rf"\btg\.{name}\b", code)] == []


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the list has functions that came with NumPy 2.2")
def test_the_list_of_operations_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_operations.py"))["page"]()
    assert (ROOT / "docs/operations.md").read_text(encoding="utf-8") == page


def test_docstrings():
    modules = [each.name for each in pkgutil.walk_packages(tg.__path__, "tinygrad_gd.")]
    names = [name for name in modules if not re.search("__main__|native", name)]  # which would run, or need llvmlite
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) and not any(result.failed for result in results)
