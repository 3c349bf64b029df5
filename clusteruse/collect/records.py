"""What a scheduler says about its nodes and jobs, in terms that fit every scheduler."""

from dataclasses import dataclass, field
from enum import Enum, auto


class SchedulerError(Exception):
    """The scheduler gave no answer that can be counted. The text says why."""


@dataclass(frozen=True, slots=True)
class Node:
    """A Slurm or Torque node, or a PBS vnode. Those of one `host` count as one node."""

    host: str
    cpus: int
    cpus_used: int = 0
    cpus_reserved: int = 0
    has_job: bool = False
    out_of_service: bool = False  # takes no new job; it may still run old ones
    gpus: int = 0
    gpus_used: int | None = 0  # None where the scheduler does not say


class JobState(Enum):
    RUNNING = auto()
    QUEUED = auto()
    HELD = auto()
    EXITING = auto()
    OTHER = auto()  # suspended, finished, in transit: counted under no key


@dataclass(frozen=True, slots=True)
class Job:
    """A job or one task of an array."""

    state: JobState
    # The cores it waits for, if only resources or priority keep it queued. None where unknown.
    cpus_awaited: int | None = 0


@dataclass
class Outcome:
    """What a sample or a pull has to tell the user."""

    line: str = ""
    failed: bool = False
    messages: list[str] = field(default_factory=list)


def whole_number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise SchedulerError(f"{what} is {excerpt(text)}, not a count")
    return int(text)


def excerpt(text: str) -> str:
    """Enough of a scheduler's text, in quotes, to find it again."""
    return repr(text if len(text) <= 80 else text[:80] + "...")
