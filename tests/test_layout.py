"""The source keeps the design that docs/architecture.md shows."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tinygrad_gd as tg
from tinygrad_gd.engine.operations import OPS

PACKAGE = Path(tg.__file__).parent
LAYERS = [
    "engine", "ops", "numpy", "scipy", "tree", "caught", "batched", "transforms", "losses", "check", "compiler",
    "show", "optimize", "stored", "migration", "expression", "cli", "__main__", "__init__",
]  # fmt: skip
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def imported(module):
    """The modules of ours that `module` imports, anywhere in it: late imports and those for types count too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
            for alias in node.names:
                meanings = (*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")
                yield next(found for found in meanings if found in MODULES)


def nodes(kind, but=()):
    for module, tree in MODULES.items():
        if module[0] not in but:
            yield from ((module, node) for node in ast.walk(tree) if isinstance(node, kind))


@pytest.mark.parametrize("module", MODULES, ids="/".join)
def test_imports_point_up_the_list_of_layers(module):
    assert [other for other in imported(module) if LAYERS.index(other[0]) > LAYERS.index(module[0])] == []


def test_there_is_no_import_circle():
    order = TopologicalSorter({module: set(imported(module)) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_only_the_engine_looks_inside_a_value():
    private = {name for name in dir(tg.Value) if name.startswith("_") and not name.startswith("__")}
    uses = [(module, node) for module, node in nodes(ast.Attribute, but=["engine"]) if node.attr in private]
    assert [(module, node.attr) for module, node in uses if ast.unparse(node.value) != "self"] == []


def test_no_two_classes_share_a_name():
    names = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_code_tests_the_name_of_an_operation():
    for module, node in nodes(ast.Compare):
        texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
        assert not (ast.unparse(node.left).endswith("name") and texts & OPS.keys()), (module, node.lineno)


def test_the_table_of_dispatch_serves_numpy_alone():
    users = {module[0] for module, node in nodes(ast.Name) if node.id == "SUPPORTED"}
    assert users == {"engine", "ops"}
    assert all(callable(key) for key in tg.engine.dispatch.SUPPORTED)
