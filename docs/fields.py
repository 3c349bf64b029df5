"""Rewrite the tables of commands, figures and dimensions in reference.md. `make docs` runs this."""

from pathlib import Path

import click

from clusteruse import fields
from clusteruse.cli import COMMANDS, cli
from clusteruse.fields.planning import DEMAND_METRICS
from clusteruse.render.documents import SUMMARY

PAGE = Path(__file__).with_name("reference.md")


def metrics(declared):
    yield from ("| Key | Label | Meaning |", "|---|---|---|")
    for metric in declared:
        yield f"| `{metric.key}` | {metric.label} | {metric.help.removesuffix('.')} |"


def dimensions():
    yield from ("| Key | Flag of `jobs` | URL parameter | Values |", "|---|---|---|---|")
    for each in fields.GROUPINGS.values():
        flag, parameter = (f"`--{each.key}`", f"`{each.parameter}`") if each.parameter else ("", "")
        yield f"| `{each.key}` | {flag} | {parameter} | {each.help} |"


def spelled(option):
    choices = getattr(option.type, "choices", ())
    flags = "/".join(f"`{flag}`" for flag in option.opts)
    return f"{flags} ({' or '.join(choices)})" if choices else flags


def commands():
    window = {"--period", "--from", "--to", "--month"}
    reading = {"--config", "--timezone", "--date-order", "--columns", "--cores", "--roster"}
    reading |= {"--no-cache"}
    yield from ("| Command | What it does | Its own flags |", "|---|---|---|")
    for name in COMMANDS:
        command = cli.get_command(click.Context(cli), name)
        context = click.Context(command)
        options = [each for each in command.get_params(context) if isinstance(each, click.Option)]
        flags = {flag for each in options for flag in each.opts}
        shared = {"--help"}.union(*(each for each in (window, reading) if each <= flags))
        own = [spelled(o) for o in options if shared.isdisjoint(o.opts)]
        arguments = [each for each in command.collect_usage_pieces(context) if each != "[OPTIONS]"]
        usages = [f"{name} {sub}" for sub in getattr(command, "commands", ())]
        usage = ", ".join(f"`{each}`" for each in usages or [" ".join([name, *arguments])])
        listed = ", ".join(["A window"] * (window <= flags) + own)
        yield f"| {usage} | {command.get_short_help_str(200).removesuffix('.')} | {listed} |"


def rewritten(page):
    tables = {
        "commands": commands(),
        "usage": metrics(fields.USAGE_METRICS[key] for key in SUMMARY),
        "capacity": metrics(fields.CAPACITY_METRICS.values()),
        "demand": metrics(DEMAND_METRICS.values()),
        "parts": metrics([*fields.PARTS.values(), fields.OVER]),
        "jobs": metrics(fields.JOB_METRICS.values()),
        "metrics": metrics(m for m in fields.METRICS.values() if m.key not in fields.JOB_METRICS),
        "dimensions": dimensions(),
    }
    for name, lines in tables.items():
        mark = f"<!-- make docs: {name} -->"
        before, _, after = page.split(mark)
        page = "\n".join([before + mark, *lines, mark + after])
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
