"""Each account's use against what it was granted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.charging import Allocation, Charging, half_up
from clusteruse.dataset import Dataset
from clusteruse.fields import METRICS
from clusteruse.fields.jobs import CHARGED
from clusteruse.memo import Memo
from clusteruse.query import Query
from clusteruse.questions import pricing
from clusteruse.questions.grouping import Part
from clusteruse.questions.jobs import filtered, values_of
from clusteruse.timeline.runs import Runs, hours
from clusteruse.windows import LATEST, Clock, Window, clipped, step_edges

RATE_DAYS = 30  # the present rate is that of the last so many days
_DAY = timedelta(days=1)
_AMOUNTS = {"core_hours": hours("cores"), "gpu_hours": hours("gpus"), "charge": CHARGED}
_KEPT_LEDGERS = 12  # which all viewers share
_WHO = ("account", "group")  # Open XDMoD's tree places a run by its group


class Ledger(NamedTuple):
    """What was used on each day."""

    who: pl.DataFrame  # a row for each of `days`
    days: list[pl.DataFrame]  # each `time`, what was `used` from it, and whether a run `lacks` that

    def of(self, chosen: pl.Expr) -> list[pl.DataFrame]:
        return [self.days[place] for place in self.who.select(chosen.arg_true()).to_series()]


class Spender(NamedTuple):
    dataset: Dataset
    runs: Runs


@dataclass(frozen=True, eq=False)
class Standing:
    allocation: Allocation
    charging: Charging
    used: float | None = None  # running jobs included; None where `why_unknown` says
    daily: float | None = None  # the present rate, while the allocation is open
    runs_out: date | None = None  # None if it lasts
    why_unknown: str = ""
    caveats: tuple[str, ...] = ()
    burn_down: pl.DataFrame | None = None  # what was `left` at each `time` on the wall clock
    is_shared: bool = False  # whether several clusters spend it

    @property
    def unit(self) -> str:
        measure = self.allocation.measure
        return self.charging.unit if measure == "charge" else METRICS[measure].label

    @property
    def left(self) -> float | None:
        return None if self.used is None else self.allocation.granted - self.used

    @property
    def spent_percent(self) -> float | None:
        return self.used and 100 * self.used / self.allocation.granted

    @property
    def is_spent(self) -> bool:
        return self.left is not None and self.left <= 0

    @property
    def dates(self) -> str:
        return f"{self.allocation.start} to {self.allocation.end}"

    @property
    def outlook(self) -> str:
        if self.used is None:
            return self.why_unknown
        if self.runs_out:
            said = f"{'Ran' if self.is_spent else 'Runs'} out on {self.runs_out}"
        else:
            said = "Ended unspent" if self.daily is None else "Lasts to its end"
        return f"{said} ({'; '.join(self.caveats)})" if self.caveats else said

    @property
    def even_pace(self) -> list[tuple[datetime, float]]:
        """What would be left at its start and its end, on the wall clock."""
        start, end = _dates(self.allocation, Clock(None)).ends
        return [(start, self.allocation.granted), (end, 0.0)]

    @property
    def ahead(self) -> list[tuple[datetime, float]]:
        """What is left now, and what the present rate leaves when it runs out or ends."""
        if self.burn_down is None or self.daily is None or self.is_spent:
            return []
        (now, left), (end, _) = self.burn_down.row(-1), self.even_pace[-1]
        days = min((end - now) / _DAY, left / self.daily if self.daily > 0 else float("inf"))
        return [(now, left), (now + days * _DAY, max(0.0, left - days * self.daily))]

    def figure(self, amount: float) -> str:
        is_charge = self.allocation.measure == "charge"
        return self.charging.figure(amount) if is_charge else words.number(amount)


def spending(
    dataset: Dataset, cluster: str | None, others: Sequence[Dataset] = ()
) -> list[tuple[Allocation, tuple[Spender, ...]]]:
    """The allocations that hold on a cluster, each with the runs that it may be spent by.

    `others` hold the other named clusters, on which one that names no cluster is spent too.
    """
    own = dataset.runs(cluster)
    # In one order, so that its dates are on the same clock on every cluster's page.
    datasets = sorted((dataset, *others), key=lambda each: each.settings.cluster or "")
    spenders: dict[str | None, tuple[Spender, ...]] = {
        None: tuple(Spender(each, each.runs()) for each in datasets if each.accounted)
    }
    for name in filter(None, {each.cluster for each in dataset.settings.allocations}):
        if set(recorded := pricing.as_recorded(dataset, [name])) & set(own.clusters):
            spenders[name] = (Spender(dataset, replace(own, clusters=tuple(recorded))),)
    return [
        (allocation, spenders[allocation.cluster])
        for allocation in dataset.settings.allocations
        if allocation.cluster in spenders
    ]


def standings(
    dataset: Dataset,
    query: Query = Query(),  # noqa: B008, as it is frozen
    others: Sequence[Dataset] = (),
    *,
    accounts: Collection[str] | None = None,
    during: Window | None = None,
) -> list[Standing]:
    """The allocations of a query's cluster, or of some accounts, as spent by the runs it picks.

    Each is over its own dates. With `during`, they are those in force then, as at its end.
    """
    clock = dataset.runs(query.cluster).clock
    by_spenders: dict[tuple[Spender, ...], list[Allocation]] = {}
    for allocation, spenders in spending(dataset, query.cluster, others):
        is_in_force = during is None or during.within(_dates(allocation, clock))
        if is_in_force and (accounts is None or allocation.account in accounts):
            by_spenders.setdefault(spenders, []).append(allocation)
    found = []
    for spenders, own in by_spenders.items():
        # Masked runs have lost the groups that may place them under an account.
        chosen = [Spender(each, filtered(runs, query).for_sums) for each, runs in spenders]
        found += _spent_by(chosen, own, during.end if during else LATEST)
    return found


def _dates(allocation: Allocation, clock: Clock) -> Window:
    start, end = (pricing.midnight(day, clock) for day in (allocation.start, allocation.end + _DAY))
    return Window(start, end)


def _spent_by(
    spenders: Sequence[Spender], allocations: Sequence[Allocation], until: datetime
) -> list[Standing]:
    """One pass over the runs for each measure. Dates are on the clock of the first spender."""
    (dataset, lead), held = spenders[0], [runs for _, runs in spenders]
    clock, charging = lead.clock, dataset.settings.charging
    first, now = min(runs.first for runs in held), min(until, max(runs.newest for runs in held))
    known = {account for runs in held for account in values_of(runs, "account")}
    dates = [_dates(each, clock) for each in allocations]
    span = Window(min(each.start for each in dates), max(each.end for each in dates))
    lately, edges = now - RATE_DAYS * _DAY, pl.Series(dtype=pl.Datetime("us"))
    if recorded := span.within(Window(first, now)):
        days = step_edges(recorded, _DAY, clock)
        edges = clipped(days.append(pl.Series([lately], dtype=days.dtype)).sort(), recorded)
    walls = pl.DataFrame({"time": edges, "wall": clock.walls(edges)})
    ledgers = {
        measure: {
            each: _ledger(each, measure, edges) for each in spenders if _records(each, measure)
        }
        for measure in {each.measure for each in allocations}
        if recorded
    }

    def standing(allocation: Allocation, own: Window) -> Standing:
        measure, granted = allocation.measure, allocation.granted
        unknown = partial(Standing, allocation, charging)
        account = allocation.account
        if account not in known and known.isdisjoint(lead.organization.with_children(account)):
            return unknown(why_unknown="No job has this account")
        if not (so_far := own.within(Window(first, now))):
            return unknown(why_unknown="No records in its dates")
        if not ledgers[measure]:
            unrecorded = f"{METRICS[measure].label} are not recorded"
            return unknown(why_unknown="No rates are set" if measure == "charge" else unrecorded)
        rows = [
            days
            for spender, ledger in ledgers[measure].items()
            for days in ledger.of(spender.runs.organization.under([account]))
        ]
        days = _by_day(rows, walls.filter(pl.col("time").is_between(*so_far.ends)))
        used, daily, runs_out = days["before"][-1], None, None
        if so_far.end < own.end:
            since = max(so_far.start, lately)
            earlier = days.filter(pl.col("time") <= since)["before"][-1]
            daily = (used - earlier) / ((so_far.end - since) / _DAY)
            if used < granted and daily * ((own.end - so_far.end) / _DAY) > granted - used:
                runs_out = clock.wall(so_far.end + (granted - used) / daily * _DAY).date()
        if used >= granted:
            runs_out = days.filter(pl.col("before") < granted)["wall"][-1].date()
        if measure == "charge":  # so that a statement's used and left add up
            used = float(half_up(used, charging.decimals))
        lacking = "are unpriced" if measure == "charge" else "do not record it"
        caveats = {
            "its first days have no records": any(r.first >= own.start + _DAY for r in held),
            f"some runs {lacking}": days["lacks"][:-1].any() or len(ledgers[measure]) < len(held),
        }
        return Standing(
            *(allocation, charging, used, daily, runs_out),
            caveats=tuple(text for text, holds in caveats.items() if holds),
            burn_down=days.select(time="wall", left=granted - pl.col("before")),
            is_shared=sum(len(runs.clusters) for runs in held) > 1,
        )

    return list(map(standing, allocations, dates))


def related(dataset: Dataset, accounts: Collection[str]) -> set[str]:
    """These accounts, those under them, and those above, whose allocations they spend."""
    tree = dataset.organization
    above = (parent for account in accounts for parent in tree.parents_of(account))
    return {*tree.with_children(*accounts), *above}


def _by_day(rows: list[pl.DataFrame], times: pl.DataFrame) -> pl.DataFrame:
    """For each of the times, what was used `before` it since the first of them."""
    nothing = times.select("time", used=0.0, lacks=False)
    days = pl.concat([nothing, *rows]).lazy().group_by("time")
    summed = days.agg(pl.col("used").sum(), pl.col("lacks").any())
    # The last digits depend on the order of a sum.
    before = pl.col("used").cum_sum().shift(fill_value=0.0).round_sig_figs(12)
    joined = times.lazy().join(summed, "time", maintain_order="left")
    return joined.with_columns(before=before).collect()


def _records(spender: Spender, measure: str) -> bool:
    if measure == "charge":
        return bool(spender.dataset.settings.rates)
    return spender.runs.recorded.issuperset(METRICS[measure].needs)


def _ledger(spender: Spender, measure: str, edges: pl.Series) -> Ledger:
    (dataset, runs), amount = spender, _AMOUNTS[measure]
    who = _WHO if runs.organization.groups else _WHO[:1]

    def rows(part: Part) -> pl.LazyFrame:
        own = clipped(edges, part.window)  # a rate may change inside a day of another clock
        starts = edges.gather(edges.search_sorted(own, "right") - 1)
        pieces = runs.cut(own).filter(pricing.HAS_STARTED).with_columns(**part.columns)
        sums = pieces.group_by(*who, "bucket").agg(used=amount.sum(), lacks=amount.is_null().any())
        return sums.select(*who, pl.lit(starts).gather("bucket").alias("time"), "used", "lacks")

    def build() -> Ledger:
        whole = Part(runs, Window(edges[0], edges[-1]))
        parts = pricing.priced(dataset, whole) if measure == "charge" else [whole]
        frame = pl.concat(rows(part).collect() for part in parts)
        days = frame.partition_by(who, include_key=False)
        return Ledger(frame.select(who).unique(maintain_order=True), days)

    if runs.is_filtered:
        return build()
    kept = runs.memo("ledgers", lambda: Memo(_KEPT_LEDGERS))
    return kept((runs.clusters, who, measure, tuple(edges.dt.epoch("us"))), build)


def table_of(found: Sequence[Standing]) -> pl.DataFrame:
    """A row for each, with its `place` among them, from the most spent to the least."""
    texts = ("account", "outlook", "unit", "dates", "cluster")
    figures = ("spent_percent", "used", "left", "daily", "granted")
    schema = dict.fromkeys(texts, pl.String) | dict.fromkeys(figures, pl.Float64)
    rows = [
        {key: getattr(each if hasattr(each, key) else each.allocation, key) for key in schema}
        for each in found
    ]
    table = pl.DataFrame(rows, schema).with_row_index("place")
    return table.sort("spent_percent", descending=True, nulls_last=True, maintain_order=True)
