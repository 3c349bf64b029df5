"""clusteruse.toml, flags and the environment, merged into one typed object."""

import os
import re
import zoneinfo
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from clusteruse.charging import MOST_RATES, TABLE_HINTS, Charging, Rate
from clusteruse.charging import Allocation as Allocation
from clusteruse.errors import InputError
from clusteruse.notice_settings import TABLE_HINT as NOTICES_HINT
from clusteruse.notice_settings import Notices
from clusteruse.words import listed
from logparse.files.text import decode

DEFAULT_FILE = Path("clusteruse.toml")
DEFAULT_LOGS = Path("log/clusteruse")

DateOrder = Literal["day-first", "month-first"]
Cores = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
Percent = Annotated[float, msgspec.Meta(gt=0, le=100)]
Minutes = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
LONGEST_TITLE, LONGEST_NOTE = 200, 5000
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
    staff: tuple[Name, ...] | None = None  # once it is set, all other users see only their own


class MailServer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: Name  # with no default, so that nothing is sent unless a site says where
    sender: Name
    port: Annotated[int, msgspec.Meta(gt=0, lt=2**16)] = 587
    user: Name | None = None
    password_file: Name | None = None
    ca_file: Name | None = None
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 60

    def found_by(self, find: Callable[[str], Path]) -> "MailServer":
        password, ca = (each and str(find(each)) for each in (self.password_file, self.ca_file))
        return replace(self, password_file=password, ca_file=ca)


class ReportCover(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: Annotated[str, msgspec.Meta(max_length=LONGEST_TITLE)] = ""
    logo: str = ""
    note: Annotated[str, msgspec.Meta(max_length=LONGEST_NOTE)] = ""


class XdmodFiles(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    names: Name | None = None
    hierarchy: Name | None = None
    groups: Name | None = None


class OrganizationFiles(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    people: Name | None = None
    accounts: Name | None = None
    xdmod: XdmodFiles = XdmodFiles()
    levels: Annotated[tuple[Name, ...], msgspec.Meta(max_length=20)] = ()

    def __post_init__(self) -> None:
        keys = {re.sub(r"[\W_]", "", level.casefold()) for level in self.levels} - {""}
        if len(keys) < len(self.levels):
            raise ValueError("each of the `levels` needs a name of its own")

    @property
    def paths(self) -> list[Path]:
        named = (self.people, self.accounts, *msgspec.structs.astuple(self.xdmod))
        return [Path(each) for each in named if each]

    def found_by(self, find: Callable[[str], Path]) -> "OrganizationFiles":
        """The same, with each path as `find` gives it."""
        named = (self.people, self.accounts, *msgspec.structs.astuple(self.xdmod))
        people, accounts, *xdmod = (each and str(find(each)) for each in named)
        return OrganizationFiles(people, accounts, XdmodFiles(*xdmod), self.levels)


class NamedCluster(msgspec.Struct, forbid_unknown_fields=True):
    """One of the [[clusters]]. What it leaves out is taken from the top of the file."""

    name: Name
    logs: Name | Annotated[list[Name], msgspec.Meta(min_length=1)]
    timezone: str | None = None
    cores: Cores | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    fields: dict[str, Any] = {}
    target_percent: Percent | None = None


class SettingsFile(msgspec.Struct, forbid_unknown_fields=True):
    """The top level of clusteruse.toml. docs/reference.md shows each setting."""

    cluster: str | None = None
    logs: str | list[str] = []
    timezone: str | None = None
    date_order: DateOrder | None = None
    columns: str | None = None
    fields: dict[str, Any] = {}  # checked by `_check_fields`, whose messages say more
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    charging: Charging = Charging()
    rates: Annotated[tuple[Rate, ...], msgspec.Meta(max_length=MOST_RATES)] = ()
    clusters: tuple[NamedCluster, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    events: Thresholds = Thresholds()
    target_percent: Percent | None = None
    gpus: GpuLimits = GpuLimits()
    roster: Name | None = None
    anonymize: bool = False
    anonymize_key_file: Name | None = None
    sign_in: SignIn = SignIn()
    organization: OrganizationFiles = OrganizationFiles()
    co2_kg_per_kwh: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
    mail: MailServer | None = None
    notices: Notices = Notices()
    report: ReportCover = ReportCover()


_TABLE_HINTS = {
    "capacity": "Each has cores = 4096, and may have gpus, cluster and from = 2024-01-31.",
    **TABLE_HINTS,
    "clusters": "Each has a name and logs, and may have timezone and cores.",
    "maintenance": 'Each has from and to, as from = "2024-01-31 08:00", and may have cluster.',
    "events": f"It may have {', '.join(Thresholds.__struct_fields__)}.",
    "gpus": f"It may have {', '.join(GpuLimits.__struct_fields__)}.",
    "mail": "It has host and sender, and may have port, user, password_file, ca_file and "
    "timeout_seconds.",
    "notices": NOTICES_HINT,
    "organization": "It may have people, accounts, levels and xdmod = {names, hierarchy, groups}.",
    "report": "It may have title, logo and note, each in quotes.",
    "sign_in": f"It may have {', '.join(SignIn.__struct_fields__)}.",
}
_LISTS = ("capacity", "allocations", "rates", "clusters", "maintenance")
_EXPECTED = {
    "logs": "a list of paths in quotes",
    "date_order": '"day-first" or "month-first"',
    "target_percent": "a number above 0, and at most 100",
    "anonymize": "true or false",
    "co2_kg_per_kwh": "a number from 0 to 10, in kilograms and not grams",
    **{name: f"written as [[{name}]] tables" for name in _LISTS},
    "rates": f"written as [[rates]] tables, at most {MOST_RATES} of them",
    **{name: f"written as a [{name}] table" for name in _TABLE_HINTS if name not in _LISTS},
    "fields": "written as a [fields] table",
}


def read_file(file: Path) -> SettingsFile:
    try:
        raw = file.read_bytes()
        text = decode(raw)
        stored = msgspec.toml.decode(text, type=SettingsFile)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text") from error
    except msgspec.ValidationError as error:
        raise InputError(_explain(file, text, str(error))) from error
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: not valid TOML: {error}") from error
    for fields in filter(None, (stored.fields, *(each.fields for each in stored.clusters))):
        _check_fields(fields, file, text)
    return stored


def _check_fields(fields: dict[str, Any], file: Path, text: str) -> None:
    from logparse.jobs.records import FIELDS

    for name, key in fields.items():
        if name not in FIELDS:
            # A name such as "energy" is too short to be near the one that it means.
            starting = [field for field in FIELDS if name and field.startswith(name.lower())]
            hint = f" Did you mean {starting[0]!r}?" if starting else _suggest(name.lower(), FIELDS)
            cause = f"unknown field {name!r}.{hint} Known: {', '.join(FIELDS)}."
        elif not isinstance(key, str) or not key.strip():
            cause = f"{name} must be a key or a column's name, in quotes."
        else:
            continue
        table = r"^[ \t\[]*(?:clusters\.)?fields\b"
        match = re.search(rf"(?ms){table}.*?(?<![\w-])({re.escape(name)})[\"']? *[=.]", text)
        line = f", line {_line_at(text, match.start(1))}" if match else ""
        raise InputError(f"{file}{line}: [fields]: {cause}")


def _explain(file: Path, text: str, message: str) -> str:
    """Turn msgspec's message into one that names the line and the setting."""
    known = SettingsFile.__struct_fields__
    if entry := re.fullmatch(r"(.*) - at `\$\.(\w+)(?:\[(\d+)\])?\.?(\w*).*`", message):
        cause, name, index, key = entry.groups()
        if name in _TABLE_HINTS and (index or key or " field `" in cause):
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


class Settings(msgspec.Struct, frozen=True):
    logs: tuple[Path, ...] = ()  # empty where the user named none
    cluster: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    cache: Path | None = None
    columns: tuple[str, ...] = ()
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    charging: Charging = Charging()
    rates: tuple[Rate, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    events: Thresholds = Thresholds()
    target_percent: float | None = None
    gpus: GpuLimits = GpuLimits()
    roster: Path | None = None  # None where the user named none
    anonymize: bool = False
    anonymize_key_file: Path | None = None
    sign_in: SignIn = SignIn()
    organization: OrganizationFiles = OrganizationFiles()
    fields: tuple[tuple[str, str], ...] = ()  # a run's field, and the site's key or column for it
    co2_kg_per_kwh: float | None = None
    mail: MailServer | None = None
    notices: Notices = Notices()
    report: ReportCover = ReportCover()
    flags: tuple[tuple[str, str | int], ...] = ()  # the arguments that load these settings again
    is_named: bool = False  # whether these settings are one of the [[clusters]]
    cluster_names: tuple[str, ...] = ()  # and if so, the names of them all
    clusters: tuple["Settings", ...] = ()  # the [[clusters]], each with logs of its own

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.logs or (DEFAULT_LOGS,)

    @property
    def each_store(self) -> tuple["Settings", ...]:
        return self.clusters or (self,)

    def full_name(self, cluster: str) -> str:
        """How to `pick` a cluster of these logs: `site/a`, where `site` holds several."""
        return f"{self.cluster}/{cluster}" if self.is_named and cluster != self.cluster else cluster

    def pick(self, cluster: str | None) -> tuple["Settings", str | None]:
        """Choose a cluster: its settings, and the name still to look for in its lines."""
        if not self.clusters:
            return self, cluster
        named = {each.cluster or "": each for each in self.clusters}
        wanted = cluster or (self.cluster if len(named) > 1 else next(iter(named)))
        if wanted in named:
            return named[wanted], None
        for name in sorted(named, key=len, reverse=True):
            if wanted and wanted.startswith(f"{name}/"):
                return named[name], wanted.removeprefix(f"{name}/")
        cause = f"no cluster {cluster!r}" if cluster else "several clusters"
        raise InputError(f"the settings name {cause}; pick with --cluster from: {listed(named)}")


def load_settings(
    paths: Iterable[str | os.PathLike[str]] = (),
    *,
    config: str | os.PathLike[str] | None = None,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    columns: str | None = None,
    cores: int | None = None,
    roster: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> Settings:
    """Merge the arguments over `config`, else over ./clusteruse.toml where there is one."""
    file = DEFAULT_FILE if config is None else Path(config)
    stored = read_file(file) if config is not None or file.exists() else SettingsFile()
    _check_clusters(stored, file)
    given = tuple(map(Path, paths))

    def beside_file(path: str) -> Path:
        return file.parent / os.path.expanduser(path)

    named_roster = roster or (stored.roster and beside_file(stored.roster))
    named_roster = named_roster or os.environ.get("ROSTER_PATH")

    logo = stored.report.logo

    def settings_for(own: SettingsFile | NamedCluster, cluster: str | None) -> Settings:
        zone, own_cores = own.timezone or stored.timezone, getattr(own, "cores", None)
        if timezone is not None:
            zone = checked_zone(timezone, "--timezone")
        elif zone:
            zone = checked_zone(zone, f"{file}: timezone")
        logs = [own.logs] if isinstance(own.logs, str) else own.logs
        key, password = stored.anonymize_key_file, stored.sign_in.password_file
        grants = stored.charging.allocations
        dated = (
            (Capacity(own_cores, cluster=cluster), *stored.capacity)
            if own_cores
            else stored.capacity
        )
        return Settings(
            logs=given or tuple(map(beside_file, logs)),
            cluster=cluster or None,
            timezone=zone or None,
            date_order=date_order or own.date_order or stored.date_order,
            cache=cache_folder() if cache else None,
            columns=tuple(re.findall(r"[^|,\s]+", columns or own.columns or stored.columns or "")),
            fields=tuple(sorted((stored.fields | own.fields).items())),
            capacity=(Capacity(cores),) if cores else dated,
            allocations=stored.allocations,
            charging=replace(stored.charging, allocations=grants and str(beside_file(grants))),
            rates=stored.rates,
            maintenance=stored.maintenance,
            events=stored.events,
            target_percent=own.target_percent or stored.target_percent,
            is_named=isinstance(own, NamedCluster),
            cluster_names=() if given else tuple(each.name for each in stored.clusters),
            gpus=stored.gpus,
            co2_kg_per_kwh=stored.co2_kg_per_kwh,
            roster=Path(named_roster) if named_roster else None,
            organization=stored.organization.found_by(beside_file),
            mail=stored.mail and stored.mail.found_by(beside_file),
            notices=stored.notices.found_by(beside_file),
            report=replace(stored.report, logo=logo and str(beside_file(logo))),
            anonymize=stored.anonymize,
            anonymize_key_file=beside_file(key) if key else None,
            sign_in=replace(stored.sign_in, password_file=password and str(beside_file(password))),
        )

    named = () if given else tuple(settings_for(each, each.name) for each in stored.clusters)
    flags: dict[str, Any] = {
        "config": file.is_file() and str(file.absolute()),
        "timezone": timezone,
    }
    flags |= {"date_order": date_order, "columns": columns, "cores": cores}
    used = tuple((name, value) for name, value in flags.items() if value)
    return replace(settings_for(stored, stored.cluster), clusters=named, flags=used)


def unused_settings(paths: Iterable[Path], config: str | None) -> Iterator[str]:
    """Mention settings in a log folder. They are not obeyed unasked, as others may write there."""
    used = os.path.realpath(DEFAULT_FILE if config is None else config)
    for file in (path / DEFAULT_FILE for path in paths):
        own = os.path.expanduser(file)
        if os.path.isfile(own) and os.path.realpath(own) != used:
            yield f"{file} is not used; name it with --config if you trust it"


def _check_clusters(stored: SettingsFile, file: Path) -> None:
    names = [each.name for each in stored.clusters]
    if names and stored.logs:
        raise InputError(f"{file}: with [[clusters]], each has its own logs; remove the top one")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{file}: two [[clusters]] are named {repeated[0]!r}")
    if names and (unknown := clusters_named_in(stored) - set(names)):
        raise InputError(f"{file}: cluster = {min(unknown)!r} is none of {listed(names)}")


def clusters_named_in(settings: Settings | SettingsFile) -> set[str]:
    tables = (settings.maintenance, settings.capacity, settings.allocations)
    priced = {name for rate in settings.rates for name in rate.conditions.get("cluster", ())}
    return priced | {entry.cluster for table in tables for entry in table if entry.cluster}


def cache_folder() -> Path:
    if chosen := os.environ.get("CLUSTERUSE_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("clusteruse")
