"""What a scheduler says about its nodes and jobs, in terms that fit every scheduler."""

from dataclasses import dataclass, field
from datetime import datetime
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
    queues: tuple[str, ...] | None = None  # None where it is tied to none, and may serve any
    faults: frozenset[str] = frozenset()  # the states that put it out of service, in lower case
    reason: str = ""
    since: datetime | None = None  # with a zone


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
    queues: tuple[str, ...] = ()
    why: str | None = None  # one word for what it waits for, where the listing says
    number: str = ""  # its own or its array's, where the reason must be asked for apart

    @property
    def waits(self) -> bool:
        return self.state in (JobState.QUEUED, JobState.HELD)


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
