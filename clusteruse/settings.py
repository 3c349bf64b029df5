"""clusteruse.toml, flags and the environment, merged into one typed object."""

import os
import re
import zoneinfo
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from clusteruse.errors import InputError

DEFAULT_FILE = Path("clusteruse.toml")
DEFAULT_LOGS = Path("log/clusteruse")

DateOrder = Literal["day-first", "month-first"]
_TABLES = {
    "capacity": "Each has cores = 4096, and may have gpus, cluster and from = 2024-01-31.",
    "allocations": "Each has account, core_hours, and from and to, as from = 2024-01-31.",
}


class Capacity(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"start": "from"}):
    """The machine's size from a day on, or from the beginning."""

    cores: Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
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

    def __post_init__(self) -> None:
        if not date(1970, 1, 1) <= self.start <= self.end < date(2200, 1, 1):
            raise ValueError("`from` must not be after `to`, and both between 1970 and 2200")


class SettingsFile(msgspec.Struct, forbid_unknown_fields=True):
    """What clusteruse.toml may hold."""

    cluster: str | None = None
    logs: str | list[str] = []
    timezone: str | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()


class Settings(msgspec.Struct, frozen=True):
    logs: tuple[Path, ...] = ()  # empty where the user named none
    cluster: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    cache: Path | None = None
    columns: tuple[str, ...] = ()
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.logs or (DEFAULT_LOGS,)


def load_settings(
    paths: Iterable[str | os.PathLike[str]] = (),
    *,
    config: str | os.PathLike[str] | None = None,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    columns: str | None = None,
    cores: int | None = None,
    cache: bool = True,
) -> Settings:
    """Merge the arguments over `config`, else over ./clusteruse.toml where there is one."""
    file = DEFAULT_FILE if config is None else Path(config)
    stored = _read(file) if config is not None or file.exists() else SettingsFile()
    logs = [stored.logs] if isinstance(stored.logs, str) else stored.logs
    zone: str | None
    if timezone is not None:
        zone = _checked_zone(timezone, "--timezone")
    else:
        zone = _checked_zone(stored.timezone, f"{file}: timezone") if stored.timezone else None
    return Settings(
        logs=tuple(map(Path, paths)) or tuple(file.parent / os.path.expanduser(p) for p in logs),
        cluster=stored.cluster or None,
        timezone=zone,
        date_order=date_order or stored.date_order,
        cache=cache_folder() if cache else None,
        columns=tuple(re.findall(r"[^|,\s]+", columns or stored.columns or "")),
        capacity=(Capacity(cores),) if cores else stored.capacity,
        allocations=stored.allocations,
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("CLUSTERUSE_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("clusteruse")


def _read(file: Path) -> SettingsFile:
    try:
        raw = file.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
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
    if entry := re.fullmatch(r"(.*) - at `\$\.(\w+)\[(\d+)\]\.?(\w*)`", message):
        cause, name, index, key = entry.groups()
        if name in _TABLES:
            starts = [found.start() for found in re.finditer(rf"(?m)^ *\[\[ *{name}\b", text)]
            start = starts[int(index)] if int(index) < len(starts) else text.find(name)
            where = f"{file}, line {text.count(chr(10), 0, start) + 1}: {name} {key}".rstrip()
            return f"{where}: {cause}. {_TABLES[name]}"
    if unknown := re.search(r"unknown field `(.*)`", message):
        name = unknown[1]
        cause = f"unknown setting {name!r}.{_suggest(name, known)} Known: {', '.join(known)}."
    elif mistyped := re.search(r"(.*) - at `\$\.(\w+)", message):
        name = mistyped[2]
        wanted = {"logs": "a list of paths in quotes", "date_order": '"day-first" or "month-first"'}
        wanted |= {table: f"written as [[{table}]] tables" for table in _TABLES}
        cause = f"setting {name!r} must be {wanted.get(name, 'text in quotes')}."
    else:
        return f"{file}: {message}"
    found = re.search(rf"^[ \t\[\"']*{re.escape(name)}\b", text, re.MULTILINE)
    line = f", line {text.count(chr(10), 0, found.start()) + 1}" if found else ""
    return f"{file}{line}: {cause}"


def _checked_zone(name: str, where: str) -> str:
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
