"""Running under a sub-path."""

import re

from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clusteruse.errors import InputError

HEALTH = "/_stcore/health"  # Streamlit's, which says "ok" and nothing else


def checked_base(typed: str) -> str:
    """As /usage, or empty for the root."""
    base = f"/{typed.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", base, re.ASCII):
        raise InputError(f"--base-path: {typed!r} is no plain path. Example: /usage.")
    return base


def redirect(path: str, scope: Scope) -> RedirectResponse:
    """With the request's query. It names no host or scheme, which a proxy may have changed."""
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{path}?{query}" if query else path, 303)


class UnderBase:
    """Lets through what lies under the base path. A health check need not know that path."""

    def __init__(self, app: ASGIApp, base: str) -> None:
        self._app, self._base = app, base

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer, base = self._app, self._base
        if scope["type"] != "lifespan" and not scope["path"].startswith(f"{base}/"):
            if scope["type"] != "http":
                answer = WebSocketClose()
            elif scope["path"] == HEALTH:
                scope = {**scope, "path": base + HEALTH}
            elif scope["path"] == base:
                answer = redirect(f"{base}/", scope)
            else:
                # Not a redirect, which would never end behind a proxy that cuts the path off.
                answer = PlainTextResponse(f"Not found. clusteruse is under {base}/\n", 404)
        await answer(scope, receive, send)
