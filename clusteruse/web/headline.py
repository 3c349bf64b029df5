"""The headline figures, each against the window before."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from clusteruse.questions.figures import Figures, alike, figures
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.jobs.runs import Runs, shared
from clusteruse.questions.jobs.usage import at_newest
from clusteruse.questions.series import Series
from clusteruse.web.formatting import amount, percent_text, tile_grid
from clusteruse.windows import Window
from clusteruse.words import count, number

MEANS = ["jobs_running", "jobs_queued", "nodes_offline"]
REBUILT_MEANS = ["cpu_used", "jobs_running", "jobs_queued"]


class _Tile(NamedTuple):
    label: str
    value: Callable[[Figures], float | None]
    change: Literal["points", "percent", "count"]
    color: Literal["normal", "inverse", "off"]
    help: str | None = None


def _mean(label: str, key: str, color: Literal["inverse", "off"]) -> _Tile:
    return _Tile(label, lambda f: f.mean[key], "count", color)


_TILES: tuple[_Tile, ...] = (
    _Tile(
        "Utilization",
        lambda f: f.utilization_percent,
        "points",
        "normal",
        "Core-hours used over core-hours installed, where both were logged.",
    ),
    _Tile(
        "Core-hours",
        lambda f: f.core_hours,
        "percent",
        "normal",
        "Cores in use, times the time that each sample stands for. Gaps count as nothing.",
    ),
    _mean("Mean jobs running", "jobs_running", "off"),
    _mean("Mean jobs queued", "jobs_queued", "off"),
    _mean("Mean nodes offline", "nodes_offline", "inverse"),
    _Tile(
        "Coverage",
        lambda f: f.coverage_percent,
        "points",
        "normal",
        "How much of the window has samples of cores used and installed.",
    ),
)


_REBUILT_TILES = (
    _TILES[0]._replace(help="Core-hours used over core-hours installed, where capacity is known."),
    _TILES[1]._replace(help="Cores times run time within the window, running jobs included."),
    _mean("Mean cores in use", "cpu_used", "off"),
    *_TILES[2:4],
    _TILES[5]._replace(
        help="How much of the window lies within the records, and has a capacity if any is known."
    ),
)


def show_headline(series: Series | Rebuilt, window: Window) -> tuple[Figures, bool]:
    """Returns the figures, and whether there was a window before to compare with."""
    tiles, keys = (_TILES, MEANS) if isinstance(series, Series) else (_REBUILT_TILES, REBUILT_MEANS)
    now, before = figures(series, window, keys), figures(series, window.before(), keys)
    unlike = not alike(now.coverage_percent, before.coverage_percent)
    if isinstance(series, Rebuilt) and "cpu_percent" not in series.logged:
        tiles = tiles[1:]  # a notice says how to get it
    grid = tile_grid(len(tiles))
    for tile in tiles:
        value = tile.value(now)
        earlier = tile.value(before) if before.first else None
        change = _change(value, earlier, tile)
        if tile.change == "percent" and unlike and change:
            change, note = None, "coverage differs"
        else:
            note = "no comparison" if change is None else "no change"
        grid.metric(
            tile.label,
            _value(value, tile),
            change or None,
            delta_color=tile.color,
            delta_description=None if change else note,
            help=tile.help,
            border=True,
            height="stretch",
        )
    return now, bool(before.first)


def newest_sample(series: Series) -> str:
    """How full the cluster is, whatever the window."""
    row = series.samples.row(-1, named=True)
    said = [
        text.format(**row)
        for keys, text in (
            (("cpu_used", "cpu_total"), "**{cpu_used:,.0f}** of {cpu_total:,.0f} cores in use"),
            (("jobs_running",), "jobs running **{jobs_running:,.0f}**"),
            (("jobs_queued",), "jobs queued **{jobs_queued:,.0f}**"),
            (("nodes_offline",), "nodes offline **{nodes_offline:,.0f}**"),
        )
        if all(row[key] is not None for key in keys)
    ]
    time = f"{series.clock.wall(series.newest):%Y-%m-%d %H:%M}"
    return f"Newest sample, {time}: {' · '.join(said) or '**no counts**'}"


def newest_record(runs: Runs) -> str:
    now, said = shared(runs, "unfinished", at_newest), []
    for phase, link in (("running", "on"), ("waiting", "for")):
        if jobs := now[f"{phase}_jobs"]:
            cores = now[f"{phase}_cores"]
            on = f" {link} {count(cores, 'core')}" if cores else ""
            said.append(f"**{count(jobs, 'job')}** {phase}{on}")
    time = f"{runs.clock.wall(runs.newest):%Y-%m-%d %H:%M}"
    unseen = "the logs hold finished jobs only, so the last hours may read low"
    return f"Newest record, {time}: {' · '.join(said) or unseen}"


def _value(value: float | None, tile: _Tile) -> str:
    return percent_text(value) if value is None or tile.change == "points" else amount(value)


def _change(value: float | None, earlier: float | None, tile: _Tile) -> str | None:
    """Empty for no change, and None where there is nothing to compare."""
    if value is None or earlier is None or (tile.change == "percent" and not earlier):
        return None
    change = 100 * (value / earlier - 1) if tile.change == "percent" else value - earlier
    if round(change, 1) == 0:
        return ""
    unit = {"points": " pts", "percent": "%", "count": ""}[tile.change]
    return f"{'+' if change > 0 else ''}{number(change)}{unit}"
