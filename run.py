#!/usr/bin/env python3
"""Set up everything that is needed, in .venv beside this file, and then run a command.

    python run.py demo           open napari on a segmented sample (with no display, write files)
    python run.py test [ARGS]    run the tests; ARGS go to pytest
    python run.py oldest [ARGS]  run them with the oldest versions that pyproject.toml allows
    python run.py setup          only set up, with the tools for development

It needs Python 3.11 or newer and nothing else. On Debian and Ubuntu, system libraries that napari
needs and that are missing are installed with apt-get, through sudo unless you are root.
"""

import ctypes
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"
LOCK = ROOT / "requirements.lock"
OLDEST_PYTHON = (3, 11)

# What Qt and OpenGL load on Linux, and the Debian package that brings each.
LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libOpenGL.so.0": "libopengl0",
    "libGLX_mesa.so.0": "libglx-mesa0 libgl1-mesa-dri",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1 fonts-dejavu-core",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
}
# pytest-xvfb runs the viewer's tests on this virtual screen.
PROGRAMS = {"Xvfb": "xvfb", "xauth": "xauth"}


def main(arguments):
    command, rest = (arguments[0], arguments[1:]) if arguments else (None, [])
    if command not in ("demo", "test", "oldest", "setup"):
        print(__doc__)
        return 0 if command in ("-h", "--help") else 2
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"This is Python {sys.version.split()[0]}. Run it with Python 3.11 or newer.")
    screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if sys.platform == "linux" and (screen or command != "demo"):
        missing = [package for name, package in LIBRARIES.items() if not can_load(name)]
        if not screen:
            missing += [package for name, package in PROGRAMS.items() if not shutil.which(name)]
        install_system_packages(" ".join(missing).split())
    extras = "gui" if command == "demo" else "gui,cluster,vendor,czi,dev"
    if command == "oldest":
        python = install_project(ROOT / ".venv-oldest", extras, lower_bounds())
    else:
        python = install_project(VENV, extras, LOCK.read_text())
    if command == "demo":
        return subprocess.call([python, "-m", "napari_bayesseg", "demo", *rest])
    if command != "setup":
        return subprocess.call([python, "-m", "pytest", *rest], cwd=ROOT)
    return 0


def can_load(library):
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


def install_system_packages(packages):
    if not packages:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not all(map(shutil.which, [*sudo, "apt-get"])):
        print("If what follows fails, install what Debian calls:", *packages, flush=True)
        return
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # One unreachable source makes the update fail, and the packages may still be there.
    subprocess.call([*apt, "update"])
    run(*apt, "install", "-y", "--no-install-recommends", *packages)


def lower_bounds():
    """Constraints that hold each dependency at its lower bound."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = sum(project["optional-dependencies"].values(), project["dependencies"])
    bounds = (re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", item) for item in listed)
    return "".join(f"{bound[1]}=={bound[2]}\n" for bound in bounds if bound)


def install_project(folder, extras, constraints):
    """Install those versions, unless that was done for these very files. Return their Python."""
    inputs = (constraints + extras).encode() + (ROOT / "pyproject.toml").read_bytes()
    done = folder / f"installed-{hashlib.sha256(inputs + os.fsencode(ROOT)).hexdigest()[:16]}"
    python, versions = folder / PYTHON, folder / "constraints.txt"
    if done.exists() and python.exists():
        return python
    if sys.platform == "linux" and importlib.util.find_spec("ensurepip") is None:
        install_system_packages(["python{}.{}-venv".format(*sys.version_info)])
        importlib.invalidate_caches()
    print(f"Installing into {folder}. The first time takes a few minutes.", flush=True)
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    for earlier in folder.glob("installed-*"):
        earlier.unlink()
    versions.write_text(constraints)
    pip = (python, "-m", "pip", "install", "--quiet")
    run(*pip, "-c", versions.relative_to(ROOT), "-e", f".[{extras}]")
    done.touch()
    return python


def run(*command):
    print("+", *command, flush=True)
    if subprocess.call(command, cwd=ROOT):
        sys.exit("That step failed. Mend what it reports above, and run this command again.")


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
