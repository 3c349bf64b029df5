"""Gather all that the logs have of one job."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.charging import Charging
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import DIMENSIONS, LOST_STATES, METRICS, Unit
from clusteruse.query import Answer, Query, in_natural_order
from clusteruse.questions import explore, job_list
from clusteruse.questions.job import context
from clusteruse.questions.job.context import Run, Wait
from clusteruse.questions.job.find import ids_of
from clusteruse.timeline import hosts
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, QUEUED_SINCE, TASKS, Runs
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.windows import EPOCH, TICK, Clock, Window, extent

# The figures that mean something for one run, less those that its row in the list has in seconds.
FIGURES = tuple(
    key
    for key, each in METRICS.items()
    if (each.adds_up or each.topic == "efficiency")
    and each.unit != Unit.JOBS
    and key not in ("run_hours", "wait_hours", "running_core_hours", "lost_core_hours")
)
EFFICIENCIES = {
    "cores": "cpu_efficiency_percent",
    "memory": "memory_efficiency_percent",
    "time": "time_limit_efficiency_percent",
}


class Resource(NamedTuple):
    label: str
    given: str | None  # allocated; asked for, if the run never started
    used: str | None
    efficiency_percent: float | None


@dataclass(frozen=True, eq=False)
class Job:
    """`wait`, `suspects`, `gpus` and `source` are of the one run that is explained."""

    id: str
    series: SeriesName
    clock: Clock
    table: pl.DataFrame  # `run_table`, by id and time, with the FIGURES that it lacks
    rows: pl.DataFrame  # the same runs as `Runs.listed` has them, with FIGURES, `run` and `tasks`
    figures: Answer  # whose total is of all the runs
    place: int  # of the run that is explained
    nodes: list[str]
    wait: Wait | None
    outages: pl.DataFrame | None
    suspects: list[Run]
    gpus: pl.DataFrame | None
    source: str | None
    charging: Charging

    @property
    def run(self) -> Run:
        return self.rows.row(self.place, named=True)

    @property
    def is_array(self) -> bool:
        return self.rows["id"].n_unique() > 1 or self.run["tasks"] > 1

    @property
    def around(self) -> Window:
        """The explained run's time, with some before and after it."""
        end = self.run["reached"]
        start = self.run["start"] or end
        margin = max((end - start) / 4, timedelta(hours=6))
        return Window(*(t.replace(second=0, microsecond=0) for t in (start - margin, end + margin)))

    @property
    def recorded_figures(self) -> list[str]:
        """Those of the explained run that say something: not null, nothing, or a repeat."""
        run = self.run
        keys = (key for key in FIGURES if key not in EFFICIENCIES.values() and run[key] is not None)
        repeats = run["held_core_hours"] == run["core_hours"]
        return [
            key
            for key in keys
            if run["start"]
            and (run[key] or not METRICS[key].unless_zero)
            and not (key == "held_core_hours" and repeats)
        ]

    @property
    def resources(self) -> list[Resource]:
        run, efficiency = self.run, {name: self.run[key] for name, key in EFFICIENCIES.items()}

        def text(write: Any, value: Any) -> str | None:
            return None if value is None else write(value)

        busy = busy_cores(run)
        held = (
            f" ({run['held_cores']:,} held)"
            if (run["held_cores"] or 0) > (run["cores"] or 0)
            else ""
        )
        gpus = f"{run['gpus']:,} {run['gpu_type'] or ''}".strip() if run["gpus"] else None
        load, is_own = gpu_load(self.gpus), self.gpus is not None and self.gpus["is_named"][0]
        where = "on average" if is_own else "over all GPUs of its nodes"
        rows = [
            Resource(
                "Cores",
                text(lambda cores: f"{cores:,}{held}", run["cores"]),
                text("{} on average".format, busy),
                efficiency["cores"],
            ),
            Resource(
                "Memory",
                text(words.memory, run["memory_requested"]),
                text(lambda size: f"{words.memory(size)} at its peak", run["memory_used"]),
                efficiency["memory"],
            ),
            Resource(
                "Time",
                text(words.exact_length, run["time_limit"]),
                text(words.exact_length, run["run_seconds"]),
                efficiency["time"],
            ),
            Resource("GPUs", gpus, text(lambda mean: f"{mean:.0f}% load {where}", load), None),
            Resource("Nodes", text("{:,}".format, run["nodes"]), None, None),
        ]
        return [row for row in rows if row.given or row.used]

    @property
    def facts(self) -> dict[str, str]:
        """The explained run's record, by label."""
        run = self.run
        keys = ("name", "user", "group", "account", "queue", "qos", "reservation", "wckey")
        said = {DIMENSIONS[key].label: run[key] for key in (*keys, "state", "exit_code")}
        said["User"] = f"{run['user_name']} ({run['user']})" if run["user_name"] else run["user"]
        times = {"Submitted": "submit", "Eligible": "eligible", "Started": "start", "Ended": "end"}
        for label, key in times.items():
            if run[key] and (key != "eligible" or run[key] != run["submit"]):
                said[label] = f"{self.clock.wall(run[key]):%Y-%m-%d %H:%M:%S}"
        return {label: text for label, text in (said | {"Hosts": run["hosts"]}).items() if text}


def busy_cores(run: Run) -> str | None:
    """How many cores it kept busy on average, in words."""
    if run["cpu_efficiency_percent"] is None or not run["run_seconds"]:
        return None
    cores = run["cpu_seconds"] / run["run_seconds"]
    return words.number(cores) if cores >= 0.1 else "under 0.1"


def gpu_load(gpus: pl.DataFrame | None) -> float | None:
    if gpus is None:
        return None
    return float((gpus["mean_load_percent"] * gpus["readings"]).sum()) / float(
        gpus["readings"].sum()
    )


def explain(dataset: Dataset, typed: str, cluster: str | None = None, start: str = "") -> Job:
    """`start` picks one of its runs, as `Clock.text` writes the time at which that started."""
    runs = dataset.runs(cluster).own
    id, ids = ids_of(runs, typed)
    if not ids:
        shown = typed.strip()[:100]
        whose = " of yours" * bool(dataset.viewer)
        raise InputError(f"no job {shown!r}{whose} is on record; {extent(runs)}")
    own = pl.col("id").is_in(ids)
    stored = runs.where(own).rows.collect()
    recorded = set(stored["cluster"].unique())
    clusters = [name for name, each in dataset.accounted.items() if recorded & set(each)]
    if len(clusters) > 1:
        raise InputError(f"{words.listed(clusters)} each have a job {id}; pick one with --cluster")
    name, runs = SeriesName(clusters[0]), dataset.runs(clusters[0]).own
    span = Window(
        *(EPOCH + t * TICK for t in stored.select(pl.min("since"), pl.max("until")).row(0))
    )
    figures = _figures(dataset, name, own, span)
    unstarted = stored.filter(~(IS_FINISHED | IS_RUNNING))
    rows = (
        pl.concat([runs.where(own).listed(span).collect(), unstarted], how="diagonal_relaxed")
        .sort(in_natural_order(pl.col("id")), "since", "line")
        .with_columns(
            run=DIMENSIONS["run"].expr,
            tasks=TASKS,
            queued=QUEUED_SINCE,
            reached=pl.col("until").cast(pl.Datetime("us")),
        )
        .join(figures.frame, on="run", how="left", maintain_order="left")
    )
    logins = rows["user"].unique().drop_nulls()
    names = {each: dataset.organization.name_of("user", each) for each in logins}
    rows = rows.with_columns(
        user_name=pl.col("user")
        .cast(pl.String)
        .replace_strict(names, default=None, return_dtype=pl.String)
    )
    table = job_list.run_table(runs, rows.lazy())
    table = table.hstack(rows.select(key for key in FIGURES if key not in table))
    place = _explained(rows, runs, start)
    run, listed = rows.row(place, named=True), table.row(place, named=True)
    nodes = pl.concat(hosts.members(rows["hosts"][place : place + 1]))["node"].to_list()
    return Job(
        *(id, name, runs.clock, table, rows, figures, place, nodes),
        context.wait_of(dataset, name, run),
        context.outages_of(dataset, name, rows),
        context.suspects_of(dataset, name, run, nodes),
        context.gpus_of(dataset, runs.clock, run, nodes if run["start"] else []),
        dataset.source_line(listed["file"], listed["line"], listed["id"]),
        dataset.settings.charging,
    )


def with_host_lists(table: pl.DataFrame) -> pl.DataFrame:
    """Spell out each run's `hosts`. One that has none on record has an empty list."""
    lists = pl.concat(each.group_by("hosts").agg("node") for each in hosts.members(table["hosts"]))
    table = table.join(lists, on="hosts", how="left", maintain_order="left")
    return table.with_columns(hosts=pl.col("node").fill_null([])).drop("node")


def _figures(dataset: Dataset, name: SeriesName, own: pl.Expr, span: Window) -> Answer:
    """As `query` would give them, so that a job's charge is the one on its statement."""
    query = Query(name.cluster, window=span, metrics=FIGURES)
    selection = explore.select([dataset], query)
    parts = [(each, replace(part, runs=part.runs.own.where(own))) for each, part in selection.parts]
    return explore.answer_for(replace(selection, parts=parts), query.but(by=("run",)))


def _explained(rows: pl.DataFrame, runs: Runs, start: str) -> int:
    """The run that was asked for, or else the last attempt of the first task that went wrong."""
    numbered = rows.with_row_index("place")
    if start and rows["id"].n_unique() == 1:
        starts = [time and runs.clock.text(time) for time in rows["start"]]
        if start in starts:
            return starts.index(start)
    last = numbered.filter(pl.col("id").is_last_distinct())
    went_wrong = pl.col("state").is_in(LOST_STATES).fill_null(False)
    order = last.sort(~went_wrong, pl.col("start").is_null(), maintain_order=True)
    return int(order["place"][0])
