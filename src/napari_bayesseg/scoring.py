"""The table of class counts that were tried."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from .methods.common import Fit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Score:
    """One class count, and its H_s or MDL over `pixels` pixels: None if it could not be scored."""

    n_classes: int
    score: float | None
    pixels: int
    chosen: bool
    reason: str


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows that `make` gives on first use. Only `auto`, which does not decide by them, waits."""

    make: Callable[[], tuple[Score, ...]]

    @classmethod
    def of(cls, found: Fit, count: int, given: bool) -> "Scores":
        """The scores of a fit that ended with `count` classes."""
        reason = "the count was given" if given else found.reason
        return cls(partial(_rows, found.scores, found.pixels, count, reason))

    @cached_property
    def rows(self) -> tuple[Score, ...]:
        """By ascending count."""
        return self.make()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scores) and self.rows == other.rows

    def __hash__(self) -> int:
        return hash(self.rows)

    def table(self, column: str) -> "pd.DataFrame":
        """The rows, with the score under the heading `column`."""
        import pandas as pd

        table = pd.DataFrame(map(asdict, self.rows), columns=list(Score.__annotations__))
        return table.astype({"score": float}).rename(columns={"score": column})


def _rows(
    scores: Callable[[], dict[int, float]], pixels: int, count: int, reason: str
) -> tuple[Score, ...]:
    table = {n: float(score) for n, score in scores().items()}
    reasons = {min(table, key=table.__getitem__, default=count): "lowest score, but not chosen"}
    reasons[count] = reason
    rows = (Score(n, table.get(n), pixels, n == count, reasons.get(n, "")) for n in {*table, count})
    return tuple(sorted(rows, key=lambda row: row.n_classes))
