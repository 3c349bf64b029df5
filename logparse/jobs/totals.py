"""Bringing the manifest up to date: the partitions that changed, and then the totals of all."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl

from logparse import parse_report
from logparse.batch import INFORMATIONAL, MERGED
from logparse.files import stored
from logparse.files.cache import FrameStore, new_name
from logparse.jobs import repeats
from logparse.jobs.checks import Checks
from logparse.jobs.intervals import Histories
from logparse.jobs.manifest import (
    RUN_SCHEMA,
    Assumptions,
    Extent,
    Manifest,
    PartitionEntry,
    PartitionPlan,
    Span,
    Totals,
    in_place,
)
from logparse.jobs.partition import Summaries, of_runs, reconciled
from logparse.jobs.pieces import records_of
from logparse.jobs.records import RUNNING
from logparse.jobs.runs import WITHOUT_LIMIT, Horizon, counted_runs, reached
from logparse.problems import WARNING, and_more, problems, quoted
from logparse.segment import ParsedRows

_PARTITION = pl.col("partition")  # the first block of the partition that a summary's row is from
_NO_BLOCKS = (-1, -1)


def updated(
    plan: PartitionPlan,
    lines: ParsedRows,
    assumptions: Assumptions,
    kept: list[PartitionEntry],
    earlier: Summaries,
) -> Manifest:
    """Reconcile the jobs that are in none of the `kept` partitions. Raises CacheDamaged."""
    store = lines.runs

    def made(blocks: tuple[int, int]) -> tuple[PartitionEntry, Summaries]:
        runs, summary, passed, ahead = reconciled(
            plan, blocks, assumptions, records_of(plan.pieces(blocks), lines.records)
        )
        partition = PartitionEntry(blocks, plan.digest(blocks), _extent(runs), passed, ahead)
        if runs.height:
            store.put(partition.runs.name, runs)
        return partition, {
            key: f.with_columns(partition=pl.lit(blocks[0], pl.Int64)) for key, f in summary.items()
        }

    # Polars spreads each step over the cores. A second partition fills the pauses between steps.
    with ThreadPoolExecutor(2) as pool:
        new = list(pool.map(made, list(plan.missing(kept)) or [_NO_BLOCKS] * (not kept)))
    is_kept = _PARTITION.is_in([partition.blocks[0] for partition in kept])
    every = [{key: frame.filter(is_kept) for key, frame in earlier.items()}] if kept else []
    every += [summary for _, summary in new]
    summary = {key: pl.concat((each[key] for each in every), how="diagonal") for key in every[0]}
    if (found := _assumptions(summary, assumptions.zone)) != assumptions:
        return updated(plan, lines, found, [], {})
    partitions = sorted(
        [*kept, *(partition for partition, _ in new)], key=lambda partition: partition.blocks
    )
    totals = _totals(plan, partitions, summary, assumptions, store)
    return Manifest(assumptions, plan.files, partitions, _put(_packed(summary), store), totals)


def _packed(summary: Summaries) -> pl.DataFrame:
    """Many small frames as one row, so that they take one file."""
    return pl.DataFrame([frame.to_struct(key).implode() for key, frame in summary.items()])


def unpacked(row: pl.DataFrame) -> Summaries:
    return {column.name: column[0].struct.unnest() for column in row}


def _put(frame: pl.DataFrame, store: FrameStore) -> str:
    store.put(name := f"{new_name()}.totals", frame, in_memory=True)
    return name


def _extent(runs: pl.DataFrame) -> Extent:
    queued = pl.min_horizontal(pl.col("submit", "eligible").min().to_physical(), pl.min("since"))
    times = runs.select(queued=queued, since=pl.min("since"), until=pl.max("until"))
    return Extent(f"{new_name()}.partition", runs.height, *times.fill_null(0).row(0))


def _assumptions(summary: Summaries, zone: str | None) -> Assumptions:
    clusters, facts = summary["clusters"]["cluster"].unique(), summary["facts"]
    only = clusters.drop_nulls()[0] if len(clusters) == 2 and clusters.has_nulls() else None
    return Assumptions(zone, only, bool(facts["dates"].sum() or not facts["resets"].sum()))


def _totals(
    plan: PartitionPlan,
    partitions: list[PartitionEntry],
    summary: Summaries,
    assumptions: Assumptions,
    store: FrameStore,
) -> Totals:
    facts = summary["facts"]
    sums, most = facts.sum().row(0, named=True), facts.max().row(0, named=True)
    without_limit = max(most["longest"] or 0, WITHOUT_LIMIT)
    spans = _spans(summary, without_limit)
    newest = {name: span.newest for name, span in spans.items()}
    runs = _open_runs(summary, Horizon(newest, _pulls(summary, without_limit), without_limit))
    open_runs = _extent(runs)
    files = list(plan.files.values())
    told = {
        key: pl.concat([summary[key].drop("partition"), frame])
        for key, frame in of_runs(runs).items()
    }
    recorded = frozenset(summary["recorded"]["column"])
    is_unzoned = assumptions.zone is None and sums["local"]
    odd = _clock_warnings(sums["short"]) if is_unzoned else {}
    unsized, uncounted = (
        told[key].sort(in_place(files), "line", "id") for key in ("unsized", "uncounted")
    )
    odd |= _core_warnings(unsized) if "cores" in recorded else {}
    odd |= _gpu_warnings(uncounted)
    if 0 < len(raw := plan.files_with("raw_ids")) < len(files):
        parts = [store[each.runs.name] for each in partitions if each.runs.rows]
        if not all(part.is_intact() for part in parts):
            raise stored.CacheDamaged
        odd |= repeats.tasks_under_two_ids(
            stored.scan([*parts, stored.StoredFrame(runs)], RUN_SCHEMA), raw
        )
    asides = [text for text, count in odd.items() if parse_report.are_few(count, sums["runs"])]
    warnings = [parse_report.MIXED_TIMES] if is_unzoned and sums["zoned"] else []
    warnings += [text for text in odd if text not in asides]
    firsts = told["firsts"].group_by("file").agg(pl.min("since").cast(pl.Datetime("us")))
    frames = {
        "problems": pl.concat(
            [summary["problems"].drop("partition"), _state_warnings(summary["states"])]
        ),
        "lost": summary["lost"].drop("partition"),
        "kept": summary["kept"].drop("partition"),
        "open": runs,
    }
    return Totals(
        open_runs,
        list(spans.items()),
        recorded,
        warnings,
        asides,
        tally={key: sums[key] for key in ("runs", MERGED, INFORMATIONAL, "lost")},
        first_runs=dict(firsts.drop_nulls().rows()),
        most_gpus=most["most_gpus"],
        has_intervals=bool(sums["changed"]),
        is_local=bool(sums["local"]),
        frames={key: _put(frame, store) for key, frame in frames.items() if frame.height},
    )


def _spans(summary: Summaries, without_limit: float) -> dict[str | None, Span]:
    running = summary["open"].filter(pl.col("phase") == RUNNING)
    told = [summary["spans"], running.select("cluster", newest=reached(without_limit))]
    bounds = (
        pl.concat(told, how="diagonal")
        .group_by("cluster")
        .agg(pl.coalesce(pl.col("first").min(), pl.col("submit").min()), pl.col("newest").max())
        .drop_nulls(["first", "newest"])
        .sort(pl.col("cluster").cast(pl.String))
    )
    second = timedelta(seconds=1)
    return {name: Span(min(start, end - second), end) for name, start, end in bounds.rows()}


def _pulls(summary: Summaries, without_limit: float) -> dict[int, int]:
    """When each file with a running job's Elapsed was exported, as nearly as it shows."""
    last = reached(without_limit).max().dt.epoch("us")
    files = summary["reaches"].group_by("file").agg(pl.col("timed").any(), last=last)
    return dict(files.filter("timed").select("file", "last").rows())


def _open_runs(summary: Summaries, horizon: Horizon) -> pl.DataFrame:
    """Finish the runs that reach to the newest time. Their problems are already listed."""
    rows = summary["open"].sort("partition", "row")
    numbers = rows.select("partition", "row").with_row_index("number")
    rows, changed, intervals = (
        frame.join(numbers, on=["partition", "row"], maintain_order="left")
        .drop("partition", "row")
        .rename({"number": "row"})
        for frame in (rows, summary["changed"], summary["intervals"])
    )
    histories = Histories(changed, intervals, pl.Series(dtype=pl.UInt32), [])
    return counted_runs(rows, histories, horizon, Checks()).select(RUN_SCHEMA.names()).collect()


def _state_warnings(states: pl.DataFrame) -> pl.DataFrame:
    firsts = states.group_by("file", pl.col("state").cast(pl.String)).agg(
        pl.col("line").min(), more=pl.col("len").sum() - 1
    )
    reason = pl.format(
        "the state {} is not known; its hours count, and not as lost{}",
        quoted(pl.col("state")),
        and_more(pl.col("more")),
    )
    return problems(firsts, WARNING, reason)


def _clock_warnings(count: int) -> dict[str, int]:
    """As those below, each warning with the number of runs that it is about."""
    warning = (
        f"The clocks seem to have gone back during {count:,} of the runs, "
        "which are counted up to an hour short. Set timezone."
    )
    return {warning: count} if count else {}


def _core_warnings(unsized: pl.DataFrame) -> dict[str, int]:
    if unsized.is_empty():
        return {}
    count, example = int(unsized["len"].sum()), unsized["id"][0]
    warning = (
        f"Core-hours leave out {count:,} of the runs, such as {example}: no cores are recorded."
    )
    return {warning: count}


def _gpu_warnings(uncounted: pl.DataFrame) -> dict[str, int]:
    if uncounted.is_empty():
        return {}
    types = uncounted["gpu_type"].cast(pl.String).replace("mps", "MPS").unique()
    kinds, count = " and ".join(sorted(types, key=str.lower)), int(uncounted["len"].sum())
    warning = (
        f"GPU-hours leave out {kinds} use, by {count:,} of the runs, such as "
        f"{uncounted['id'][0]}: the records do not say how many GPUs that is."
    )
    return {warning: count}
