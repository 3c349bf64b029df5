"""The questions that sacct is asked. Each may take `timeout` seconds, or raises SchedulerError."""

import os
import secrets
import time
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from clusteruse.collect.jobs.records import FIELDS, Key, Record, parse_records
from clusteruse.collect.records import SchedulerError
from clusteruse.collect.running import output_of

_COMMAND = ("sacct", "--allusers", "--duplicates", "--parsable2", "--noconvert", "--local")
# Unless states are named, sacct leaves out jobs that ended without ever becoming eligible.
_EVERY_STATE = "--state=BF,CA,CD,DL,F,NF,OOM,PD,PR,R,RQ,RS,RV,S,TO"
_FILTERS = ("SACCT_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML")
# SLURM_BITSTR_LEN=0 keeps a long list of array tasks from being cut short.
_VARIABLES = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC0"}
_JOBS_AT_ONCE = 500


def ended_on(day: date, timeout: float) -> list[Record]:
    """The records that ended on a day that is over, in UTC."""
    records = _ask(timeout, _EVERY_STATE, *_window(day, f"{day + timedelta(days=1)}T00:00:00"))
    return _with_every_step([record for record in records if record.day == day], day, timeout)


def ended_since_or_open(day: date, timeout: float) -> list[Record]:
    """The records that ended since the day began, or have not ended."""
    records = _ask(timeout, _EVERY_STATE, *_window(day, "now"))
    return _with_every_step([r for r in records if r.day is None or r.day >= day], day, timeout)


def look_up(keys: Collection[Key], timeout: float) -> dict[Key, Record]:
    """Those of these records that slurmdbd still has, whenever they ran."""
    wanted, numbers = set(keys), sorted({key.number for key in keys})
    found: dict[Key, Record] = {}
    for first in range(0, len(numbers), _JOBS_AT_ONCE):
        listed = ",".join(map(str, numbers[first : first + _JOBS_AT_ONCE]))
        found |= {r.key: r for r in _ask(timeout, f"--jobs={listed}") if r.key in wanted}
    return found


def _window(day: date, end: str) -> tuple[str, str]:
    return f"--starttime={day}T00:00:00", f"--endtime={end}"


def _with_every_step(records: list[Record], day: date, timeout: float) -> list[Record]:
    """sacct drops the steps outside its window, and their share of the job's TotalCPU with them."""
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
    whole = look_up([r.key for r in records if r.start and r.start <= midnight], timeout)
    return [whole.get(record.key, record) for record in records]


def _ask(timeout: float, *selection: str) -> list[Record]:
    # sacct escapes nothing. With a delimiter that no name holds, no name can pose as a row.
    delimiter = f"<{secrets.token_hex(4)}>"
    command = (*_COMMAND, f"--delimiter={delimiter}", f"--format={','.join(FIELDS)}", *selection)
    env = {key: value for key, value in os.environ.items() if not key.startswith(_FILTERS)}
    output = output_of(command, env | _VARIABLES, time.monotonic() + timeout)
    try:
        if output and not output.endswith("\n"):
            raise SchedulerError("it ends in the middle of a line")
        return parse_records(output, delimiter)
    except SchedulerError as error:
        raise SchedulerError(f"cannot read the output of sacct: {error}") from error
