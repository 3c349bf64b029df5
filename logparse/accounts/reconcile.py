"""Joining the accounts of every file into one tree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from logparse.accounts.reader import SCHEMA
from logparse.parse_report import ParseReport, conflict_problems, line_counts
from logparse.problems import REJECTED, problems
from logparse.segment import ParsedRows, join


@dataclass(frozen=True, eq=False)
class Accounts(ParseReport):
    rows: pl.DataFrame  # `file` and the reader's SCHEMA; one for each account, and without loops


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Accounts:
    """Of the lines about one account, the last is kept. So clusters in one folder share a tree."""
    rows = join([lines.rows], SCHEMA)  # where every line was rejected, there are no columns yet
    is_last = pl.col("account").is_last_distinct()
    lost, rows = rows.filter(~is_last), rows.filter(is_last)
    kept = lost.select("account").join(rows, "account", maintain_order="left")
    differs = lost["parent"].ne_missing(kept["parent"])
    conflicts = conflict_problems(
        lines.files, lost.filter(differs), kept.filter(differs), "account", pl.lit("parent differs")
    )
    rings = loops_in(dict(rows.select("account", "parent").rows()))
    is_looped = pl.col("account").is_in([account for ring in rings for account in ring])
    looped = problems(rows.filter(is_looped), REJECTED, "the account is its own ancestor")
    rows, listed = rows.filter(~is_looped), pl.concat([lines.problems, looped])
    counts = line_counts(lines.members, listed, lost.height, conflicts.height, rows.height)
    return Accounts(counts, lines.files, zone, [], pl.concat([listed, conflicts]), rows)


def loops_in(parents: Mapping[str, str | None]) -> Iterator[list[str]]:
    """Each ring of accounts that are their own ancestors."""
    done: set[str] = set()
    for start in parents:
        trail: dict[str, int] = {}
        key: str | None = start
        while key is not None and key in parents and key not in done and key not in trail:
            trail[key] = len(trail)
            key = parents[key]
        if key is not None and key in trail:
            yield list(trail)[trail[key] :]
        done.update(trail)
