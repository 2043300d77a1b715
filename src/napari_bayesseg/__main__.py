"""The ``bayesseg`` command, which is also ``python -m napari_bayesseg``."""

import gc


def main() -> None:
    """Run the command in a process of its own."""
    # The libraries load half a million lasting objects. Python would search them for garbage many
    # times as they load, and again on the way out, which takes a fifth of a short command.
    gc.set_threshold(50_000)
    from .cli.main import app

    try:
        app(prog_name="bayesseg")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
