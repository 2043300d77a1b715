"""Check in the generated code that the kernels' inner loops use vector instructions.

    python benchmarks/vectorised.py

The kernels are compiled afresh with line numbers. An innermost loop counts as vectorised if LLVM's
optimised code has a vector loop that works on vectors at one of its lines. The exit code is 1 if a
loop is scalar and SCALAR gives no reason for it.
"""

import ast
import inspect
import os
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pages
import probes
import workloads

# Functions with loops that cannot be, or need not be, vectorised: how many, and why.
SCALAR: dict[str, tuple[int, str]] = {
    "basins._climb": (3, "Follows paths"),
    "basins._find_passes": (1, "Appends to a list"),
    "basins._point_uphill": (1, "Visits scattered pixels"),
    "blocks._settle": (3, "Frees whole blocks, once for each row of them"),
    "cells._add": (1, "Adds to scattered sums"),
    "cells._number": (2, "Looks up a hash table"),
    "distance._lower_envelope": (2, "Each step needs the last"),
    "edges._slope_sums": (1, "Adds to scattered sums"),
    "filters._convolve": (1, "Mirrors the ends of a row"),
    "filters._interpolate": (2, "Gathers from a coarse row, once for each such row"),
    "fronts._spread": (2, "Follows paths"),
    "gaussians._prices": (1, "Runs over parameters, not pixels"),
    "gaussians._solve": (1, "Runs over parameters, not pixels"),
    "moments._label_moments": (1, "Adds to scattered sums"),
    "moments._pool": (1, "Runs over parameters, not pixels"),
    "partition._move": (1, "Adds to scattered sums"),
    "partition._seed": (1, "Stops early"),
    "potts._sweep": (5, "Run over the classes, on 8 pixels at a time"),
    "unions._root": (1, "Follows paths"),
    "unions.join_runs": (2, "Follows paths"),
    "unions.merge_over_passes": (2, "Follows paths"),
}

_BLOCK = re.compile(r"^vector\.body[\w.]*:.*?\n\n(?!pred\.)", re.MULTILINE | re.DOTALL)
_VECTOR = re.compile(r"<(?:vscale x )?(\d+) x (?:float|double|i\d+)>.*!dbg (!\d+)")
_NODE = re.compile(r"^(!\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)


def exercise() -> None:
    """Call enough of the package to compile every kernel."""
    import napari_bayesseg as bs

    rng = np.random.default_rng(0)
    for sample in (bs.samples.shaded_nuclei(), bs.samples.stack(), bs.samples.cell()):
        result = bs.segment(sample.image).compute("probabilities", "scales", "classes", "scores")
        bs.measure_objects(bs.label_objects(result), result)
    scene = workloads.channels(rng, 12, workloads.SMALL)
    for method in ("auto", "descent", "hmrf"):
        bs.segment(scene.image, axes=scene.axes, method=method)
    for count in (2, 4):
        bs.segment(workloads.flat(rng, workloads.MEGAPIXEL, count).image)
    grain = workloads.textures(rng, (400, 400))
    bs.segment(grain.image, features="texture")
    bs.Teacher(grain.image).segment(workloads.ruled(grain.truth, 50)).compute("uncertainty")
    dna, actin, foci, _ = workloads.cells(rng, 4).image
    nuclei = bs.label_objects(bs.segment(dna))
    bs.grow_objects(nuclei, actin)
    bs.find_spots(foci, nuclei)


def vector_lines(code: str) -> Iterator[tuple[str, int, int]]:
    """The file name, line and lane count of each vector operation in a vector loop."""
    nodes = {
        key: dict(re.findall(r'(\w+): "?([^,"]*)', fields)) for key, fields in _NODE.findall(code)
    }
    for block in _BLOCK.findall(code):
        for lanes, key in _VECTOR.findall(block):
            while key:  # an operation of a helper also counts for the line that called it
                place = nodes[key]
                file = nodes[nodes[place["scope"]]["file"]]["filename"]
                yield Path(file).name, int(place["line"]), int(lanes)
                key = place.get("inlinedAt")


@cache
def _functions(path: str) -> dict[str, ast.AST]:
    tree = ast.parse(Path(path).read_text("utf-8"))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def inner_loops(node: ast.AST) -> Iterator[range]:
    """The lines of each loop that holds no other, unless that one has a fixed length."""

    def is_loop(node: ast.AST) -> bool:
        unrolled = isinstance(node, ast.For) and re.fullmatch(
            r"range\(\d\)", ast.unparse(node.iter)
        )
        return isinstance(node, ast.For | ast.While) and not unrolled

    for loop in filter(is_loop, ast.walk(node)):
        if sum(map(is_loop, ast.walk(loop))) == 1:
            yield range(loop.lineno, loop.end_lineno + 1)


def rows() -> Iterator[dict]:
    kernels, lanes = probes.kernels(), {}
    for kernel in kernels.values():
        for code in kernel.inspect_llvm().values():
            for file, line, count in vector_lines(code):
                lanes[file, line] = max(lanes.get((file, line), 0), count)
    for name, kernel in sorted(kernels.items()):
        path = inspect.getfile(kernel.py_func)
        loops = list(inner_loops(_functions(path)[kernel.__name__]))
        widths = [max(lanes.get((Path(path).name, n), 0) for n in loop) for loop in loops]
        scalar = [loop[0] for loop, width in zip(loops, widths, strict=True) if not width]
        allowed, reason = SCALAR.get(name, (0, ""))
        if not kernel.signatures:
            reason = "UNEXPECTED: never called"
        elif len(scalar) > allowed:
            reason = f"UNEXPECTED: scalar at lines {sorted(scalar)}"
        if loops:
            yield {
                "Function": f"`{name}`",
                "Inner loops vectorised": f"{len(loops) - len(scalar)} of {len(loops)}",
                "Lanes": ", ".join(map(str, sorted(set(widths) - {0}))),
                "Why the rest are scalar": reason if scalar else "",
            }


def main() -> None:
    arguments = pages.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Code from the cache cannot be inspected. numba reads both variables when it is imported.
        os.environ.update(NUMBA_CACHE_DIR=folder, NUMBA_DEBUGINFO="1")
        exercise()
        text = pages.table(rows())
    if arguments.write:
        pages.publish("performance.md", "vectorised", text)
    raise SystemExit("UNEXPECTED" in text)


if __name__ == "__main__":
    main()
