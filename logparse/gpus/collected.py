"""Files that `collect --gpus` writes: one line for each GPU and poll."""

import re
from dataclasses import dataclass
from itertools import repeat, takewhile

import polars as pl

from logparse.batch import Batch, Content, Pieces, Text
from logparse.gpus.cells import Cells, GpuFormat, cell_frame, typed
from logparse.gpus.records import MEASURES, USER_SEPARATOR
from logparse.lines import mostly, opening_lines, sound_lines, whole_lines
from logparse.problems import REJECTED, listing
from logparse.snapshots.columns import METRICS
from logparse.unfinished import looks_finished

_SLICE = 50_000  # lines held as Python objects at once

# Each key, and the cell that it fills.
KEYS = {"host": "server", "gpu": "device", "bus_id": "hardware_id"} | {
    key: key for key in ("name", "users", "processes", "mig", "fault", "gpu_fault", *MEASURES)
}
_KEY = r"([A-Za-z_][\w.]{0,63}) *="
_FIRST_KEY = re.compile(rf"(?<![^\s,;|]){_KEY}")
_PAIR = re.compile(
    rf'{_KEY}(?: *"([^"]*)"|(?: +(?![\w.]+ *=))?((?:[^\s,;|"=]|,(?=\d))*))(?:[\s,;|]+(?:#.*)?|$)'
)

FEWEST_LINES = 40  # below this, trying another layout costs more than it saves
_ATTEMPTS = 12
_WORD = r"[!#-+\--:<>-{}~]+"  # printable ASCII but for the quote, "=" and the separators
_WORDS = rf"{_WORD}(?: {_WORD})*"
_VALUES = {
    "host": _WORD,
    "gpu": _WORD,
    "name": rf'(?:"(?:{_WORDS})?"|{_WORD})?',
    "users": rf'(?:"(?:{_WORDS})?"|{_WORD})?',
    "fault": "",
}


def pieces(content: Content) -> Pieces | None:
    opening = opening_lines(content.start)
    # Two are enough to tell, and a month of a large site is thousands of files.
    if not (opening and all(map(is_gpu_line, opening[:2]))):
        before = takewhile(lambda line: not is_gpu_line(line), opening)
        if any(map(is_snapshot, before)) or not mostly(opening, is_gpu_line):
            return None
    host = None if any("host" in line.lower() for line in opening) else content.origin.host
    ended = whole_lines(content.blocks, lambda line: _is_whole(line, opening))
    return zip(repeat(LineFormat(host, content.options.date_order)), ended)


def _is_whole(line: str, opening: list[str]) -> bool:
    """Whether a last line without a newline is as full as the first GPU's."""
    if line.startswith("#") or (line.endswith('"') and 'fault="' in line[:-1]):
        return True
    first = next((n for n in opening if is_gpu_line(n) and "fault=" not in n), line)
    return line.count("=") >= first.count("=") and looks_finished(line, first)


@dataclass(frozen=True)
class LineFormat(GpuFormat):
    host: str | None = None  # for a file whose lines name none
    date_order: str | None = None
    fast: bool = True

    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text)
        rest = lines.rows.select("line", "text")
        frames, rest = fast_path(rest) if self.fast else ([], rest)
        for part in rest.iter_slices(_SLICE):
            read = [(n, line, cells_of(line, self.host)) for n, line in part.iter_rows()]
            frames.append(cell_frame(c | {"line": n} for n, _, c in read if isinstance(c, dict)))
            faults = [(n, REJECTED, c, line) for n, line, c in read if isinstance(c, str)]
            lines.listed.append(listing(faults))
        cells = pl.concat(frames, how="diagonal") if frames else cell_frame([])
        rows = typed(cells, lines.listed, self.date_order)
        return lines.batch(rows.sort("line") if len(frames) > 1 else rows)


def split_pairs(line: str) -> tuple[str, dict[str, str]] | str:
    """Split a line into its stamp and its values by key, or say what is wrong."""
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
    parts = split_pairs(line)
    return not isinstance(parts, str) and "gpu" in parts[1] and not parts[1].keys() & METRICS


def is_snapshot(line: str) -> bool:
    return any(key.lower() in METRICS for key in _FIRST_KEY.findall(line))


def cells_of(line: str, host: str | None) -> Cells | str:
    """Read one line, or say why it is rejected. This defines what a line means."""
    if isinstance(parts := split_pairs(line), str):
        return parts
    stamp, values = parts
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


def fast_path(lines: pl.DataFrame) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """Cut the lines that share their keys all at once. Returns their cells, and the other lines.

    It takes a line only where `cells_of` would give the same cells.
    """
    frames: list[pl.DataFrame] = []
    tried = set()
    for attempt in range(_ATTEMPTS):
        if lines.height < FEWEST_LINES:
            break
        sample = lines["text"][int((0.5 + attempt * 0.618) % 1 * lines.height)]
        if not (keys := _keys(sample)) or keys in tried:
            continue
        tried.add(keys)
        layout = "".join(f", {re.escape(k)}={_VALUES.get(k, f'(?:{_WORD})?')}" for k in keys)
        fits = lines["text"].str.contains(f"^[0-9][-0-9:.+TZ ]*[0-9Z]{layout}$")
        frames.append(_cut(lines.filter(fits), keys))
        lines = lines.filter(~fits)
    return frames, lines


def _keys(line: str) -> tuple[str, ...]:
    parts = split_pairs(line) if len(line) < 4096 and is_gpu_line(line) else ""
    return () if isinstance(parts, str) or "host" not in parts[1] else tuple(parts[1])


def _cut(lines: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    names = ["time", *(KEYS.get(key, f"other {key}") for key in keys)]
    values = []
    cells: dict[str, pl.Expr] = {}
    for name, following in zip(names, [*keys, None], strict=True):
        if name.startswith("other "):
            continue
        value = pl.col(name).str.strip_suffix(f", {following}") if following else pl.col(name)
        values.append(value.str.strip_chars('"') if name in ("name", "users") else value)
        cells[name] = pl.when(pl.col(name) != "").then(name)
    if "users" in cells:
        cells["users"] = cells["users"].str.replace_all(" ", USER_SEPARATOR, literal=True)
    unlisted = {"processes": pl.lit("0")} if "users" in keys and "processes" not in keys else {}
    return (
        lines.lazy()
        .select("line", pl.col("text").str.splitn("=", len(names)).struct.rename_fields(names))
        .unnest("text")
        .select("line", *values)
        .with_columns(**cells, **unlisted)
        .collect(engine="in-memory")  # a batch is small, and threads run several at once
    )
