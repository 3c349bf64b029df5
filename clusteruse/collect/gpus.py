"""Poll this host's GPUs: run `nvidia-smi -q -x`, find the users, and append the lines.

The XML is parsed here because the readers in logparse need Polars.
"""

import contextlib
import errno
import hashlib
import os
import pwd
import re
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from clusteruse.collect.logfiles import LOCK_TIMEOUT, append_line, format_time, logged_name, writing
from clusteruse.collect.running import CommandTimeout, Outcome, SchedulerError, excerpt, run_command
from logparse.gpus.faults import FAILED, gpu_fault, indexes_around, lost_gpus

END = "</nvidia_smi_log>"
COMMAND = ("nvidia-smi", "-q", "-x")
# For each key, where drivers of different ages have it.
_MEASURES = {
    "util_pct": ("utilization/gpu_util",),
    "mem_used_mib": ("fb_memory_usage/used",),
    "mem_total_mib": ("fb_memory_usage/total",),
    "power_w": (
        "gpu_power_readings/power_draw",
        "gpu_power_readings/instant_power_draw",
        "gpu_power_readings/average_power_draw",
        "power_readings/power_draw",
    ),
    "temp_c": ("temperature/gpu_temp",),
}
# Some of these are listed as compute and graphics both.
_DISPLAY_SERVER = re.compile(
    r"(\S*/)?(X|Xorg|Xwayland|Xvnc|gdm\S*|sddm\S*|lightdm|gnome-shell|mutter\S*|kwin_\w+"
    r"|cosmic-comp|gnome-remote-desktop-daemon)(\s|$)"
)


@dataclass(frozen=True)
class Gpu:
    name: str | None
    mig: bool
    pids: list[str] | None  # of compute processes; None where the driver does not say
    measures: dict[str, str | None]  # numbers, as the driver wrote them
    bus_id: str | None
    fault: str | None


@dataclass(frozen=True)
class Poller:
    folder: Path
    timeout: float
    with_seconds: bool = False

    def take(self, time: datetime) -> Outcome:
        """Take a poll. A driver or disk that fails is reported in the outcome, not raised."""
        host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)
        stamp = format_time(time, with_seconds=self.with_seconds)
        try:
            gpus = parse_gpus(self._run_smi()).items()
            poll = Outcome("\n".join(gpu_line(stamp, host, n, gpu, _users(gpu)) for n, gpu in gpus))
            poll.messages = [f"GPU {n} is not reporting: {g.fault}" for n, g in gpus if g.fault]
            poll.failed = bool(poll.messages)
        except SchedulerError as error:
            fault = "nvidia-smi hung" if isinstance(error, CommandTimeout) else str(error)
            line = f"{stamp}, host={host}, gpu=, fault={_fault_text(fault)}"
            poll = Outcome(line, failed=True, messages=[str(error)])
        file = self.folder / f"gpus-{host}-{time:%Y-%m-%d}.log"
        with writing(poll, file):
            append_line(file, poll.line, LOCK_TIMEOUT, foreign_lines=False)
        return poll

    def _run_smi(self) -> str:
        deadline = time.monotonic() + self.timeout
        with _smi_lock(self.folder, self.timeout / 2) as held:
            env = {**os.environ, "LC_ALL": "C"}
            return run_command(COMMAND, env, deadline, inherited=held, complete=END)


def _users(gpu: Gpu) -> list[str]:
    return sorted({user for pid in gpu.pids or () if (user := owner_of(pid))})


def parse_gpus(text: str) -> dict[int, Gpu]:
    """Read the GPUs by nvidia-smi's own index, with those that its messages name as lost."""
    # Warnings, as of a corrupt infoROM, come before or after the document.
    match = re.search(r"<nvidia_smi_log>.*</nvidia_smi_log>", text, re.DOTALL)
    try:
        # A process can give itself a name that XML forbids.
        root = fromstring(re.sub(r"[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", match[0] if match else ""))
    except (ParseError, ValueError) as error:
        output = excerpt(" ".join(text.split()))
        raise SchedulerError(f"nvidia-smi gave unreadable output: {output}") from error
    if not (gpus := [_gpu(element) for element in root.findall("gpu")]):
        raise SchedulerError("nvidia-smi lists no GPU")
    lost = lost_gpus(text, [gpu.bus_id for gpu in gpus])
    by_index = dict(zip(indexes_around(lost), gpus, strict=False))
    for index, (bus_id, fault) in lost.items():
        by_index[index] = Gpu(None, False, None, dict.fromkeys(_MEASURES), bus_id, fault)
    return dict(sorted(by_index.items()))


def _gpu(element: Element) -> Gpu:
    mig = _text(element, "mig_mode/current_mig") == "Enabled"
    measures = {key: _number(element, paths) for key, paths in _MEASURES.items()}
    if mig:
        measures["util_pct"] = None
    paths = ("product_name", *_MEASURES["util_pct"], *_MEASURES["temp_c"])
    fault = gpu_fault(*map(element.findtext, paths))
    # A GPU that has failed lists no processes, which does not make it free.
    pids = (_pids(element) or None) if fault else _pids(element)
    return Gpu(_text(element, "product_name"), mig, pids, measures, element.get("id"), fault)


def _text(element: Element, path: str) -> str | None:
    text = element.findtext(path, "").strip()
    return None if text in ("", "N/A") or text.startswith("[") or re.match(FAILED, text) else text


def _number(element: Element, paths: tuple[str, ...]) -> str | None:
    texts = (_text(element, path) or "" for path in paths)
    numbers = (re.fullmatch(r"(-?[0-9]+(?:\.[0-9]+)?) *(?:%|MiB|W|C)?", text) for text in texts)
    return next((number[1] for number in numbers if number), None)


def _pids(element: Element) -> list[str] | None:
    listing = element.find("processes")
    if listing is None or (listing.text or "").strip() not in ("", "None"):
        return None
    return [
        _text(process, "pid") or ""
        for process in listing.findall("process_info")
        if _text(process, "type") != "G"
        and not _DISPLAY_SERVER.match(_text(process, "process_name") or "")
    ]


def owner_of(pid: str) -> str | None:
    """A process's user name, or number if it has none. None if it has ended or is hidden."""
    if not pid.isdecimal():
        return None
    try:
        # Not the folder's owner, which is root for a process that may not dump core.
        status = Path("/proc", pid, "status").read_bytes()
    except OSError:
        return None
    if not (match := re.search(rb"^Uid:\s+(\d+)", status, re.MULTILINE)):
        return None
    try:
        return pwd.getpwuid(int(match[1])).pw_name
    except KeyError:
        return match[1].decode()


def gpu_line(stamp: str, host: str, index: int, gpu: Gpu, users: list[str]) -> str:
    """Format one GPU's line. An empty value is unknown."""
    # A space separates two users, so one inside a name is written as in a URL.
    names = " ".join(logged_name(user).replace(" ", "%20") for user in users)
    values = {
        "gpu": index,
        "name": gpu.name and f'"{logged_name(gpu.name)}"',
        "users": f'"{names}"',
        "processes": None if gpu.pids is None else len(gpu.pids),
        **({"mig": 1} if gpu.mig else {}),
        **gpu.measures,
        **({"bus_id": logged_name(gpu.bus_id)} if gpu.bus_id else {}),
        **({"gpu_fault": _fault_text(gpu.fault)} if gpu.fault else {}),
    }
    pairs = (f"{key}={'' if value is None else value}" for key, value in values.items())
    return ", ".join([stamp, f"host={host}", *pairs])


def _fault_text(fault: str) -> str:
    words = re.sub(r"[^\w.:/()-]+", " ", re.sub("['\"]", "", fault)).strip()
    return f'"{words[:200]}"'


@contextlib.contextmanager
def _smi_lock(folder: Path, timeout: float) -> Iterator[list[int]]:
    """Allow one nvidia-smi at a time, since one that is stuck in the driver cannot be killed.

    Yields descriptors for nvidia-smi to inherit, so the lock is held while it lives. The lock is
    the name of an abstract socket, which takes no connections. Unlike a file in the shared folder,
    that belongs to this host alone and is never left behind.
    """
    name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:32]
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        descriptors = []
        # Where there are no such sockets, a poll without the guard is better than none.
        with contextlib.suppress(OSError):
            lock = stack.enter_context(socket.socket(socket.AF_UNIX))
            while not _bind(lock, f"\0clusteruse-gpus-{name}"):
                if time.monotonic() >= deadline:
                    raise CommandTimeout("nvidia-smi still hangs, so no other was started")
                time.sleep(0.05)
            descriptors.append(lock.fileno())
        yield descriptors


def _bind(lock: socket.socket, name: str) -> bool:
    try:
        lock.bind(name)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
