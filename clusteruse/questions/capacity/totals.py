"""The parts of the capacity in a window: as totals, and over time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from clusteruse.questions.capacity.maintenance import is_planned, maintenance_of
from clusteruse.questions.capacity.parts import MEASURED_BY, OVER, PARTS, parts_in, parts_of, shared
from clusteruse.questions.series import SECONDS, Series
from clusteruse.settings import Settings
from clusteruse.windows import Window

NO_DATA = "no_data"
_SECONDS, _TOTAL, _OFFLINE = pl.col(SECONDS), pl.col("total"), pl.col("offline")


@dataclass(frozen=True)
class Capacity:
    """docs/capacity.md defines each figure. None is unknown."""

    core_hours: dict[str, float | None]  # by PARTS and OVER; all None if nothing was measured
    installed_core_hours: float | None
    utilization_percent: float | None
    utilization_of_up_percent: float | None
    availability_percent: float | None
    availability_outside_maintenance_percent: float | None
    planned_offline_core_hours: float | None
    unplanned_offline_core_hours: float | None
    coverage_percent: float
    availability_coverage_percent: float
    hours_without_data: float
    unsized_core_hours: float  # in use while no total was logged, and so in no part
    estimated: list[str]
    not_recorded: list[str]  # parts that the logs say nothing of, whose cores count as idle

    @property
    def caveats(self) -> list[str]:
        said = []
        if self.unsized_core_hours:
            said.append(
                f"Another {self.unsized_core_hours:,.0f} core-hours were used while the size of "
                "the cluster was not on record. They are in none of the parts."
            )
        if 0 < self.availability_coverage_percent < 0.99 * self.coverage_percent:
            said.append(
                "Availability, and the use of the cores that were up, rest on the "
                f"{self.availability_coverage_percent:.1f}% of the time for which offline cores "
                "are on record."
            )
        return said


def capacity(series: Series, window: Window, settings: Settings) -> Capacity:
    rows, samples = parts_in(series, window), window.samples(series)
    planned = is_planned(rows["time"], maintenance_of(settings, series.name, series.clock))
    sums = rows.lazy().with_columns(planned).select(**figures()).collect().row(0, named=True)
    hours = window.length.total_seconds() / 3600
    # The last sample's time may reach past the window's end.
    covered = min(sums.pop("covered_hours"), hours)
    known = min(sums.pop("availability_hours"), hours)
    unsized = samples["cpu_used", SECONDS][rows["total"].is_null().arg_true()]

    def is_estimate(part: str) -> bool:
        key = MEASURED_BY[part]
        measured = samples[key].is_not_null() if key and key in samples.columns else False
        return bool((rows[part].is_not_null() & (measured ^ True)).any())

    by_part = {part: sums.pop(part) for part in (*PARTS, OVER)}
    return Capacity(
        core_hours=by_part if rows["used"].count() else dict.fromkeys(by_part),
        coverage_percent=100 * covered / hours,
        availability_coverage_percent=100 * known / hours,
        hours_without_data=hours - covered,
        unsized_core_hours=float((unsized["cpu_used"] * unsized[SECONDS]).sum()) / 3600,
        estimated=list(filter(is_estimate, MEASURED_BY)),
        not_recorded=[part for part in PARTS if not rows[part].count()],
        **sums,
    )


def figures() -> dict[str, pl.Expr]:
    """Over rows of `parts_of` that also say whether they are `planned`."""

    def core_seconds(cores: pl.Expr) -> pl.Expr:
        return (cores * _SECONDS).sum()

    def percent(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
        return pl.when(whole > 0).then(100 * part / whole)

    def hours(seconds: pl.Expr, if_known: pl.Expr) -> pl.Expr:
        return pl.when(if_known.count() > 0).then(seconds / 3600)

    in_use, says_offline = pl.col("used") + pl.col(OVER), _OFFLINE.is_not_null()
    installed, offline = core_seconds(_TOTAL * says_offline), core_seconds(_OFFLINE)
    planned = core_seconds(_OFFLINE * pl.col("planned"))
    unplanned, up = (offline - planned).round(3), (installed - offline).round(3)
    return {
        **{part: core_seconds(pl.col(part)) / 3600 for part in (*PARTS, OVER)},
        "installed_core_hours": hours(core_seconds(_TOTAL), _TOTAL),
        "utilization_percent": percent(core_seconds(in_use), core_seconds(_TOTAL)),
        "utilization_of_up_percent": percent(core_seconds(in_use * says_offline), up),
        "availability_percent": 100 - percent(offline, installed),
        "availability_outside_maintenance_percent": percent(up, up + unplanned),
        "planned_offline_core_hours": hours(planned, _OFFLINE),
        "unplanned_offline_core_hours": hours(unplanned, _OFFLINE),
        "covered_hours": (_SECONDS * _TOTAL.is_not_null()).sum() / 3600,
        "availability_hours": (_SECONDS * says_offline).sum() / 3600,
    }


def mean_cores(series: Series, edges: pl.Series) -> pl.DataFrame:
    """For each bucket between these times: PARTS, OVER, and NO_DATA at the last size known.

    A sample is spread over the time that it stands for, so that bars of any width are true.
    """
    every, bounds = parts_of(series), edges.dt.epoch("us").to_numpy()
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

    means = {part: mean(rows[part]) for part in (*PARTS, OVER)}
    unknown = (1 - mean(rows["used"].is_not_null())).round(9)
    sizes = shared(
        series, "sizes", lambda: every["total"].forward_fill().backward_fill().fill_null(0)
    )
    return pl.DataFrame(means | {NO_DATA: unknown * sizes.gather(at[1:].clip(0)).to_numpy()})
