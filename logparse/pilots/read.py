"""The files of sessions to their tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from logparse import limits
from logparse.files import unpack
from logparse.files.find import UNREADABLE
from logparse.pilots.documents import Documents
from logparse.pilots.events import Events
from logparse.pilots.files import File
from logparse.pilots.find import Source
from logparse.pilots.model import Problem, Session
from logparse.pilots.reconcile import reconcile


class _Reading:
    def __init__(self, source: Source, whole: bool) -> None:
        self.source, self.waiting = source, len(source.files)
        self.problems: list[Problem] = []
        self._documents = Documents(source.id, self.problems, whole=whole)
        self._events = Events(self.problems)

    def add(self, file: File, stream: unpack.Stream | Exception) -> None:
        try:
            if isinstance(stream, Exception):
                raise stream
            if file.place.endswith(".prof"):
                self._events.add(file.name, stream)
            else:
                self._documents.add(file.name, file.place, stream)
        except OSError as error:
            self.problems.append(Problem(file.name, None, f"{UNREADABLE}: {error.strerror}"))
        except limits.Damaged as error:
            self.problems.append(Problem(file.name, None, f"damaged: {error}"))
        except limits.Refused as error:
            self.problems.append(Problem(file.name, None, str(error)))
        self.waiting -= 1

    def session(self) -> Session:
        documents, events = self._documents, self._events
        pilots, tasks = reconcile(documents.pilots(), documents.tasks(), events.marks())
        return Session(
            id=self.source.id,
            pilots=pilots,
            tasks=tasks,
            managers={kind: documents.ids(kind) for kind in ("pmgr", "tmgr")},
            first=min(events.ends, default=None),
            last=max(events.ends, default=None),
            skew=events.skew(),
            described=documents.described,
            problems=self.problems,
            unlisted=events.unlisted,
            documents=documents.whole(),
        )


def read_sessions(
    sources: Iterable[Source], *, documents: bool = False
) -> Iterator[tuple[Source, Session]]:
    """Each as soon as its last file is read. An archive is unpacked once for all that it holds."""
    wanted: dict[str, dict[str, tuple[File, Source]]] = defaultdict(dict)
    for source in sources:
        for file in source.files:
            wanted[file.path][file.member] = file, source
    readings: dict[Source, _Reading] = {}
    for path, members in wanted.items():
        for member, stream in _streams(path, set(members)):
            file, source = members[member]
            if source not in readings:
                readings[source] = _Reading(source, documents)
            readings[source].add(file, stream)
            if not readings[source].waiting:
                yield source, readings.pop(source).session()


def _streams(path: str, wanted: set[str]) -> Iterator[tuple[str, unpack.Stream | Exception]]:
    """Each wanted member once, or why it cannot be had."""
    fault: Exception = limits.Damaged("it is no longer there, or is an archive")
    try:
        with unpack.open_file(path) as file:
            for member, stream in unpack.members(file):
                if member in wanted:
                    wanted.remove(member)
                    yield member, stream
                if not wanted:
                    break
    except (OSError, limits.Refused) as error:
        fault = error
    yield from ((member, fault) for member in sorted(wanted))
