import os
import sys

import click

from clusteruse.cli import warn
from clusteruse.cli.options import combined, with_settings
from clusteruse.settings import Settings

server_flags = combined(
    click.option(
        "--port", type=click.IntRange(1, 65535), help="[default: 8501, or the next that is free]"
    ),
    click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on."),
    click.option("--open", "browse", is_flag=True, help="Open the page in a browser."),
)


@click.command("serve")
@with_settings
@server_flags
def command(settings: Settings, port: int | None, host: str, browse: bool) -> None:
    """Serve the dashboard. With no PATH, read log/clusteruse/, or show a demo if it has no logs."""
    start(settings, host, port, demo=False, browse=browse)


def start(settings: Settings, host: str, port: int | None, *, demo: bool, browse: bool) -> None:
    from clusteruse.web.server import serve

    if host not in ("localhost", "::1") and not host.startswith("127."):
        warn(f"anyone who can reach {host} can see the dashboard; it has no sign-in")
    # Over SSH, a text browser would take the terminal.
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    serve(settings, host, port, demo=demo, browse=browse and bool(has_screen))
