"""The stored format: one JSON object to a line. docs/reference/reasons.md describes it.

Files written today must stay readable, so a key may be added but never given another meaning.
The collector imports this too, so it loads no Polars.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, TypeVar

import msgspec

# The collector repeats what has not changed this often, so a longer silence means "unknown".
HOLDS_FOR = timedelta(hours=1)

_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

Decoded = TypeVar("Decoded")
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
# States and codes are single words, so that free text can only ever be in `reason`.
State = Annotated[str, msgspec.Meta(pattern=r"\A[a-z_,-]{1,200}\Z")]
Code = Annotated[str, msgspec.Meta(min_length=1, max_length=60)]


class _Line(msgspec.Struct, tag_field="why", omit_defaults=True, gc=False):
    time: Time

    def __post_init__(self) -> None:
        if not (is_plausible(self.time) and is_plausible(getattr(self, "since", None))):
            raise ValueError("a time is not between 1970 and 2200")


class Down(_Line, tag="node-down"):
    """A node went down, or is still down, maybe for another reason."""

    node: Name
    state: State | None = None
    since: Time | None = None
    reason: str | None = None
    queues: tuple[str, ...] | None = None  # None where the scheduler ties it to none
    cluster: Name | None = None


class Up(_Line, tag="node-up"):
    node: Name
    cluster: Name | None = None


class Gone(_Line, tag="node-gone"):
    """A node was down, and the scheduler no longer lists it."""

    node: Name
    cluster: Name | None = None


class Listed(_Line, tag="nodes-listed"):
    """A full list was taken: every node that is down has a line with this time."""

    down: Count
    cluster: Name | None = None


class Unchanged(_Line, tag="nodes-unchanged"):
    cluster: Name | None = None


class Waiting(_Line, tag="jobs-waiting"):
    jobs: dict[Code, Count]
    queue: Name | None = None
    cluster: Name | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jobs and not "".join(self.jobs).isalnum():
            raise ValueError("a reason for waiting is not one word")


Line = Down | Up | Gone | Listed | Unchanged | Waiting
DOWN, UP, GONE, LISTED, WAITING = (
    str(kind.__struct_config__.tag) for kind in (Down, Up, Gone, Listed, Waiting)
)

_decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


def is_plausible(time: datetime | None) -> bool:
    return time is None or _EARLIEST <= time < _LATEST


def encode(line: Line) -> str:
    return msgspec.json.encode(line).decode()


def decode(text: str) -> Line | str:
    """Decode one line, or say why it cannot be read."""
    return decode_with(_decoder, text)


def decode_with(decoder: msgspec.json.Decoder[Decoded], text: str) -> Decoded | str:
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        return f"not as `collect` writes it: {str(error)[:120]}"
    except (msgspec.DecodeError, RecursionError):
        return "not one whole JSON object"
