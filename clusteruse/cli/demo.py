"""`clusteruse demo`: serve a simulated cluster."""

from typing import Any

import click

from clusteruse.cli.serve import server_flags, start
from clusteruse.settings import Settings, load_settings


@click.command("demo")
@click.option("--config", metavar="FILE", help="For its [sign_in].  [default: ./clusteruse.toml]")
@server_flags
def command(config: str | None, **flags: Any) -> None:
    """Serve the dashboard on a simulated cluster."""
    start(Settings(sign_in=load_settings(config=config).sign_in), demo=True, **flags)
