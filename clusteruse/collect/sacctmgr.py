"""Ask Slurm how it is set up, and slurmdbd for its accounts, past outages and sizes.

Reasons and the names of users and reservations are not asked for. They are free text that Slurm
does not escape, and no figure needs them.
"""

import os
import pwd
import re
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import msgspec

from clusteruse.collect.running import SchedulerError, environment, excerpt, run_command
from logparse.accounts.lines import Line as Account
from logparse.events import lines
from logparse.events.lines import Interval

_FILTERS = ("SCONTROL_", "SACCTMGR_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML")
# A node's state as slurm.h has it: a base, and flags.
_BASE, _DOWN, _FUTURE = 0xF, 1, 6
_FAULTY = 1 << 9 | 1 << 13  # DRAIN, FAIL
_POWER_SAVING = 1 << 12 | 1 << 14 | 1 << 18  # POWERED_DOWN, POWERING_UP, POWERING_DOWN
_DAY = timedelta(days=1)
_OPEN = ("Unknown", "None", "0", "")


class Purge(NamedTuple):
    """A setting such as `PurgeEventAfter = 6 months`."""

    number: int
    unit: str

    def first_day(self, now: datetime) -> date:
        """The first day in UTC that is surely still whole, whatever slurmdbd's own zone."""
        if self.unit != "month":
            return (now - timedelta(**{f"{self.unit}s": self.number})).date() + _DAY
        ahead = now + timedelta(hours=14)  # it purges whole months, as each new one begins
        year, month = divmod(12 * ahead.year + ahead.month - 1 - self.number, 12)
        return date(max(year, 1), month + 1, 2)


class Access(NamedTuple):
    """Which cluster this is, and what this user can learn of it."""

    cluster: str
    has_slurmdbd: bool
    hidden: tuple[str, ...] = ()
    event_purges: tuple[Purge, ...] = ()
    job_purges: tuple[Purge, ...] = ()


def access(timeout: float) -> Access:
    """Raises SchedulerError."""
    controller = _controller(timeout)
    cluster = controller["ClusterName"]
    private = {lines.HIDDEN_QUEUE} if "jobs" in controller.get("PrivateData", "") else set()
    has_slurmdbd, database = "slurmdbd" in controller.get("AccountingStorageType", ""), {}
    if has_slurmdbd:
        # slurmdbd has a PrivateData of its own, which is printed after slurm.conf's.
        printed = _run(timeout, "sacctmgr", "show", "config")
        if not (database := _settings(printed.partition("SlurmDBD configuration")[2])):
            raise SchedulerError("sacctmgr gets no answer from slurmdbd")
        if "jobs" in database.get("PrivateData", ""):
            private.add(lines.HIDDEN_JOBS)
        if re.search("events|reservations", database.get("PrivateData", "")):
            private.add(lines.HIDDEN_EVENTS)
    if private and _is_operator(controller.get("SlurmUser", ""), has_slurmdbd, timeout):
        private.clear()
    purges = (
        _purges(database, "PurgeEventAfter", "PurgeResvAfter"),
        _purges(database, "PurgeJobAfter"),
    )
    return Access(cluster, has_slurmdbd, tuple(sorted(private)), *purges)


def _controller(timeout: float) -> dict[str, str]:
    settings = _settings(_run(timeout, "scontrol", "show", "config"))
    if not settings.get("ClusterName"):
        raise SchedulerError("scontrol show config gives no ClusterName")
    return settings


def accounts(timeout: float) -> list[Account]:
    """This cluster's tree of accounts. Raises SchedulerError."""
    cluster = _controller(timeout)["ClusterName"]
    asked = ("associations", f"Clusters={cluster}", "WOLimits")
    rows = _rows(timeout, *asked, fields="Account,ParentName,User")
    parents = {account: parent or None for account, parent, user in rows if account and not user}
    command = ("sacctmgr", "--noheader", "--parsable2", "show", "accounts", "Format=Account,Descr")
    # A description is free text, and the account's name unless one was given.
    described = (line.partition("|") for line in _run(timeout, *command).splitlines())
    names = {account: text for account, _, text in described if text and text != account}
    return [Account(cluster, key, parent, names.get(key)) for key, parent in parents.items()]


def user_name() -> str:
    """As a scheduler knows this user, whatever $USER says."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _is_operator(slurm_user: str, has_slurmdbd: bool, timeout: float) -> bool:
    if os.geteuid() == 0 or slurm_user.endswith(f"({os.geteuid()})"):
        return True
    asked = ("user", f"Names={user_name()}")
    levels = _rows(timeout, *asked, fields="AdminLevel") if has_slurmdbd else ()
    return any(level in ("Operator", "Administrator") for (level,) in levels)


def _settings(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+) *= *(.*?) *$", text))


def _purges(database: dict[str, str], *keys: str) -> tuple[Purge, ...]:
    purges = []
    for key in keys:
        if (text := database.get(key, "NONE")).upper() == "NONE":
            continue
        if not (match := re.fullmatch(r"([0-9]{1,5}) *(hour|day|month)?s?\*?", text)):
            raise SchedulerError(f"cannot read slurmdbd's {key}: {excerpt(text)}")
        purges.append(Purge(int(match[1]), match[2] or "month"))
    return tuple(purges)


def events(cluster: str, start: datetime, end: datetime, timeout: float) -> list[Interval]:
    """Every event and reservation, cut to these times. Raises SchedulerError."""
    window = f"Clusters={cluster}", f"Start={start:%FT%T}", f"End={end:%FT%T}"
    found: list[Interval] = [lines.Pulled(cluster, start, end)]
    for what, fields, parse in (
        ("event", "Start,End,TRES,NodeName,StateRaw", _event),
        ("reservation", "Start,End,TRES,NodeName,Flags", _reservation),
    ):
        for row in _rows(timeout, what, *window, fields=fields):
            try:
                since = max(_time(row[0]), start)
                until = end if row[1] in _OPEN else min(_time(row[1]), end)
                if since < until and (event := parse((cluster, since, until), *row[2:])):
                    # Only what the reader would accept goes on file.
                    found.append(msgspec.json.decode(lines.encode(event), type=type(event)))
            except (ValueError, OverflowError, OSError) as error:
                shown = excerpt("|".join(row))
                raise SchedulerError(f"cannot read sacctmgr's {what} {shown}: {error}") from error
    return found


def _event(when: tuple[str, datetime, datetime], tres: str, node: str, raw: str) -> Interval | None:
    state, cores, gpus = int(raw), _count(tres, "cpu"), _count(tres, "gres/gpu")
    if not node:
        return lines.ControllerDown(*when) if state else lines.ClusterSize(*when, cores, gpus)
    if state & _BASE == _FUTURE:
        return lines.NodeFuture(*when, node, cores, gpus)
    if state & _POWER_SAVING and not (state & _BASE == _DOWN or state & _FAULTY):
        return None  # Slurm switched it off, and switches it on for any job
    return lines.NodeDown(*when, node, cores)


def _reservation(
    when: tuple[str, datetime, datetime], tres: str, nodes: str, flags: str
) -> Interval | None:
    if not (cores := _count(tres, "cpu")) or nodes in ("", "(null)"):
        return None  # of licences or burst buffers
    return lines.Reservation(*when, nodes, cores, "MAINT" in flags.split(","))


def _time(text: str) -> datetime:
    return datetime.fromtimestamp(int(text), UTC)


def _count(tres: str, name: str) -> int:
    text = dict(pair.partition("=")[::2] for pair in tres.split(",")).get(name, "0")
    return int(text.removesuffix("K")) * (1024 if text.endswith("K") else 1)


def _rows(timeout: float, *asked: str, fields: str) -> Iterator[list[str]]:
    command = ("sacctmgr", "--noheader", "--parsable2", "show", *asked, f"Format={fields}")
    for line in _run(timeout, *command).splitlines():
        if len(row := line.split("|")) != len(fields.split(",")):
            raise SchedulerError(f"cannot read the output of sacctmgr: {excerpt(line)}")
        yield row


def _run(timeout: float, *command: str) -> str:
    env = environment(_FILTERS, SLURM_TIME_FORMAT="%s", TZ="UTC0")
    return run_command(command, env, time.monotonic() + timeout)
