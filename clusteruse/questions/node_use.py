"""Each node over a window: its use, its failed jobs and its downtime, and the map of them all."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import Dimension, Field
from clusteruse.fields.nodes import NODE_METRICS
from clusteruse.memo import Built, Memo
from clusteruse.query import Answer, in_natural_order
from clusteruse.questions import job_list, nodes, suspects
from clusteruse.timeline import ACCOUNTING, Timeline, hosts
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.timeline.spans import cut
from clusteruse.windows import EPOCH, Window, clipped, finest_step, step_edges

Grid = NDArray[np.float64]  # a row for each node, and a column for each bucket
THROUGH = ".."  # between the first and the last of some nodes
MOST_ROWS, _BUCKETS = 250, 190
_RECENT = timedelta(days=30)  # a node that had a job this lately is taken to be there still
# A node's size is the most cores in use on it, but for moments at which two records overlap.
_FULL = 0.98
_NODE = Dimension("node", "Node", pl.col("node"))
_SINCE, _UNTIL = pl.col("since"), pl.col("until")
_SUMS = ("jobs", "failed_jobs", "busy_seconds", "core_seconds")
NOTHING = (
    "These logs do not say which nodes jobs ran on, or which went down and why. Export the jobs "
    "with NodeList, or take the logs with `clusteruse collect`, and read the whole folder."
)


class _Tally(NamedTuple):
    rows: pl.DataFrame  # `node`, the _SUMS and the `peak` of its cores in use
    held: Grid  # core-seconds, or busy seconds where cores are not recorded
    totals: dict[str, int]  # of runs, however many nodes each had
    suspects: pl.DataFrame | None


@dataclass(frozen=True, eq=False)
class Survey:
    answer: Answer  # a row for each node, with `suspect` and `last_reason` too
    suspects: pl.DataFrame | None  # as `Evidence.suspects`. None where they are not looked for
    outages: pl.DataFrame | None  # as `nodes.outages`
    edges: pl.Series
    occupancy: Grid  # in percent of each node's size; NaN outside the job records

    def of(self, wanted: str) -> "Survey":
        """Only some nodes: a name in any case, a host list, or `first..last` in natural order."""
        names = self.answer.frame["node"]
        first, through, last = (each.strip() for each in wanted.partition(THROUGH))
        if not (chosen := names == wanted).any():
            if through and first in names and last in names:
                low, high = sorted(names.index_of(each) or 0 for each in (first, last))
                chosen = pl.int_range(len(names), eager=True).is_between(low, high)
            else:
                listed = pl.concat(hosts.members(pl.Series(["".join(wanted.lower().split())])))
                chosen = names.str.to_lowercase().is_in(listed["node"].implode())
        if not chosen.any():
            raise InputError(
                f"the logs have no node {wanted[:100]!r} in or shortly before this window."
                + words.nearest(wanted, names, 0.7)
            )
        frame = self.answer.frame.filter(chosen)
        suspected, outages = (
            None if rows is None else rows.join(frame, on="node", how="semi", maintain_order="left")
            for rows in (self.suspects, self.outages)
        )
        # A job on several of them counts once, which their rows cannot tell.
        jobs = {k: frame[k][0] if frame.height == 1 else None for k in ("jobs", "failed_jobs")}
        answer = replace(self.answer, frame=frame, totalled=lambda: _total(frame) | jobs)
        return Survey(answer, suspected, outages, self.edges, self.occupancy[chosen.to_numpy()])


def placed_runs(dataset: Dataset, name: SeriesName) -> Runs | None:
    """The series' runs, if any says where it ran."""
    if ACCOUNTING not in dataset.sources_of(name):
        return None
    runs = dataset.runs(name.cluster)
    return runs if "hosts" in runs.recorded else None


def knows_nodes(dataset: Dataset, name: SeriesName) -> bool:
    recorded = (dataset.causes or dataset.events) and dataset.sources_of(name)
    return bool(placed_runs(dataset, name)) or bool(
        recorded and nodes.outages_recorded(dataset, dataset.timeline(name)).height
    )


def survey(dataset: Dataset, timeline: Timeline, window: Window) -> Survey:
    def build() -> Survey:
        return _survey(dataset, timeline, window)

    return dataset.memo("nodes", lambda: Memo(3))((timeline.name, window), build)


def jobs_on(runs: Runs, window: Window, names: Sequence[str]) -> pl.Expr:
    """The test for those of a window's runs that were on any of these nodes."""
    return pl.col("hosts").is_in(_lists_with(runs, window, names)["hosts"].implode())


def failed_jobs(dataset: Dataset, name: SeriesName, found: Survey) -> pl.DataFrame | None:
    """The `run_table` of the jobs that failed on a survey's nodes, the latest first."""
    if (runs := placed_runs(dataset, name)) is None:
        return None
    window = found.answer.window
    runs = runs.own.where(jobs_on(runs, window, found.answer.frame["node"].to_list()))
    rows = failed_in(runs, window).listed(window).sort("until", "id", descending=True)
    return job_list.run_table(runs, rows)


def failed_in(runs: Runs, window: Window) -> Runs:
    return runs.where(suspects.HAS_FAILED, pl.col("end") <= window.end)


def worst_first(rows: pl.DataFrame) -> pl.DataFrame:
    keys = ("suspect", "outages", "hours_down", "failed_jobs")
    return rows.sort(keys, descending=True, nulls_last=True, maintain_order=True)


def node_named(dataset: Dataset, name: SeriesName, window: Window, text: str) -> str | None:
    """The node that a search names, in the logs' spelling, if `survey` would list it."""
    if len(text.split()) != 1 or (text := text.strip())[0].isdigit():
        return None
    found = []
    if runs := placed_runs(dataset, name):
        found += _lists_with(runs, recently(window), [text])["node"].unique().to_list()
    if not found and (down := nodes.outages(dataset, dataset.timeline(name), window)) is not None:
        found += down.filter(pl.col("node").str.to_lowercase() == text.lower())["node"].to_list()
    return text if text in found else min(found, default=None)


def recently(window: Window) -> Window:
    """A window, or if it is short, the month of whole days that ends with it."""
    day = timedelta(days=1)
    end = window.end + (EPOCH - window.end) % day
    return Window(end - _RECENT, end) if end - _RECENT < window.start else window


def _lists_with(runs: Runs, window: Window, names: Sequence[str]) -> pl.DataFrame:
    key = window.ends, tuple(names)
    return _lately(runs, "lists", key, lambda own: hosts.nodes_in(own, window, names))


def _lately(runs: Runs, topic: str, key: Hashable, build: Callable[[Runs], Built]) -> Built:
    """As `Runs.shared`, for results that viewers can ask for without end."""
    return runs.shared(f"nodes: {topic}", lambda _: Memo(4))(
        key, lambda: build(replace(runs, tests=()))
    )


def _survey(dataset: Dataset, timeline: Timeline, window: Window) -> Survey:
    step = finest_step(window, _BUCKETS, timedelta(seconds=1))
    edges = clipped(step_edges(window, step, timeline.clock), window)
    runs, outages = placed_runs(dataset, timeline.name), nodes.outages(dataset, timeline, window)
    runs = runs and runs.for_sums  # without suspects nothing here names anyone, so viewers share it
    # The test compares each user's jobs, and others' names are kept from a user who is not staff.
    judges = bool(runs and runs.recorded >= {"user", "state"}) and dataset.viewer is None
    tally = usual = _tally(None, edges, False)
    recorded = np.zeros(len(edges) - 1)
    if runs:
        key = window.ends, timeline.clock, judges
        tally = usual = _lately(runs, "tally", key, lambda own: _tally(own, edges, judges))
        if (month := recently(window)) != window:
            ends = pl.Series(month.ends, dtype=edges.dtype)
            usual = _lately(runs, "month", month, lambda own: _tally(own, ends, False))
        recorded = np.diff(edges.clip(runs.first, runs.end).dt.epoch("us").to_numpy()) / 1e6
    down = None if outages is None else nodes.downtime(dataset, timeline, window, outages)
    named = (each.select("node") for each in (tally.rows, usual.rows, down) if each is not None)
    rows = pl.concat(named).unique().sort(in_natural_order(pl.col("node")), "node")
    rows = rows.join(tally.rows.with_row_index(), on="node", how="left", maintain_order="left")
    rows = rows.join(usual.rows["node", "peak"], on="node", how="left", maintain_order="left")
    if down is not None:
        rows = rows.join(down, on="node", how="left", maintain_order="left")
    has = runs.recorded if runs and recorded.any() else frozenset()

    def figure(value: pl.Expr, is_known: object, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
        return (value.fill_null(0) if is_known else pl.lit(None)).cast(dtype)

    accused = None if tally.suspects is None else tally.suspects["node"].implode()
    frame = rows.select(
        "node",
        busy_percent=figure(100 * pl.col("busy_seconds") / float(recorded.sum()), has),
        core_hours=figure(pl.col("core_seconds") / 3600, "cores" in has),
        jobs=figure(pl.col("jobs"), has, pl.Int64),
        failed_jobs=figure(pl.col("failed_jobs"), "state" in has, pl.Int64),
        outages=figure(pl.col("outages"), down is not None, pl.Int64),
        hours_down=figure(pl.col("hours_down"), down is not None),
        last_reason=pl.lit(None, pl.String) if down is None else "last_reason",
        suspect=pl.lit(None, pl.Boolean) if accused is None else pl.col("node").is_in(accused),
    ).with_columns(pl.col(pl.Float64).round_sig_figs(12))
    held = np.vstack([tally.held, np.zeros(len(recorded))])[rows["index"].cast(int).fill_null(-1)]
    sizes = rows["peak_right"].fill_null(1).clip(1e-9).to_numpy()
    occupancy = 100 * held / sizes[:, None] / np.where(recorded > 0, recorded, np.nan)
    jobs = {key: None if frame[key].has_nulls() else value for key, value in tally.totals.items()}
    notes = tuple(_notes(dataset, timeline, window, runs, tally))
    fields: tuple[Field, ...] = (_NODE, *NODE_METRICS.values())
    answer = Answer(frame, fields, window, timeline.clock, lambda: _total(frame) | jobs, 100, notes)
    return Survey(answer, tally.suspects, outages, edges, occupancy.clip(0, 100))


def _total(frame: pl.DataFrame) -> dict[str, Any]:
    sums = (
        pl.when(pl.col(key).count() > 0).then(pl.col(key).sum())
        for key in ("core_hours", "outages", "hours_down")
    )
    return frame.select(pl.col("busy_percent").mean(), *sums).row(0, named=True)


def _notes(
    dataset: Dataset, timeline: Timeline, window: Window, runs: Runs | None, tally: _Tally
) -> list[str]:
    notes: list[str] = []
    recorded = nodes.outages_recorded(dataset, timeline)
    inside = cut(recorded, window).select((pl.col("end") - pl.col("start")).sum()).item()
    if recorded.height and (share := 100 * (inside / window.length)) < 97:
        notes.append(words.Aside(f"Outages are on record for {words.percent(share)} of this time."))
    if runs:

        def count(own: Runs) -> int:
            ended = own.started().within(window).select(pl.col("ended").sum())
            return int(ended.collect().item())

        if unplaced := _lately(runs, "ended", window.ends, count) - tally.totals["jobs"]:
            left_out = f"Left out for want of a readable host list: {words.count(unplaced, 'job')}."
            notes.append(words.Aside(left_out))
    return notes


def _tally(runs: Runs | None, edges: pl.Series, judges: bool) -> _Tally:
    bounds, evidence = edges.dt.epoch("us").to_numpy(), suspects.Evidence()
    rows = pl.DataFrame(schema={"node": str} | dict.fromkeys((*_SUMS, "peak"), float))
    held, totals = np.zeros((0, len(bounds) - 1)), {"jobs": 0, "failed_jobs": 0}
    columns, window = (*suspects.COLUMNS, "core_seconds", "nodes"), Window(edges[0], edges[-1])
    failed = pl.col("ended") & suspects.HAS_FAILED
    for part in hosts.slices(runs.started(), window, columns) if runs else ():
        if judges:
            evidence.add(part)
        counts = part.runs.select(jobs=pl.col("ended").sum(), failed_jobs=failed.sum())
        totals = {key: value + counts[key].item() for key, value in totals.items()}
        new = part.nodes.select("node").unique().join(rows, on="node", how="anti")
        rows = pl.concat([rows, new], how="diagonal")
        places = part.nodes.join(rows.select("node").with_row_index("row"), on="node")
        # Where the list has only the job's first host, that still has just its share.
        cores = pl.col("core_seconds") * 1e6 / pl.col("micros") / pl.max_horizontal("size", "nodes")
        pairs = part.runs.select(
            "list", "since", "until", "ended", failed=failed, cores=cores.fill_null(0)
        ).join(places["list", "row"], on="list")
        levels = _levels(pairs)
        if runs and "cores" not in runs.recorded:
            levels = levels.with_columns(cores=1.0)
        held = np.pad(held, ((0, new.height), (0, 0)))
        _add_seconds(held, bounds, levels, levels["cores"])
        seconds = (_UNTIL - _SINCE) / 1e6
        lengths = levels.group_by("row", "cores").agg(seconds=seconds.sum()).sort("cores")
        seconds = pl.col("seconds")
        use = lengths.group_by("row").agg(
            busy_seconds=seconds.sum(),
            core_seconds=(seconds * pl.col("cores")).sum(),
            peak=pl.col("cores").filter(seconds.cum_sum() >= _FULL * seconds.sum()).first(),
        )
        ends = pairs.group_by("row").agg(jobs=pl.sum("ended"), failed_jobs=pl.sum("failed"))
        rows = (
            pl.concat([rows.with_row_index("row"), use, ends], how="diagonal_relaxed")
            .group_by("row", maintain_order=True)
            .agg(pl.first("node"), pl.col(_SUMS).sum(), pl.max("peak"))
            .drop("row")
        )
    return _Tally(rows, held, totals, evidence.suspects(runs) if runs and judges else None)


def _levels(pairs: pl.DataFrame) -> pl.DataFrame:
    """The `cores` in use on each node's `row`, from `since` to `until`, wherever it has a job."""
    changes = pl.concat(
        pairs.lazy().select("row", since=edge, jobs=pl.lit(sign), cores=sign * pl.col("cores"))
        for edge, sign in (("since", 1), ("until", -1))
    )
    # Each node's changes add up to nothing, so one running sum serves them all.
    return (
        changes.sort("row", "since")
        .with_columns(pl.col("jobs", "cores").cum_sum(), until=_SINCE.shift(-1))
        .filter(pl.col("jobs") > 0, _SINCE < _UNTIL)
        .with_columns(pl.col("cores").round(7))
        .collect()
    )


def _add_seconds(grid: Grid, bounds: NDArray[np.int64], rows: pl.DataFrame, by: pl.Series) -> None:
    """Add the seconds of each `row` from `since` to `until`, times a weight, to its buckets."""
    if rows.is_empty():
        return
    row, weights = rows["row"].cast(pl.Int64).to_numpy(), by.to_numpy()
    since, until = (
        rows[e].to_physical().to_numpy().clip(*bounds[[0, -1]]) for e in ("since", "until")
    )
    first, last = bounds[1:-1].searchsorted([since.min(), until.max()], "right")
    own, view = bounds[first : last + 2], grid[:, first : last + 1]
    for sign, times in ((1e-6, since), (-1e-6, until)):
        bucket = own[1:-1].searchsorted(times, "right")
        begun, late = (
            np.bincount(row * view.shape[1] + bucket, each, view.size).reshape(view.shape)
            for each in (weights, weights * (times - own[bucket]))
        )
        view += sign * (begun.cumsum(axis=1) * np.diff(own) - late)


class NodeMap(NamedTuple):
    """A row for each node, or for each few neighbours where there are over MOST_ROWS."""

    rows: pl.DataFrame  # the `first` and `last` node, and how many `nodes`
    occupancy: Grid
    shares: dict[str, Grid]  # the percentage of a cell that is `down`, `planned` or `suspect`
    notes: pl.DataFrame  # `row`, `column` and the `text` that says which nodes, and why


def node_map(found: Survey) -> NodeMap:
    names = found.answer.frame.select("node")
    together = -(-names.height // MOST_ROWS) or 1
    places = names.with_columns(row=pl.int_range(pl.len()) // together)
    rows = places.group_by("row", maintain_order=True).agg(
        first=pl.first("node"), last=pl.last("node"), nodes=pl.len()
    )
    sizes, bounds = rows["nodes"].to_numpy()[:, None], found.edges.dt.epoch("us").to_numpy()
    occupancy = np.add.reduceat(found.occupancy, np.arange(0, names.height, together)) / sizes
    marks = [pl.DataFrame(schema={"node": str, "layer": str, "text": str})]
    if found.suspects is not None:
        # A suspect's time is from one job's end to another's, which may be the same moment.
        lasting = found.suspects.with_columns(_UNTIL + timedelta(seconds=1))
        marks.append(lasting.with_columns(layer=pl.lit("suspect"), text=pl.lit("suspect")))
    if found.outages is not None:
        layer = pl.when("planned").then(pl.lit("planned")).otherwise(pl.lit("down"))
        text = pl.coalesce("reason", layer.replace("planned", "maintenance"))
        marks.append(found.outages.with_columns(layer=layer, text=text))
    times = pl.DataFrame(schema=dict.fromkeys(("since", "until"), found.edges.dtype))
    marked = pl.concat([times, *marks], how="diagonal").join(places, on="node")
    marked = marked.with_columns(pl.col("since", "until").dt.epoch("us").clip(*bounds[[0, -1]]))
    marked, shares = marked.filter(_SINCE < _UNTIL), {}
    for name in ("down", "planned", "suspect"):
        own, grid = marked.filter(layer=name), np.zeros(occupancy.shape)
        _add_seconds(grid, bounds, own, pl.ones(own.height, eager=True))
        shares[name] = (100e6 * grid / np.diff(bounds) / sizes).round(6).clip(0, 100)
    inner = pl.Series(bounds[1:-1])
    columns = pl.int_ranges(
        inner.search_sorted(marked["since"], "right"), inner.search_sorted(marked["until"]) + 1
    )
    notes = (
        marked.select("row", "node", "text", "layer", "since", column=columns)
        .sort("layer", "since", "node")
        .explode("column")
        .group_by("row", "column")
        .agg(pl.first("node", "text"), more=pl.col("node").n_unique() - 1)
    )
    more = pl.when(pl.col("more") > 0).then(pl.format(" (and {} more)", "more"))
    said = pl.concat_str("node", pl.lit(": "), pl.col("text").str.head(80), more, ignore_nulls=True)
    return NodeMap(rows, occupancy, shares, notes.select("row", "column", text=said))
