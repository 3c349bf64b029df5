"""The text of `sacct --parsable2` to records, and back."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

from clusteruse.collect.records import SchedulerError, excerpt, whole_number

# JobName is free text, so it comes last.
FIELDS = (
    *("JobID", "JobIDRaw", "Cluster", "User", "Group", "Account", "Partition", "QOS"),
    *("State", "ExitCode", "Submit", "Eligible", "Start", "End", "ElapsedRaw", "TimelimitRaw"),
    *("NNodes", "NCPUS", "ReqMem", "AllocTRES", "TotalCPU", "NTasks", "MaxRSS"),
    *("TRESUsageInTot", "CPUTimeRAW", "JobName"),
)
_NO_TIME = ("Unknown", "None", "", "0")
_YEAR_9999 = 253_370_764_800


class Key(NamedTuple):
    """What slurmdbd knows a record by. Each attempt of a requeued job has its own `submit`."""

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

    @property
    def day(self) -> date | None:
        """The day in UTC on which it ended."""
        return None if self.end is None else datetime.fromtimestamp(self.end, UTC).date()


def parse_records(text: str, delimiter: str = "|") -> list[Record]:
    """Read a header and rows of FIELDS. A line without the delimiter continues a name."""
    header, *lines = text.removesuffix("\n").split("\n")
    if tuple(header.split(delimiter)) != FIELDS:
        raise SchedulerError(f"not the expected header: {excerpt(header.replace(delimiter, '|'))}")
    rows: list[list[str]] = []
    for line in lines:
        if delimiter in line or not rows:
            rows.append(line.split(delimiter, len(FIELDS) - 1))
        else:
            rows[-1][-1] += f" {line}"

    records: list[Record] = []
    for row in rows:
        line = "|".join(row).replace("\r", " ")
        if len(row) != len(FIELDS):
            raise SchedulerError(f"not a job: {excerpt(line)}")
        values = dict(zip(FIELDS, row, strict=True))
        number, _, step = values["JobIDRaw"].partition(".")
        if not step:
            key = Key(values["Cluster"], whole_number(number, "JobIDRaw"), _time(values, "Submit"))
            records.append(Record(key, _time(values, "Start"), _time(values, "End"), line, {}))
        elif records:
            records[-1].steps[step] = line
        else:
            raise SchedulerError(f"a step without its job: {excerpt(line)}")
    return records


def format_records(records: Iterable[Record]) -> str:
    """The same records give the same text, in whatever order they come."""
    lines = ["|".join(FIELDS)]
    for record in sorted(records, key=lambda r: (r.key.submit or 0, r.key.number, r.line)):
        lines += [record.line, *record.steps.values()]
    return "\n".join(lines) + "\n"


def _time(values: dict[str, str], field: str) -> int | None:
    text = values[field]
    if text in _NO_TIME:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 12 and int(text) < _YEAR_9999):
        raise SchedulerError(f"{field} of job {values['JobID']} is {excerpt(text)}, not an epoch")
    return int(text)
