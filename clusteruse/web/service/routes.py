"""The routes for machines."""

import sys
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from clusteruse.demo import demo_settings
from clusteruse.settings import Settings
from clusteruse.web.service.api import error, summary_response
from clusteruse.web.service.metrics import metrics_response
from clusteruse.web.service.roster import reload_response


def routes(settings: Settings, base: str, *, demo: bool) -> list[Route]:
    """Unlike the page, these never fall back on the demo while the default folder is empty."""

    def route(path: str, respond: Callable[[Settings, Request], Response], *methods: str) -> Route:
        # Not async, so Starlette runs it on a thread and the event loop stays free.
        def endpoint(request: Request) -> Response:
            try:
                response = respond(demo_settings() if demo else settings, request)
            except BaseException as fault:  # a panic in Polars is no Exception
                print(f"clusteruse: internal error in {path}: {fault!r}", file=sys.stderr)
                response = error(500, "internal error; the server's output says which")
            response.headers["Cache-Control"] = "no-store"
            return response

        return Route(base + path, endpoint, methods=["GET", *methods])

    return [
        route("/metrics", lambda own, _: metrics_response(own)),
        route("/api/summary", lambda own, request: summary_response(own, request.query_params)),
        route("/api/roster/reload", reload_response, "POST"),
        # Streamlit would answer any other path with the page.
        route("/api/{rest:path}", lambda *_: error(404, f"not found; try {base}/api/summary")),
    ]
