"""`clusteruse roster`: check a roster, and print it."""

import json
from dataclasses import asdict

import click

from clusteruse.cli import warn
from clusteruse.cli.options import config_flag, json_flag
from clusteruse.errors import InputError
from clusteruse.render.terminal import print_json, print_table
from clusteruse.roster import DEFAULT_FILE, Roster
from clusteruse.settings import load_settings
from clusteruse.words import printable


@click.command("roster")
@click.argument("file", required=False)
@config_flag
@json_flag
def command(file: str | None, config: str | None, as_json: bool) -> None:
    """Check a GPU roster and print it, with logins masked.

    FILE defaults to the roster setting, else ROSTER_PATH, else ./gpu_roster.yaml.
    """
    roster = Roster(file or load_settings(config=config, cache=False).roster or DEFAULT_FILE)
    ok, message = roster.load()
    if not ok:
        raise InputError(message)
    for warning in roster.warnings:
        warn(warning)
    if as_json:
        models = {name: asdict(model) for name, model in roster.models.items()}
        print_json({"hosts": roster.hosts, "models": models, "tiers": roster.tiers})
        return
    click.echo(printable(f"Loaded {roster.counts} from {roster.path}"))
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("Model", "Label", "Host", "Concurrent", "Context", "Tiers"): [
            (name, m.label, m.host, m.max_concurrent, m.context, ", ".join(m.tiers) or None)
            for name, m in roster.models.items()
        ],
        ("Tier", "Models"): [(tier, ", ".join(names)) for tier, names in roster.tiers.items()],
        ("Host", "Details"): [
            (name, None if given is None else json.dumps(given, ensure_ascii=False))
            for name, given in roster.hosts.items()
        ],
    }
    for heading, rows in tables.items():
        if rows:
            click.echo()
            print_table([heading, *rows], unknown="none")
