"""Pull Slurm's history into a folder that has been set up: the newest first, a day at a time.

STATUS says how far that has come, to the next pull and to the page. Each step takes the folder's
lock and reads it anew, so any number of processes may pull, and stop at any point.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from clusteruse.collect import sacctmgr
from clusteruse.collect.accounts import with_accounts
from clusteruse.collect.jobs import (
    ForeignFile,
    JobFolder,
    own_lines,
    pull_day,
    pull_recent,
    reported,
)
from clusteruse.collect.running import Outcome, SchedulerError
from clusteruse.collect.sacct import Sacct
from clusteruse.collect.stopping import pause
from logparse.events import lines
from logparse.events.lines import Collector, Interval, Line, Pulled, midnight

STATUS = "collector.jsonl"
_PROGRESS_SECONDS = 5
_DAY = timedelta(days=1)
_OVERLAP = timedelta(days=2)  # events can reach slurmdbd late, as jobs can


def read_status(folder: Path) -> Collector | None:
    """None unless the folder has been set up. Raises ForeignFile or OSError."""
    match _read(folder / STATUS):
        case []:
            return None
        case [Collector() as status]:
            return status
    raise ForeignFile(f"{folder / STATUS} is not the collector's; give it another name")


def write_status(folder: Path, status: Collector) -> None:
    """The caller holds the folder's lock."""
    JobFolder(folder).replace(folder / STATUS, lines.encode(status))


def _read(file: Path) -> list[Line]:
    return own_lines(file, lines.decode)


@dataclass(frozen=True)
class History:
    path: Path
    timeout: float  # for each command, and for the lock
    on_step: Callable[[Collector], None] = lambda _: None

    def pull(self, now: datetime, since: date | None = None) -> Outcome:
        """Pull what is new, and then what is missing. `since` is a day to read again from."""
        now, messages = now.astimezone(UTC).replace(microsecond=0), list[str]()
        warnings: list[str] = []
        outcome = reported(self.path, lambda: self._pull(now, since, messages, warnings))
        said = warnings + messages + outcome.messages
        return Outcome(outcome.line, outcome.failed or bool(messages), said)

    def _pull(
        self, now: datetime, since: date | None, messages: list[str], warnings: list[str]
    ) -> str:
        folder, sacct, today = JobFolder(self.path), Sacct(self.timeout), now.date()
        access = sacctmgr.access(self.timeout)
        with self._step() as status:
            status = _with_access(status, access, since)
            if since is None and (first := _first_unpurged(status, access, now)):
                warnings.append(f"slurmdbd purges old jobs, so the history begins on {first}")
                status = replace(status, jobs_from=first)
            self._save(status)
            if status.jobs_from is None:
                return "Slurm has no slurmdbd, so there is no history to pull"
            line = pull_recent(folder, sacct, today, since or today)
            reached = min(status.jobs_reached or today, since or today)
            self._save(replace(status, jobs_reached=reached, jobs_until=now))
        warnings += with_accounts(Outcome(), self.path, self.timeout).messages
        day, first = today, status.jobs_from
        while day >= first:
            if day == today or (day + _DAY).day == 1:
                with self._step() as status:
                    try:
                        if not messages and lines.HIDDEN_EVENTS not in access.hidden:
                            self._pull_events(access, max(day.replace(day=1), first), now)
                    except (SchedulerError, ForeignFile) as error:
                        messages.append(f"past outages are left for the next pull: {error}")
            if day < reached:
                with self._step() as status:
                    if status.jobs_reached == day + _DAY:
                        pull_day(folder, sacct, day)
                        self._save(replace(status, jobs_reached=day))
            day -= _DAY
        return line

    @contextlib.contextmanager
    def _step(self) -> Iterator[Collector]:
        """Hold the lock for one step, and then leave slurmdbd alone for as long as that took."""
        with JobFolder(self.path).locked(self.timeout):
            started = time.monotonic()
            if (status := read_status(self.path)) is None:
                raise ForeignFile(f"{self.path / STATUS} has gone; run `clusteruse init` again")
            yield status
        pause(time.monotonic() - started)

    def _save(self, status: Collector) -> Collector:
        write_status(self.path, status)
        self.on_step(status)
        return status

    def _pull_events(self, access: sacctmgr.Access, first: date, now: datetime) -> None:
        """Bring one month's file up to date, from a day in it on."""
        file = self.path / f"events-{first:%Y-%m}.jsonl"
        start, month_end = (
            midnight(first),
            midnight((first.replace(day=28) + 4 * _DAY).replace(day=1)),
        )
        # Purged time must not pass for time without an outage, nor replace what is on file.
        start = max([start, *(midnight(each.first_day(now)) for each in access.event_purges)])
        end = min(month_end, now)
        if start >= end:
            return
        old = [line for line in _read(file) if not isinstance(line, Collector)]
        for pulled in (line for line in old if isinstance(line, Pulled)):
            if pulled.start <= start < pulled.end:
                start = max(start, midnight((min(pulled.end, now) - _OVERLAP).date()))
                if pulled.end == month_end and now > month_end + _OVERLAP:
                    return
        before = [replace(each, end=min(each.end, start)) for each in old if each.start < start]
        new = sacctmgr.events(access.cluster, start, end, self.timeout)
        JobFolder(self.path).replace(file, b"".join(map(lines.encode, _joined(before + new))))


def progress_lines(before: Collector, say: Callable[[str], None]) -> Callable[[Collector], None]:
    """Report a pull's progress every few seconds, and its end."""
    said_at, is_arriving = -math.inf, bool(before.progress)

    def report(status: Collector) -> None:
        nonlocal said_at, is_arriving
        if status.progress and time.monotonic() - said_at > _PROGRESS_SECONDS:
            said_at = time.monotonic()
            say(status.progress)
        elif is_arriving and not status.progress:
            say(f"The history is complete, back to {status.jobs_from}.")
        is_arriving = bool(status.progress)

    return report


def _with_access(status: Collector, access: sacctmgr.Access, since: date | None) -> Collector:
    if status.cluster not in (None, access.cluster):
        raise ForeignFile(
            f"this folder holds the cluster {status.cluster!r}, and this host is on "
            f"{access.cluster!r}; give each cluster its own folder"
        )
    if lines.HIDDEN_JOBS in status.hidden and lines.HIDDEN_JOBS not in access.hidden:
        status = replace(status, jobs_reached=None, jobs_until=None)  # it lacks the others' jobs
    wanted = min(filter(None, (status.jobs_from, since)), default=None)
    return replace(status, cluster=access.cluster, hidden=access.hidden, jobs_from=wanted)


def _first_unpurged(status: Collector, access: sacctmgr.Access, now: datetime) -> date | None:
    """The day to stop at, if the days before it are wanted but would pass for idle ones."""
    if status.jobs_from is None or not access.job_purges:
        return None
    first = min(access.job_purges[0].first_day(now), status.jobs_reached or now.date())
    return first if first > status.jobs_from else None


def _joined(events: Iterable[Interval]) -> list[Interval]:
    """Join the parts of an event that two pulls have cut, and put all in order."""
    joined: list[Interval] = []
    latest: dict[Interval, int] = {}  # the place in `joined` of each event, whatever its times
    for event in sorted(events, key=lambda each: (each.start, lines.encode(each))):
        timeless = replace(event, start=midnight(date(2000, 1, 1)), end=midnight(date(2000, 1, 2)))
        if (place := latest.get(timeless)) is not None and joined[place].end == event.start:
            joined[place] = replace(joined[place], end=event.end)
        else:
            latest[timeless] = len(joined)
            joined.append(event)
    return joined
