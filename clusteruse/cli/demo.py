import click

from clusteruse.cli.serve import server_flags, start
from clusteruse.settings import Settings


@click.command("demo")
@server_flags
def command(port: int | None, host: str, browse: bool) -> None:
    """Serve the dashboard on a simulated cluster."""
    start(Settings(), host, port, demo=True, browse=browse)
