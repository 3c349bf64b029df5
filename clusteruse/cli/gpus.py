"""`clusteruse gpus`: who holds each GPU, and GPU-hours by user."""

from typing import TYPE_CHECKING, Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import json_flag, load, time_flags, warn_of_losses, with_settings
from clusteruse.errors import InputError
from clusteruse.render.terminal import minute, print_columns, print_json, print_table
from clusteruse.settings import Settings
from clusteruse.words import amount, count, percent

if TYPE_CHECKING:
    from clusteruse.questions.gpus.board import Board


@click.command("gpus", short_help="Print who holds each GPU, and GPU-hours by user.")
@with_settings
@time_flags
@click.option("--free", "only_free", is_flag=True, help="List only the GPUs that are free.")
@json_flag
def command(
    settings: Settings,
    period: str,
    start: str | None,
    end: str | None,
    month: str | None,
    cluster: str | None,
    only_free: bool,
    as_json: bool,
) -> None:
    """Print who holds each GPU now, and each user's GPU-hours in a window."""
    from clusteruse.questions.gpus.board import board
    from clusteruse.questions.gpus.history import history
    from clusteruse.questions.gpus.report import gpu_report
    from clusteruse.windows import find_window, month_window, parse_bound

    if cluster not in (None, settings.cluster):
        raise InputError("GPU readings name no cluster; --cluster picks one of the [[clusters]]")
    dataset = load(settings)
    if (now := board(dataset)) is None:
        raise InputError(dataset.why_empty("GPU readings"))
    for flag, typed in (("--from", start), ("--to", end)):
        if typed:  # a mistake is one even where there is no history to look in
            parse_bound(typed, now.clock, flag)
    if month is not None:
        month_window(month, now.clock)
    past = history(dataset)
    window = find_window(past, period, start, end, month) if past else None
    report = gpu_report(dataset, now, window, only_free=only_free)
    report["missing"] = _missing(settings, now)
    if as_json:
        print_json(report)
    else:
        _print_board(report, now)
        if not only_free:
            _print_users(report)
    warn_of_losses(dataset)
    if outdated := now.outdated():
        warn(outdated)


def _missing(settings: Settings, now: "Board") -> list[str] | None:
    from clusteruse.questions.roster import missing_hosts
    from clusteruse.roster import roster_for

    if (roster := roster_for(settings)) is None:
        return None
    if roster.fault:
        raise InputError(roster.fault)
    for warning in roster.warnings:
        warn(warning)
    return missing_hosts(roster, now)


def _print_board(report: dict[str, Any], now: "Board") -> None:
    from clusteruse.questions.gpus.board import COLUMNS, FREE, STALE, UNKNOWN, UNKNOWN_USER

    updated = minute(report["last_updated"])
    heading = f"{now.free:,} of {count(len(now.gpus), 'GPU')} free. Last updated {updated}"
    print_columns([[f"{heading} ({now.clock.label})"]])
    nobody = {"free": FREE, "in_use": UNKNOWN_USER, "unknown": UNKNOWN, "stale": STALE}
    rows: list[list[Any]] = [[column.narrow for column in COLUMNS.values()]]
    for gpu in report["gpus"]:
        users = ", ".join(gpu["users"])
        note = f" ({STALE})" if gpu["state"] == "stale" else ""
        shown = gpu | {"users": users + note if users else nobody[gpu["state"]]}
        cells = (shown[key] for key in COLUMNS)
        rows.append([round(cell) if isinstance(cell, float) else cell for cell in cells])
    if rows[1:]:
        click.echo()
        print_table(rows, unknown="-")
    notes = [
        f"Not reporting: {each['server']}"
        + (f" GPU {each['device']}" if "device" in each else "")
        + f", last read {minute(each['last_read'])}"
        + (f": {each['fault']}" if each["fault"] else "")
        for each in report["not_reporting"] + report["gpus_not_reporting"]
    ]
    if report["missing"]:
        notes.append(f"In the roster, but missing: {', '.join(report['missing'])}")
    if notes:
        print_columns([[""], *([note] for note in notes)])


def _print_users(report: dict[str, Any]) -> None:
    from clusteruse.questions.gpus.usage import GPU_HOURS, WASTED

    shares, hours = report["shares"], report["gpu_hours"]
    rows: list[list[Any]] = [["user", "GPUs now", GPU_HOURS if hours else ""]]
    for name in dict.fromkeys([*hours, *shares]):
        rows.append([name, shares.get(name, 0.0), hours.get(name, "")])
    click.echo()
    print_columns(rows)
    if report["from"]:
        span = f"{minute(report['from'])} to {minute(report['to'])}"
        covered = f"{percent(report['coverage_percent'])} of which has readings"
        click.echo(f"\nGPU-hours are from {span}, {covered}.")
    if (kwh := report["energy_kwh"]) is not None:
        share = percent(report["power_coverage_percent"])
        click.echo(f"Energy: {amount(kwh)} kWh; {share} of the GPU-time has power readings.")
    if report["idle"]:
        rows = [["held but idle", "GPU", "users", "since", WASTED]]
        for each in report["idle"]:
            users, since = ", ".join(each["users"]) or None, minute(each["since"])
            rows.append([each["server"], each["device"], users, since, each["gpu_hours"]])
        click.echo()
        print_table(rows, unknown="unknown")
