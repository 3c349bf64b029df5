"""Joining every file's rows into one sample for each series and time, and counting each line."""

from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from logparse import limits, parse_report, plausible
from logparse.parse_report import ParseReport, first_difference, line_counts
from logparse.problems import WARNING, problems
from logparse.segment import ParsedRows
from logparse.snapshots import columns
from logparse.snapshots.columns import METRICS
from logparse.times import OFFSET, samples_to_utc

_NODE_KEYS = ("nodes_running", "nodes_offline", "nodes_total", "nodes_running_percent")
_MEANS = "These rows are exported means. Maxima, core-hours and coverage are approximate."
_ZONE_HINT = ". If the clocks went back in this hour, set timezone to keep both"

_FEW_RUNS = 64


@dataclass(frozen=True, eq=False)
class Snapshots(ParseReport):
    # Sorted by series, then `time`: UTC, or as written where no zone is known.
    samples: pl.DataFrame
    _conflicts: tuple[pl.DataFrame, pl.DataFrame]  # the lines that lost, and those they lost to

    def _late_problems(self) -> list[pl.DataFrame]:
        listed = [self._explained_conflicts()]
        for key in set(columns.PERCENTS) & set(self.samples.columns):
            over = self.samples.select("file", "line", key).filter(pl.col(key) > 100)
            reason = pl.format(f"{key} is {{}}, above 100; shown as it is", pl.col(key).round(2))
            listed.append(problems(over, WARNING, reason))
        unflagged = (pl.col("cpu_used") > pl.col("cpu_total")) & ~(
            pl.col("cpu_percent") > 100
        ).fill_null(False)
        over = self.samples.filter(unflagged).select("file", "line")
        listed.append(problems(over, WARNING, "cpu_used is above cpu_total"))
        return listed

    def _explained_conflicts(self) -> pl.DataFrame:
        lost, kept = self._conflicts
        hint = pl.when(pl.lit(_may_be_repeated_hour(lost)) & (self.zone is None))
        difference = first_difference(lost, kept, columns.value_columns(lost))
        difference += hint.then(pl.lit(_ZONE_HINT)).otherwise(pl.lit(""))
        return parse_report.conflict_problems(self.files, lost, kept, "time", difference)


def _may_be_repeated_hour(lost: pl.DataFrame) -> pl.Series:
    """Which rows lie on nights when clocks may go back, in either hemisphere."""
    time = lost["time"].dt
    return time.month().is_in([2, 3, 4, 9, 10, 11]) & time.hour().is_in([23, 0, 1, 2, 3])


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Snapshots:
    """Join all files' samples. `cluster` names the lines that name none."""
    rows, listed, files, members, *_ = lines
    means = any(member.means for member in members)
    rows, not_numbers = _without_text(rows)
    rows = _completed(rows, means)
    series = [key for key in columns.SERIES_KEYS if key in rows.columns]
    if cluster and "cluster" in series:
        rows = rows.with_columns(pl.col("cluster").fill_null(cluster))
    all_offsets = OFFSET in rows.columns and not rows[OFFSET].has_nulls()
    warnings = [_MEANS] if means else []
    if zone is None and OFFSET in rows.columns and not all_offsets:
        warnings.append(parse_report.MIXED_TIMES)
    rows, skipped_hour = samples_to_utc(rows, zone, series)
    rows, impossible, recheck = plausible.with_possible_times(rows, pl.col("time"))
    rows = rows.select("time", *series, *columns.value_columns(rows), "file", "line")
    samples, lost, kept = last_written(rows, series)
    unequal = [lost[key].ne_missing(kept[key]) for key in columns.value_columns(rows)]
    conflicting = pl.select(pl.any_horizontal(unequal)).to_series()
    listed = pl.concat([listed, skipped_hour, impossible, *not_numbers])
    counts = line_counts(members, listed, lost.height, int(conflicting.sum()), samples.height)
    conflicts = (lost.filter(conflicting), kept.filter(conflicting))
    shown_in = zone or ("UTC" if all_offsets and rows.height else None)
    return Snapshots(counts, files, shown_in, warnings, listed, samples, conflicts, recheck=recheck)


def _without_text(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Drop columns that hold no number. Text among a key's numbers is null, with a warning."""
    empty = [column.name for column in rows if column.null_count() == rows.height]
    rows = rows.drop(name for name in empty if name not in columns.RESERVED)
    if len(keys := columns.value_columns(rows)) > limits.KEYS:
        raise limits.TooManyKeysInAll
    warnings = []
    for key in keys:
        if key in METRICS or not (is_text := rows[key].is_nan()).any():
            continue
        if is_text.all():
            rows = rows.drop(key)
        else:
            places = rows.select("file", "line").filter(is_text)
            warnings.append(problems(places, WARNING, f"{key} is no number here; left empty"))
            rows = rows.with_columns(pl.col(key).fill_nan(None))
    return rows, warnings


def _completed(rows: pl.DataFrame, means: bool) -> pl.DataFrame:
    """Give every declared key its type, blank what was not answered, and derive percentages."""
    present = set(rows.columns)
    typed = []
    for key, metric in METRICS.items():
        if key in present or not metric.optional or present.issuperset(metric.ratio or [key]):
            dtype = pl.Float64 if metric.ratio or means else columns.COUNT_TYPE
            typed.append((pl.col(key) if key in present else pl.lit(None)).cast(dtype).alias(key))
    rows = rows.with_columns(typed)
    no_cpu = pl.all_horizontal(pl.col("cpu_used", "cpu_total", "cpu_percent").is_null())
    answered = ~(no_cpu & (pl.col("nodes_total") == 0)).fill_null(False)
    rows = rows.with_columns(pl.when(answered).then(key).alias(key) for key in _NODE_KEYS)
    for key, metric in METRICS.items():
        if metric.ratio and set(rows.columns).issuperset(metric.ratio):
            part, whole = map(pl.col, metric.ratio)
            derivable = pl.col(key).is_null() & (whole > 0)
            if rows.select(derivable.any()).item():
                derived = pl.when(derivable).then(100.0 * part / whole).otherwise(key)
                rows = rows.with_columns(derived.alias(key))
    return rows


def last_written(
    rows: pl.DataFrame, series: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The last row of each series and time, in order; the others; and the one each lost to."""
    merged = None if series else _merged_runs(rows)
    rows = rows if merged is None else merged
    order = pl.DataFrame([rows[name] for name in (*series, "time")])
    if merged is None:
        order = order.with_row_index("Row").sort(*series, "time", maintain_order=True)
    differs = [pl.col(name).ne_missing(pl.col(name).shift(-1)) for name in ("time", *series)]
    is_last = order.select(pl.any_horizontal(differs)).to_series()
    if merged is None:
        samples, lost = rows[order["Row"].filter(is_last)], rows[order["Row"].filter(~is_last)]
    else:
        samples, lost = rows.filter(is_last), rows.filter(~is_last)
    # Before the nth row that lost stand n others that lost. The rest were kept.
    losers = (~is_last).arg_true()
    return samples, lost, samples[losers - pl.int_range(len(losers), dtype=pl.UInt32, eager=True)]


def _merged_runs(rows: pl.DataFrame) -> pl.DataFrame | None:
    """A stable sort of rows that are nearly in order, as logs are. None where they are not.

    It cuts the rising runs wherever one starts or ends, and sorts only the pieces that overlap.
    """
    time = rows["time"].to_physical()
    falls = (time.slice(1) < time.slice(0, max(len(time) - 1, 0))).arg_true() + 1
    if falls.is_empty():
        return rows
    if len(falls) >= _FEW_RUNS:
        return None
    runs = list(pairwise([0, *falls, len(time)]))
    bounds = pl.Series(sorted({t for start, end in runs for t in (time[start], time[end - 1] + 1)}))
    cuts = [
        (time[start:end].search_sorted(bounds, "left") + start).to_list() for start, end in runs
    ]
    parts = []
    for index in range(len(bounds) - 1):
        pieces = [rows[cut[index] : cut[index + 1]] for cut in cuts if cut[index] < cut[index + 1]]
        if len(pieces) > 1:
            pieces = [pl.concat(pieces).sort("time", maintain_order=True)]
        parts += pieces
    return pl.concat(parts, rechunk=False)
