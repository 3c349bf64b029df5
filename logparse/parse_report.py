"""What became of every line of one kind."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import polars as pl

from logparse import plausible
from logparse.problems import CONFLICT, REJECTED, problems
from logparse.segment import Member

MIXED_TIMES = (
    "Some times have an offset and some have none, which are taken for UTC. "
    "Set timezone, or the two kinds may be hours apart."
)


@dataclass(frozen=True, eq=False)
class ParseReport:
    counts: dict[str, int]  # lines, kept, duplicates, conflicts, rejected
    files: pl.Series  # the name for each number in a `file` column
    zone: str | None
    warnings: list[str]  # about every figure, and not about any one line
    _listed: pl.DataFrame
    # The first time that was rejected for lying in the future, which it will not for ever.
    recheck: datetime | None = field(default=None, kw_only=True)
    # Warnings about so few rows that they are no reason for alarm.
    asides: list[str] = field(default_factory=list, kw_only=True)

    def is_outdated(self) -> bool:
        """Whether it must be reconciled again, although its files are the same."""
        return self.recheck is not None and self.recheck <= plausible.latest()

    @cached_property
    def problems(self) -> pl.DataFrame:
        """Every rejected line, conflict and warning, by file and line."""
        table = pl.concat([self._listed, *self._late_problems()])
        table = table.sort("file", "line", "kind", "reason")
        return table.with_columns(file=self.files.gather(table["file"]))

    def first(self, kind: str) -> tuple[int, str] | None:
        """How many rejected lines, or warnings about unread text, there are; and the first."""
        listed = self._listed.filter(pl.col("kind") == kind).sort("file", "line")
        for file, line, reason in listed.select("file", "line", "reason").head(1).rows():
            return listed.height, f"{self.files[file]}, line {line}: {reason}"
        return None

    def _late_problems(self) -> list[pl.DataFrame]:
        """The problems that are put into words only when someone asks."""
        return []


def conflict_problems(
    files: pl.Series, lost: pl.DataFrame, kept: pl.DataFrame, same: str, difference: pl.Expr
) -> pl.DataFrame:
    """A problem for each row that lost, naming the line that was kept and how the two differ."""
    place = pl.format("{}:{}", files.gather(kept["file"]), kept["line"])
    reason = pl.format(f"same {same} as {{}}, which was kept; {{}}", place, difference)
    return problems(lost.select("file", "line"), CONFLICT, reason)


def first_difference(lost: pl.DataFrame, kept: pl.DataFrame, keys: list[str]) -> pl.Expr:
    """For each pair of rows, the first of `keys` in which they differ, in words."""

    def shown(values: pl.Series) -> pl.Series:
        return values.cast(pl.String).str.strip_suffix(".000000").fill_null("empty")

    return pl.coalesce(
        pl.when(lost[key].ne_missing(kept[key])).then(
            f"{key} is " + shown(lost[key]) + " here and " + shown(kept[key]) + " there"
        )
        for key in keys
    )


def line_counts(
    members: list[Member], listed: pl.DataFrame, lost: int, conflicts: int, kept: int
) -> dict[str, int]:
    """Count the lines by outcome; `lost` ones gave way to others. The sum can fail to balance."""
    return {
        "lines": sum(member.lines for member in members),
        "kept": kept,
        "duplicates": lost - conflicts,
        "conflicts": conflicts,
        "rejected": int((listed["kind"] == REJECTED).sum()),
    }


def are_few(odd: int, runs: int) -> bool:
    """Whether under one run in a thousand is odd."""
    return 1000 * odd < runs


def unaccounted(counts: dict[str, int]) -> int:
    """The lines that no count explains. Anything but 0 is a fault in a reader."""
    return 2 * counts["lines"] - sum(counts.values())
