"""/api/summary: what `clusteruse summary --json` prints."""

import json
import re

from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse, Response

from clusteruse.errors import InputError
from clusteruse.query import Query
from clusteruse.questions import usage
from clusteruse.render.documents import SUMMARY, summary_document
from clusteruse.settings import Settings
from clusteruse.timeline import ACCOUNTING, SNAPSHOTS
from clusteruse.web.service.readings import read
from clusteruse.windows import PERIODS

# Each parameter, with the part of a Query that it gives.
PARAMETERS = {"period": "period", "from": "start", "to": "end"}
PARAMETERS |= {name: name for name in ("cluster", "queue", "source")}
_CHOICES = {"period": tuple(PERIODS), "source": (SNAPSHOTS, ACCOUNTING)}


def summary_response(settings: Settings, query: QueryParams) -> Response:
    try:
        asked = _checked(query)
        settings, cluster = settings.pick(asked.get("cluster"))
        ((dataset, trouble),) = read([settings])
        if dataset is None or trouble:
            return error(503, str(trouble))
        parts = {PARAMETERS[name]: value for name, value in asked.items()}
        question = Query(metrics=SUMMARY).but(**parts | {"cluster": cluster})
        timeline = usage.timeline_for(dataset, question)
        answer = usage.ask_timeline(timeline, question)
    except InputError as fault:
        # The messages are the command line's, and name its flags.
        return error(400, re.sub(rf"--({'|'.join(PARAMETERS)})\b", r"`\1`", str(fault)))
    text = json.dumps(summary_document(dataset, timeline, answer), indent=1)
    return Response(f"{text}\n", media_type="application/json")


def error(status: int, message: str) -> Response:
    # A file's name may hold bytes that are no UTF-8.
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)


def _checked(query: QueryParams) -> dict[str, str]:
    """A mistyped parameter is refused, or it would give a right figure for the wrong window."""
    for name in query:
        if name not in PARAMETERS:
            raise InputError(f"unknown parameter {name!r}. Known: {', '.join(PARAMETERS)}.")
        if len(query.getlist(name)) > 1:
            raise InputError(f"`{name}` is given more than once")
    asked = {name: value for name, value in query.items() if value}
    for name, choices in _CHOICES.items():
        if name in asked:
            asked[name] = asked[name].lower()
            if asked[name] not in choices:
                raise InputError(f"`{name}`: {query[name]!r} is none of {', '.join(choices)}")
    return asked
