"""POST /api/roster/reload."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from clusteruse.roster import DEFAULT_FILE, roster_for
from clusteruse.settings import Settings
from clusteruse.web.service.api import error
from clusteruse.web.service.caller import is_from_another_site


def reload_response(settings: Settings, request: Request) -> Response:
    if request.method != "POST":
        response = error(405, "use POST")
        response.headers["Allow"] = "POST"
        return response
    if is_from_another_site(request):
        return error(403, "another site's page may not ask for this")
    if (roster := roster_for(settings)) is None:
        return error(404, f"no roster is named, and there is no {DEFAULT_FILE}")
    ok, message = roster.load()
    answer = {"ok": ok, "message": message.encode(errors="replace").decode()}
    answer |= {"models": len(roster.models), "hosts": len(roster.hosts)}
    return JSONResponse(answer if ok else answer | {"error": answer["message"]}, 200 if ok else 422)
