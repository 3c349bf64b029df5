"""What clusteruse.toml may hold, and reading it with errors that name the line and setting."""

import re
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from clusteruse.errors import InputError
from logparse.files.text import decode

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
        if self.start and not _EARLIEST.date() <= self.start < _LATEST.date():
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
        if not _EARLIEST.date() <= self.start <= self.end < _LATEST.date():
            raise ValueError("`from` must not be after `to`, and both between 1970 and 2200")


class Maintenance(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"start": "from", "end": "to"}
):
    """Planned downtime. Its ends are datetimes once loaded, on the wall clock if they are naive."""

    start: Any
    end: Any
    cluster: str | None = None

    def __post_init__(self) -> None:
        start, end = _parse_time(self.start, "from"), _parse_time(self.end, "to")
        if not _EARLIEST <= start.replace(tzinfo=None) < end.replace(tzinfo=None) < _LATEST:
            raise ValueError("`from` must be before `to`, and both between 1970 and 2200")
        msgspec.structs.force_setattr(self, "start", start)
        msgspec.structs.force_setattr(self, "end", end)


def _parse_time(value: object, key: str) -> datetime:
    """Read one end of a maintenance window. A bare date as `to` includes that day."""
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
    """The thresholds of events. Percentages are of the cores installed."""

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
    """One of the [[clusters]]. What it leaves out is taken from the top of the file."""

    name: Name
    logs: Name | Annotated[list[Name], msgspec.Meta(min_length=1)]
    timezone: str | None = None
    cores: Cores | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    target_percent: Percent | None = None


class SettingsFile(msgspec.Struct, forbid_unknown_fields=True):
    """The top level of clusteruse.toml. docs/reference.md shows each setting."""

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


_TABLE_HINTS = {
    "capacity": "Each has cores = 4096, and may have gpus, cluster and from = 2024-01-31.",
    "allocations": "Each has account, core_hours, and from and to, as from = 2024-01-31.",
    "clusters": "Each has a name and logs, and may have timezone and cores.",
    "maintenance": 'Each has from and to, as from = "2024-01-31 08:00", and may have cluster.',
    "events": f"It may have {', '.join(Thresholds.__struct_fields__)}.",
    "gpus": f"It may have {', '.join(GpuLimits.__struct_fields__)}.",
    "sign_in": f"It may have {', '.join(SignIn.__struct_fields__)}.",
}
_EXPECTED = {
    "logs": "a list of paths in quotes",
    "date_order": '"day-first" or "month-first"',
    "target_percent": "a number above 0, and at most 100",
    "anonymize": "true or false",
    **{name: f"written as [[{name}]] tables" for name in _TABLE_HINTS},
    **{name: f"written as a [{name}] table" for name in ("events", "gpus", "sign_in")},
}


def read_file(file: Path) -> SettingsFile:
    try:
        raw = file.read_bytes()
        text = decode(raw)
        return msgspec.toml.decode(text, type=SettingsFile)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text") from error
    except msgspec.ValidationError as error:
        raise InputError(_explain(file, text, str(error))) from error
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: not valid TOML: {error}") from error


def _explain(file: Path, text: str, message: str) -> str:
    """Turn msgspec's message into one that names the line and the setting."""
    known = SettingsFile.__struct_fields__
    if entry := re.fullmatch(r"(.*) - at `\$\.(\w+)(?:\[(\d+)\])?\.?(\w*).*`", message):
        cause, name, index, key = entry.groups()
        if name in _TABLE_HINTS and (index or key or "unknown field" in cause):
            starts = [match.start() for match in re.finditer(rf"(?m)^ *\[\[? *{name}\b", text)]
            start = starts[int(index or 0)] if int(index or 0) < len(starts) else text.find(name)
            where = f"{file}, line {_line_at(text, start)}: {name} {key}".rstrip()
            return f"{where}: {cause}. {_TABLE_HINTS[name]}"
    if unknown := re.search(r"unknown field `(.*)`", message):
        name = unknown[1]
        cause = f"unknown setting {name!r}.{_suggest(name, known)} Known: {', '.join(known)}."
    elif mistyped := re.search(r"(.*) - at `\$\.(\w+)", message):
        name = mistyped[2]
        cause = f"setting {name!r} must be {_EXPECTED.get(name, 'text in quotes')}."
    else:
        return f"{file}: {message}"
    match = re.search(rf"^[ \t\[\"']*{re.escape(name)}\b", text, re.MULTILINE)
    line = f", line {_line_at(text, match.start())}" if match else ""
    return f"{file}{line}: {cause}"


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def checked_zone(name: str, where: str) -> str:
    # Polars carries its own zone database, which lacks the host's aliases such as "localtime".
    if re.fullmatch(r"[A-Z][\w+/-]*", name) and name != "Factory":
        try:
            return zoneinfo.ZoneInfo(name).key
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            pass
    hint = _suggest(name, zoneinfo.available_timezones() - {name})
    raise InputError(f"{where}: unknown time zone {name!r}.{hint or ' Example: Europe/Berlin.'}")


def _suggest(name: str, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
