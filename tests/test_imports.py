"""The layers of the package, and what importing it costs."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import napari_bayesseg

ROOT = Path(napari_bayesseg.__file__).parent
# From the bottom up. A module may import from its own line and from the lines before it.
LAYERS = [
    "errors engine.threads",
    "settings progress inputs.image inputs.axes",
    "engine",
    "files samples",
    "inputs.placement inputs.deferred inputs.layers",
    "inputs",
    "preprocessing",
    "methods",
    "classifier",
    "tiling",
    "training class_set migration",
    "tables",
    "result",
    "model",
    "segmentation",
    "objects",
    "batch",
    "widgets",
    "cli __main__",
]
QT = ("qtpy", "PyQt", "PySide", "superqt", "magicgui", "pyqtgraph", "napari.qt", "napari._qt")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted(ROOT.rglob("*.py"))
    if path.stem != "__init__"
}


def imports(node, package, typing):
    """The full name of all that is imported within functions too, and if `typing` for types."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif typing or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, package, typing)


def pairs(typing):
    """Pairs of a module and a name that it imports."""
    return [
        (module, name)
        for module, path in MODULES.items()
        for name in imports(
            ast.parse(path.read_bytes()), f"napari_bayesseg.{module}".rpartition(".")[0], typing
        )
    ]


@pytest.fixture(scope="module")
def edges():
    return pairs(typing=False)


def height(name):
    heights = {entry: i for i, line in enumerate(LAYERS) for entry in line.split()}
    parts = name.removeprefix("napari_bayesseg.").split(".")
    return heights.get(".".join(parts[:2]), heights[parts[0]])


def test_imports_point_one_way_even_for_types():
    ours = [
        (module, name) for module, name in pairs(typing=True) if name.startswith("napari_bayesseg.")
    ]
    assert len(ours) > len(MODULES)
    assert [(module, name) for module, name in ours if height(name) > height(module)] == []


def test_only_widgets_know_qt(edges):
    others = [edge for edge in edges if edge[1].startswith(QT) and "widgets." not in edge[0]]
    assert others == [("cli.demonstration", "napari.qt")]  # which only asks whether Qt is there


def test_only_the_engine_knows_numba(edges):
    assert {module.split(".")[0] for module, name in edges if name.startswith("numba")} == {
        "engine"
    }


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import napari_bayesseg", "numba numpy"),
        ("import napari_bayesseg.cli.main", "numba"),
        ("from napari_bayesseg import segment, label_objects, read_image, run_batch", ""),
    ],
)
def test_importing_loads_nothing_that_is_not_needed(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "napari_bayesseg" in loaded
    assert [name for name in loaded if name.startswith(QT)] == []
    assert not {"napari", *unwanted.split()} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(napari_bayesseg, name).__doc__ for name in napari_bayesseg.__all__)
