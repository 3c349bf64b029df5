"""Set a log folder up: find out about the scheduler, and write the settings for it."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from clusteruse.collect import counting, sacctmgr
from clusteruse.collect.history import read_status, write_status
from clusteruse.collect.jobs import ForeignFile, JobFolder
from clusteruse.collect.running import SchedulerError, environment, run_command
from clusteruse.collect.sampling import SCHEDULERS, scheduler_on_path
from clusteruse.errors import InputError
from clusteruse.settings import DEFAULT_FILE, checked_zone
from logparse.events.lines import HIDDEN_QUEUE, Collector
from logparse.files.writing import atomic_write

_TIMEOUT = 60
_YEAR = timedelta(days=366)
_PBS_HOMES = ("/var/spool/pbs", "/var/spool/PBS", "/var/spool/torque")


class SetUp(NamedTuple):
    status: Collector
    said: list[str]  # what was found and done
    accounting: Path | None = None  # PBS's, if it can be read


def set_up(
    folder: Path, scheduler: str | None, since: date | None, *, with_settings: bool = True
) -> SetUp:
    """Write what a folder lacks. One that has been set up needs no answer from the scheduler.

    Raises SchedulerError where a new one gets none.
    """
    file, said = folder / DEFAULT_FILE, []
    try:
        known = read_status(folder)
    except ForeignFile as error:
        raise InputError(str(error)) from error
    if known and scheduler not in (None, known.scheduler):
        raise InputError(f"{folder} was set up for {known.scheduler}; give each cluster its own")
    name = known.scheduler if known else scheduler or scheduler_on_path()
    needs_settings = with_settings and not os.path.lexists(file)
    try:
        status = known if known and known.jobs_from else _survey(name)
    except SchedulerError:
        if known is None:
            raise
        status = known
    if name == "slurm" and status.jobs_from is None:
        said.append("Slurm has no slurmdbd here, so there are no past jobs or outages to pull.")
    elif since and name == "slurm":
        status = replace(status, jobs_from=since)
    accounting, advice = pbs_accounting() if name == "pbs" else (None, None)
    if needs_settings:
        said.insert(0, _write_settings(file, status, accounting))
    if status != known:
        with JobFolder(folder).locked(_TIMEOUT):
            # Another process may have pulled more meanwhile.
            current = read_status(folder) if known and known.jobs_from else None
            write_status(folder, replace(current or status, jobs_from=status.jobs_from))
    return SetUp(status, [*said, advice] if advice else said, accounting)


def _survey(scheduler: str) -> Collector:
    if scheduler == "slurm":
        access = sacctmgr.access(_TIMEOUT)
        first = datetime.now(UTC).date() - _YEAR if access.has_slurmdbd else None
        return Collector("slurm", access.cluster, access.hidden, first)
    printed = run_command(("qstat", "-Bf"), environment(("PBS_QSTAT_",)), _deadline())
    if not (server := re.search(r"(?m)^Server: *([^\s.]+)", printed)):
        raise SchedulerError("qstat -Bf names no server")
    # Long values go on in lines that begin with a tab.
    values = dict(re.findall(r"(?m)^ +(\w+) = (.*)$", printed.replace("\n\t", "")))
    staff = f"{values.get('managers', '')},{values.get('operators', '')}"
    sees_all = values.get("query_other_jobs") == "True" or os.geteuid() == 0
    sees_all |= sacctmgr.user_name() in {each.partition("@")[0] for each in staff.split(",")}
    return Collector("pbs", server[1], () if sees_all else (HIDDEN_QUEUE,))


def _deadline() -> float:
    return time.monotonic() + _TIMEOUT


def pbs_accounting() -> tuple[Path | None, str | None]:
    """The folder of PBS's accounting logs if this user can read them, and else what to do."""
    folders = [Path(home, "server_priv", "accounting") for home in dict.fromkeys(_pbs_homes())]
    for folder in folders:
        try:
            for name in sorted(os.listdir(folder))[-1:]:
                (folder / name).open("rb").close()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            user, above, own = map(
                shlex.quote, (sacctmgr.user_name(), f"{folder.parent}", f"{folder}")
            )
            return None, (
                f"Past jobs are left out: {user} may not read {folder}. Root can allow it with "
                f"`setfacl -m u:{user}:x {above} && setfacl -R -m u:{user}:rX,d:u:{user}:rX {own}`"
            )
        except IsADirectoryError:
            pass  # of older logs
        return folder, None
    return None, (
        f"Past jobs are left out: this host has no {folders[0]}. "
        "Copy that folder here from the PBS server, or collect there."
    )


def _pbs_homes() -> Iterator[str]:
    if home := os.environ.get("PBS_HOME"):
        yield home
    with suppress(OSError):
        text = Path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")).read_text(errors="replace")
        yield from re.findall(r"(?m)^PBS_HOME=\"?([^\"\s]+)", text)
    yield from _PBS_HOMES


def host_zone() -> str | None:
    """The name of this host's time zone, if it has one that tells its time."""
    names = [os.environ.get("TZ", "").lstrip(":"), os.path.realpath("/etc/localtime")]
    with suppress(OSError):
        names[1:1] = [os.readlink("/etc/localtime")]  # the name as chosen, where links chain
    with suppress(OSError):
        names.append(Path("/etc/timezone").read_text(errors="replace").strip())
    now = datetime.now().astimezone()
    for name in names:
        with suppress(InputError):
            zone = checked_zone(re.sub(r".*zoneinfo/(posix/|right/)?", "", name), "")
            if now.astimezone(ZoneInfo(zone)).utcoffset() == now.utcoffset():
                return zone
    return None


def _write_settings(file: Path, status: Collector, accounting: Path | None) -> str:
    nodes, _ = SCHEDULERS[status.scheduler].ask(_deadline())
    counts, zone = counting.count_nodes(nodes), host_zone()
    cores, gpus = counts["cpu_total"], counts.get("gpu_total")
    logs = [".", *[str(accounting)] * bool(accounting)]
    rows = [
        "# Written once by clusteruse, and yours to change. docs/reference.md has every setting.",
        _setting("cluster", status.cluster, "the title of every page"),
        _setting("timezone", zone or "UTC", "this host's" if zone else "this host's has no name"),
        _setting("logs", logs, "relative to this file"),
    ]
    if cores:
        rows += ["", "# Today's size. It also stands for earlier time that has no size on record."]
        rows += [
            "# When it changes, add another [[capacity]] with a line such as from = 2030-01-31."
        ]
        rows += ["[[capacity]]", f"cores = {cores}", *[f"gpus = {gpus}"] * bool(gpus)]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(file, overwrite=False) as out:
            out.write("".join(f"{row}\n" for row in rows).encode())
    except FileExistsError:
        return f"Kept {file}."
    size = f"{cores:,} cores" if cores else "an unknown size"
    size += f" and {gpus:,} GPUs" if gpus else ""
    return f"Wrote {file}: {status.cluster}, with {size}, in the time zone {zone or 'UTC'}."


def _setting(name: str, value: object, comment: str) -> str:
    # JSON's strings and lists are TOML's too.
    return f"{f'{name} = {json.dumps(value, ensure_ascii=False)}':<32}  # {comment}"
