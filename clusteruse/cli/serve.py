"""`clusteruse serve`: check the sign-in settings, and start the server."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from clusteruse.cli import warn
from clusteruse.cli.collect import scheduler_flag
from clusteruse.cli.options import combined, settings_flags, settings_from, take_settings_flags
from clusteruse.errors import InputError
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
@click.option("--collect", is_flag=True, help="Set the one PATH up, and keep collecting into it.")
@scheduler_flag
@settings_flags
@server_flags
def command(paths: tuple[str, ...], collect: bool, scheduler: str | None, **flags: Any) -> None:
    """Serve the dashboard. With no PATH, read log/clusteruse/, or show a demo if it has no logs.

    On a host with Slurm or PBS, `clusteruse serve DIR --collect` does all the set-up.
    """
    named = take_settings_flags(flags)
    if not collect:
        if scheduler:
            raise InputError("--scheduler needs --collect")
        start(settings_from(paths, named), demo=False, **flags)
        return
    if len(paths) != 1:
        raise InputError("--collect needs one folder, as in `clusteruse serve ~/usage --collect`")
    from clusteruse.cli.init import Collected

    site = Collected(paths[0], scheduler, **named)
    start(site.settings, demo=False, beside=site.collecting(), **flags)


def start(
    settings: Settings,
    *,
    demo: bool,
    host: str,
    port: int | None,
    no_auth: bool,
    base_path: str,
    browse: bool,
    beside: AbstractContextManager[None] | None = None,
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
    browse = browse and bool(has_screen)
    serve(settings, access, host, port, base, beside or nullcontext(), demo=demo, browse=browse)
