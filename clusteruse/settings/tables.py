"""What clusteruse.toml may hold. docs/reference.md shows each setting."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal

import msgspec

DateOrder = Literal["day-first", "month-first"]
Cores = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
Percent = Annotated[float, msgspec.Meta(gt=0, le=100)]
Minutes = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
_EARLIEST, _LATEST = datetime(1970, 1, 1), datetime(2200, 1, 1)


class Capacity(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"start": "from"}):
    """The machine's size from a day on, or from the beginning."""

    cores: Cores
    gpus: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    start: date | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.start and not date(1970, 1, 1) <= self.start < date(2200, 1, 1):
            raise ValueError("`from` must be between 1970 and 2200")


class Allocation(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"start": "from", "end": "to"}
):
    """Core-hours granted to an account. `end` is the last day."""

    account: str
    core_hours: Annotated[float, msgspec.Meta(gt=0, le=1e15)]
    start: date
    end: date
    cluster: str | None = None

    def __post_init__(self) -> None:
        if not date(1970, 1, 1) <= self.start <= self.end < date(2200, 1, 1):
            raise ValueError("`from` must not be after `to`, and both between 1970 and 2200")


class Maintenance(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"start": "from", "end": "to"}
):
    """Planned downtime. Its ends are datetimes once loaded, on the wall clock if they are naive."""

    start: Any
    end: Any
    cluster: str | None = None

    def __post_init__(self) -> None:
        start, end = _moment(self.start, "from"), _moment(self.end, "to")
        if not _EARLIEST <= start.replace(tzinfo=None) < end.replace(tzinfo=None) < _LATEST:
            raise ValueError("`from` must be before `to`, and both between 1970 and 2200")
        msgspec.structs.force_setattr(self, "start", start)
        msgspec.structs.force_setattr(self, "end", end)


def _moment(value: object, key: str) -> datetime:
    """A bare date as `to` includes that day."""
    if isinstance(value, str):
        text = value.strip()
        with suppress(ValueError):
            value = (date if len(text) <= 10 else datetime).fromisoformat(text)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date) and value < _LATEST.date():
        return datetime.combine(value, time()) + timedelta(days=key == "to")
    raise ValueError(f"`{key}` is no date or time")


class Thresholds(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What makes an event. Percentages are of the cores installed."""

    outage_percent: Percent = 25
    outage_minutes: Minutes = 15
    idle_with_queue_percent: Percent = 25
    idle_with_queue_minutes: Minutes = 60
    no_answer_minutes: Minutes = 60
    gap_minutes: Minutes = 60
    resize_percent: Percent = 5
    resize_minutes: Minutes = 1440


class GpuLimits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    idle_percent: Annotated[float, msgspec.Meta(ge=0, le=100)] = 5  # of load, at most
    idle_minutes: Minutes = 60
    stale_minutes: Minutes = 15


class SignIn(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    password_file: Name | None = None
    user_header: Name | None = None
    trusted_proxies: tuple[Name, ...] = ()
    users: tuple[Name, ...] = ()  # empty for anyone whom the proxy names


class NamedCluster(msgspec.Struct, forbid_unknown_fields=True):
    """What it leaves out is taken from the top of the file."""

    name: Name
    logs: Name | Annotated[list[Name], msgspec.Meta(min_length=1)]
    timezone: str | None = None
    cores: Cores | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    target_percent: Percent | None = None


class SettingsFile(msgspec.Struct, forbid_unknown_fields=True):
    """What clusteruse.toml may hold."""

    cluster: str | None = None
    logs: str | list[str] = []
    timezone: str | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    clusters: tuple[NamedCluster, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    events: Thresholds = Thresholds()
    target_percent: Percent | None = None
    gpus: GpuLimits = GpuLimits()
    roster: Name | None = None
    anonymize: bool = False
    anonymize_key_file: Name | None = None
    sign_in: SignIn = SignIn()
