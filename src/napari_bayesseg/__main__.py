"""``python -m napari_bayesseg`` is the ``bayesseg`` command."""

from .cli.main import app

if __name__ == "__main__":
    app(prog_name="bayesseg")
