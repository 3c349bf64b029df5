"""clusteruse.toml, flags and the environment, merged into one typed object."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from clusteruse.errors import InputError
from clusteruse.settings.reading import (
    Allocation,
    Capacity,
    DateOrder,
    GpuLimits,
    Maintenance,
    NamedCluster,
    SettingsFile,
    SignIn,
    Thresholds,
    checked_zone,
    read_file,
)

__all__ = [
    "Allocation",
    "Capacity",
    "GpuLimits",
    "Maintenance",
    "Settings",
    "SettingsFile",
    "SignIn",
    "Thresholds",
    "cache_folder",
    "clusters_named_in",
    "load_settings",
]

DEFAULT_FILE = Path("clusteruse.toml")
DEFAULT_LOGS = Path("log/clusteruse")


class Settings(msgspec.Struct, frozen=True):
    logs: tuple[Path, ...] = ()  # empty where the user named none
    cluster: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    cache: Path | None = None
    columns: tuple[str, ...] = ()
    capacity: tuple[Capacity, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    events: Thresholds = Thresholds()
    target_percent: float | None = None
    gpus: GpuLimits = GpuLimits()
    roster: Path | None = None  # None where the user named none
    anonymize: bool = False
    anonymize_key_file: Path | None = None
    sign_in: SignIn = SignIn()
    is_named: bool = False  # whether these settings are one of the [[clusters]]
    clusters: tuple["Settings", ...] = ()  # the [[clusters]], each with logs of its own

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.logs or (DEFAULT_LOGS,)

    @property
    def each_store(self) -> tuple["Settings", ...]:
        return self.clusters or (self,)

    def pick(self, cluster: str | None) -> tuple["Settings", str | None]:
        """Choose a cluster: its settings, and the name still to look for in its lines."""
        if not self.clusters:
            return self, cluster
        named = {each.cluster or "": each for each in self.clusters}
        wanted = cluster or (self.cluster if len(named) > 1 else next(iter(named)))
        if wanted in named:
            return named[wanted], None
        cause = f"no cluster {cluster!r}" if cluster else "several clusters"
        raise InputError(f"the settings name {cause}; pick with --cluster from: {', '.join(named)}")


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

    def settings_for(own: SettingsFile | NamedCluster, cluster: str | None) -> Settings:
        zone, own_cores = own.timezone or stored.timezone, getattr(own, "cores", None)
        if timezone is not None:
            zone = checked_zone(timezone, "--timezone")
        elif zone:
            zone = checked_zone(zone, f"{file}: timezone")
        logs = [own.logs] if isinstance(own.logs, str) else own.logs
        key, password = stored.anonymize_key_file, stored.sign_in.password_file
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
            capacity=(Capacity(cores),) if cores else dated,
            allocations=stored.allocations,
            maintenance=stored.maintenance,
            events=stored.events,
            target_percent=own.target_percent or stored.target_percent,
            is_named=isinstance(own, NamedCluster),
            gpus=stored.gpus,
            roster=Path(named_roster) if named_roster else None,
            anonymize=stored.anonymize,
            anonymize_key_file=beside_file(key) if key else None,
            sign_in=replace(stored.sign_in, password_file=password and str(beside_file(password))),
        )

    named = () if given else tuple(settings_for(each, each.name) for each in stored.clusters)
    return replace(settings_for(stored, stored.cluster), clusters=named)


def _check_clusters(stored: SettingsFile, file: Path) -> None:
    names = [each.name for each in stored.clusters]
    if names and stored.logs:
        raise InputError(f"{file}: with [[clusters]], each has its own logs; remove the top one")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{file}: two [[clusters]] are named {repeated[0]!r}")
    if names and (unknown := clusters_named_in(stored) - set(names)):
        raise InputError(f"{file}: cluster = {min(unknown)!r} is none of {', '.join(names)}")


def clusters_named_in(settings: Settings | SettingsFile) -> set[str]:
    tables = (settings.maintenance, settings.capacity, settings.allocations)
    return {entry.cluster for table in tables for entry in table if entry.cluster}


def cache_folder() -> Path:
    if chosen := os.environ.get("CLUSTERUSE_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("clusteruse")
