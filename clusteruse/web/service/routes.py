"""The routes for programs: /metrics and /api."""

import sys
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from clusteruse.demo import demo_settings
from clusteruse.roster import DEFAULT_FILE, roster_for
from clusteruse.settings import Settings
from clusteruse.web.service.access import is_from_another_site, visitor_of
from clusteruse.web.service.api import ANSWERS, answer_response, error
from clusteruse.web.service.metrics import metrics_response
from clusteruse.web.sites import SiteView


def routes(settings: Settings, base: str, *, demo: bool) -> list[Route]:
    """List the routes. Unlike the page, they never show the demo for an empty default folder."""

    def route(path: str, respond: Callable[[Settings, Request], Response], *methods: str) -> Route:
        # Not async, so Starlette runs it on a thread and the event loop stays free.
        def endpoint(request: Request) -> Response:
            try:
                response = respond(demo_settings(settings) if demo else settings, request)
            except BaseException as failure:  # a panic in Polars is no Exception
                print(f"clusteruse: internal error in {path}: {failure!r}", file=sys.stderr)
                response = error(500, "internal error; the server's output says which")
            response.headers["Cache-Control"] = "no-store"
            return response

        return Route(base + path, endpoint, methods=["GET", *methods])

    def answering(name: str) -> Route:
        return route(
            f"/api/{name}",
            lambda own, asked: answer_response(
                name, own, visitor_of(asked.headers), asked.query_params
            ),
        )

    return [
        route("/metrics", lambda own, asked: metrics_response(own, visitor_of(asked.headers))),
        *map(answering, ANSWERS),
        route("/api/roster/reload", reload_response, "POST"),
        # Streamlit would answer any other path with the page.
        route(
            "/api/{rest:path}",
            lambda *_: error(404, f"not found; try {base}/api/summary, query or jobs"),
        ),
    ]


def reload_response(settings: Settings, request: Request) -> Response:
    """Answer POST /api/roster/reload."""
    if request.method != "POST":
        response = error(405, "use POST")
        response.headers["Allow"] = "POST"
        return response
    if is_from_another_site(request):
        return error(403, "another site's page may not ask for this")
    if not SiteView(settings, visitor_of(request.headers)).sees_all:
        return error(403, "only staff may ask for this")
    if (roster := roster_for(settings)) is None:
        return error(404, f"no roster is named, and there is no {DEFAULT_FILE}")
    ok, message = roster.load()
    answer = {"ok": ok, "message": message.encode(errors="replace").decode()}
    answer |= {"models": len(roster.models), "hosts": len(roster.hosts)}
    return JSONResponse(answer if ok else answer | {"error": answer["message"]}, 200 if ok else 422)
