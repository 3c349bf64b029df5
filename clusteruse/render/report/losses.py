"""Where the capacity went, and the events, as the rows of two tables."""

from collections import Counter
from typing import Any, NamedTuple

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.events import KINDS, described
from clusteruse.questions.capacity.parts import OVER, PARTS
from clusteruse.questions.capacity.report import nodes_of
from clusteruse.questions.capacity.totals import Capacity
from clusteruse.questions.series import Series
from clusteruse.render.report import words
from plots import theme

Events = list[dict[str, Any]]

_MOST_EVENTS, _LONGEST_DETAIL = 8, 110
_MEANINGS = {
    "used": "Assigned to jobs",
    "offline": "Broken, or taken out of service",
    "reserved": "Set aside, and not in use",
    "stranded": "Free, on nodes that were partly in use",
    "idle_with_queue": "Free, although jobs were waiting",
    "idle": "Free, and none of the above",
    OVER: "Use logged beyond the cores installed",
}


class Part(NamedTuple):
    key: str
    label: str
    meaning: str
    color: str
    core_hours: float
    percent: float
    estimated: bool


class Event(NamedTuple):
    kind: str
    start: str
    length: str
    cost: str
    detail: str


def part_rows(found: Capacity, installed: float) -> list[Part]:
    labels = PARTS | ({OVER: "Over capacity"} if found.core_hours[OVER] else {})
    return [
        Part(
            *(part, label, _MEANINGS[part], theme.PART_COLORS[part]),
            *(hours, 100 * hours / installed, part in found.estimated),
        )
        for part, label in labels.items()
        if part not in found.not_recorded and (hours := found.core_hours[part]) is not None
    ]


def part_notes(found: Capacity) -> list[str]:
    notes = []
    if found.estimated:
        notes.append("† Estimated from counts of nodes or jobs.")
    if unknown := [PARTS[part].lower() for part in found.not_recorded]:
        said = words.joined(unknown, "or")
        notes.append(f"The logs do not say which cores were {said}; those count in another row.")
    return notes


def notable(events: Events) -> tuple[Events, Events]:
    """Those to list, costliest first, and the others. No kind crowds out another."""
    ranked = sorted(events, key=lambda event: -(event["core_hours_lost_in_window"] or 0))
    seen: Counter[str] = Counter()
    places = []
    for index, event in enumerate(ranked):
        seen[event["kind"]] += 1
        places.append((seen[event["kind"]], index))
    order = [index for _, index in sorted(places)]
    listed, others = sorted(order[:_MOST_EVENTS]), order[_MOST_EVENTS:]
    return [ranked[index] for index in listed], [ranked[index] for index in others]


def event_rows(dataset: Dataset, series: Series, events: Events) -> list[Event]:
    rows = []
    for event in events:
        lost, whole = event["core_hours_lost_in_window"], event["core_hours_lost"]
        detail = described(event | {"nodes": nodes_of(dataset, series, event)})
        if len(detail) > _LONGEST_DETAIL:
            detail = detail[:_LONGEST_DETAIL].rpartition(",")[0] + ", …"
        if lost != whole:
            detail += f"; {words.number(whole)} core-hours over its whole length"
        length = event["end"] - event["start"]
        rows.append(
            Event(
                KINDS[event["kind"]],
                words.moment(series.clock.wall(event["start"]), "%b"),
                words.length(length) if length else "",
                "" if lost is None else words.number(lost),
                words.capital(detail),
            )
        )
    return rows


def event_notes(unlisted: Events) -> list[str]:
    kinds = Counter(KINDS[event["kind"]].lower() for event in unlisted)
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.most_common())
    return [f"Further events, not listed: {listed}."] if kinds else []
