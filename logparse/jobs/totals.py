"""Bringing the ledger up to date: the shares that changed, and then what all of them come to."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl

from logparse import parse_report
from logparse.batch import INFORMATIONAL, MERGED
from logparse.files import stored
from logparse.files.cache import Shelf, new_name
from logparse.jobs import repeats
from logparse.jobs.checks import Checks
from logparse.jobs.intervals import Histories
from logparse.jobs.ledger import (
    RUN_SCHEMA,
    Extent,
    Ledger,
    Plan,
    Premises,
    Share,
    Span,
    Totals,
    in_place,
)
from logparse.jobs.records import RUNNING
from logparse.jobs.runs import WITHOUT_LIMIT, Horizon, counted_runs, reached
from logparse.jobs.share import Leftovers, of_runs, reconciled
from logparse.problems import WARNING, and_more, problems, quoted
from logparse.segment import ParsedRows

_SHARE = pl.col("share")  # the first block of the share that left a row over
_NO_BLOCKS = (-1, -1)


def updated(
    plan: Plan, lines: ParsedRows, premises: Premises, kept: list[Share], earlier: Leftovers
) -> Ledger:
    """Reconcile the jobs that are in none of the `kept` shares. Raises Lost."""
    shelf = lines.runs

    def made(blocks: tuple[int, int]) -> tuple[Share, Leftovers]:
        runs, left, passed, ahead = reconciled(plan, blocks, premises, lines.records)
        share = Share(blocks, plan.digest(blocks), _stored(runs, shelf), passed, ahead)
        return share, {
            key: f.with_columns(share=pl.lit(blocks[0], pl.Int64)) for key, f in left.items()
        }

    # Polars spreads each step over the cores. A second share fills the pauses between steps.
    with ThreadPoolExecutor(2) as pool:
        new = list(pool.map(made, list(plan.beside(kept)) or [_NO_BLOCKS] * (not kept)))
    is_kept = _SHARE.is_in([share.blocks[0] for share in kept])
    every = [{key: frame.filter(is_kept) for key, frame in earlier.items()}] if kept else []
    every += [left for _, left in new]
    left = {key: pl.concat((each[key] for each in every), how="diagonal") for key in every[0]}
    if (found := _premises(left, premises.zone)) != premises:
        return updated(plan, lines, found, [], {})
    shares = sorted([*kept, *(share for share, _ in new)], key=lambda share: share.blocks)
    totals = _totals(plan, shares, left, premises, shelf)
    return Ledger(premises, plan.files, shares, _put(_packed(left), shelf), totals)


def _packed(left: Leftovers) -> pl.DataFrame:
    """Many small frames as one row, so that they take one file."""
    return pl.DataFrame([frame.to_struct(key).implode() for key, frame in left.items()])


def unpacked(row: pl.DataFrame) -> Leftovers:
    return {column.name: column[0].struct.unnest() for column in row}


def _put(frame: pl.DataFrame, shelf: Shelf) -> str:
    shelf.put(name := f"{new_name()}.totals", frame, in_memory=True)
    return name


def _stored(runs: pl.DataFrame, shelf: Shelf) -> Extent:
    name = f"{new_name()}.share"
    if runs.height:
        shelf.put(name, runs)
    queued = pl.min_horizontal(pl.col("submit", "eligible").min().to_physical(), pl.min("since"))
    times = runs.select(queued=queued, since=pl.min("since"), until=pl.max("until"))
    return Extent(name, runs.height, *times.fill_null(0).row(0))


def _premises(left: Leftovers, zone: str | None) -> Premises:
    clusters, facts = left["clusters"]["cluster"].unique(), left["facts"]
    only = clusters.drop_nulls()[0] if len(clusters) == 2 and clusters.has_nulls() else None
    return Premises(zone, only, bool(facts["dates"].sum() or not facts["resets"].sum()))


def _totals(
    plan: Plan, shares: list[Share], left: Leftovers, premises: Premises, shelf: Shelf
) -> Totals:
    facts = left["facts"]
    sums, most = facts.sum().row(0, named=True), facts.max().row(0, named=True)
    without_limit = max(most["longest"] or 0, WITHOUT_LIMIT)
    spans = _spans(left, without_limit)
    newest = {name: span.newest for name, span in spans.items()}
    runs = _open_runs(left, Horizon(newest, _pulls(left, without_limit), without_limit))
    open_runs = _stored(runs, shelf)
    files = list(plan.files.values())
    told = {
        key: pl.concat([left[key].drop("share"), frame]) for key, frame in of_runs(runs).items()
    }
    recorded = frozenset(left["recorded"]["column"])
    warnings = _zone_warnings(sums) if premises.zone is None and sums["local"] else []
    unsized, uncounted = (
        told[key].sort(in_place(files), "line", "id") for key in ("unsized", "uncounted")
    )
    warnings += _core_warnings(unsized) if "cores" in recorded else []
    warnings += _gpu_warnings(uncounted)
    if 0 < len(raw := plan.files_with("raw_ids")) < len(files):
        parts = [shelf[e.name] for e in (*(share.runs for share in shares), open_runs) if e.rows]
        if not all(part.is_sound() for part in parts):
            raise stored.Lost
        warnings += repeats.tasks_under_two_ids(stored.scan(parts, RUN_SCHEMA), raw)
    firsts = told["firsts"].group_by("file").agg(pl.min("since").cast(pl.Datetime("us")))
    frames = {
        "problems": pl.concat([left["problems"].drop("share"), _state_warnings(left["states"])]),
        "lost": left["lost"].drop("share"),
        "kept": left["kept"].drop("share"),
        "runaways": runs.filter("runaway", "closes"),
    }
    return Totals(
        open_runs,
        list(spans.items()),
        recorded,
        warnings,
        tally={key: sums[key] for key in ("runs", MERGED, INFORMATIONAL, "lost")},
        first_runs=dict(firsts.drop_nulls().rows()),
        most_gpus=most["most_gpus"],
        has_intervals=bool(sums["changed"]),
        is_local=bool(sums["local"]),
        frames={key: _put(frame, shelf) for key, frame in frames.items() if frame.height},
    )


def _spans(left: Leftovers, without_limit: float) -> dict[str | None, Span]:
    running = left["open"].filter(pl.col("phase") == RUNNING)
    told = [left["spans"], running.select("cluster", newest=reached(without_limit))]
    bounds = (
        pl.concat(told, how="diagonal")
        .group_by("cluster")
        .agg(pl.coalesce(pl.col("first").min(), pl.col("submit").min()), pl.col("newest").max())
        .drop_nulls(["first", "newest"])
        .sort(pl.col("cluster").cast(pl.String))
    )
    second = timedelta(seconds=1)
    return {name: Span(min(start, end - second), end) for name, start, end in bounds.rows()}


def _pulls(left: Leftovers, without_limit: float) -> dict[int, int]:
    """When each file with a running job's Elapsed was exported, as nearly as it shows."""
    last = reached(without_limit).max().dt.epoch("us")
    files = left["reaches"].group_by("file").agg(pl.col("timed").any(), last=last)
    return dict(files.filter("timed").select("file", "last").rows())


def _open_runs(left: Leftovers, horizon: Horizon) -> pl.DataFrame:
    """Finish the runs that reach to the newest time. Their shares have listed their problems."""
    rows = left["open"].sort("share", "row")
    numbers = rows.select("share", "row").with_row_index("number")
    rows, changed, intervals = (
        frame.join(numbers, on=["share", "row"], maintain_order="left")
        .drop("share", "row")
        .rename({"number": "row"})
        for frame in (rows, left["changed"], left["intervals"])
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


def _zone_warnings(sums: dict[str, int]) -> list[str]:
    warnings = [parse_report.MIXED_TIMES] if sums["zoned"] else []
    if count := sums["short"]:
        warnings.append(
            f"The clocks seem to have gone back during {count:,} of the runs, "
            "which are counted up to an hour short. Set timezone."
        )
    return warnings


def _core_warnings(unsized: pl.DataFrame) -> list[str]:
    if unsized.is_empty():
        return []
    count, example = unsized["len"].sum(), unsized["id"][0]
    return [
        f"Core-hours leave out {count:,} of the runs, such as {example}: no cores are recorded."
    ]


def _gpu_warnings(uncounted: pl.DataFrame) -> list[str]:
    if uncounted.is_empty():
        return []
    types = uncounted["gpu_type"].cast(pl.String).replace("mps", "MPS").unique()
    kinds = " and ".join(sorted(types, key=str.lower))
    return [
        f"GPU-hours leave out {kinds} use, by {uncounted['len'].sum():,} of the runs, such as "
        f"{uncounted['id'][0]}: the records do not say how many GPUs that is."
    ]
