"""The routes under /api that answer questions, each with the JSON that a command prints."""

import json
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse, Response

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.query import Query
from clusteruse.questions import explore, spelling, usage
from clusteruse.render import documents
from clusteruse.settings import Settings
from clusteruse.site import CacheDamaged
from clusteruse.timeline import ACCOUNTING, SNAPSHOTS
from clusteruse.web.service.access import Visitor
from clusteruse.web.service.readings import read
from clusteruse.web.sites import view_of
from clusteruse.windows import PERIODS

USUAL_JOBS, MOST_JOBS = 1000, 10_000  # on a page
_WINDOW = ("period", "from", "to", "month")
_PARTS = {"from": "start", "to": "end"}  # of a Query, where it has another name for them
_CHOICES = {"period": tuple(PERIODS), "source": (SNAPSHOTS, ACCOUNTING)}
_LISTS = ("metric", "by", "where")  # which may be given more than once


class _Unavailable(Exception):
    """Why the logs cannot be asked for now."""


def _summary(settings: Settings, visitor: Visitor, given: QueryParams) -> str:
    query = _query(given, "queue", "source")
    own, cluster = settings.pick(query.cluster)
    (dataset,) = _datasets(settings, visitor, [own])
    query = query.but(cluster=cluster, metrics=documents.SUMMARY)
    timeline = usage.timeline_for(dataset, query)
    answer = usage.ask_timeline(timeline, query)
    return json.dumps(documents.summary_document(dataset, timeline, answer), indent=1) + "\n"


def _any_question(settings: Settings, visitor: Visitor, given: QueryParams) -> str:
    query = _question(given, "metric", "by", "top")
    datasets = _datasets(settings, visitor, explore.settings_for(settings, query))
    return documents.query_json(datasets, explore.ask(datasets, query))


def _jobs(settings: Settings, visitor: Visitor, given: QueryParams) -> str:
    query = _question(given, "offset", "limit")
    offset, limit = (
        _number(given, "offset", 0, 0),
        _number(given, "limit", USUAL_JOBS, 1, MOST_JOBS),
    )
    selection = explore.select(
        _datasets(settings, visitor, explore.settings_for(settings, query)), query
    )
    total, following = selection.count(), None
    if offset + limit < total:
        kept = [item for item in given.multi_items() if item[0] != "offset"]
        if query.period != "all" and not (query.start or query.end):
            # Or the window would move between pages, and jobs be missed.
            start, end = map(selection.clock.text, selection.window.ends)
            kept = [item for item in kept if item[0] not in _WINDOW]
            kept += [("from", start), ("to", end)]
        following = f"?{urlencode([*kept, ('offset', offset + limit)])}"
    paging = {"total": total, "offset": offset, "limit": limit, "next": following}
    return documents.job_page_json(selection, selection.table(offset, limit), **paging)


ANSWERS: dict[str, Callable[[Settings, Visitor, QueryParams], str]] = {
    "summary": _summary,
    "query": _any_question,
    "jobs": _jobs,
}


def answer_response(
    name: str, settings: Settings, visitor: Visitor, given: QueryParams
) -> Response:
    try:
        return Response(ANSWERS[name](settings, visitor, given), media_type="application/json")
    except (_Unavailable, CacheDamaged) as trouble:
        return error(503, str(trouble))
    except InputError as fault:
        # The messages are the command line's, and name its flags.
        flags = "|".join([*_WINDOW, *_LISTS, "cluster", "queue", "source", "top"])
        return error(400, re.sub(rf"--({flags})\b", r"`\1`", str(fault)))


def error(status: int, message: str) -> Response:
    # A file's name may hold bytes that are no UTF-8.
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)


def _datasets(settings: Settings, visitor: Visitor, each: Sequence[Settings]) -> list[Dataset]:
    datasets = []
    for dataset, trouble in read([view_of(own, visitor, settings) for own in each]):
        # Among several, one with no logs yet is named in the notes.
        is_bare = len(each) > 1 and dataset and dataset.is_empty and trouble == dataset.why_empty()
        if dataset is None or (trouble and not is_bare):
            raise _Unavailable(trouble)
        datasets.append(dataset)
    return datasets


def _question(given: QueryParams, *more: str) -> Query:
    query = _query(given, "where", *more).but(top=_number(given, "top", 0, 1) or None)
    metrics, by, filters = ([text for text in given.getlist(name) if text] for name in _LISTS)
    return spelling.question(metrics, by, *spelling.read_filters(filters), query)


def _query(given: QueryParams, *more: str) -> Query:
    """A mistyped parameter is refused, or it would give a right figure for the wrong window."""
    known = (*_WINDOW, "cluster", *more)
    for name in given:
        if name not in known:
            hint = words.nearest(name, known)
            raise InputError(f"unknown parameter {name!r}.{hint} Known: {', '.join(known)}.")
        if len(given.getlist(name)) > 1 and name not in _LISTS:
            raise InputError(f"`{name}` is given more than once")
    asked = {n: given[n] for n in (*_WINDOW, "cluster", "queue", "source") if given.get(n)}
    for name, choices in _CHOICES.items():
        if name in asked:
            asked[name] = asked[name].lower()
            if asked[name] not in choices:
                raise InputError(f"`{name}`: {given[name]!r} is none of {', '.join(choices)}")
    return Query().but(**{_PARTS.get(name, name): value for name, value in asked.items()})


def _number(given: QueryParams, name: str, usual: int, least: int, most: int = 10**9) -> int:
    if not (text := given.get(name)):
        return usual
    if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) <= most:
        raise InputError(f"`{name}`: {text[:60]!r} is no whole number from {least} to {most:,}")
    return int(text)
