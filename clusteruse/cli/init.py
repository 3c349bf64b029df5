"""`clusteruse init`: set a log folder up. `serve --collect` does the same, and goes on."""

import os
import shlex
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import click
from msgspec.structs import replace

from clusteruse.cli import warn
from clusteruse.cli.collect import first_day, make_writable, scheduler_flag
from clusteruse.collect.running import SchedulerError
from clusteruse.collect.stopping import Stopped, stop_on_signals
from clusteruse.errors import InputError
from clusteruse.settings import DEFAULT_FILE, Settings, load_settings
from clusteruse.words import printable

if TYPE_CHECKING:
    from clusteruse.collect.history import History

_SAMPLE_TIMEOUT, _PULL_TIMEOUT = 60, 600  # a busy day's jobs can take minutes


@click.command("init")
@click.argument("folder", metavar="DIR")
@click.option("--from", "since", metavar="DATE", help="Go back to this day.  [default: a year]")
@scheduler_flag
def command(folder: str, since: str | None, scheduler: str | None) -> int:
    """Set DIR up for this cluster, and pull its history.

    This writes DIR/clusteruse.toml unless there is one, and prints systemd units and cron lines.
    It can be interrupted, and carries on when it is run again.
    """
    from clusteruse.collect import units

    failed = False
    with stop_on_signals():
        site = Collected(folder, scheduler, since)
        if history := site.history():
            try:
                outcome = history.pull(datetime.now().astimezone())
            except Stopped:
                _say("Stopped. Run this again, or `serve --collect`, to carry on from here.")
                raise
            failed = outcome.failed
            for message in outcome.messages:
                warn(message)
    path, status = site.folder, site.status
    cluster = site.own.cluster if site.own.is_named else None
    click.echo(
        f"\n# To collect and serve now:\nclusteruse serve {shlex.quote(folder)} --collect\n"
        "\n# To keep it running, save this as /etc/systemd/system/clusteruse.service, and run"
        "\n# `systemctl enable --now clusteruse`:\n"
        f"{units.system_unit(path, status)}"
        "\n# Or, without root, save this as ~/.config/systemd/user/clusteruse.service, and run"
        "\n# `systemctl --user enable --now clusteruse` and `loginctl enable-linger`:\n"
        f"{units.user_unit(path, status)}"
        "\n# Or, to collect without serving, add these with `crontab -e`:\n"
        f"{units.cron_lines(path, status, cluster)}",
        nl=False,
    )
    if failed:
        warn("the history is incomplete; the next pull carries on from here")
    return int(failed)


class Collected:
    """A folder that has been set up, with its settings."""

    def __init__(
        self, folder: str, scheduler: str | None, since: str | None = None, **flags: Any
    ) -> None:
        """`flags` are those of `load_settings`."""
        from clusteruse.collect.setup import set_up

        if not folder or not folder.isprintable():
            raise InputError(f"{folder!r} cannot be the name of a log folder")
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        config = flags.pop("config", None)
        file = Path(config or self.folder / DEFAULT_FILE)
        stored = load_settings(config=file, **flags) if config or file.exists() else Settings()
        first = first_day(since, _zone(stored)) if since else None
        if self.folder.exists():
            make_writable(self.folder, "")
        try:
            self.status, said, accounting = set_up(
                self.folder, scheduler, first, with_settings=not config
            )
        except SchedulerError as error:
            raise click.ClickException(f"cannot set {folder} up: {error}") from error
        self.settings, self.own = self._with_folder(load_settings(config=file, **flags), file)
        if accounting and not _is_among(accounting, self.own.logs):
            said.append(f"For past jobs, add {accounting} to `logs` in {file}.")
        if not config and DEFAULT_FILE.exists() and not DEFAULT_FILE.samefile(file):
            said.append(f"The settings are in {file}, so ./{DEFAULT_FILE} is not used.")
        for line in (*said, *self.status.warnings):
            _say(line)

    def _with_folder(self, settings: Settings, file: Path) -> tuple[Settings, Settings]:
        """All the settings, and those of this folder's cluster, which read the folder."""
        for each in settings.each_store:
            if _is_among(self.folder, each.logs):
                return settings, each
        if settings.clusters:
            raise InputError(f"{file}: none of its [[clusters]] has {self.folder} in its logs")
        settings = replace(settings, logs=(self.folder, *settings.logs))
        return settings, settings

    def history(self) -> "History | None":
        from clusteruse.collect.history import History, progress_lines

        if self.status.jobs_from is None:
            return None
        return History(self.folder, _PULL_TIMEOUT, progress_lines(self.status, _say))

    def collecting(self) -> AbstractContextManager[None]:
        from clusteruse.collect.background import PULL_SECONDS, SAMPLE_SECONDS, Task, collecting
        from clusteruse.collect.sampling import SCHEDULERS, Sampler

        sampler = Sampler(SCHEDULERS[self.status.scheduler], self.folder, _SAMPLE_TIMEOUT)
        tasks = [Task("sampling", sampler.take, SAMPLE_SECONDS)]
        if history := self.history():
            tasks.append(Task("pulling jobs", history.pull, PULL_SECONDS))
        return collecting(tasks, _zone(self.own), lambda text: _say(f"clusteruse: {text}"))


def _is_among(folder: Path, paths: tuple[Path, ...]) -> bool:
    return any(folder.resolve().is_relative_to(path.resolve()) for path in paths)


def _zone(settings: Settings) -> ZoneInfo | None:
    return ZoneInfo(settings.timezone) if settings.timezone else None


def _say(line: str) -> None:
    with suppress(OSError):  # a full disk under the server's log must not end the collecting
        click.echo(printable(line), err=True)
