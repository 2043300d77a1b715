"""The manual's code runs, its recipes give the known answers, and its links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

from napari_bayesseg import samples

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block, padded so that a traceback gives its line on the page."""
    text = page.read_text("utf-8")
    return ["\n" * text.count("\n", 0, found.start(1)) + found[1] for found in BLOCK.finditer(text)]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p != RECIPES], ids=lambda page: page.name
)
def test_the_python_blocks_run_in_order(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page):
        code = compile(block, str(page), "exec")
        if "viewer" in code.co_names and "viewer" not in names:
            names["viewer"] = request.getfixturevalue("make_napari_viewer")()
        exec(code, names)
    names.clear()  # napari's fixture checks that nothing still holds the viewer


def dab(names):
    for file, fraction in names["dab"].set_index("file")["fraction"].items():
        pixels = names["tifffile"].imread(f"slides/{file}")
        red, _, blue = pixels[pixels.mean(axis=-1) < 205].T
        assert fraction == pytest.approx(np.mean(red > blue), abs=0.05)
    assert len(names["dab"]) == 2


def nuclei_per_well(names):
    assert names["counts"].to_dict() == {"A01": 120, "B01": 0}


def cells(names):
    found = names["batch"].images[["well", "n_objects", "n_spots", "percent_positive"]]
    assert found.to_numpy().tolist() == [["control", 40, 80, 0], ["treated", 40, 80, 25]]


def strokes(names):
    areas = np.bincount(samples.stained_cells(1).truth.ravel())[1:] * 0.5**2
    np.testing.assert_allclose(names["result"].classes["area_um2"], areas, rtol=0.06)


def volumes(names):
    image, truth = samples.stack()
    assert len(names["nuclei"]) == 20
    volume = np.sum(truth == 2) * np.prod(image.spacing)
    assert names["nuclei"]["volume_um3"].sum() == pytest.approx(volume, rel=0.1)


def time_lapse(names):
    area = np.sum(samples.shaded_nuclei().truth == 2)
    np.testing.assert_allclose(names["nuclei"]["pixels"], [area] * 12, rtol=0.05)


def phases(names):
    np.testing.assert_allclose(names["result"].classes["fraction"], [0.5, 0.3, 0.2], atol=0.01)


ANSWERS = [dab, nuclei_per_well, cells, strokes, volumes, time_lapse, phases]


@pytest.mark.parametrize("check", ANSWERS, ids=lambda check: check.__name__)
def test_each_recipe_gives_the_known_answer(check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    imports, *recipes = blocks(RECIPES)
    names = {"__name__": "__main__"}
    for block in (imports, dict(zip(ANSWERS, recipes, strict=True))[check]):
        exec(compile(block, str(RECIPES), "exec"), names)
    check(names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_are_not_broken(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
