"""Reading the files of sessions into a row for each pilot and each task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

from logparse import limits
from logparse.files import unpack
from logparse.files.find import UNREADABLE
from logparse.pilots import model
from logparse.pilots.documents import Documents
from logparse.pilots.events import MARKS, Events
from logparse.pilots.find import File, Source
from logparse.pilots.model import DONE, FAILED, PILOT_STATES, TASK_STATES, Problem, Session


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
        pilots, tasks = _tables(documents.pilots(), documents.tasks(), events.marks())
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
    """Yield each session once its last file is read. An archive is unpacked only once."""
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
    """Yield each wanted member once, or why it cannot be had."""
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


def _tables(
    pilots: pl.DataFrame, tasks: pl.DataFrame, marks: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Join documents and times. What only the profiles know gets a row of unknown size."""
    uid, mark = pl.col("uid"), pl.col("mark")
    wide = marks.pivot("mark", MARKS.categories, index="uid", values="time")
    folders = marks.filter(mark.is_in(TASK_STATES)).group_by("uid").agg(pl.col("folder").max())
    is_pilot = (
        uid.is_in(pilots["uid"].implode())
        | uid.str.contains(r"^pilot\.\d+$")
        | _has(*PILOT_STATES[1:], *model.PILOT_EVENTS)
    )
    # A service is part of its pilot, and has the states of a task.
    is_task = uid.is_in(tasks["uid"].implode()) | (
        ~is_pilot & ~uid.str.starts_with("service.") & _has(*TASK_STATES, *model.FINAL_STATES)
    )
    tasks = _joined(tasks, wide.filter(is_task), TASK_STATES, model.TASK_EVENTS)
    tasks = tasks.join(folders, on="uid", how="left", maintain_order="left")
    named = pl.concat([tasks["pilot"], tasks.filter(pl.col("pilot").is_null())["folder"]])
    timed = wide.filter(is_pilot, uid != "")
    timed = timed.join(named.drop_nulls().unique().to_frame("uid"), "uid", "full", coalesce=True)
    pilots = _joined(pilots, timed, PILOT_STATES, model.PILOT_EVENTS)
    # What an agent has seen ran on the only pilot there is.
    only = pl.lit(pilots["uid"][0] if pilots.height == 1 else None, pl.String)
    on_agent = _has(*(state for state in TASK_STATES if state.startswith("AGENT")))
    tasks = tasks.with_columns(
        pl.coalesce("pilot", "folder", pl.when(on_agent).then(only)),
        pl.col("nested").fill_null(False),
    ).drop("folder")
    agents = [state for state in TASK_STATES[6:] if state.startswith("AGENT")]
    latest = tasks.group_by(uid="pilot").agg(last=pl.max_horizontal(agents).max())
    pilots = pilots.join(latest, on="uid", how="left", maintain_order="left")
    return pilots.with_columns(
        last=pl.max_horizontal("last", *PILOT_STATES, *model.PILOT_EVENTS)
    ), tasks


def _has(*marks: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(marks).is_not_null())


def _joined(
    described: pl.DataFrame, times: pl.DataFrame, states: tuple[str, ...], events: tuple[str, ...]
) -> pl.DataFrame:
    times = times.select("uid", *states, *model.FINAL_STATES, *events)
    said = pl.col("said").str.replace("UMGR_", "TMGR_", literal=True)
    # DONE and FAILED outrank the CANCELED that closing a session sends to everything.
    final = pl.coalesce(pl.min_horizontal(DONE, FAILED), model.CANCELED)
    state = pl.coalesce(
        *(pl.when(pl.col(name) == final).then(pl.lit(name)) for name in (DONE, FAILED)),
        pl.when(said.is_in([DONE, FAILED])).then(said),
        pl.when(_has(model.CANCELED) | (said == model.CANCELED)).then(pl.lit(model.CANCELED)),
        *(pl.when(_has(name) | (said == name)).then(pl.lit(name)) for name in reversed(states)),
    )
    return (
        described.join(times, on="uid", how="full", coalesce=True)
        .with_columns(state=state, final=final)
        .drop("said", *model.FINAL_STATES)
        .sort("uid")
    )
