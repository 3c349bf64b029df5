"""Allocations from a CSV file, with numbers and dates as a spreadsheet writes them."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path

import polars as pl

from clusteruse.charging import MEASURES, MOST_GRANTED, Allocation
from clusteruse.errors import InputError
from clusteruse.settings import Settings
from clusteruse.sheets import Row, read_sheet, refuse
from clusteruse.words import listed
from logparse.times import OPEN_DATE, date_order_of, read_job_times

MOST_ALLOCATIONS = 20_000
_SYNONYMS = {"project": "account", "cpu_hours": "core_hours", "corehours": "core_hours"}
_SYNONYMS |= {"start": "from", "start_date": "from", "end": "to", "end_date": "to"}
_AROUND = "$€£¥ "
_NOTHING = ("", "-", "–")
_TOTALS = ("", "total", "totals", "grand total", "sum")  # the account of a row of sums
_WRITTEN = {
    mark: re.compile(
        rf"([0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '’_][0-9]{{2,3}})*[{other} '’_][0-9]{{3}})"
        rf"(?:[{mark}]([0-9]+))?([eE]\+?[0-9]{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


def read_allocations(path: Path, settings: Settings) -> tuple[Allocation, ...]:
    """A row gives an allocation for each of its amounts. Other columns are passed over."""
    sheet = read_sheet(path, ("account", "from", "to"), _SYNONYMS)
    if not (measures := [key for key in MEASURES if key in sheet.headings]):
        raise InputError(f"{path}: the header must name one of {', '.join(MEASURES)}")
    if len(sheet.rows) > MOST_ALLOCATIONS:
        raise InputError(f"{path}: more than {MOST_ALLOCATIONS:,} rows")
    days = _days({row.cells[key] for row in sheet.rows for key in ("from", "to")}, settings)
    readings = (_readings(row.cells[key]) for row in sheet.rows for key in measures)
    marks = {mark for each in readings if len(each) == 1 for mark in each}

    def of_row(row: Row) -> Iterator[Allocation]:
        cells, cluster = row.cells, row.cells.get("cluster") or None
        if not cells["from"] + cells["to"] and cells["account"].lower().strip(":") in _TOTALS:
            return
        if not cells["account"]:
            raise ValueError("it has no account")
        if cluster and settings.cluster_names and cluster not in settings.cluster_names:
            raise ValueError(f"cluster {cluster!r} is none of {listed(settings.cluster_names)}")
        start, end = (_day(cells[key], key, days) for key in ("from", "to"))
        amounts = {k: _amount(cells[k], k, marks) for k in measures if cells[k] not in _NOTHING}
        if not amounts:
            raise ValueError(f"it has no {' or '.join(measures)}")
        for key, amount in amounts.items():
            if amount:
                yield Allocation(
                    cells["account"], start=start, end=end, cluster=cluster, **{key: amount}
                )

    lines: dict[Allocation, int] = {}
    faults = []
    for row in sheet.rows:
        try:
            for allocation in of_row(row):
                if (first := lines.setdefault(allocation, row.line)) != row.line:
                    raise ValueError(f"it repeats line {first}; for two grants, write their sum")
        except ValueError as error:
            faults.append(sheet.at(row.line, str(error)))
    refuse(faults)
    return tuple(lines)


def _days(texts: set[str], settings: Settings) -> dict[str, datetime | None]:
    order = date_order_of(texts) or settings.date_order
    written = pl.Series(sorted(texts), dtype=pl.String)
    return dict(zip(written, read_job_times(written, order, [""])["value"], strict=True))


def _day(text: str, column: str, days: dict[str, datetime | None]) -> date:
    if time := days[text]:
        return time.date()
    is_open = (found := OPEN_DATE.match(text)) and max(map(int, found.groups())) <= 12
    cause = "could be day-first or month-first; set date_order, or" if is_open else "is no date;"
    raise ValueError(f"`{column}` {text[:40]!r} {cause} write it as 2026-01-31")


def _readings(text: str) -> dict[str, float]:
    """What a number is with each decimal mark that it can have."""
    matches = {mark: each.fullmatch(text.strip(_AROUND)[:40]) for mark, each in _WRITTEN.items()}
    return {
        mark: float(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}{found[3] or ''}")
        for mark, found in matches.items()
        if found
    }


def _amount(text: str, column: str, marks: set[str]) -> float:
    """`marks` are the decimal marks that the file's other numbers show it to have."""
    readings = _readings(text)
    if len(set(readings.values())) > 1:
        if len(marks) != 1:
            either = " or ".join(f"{each:.15g}" for each in sorted(readings.values()))
            raise ValueError(f"{column} {text!r} is ambiguous; write {either}")
        readings = {mark: readings[mark] for mark in marks}
    if not readings or (amount := max(readings.values())) > MOST_GRANTED:
        raise ValueError(f"{column} {text[:40]!r} is no amount; write it as 2000000 or 1500.50")
    return amount
