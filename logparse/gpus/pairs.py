"""One of the collector's lines at a time. This defines what a line means."""

import re

from logparse.gpus.cells import Cells
from logparse.gpus.records import MEASURES, USER_SEPARATOR
from logparse.snapshots.columns import METRICS

# Each key, and the cell that it fills.
KEYS = {"host": "server", "gpu": "device", "bus_id": "hardware_id"} | {
    key: key for key in ("name", "users", "processes", "mig", "fault", "gpu_fault", *MEASURES)
}
_KEY = r"([A-Za-z_][\w.]{0,63}) *="
_FIRST_KEY = re.compile(rf"(?<![^\s,;|]){_KEY}")
_PAIR = re.compile(
    rf'{_KEY}(?: *"([^"]*)"|(?: +(?![\w.]+ *=))?((?:[^\s,;|"=]|,(?=\d))*))(?:[\s,;|]+(?:#.*)?|$)'
)


def split(line: str) -> tuple[str, dict[str, str]] | str:
    """The stamp and the values by key, or what is wrong."""
    if not (first := _FIRST_KEY.search(line)):
        return "no key=value pairs"
    values: dict[str, str] = {}
    at = first.start()
    while at < len(line):
        if not (pair := _PAIR.match(line, at)):
            return f'no key=value at "{line[at : at + 60]}"'
        if (key := pair[1].lower()) in values:
            return f"{key} is given twice"
        values[key], at = (pair[2] or pair[3] or "").strip(), pair.end()
    return line[: first.start()].strip(" \t,;|"), values


def is_gpu_line(line: str) -> bool:
    found = split(line)
    return not isinstance(found, str) and "gpu" in found[1] and not found[1].keys() & METRICS


def is_snapshot(line: str) -> bool:
    return any(key.lower() in METRICS for key in _FIRST_KEY.findall(line))


def cells_of(line: str, host: str | None) -> Cells | str:
    if isinstance(found := split(line), str):
        return found
    stamp, values = found
    if "gpu" not in values or values.keys() & METRICS:
        return "a snapshot among GPU lines" if values.keys() & METRICS else "no gpu= key"
    cells: Cells = {KEYS[key]: value or None for key, value in values.items() if key in KEYS}
    cells["time"], cells["server"] = stamp or None, values.get("host") or host
    cells["users"] = USER_SEPARATOR.join(values.get("users", "").replace(",", " ").split()) or None
    if "users" in values and "processes" not in values:
        cells["processes"] = "0"  # beyond those of its users
    if not cells["server"]:
        return "no host"
    if bool(values["gpu"]) == bool(values.get("fault")):
        return "both a gpu and a fault" if values["gpu"] else "gpu is empty, and no fault says why"
    return cells
