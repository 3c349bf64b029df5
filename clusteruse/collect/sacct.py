"""Query Slurm's `sacct`, and parse, merge and format its records."""

import re
import secrets
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from clusteruse.collect.running import SchedulerError, environment, excerpt, run_command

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
REQUIRED_FIELDS = frozenset({"JobID", "JobIDRaw", "Cluster", "Submit", "Start", "End", "JobName"})
_NO_TIME = ("Unknown", "None", "", "0")
_YEAR_9999 = 253_370_764_800

_COMMAND = ("sacct", "--allusers", "--duplicates", "--parsable2", "--noconvert", "--local")
# Unless states are named, sacct leaves out jobs that ended without ever becoming eligible.
_EVERY_STATE = "--state=BF,CA,CD,DL,F,NF,OOM,PD,PR,R,RQ,RS,RV,S,TO"
_FILTERS = ("SACCT_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML")
# SLURM_BITSTR_LEN=0 keeps a long list of array tasks from being cut short.
_VARIABLES = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC0"}
_JOBS_AT_ONCE = 500


class Key(NamedTuple):
    """The key of a record in slurmdbd. Each attempt or size of a job has its own `submit`."""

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
        """The day in UTC on which the run ended."""
        return None if self.end is None else datetime.fromtimestamp(self.end, UTC).date()


def parse_records(text: str, delimiter: str = "|") -> list[Record]:
    """Parse `sacct --parsable2` output, which may have several headers."""
    records: list[Record] = []
    for fields, row in _rows(text, delimiter):
        line = "|".join([*(cell.replace("|", "%7C") for cell in row[:-1]), row[-1]])
        line = line.replace("\r", " ")
        if len(row) != len(fields):
            raise SchedulerError(f"not a job: {excerpt('|'.join(row))}")
        values = dict(zip(fields, row, strict=True))
        number, _, step = values["JobIDRaw"].partition(".")
        if not step:
            if not re.fullmatch(r"[0-9]{1,19}", number):
                raise SchedulerError(f"JobIDRaw is {excerpt(number)}, not a count")
            key = Key(values["Cluster"], int(number), _time(values, "Submit"))
            start, end = _time(values, "Start"), _time(values, "End")
            records.append(Record(key, start, end, line, {}, fields))
        elif records and records[-1].fields == fields:
            records[-1].steps[step] = line
        else:
            raise SchedulerError(f"a step without its job: {excerpt(line)}")
    return records


def _rows(text: str, delimiter: str) -> list[tuple[tuple[str, ...], list[str]]]:
    """Split text into each row's header and cells. A line break within a cell becomes a space."""
    fields: tuple[str, ...] = ()
    rows: list[tuple[tuple[str, ...], list[str]]] = []
    for line in text.removesuffix("\n").split("\n"):
        # Only sacct's own output, with its random delimiter, has rows that go on over lines.
        last = rows[-1][1] if rows and delimiter != "|" else None
        if last and (len(last) < len(fields) or delimiter not in line):
            last[-1:] = f"{last[-1]} {line}".split(delimiter, len(fields) - len(last))
        elif not fields or line.startswith(f"JobID{delimiter}"):
            fields = tuple(line.split(delimiter))
            if not (
                REQUIRED_FIELDS.issubset(fields) and (fields[0], fields[-1]) == ("JobID", "JobName")
            ):
                raise SchedulerError(f"not the expected header: {excerpt('|'.join(fields))}")
        else:
            rows.append((fields, line.split(delimiter, len(fields) - 1)))
    return rows


def format_records(records: Iterable[Record]) -> str:
    """Format records as sacct does, in an order that does not depend on the order given.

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


def merge_records(old: Record, new: Record) -> Record:
    """Merge a run as it is on file with sacct's new answer, keeping all fields and steps."""
    # slurmdbd may purge steps before their jobs, and the job's TotalCPU goes with them.
    purged = not old.steps.keys() <= new.steps.keys()
    if old.fields == new.fields and not purged:
        return new
    fallback, preferred = (new, old) if purged else (old, new)
    names = dict.fromkeys((*FIELDS, *old.fields))
    present = {*old.fields, *new.fields} - {"JobName"}
    fields = (*(name for name in names if name in present), "JobName")

    def cells(record: Record, step: str | None) -> dict[str, str]:
        line = record.line if step is None else record.steps.get(step, "")
        values = line.split("|", len(record.fields) - 1) if line else ()
        return dict(zip(record.fields, values, strict=False))

    def row(step: str | None) -> str:
        values = cells(fallback, step) | cells(preferred, step)
        return "|".join(values.get(name, "") for name in fields)

    steps = {step: row(step) for step in preferred.steps | fallback.steps}
    return replace(preferred, line=row(None), steps=steps, fields=fields)


def _time(values: dict[str, str], field: str) -> int | None:
    text = values[field]
    if text in _NO_TIME:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 12 and int(text) < _YEAR_9999):
        raise SchedulerError(f"{field} of job {values['JobID']} is {excerpt(text)}, not an epoch")
    return int(text)


class Sacct:
    """The queries of one pull. Each may take `timeout` seconds, or raises SchedulerError."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.missing_fields: list[str] = []  # the fields that this release of Slurm has refused

    def ended_on(self, day: date) -> list[Record]:
        """The records that ended on a day that is over, in UTC."""
        records = self._since(day, f"{day + timedelta(days=1)}T00:00:00")
        return self._with_every_step([record for record in records if record.day == day], day)

    def ended_since_or_open(self, day: date) -> list[Record]:
        """The records that ended since the day began, or have not ended."""
        records = self._since(day, "now")
        return self._with_every_step([r for r in records if r.day is None or r.day >= day], day)

    def look_up(self, keys: Collection[Key]) -> list[Record]:
        """Fetch records by key, whenever they ran. Those that slurmdbd has purged are left out."""
        wanted, numbers = set(keys), sorted({key.number for key in keys})
        records = []
        for first in range(0, len(numbers), _JOBS_AT_ONCE):
            listed = ",".join(map(str, numbers[first : first + _JOBS_AT_ONCE]))
            records += self._query(f"--jobs={listed}")
        return [record for record in records if record.key in wanted]

    def _since(self, day: date, end: str) -> list[Record]:
        return self._query(_EVERY_STATE, f"--starttime={day}T00:00:00", f"--endtime={end}")

    def _with_every_step(self, records: list[Record], day: date) -> list[Record]:
        """Fetch again the runs that began earlier, as sacct drops steps outside its window.

        Those steps' share of the job's TotalCPU would be lost too.
        """
        midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        refetched = self.look_up([r.key for r in records if r.start and r.start <= midnight])
        whole = {record.run: record for record in refetched}
        return [whole.get(record.run, record) for record in records]

    def _query(self, *selection: str) -> list[Record]:
        # sacct escapes nothing. With a delimiter that no name holds, no name can pose as a row.
        delimiter = f"<{secrets.token_hex(4)}>"
        fields = [field for field in FIELDS if field not in self.missing_fields]
        command = (*_COMMAND, f"--delimiter={delimiter}", f"--format={','.join(fields)}")
        env = environment(_FILTERS, **_VARIABLES)
        deadline = time.monotonic() + self._timeout
        try:
            output = run_command((*command, *selection), env, deadline)
        except SchedulerError as error:
            refused = re.search(r'Invalid field requested: "(\w+)"', str(error))
            if not refused or refused[1] not in set(fields) - REQUIRED_FIELDS:
                raise
            self.missing_fields.append(refused[1])
            return self._query(*selection)
        try:
            if output and not output.endswith("\n"):
                raise SchedulerError("it ends in the middle of a line")
            return parse_records(output, delimiter)
        except SchedulerError as error:
            raise SchedulerError(f"cannot read the output of sacct: {error}") from error
