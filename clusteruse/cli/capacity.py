from datetime import datetime
from typing import Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import (
    json_flag,
    load,
    select,
    time_flags,
    warn_of_losses,
    with_settings,
)
from clusteruse.errors import InputError
from clusteruse.render.terminal import minute, print_columns, print_json
from clusteruse.settings import Settings
from clusteruse.words import NOT_RECORDED

_MOST_EVENTS = 20
_PERCENTS = {
    "utilization_percent": "Utilization of installed cores %",
    "utilization_of_up_percent": "Utilization of cores that were up %",
    "availability_percent": "Availability %",
    "availability_outside_maintenance_percent": "Availability, maintenance aside %",
    "coverage_percent": "Coverage %",
    "hours_without_data": "Hours without data",
}


@click.command("capacity")
@with_settings
@time_flags
@click.option("--queue", metavar="NAME", help="One queue, if lines have a queue= key.")
@json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print where the capacity went, and the outages and other events."""
    from clusteruse.questions.capacity.report import capacity_report
    from clusteruse.questions.capacity.totals import capacity
    from clusteruse.questions.series import Series
    from clusteruse.windows import extent

    dataset, series, window = select(load(settings), source=None, **flags)
    if not isinstance(series, Series):
        raise InputError(
            "accounting does not say where capacity went; `clusteruse collect` records that"
        )
    found = capacity(series, window, dataset.settings)
    report = capacity_report(dataset, series, window, found)
    if as_json:
        print_json(report)
    else:
        span = " to ".join(minute(report[key]) for key in ("from", "to"))
        print_columns([[f"{series.name.title}: {span} ({series.clock.label})"], [""]])
        if report["core_hours"]["used"] is None:
            click.echo(f"No cores installed were counted in this window; {extent(series)}.")
        else:
            _print_parts(report)
        _print_events(report["events"])
    warn_of_losses(dataset)
    for caveat in found.caveats:
        warn(caveat)


def _print_parts(report: dict[str, Any]) -> None:
    from clusteruse.questions.capacity.parts import OVER, PARTS

    hours, rows = report["core_hours"], [["", "core-hours", "%", ""]]
    whole = sum(hours[part] for part in PARTS)
    for part, label in (PARTS | ({OVER: "Over capacity"} if hours[OVER] else {})).items():
        if part in report["not_recorded"]:
            rows.append([label, NOT_RECORDED, "", ""])
        else:
            share = 100 * hours[part] / whole if whole else ""
            rows.append([label, hours[part], share, "estimate" * (part in report["estimated"])])
    print_columns(rows)
    click.echo()
    print_columns([[label, report[key]] for key, label in _PERCENTS.items()])


def _print_events(events: list[dict[str, Any]]) -> None:
    from clusteruse.questions.capacity.events import described

    click.echo("" if events else "\nNo events.")
    if not events:
        return
    rows: list[list[Any]] = [["event", "start", "end", "core-hours lost", ""]]
    for event in events[:_MOST_EVENTS]:
        start, end = (datetime.fromisoformat(event[key]) for key in ("start", "end"))
        rows.append([event["kind"], start, end, event["core_hours_lost"], described(event)])
    print_columns(rows, unknown="")
    if more := events[_MOST_EVENTS:]:
        click.echo(f"and {len(more):,} more; --json lists them all")
