"""The text of `sacct --parsable2` to records, and back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import NamedTuple

from clusteruse.collect.records import SchedulerError, excerpt, whole_number

# Typed fields follow the names of the reservation and the WCKey, so that a "|" in JobName, which
# comes last, can be read in only one way.
FIELDS = (
    *("JobID", "JobIDRaw", "Cluster", "User", "Group", "Account", "Partition", "QOS"),
    *("State", "ExitCode", "Submit", "Eligible", "Start", "End", "ElapsedRaw", "TimelimitRaw"),
    *("NNodes", "NCPUS", "ReqMem", "AllocTRES", "TotalCPU", "NTasks", "MaxRSS"),
    *("TRESUsageInTot", "CPUTimeRAW", "Reservation", "WCKey", "Reason", "Suspended"),
    *("DerivedExitCode", "Flags", "Priority", "ReqCPUS", "ConsumedEnergyRaw", "ReqTRES"),
    *("NodeList", "JobName"),
)
# Records cannot be filed without these. A Slurm or an older file may lack any other.
NEEDED = frozenset({"JobID", "JobIDRaw", "Cluster", "Submit", "Start", "End", "JobName"})
_NO_TIME = ("Unknown", "None", "", "0")
_YEAR_9999 = 253_370_764_800


class Key(NamedTuple):
    """What slurmdbd knows a record by. Each attempt or size of a job has its own `submit`."""

    cluster: str
    number: int
    submit: int | None


@dataclass(frozen=True)
class Record:
    """One attempt at a job, with its steps."""

    key: Key
    start: int | None
    end: int | None
    line: str
    steps: dict[str, str]  # each step's line, by its id
    fields: tuple[str, ...]  # of those lines

    @property
    def run(self) -> tuple[Key, int | None]:
        return self.key, self.start

    @property
    def day(self) -> date | None:
        """The day in UTC on which it ended."""
        return None if self.end is None else datetime.fromtimestamp(self.end, UTC).date()


def parse_records(text: str, delimiter: str = "|") -> list[Record]:
    """Read headers, each followed by its rows."""
    records: list[Record] = []
    for fields, row in _rows(text, delimiter):
        line = "|".join([*(cell.replace("|", "%7C") for cell in row[:-1]), row[-1]])
        line = line.replace("\r", " ")
        if len(row) != len(fields):
            raise SchedulerError(f"not a job: {excerpt('|'.join(row))}")
        values = dict(zip(fields, row, strict=True))
        number, _, step = values["JobIDRaw"].partition(".")
        if not step:
            key = Key(values["Cluster"], whole_number(number, "JobIDRaw"), _time(values, "Submit"))
            start, end = _time(values, "Start"), _time(values, "End")
            records.append(Record(key, start, end, line, {}, fields))
        elif records and records[-1].fields == fields:
            records[-1].steps[step] = line
        else:
            raise SchedulerError(f"a step without its job: {excerpt(line)}")
    return records


def _rows(text: str, delimiter: str) -> list[tuple[tuple[str, ...], list[str]]]:
    """Each row's header and cells. A line break within a cell becomes a space."""
    fields: tuple[str, ...] = ()
    rows: list[tuple[tuple[str, ...], list[str]]] = []
    for line in text.removesuffix("\n").split("\n"):
        # Only sacct's own output, with its random delimiter, has rows that go on over lines.
        last = rows[-1][1] if rows and delimiter != "|" else None
        if last and (len(last) < len(fields) or delimiter not in line):
            last[-1:] = f"{last[-1]} {line}".split(delimiter, len(fields) - len(last))
        elif not fields or line.startswith(f"JobID{delimiter}"):
            fields = tuple(line.split(delimiter))
            if not (NEEDED.issubset(fields) and (fields[0], fields[-1]) == ("JobID", "JobName")):
                raise SchedulerError(f"not the expected header: {excerpt('|'.join(fields))}")
        else:
            rows.append((fields, line.split(delimiter, len(fields) - 1)))
    return rows


def format_records(records: Iterable[Record]) -> str:
    """The same records give the same text, in whatever order they come.

    Those with other fields go under a header of their own, since an empty cell would say that a
    job had no such value.
    """
    lines: list[str] = []
    fields = None
    for record in sorted(
        records, key=lambda r: (r.fields, r.key.submit or 0, r.key.number, r.line)
    ):
        if record.fields != fields:
            lines.append("|".join(fields := record.fields))
        lines += [record.line, *record.steps.values()]
    return "".join(f"{line}\n" for line in lines)


def merged(old: Record, new: Record) -> Record:
    """One run as it is on file and as sacct gives it now, with every field and step of both."""
    # slurmdbd may purge steps before their jobs, and the job's TotalCPU goes with them.
    purged = not old.steps.keys() <= new.steps.keys()
    if old.fields == new.fields and not purged:
        return new
    lesser, better = (new, old) if purged else (old, new)
    names = dict.fromkeys((*FIELDS, *old.fields))
    present = {*old.fields, *new.fields} - {"JobName"}
    fields = (*(name for name in names if name in present), "JobName")

    def cells(record: Record, step: str | None) -> dict[str, str]:
        line = record.line if step is None else record.steps.get(step, "")
        values = line.split("|", len(record.fields) - 1) if line else ()
        return dict(zip(record.fields, values, strict=False))

    def row(step: str | None) -> str:
        values = cells(lesser, step) | cells(better, step)
        return "|".join(values.get(name, "") for name in fields)

    steps = {step: row(step) for step in better.steps | lesser.steps}
    return replace(better, line=row(None), steps=steps, fields=fields)


def _time(values: dict[str, str], field: str) -> int | None:
    text = values[field]
    if text in _NO_TIME:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 12 and int(text) < _YEAR_9999):
        raise SchedulerError(f"{field} of job {values['JobID']} is {excerpt(text)}, not an epoch")
    return int(text)
