"""Markdown tables, and their places in the pages under docs/."""

import argparse
import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def parser(description: str) -> argparse.ArgumentParser:
    """The options that every benchmark with a table in the docs takes."""
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("--write", action="store_true", help="also rewrite the tables in docs/")
    return made


def table(rows) -> str:
    """Print dictionaries that share their keys as they arrive, and return the whole table."""
    lines = []
    for row in rows:
        new = [] if lines else ["", f"| {' | '.join(row)} |", "|---" * len(row) + "|"]
        new.append(f"| {' | '.join(map(str, row.values()))} |")
        print(*new, sep="\n", flush=True)
        lines += new
    return "\n".join(lines[1:])


def publish(page: str, name: str, text: str) -> None:
    """Replace what stands between ``<!-- name -->`` and ``<!-- /name -->`` in a page."""
    path, start, end = DOCS / page, f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = path.read_text("utf-8").partition(start)
    if end not in rest:
        raise SystemExit(f"{path} lacks the markers {start} and {end}.")
    path.write_text(f"{before}{start}\n{text}\n{rest[rest.index(end) :]}", "utf-8")


def machine() -> str:
    """The hardware and the versions that a timing depends on."""
    name = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        described = Path("/proc/cpuinfo").read_text()
        name, family, model = (
            re.search(rf"{key}\s*: (.*)", described)[1]
            for key in ("model name", "cpu family", "model")
        )
        vectors = "AVX-512" if "avx512f" in described else "no AVX-512"
        name += f" (family {family}, model {model}, {vectors})"
    return (
        f"{os.cpu_count()} cores of {name}; {platform.system()}, Python "
        f"{platform.python_version()}, numba {version('numba')}, NumPy {version('numpy')}."
    )


def figure(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
