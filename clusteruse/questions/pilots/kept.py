"""What viewers share: the sessions last looked at, and a line about each of many more."""

from collections.abc import Hashable
from typing import Any

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.pilots.course import Course
from clusteruse.questions.pilots.notes import session_notes
from clusteruse.questions.pilots.report import statistics, usages_of
from clusteruse.questions.pilots.shelf import Shelf
from clusteruse.questions.pilots.usage import utilization
from clusteruse.questions.sharing import Recent
from logparse.pilots.model import Session


class Opened:
    def __init__(self, session: Session) -> None:
        self.session, self.usages = session, usages_of(session)
        self.notes = session_notes(session, self.usages)
        self._courses = Recent[Course](4)

    def course(self, pilot: str | None) -> Course:
        """Of one pilot, or of the whole session."""
        own = [usage for usage in self.usages if pilot in (None, usage.pilot["uid"])]
        tasks = self.session.tasks if pilot is None else own[0].tasks
        return self._courses(pilot, lambda: Course(self.session, own, tasks))

    def line(self) -> dict[str, Any]:
        figures = statistics(self.session, [])
        resources = self.session.pilots["resource"].drop_nulls().unique(maintain_order=True)
        return {key: figures[key] for key in ("session", "t_0", "span_s", "tasks")} | {
            "resource": ", ".join(resources) or None,
            "pilots": len(self.usages),
            "utilization": utilization(self.usages, "cores"),
        }


_shelves, _sessions, _lines = Recent[Shelf](8), Recent[Opened](4), Recent[dict[str, Any]](10_000)
_LINE = {"session": pl.String, "resource": pl.String, "pilots": pl.Int64, "tasks": pl.Int64}


def shelf_of(dataset: Dataset) -> Shelf:
    settings = dataset.settings
    key = (dataset.pilots, settings.anonymize, settings.anonymize_key_file)
    return _shelves(key, lambda: Shelf(settings, [found.path for found in dataset.pilots]))


def opened(shelf: Shelf, session: str) -> Opened:
    key = _key(shelf, session)
    found = _sessions(key, lambda: Opened(next(shelf.read([session]))))
    _lines(key, found.line)
    return found


def session_lines(shelf: Shelf, ids: list[str]) -> pl.DataFrame:
    lines = {each: _lines.get(_key(shelf, each)) for each in ids}
    for session in shelf.read(each for each, line in lines.items() if line is None):
        lines[session.id] = _lines.put(_key(shelf, session.id), Opened(session).line())
    schema = _LINE | dict.fromkeys(("t_0", "span_s", "utilization"), pl.Float64)
    return pl.DataFrame(list(lines.values()), schema)


def _key(shelf: Shelf, session: str) -> Hashable:
    """The id as shown is part of it, so that real names and pseudonyms are never mixed up."""
    return session, shelf.sources[session].fingerprint
