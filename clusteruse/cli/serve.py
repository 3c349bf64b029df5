"""`clusteruse serve`: check the sign-in settings, and start the server."""

import os
import sys
from typing import Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import combined, with_settings
from clusteruse.settings import Settings

server_flags = combined(
    click.option(
        "--port", type=click.IntRange(1, 65535), help="[default: 8501, or the next that is free]"
    ),
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="Address to listen on. Beyond loopback, it needs sign-in or --no-auth.",
    ),
    click.option("--no-auth", is_flag=True, help="Let in anyone who can reach the server."),
    click.option("--base-path", default="", metavar="/PATH", help="Serve under this sub-path."),
    click.option("--open", "browse", is_flag=True, help="Open the page in a browser."),
)


@click.command("serve")
@with_settings
@server_flags
def command(settings: Settings, **flags: Any) -> None:
    """Serve the dashboard. With no PATH, read log/clusteruse/, or show a demo if it has no logs."""
    start(settings, demo=False, **flags)


def start(
    settings: Settings,
    *,
    demo: bool,
    host: str,
    port: int | None,
    no_auth: bool,
    base_path: str,
    browse: bool,
) -> None:
    from clusteruse.web.service.access import access_for, checked_base, is_loopback

    access, base = access_for(settings.sign_in, host, no_auth=no_auth), checked_base(base_path)
    if no_auth and access.needs_sign_in:
        warn("sign-in is set up, so --no-auth changes nothing")
    elif no_auth and not is_loopback(host):
        warn(f"anyone who can reach {host} can see the dashboard; it has no sign-in")
    # Only now, so that a refusal does not wait for Streamlit to load.
    from clusteruse.web.server import serve

    # Over SSH, a text browser would take the terminal.
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    serve(settings, access, host, port, base, demo=demo, browse=browse and bool(has_screen))
