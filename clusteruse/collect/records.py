"""What a scheduler says about its nodes and jobs, in terms that fit every scheduler."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto


class SchedulerError(Exception):
    """The scheduler gave no answer that can be counted. The text says why."""


@dataclass(frozen=True, slots=True)
class Node:
    """A Slurm or Torque node, or a PBS vnode. Those of one `host` count as one node.

    A count or `out_of_service` is None where it is unknown.
    """

    host: str
    cpus: int | None
    cpus_used: int | None = 0
    cpus_reserved: int | None = 0
    has_job: bool = False
    out_of_service: bool | None = False  # takes no new job; it may still run old ones
    gpus: int | None = 0
    gpus_used: int | None = 0
    gpus_shared: int = 0  # those of the used that are split between jobs
    queues: tuple[str, ...] | None = None  # None where it is tied to none, and may serve any
    faults: frozenset[str] = frozenset()  # the states that put it out of service, in lower case
    reason: str = ""
    since: datetime | None = None  # with a zone
    unknown: tuple[str, ...] = ()  # what was not understood, as a warning names it


class JobState(Enum):
    RUNNING = auto()
    QUEUED = auto()
    HELD = auto()
    EXITING = auto()
    OTHER = auto()  # suspended, finished, in transit: counted under no key
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Job:
    """A job or one task of an array. A count is None where it is unknown."""

    state: JobState
    cpus_awaited: int | None = 0  # if only resources or priority keep it queued
    queues: tuple[str, ...] = ()
    why: str | None = None  # one word for what it waits for, where the listing says
    cpus_held: int | None = 0
    gpus_held: int | None = 0
    shares_gpu_on: str = ""  # its node, if it holds a part of a GPU
    whole_nodes: int = 0  # how many it waits for, if it shares none
    unknown: tuple[str, ...] = ()  # what was not understood, as a warning names it

    @property
    def waits(self) -> bool:
        return self.state in (JobState.QUEUED, JobState.HELD)


@dataclass
class Outcome:
    """What a sample or a pull has to tell the user."""

    line: str = ""
    failed: bool = False
    messages: list[str] = field(default_factory=list)


def count_in(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def whole_number(text: str, what: str) -> int:
    if (count := count_in(text)) is None:
        raise SchedulerError(f"{what} is {excerpt(text)}, not a count")
    return count


def count_or_note(text: str, what: str, unknown: list[str]) -> int | None:
    """The count in `text`. If there is none, `unknown` gets the words for a warning."""
    if (count := count_in(text)) is None:
        unknown.append(f"{what} {excerpt(text)}")
    return count


def sum_if_known(values: Iterable[int | None]) -> int | None:
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def moment(text: str, shape: str) -> datetime | None:
    """Epoch seconds, or this host's wall clock in a `strptime` shape. None for anything else."""
    try:
        time = (
            datetime.fromtimestamp(int(text)) if text.isdigit() else datetime.strptime(text, shape)
        )
        return time.astimezone() if 1971 <= time.year < 2199 else None
    except (ValueError, OverflowError, OSError):
        return None


def excerpt(text: str) -> str:
    """Enough of a scheduler's text, in quotes, to find it again."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
