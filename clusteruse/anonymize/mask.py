"""Mask the names in each table and list of a Dataset."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import msgspec
import polars as pl

from clusteruse.anonymize.pseudonyms import Pseudonyms, find_key, unquoted, without_example
from clusteruse.fields import DIMENSIONS
from clusteruse.organization import Organization, Person
from clusteruse.settings import Allocation, Settings
from clusteruse.words import WITHHELD
from logparse.files.find import Listing, Skipped
from logparse.kinds import CAUSES, GPUS, JOBS
from logparse.parse_report import ParseReport
from logparse.segment import ParsedRows, beside

if TYPE_CHECKING:
    from logparse.causes.reconcile import Causes
    from logparse.jobs.reconcile import Jobs

_LABELS = [key for key, each in DIMENSIONS.items() if each.personal and key != "name"]
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")  # as by repr


class Mask:
    def __init__(self, settings: Settings) -> None:
        self.pseudonyms = Pseudonyms(find_key(settings.anonymize_key_file))
        grants = self.allocations(settings.allocations)
        self.settings = msgspec.structs.replace(settings, allocations=grants)

    def allocations(self, grants: tuple[Allocation, ...]) -> tuple[Allocation, ...]:
        of = self.pseudonyms.of
        return tuple(msgspec.structs.replace(g, account=of("account", g.account)) for g in grants)

    def rows(self, kind: str, lines: ParsedRows) -> ParsedRows:
        """Mask rows before they are reconciled, so that conflicts are worded with pseudonyms."""
        lines = self._gpu_users(lines) if kind == GPUS else lines
        files = [self.pseudonyms.file_name(name) for name in lines.files]
        return lines._replace(
            files=pl.Series("file", files, pl.String), problems=_withheld(lines.problems)
        )

    def table(self, kind: str, table: ParseReport) -> ParseReport:
        """Mask the free text of a reconciled table, and of the warnings made in reconciling it."""
        warnings, asides = (
            list(map(without_example, each)) for each in (table.warnings, table.asides)
        )
        table = replace(table, warnings=warnings, asides=asides, _listed=_withheld(table._listed))
        if kind == JOBS:
            return self._job_names(cast("Jobs", table))
        return self._causes(cast("Causes", table)) if kind == CAUSES else table

    def _gpu_users(self, lines: ParsedRows) -> ParsedRows:
        """Mask each name in a GPU's list, so that a user has the same pseudonym as in jobs."""
        from logparse.gpus.records import USER_SEPARATOR

        rows = lines.rows
        if not rows.height or not rows["users"].count():
            return lines
        lists = rows["users"].unique().drop_nulls()
        split = [listed.split(USER_SEPARATOR) for listed in lists]
        names = pl.Series(list({name for listed in split for name in listed}))
        hidden = dict(zip(names, self.pseudonyms.labels("user", names), strict=True))
        joined = [USER_SEPARATOR.join(hidden[name] for name in listed) for listed in split]
        users = rows["users"].replace_strict(lists, pl.Series(joined, dtype=lists.dtype))
        return lines._replace(rows=beside(rows.drop("users"), users))

    def _job_names(self, jobs: "Jobs") -> "Jobs":
        """Mask runs as they are read, since the cache has them as the logs do."""
        masked = []
        for kind in _LABELS:
            if len(names := jobs.labels(kind)):
                hidden = self.pseudonyms.labels(kind, names)
                masked.append(pl.col(kind).replace_strict(names, hidden, default=None))
        return jobs.with_columns(*masked, self.pseudonyms.when_read("job", pl.col("name")))

    def _causes(self, causes: "Causes") -> "Causes":
        """Withhold why nodes are down. Why jobs wait is in the scheduler's codes, which stay."""
        reason = pl.when(pl.col("reason").is_not_null()).then(pl.lit(WITHHELD))
        return replace(causes, rows=causes.rows.with_columns(reason=reason))

    def organization(self, whole: Organization) -> Organization:
        """The same tree of pseudonyms. Real names and addresses are dropped."""
        of = self.pseudonyms.of

        def extras(values: Mapping[str, str]) -> dict[str, str]:
            return {key: of("label", f"{key}={value}") for key, value in values.items()}

        people = {of("user", k): Person(extras=extras(p.extras)) for k, p in whole.people.items()}
        accounts = {
            of("account", key): each._replace(
                name=None,
                parent=each.parent and of("account", each.parent),
                pis=tuple(of("user", login) for login in each.pis),
                extras=extras(each.extras),
            )
            for key, each in whole.accounts.items()
        }
        groups = {of("group", key): of("account", unit) for key, unit in whole.groups.items()}
        return replace(
            whole,
            people=people,
            accounts=accounts,
            groups=groups,
            accounts_as_groups={of("account", key): of("group", key) for key in whole.groups},
            remarks=tuple(map(self.fault, whole.remarks)),
            root=of("account", whole.root),
        )

    def fault(self, message: str) -> str:
        """Withhold what a message about a CSV file quotes of it."""
        return _QUOTED.sub(WITHHELD, message)

    def skipped(self, skipped: list[Skipped]) -> list[Skipped]:
        names = self.pseudonyms
        return sorted(Skipped(names.file_name(f), names.skip_reason(why)) for f, why in skipped)

    def listings(self, listings: list[Listing]) -> list[Listing]:
        """Drop the names that lead from a row to its line. Paths stay, to guard the input."""
        return [
            replace(item, files=[file._replace(name="") for file in item.files], skipped=[])
            for item in listings
        ]


def _withheld(problems: pl.DataFrame) -> pl.DataFrame:
    """Drop the lines from a table of problems, and what their reasons quote of them."""
    return problems.with_columns(reason=unquoted(pl.col("reason")), text=pl.lit(None, pl.String))
