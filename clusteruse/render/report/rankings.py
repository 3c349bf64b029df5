"""The accounts and users that used the most."""

from typing import NamedTuple

import polars as pl

from clusteruse.questions.jobs.runs import Runs
from clusteruse.questions.jobs.usage import groups
from clusteruse.render.report import words
from clusteruse.windows import Window
from clusteruse.words import NOT_RECORDED

_RANKED = 10


class Ranked(NamedTuple):
    name: str
    core_hours: float
    percent: float
    is_name: bool


class Ranking(NamedTuple):
    by: str
    rows: list[Ranked]

    @property
    def leader(self) -> Ranked | None:
        return self.rows[0] if self.rows[0].is_name else None


def rankings_of(runs: Runs, window: Window) -> list[Ranking]:
    found = []
    for by in ("account", "user"):
        table = groups(runs, window, by, ["core_hours"]).filter(pl.col("core_hours") > 0)
        rows = [(words.name(name), hours, name != NOT_RECORDED) for name, hours in table.rows()]
        if not any(is_name for _, _, is_name in rows):
            continue
        if len(rest := rows[_RANKED:]) > 1:
            rows[_RANKED:] = [(f"{len(rest):,} others", sum(row[1] for row in rest), False)]
        whole = sum(row[1] for row in rows)
        found.append(Ranking(by, [Ranked(n, h, 100 * h / whole, named) for n, h, named in rows]))
    return found
