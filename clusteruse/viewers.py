"""What a viewer who is not staff may see of each table. Whatever is not named here is withheld."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from clusteruse.organization import Account, Organization, Person, Place, looked_up
from clusteruse.settings import Settings
from clusteruse.timeline.runs import IS_OWN
from clusteruse.words import WITHHELD
from logparse.kinds import CAUSES, EVENTS, GPUS, SAMPLES
from logparse.parse_report import ParseReport
from logparse.snapshots import columns

if TYPE_CHECKING:
    from logparse.jobs.reconcile import Jobs

OTHERS, SOMEONE = "others", "someone"
_PUBLIC_SETTINGS = {
    *("cluster", "timezone", "capacity", "maintenance", "events", "target_percent", "gpus"),
    *("anonymize", "co2_kg_per_kwh", "is_named", "rates"),
}
_PUBLIC_OF_RUNS = {
    *("cluster", "queue", "qos", "phase", "state", "exit_code", "hosts", "gpu_type"),
    *("submit", "eligible", "start", "end", "since", "until", "local", "time_limit", "runaway"),
    *("cores", "nodes", "gpus", "held_cores", "billing", "energy_joules"),
    *("cpu_seconds", "memory_requested", "memory_used", "seconds", "run_seconds"),
    *("core_seconds", "node_seconds", "gpu_seconds", "billing_seconds"),
    *("weight", "opens", "closes", "file", "line"),  # a file is a number, and its name withheld
}
_WHERE = ("file", "line", "cluster")
# For each other kind of data: the frame that holds it, and that frame's public columns.
_PUBLIC_OF_KIND = {
    SAMPLES: ("samples", {*_WHERE, "time", "queue", *columns.METRICS}),
    CAUSES: (
        "rows",
        {*_WHERE, "kind", "time", "time_offset", "queue", "node", "state", "queues", "down"}
        | {"since", "since_offset", "waiting"},
    ),
    EVENTS: (
        "rows",
        {*_WHERE, "kind", "start", "end", "node", "nodes", "cores", "gpus", "maintenance"},
    ),
    GPUS: (
        "rows",
        {*_WHERE, "time", "poll", "server", "device", "hardware_id", "name", "in_use", "mig"}
        | {"util_pct", "mem_used_mib", "mem_total_mib", "power_w", "temp_c"},
    ),
}


@dataclass(frozen=True)
class Viewer:
    """Someone who is not staff, by the names that the Dataset has."""

    user: str | None = None  # None for what anybody may see
    accounts: frozenset[str] = frozenset()  # those that they have run jobs under, or lead
    leads: frozenset[str] = frozenset()  # those that they are the PI of, and all below
    has_unseen_below: bool = False  # whether other people's accounts count for one of theirs


def public_table(kind: str, table: ParseReport) -> ParseReport | None:
    """The same for every viewer, and sharing its columns' memory with the whole."""
    if kind not in _PUBLIC_OF_KIND:
        return None
    attribute, public = _PUBLIC_OF_KIND[kind]
    rows: pl.DataFrame = getattr(table, attribute)
    private = [name for name in rows.columns if name not in public]
    if kind == SAMPLES:  # a site's own keys may be named after anything
        rows = rows.drop(private)
    else:
        rows = rows.with_columns(
            _hidden(name, rows.schema[name], SOMEONE if name == "users" else WITHHELD)
            for name in private
        )
    changes: dict[str, Any] = {attribute: rows}
    if any(each.name == "_conflicts" for each in fields(table)):
        changes["_conflicts"] = (rows.clear(), rows.clear())
    return replace(table, **changes, **_without_lines(table))


def masked_jobs(jobs: "Jobs", viewer: Viewer, organization: Organization) -> "Jobs":
    """Every run is still there, so that totals hold. Names are masked as runs are read."""
    from logparse.jobs.manifest import RUN_SCHEMA

    is_own = pl.col("user").eq_missing(viewer.user) if viewer.user else pl.lit(False)
    if viewer.leads:
        is_own |= organization.under(viewer.leads).fill_null(False)
    # The runs below one of their accounts count for it, or its balance would be wrong.
    standing = {
        below: account
        for account in sorted(viewer.accounts, key=lambda key: len(organization.parents_of(key)))
        for below in organization.with_children(account)
    }
    account = pl.col("account")
    tasks = pl.col("id").str.extract(r"(_\[[\d,:%-]*\])").fill_null("")
    others = {
        **{
            name: _hidden(name, dtype, OTHERS)
            for name, dtype in RUN_SCHEMA.items()
            if name not in _PUBLIC_OF_RUNS
        },
        "account": pl.coalesce(
            looked_up(account, standing, pl.Categorical), _hidden("account", pl.Categorical, OTHERS)
        ),
        # What tells its intervals from another run's, and how many tasks it stands for.
        "id": pl.format(f"{OTHERS}-{{}}{{}}", pl.col("id").hash(), tasks),
    }

    def mask(rows: pl.LazyFrame) -> pl.LazyFrame:
        present = rows.collect_schema()
        return rows.with_columns(
            is_own.alias(IS_OWN),
            user_code=pl.col("user").to_physical(),
            account_code=account.to_physical(),
        ).with_columns(
            pl.when(IS_OWN).then(name).otherwise(hidden).alias(name)
            for name, hidden in others.items()
            if name in present
        )

    return replace(jobs, mask=mask, _frames={}, **_without_lines(jobs))


def own_organization(whole: Organization, viewer: Viewer, users: Collection[str]) -> Organization:
    """Their own accounts, and the names of the `users` whose runs they may see.

    A PI also has the levels that they lead and who leads each, since they see all of those.
    """
    accounts, places = {}, {}
    for key in viewer.accounts & whole.accounts.keys():
        above = [each for each in whole.parents_of(key) if each in viewer.accounts]
        known = whole.accounts[key]
        accounts[key] = Account(known.name, above[-1] if above else None, is_listed=known.is_listed)
        if key in viewer.leads:
            path, pi, _ = whole.place_of(key)
            places[key] = Place(
                tuple(each if each in viewer.leads else OTHERS for each in path), pi
            )
    groups = {group: unit for group, unit in whole.groups.items() if unit in viewer.leads}
    return Organization(
        {key: Person(whole.people[key].name) for key in users if key in whole.people},
        accounts,
        groups,
        {key: group for key, group in whole.accounts_as_groups.items() if group in groups},
        whole.levels if viewer.leads else {},
        root=whole.root,
        elsewhere=OTHERS,
        known_places=places,
    )


def public_settings(settings: Settings, accounts: Collection[str]) -> Settings:
    own = tuple(each for each in settings.allocations if each.account in accounts)
    public = {name: getattr(settings, name) for name in _PUBLIC_SETTINGS}
    charging = msgspec.structs.replace(settings.charging, allocations=None)  # a path
    # The note is written for the director, and may say anything of anybody.
    report = msgspec.structs.replace(settings.report, note="")
    return Settings(**public, allocations=own, charging=charging, report=report)


def _hidden(name: str, dtype: Any, label: str) -> pl.Expr:
    """Text becomes the label, and anything else unknown."""
    is_text = dtype in (pl.String, pl.Categorical)
    return (
        pl.when(pl.col(name).is_not_null())
        .then(pl.lit(label if is_text else None, dtype))
        .alias(name)
    )


def _without_lines(table: ParseReport) -> dict[str, Any]:
    """The changes that leave a table's counts, and no word of any file or line."""
    files = pl.repeat(WITHHELD, len(table.files), dtype=pl.String, eager=True).alias("file")
    return {"files": files, "warnings": [], "asides": [], "_listed": table._listed.clear()}
