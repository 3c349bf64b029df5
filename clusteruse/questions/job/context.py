"""What the logs show around a run: its queue while it waited, its nodes, and its GPUs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.fields import DIMENSIONS
from clusteruse.fields.nodes import FAILED_STATES
from clusteruse.query import Answer, Query
from clusteruse.questions import jobs, node_use, nodes, usage
from clusteruse.timeline import ACCOUNTING, Timeline, hosts
from clusteruse.timeline.run_levels import levels_of_runs
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.windows import TICK, Clock, Window, maintenance_of, micros
from logparse.events.lines import RESERVATION
from logparse.gpus.records import USER_SEPARATOR

Run = dict[str, Any]  # a row of `Runs.listed`, with `queued` for when its wait began
AROUND = timedelta(days=7)  # on each side of a run, for the jobs like it
_FEWEST_LIKE, _TOP_USERS = 5, 5
_LIKE = ("wait_median_s", "wait_p95_s")
# The collector sees a node some minutes late, going and coming. And a drain follows a job's end.
_LAG = timedelta(minutes=10)
_SINCE, _UNTIL = pl.col("since"), pl.col("until")


@dataclass(frozen=True, eq=False)
class Wait:
    """None is "not recorded". The figures of the queue are means over the wait."""

    window: Window
    size: str | None  # the class of the jobs like it
    like_jobs: int
    like_median_s: float | None
    like_p95_s: float | None
    queue_cores: float | None = None
    queue_most_cores: float | None = None  # in use at once, within AROUND
    queue_waiting_jobs: float | None = None  # beside this one
    queue_utilization_percent: float | None = None
    cluster_utilization_percent: float | None = None
    ran: Answer | None = None  # the queue's users, ranked
    events: pl.DataFrame | None = None  # `kind`, `since`, `until`, `hosts`, `nodes` and `reason`

    @property
    def is_notable(self) -> bool:
        return self.window.length >= timedelta(minutes=1)


def wait_of(dataset: Dataset, name: SeriesName, run: Run) -> Wait | None:
    runs, since = dataset.runs(name.cluster), run["queued"]
    until = run["start"] or run["end"] or runs.newest
    if since is None or until < since:
        return None
    window, around = Window(since, until), Window(until - AROUND, until + AROUND)
    queue = runs.where(pl.col("queue").eq_missing(run["queue"]))
    size = DIMENSIONS["size"]
    own_class = (
        pl.DataFrame({"cores": [run["cores"]]}, {"cores": pl.Int32}).select(size.expr).item()
    )
    number = pl.col("id").str.extract(r"^([^_\[.+]*)")
    like = queue.where(
        size.expr.eq_missing(own_class),
        (pl.col("gpus").fill_null(0) > 0) == bool(run["gpus"]),
        number.ne_missing(pl.Series([run["id"]]).to_frame("id").select(number).item()),
    )
    waits = jobs.ask_runs(like, Query(window=around, metrics=("waits", *_LIKE))).total
    typical = (waits[key] if waits["waits"] >= _FEWEST_LIKE else None for key in _LIKE)
    label = None if own_class is None else size.classes[own_class]
    meanwhile = _meanwhile(dataset, name, queue, run, window, around) if window.length else {}
    return Wait(window, label, waits["waits"], *typical, **meanwhile)


def _meanwhile(
    dataset: Dataset, name: SeriesName, queue: Runs, run: Run, window: Window, around: Window
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    around = Window(min(around.start, window.start), around.end)
    others = levels_of_runs(queue.where(pl.col("id") != run["id"]))
    waited, near = (np.array([micros(each.start), micros(each.end)]) for each in (window, around))
    if cores := others.get("cpu_used"):
        found["queue_cores"] = float(cores.over(waited)[0][0])
        found["queue_most_cores"] = float(cores.over(near)[2][0])
    found["queue_waiting_jobs"] = float(others["jobs_queued"].over(waited)[0][0])
    own = SeriesName(name.cluster, run["queue"])
    for key, series in (("cluster", name), ("queue", own)):
        if dataset.sources_of(series) and (key == "cluster" or series.queue):
            found[f"{key}_utilization_percent"] = _utilization(
                dataset.timeline(series), queue, window
            )
    if dataset.viewer is None and queue.recorded >= {"user", "cores"}:
        query = Query(window=window, metrics=("core_hours",), by=("user",), top=_TOP_USERS)
        found["ran"] = jobs.ask_runs(queue, query)
    return found | {"events": _events(dataset, dataset.timeline(name, ACCOUNTING), queue, window)}


def _utilization(timeline: Timeline, runs: Runs, window: Window) -> float | None:
    """None unless most of the time is on record."""
    start, end = (_moved(edge, runs.clock, timeline.clock) for edge in window.ends)
    query = Query(window=Window(start, end), metrics=("utilization_percent", "coverage_percent"))
    total = usage.ask_timeline(timeline, query).total
    return total["utilization_percent"] if (total["coverage_percent"] or 0) >= 50 else None


def _moved(time: datetime, source: Clock, target: Clock) -> datetime:
    """Where either log has no zone, only their wall clocks can be compared."""
    return time if source.zone and target.zone else target.instant(source.wall(time))


def _events(dataset: Dataset, timeline: Timeline, queue: Runs, window: Window) -> pl.DataFrame:
    """Maintenance, and the outages and reservations of the nodes that the queue has used."""
    planned = maintenance_of(dataset.settings, timeline.name.cluster, timeline.clock)
    rows: list[tuple[Any, ...]] = [
        ("maintenance", *each.ends, None, None, None) for each in planned if each.within(window)
    ]
    listed = []
    if (outages := nodes.outages(dataset, timeline, window)) is not None:
        if rows:  # which would be told twice
            outages = outages.filter(~pl.col("planned"))
        kind = pl.when("planned").then(pl.lit("maintenance")).otherwise(pl.lit("outage"))
        until = pl.when(~pl.col("lasts")).then(_UNTIL)
        listed.append(outages.select("node", "since", until, "reason", kind=kind))
    if timeline.downtime:
        reserved = timeline.downtime.events.rename({"start": "since", "end": "until"})
        reserved = reserved.filter(~pl.col("maintenance"), kind=RESERVATION)
        reserved = reserved.filter(window.end > _SINCE, window.start < _UNTIL)
        reserved = reserved.select("since", "until", "kind", hosts="nodes")
        listed.append(reserved.join(pl.concat(hosts.members(reserved["hosts"])), on="hosts"))
    if any(each.height for each in listed):
        named = pl.concat(listed, how="diagonal")
        if "hosts" in queue.recorded:
            used = hosts.nodes_in(queue, Window(window.start - 4 * AROUND, window.end + AROUND))
            named = named.join(used, on="node", how="semi") if used.height else named
        reason = pl.col("reason") if "reason" in named else pl.lit(None, pl.String).alias("reason")
        together = named.group_by("kind", "since", "until", reason).agg(pl.col("node").unique())
        rows += [
            (kind, since, until, nodes.node_list(names), len(names), why)
            for kind, since, until, why, names in together.rows()
        ]
    time = pl.Datetime("us")
    schema = {"kind": str, "since": time, "until": time, "hosts": str, "nodes": int, "reason": str}
    table = pl.DataFrame(rows, schema, orient="row")  # type: ignore[arg-type]
    return table.sort("nodes", "since", "hosts", descending=[True, False, False])


def outages_of(dataset: Dataset, name: SeriesName, rows: pl.DataFrame) -> pl.DataFrame | None:
    """The outages that hit the nodes of these runs, each with its `run`, `id` and `ended`.

    None where their hosts, or the outages of their time, are not on record.
    """
    placed = rows.drop_nulls(["hosts", "start"])
    if placed.is_empty():
        return None
    newest = dataset.runs(name.cluster).newest
    placed = placed.select("run", "id", "hosts", "start", ended=pl.col("end"))
    end = pl.col("ended").fill_null(newest) + _LAG
    window = Window(*placed.select(pl.min("start"), end.max()).row(0))
    if (down := nodes.outages(dataset, dataset.timeline(name, ACCOUNTING), window)) is None:
        return None
    hit = pl.concat(each.join(down, on="node") for each in hosts.members(placed["hosts"]))
    is_over = (pl.col("start") > _SINCE) & (pl.col("start") + _LAG >= _UNTIL) & ~pl.col("lasts")
    return (
        hit.join(placed, on="hosts")
        .filter(end >= _SINCE, pl.col("start") < _UNTIL, ~is_over)
        .select("run", "id", "ended", "node", "since", "until", "lasts", "planned", "reason")
        .sort("since", "node", "id")
    )


def suspects_of(dataset: Dataset, name: SeriesName, run: Run, own: list[str]) -> list[Run]:
    """Those of a run's nodes that were suspect when it failed, by the weeks around that."""
    if run["state"] not in FAILED_STATES or not own or not run["end"]:
        return []
    day = run["end"].replace(hour=0, minute=0, second=0, microsecond=0)
    window = Window(day - AROUND, day + AROUND)
    found = node_use.survey(dataset, dataset.timeline(name, ACCOUNTING), window).suspects
    if found is None:
        return []
    then = (pl.lit(run["end"]) >= _SINCE) & (pl.lit(run["end"]) <= _UNTIL)
    return found.filter(pl.col("node").is_in(own), then).to_dicts()


def gpus_of(dataset: Dataset, clock: Clock, run: Run, own: list[str]) -> pl.DataFrame | None:
    """The load on the GPUs of a run's nodes while its user held them. None without readings.

    Where readings name no user, or none to this viewer, every GPU counts, and `is_named` is false.
    """
    if dataset.gpus is None or not own or run["gpus"] == 0:
        return None
    start, end = (
        _moved(time, clock, Clock(dataset.gpus.zone))
        for time in (run["start"], run["end"] or run["reached"] + TICK)
    )
    short = pl.col("server").cast(pl.String).str.extract("^([^.]*)")
    rows = dataset.gpus.rows.filter(pl.col("time").is_between(start, end, "left"))
    rows = rows.filter(short.is_in([each.partition(".")[0] for each in own]))
    if is_named := bool(rows["users"].count() and run["user"] and dataset.viewer is None):
        users = pl.col("users").cast(pl.String).str.split(USER_SEPARATOR)
        rows = rows.filter(users.list.contains(pl.lit(run["user"])))
    if not rows["util_pct"].count():
        return None
    return (
        rows.drop_nulls("util_pct")
        .group_by(node=short, gpu=pl.col("device").cast(pl.String))
        .agg(
            model=pl.col("name").cast(pl.String).last(),
            mean_load_percent=pl.col("util_pct").cast(pl.Float64).mean(),
            peak_load_percent=pl.col("util_pct").cast(pl.Float64).max(),
            peak_memory_bytes=(pl.col("mem_used_mib").cast(pl.Float64).max() * 2**20).cast(int),
            readings=pl.len(),
        )
        .with_columns(is_named=is_named)
        .sort("node", "gpu")
    )
