"""Pull Slurm's job records into daily files, from where the last pull left off.

A record lives in one file: that of the day on which it ended, or until then UNFINISHED. Each file
is replaced whole or not at all, and a finished run is never removed.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec

from clusteruse.collect.logfiles import locked
from clusteruse.collect.running import Outcome, SchedulerError
from clusteruse.collect.sacct import Record, Sacct, format_records, merge_records, parse_records
from logparse.files.writing import atomic_write

_FIRST_RUN = timedelta(days=30)
_MIN_OVERLAP = timedelta(days=2)
_MAX_OVERLAP = timedelta(days=14)
_DAY = timedelta(days=1)
Line = TypeVar("Line")

UNFINISHED = "jobs-unfinished.sacct"
_STATE_FOLDER = ".clusteruse"  # holds the lock, the progress and half-written files; it is no log


class Progress(msgspec.Struct, frozen=True):
    """Which days the next pull must ask for.

    Records can reach slurmdbd late, above all just after it was down. So a day is read again until
    two later days have seen a whole pull.
    """

    resume: date  # the next pull's first day
    pulled: tuple[date, ...] = ()  # the last days on which a pull went through, oldest first

    def after_reading(self, day: date, today: date) -> "Progress":
        # Days after today were saved while the clock was wrong.
        earlier = tuple(each for each in self.pulled if each < today)[-2:]
        overlap_start = max(min([*earlier, today - _MIN_OVERLAP]), today - _MAX_OVERLAP)
        resume = max(self.resume, min(day + _DAY, overlap_start))
        return Progress(resume, (*earlier, today) if day == today else self.pulled)


class ForeignFile(Exception):
    """A file has one of our names but not our content, so it must not be replaced."""


class JobFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._state = path / _STATE_FOLDER
        self._progress = self._state / "jobs.json"

    @contextlib.contextmanager
    def locked(self, timeout: float) -> Iterator[None]:
        with locked(self._state / "jobs.lock", timeout):
            for leftover in self._state.glob("*.part"):
                leftover.unlink(missing_ok=True)  # from a crash
            yield

    def progress(self) -> Progress | None:
        try:
            return msgspec.json.decode(self._progress.read_bytes(), type=Progress)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def save_progress(self, progress: Progress) -> None:
        self.replace(self._progress, msgspec.json.encode(progress) + b"\n")

    def newest_day(self) -> date | None:
        for file in sorted(self._path.glob("jobs-????-??-??.sacct"), reverse=True):
            with contextlib.suppress(ValueError):
                return date.fromisoformat(file.stem.removeprefix("jobs-"))
        return None

    def add_finished(self, day: date, records: Iterable[Record]) -> int:
        """Merge records into their day's file, and return how many are new to it."""
        file = self._path / f"jobs-{day}.sacct"
        runs = {record.run: record for record in _read(file)}
        known = len(runs)
        for record in records:
            old = runs.get(record.run)
            runs[record.run] = merge_records(old, record) if old else record
        self.replace(file, format_records(runs.values()).encode())
        return len(runs) - known

    def unfinished(self) -> list[Record]:
        return _read(self._path / UNFINISHED)

    def set_unfinished(self, records: list[Record]) -> None:
        if records:
            self.replace(self._path / UNFINISHED, format_records(records).encode())
        else:
            (self._path / UNFINISHED).unlink(missing_ok=True)

    def replace(self, file: Path, content: bytes) -> None:
        """Write a file that differs, and sync it so that the progress never runs ahead of it."""
        with contextlib.suppress(FileNotFoundError):
            if file.read_bytes() == content:
                return
        with atomic_write(file, staging=self._state) as out:
            out.write(content)


def _read(file: Path) -> list[Record]:
    try:
        content = file.read_bytes()
        return parse_records(content.decode(errors="replace")) if content else []
    except FileNotFoundError:
        return []
    except SchedulerError as error:
        raise ForeignFile(f"cannot add to {file} ({error}); give it another name") from error


def own_lines(file: Path, decode: Callable[[str], Line | str]) -> list[Line]:
    """What a file of the collector's JSON holds, if it is there. `decode` may say why it cannot."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except FileNotFoundError:
        return []
    found = []
    for number, written in enumerate(text.split("\n"), start=1):
        if not written.strip():
            continue
        if isinstance(line := decode(written), str):
            raise ForeignFile(f"{file}, line {number}: {line}; give the file another name")
        found.append(line)
    return found


def pull_jobs(path: Path, today: date, *, since: date | None, timeout: float) -> Outcome:
    """Pull up to now. A scheduler or disk that fails is reported in the outcome, not raised."""
    folder = JobFolder(path)

    def pull() -> str:
        with folder.locked(timeout):
            return pull_recent(folder, Sacct(timeout), today, since)

    return reported(path, pull)


def reported(path: Path, pull: Callable[[], str]) -> Outcome:
    try:
        return Outcome(pull())
    except (SchedulerError, ForeignFile) as error:
        return Outcome(failed=True, messages=[str(error)])
    except OSError as error:
        return Outcome(failed=True, messages=[f"cannot write in {path}: {error.strerror}"])


def pull_day(folder: JobFolder, sacct: Sacct, day: date) -> int:
    """Pull the jobs that ended on a past day, and return how many were not on file."""
    return _store_finished(folder, sacct.ended_on(day))


def pull_recent(folder: JobFolder, sacct: Sacct, today: date, since: date | None) -> str:
    known = _resume_point(folder, today)
    progress = known or Progress(since or today - _FIRST_RUN)
    progress = Progress(min(progress.resume, since or today), progress.pulled)
    folder.save_progress(progress)  # so that an interrupted --from is carried on without it

    first, added = progress.resume, 0
    for day in (first + timedelta(days=n) for n in range((today - first).days + 1)):
        if day < today:
            added += pull_day(folder, sacct, day)
        else:
            records = _current_records(folder, sacct, today)
            # In this order, a crash leaves a job in both files and never in neither.
            added += _store_finished(folder, records)
            folder.set_unfinished([record for record in records if record.end is None])
        progress = progress.after_reading(day, today)
        folder.save_progress(progress)

    line = f"jobs since {first}: {added:,} newly finished, {len(folder.unfinished()):,} unfinished"
    if sacct.missing_fields:
        line += f". This Slurm does not record {', '.join(sacct.missing_fields)}"
    if known or since:
        return line
    return f"{line}. A first run goes back {_FIRST_RUN.days} days; --from DATE goes further."


def _resume_point(folder: JobFolder, today: date) -> Progress | None:
    """The saved progress, or else what the files suggest. A day in the future is ignored."""
    if (saved := folder.progress()) and saved.resume <= today:
        return saved
    newest = folder.newest_day()
    return Progress(min(newest, today) - _MIN_OVERLAP) if newest else None


def _current_records(folder: JobFolder, sacct: Sacct, today: date) -> list[Record]:
    """Today's records, and what became of the jobs that were running at the last pull."""
    records = sacct.ended_since_or_open(today)
    listed = {record.key for record in records}
    gone = [r for r in folder.unfinished() if r.start is not None and r.key not in listed]
    records += sacct.look_up([record.key for record in gone])
    listed = {record.key for record in records}
    # One that slurmdbd has purged meanwhile stays as it was last seen.
    return records + [record for record in gone if record.key not in listed]


def _store_finished(folder: JobFolder, records: list[Record]) -> int:
    days = defaultdict(list)
    for record in records:
        if record.day:
            days[record.day].append(record)
    return sum(folder.add_finished(day, ended) for day, ended in days.items())
