"""A month's charges: the centre's bill, and the statement of each account.

A statement is rounded by itself, so that it never depends on another account's runs. The bill's
total is the sum of the statements.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.charging import PRICES, Charging, Rate
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import GROUPINGS, dimension_of, own_dimensions
from clusteruse.fields.jobs import CHARGED, PRICED_SECONDS
from clusteruse.memo import Memo
from clusteruse.organization import Organization
from clusteruse.query import Query
from clusteruse.questions import allocations, explore, pricing, quality
from clusteruse.questions.allocations import Standing
from clusteruse.questions.grouping import Part, cut
from clusteruse.questions.pricing import FACTOR, IS_UNPRICED, RATE, RUN
from clusteruse.timeline.runs import IS_RUNNING, Runs
from clusteruse.timeline.snapshots import UNNAMED
from clusteruse.windows import TICK, Clock, Window, month_window, span_of, title_of

HOURS = tuple(f"{price}s" for price in PRICES)  # each is also the key of a metric
_UNPRICED = ("unpriced_runs", "unpriced_core_hours")
_SLACK = timedelta(hours=1)  # a month's first job may start at 00:05, and its last end at 23:40
_RUNS_AT_ONCE, _KEPT_BILLS = 200_000, 4
_ACCOUNT, _CHARGE, _BILLED = pl.col("account"), pl.col("charge"), pl.col("billed")
_HOURS_OF = {f"{key}s": seconds * pl.col("share") / 3600 for key, seconds in PRICED_SECONDS.items()}


def _known_sum(values: pl.Expr) -> pl.Expr:
    return pl.when(values.count() > 0).then(values.sum())


def _tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop the last digits, which depend on the order of a sum and must not tip a rounding."""
    return frame.with_columns(pl.col(pl.Float64).round_sig_figs(12))


def _summed(cells: pl.DataFrame, *by: str) -> pl.DataFrame:
    sums = (
        pl.col("runs", "running_runs", "runaway_runs", "running_charge", "runaway_charge").sum(),
        *(_known_sum(pl.col(key)) for key in (*HOURS, "charge")),
    )
    return _tidy(cells.group_by(by).agg(sums).sort(by) if by else cells.select(sums))


def _in_steps(amount: pl.Expr, decimals: int) -> pl.Expr:
    """An amount in the smallest step that is billed, such as cents, and not yet rounded."""
    return (amount * 10.0**decimals).round_sig_figs(12)


def _of_steps(steps: pl.Expr, decimals: int) -> pl.Expr:
    """Polars multiplies by the reciprocal, which alone would give 49.050000000000004."""
    return (steps / 10.0**decimals).round(decimals)


def _apportioned(decimals: int, *over: str) -> pl.Expr:
    """Round each `charge` up or down so that a group's add up to its rounded total, `billed`.

    Those with the largest remainders go up, and of equal ones the first.
    """
    steps = _in_steps(_CHARGE, decimals)
    floors = steps.floor()
    spare = _in_steps(_BILLED, decimals).round() - floors.sum()
    goes_up = (steps - floors).round(6).rank("ordinal", descending=True) <= spare
    return _of_steps(floors + goes_up.over(over), decimals)


@dataclass(frozen=True, eq=False)
class Statement:
    """What one account owes for a month. `account` is None for the runs that record none."""

    bill: "Bill"
    account: str | None
    total: dict[str, Any]  # its row of `Bill.accounts`
    users: pl.DataFrame  # its rows of `Bill.users`
    lines: pl.DataFrame  # and of `Bill.lines`

    @property
    def about(self) -> list[str]:
        """What the organization says of the account."""
        tree, name = self.bill.tree_of(self.account), self.total["account_name"]
        pi = self.account and tree.pi_of(self.account)
        pi = pi and self.bill.datasets[0].dimensions["user"].text(pi)
        return [each for each in (name, pi and f"PI: {pi}") if each]

    @cached_property
    def balances(self) -> list[Standing]:
        """Of its own allocations and of those above it, as at the month's end."""
        if self.account is None:
            return []
        trees = (each.organization for each in self.bill.datasets)
        above = (name for tree in trees for name in reversed(tree.parents_of(self.account)))
        upwards = dict.fromkeys([self.account, *above])
        return [b for name in upwards for b in self.bill.balances if b.allocation.account == name]

    @cached_property
    def unpriced(self) -> pl.DataFrame:
        return self.bill.unpriced_kinds.filter(_ACCOUNT.eq_missing(self.account))

    @property
    def caveats(self) -> list[str]:
        """Why the amount may be wrong, or still change. Empty if nothing is known to be missing."""
        return [*self.bill.gaps, *_of_runs(self.total, self.bill.charging)]

    def runs(self) -> pl.DataFrame:
        return self.bill.runs_of([self.account])


@dataclass(frozen=True, eq=False)
class Bill:
    """A month's charges. `charge` is as `query` gives it, and `billed` is that rounded."""

    month: str
    window: Window
    clock: Clock
    cluster: str | None  # as it was asked for
    datasets: list[Dataset]
    others: list[Dataset]  # named clusters that are not billed here, but spend allocations too
    held: list[Runs]  # those of each Dataset
    parts: list[Part]

    @property
    def charging(self) -> Charging:
        return self.datasets[0].settings.charging

    def tree_of(self, account: str | None) -> Organization:
        """Each cluster may have its own. The first that has the account describes it."""
        trees = [each.organization for each in self.datasets]
        return next((tree for tree in trees if account in tree.accounts), trees[0])

    @property
    def rates(self) -> tuple[Rate, ...]:
        return self.datasets[0].settings.rates

    @property
    def period(self) -> str:
        return title_of(self.window, self.clock)

    @cached_property
    def clusters(self) -> list[str]:
        """Those that have a name."""
        return [
            name
            for dataset, runs in zip(self.datasets, self.held, strict=True)
            for name, recorded in dataset.accounted.items()
            if name != UNNAMED and recorded[0] in runs.clusters
        ]

    @cached_property
    def _cells(self) -> pl.DataFrame:
        """The one pass over the runs."""
        first, runaway = pl.col("is_first"), pl.col("runaway")
        running = IS_RUNNING & ~runaway
        keys = "account", "group", "user", RATE, FACTOR, IS_UNPRICED.alias("is_unpriced")
        rows = pricing.rows_of(self.parts).with_columns(charge=CHARGED, **_HOURS_OF)
        cells = rows.group_by(keys).agg(
            *(_known_sum(pl.col(key)) for key in (*HOURS, "charge")),
            runs=first.sum().cast(pl.Int64),
            running_runs=(first & running).sum().cast(pl.Int64),
            runaway_runs=(first & runaway).sum().cast(pl.Int64),
            running_charge=(_CHARGE * running).sum(),
            runaway_charge=(_CHARGE * runaway).sum(),
        )
        return cells.collect().cast({"account": pl.String, "user": pl.String})

    @cached_property
    def accounts(self) -> pl.DataFrame:
        """A row for each account that ran anything, from the largest charge."""
        places = self.charging.decimals
        billed = _of_steps(_in_steps(_CHARGE, places).round(mode="half_away_from_zero"), places)
        unpriced = self.unpriced_kinds.group_by("account").agg(
            unpriced_runs=pl.col("runs").sum(), unpriced_core_hours=pl.col("core_hours").sum()
        )
        table = _summed(self._cells, "account").with_columns(billed=billed)
        table = table.join(_tidy(unpriced), "account", "left", nulls_equal=True)
        table = table.with_columns(pl.col(_UNPRICED).fill_null(0))
        table = self._described(table)
        return table.sort("charge", "account", descending=[True, False], nulls_last=True)

    def _described(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add each account's name, and its place in the organization, as a query would give it."""
        ran = self._cells.select("account", "group").unique()
        ran = table.select("account").join(ran, "account", "left", nulls_equal=True)
        trees = [each.organization for each in self.datasets]

        def place(key: str) -> pl.Expr:
            values = [dimension_of(tree, key).expr for tree in trees]
            known = (
                pl.when(_ACCOUNT.is_in(list(tree.accounts))).then(value)
                for tree, value in zip(trees, values, strict=True)
                if tree.accounts
            )
            return pl.coalesce(*known, values[0]).cast(pl.String)

        places = {
            key if key not in table else f"account_{key}": place(key)
            for tree in trees
            for key, dimension in own_dimensions(tree).items()
            if "user" not in dimension.expr.meta.root_names()
        }
        values = ran.cast(pl.Categorical).select(pl.col("account").cast(pl.String), **places)
        # Open XDMoD's tree goes by group, of which an account can have several.
        values = values.group_by("account").agg(pl.all().unique().sort().str.join(", "))
        table = table.with_columns(account_name=self._names("account", table["account"]))
        return table.join(values, "account", "left", nulls_equal=True)

    def _names(self, kind: str, keys: pl.Series) -> pl.Series:
        trees = [each.organization for each in self.datasets]
        names = (next(filter(None, (t.name_of(kind, key) for t in trees)), None) for key in keys)
        return pl.Series(names, dtype=pl.String)

    @property
    def summary(self) -> pl.DataFrame:
        """The accounts, as they are handed out."""
        figures = ("runs", *self.hours, "charge", "billed", "running_charge", "runaway_charge")
        return self.accounts.select(pl.selectors.string(), *figures, "unpriced_runs")

    @cached_property
    def total(self) -> dict[str, Any]:
        own = self.accounts.select(_known_sum(_BILLED), pl.col(_UNPRICED).sum())
        sums = _summed(self._cells).hstack(_tidy(own))
        sums = sums.with_columns(_BILLED.round(self.charging.decimals))
        return (sums if self.accounts.height else sums.fill_null(0)).row(0, named=True)

    @cached_property
    def users(self) -> pl.DataFrame:
        """A row for each user of each account. An account's add up to what it is billed."""
        table = _summed(self._cells, "account", "user")
        table = table.with_columns(user_name=self._names("user", table["user"]))
        order = ("account", "charge", "user")
        return self._billed(table.sort(order, descending=[False, True, False], nulls_last=True))

    @cached_property
    def lines(self) -> pl.DataFrame:
        """For each account, a row for each price that was applied. These add up to it as well."""
        sums = _summed(self._cells.filter(~pl.col("is_unpriced")), "account", RATE, FACTOR)
        prices = pl.DataFrame(
            [
                (number, pricing.applies_to(rate), f"{key}s", pricing.quantity(key).label, price)
                for number, rate in enumerate(self.rates, 1)
                for key, price in rate.prices.items()
            ],
            {RATE: pl.UInt16, **dict.fromkeys(("applies_to", "key", "resource"), pl.String)}
            | {"price": pl.Float64},
            orient="row",
        )
        quantity = pl.coalesce(pl.when(key=pl.lit(key)).then(key) for key in HOURS)
        charge = (pl.col("quantity") * pl.col("price") * pl.col(FACTOR)).fill_null(0)
        table = sums.join(prices, RATE, maintain_order="left_right").with_columns(quantity=quantity)
        # Hours of nothing, as the GPU-hours of jobs without GPUs, make no line beside others.
        is_used = pl.col("quantity").fill_null(0) > 0
        table = table.filter(is_used | ~is_used.any().over("account", RATE, FACTOR))
        columns = ("account", RATE, "applies_to", "resource", "quantity", "price", FACTOR)
        return self._billed(_tidy(table.select(*columns, charge=charge)))

    def _billed(self, table: pl.DataFrame) -> pl.DataFrame:
        totals = self.accounts.select("account", "billed")
        table = table.join(totals, "account", nulls_equal=True, maintain_order="left")
        return table.with_columns(billed=_apportioned(self.charging.decimals, "account"))

    @cached_property
    def unpriced_kinds(self) -> pl.DataFrame:
        """For each account, the `runs` and `core_hours` that are unpriced by `queue` and `why`."""
        kinds = ("account", "queue", "why")
        rows = self._unpriced_runs().group_by(kinds)
        table = rows.agg(_known_sum(pl.col("core_hours")), runs=pl.len().cast(pl.Int64)).collect()
        return _tidy(table.cast(dict.fromkeys(kinds, pl.String)).sort(kinds))

    def unpriced(self, most: int | None = None) -> pl.DataFrame:
        """A row for each run that is unpriced, in whole or in part, from the largest."""
        order = pl.col("core_hours").round(6), pl.col("cluster").cast(pl.String), "id", "start"
        rows = self._unpriced_runs().sort(order, descending=[True, *[False] * 3], nulls_last=True)
        return self._for_readers(rows.slice(0, most).collect())

    def _unpriced_runs(self) -> pl.LazyFrame:
        rows = pricing.rows_of(self.parts).filter(IS_UNPRICED)
        rows = rows if self._cells["is_unpriced"].any() else rows.clear()
        labels = ("account", "user", "queue", "qos", "gpu_type")
        runs = rows.group_by(*RUN, *labels).agg(
            core_hours=_known_sum(_HOURS_OF["core_hours"]),
            why=pricing.why_unpriced(self.rates).min(),
        )
        return runs.select("cluster", "id", *labels, "start", "core_hours", "why")

    def runs_of(self, accounts: Sequence[str | None]) -> pl.DataFrame:
        """A row for each run of these accounts and each rate that priced it, in order of start.

        Its hours are those in the month, and a user's rows add up to what that user is billed.
        """
        parts = _of_accounts(self.parts, accounts)
        labels = ["cluster", "id", "name", "user", "account", "queue", "qos", "gpu_type", "state"]
        labels += ["start", "end", "cores", "nodes", "gpus"]
        used = {key: _HOURS_OF[key] for key in self.hours}
        rows = pricing.rows_of(parts).select(
            *labels, *(each.alias(key) for key, each in used.items()), RATE, FACTOR,
            charge=CHARGED, unpriced=pricing.why_unpriced(self.rates),
        )  # fmt: skip
        if len(parts) > len(self.held) or any(runs.jobs.has_intervals for runs in self.held):
            keys, sums = (*labels, RATE, FACTOR, "unpriced"), (*used, "charge")
            grouped = rows.group_by(keys).agg(_known_sum(pl.col(key)) for key in sums)
            rows = grouped.select(rows.collect_schema().names())
        table = rows.collect().sort("start", pl.col("cluster").cast(pl.String), "id", RATE)
        who = ("account", "user")
        totals = self.users.select(*who, "billed").cast(dict.fromkeys(who, pl.Categorical))
        table = table.join(totals, who, "left", nulls_equal=True, maintain_order="left")
        table = table.with_columns(billed=_apportioned(self.charging.decimals, *who))
        return self._for_readers(table.select(pl.exclude("unpriced"), "unpriced"))

    def _for_readers(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(
            pl.col(pl.Categorical).cast(pl.String),
            self.clock.zoned(pl.selectors.datetime()),
            pl.col(pl.Float64).round_sig_figs(12).round(6),
        )

    @cached_property
    def hours(self) -> list[str]:
        """The hours that are worth a column: core-hours, and those that any rate prices."""
        priced = {f"{key}s" for rate in self.rates for key, price in rate.prices.items() if price}
        return [key for key in HOURS if key in priced or key == "core_hours"]

    def statement(self, account: str | None) -> Statement:
        """One with nothing to pay, for an account that ran nothing."""
        if all(each.viewer and account not in each.viewer.leads for each in self.datasets):
            raise InputError("a statement is for staff and the account's PI")
        own = _ACCOUNT.eq_missing(account)
        total = self.accounts.filter(own)
        if total.is_empty():
            nothing = total.clear(1).with_columns(account=pl.lit(account, pl.String))
            total = self._described(nothing.with_columns(pl.selectors.numeric().fill_null(0)))
        users, lines = self.users.filter(own), self.lines.filter(own)
        return Statement(self, account, total.row(0, named=True), users, lines)

    def with_runs(self, accounts: Sequence[str | None]) -> Iterator[tuple[Statement, pl.DataFrame]]:
        """Some accounts' statements, each with its runs. Small accounts share a pass over them."""
        sizes = dict(self.accounts.select("account", "runs").rows())
        batches: list[list[str | None]] = []
        room = 0
        for account in accounts:
            if (room := room - sizes.get(account, 0)) < 0 or not batches:
                batches.append([])
                room = _RUNS_AT_ONCE - sizes.get(account, 0)
            batches[-1].append(account)
        for batch in batches:
            table = self.runs_of(batch)
            own = table.partition_by("account", as_dict=True) if batch[1:] else {(*batch,): table}
            for account in batch:
                yield self.statement(account), own.get((account,), table.clear())

    @cached_property
    def balances(self) -> list[Standing]:
        """Of the allocations that were in force in the month, as at its end."""
        found: dict[object, Standing] = {}
        every = [*self.datasets, *self.others]
        for dataset in self.datasets:
            query = Query(_own_cluster(dataset, self.cluster) if len(self.datasets) == 1 else None)
            others = [each for each in every if each is not dataset]
            for each in allocations.standings(dataset, query, others, during=self.window):
                found.setdefault(each.allocation, each)
        return list(found.values())

    @cached_property
    def gaps(self) -> list[str]:
        """What may be missing from the month's records, for any account."""
        said = []
        for dataset, runs in zip(self.datasets, self.held, strict=True):
            for name, recorded in dataset.accounted.items():
                if recorded[0] in runs.clusters:
                    own = replace(runs, clusters=tuple(recorded))
                    is_alone = len(self.datasets) == 1 and len(recorded) == len(runs.clusters)
                    notes = _gaps_in(own, self.month)
                    said += [note if is_alone else f"{name}: {note}" for note in notes]
            said += _unread(dataset)
            said += self._unled(dataset, runs)
        return list(dict.fromkeys([*said, *pricing.slips(self.datasets)]))

    def _unled(self, dataset: Dataset, runs: Runs) -> Iterator[str]:
        """Where the clusters' trees differ, a PI may lead an account on only some of them."""
        if dataset.viewer is None:
            return
        led = {key for each in self.datasets if each.viewer for key in each.viewer.leads}
        if not (unled := sorted(led - dataset.viewer.leads)):
            return
        ran = runs.for_sums.where(_ACCOUNT.is_in(unled)).within(
            month_window(self.month, runs.clock)
        )
        if found := sorted(ran.select(_ACCOUNT.unique()).collect().to_series()):
            yield (
                f"{dataset.settings.cluster}: The runs of {words.listed(found)} there are left "
                "out, since they do not lie under your accounts on that cluster."
            )

    @property
    def notes(self) -> list[str]:
        return [*self.gaps, *_of_runs(self.total, self.charging)]


def _of_accounts(parts: Sequence[Part], accounts: Sequence[str | None]) -> list[Part]:
    """Their own runs, and not those of the accounts under them."""
    chosen = _ACCOUNT.is_in(pl.Series(accounts, dtype=pl.String).implode(), nulls_equal=True)
    return [replace(part, runs=part.runs.where(chosen)) for part in parts]


def _of_runs(total: dict[str, Any], charging: Charging) -> Iterator[str]:
    if total["unpriced_runs"]:
        yield pricing.unpriced_note(total["unpriced_runs"], total["unpriced_core_hours"])
    if runaways := total["runaway_runs"]:
        yield (
            f"The charge includes {charging.text(total['runaway_charge'])} for "
            f"{words.count(runaways, 'run')} with no end on record long after the time limit, "
            "counted up to that limit. Their end records may be missing."
        )


def _gaps_in(runs: Runs, month: str) -> Iterator[str]:
    window = month_window(month, runs.clock)
    if not (span := window.within(Window(runs.first, runs.newest))):
        yield "The job records do not reach this month."
        return
    if span.start > window.start + _SLACK or span.end < window.end - _SLACK:
        share = words.percent(100 * (span.length / window.length))
        yield f"The job records span {share} of the month, from {span_of(span, runs.clock)}."
    silent, days = runs.silent_days(span)
    if silent:
        yield f"No job ended on {silent} of the {days} days on record, so records may be missing."
    if runs.open_rows.select(IS_RUNNING.any()).collect().item():
        return
    longest = runs.within(window).select(pl.col("run_seconds").max()).collect().item()
    if runs.newest < window.end + timedelta(seconds=longest or 0):
        yield (
            "The records hold finished jobs only. Jobs that were still running when they were "
            "taken will add to this month."
        )


def _unread(dataset: Dataset) -> Iterator[str]:
    assert dataset.jobs is not None
    if lost := dataset.jobs.counts["rejected"] + dataset.jobs.counts["conflicts"]:
        yield (
            f"The job records have {words.count(lost, 'line')}, of any month, that could not be "
            "used. `clusteruse check` lists them."
        )
    if unread := quality.unread_files(dataset):
        yield f"{words.capital(words.counted(len(unread), 'file'))} could not be read in full."
    yield from map(quality.without_example, dataset.jobs.warnings)
    if dataset.has_withheld_faults:
        yield from quality.warnings(dataset)


def _own_cluster(dataset: Dataset, cluster: str | None) -> str | None:
    """A name as `Dataset.runs` takes it."""
    asks_all = cluster == explore.ALL_CLUSTERS and cluster not in dataset.accounted
    is_own = dataset.settings.is_named and cluster == dataset.settings.cluster
    return None if asks_all or is_own else cluster


def _held(datasets: Sequence[Dataset], cluster: str | None) -> dict[Dataset, Runs]:
    if len(datasets) == 1 or not any(each.accounted for each in datasets):
        return {datasets[0]: datasets[0].runs(_own_cluster(datasets[0], cluster))}
    return {each: each.runs() for each in datasets if each.accounted}


def months(datasets: Sequence[Dataset], cluster: str | None = None) -> tuple[list[str], str]:
    """The months with records, from the newest; and the last that has ended, else the newest."""
    held = list(_held(datasets, cluster).values())
    first, newest = min(runs.first for runs in held), max(runs.newest for runs in held)
    span, clock = Window(min(first, newest - TICK), newest), held[0].clock
    names = cut(span, clock, [GROUPINGS["month"]]).names["month"].reverse().to_list()
    ended = (name for name in names if month_window(name, clock).end <= span.end + _SLACK)
    return names, next(ended, names[0])


def bill_for(
    datasets: Sequence[Dataset],
    month: str | None = None,
    cluster: str | None = None,
    others: Sequence[Dataset] = (),
) -> Bill:
    """The bill of one Dataset's cluster, or of several Datasets. By default, of the last month.

    For a viewer who is not staff, it has only the accounts that they lead.
    """
    if not datasets[0].settings.rates:
        raise InputError(pricing.NO_RATES)
    held, (known, usual) = _held(datasets, cluster), months(datasets, cluster)
    clock = next(iter(held.values())).clock
    window = month_window(usual if month is None else month, clock)
    name = f"{clock.wall(window.start + _SLACK):%Y-%m}"
    if name not in known:
        raise InputError(f"no job records in {name}; they run from {known[-1]} to {known[0]}")

    def build() -> Bill:
        selection = explore.select(list(held), Query(cluster, month=name))
        parts = []
        for dataset, part in selection.parts:
            priced = pricing.priced(dataset, part)
            parts += _of_accounts(priced, [*dataset.viewer.leads]) if dataset.viewer else priced
        return Bill(name, window, clock, cluster, [*held], [*others], [*held.values()], parts)

    if others or len(datasets) > 1:  # a memo of one Dataset must not keep the others alive
        return build()
    return datasets[0].memo("bills", lambda: Memo(_KEPT_BILLS))((name, cluster), build)
