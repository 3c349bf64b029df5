"""`clusteruse collect`: sample the live scheduler into the day's log."""

import os
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from clusteruse.cli import warn
from clusteruse.collect.clock import sample_times
from clusteruse.collect.sampling import Sample, take_sample
from clusteruse.collect.schedulers import SCHEDULERS, scheduler_on_path
from clusteruse.collect.stopping import Stopped, stop_on_signals
from clusteruse.errors import InputError
from clusteruse.settings import load_settings
from clusteruse.spans import parse_span


@click.command("collect")
@click.option(
    "--scheduler",
    type=click.Choice(list(SCHEDULERS), case_sensitive=False),
    help="pbs also means OpenPBS and Torque.  [default: the one on PATH]",
)
@click.option("--out", metavar="DIR", help="Where to write.  [default: the first log folder]")
@click.option("--every", metavar="TIME", help="Keep sampling, such as every 30s, 5m or 1h.")
@click.option(
    "--timeout", metavar="TIME", default="60s", show_default=True, help="Longest wait per sample."
)
@click.option("--config", metavar="FILE", help="Settings file.  [default: ./clusteruse.toml]")
@click.option("--timezone", metavar="ZONE", help="Write this zone's time.  [default: the host's]")
def command(
    scheduler: str | None,
    out: str | None,
    every: str | None,
    timeout: str,
    config: str | None,
    timezone: str | None,
) -> int:
    """Ask the scheduler and append one line to the day's log.

    If the scheduler hangs or fails, the line's values are empty and the exit code is 1.
    """
    interval = None if every is None else _seconds(every, "--every")
    patience = _seconds(timeout + "s" if timeout.isdecimal() else timeout, "--timeout")
    settings = load_settings(config=config, timezone=timezone, cache=False)
    zone = ZoneInfo(settings.timezone) if settings.timezone else None
    chosen = SCHEDULERS[scheduler] if scheduler else scheduler_on_path()
    folder = _writable_folder(settings.paths[0] if out is None else Path(out))
    with_seconds = interval is not None and interval % 60 != 0

    try:
        with stop_on_signals():
            for time in sample_times(interval or 60, zone):
                sample = take_sample(
                    chosen, folder, time, timeout=patience, with_seconds=with_seconds
                )
                _report(sample)
                if interval is None:
                    break
    except Stopped as stop:
        return 0 if interval else 128 + stop.signal_number
    return int(sample.failed)


def _seconds(text: str, flag: str) -> int:
    span = parse_span(text, flag)
    if span > timedelta(days=1):
        raise InputError(f"{flag}: {text!r} is over 24h")
    return int(span.total_seconds())


def _writable_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise InputError(f"{folder} is not a folder; name one with --out") from error
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write in {folder}; name another folder with --out")
    return folder


def _report(sample: Sample) -> None:
    try:
        for message in sample.messages:
            warn(message)
        click.echo(sample.line)
    except BrokenPipeError:
        raise
    except OSError:
        pass  # the output goes to a full disk, which must not end the sampling
