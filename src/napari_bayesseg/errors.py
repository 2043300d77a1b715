"""The exceptions that the package raises on purpose."""

import psutil


class InputError(ValueError):
    """Input that cannot be used. The message says what arrived, what is needed and what to try."""


class Cancelled(Exception):
    """The progress callback asked for the work to stop."""


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse at once to build something that the machine cannot hold."""
    free = psutil.virtual_memory().available if n_bytes > 2**28 else n_bytes
    if n_bytes > free:
        raise InputError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free. Work lazily instead: pass the image as a dask or zarr array and write the "
            "result with write_labels, or run `bayesseg segment` on the file."
        )
