"""Time, peak memory and error beside five other tools, on a generated image and a volume.

    python benchmarks/compare.py

The other tools run in an environment of their own. If it does not exist, it is made from
benchmarks/peers.txt. Memory is read as Linux reports it.
"""

import json
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pages
import workloads
from contenders import CONTENDERS, Contender
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from pages import figure
from processes import HERE, run

# The shapes of the image that is measured, and of the one that settings are chosen on.
SHAPES = {
    "Image, 1000 x 1000": (workloads.MEGAPIXEL, (200, 200)),
    "Volume, 60 x 130 x 130": ((60, 130, 130), (24, 44, 44)),
}


def peers_python(folder: Path) -> Path:
    """The environment's interpreter. An installation that was cut short is finished."""
    python, unfinished = folder / "bin" / "python", folder / "unfinished"
    if not python.exists() or unfinished.exists():
        if folder.exists() and any(folder.iterdir()) and not unfinished.exists():
            raise SystemExit(f"{folder} holds files but no bin/python. Name a new folder.")
        print(f"Installing the other tools in {folder}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "-r", HERE / "peers.txt"]
        subprocess.run(install, check=True)
        unfinished.unlink()
    return python


def is_ours(name: str) -> bool:
    return CONTENDERS[name].package == Contender.package


def save_scene(path: Path, shapes: tuple, seed: int) -> None:
    rng = np.random.default_rng(seed)
    scene, trial = (workloads.flat(rng, shape) for shape in shapes)
    means = np.array([scene.image[scene.truth == k + 1].mean() for k in range(scene.n_classes)])
    np.savez(
        path,
        image=scene.image,
        truth=scene.truth,
        trial=trial.image,
        trial_truth=trial.truth,
        means=means,
        noise=np.std(scene.image - means[scene.truth - 1]),
    )


def rows(scene: Path, peers: Path, found: dict[str, dict]) -> Iterator[dict]:
    """Measure each tool in a new process, and add its raw figures to `found`."""
    for name in CONTENDERS:
        python = sys.executable if is_ours(name) else peers
        # Atropos leaves its probability images in the temporary folder.
        _, printed = run(python, HERE / "contenders.py", name, scene, TMPDIR=str(scene.parent))
        found[name] = outcome = json.loads(printed.splitlines()[-1])
        yield {
            "Tool": name + f" ({outcome['package']})" * (not is_ours(name)),
            "Best setting": outcome["setting"],
            "Time, ms": figure(1e3 * outcome["seconds"]),
            "Peak memory, MB": f"{outcome['bytes'] / 1e6:.0f}",
            "Pixels wrong": f"{outcome['wrong']:.2%}",
        }


def plot(results: dict[str, dict[str, dict]], path: Path) -> None:
    """Error against time, with a panel for each image."""
    picture = Figure((10.5, 4), layout="constrained")
    panels = picture.subplots(1, len(results), sharex=True, sharey=True)
    for panel, (title, found) in zip(panels, results.items(), strict=True):
        for i, (name, outcome) in enumerate(found.items()):
            point, colour = (outcome["seconds"], 100 * outcome["wrong"]), "#555555"
            colour = "#0072b2" if is_ours(name) else colour
            panel.loglog(
                *point, "o*s^DPXv<"[i], color=colour, ms=9, mec="white", mew=0.5, label=name
            )
        panel.set(title=title, xlabel="Time, s")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        panel.margins(0.1)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Pixels wrong, %")
    picture.legend(
        *panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False
    )
    picture.savefig(path, dpi=110)


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument(
        "--peers", type=Path, default=HERE.parent / ".venv-peers", help="the tools' environment"
    )
    parser.add_argument("--plot", type=Path, help="where to save the plot of error against time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    peers, results, tables = peers_python(arguments.peers.absolute()), {}, []
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.npz")
        for title, shapes in SHAPES.items():
            save_scene(scene, shapes, arguments.seed)
            print(f"\n{title}")
            text = pages.table(rows(scene, peers, results.setdefault(title, {})))
            tables.append(f"**{title}**\n\n{text}")
    if arguments.plot:
        plot(results, arguments.plot)
    if arguments.write:
        plot(results, pages.DOCS / "images" / "error-time.png")
        pages.publish("performance.md", "compare", "\n\n".join(tables))
        pages.publish("performance.md", "machine", pages.machine())


if __name__ == "__main__":
    main()
