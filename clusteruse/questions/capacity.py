"""Where the capacity went, and its patterns by week, load and month."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusteruse import words
from clusteruse.fields import (
    CAPACITY_METRICS,
    DIMENSIONS,
    LENGTH,
    OVER,
    PARTS,
    USAGE_METRICS,
    Field,
    Metric,
    Unit,
)
from clusteruse.query import Answer, Query, expressions
from clusteruse.questions import usage
from clusteruse.questions.usage import resting_on_less
from clusteruse.settings import Settings
from clusteruse.timeline import Timeline, with_keys
from clusteruse.timeline.snapshots import ACCOUNTED, COVERED, PLANNED, SECONDS, SnapshotTimeline
from clusteruse.windows import HOUR, TICK, Window, maintenance_of, month_edges, step_edges

NO_DATA = "no_data"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# The key without which a part is an estimate. Stranded cores always are.
_MEASURED_BY = {"offline": "cpu_offline", "stranded": None, "idle_with_queue": "cpu_queued"}
_WEEK = 7 * 24
_FEWEST_MONTHS, _MONTH_OR_MORE = 12, timedelta(days=32)
_USED, _TOTAL, _SECONDS = pl.col("cpu_used"), pl.col("cpu_total"), pl.col(SECONDS)
_MONTHLY = [USAGE_METRICS[key] for key in ("core_hours", "utilization_percent")]
_MONTHLY += [CAPACITY_METRICS[key] for key in ("availability_percent", "coverage_percent")]
_A_YEAR_BEFORE = (
    Metric("utilization_percent_year_before", "Year before", Unit.PERCENT, "Utilization then."),
    Metric("coverage_percent_year_before", "Coverage then", Unit.PERCENT, "That of a year before."),
)


def parts_of(snapshots: SnapshotTimeline) -> pl.DataFrame:
    return snapshots.memo("parts", lambda: split(snapshots.samples))


def split(samples: pl.DataFrame) -> pl.DataFrame:
    """For each sample: `time`, SECONDS, COVERED, its cores used, `total`, each of PARTS, and OVER.

    A part that a sample says nothing of is null, and its cores fall to the later parts. PLANNED
    is the share of its offline cores that the scheduler had reserved for maintenance.
    """

    def logged(key: str) -> pl.Expr:
        return (pl.col(key) if key in samples.columns else pl.lit(None)).cast(pl.Float64)

    in_use, nodes = logged("cpu_used"), logged("nodes_total")
    total = pl.when(in_use.is_not_null(), logged("cpu_total") > 0).then(logged("cpu_total"))
    running, offline = logged("nodes_running"), logged("nodes_offline")
    per_node = pl.when(nodes > 0).then(total / nodes)
    # A scheduler may count a node as both running and offline.
    down = pl.when(offline > nodes - running).then(nodes - running).otherwise(offline)
    others = logged("cpu_other").fill_null(0)
    left = pl.col("Left")  # keys are in lower case, so working columns never meet one
    claims = {
        "offline": pl.coalesce(logged("cpu_offline"), per_node * down),
        # What other queues hold on a queue's nodes is as much out of its reach as a reservation.
        "reserved": pl.coalesce(logged("cpu_reserved") + others, logged("cpu_other")),
        "stranded": per_node * running - in_use - others,
        "idle_with_queue": pl.coalesce(logged("cpu_queued"), left * (logged("jobs_queued") > 0)),
        "idle": left,
    }
    rows = samples.lazy().with_columns(
        Total=total,
        Used=pl.when(total.is_not_null()).then(in_use.clip(upper_bound=total)),
        Over=(in_use - total).clip(lower_bound=0),
    )
    rows = rows.with_columns(Left=pl.col("Total") - pl.col("Used"))
    for part, claim in claims.items():
        taken = pl.when(left.is_not_null()).then(claim.clip(0, left))
        rows = rows.with_columns(taken.alias(part.capitalize()))
        # Rounded, or a trace of the estimates' fractions would be left as idle.
        rows = rows.with_columns((left - pl.col(part.capitalize()).fill_null(0)).round(9))
    named = {name: pl.col(name.capitalize()) for name in ("total", *PARTS)}
    planned = pl.when(pl.col("Offline") > 0).then(logged(PLANNED) / pl.col("Offline"))
    named |= {OVER.key: pl.col("Over"), PLANNED: planned.clip(upper_bound=1).fill_null(0)}
    rows = rows.select("time", SECONDS, COVERED, _USED, _TOTAL, **named)
    return rows.collect().rechunk()


def ask(timeline: Timeline, query: Query, settings: Settings) -> Answer:
    """The parts of the capacity, for a timeline that has them: see `Timeline.of_parts`.

    The frame has a row for each `part`: its `core_hours`, its `share` of those installed, and
    whether it is `estimated`. The total lists the parts that are `estimated` and `not_recorded`.
    """
    timeline = timeline.backfilled
    snapshots, window = timeline.snapshots, query.window_in(timeline)
    assert snapshots is not None
    rows, samples = timeline.sampled(window, parts_of(snapshots)), timeline.sampled(window)
    maintenance = maintenance_of(settings, timeline.name.cluster, timeline.clock)
    parts, seconds = [*PARTS.values(), OVER], window.length.total_seconds()
    planned = pl.max_horizontal(pl.lit(_is_planned(rows["time"], maintenance)), PLANNED)
    marks = planned.alias("planned"), pl.lit(seconds).alias(LENGTH)
    sums = expressions([*CAPACITY_METRICS.values(), *parts], ())
    total = (
        rows.lazy().with_columns(marks).select(sums).collect(engine="in-memory").row(0, named=True)
    )

    def is_estimate(part: str) -> bool:
        key = _MEASURED_BY[part]
        measured = samples[key].is_not_null() if key and key in samples.columns else False
        return bool((rows[part].is_not_null() & (measured ^ True)).any())

    installed, coverage = total["installed_core_hours"], total["coverage_percent"]
    total |= {} if installed else {part.key: None for part in parts}
    total["hours_without_data"] = round(seconds / 3600 * (1 - coverage / 100), 9)
    rebuilt = samples[SECONDS].filter(samples[ACCOUNTED]).sum() if ACCOUNTED in samples else 0
    total["hours_from_slurmdbd"] = rebuilt / 3600
    total["estimated"] = list(filter(is_estimate, _MEASURED_BY))
    total["not_recorded"] = [part for part in PARTS if not rows[part].count()]
    listed = [
        (key, None if key in total["not_recorded"] else total[key], key in total["estimated"])
        for key in (*PARTS, *[OVER.key] * bool(total[OVER.key]))
    ]
    schema = {"part": pl.String, "core_hours": pl.Float64, "estimated": pl.Boolean}
    frame = pl.DataFrame(listed, schema, orient="row")
    frame = frame.with_columns(share=100 * pl.col("core_hours") / pl.lit(installed, pl.Float64))
    fields, notes = (*CAPACITY_METRICS.values(), *parts), tuple(_caveats(total))
    partial = resting_on_less(rows, window, PARTS, coverage)
    return Answer(frame, fields, window, timeline.clock, lambda: total, coverage, notes, partial)


def offered(snapshots: SnapshotTimeline, keys: Iterable[str]) -> list[str]:
    """Those of these metrics and parts that the samples have, whatever the window."""
    every = parts_of(snapshots)

    def part(key: str) -> str:
        of_uptime = key.startswith(("availability", "utilization_of_up"))
        return key if key in PARTS else "offline" if of_uptime else "used"

    return [key for key in keys if every[part(key)].count()]


def left_to_accounting(timeline: Timeline, window: Window) -> list[str]:
    """A note on the time that the parts leave out, though other figures have it."""
    if not (spans := timeline.backfilled.filled(window).rows()):
        return []
    length = words.length(sum((end - start for start, end in spans), timedelta()))
    basis = "snapshots and slurmdbd's outages" if timeline.downtime else "snapshots alone"
    return [
        f"The parts, availability and events rest on {basis}. For {length} of this period "
        "there is only accounting, which does not say why cores were not in use."
    ]


def _caveats(total: dict[str, Any]) -> list[str]:
    notes = []
    if hours := total["hours_from_slurmdbd"]:
        notes.append(
            f"For {words.length(timedelta(hours=hours))} without snapshots, the parts rest on "
            "slurmdbd's jobs, outages and reservations. Cores that were stranded then, or idle "
            "while jobs queued, count as idle."
        )
    if unsized := total["unsized_core_hours"]:
        notes.append(
            f"Another {words.number(unsized)} core-hours were used while the size of "
            "the cluster was not on record. They are in none of the parts."
        )
    if 0 < (known := total["availability_coverage_percent"]) < 0.99 * total["coverage_percent"]:
        notes.append(
            "Availability, and the use of the cores that were up, rest on the "
            f"{words.percent(known)} of the time for which offline cores are on record."
        )
    return notes


def side_by_side(every: list[tuple[Timeline, Settings]], window: Window) -> Answer:
    """A row for each series, with its `name` and the time of its `newest` data."""
    keys: tuple[str, ...] = (
        "utilization_percent",
        "core_hours",
        "cpu_total",
        "jobs_running",
        "jobs_queued",
    )
    keys += ("coverage_percent",)
    query = Query(window=window, metrics=keys)
    availability = CAPACITY_METRICS["availability_percent"]
    rows = []
    for timeline, settings in every:
        row, clock = usage.ask_timeline(timeline, query).frame.row(0, named=True), timeline.clock
        parts = ask(timeline, query, settings).total if timeline.of_parts else {}
        newest = f"{words.minute(clock.wall(timeline.newest))} ({clock.label})"
        row |= dict.fromkeys(set(keys) - set(usage.offered(timeline, keys)))
        row |= {availability.key: parts.get(availability.key)}
        rows.append(row | {"name": timeline.name.title, "newest": newest})
    fields = [USAGE_METRICS[key] for key in keys]
    fields.insert(2, availability)
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return Answer(frame, tuple(fields), window, every[0][0].clock, dict)


def _is_planned(times: pl.Series, maintenance: list[Window]) -> pl.Series:
    """For each of these rising times, whether it lies in maintenance."""
    edges: list[datetime] = [time for each in maintenance for time in (each.start, each.end)]
    places = times.search_sorted(pl.Series(edges, dtype=times.dtype), side="left").to_list()
    lengths = [b - a for a, b in zip([0, *places], [*places, len(times)], strict=True)]
    runs = (pl.repeat(bool(n % 2), length, eager=True) for n, length in enumerate(lengths))
    return pl.concat(runs, rechunk=True).alias("planned")


def mean_cores(snapshots: SnapshotTimeline, edges: pl.Series) -> pl.DataFrame:
    """Each of PARTS and OVER in the buckets between these times, and NO_DATA.

    A sample is spread over the time that it stands for, so that bars of any width are true. Time
    without data has the last size known.
    """
    every, bounds = parts_of(snapshots), edges.dt.epoch("us").to_numpy()
    at = every["time"].search_sorted(edges, side="right").cast(pl.Int64).to_numpy() - 1
    first = max(at[0], 0)
    rows, index = every[first : max(at[-1], 0) + 1], np.maximum(at - first, 0)
    seconds, lengths = rows[SECONDS].to_numpy(), np.diff(bounds) / 1e6
    passed = (bounds - rows["time"].gather(index).dt.epoch("us").to_numpy()) / 1e6
    passed = passed.clip(0, seconds[index])

    def mean(values: pl.Series) -> Any:
        if not values.count():
            return np.zeros(len(lengths))
        cores = values.cast(pl.Float64).fill_null(0).to_numpy()
        whole = [np.einsum("i,i", cores[a:b], seconds[a:b]) for a, b in pairwise(index)]
        return ((whole + np.diff(cores[index] * passed)) / lengths).clip(0)

    means = {part: mean(rows[part]) for part in (*PARTS, OVER.key)}
    unknown = (1 - mean(rows["used"].is_not_null())).round(9)
    sizes = snapshots.memo(
        "sizes", lambda: every["total"].forward_fill().backward_fill().fill_null(0)
    )
    return pl.DataFrame(means | {NO_DATA: unknown * sizes.gather(at[1:].clip(0)).to_numpy()})


class Slot(NamedTuple):
    first_hour: int  # from Monday 00:00
    hours: int
    utilization_percent: float


def by_hour_of_week(timeline: Timeline, window: Window, settings: Settings) -> NDArray[np.float64]:
    """Utilization in each hour from Monday 00:00 on the site's clock; NaN without data.

    Outages and maintenance are left out, or the last downtime would pass for a quiet hour.
    """
    clock = timeline.clock
    maintenance = maintenance_of(settings, timeline.name.cluster, clock)
    down = 100 * pl.col("offline") >= settings.events.outage_percent * _TOTAL
    edges = step_edges(window, HOUR, clock) if timeline.accounting else None
    # The epoch was a Thursday.
    hour = (pl.col("wall").dt.epoch("us") // 3_600_000_000 + 3 * 24) % _WEEK
    sources = [
        rows.lazy()
        .with_columns(_is_planned(rows["time"], maintenance), wall=clock.walls(rows["time"]))
        .filter(_TOTAL > 0, _USED.is_not_null(), ~pl.col("planned"), ~down.fill_null(False))
        .select(_USED, _TOTAL, _SECONDS, hour=hour)
        for rows in _rows_with_parts(timeline, window, edges)
    ]
    utilization = expressions([USAGE_METRICS["utilization_percent"]], ())
    hours = pl.concat(sources, how="vertical_relaxed").group_by("hour").agg(utilization).collect()
    week = np.full(_WEEK, np.nan)
    week[hours["hour"].to_numpy()] = hours["utilization_percent"].to_numpy()
    return week


def _rows_with_parts(
    timeline: Timeline, window: Window, edges: pl.Series | None = None
) -> list[pl.DataFrame]:
    """The window's rows from each source. Jobs alone do not say what was offline."""
    timeline = timeline.backfilled
    sampled = timeline.sampled(window, parts_of(timeline.snapshots) if timeline.snapshots else None)
    sources = (sampled, timeline.accounted(window, [], edges))
    return [with_keys(r, ["cpu_used", "cpu_total", "offline"]) for r in sources if r is not None]


def cheapest_slot(week: NDArray[np.float64], hours: int) -> Slot | None:
    """The quietest hours in a row. None unless every hour of the week is known."""
    if np.isnan(week).any():
        return None
    means = np.mean([np.roll(week, -hour) for hour in range(hours)], axis=0)
    first = int(means.round(9).argmin())
    return Slot(first, hours, float(means[first]))


def load_duration(timeline: Timeline, window: Window) -> pl.DataFrame:
    """For each `percent` of the cores, falling: the `share` of the time with that many or more.

    Use is rounded down to a tenth of a percent.
    """
    tenths = (1000 * _USED.cast(pl.Float64) / _TOTAL + 1e-9).floor().cast(pl.Int64)
    known = (rows.lazy().filter(_TOTAL > 0, _USED.is_not_null()) for rows in timeline.steps(window))
    times = [rows.group_by(percent=tenths).agg(_SECONDS.sum()).collect() for rows in known]
    every = pl.concat(times).group_by("percent").sum().sort("percent", descending=True)
    return every.select(pl.col("percent") / 10, share=100 * _SECONDS.cum_sum() / _SECONDS.sum())


def load_reached_for(curve: pl.DataFrame, share: float) -> float:
    """The percentage of the cores that was in use, or more, for this share of the time."""
    return float(curve.filter(pl.col("share") >= share - 1e-9)["percent"][0])


def share_of_time_at(curve: pl.DataFrame, percent: float) -> float:
    shares = curve.filter(pl.col("percent") >= percent)["share"]
    return float(shares[-1]) if len(shares) else 0.0


def months(timeline: Timeline, window: Window) -> Answer:
    """Whole months, newest first: those that the window touches, and at least twelve."""
    every = timeline.memo("months", lambda: _every_month(timeline))
    first, last = (f"{timeline.clock.wall(t):%Y-%m}" for t in (window.start, window.end - TICK))
    until = every.filter(pl.col("month") <= last)
    frame = until.tail(max(_FEWEST_MONTHS, int((until["month"] >= first).sum()))).reverse()
    fields: tuple[Field, ...] = (DIMENSIONS["month"], *_MONTHLY, *_A_YEAR_BEFORE)
    return Answer(frame, fields, window, timeline.clock, dict)


def _every_month(timeline: Timeline) -> pl.DataFrame:
    around = Window(timeline.first - _MONTH_OR_MORE, timeline.newest + _MONTH_OR_MORE)
    calendar = [Window(*edges) for edges in pairwise(month_edges(around, timeline.clock))]
    figures = []
    for month in (
        each for each in calendar if each.end > timeline.first and each.start <= timeline.newest
    ):
        rows = pl.concat(_rows_with_parts(timeline, month), how="vertical_relaxed").lazy()
        rows = rows.with_columns(pl.lit(month.length.total_seconds()).alias(LENGTH))
        name = pl.lit(f"{timeline.clock.wall(month.start):%Y-%m}").alias("month")
        figures.append(rows.select(name, *expressions(_MONTHLY, ())))
    before = pl.col("utilization_percent", "coverage_percent").shift(12).name.suffix("_year_before")
    return pl.concat(figures).with_columns(before).collect()
