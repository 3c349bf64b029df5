"""The questions that sacct is asked."""

import os
import re
import secrets
import time
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from clusteruse.collect.jobs.records import FIELDS, NEEDED, Key, Record, parse_records
from clusteruse.collect.records import SchedulerError
from clusteruse.collect.running import output_of

_COMMAND = ("sacct", "--allusers", "--duplicates", "--parsable2", "--noconvert", "--local")
# Unless states are named, sacct leaves out jobs that ended without ever becoming eligible.
_EVERY_STATE = "--state=BF,CA,CD,DL,F,NF,OOM,PD,PR,R,RQ,RS,RV,S,TO"
_FILTERS = ("SACCT_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML")
# SLURM_BITSTR_LEN=0 keeps a long list of array tasks from being cut short.
_VARIABLES = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC0"}
_JOBS_AT_ONCE = 500


class Sacct:
    """The questions of one pull. Each call may take `timeout` seconds, or raises SchedulerError."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.lacking: list[str] = []  # the fields that this release of Slurm has refused

    def ended_on(self, day: date) -> list[Record]:
        """The records that ended on a day that is over, in UTC."""
        records = self._since(day, f"{day + timedelta(days=1)}T00:00:00")
        return self._with_every_step([record for record in records if record.day == day], day)

    def ended_since_or_open(self, day: date) -> list[Record]:
        """The records that ended since the day began, or have not ended."""
        records = self._since(day, "now")
        return self._with_every_step([r for r in records if r.day is None or r.day >= day], day)

    def look_up(self, keys: Collection[Key]) -> list[Record]:
        """Those of these records that slurmdbd still has, whenever they ran."""
        wanted, numbers = set(keys), sorted({key.number for key in keys})
        found = []
        for first in range(0, len(numbers), _JOBS_AT_ONCE):
            listed = ",".join(map(str, numbers[first : first + _JOBS_AT_ONCE]))
            found += [record for record in self._ask(f"--jobs={listed}") if record.key in wanted]
        return found

    def _since(self, day: date, end: str) -> list[Record]:
        return self._ask(_EVERY_STATE, f"--starttime={day}T00:00:00", f"--endtime={end}")

    def _with_every_step(self, records: list[Record], day: date) -> list[Record]:
        """sacct drops the steps outside its window, and their share of the job's TotalCPU."""
        midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        found = self.look_up([r.key for r in records if r.start and r.start <= midnight])
        whole = {record.run: record for record in found}
        return [whole.get(record.run, record) for record in records]

    def _ask(self, *selection: str) -> list[Record]:
        # sacct escapes nothing. With a delimiter that no name holds, no name can pose as a row.
        delimiter = f"<{secrets.token_hex(4)}>"
        fields = [field for field in FIELDS if field not in self.lacking]
        command = (*_COMMAND, f"--delimiter={delimiter}", f"--format={','.join(fields)}")
        env = {key: value for key, value in os.environ.items() if not key.startswith(_FILTERS)}
        deadline = time.monotonic() + self._timeout
        try:
            output = output_of((*command, *selection), env | _VARIABLES, deadline)
        except SchedulerError as error:
            refused = re.search(r'Invalid field requested: "(\w+)"', str(error))
            if not refused or refused[1] not in set(fields) - NEEDED:
                raise
            self.lacking.append(refused[1])
            return self._ask(*selection)
        try:
            if output and not output.endswith("\n"):
                raise SchedulerError("it ends in the middle of a line")
            return parse_records(output, delimiter)
        except SchedulerError as error:
            raise SchedulerError(f"cannot read the output of sacct: {error}") from error
