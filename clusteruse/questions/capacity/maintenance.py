"""The planned downtime that the settings name."""

from datetime import datetime

import polars as pl

from clusteruse.questions.series import SeriesName
from clusteruse.settings import Settings
from clusteruse.windows import Clock, Window


def maintenance_of(settings: Settings, name: SeriesName, clock: Clock) -> list[Window]:
    """In order, with those that touch joined."""
    own = (each for each in settings.maintenance if each.cluster in (None, name.cluster))
    joined: list[Window] = []
    for start, end in sorted((clock.instant(m.start), clock.instant(m.end)) for m in own):
        if joined and start <= joined[-1].end:
            earlier = joined.pop()
            start, end = earlier.start, max(end, earlier.end)
        if start < end:
            joined.append(Window(start, end))
    return joined


def is_planned(times: pl.Series, maintenance: list[Window]) -> pl.Series:
    """For each of these rising times."""
    edges: list[datetime] = [time for each in maintenance for time in (each.start, each.end)]
    places = times.search_sorted(pl.Series(edges, dtype=times.dtype), side="left").to_list()
    lengths = [b - a for a, b in zip([0, *places], [*places, len(times)], strict=True)]
    runs = (pl.repeat(bool(n % 2), length, eager=True) for n, length in enumerate(lengths))
    return pl.concat(runs, rechunk=True).alias("planned")
