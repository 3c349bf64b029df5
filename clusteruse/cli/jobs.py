import sys
from typing import TYPE_CHECKING, Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import (
    combined,
    json_flag,
    load,
    time_flags,
    warn_of_losses,
    with_settings,
)
from clusteruse.errors import InputError
from clusteruse.render.terminal import minute, print_columns, print_json
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.questions.jobs.runs import Runs

_FILTERS = ("user", "account", "queue", "state")
_TOTALS = {
    "jobs": "Jobs",
    "users": "Users",
    "core_hours": "Core-hours",
    "gpu_hours": "GPU-hours",
    "running_core_hours": "Core-hours still running",
    "lost_core_hours": "Core-hours failed or timed out",
    "cpu_efficiency_percent": "CPU efficiency %",
    "memory_efficiency_percent": "Memory efficiency %",
    "time_limit_efficiency_percent": "Time-limit efficiency %",
}
_GROUPS = {
    "jobs": "jobs",
    "core_hours": "core-hours",
    "gpu_hours": "GPU-hours",
    "running_core_hours": "running",
    "cpu_efficiency_percent": "CPU %",
    "memory_efficiency_percent": "memory %",
}
_LISTED = ("id", "user", "account", "queue", "state", "start", "end", "cores", "core_hours", "name")


@click.command("jobs")
@with_settings
@time_flags
@click.option(
    "--by", type=click.Choice([*_FILTERS, "size", "month"]), help="Give the figures for each."
)
@combined(
    *(
        click.option(f"--{key}", multiple=True, metavar="NAME,...", help=f"Only this {key}.")
        for key in _FILTERS
    )
)
@click.option("--list", "as_list", is_flag=True, help="One row for each run.")
@json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
def command(
    settings: Settings, by: str | None, as_list: bool, as_json: bool, as_csv: bool, **flags: Any
) -> None:
    """Print who used the cluster, from job accounting."""
    import polars as pl

    from clusteruse.questions.jobs.listing import run_table
    from clusteruse.questions.jobs.report import job_report
    from clusteruse.questions.jobs.usage import groups, totals
    from clusteruse.questions.sources import job_clusters, runs_of
    from clusteruse.render.files import write_table
    from clusteruse.windows import find_window

    if as_json and as_csv:
        raise InputError("--json cannot be combined with --csv")
    if as_list and by:
        raise InputError("--list cannot be combined with --by")
    dataset = load(settings)
    runs = runs_of(dataset, flags["cluster"])
    window = find_window(runs, flags["period"], flags["start"], flags["end"])
    runs = runs.filtered({key: _values(runs, key, flags[key]) for key in _FILTERS})
    if as_list:
        table = run_table(runs, runs.listed(window).sort("since", "file", "line"))
        if as_json or as_csv:
            write_table(table, "json" if as_json else "csv", sys.stdout.buffer)
        else:
            print_columns([_LISTED, *table.select(_LISTED).iter_rows()], unknown="-")
    elif as_csv:
        table = groups(runs, window, by) if by else totals(runs, window)
        zoned = runs.clock.zoned(pl.selectors.datetime())
        write_table(table.with_columns(zoned), "csv", sys.stdout.buffer)
    elif as_json:
        print_json(job_report(runs, window, by))
    else:
        _print_report(job_report(runs, window, by), by, runs.clock.label)
    clusters = [name for name, own in job_clusters(dataset).items() if own[0] in runs.clusters]
    if len(clusters) > 1:
        warn(f"this adds up {', '.join(clusters)}; pick one with --cluster")
    warn_of_losses(dataset)


def _values(runs: "Runs", key: str, typed: tuple[str, ...]) -> list[str]:
    from clusteruse.questions.jobs.runs import values_of

    if not typed:
        return []
    known, values = set(values_of(runs, key)), []
    for text in typed:
        for value in [text] if text in known else text.split(","):
            values.append(value.strip().upper() if key == "state" else value.strip())
    for value in values:
        if value not in known:
            warn(f"no run has the {key} {value!r}")
    return values


def _print_report(report: dict[str, Any], by: str | None, zone: str) -> None:
    from clusteruse.questions.quality import balance

    start, end = (minute(report[key]) for key in ("from", "to"))
    click.echo(f"{start} to {end} ({zone})\n")
    if by:
        rows = [[group["name"], *(group[key] for key in _GROUPS)] for group in report["groups"]]
        print_columns([[by, *_GROUPS.values()], *rows])
        click.echo()
    print_columns([[label, report[key]] for key, label in _TOTALS.items()])
    click.echo(f"\n{balance(report['rows'])}")
