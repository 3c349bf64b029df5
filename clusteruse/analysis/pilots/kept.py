"""What viewers share: the sessions last looked at, and a line about each of many more."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import polars as pl

from clusteruse.analysis.pilots.course import Course
from clusteruse.analysis.pilots.notes import session_notes
from clusteruse.analysis.pilots.report import statistics, usages_of
from clusteruse.analysis.pilots.shelf import Shelf
from clusteruse.analysis.pilots.usage import utilization
from clusteruse.store import Dataset
from logparse.pilots.model import Session

Built = TypeVar("Built")


class _Recent(Generic[Built]):
    """Viewers who ask for the same thing at once wait for one build. A hit waits for nobody."""

    def __init__(self, size: int) -> None:
        self._size, self._order, self._building = size, threading.Lock(), threading.RLock()
        self._kept: OrderedDict[Hashable, Built] = OrderedDict()

    def get(self, key: Hashable) -> Built | None:
        with self._order:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    def put(self, key: Hashable, built: Built) -> Built:
        with self._order:
            self._kept[key] = built
            if len(self._kept) > self._size:
                self._kept.popitem(last=False)
        return built

    def __call__(self, key: Hashable, build: Callable[[], Built]) -> Built:
        if (found := self.get(key)) is not None:
            return found
        with self._building:
            return self.get(key) or self.put(key, build())


class Opened:
    def __init__(self, session: Session) -> None:
        self.session, self.usages = session, usages_of(session)
        self.notes = session_notes(session, self.usages)
        self._courses = _Recent[Course](4)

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


_shelves, _sessions, _lines = _Recent[Shelf](8), _Recent[Opened](4), _Recent[dict[str, Any]](10_000)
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
