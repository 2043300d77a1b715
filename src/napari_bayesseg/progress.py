"""One callback that both reports progress and cancels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import Cancelled, InputError

Callback = Callable[[float, str], object]
"""``callback(fraction, stage)``. Returning ``False`` stops the work with `Cancelled`."""


@dataclass(frozen=True)
class Progress:
    """A stretch of the user's progress bar. It is itself a valid `Callback`."""

    callback: Callback | None = None
    start: float = 0.0
    stop: float = 1.0

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise InputError(
                f"`progress` is {self.callback!r}, but it must be a function of the fraction done "
                "and the stage, such as print."
            )

    def __call__(self, fraction: float, stage: str) -> None:
        if self.callback is not None and self.callback(self._at(fraction), stage) is False:
            raise Cancelled("The run was cancelled.")

    def map(self, job: Callable[[Any], Any], items: Sequence[Any], stage: str) -> list[Any]:
        """The job's outcome for each item, on the thread pool, with progress after each."""
        from .engine.threads import thread_map

        found = []
        for outcome in thread_map(job, items):
            found.append(outcome)
            self(len(found) / len(items), stage)
        return found

    def part(self, start: float, stop: float) -> "Progress":
        """The stretch between two fractions of this one."""
        return Progress(self.callback, self._at(start), self._at(stop))

    def _at(self, fraction: float) -> float:
        return self.start + fraction * (self.stop - self.start)
