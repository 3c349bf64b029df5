"""One pull: from where the last one left off, a day at a time, up to now."""

from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

from clusteruse.collect.jobs.folder import ForeignFile, JobFolder
from clusteruse.collect.jobs.progress import FIRST_RUN, LEAST_OVERLAP, Progress
from clusteruse.collect.jobs.records import Record
from clusteruse.collect.jobs.sacct import Sacct
from clusteruse.collect.records import Outcome, SchedulerError


def pull_jobs(path: Path, today: date, *, since: date | None, timeout: float) -> Outcome:
    """A scheduler or disk that fails is reported in the result, not raised."""
    folder = JobFolder(path)
    try:
        with folder.locked(timeout):
            return Outcome(_pull(folder, Sacct(timeout), today, since))
    except (SchedulerError, ForeignFile) as error:
        return Outcome(failed=True, messages=[str(error)])
    except OSError as error:
        return Outcome(failed=True, messages=[f"cannot write in {path}: {error.strerror}"])


def _pull(folder: JobFolder, sacct: Sacct, today: date, since: date | None) -> str:
    known = _left_off(folder, today)
    progress = known or Progress(since or today - FIRST_RUN)
    progress = progress.reaching_back_to(since or today)
    folder.note(progress)  # so that an interrupted --from is carried on without it

    first, added = progress.resume, 0
    for day in (first + timedelta(days=n) for n in range((today - first).days + 1)):
        if day < today:
            added += _file_finished(folder, sacct.ended_on(day))
        else:
            records = _present(folder, sacct, today)
            # In this order, a crash leaves a job in both files and never in neither.
            added += _file_finished(folder, records)
            folder.set_unfinished([record for record in records if record.end is None])
        progress = progress.after_reading(day, today)
        folder.note(progress)

    line = f"jobs since {first}: {added:,} newly finished, {len(folder.unfinished()):,} unfinished"
    if sacct.lacking:
        line += f". This Slurm does not record {', '.join(sacct.lacking)}"
    if known or since:
        return line
    return f"{line}. A first run goes back {FIRST_RUN.days} days; --from DATE goes further."


def _left_off(folder: JobFolder, today: date) -> Progress | None:
    """As noted, or else as the files suggest. A note from the future was a wrong clock's."""
    if (noted := folder.progress()) and noted.resume <= today:
        return noted
    newest = folder.newest_day()
    return Progress(min(newest, today) - LEAST_OVERLAP) if newest else None


def _present(folder: JobFolder, sacct: Sacct, today: date) -> list[Record]:
    """Today's records, and what became of the jobs that were running at the last pull."""
    records = sacct.ended_since_or_open(today)
    listed = {record.key for record in records}
    gone = [r for r in folder.unfinished() if r.start is not None and r.key not in listed]
    records += sacct.look_up([record.key for record in gone])
    listed = {record.key for record in records}
    # One that slurmdbd has purged meanwhile stays as it was last seen.
    return records + [record for record in gone if record.key not in listed]


def _file_finished(folder: JobFolder, records: list[Record]) -> int:
    days = defaultdict(list)
    for record in records:
        if record.day:
            days[record.day].append(record)
    return sum(folder.add_finished(day, ended) for day, ended in days.items())
