"""`clusteruse status`: a check for Nagios and its kin. `run` turns any failure into UNKNOWN."""

from typing import TYPE_CHECKING

import click

from clusteruse.cli import plugin_text
from clusteruse.cli.options import Command, combined, load, queue_flag, with_settings
from clusteruse.errors import InputError
from clusteruse.settings import Settings
from clusteruse.words import parse_span

if TYPE_CHECKING:
    from clusteruse.questions.status import Asked, Status

_THRESHOLDS = {
    "stale": ("TIME", "Age of the newest sample, or of the scheduler's last answer", "15m", "1h"),
    "offline": ("PERCENT", "Nodes offline", "10", "25"),
    "idle": ("PERCENT", "Cores idle while jobs queue", "25", "50"),
}


def _threshold_flags(command: Command) -> Command:
    return combined(
        *(
            click.option(f"--{name}-{level}", metavar=kind, help=f"{what}.  [default: {default}]")
            for name, (kind, what, *defaults) in _THRESHOLDS.items()
            for level, default in zip(("warning", "critical"), defaults, strict=True)
        )
    )(command)


@click.command("status", short_help="Check the cluster, as a Nagios plug-in.")
@with_settings
@click.option("--cluster", metavar="NAME", help="Which, if the logs hold several.")
@queue_flag
@_threshold_flags
def command(settings: Settings, cluster: str | None, queue: str | None, **flags: str | None) -> int:
    """Check for stale logs, offline nodes and idle cores, as a Nagios plugin.

    Prints one line, and exits with 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN).
    """
    from clusteruse.questions.status import status

    asked = {name: _asked(name, flags) for name in _THRESHOLDS}
    dataset = load(settings)
    name = dataset.choose(cluster, queue)
    if (series := dataset.sampled.get(name)) is None:
        raise InputError(f"{name.title} has no snapshots; `clusteruse collect` writes them")
    found = status(series, series.clock.now(), settings.events, **asked)
    words = ", ".join(check.words for check in found.checks if check.words)
    title = plugin_text(name.title)
    click.echo(f"CLUSTERUSE {found.state.name} - {title}: {words} | {_performance(found)}")
    return int(found.state)


def _asked(name: str, flags: dict[str, str | None]) -> "Asked":
    from clusteruse.questions.status import Asked

    warning, critical = (
        _number(flags[f"{name}_{level}"], f"--{name}-{level}", _THRESHOLDS[name][0])
        for level in Asked._fields
    )
    if warning is not None and critical is not None and warning > critical:
        raise InputError(f"--{name}-warning is above --{name}-critical")
    return Asked(warning, critical)


def _number(text: str | None, flag: str, kind: str) -> float | None:
    if text is None:
        return None
    if kind == "TIME":
        return parse_span(text, flag).total_seconds()
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) <= 100:
            return percent
    except ValueError:
        pass
    raise InputError(f"{flag}: {text!r} is no percentage from 0 to 100")


def _performance(found: "Status") -> str:
    """In one order whatever the state, since some graphers go by position. U is unknown."""

    def plain(value: float | None, unit: str = "") -> str:
        return "U" if value is None else f"{value:.2f}".rstrip("0").rstrip(".") + unit

    items = [
        f"{check.name}={plain(check.value, check.unit)};{';'.join(map(plain, check.limits))};0"
        + (";100" if check.unit == "%" else "")
        for check in sorted(found.checks, key=lambda check: check.name)
    ]
    return " ".join([*items, f"used={plain(found.cpu_percent, '%')};;;0"])
