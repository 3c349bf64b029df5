"""The stored format: one JSON object to a line. docs/reference/slurm-history.md has it.

Files written today must stay readable, so a key may be added but never given another meaning.
The collector imports this too, so it loads no Polars.
"""

from datetime import UTC, date, datetime, time
from typing import Literal

import msgspec

from logparse.causes.lines import Count, Name, Time, decode_with, is_plausible
from logparse.events import hostlist

# What a scheduler may keep from the collector: others' jobs, live or on record, and its events.
HIDDEN_QUEUE, HIDDEN_JOBS, HIDDEN_EVENTS = "queue", "jobs", "events"
EARLIEST_DAY = date(2000, 1, 1)  # before Slurm; each day since the first costs a query


class _Line(msgspec.Struct, tag_field="event", omit_defaults=True, frozen=True, gc=False):
    pass


class _Interval(_Line, frozen=True):
    cluster: Name
    start: Time
    end: Time

    def __post_init__(self) -> None:
        if not (is_plausible(self.start) and is_plausible(self.end)):
            raise ValueError("a time is not between 1970 and 2200")
        if self.end <= self.start:
            raise ValueError("`end` is not after `start`")


class Pulled(_Interval, tag="events-pulled", frozen=True):
    """Every event and reservation of this time is on file."""


class ClusterSize(_Interval, tag="cluster-size", frozen=True):
    cores: Count
    gpus: Count = 0


class ControllerDown(_Interval, tag="controller-down", frozen=True):
    pass


class NodeDown(_Interval, tag="node-down", frozen=True):
    node: Name
    cores: Count


class NodeFuture(_Interval, tag="node-future", frozen=True):
    """A node that the cluster's size includes, and that was not installed."""

    node: Name
    cores: Count
    gpus: Count = 0


class Reservation(_Interval, tag="reservation", frozen=True):
    nodes: Name
    cores: Count
    maintenance: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        hostlist.expand(self.nodes)


class Collector(_Line, tag="collector", frozen=True):
    """What a folder was set up for, and how far the pull of its jobs has come."""

    scheduler: Literal["slurm", "pbs"]
    cluster: Name | None = None
    hidden: tuple[Name, ...] = ()
    jobs_from: date | None = None  # the first day to pull, in UTC; None without slurmdbd
    jobs_reached: date | None = None  # every job is on file from this day on
    jobs_until: Time | None = None  # and until this time

    def __post_init__(self) -> None:
        days = filter(None, (self.jobs_from, self.jobs_reached))
        if any(day < EARLIEST_DAY or not is_plausible(midnight(day)) for day in days):
            raise ValueError("a day is not between 2000 and 2200")
        if not is_plausible(self.jobs_until):
            raise ValueError("a time is not between 1970 and 2200")

    @property
    def pulled(self) -> tuple[datetime, datetime] | None:
        """From and until when every job is on file, as naive times in UTC."""
        if self.jobs_reached is None or self.jobs_until is None:
            return None
        until = self.jobs_until.astimezone(UTC).replace(tzinfo=None)
        return datetime.combine(self.jobs_reached, time()), until

    @property
    def progress(self) -> str | None:
        """How much of the history has been pulled, unless that is all of it."""
        first, reached, until = self.jobs_from, self.jobs_reached, self.jobs_until
        if first is None or (reached and reached <= first):
            return None
        if reached is None or until is None:
            return f"History is still arriving: the jobs since {first} are yet to be pulled."
        done = max((until.date() - reached).days, 0)
        return (
            f"History is still arriving ({100 * done // (done + (reached - first).days)}%): "
            f"jobs go back to {reached} so far, on the way to {first}."
        )

    @property
    def warnings(self) -> list[str]:
        """Which figures are wrong or missing, as the scheduler keeps something private."""
        own = "The collector may see only its own user's jobs, so {} too low."
        said = []
        if HIDDEN_JOBS in self.hidden:
            said.append(own.format("all figures from job records are"))
        elif HIDDEN_QUEUE in self.hidden:
            said.append(own.format("the counts of running and queued jobs are"))
        if HIDDEN_EVENTS in self.hidden:
            said.append("The collector may not see past outages and reservations.")
        return [" ".join([*said, "Collect as one of the scheduler's operators."])] if said else []


Interval = Pulled | ClusterSize | ControllerDown | NodeDown | NodeFuture | Reservation
Line = Interval | Collector
PULLED, SIZE, CONTROLLER_DOWN, NODE_DOWN, NODE_FUTURE, RESERVATION, COLLECTOR = TAGS = tuple(
    str(kind.__struct_config__.tag) for kind in Line.__args__
)

_decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def encode(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def decode(text: str) -> Line | str:
    """Decode one line, or say why it cannot be read."""
    return decode_with(_decoder, text)
