"""Start Streamlit, with settings fit for a site's own network."""

import os
import socket
import threading
import tomllib
import webbrowser
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from importlib.resources import files
from typing import Any

import streamlit as st
from cachetools.func import ttl_cache
from starlette.middleware import Middleware
from streamlit import net_util
from streamlit.runtime.media_file_manager import MediaFileManager

from clusteruse.errors import InputError
from clusteruse.roster import follow_roster
from clusteruse.settings import Settings
from clusteruse.web.app import show_app
from clusteruse.web.service.access import Access, Visitor
from clusteruse.web.service.gate import Gate, UnderBase
from clusteruse.web.service.routes import routes
from clusteruse.web.sites import SiteView

DEFAULT_PORT = 8501
_SWEEP_SECONDS = 20


def serve(
    settings: Settings,
    access: Access,
    host: str,
    port: int | None,
    base: str,
    beside: AbstractContextManager[None],
    *,
    demo: bool,
    browse: bool,
) -> None:
    """`beside` is entered once the server is up, and left when it stops."""
    port = _free_port(host, port)
    shown = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, host)
    url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}{base and f'{base}/'}"
    # To judge a foreign Origin header, Streamlit would ask a public service for our address.
    for lookup in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, lookup, lambda: None)
    # A download is deleted by the second sweep after it is made, and every viewer's every run would
    # sweep. On a busy server it would be gone before the browser had fetched it.
    sweep = ttl_cache(1, _SWEEP_SECONDS)(MediaFileManager.remove_orphaned_files)
    MediaFileManager.remove_orphaned_files = sweep  # type: ignore[method-assign]
    # Or uvicorn would put X-Forwarded-For in place of the peer's address, which the gate goes by.
    os.environ["FORWARDED_ALLOW_IPS"] = ""
    for each in () if demo else settings.each_store:
        SiteView(each, Visitor(is_staff=True)).current()
    if not demo:
        follow_roster(settings)

    def page() -> None:
        show_app(settings, demo=demo)

    @asynccontextmanager
    async def announce(_: Any) -> AsyncIterator[None]:
        print(f"clusteruse is at {url}  (Ctrl-C stops it)", flush=True)
        if browse:
            threading.Timer(0.5, webbrowser.open, [url]).start()
        with beside:
            yield

    options = streamlit_options() | {"server.address": host, "server.port": port}
    options |= {
        "server.baseUrlPath": base.lstrip("/"),
        "server.headless": True,
        "logger.hideWelcomeMessage": True,
        "logger.level": "warning",
    }
    middleware = [Middleware(UnderBase, base), Middleware(Gate, access, base, port, settings.cache)]
    own_routes = routes(settings, base, demo=demo)
    st.App(page, lifespan=announce, routes=own_routes, middleware=middleware).run(config=options)


def streamlit_options() -> dict[str, Any]:
    """Read streamlit.toml into dotted names. A checkout's .streamlit/config.toml links to it."""

    def flatten(table: dict[str, Any], prefix: str) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in table.items():
            nested = isinstance(value, dict)
            flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
        return flat

    text = files("clusteruse.web").joinpath("streamlit.toml").read_text(encoding="utf-8")
    return flatten(tomllib.loads(text), "")


def _free_port(host: str, wanted: int | None) -> int:
    """The port that was asked for, or else the first free one from the default on."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in [wanted] if wanted else range(DEFAULT_PORT, DEFAULT_PORT + 50):
        try:
            socket.create_server((host, port), family=family).close()
            return port
        except (OSError, UnicodeError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).split(" (while")[0]
    raise InputError(f"cannot listen on {host} port {wanted or DEFAULT_PORT}: {cause}")
