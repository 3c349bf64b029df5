"""`clusteruse collect`: sample the scheduler or the GPUs, or pull jobs, into daily files."""

import os
import shutil
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import click
from msgspec.structs import replace

from clusteruse.cli import warn
from clusteruse.collect.logfiles import logged_name
from clusteruse.collect.running import Outcome, sample_times
from clusteruse.collect.stopping import Stopped, stop_on_signals
from clusteruse.errors import InputError
from clusteruse.settings import Settings, load_settings, unused_settings
from clusteruse.words import parse_span

_EARLIEST = date(2000, 1, 1)  # before Slurm; each day since --from costs a query

scheduler_flag = click.option(
    "--scheduler",
    type=click.Choice(["slurm", "pbs"], case_sensitive=False),
    help="pbs also means OpenPBS and Torque.  [default: the one on PATH]",
)


@click.command("collect")
@click.option("--jobs", is_flag=True, help="Pull job records from Slurm's sacct, not a sample.")
@click.option("--gpus", is_flag=True, help="Ask nvidia-smi who uses this host's GPUs.")
@click.option(
    "--from",
    "since",
    metavar="DATE",
    help="With --jobs, go back to this day.  [default: where it left off; at first, 30 days]",
)
@scheduler_flag
@click.option("--by-queue", is_flag=True, help="Add a line for each partition or queue.")
@click.option("--cluster", metavar="NAME", help="Which of the settings' [[clusters]] this is.")
@click.option("--out", metavar="DIR", help="Where to write.  [default: the first log folder]")
@click.option("--every", metavar="TIME", help="Keep sampling, such as every 30s, 5m or 1h.")
@click.option(
    "--timeout",
    metavar="TIME",
    default="60s",
    show_default=True,
    help="Longest wait per sample, or per call of sacct.",
)
@click.option("--config", metavar="FILE", help="Settings file.  [default: ./clusteruse.toml]")
@click.option("--timezone", metavar="ZONE", help="Write this zone's time.  [default: the host's]")
def command(
    jobs: bool,
    gpus: bool,
    since: str | None,
    scheduler: str | None,
    by_queue: bool,
    cluster: str | None,
    out: str | None,
    every: str | None,
    timeout: str,
    config: str | None,
    timezone: str | None,
) -> int:
    """Ask the scheduler and append one line to the day's log.

    Files beside it get each node's going down or coming back, and why jobs wait.

    If the scheduler hangs or fails, the line's values are empty and the exit code is 1.

    With --jobs, bring the daily files of Slurm's job records up to date instead. That can be
    repeated or interrupted at any time. A folder that `init` set up gets its outages too.

    With --gpus, append a line for each of this host's GPUs to a file of the host's own instead.
    """
    interval = None if every is None else _seconds(every, "--every")
    timeout_seconds = _seconds(timeout + "s" if timeout.isdecimal() else timeout, "--timeout")
    settings = load_settings(config=config, timezone=timezone, cache=False)
    settings, label = _cluster_settings(settings, cluster, out)
    zone = ZoneInfo(settings.timezone) if settings.timezone else None
    folder = settings.paths[0] if out is None else Path(out)
    with_seconds = interval is not None and interval % 60 != 0
    collect: Callable[[datetime], Outcome]
    # Each mode imports only its own modules, as cron may start it every minute.
    if gpus:
        from clusteruse.collect.gpus import Poller

        others = {"--jobs": jobs, "--from": since, "--scheduler": scheduler, "--by-queue": by_queue}
        if given := [flag for flag, value in others.items() if value]:
            raise InputError(f"--gpus asks no scheduler, so it cannot go with {given[0]}")
        if label:
            raise InputError("--gpus --cluster needs [[clusters]] in the settings; or use --out")
        collect = Poller(folder, timeout_seconds, with_seconds).take
    elif jobs:
        if by_queue:
            raise InputError("--by-queue is for samples; job records name their queue already")
        if label:
            raise InputError("--jobs --cluster needs [[clusters]] in the settings; or use --out")
        first = None if since is None else first_day(since, zone)
        collect = _puller(scheduler, folder, timeout_seconds, first)
    elif since is None:
        from clusteruse.collect.sampling import SCHEDULERS, Sampler, scheduler_on_path

        chosen = SCHEDULERS[scheduler or scheduler_on_path()]
        collect = Sampler(chosen, folder, timeout_seconds, with_seconds, by_queue, label).take
    else:
        raise InputError("--from needs --jobs: a sample can only be taken of the present")
    make_writable(folder, "; name another folder with --out")
    for note in unused_settings([folder], config):
        warn(note)

    try:
        with stop_on_signals():
            for time in sample_times(interval or 60, zone):
                outcome = collect(time)
                _report(outcome)
                if interval is None:
                    break
    except Stopped as stop:
        return 0 if interval else 128 + stop.signal_number
    return int(outcome.failed)


def _cluster_settings(
    settings: Settings, cluster: str | None, out: str | None
) -> tuple[Settings, str | None]:
    """This cluster's settings, and the name to put in its lines if the settings name none."""
    if not cluster and len(settings.clusters) > 1:
        if out is not None:
            return settings, None
        # The `cluster` setting is the one to show first, which need not be this host's.
        settings = replace(settings, cluster=None)
    settings, label = settings.pick(cluster or None)
    if label and logged_name(label) != label:
        raise InputError(f"--cluster: {label!r} cannot go in a log line; use letters and digits")
    return settings, label


def _puller(
    scheduler: str | None, folder: Path, timeout: int, since: date | None
) -> Callable[[datetime], Outcome]:
    from clusteruse.collect.accounts import with_accounts
    from clusteruse.collect.history import STATUS, History
    from clusteruse.collect.jobs import pull_jobs

    if scheduler == "pbs":
        raise InputError("--jobs is for Slurm. PBS's accounting logs can be read where they lie")
    if scheduler is None and not shutil.which("sacct"):
        raise InputError("--jobs needs Slurm's sacct, which is not on PATH")

    def pull(time: datetime) -> Outcome:
        nonlocal since
        if (folder / STATUS).exists():
            outcome = History(folder, timeout).pull(time, since)
        else:
            outcome = pull_jobs(folder, time.astimezone(UTC).date(), since=since, timeout=timeout)
            outcome = with_accounts(outcome, folder, timeout)
        if not outcome.failed:
            since = None  # later pulls resume
        return outcome

    return pull


def first_day(text: str, zone: ZoneInfo | None) -> date:
    """The day in UTC on which the user's day begins."""
    try:
        day = date.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--from: {text!r} is not a date. Example: 2025-03-01.") from error
    if not _EARLIEST <= day <= datetime.now(zone).date():
        raise InputError(f"--from: {day} is not between {_EARLIEST} and today")
    return datetime(day.year, day.month, day.day, tzinfo=zone).astimezone(UTC).date()


def _seconds(text: str, flag: str) -> int:
    span = parse_span(text, flag)
    if span > timedelta(days=1):
        raise InputError(f"{flag}: {text!r} is over 24h")
    return int(span.total_seconds())


def make_writable(folder: Path, advice: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise InputError(f"{folder} is not a folder{advice}") from error
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write in {folder}{advice}")


def _report(outcome: Outcome) -> None:
    try:
        for message in outcome.messages:
            warn(message)
        if outcome.line:
            click.echo(outcome.line)
    except BrokenPipeError:
        raise
    except OSError:
        pass  # the output goes to a full disk, which must not end the sampling
