from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_bayesseg import InputError
from napari_bayesseg.batch.patterns import NamePattern


@pytest.mark.parametrize(
    ("pattern", "name", "columns"),
    [
        ("{well}_s{field}", "A01_s2.ome.tif", {"well": "A01", "field": "2"}),
        ("{well}_s{field}.tif", "A01_s2.tif", {"well": "A01", "field": "2"}),
        ("*_{well}f{field}d*", "AS_091_050_D03f00d0.tif", {"well": "D03", "field": "00"}),
        ("{well}_*", "A01_s2_w1.png", {"well": "A01"}),
        ("{plate}/{well} (*)", "data/p 1/é+ (2).tif", {"plate": "p 1", "well": "é+"}),
        ("[{well}]?", "[A01]?.tif", {"well": "A01"}),
        ("{well}_s{field}", "overview.tif", None),
        ("{a}" + "_*" * 9 + "x", "_" * 240 + ".tif", None),
    ],
)
def test_names_become_columns(pattern, name, columns):
    assert NamePattern(pattern).match(Path(name)) == columns


@pytest.mark.parametrize(
    "pattern",
    ["A01", "{well", "{a}}", "{}", "{a b}", "{a}_{a}", "{a}{b}", "{file}", "{a}" + "_*" * 20, 7],
)
def test_a_faulty_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="The pattern"):
        NamePattern(pattern, reserved=["file"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"{}*_/\\.([+é\n1", "{a}", "{b}"]), max_size=8).map("".join),
    st.text("_.([+é1", min_size=1, max_size=12),
)
def test_any_pattern_is_refused_or_gives_parts_of_the_name(text, name):
    try:
        pattern = NamePattern(text)
    except InputError:
        return
    path = Path("folder", f"{name}.tif")
    found = pattern.match(path)
    assert found is None or list(found) == pattern.columns
    assert all(part in path.as_posix() for part in (found or {}).values())
