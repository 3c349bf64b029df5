"""The table that `nvidia-smi` prints without options, once or in a loop."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from logparse.batch import Content, Pieces
from logparse.gpus.cells import HELD_MIB, Cells, known
from logparse.gpus.documents import Records, document_pieces, is_display_server
from logparse.gpus.faults import gpu_fault, lost_gpus, short_id

_BANNER = "| NVIDIA-SMI "
_TITLE_LINES = 12
_LINE = re.compile(r"[^\s\ufeff\0].*")
_ROW = re.compile(r"^[ \t]*(?:\||\+[-=]).*", re.MULTILINE)
_BORDER = re.compile(r"\+-[-+]+\+")
_CLOSED = re.compile(r"rocesses:.*\n(?:[ \t]*\|.*\n)*+[ \t]*\+-+\+")  # the processes come last
_CTIME = re.compile(r"[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d \d{4}$")
# What `date` prints in any locale, perhaps between dashes, or a line of dashes alone.
_HEADING = re.compile(r"(?=.{0,64}$)(?:.*\d:\d\d:\d\d.*|[-=*_ ]*(?:\d[-\d/.:T ]{8,}[-=*_ ]*)?)$|#")
_FAILURE = re.compile(
    r"(?i)(?:NVIDIA-SMI has failed|Failed to initialize NVML|No devices were found"
    r"|Unable to \w+ the device handle|nvidia-smi: (?:command )?not found).*"
)
_BUS_ID = re.compile(r"[0-9A-Fa-f]+:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d")
_INDEX_AND_NAME = re.compile(r" *(\d{1,3})\.? +(.*?)(?: +(?:On|Off|N/A|ERR!|TCC|WDDM|MCDM))?$")
_POWER = re.compile(r"(?<![^ ])(\S+?) ?W */")
_MEMORY = re.compile(r"(?<![^ ])(?:(\d+) ?Mi?B|\S+) */ *(?:(\d+) ?Mi?B)?")
_PROCESS = re.compile(r"\| *(\d{1,3})\.? +((?:(?:\d+|N/A|-) +){0,3})(?:([CGMO+]{1,5}) +)?(.*)")
_STRAY = "text between nvidia-smi's tables"
_LABELLED = "a table with text before its lines, as from pdsh or srun --label; remove that text"
_UNFINISHED = "unfinished: the table has no end"


def pieces(content: Content) -> Pieces | None:
    start = content.start
    if (first := start.find(_BANNER.encode())) < 0:
        return None
    before = _LINE.findall(start[:first].decode(errors="replace"))
    others = (n for n in before if not (n[0] in "|+" or _HEADING.match(n) or _FAILURE.search(n)))
    if sum(1 for _ in others) > _TITLE_LINES:
        return None
    # `nvidia-smi | head` leaves the processes out of every table.
    reader = _Reader(lists_processes=b"rocesses:" in start or start.count(_BANNER.encode()) < 2)
    return document_pieces(content, reader, _last_start)


def _last_start(block: bytes) -> int:
    """The end of the table before the last, so that a table keeps the lines above it."""
    banner = block.rfind(f"\n{_BANNER}".encode())
    top = block.rfind(b"\n", 0, max(banner, 0))
    corner = block.rfind(b"-+\n", 0, max(top, 0))
    return corner + 3 if corner >= 0 and block.find(b"\n|", corner, top) < 0 else 0


@dataclass(frozen=True)
class _Reader:
    lists_processes: bool

    def __call__(self, text: str) -> Records:
        """Read every table. A message of failure after the last one is the server's fault."""
        text = text.replace("\xa0", " ")  # as pasted from a mail or a ticket
        banners = [banner.start() for banner in re.finditer(re.escape(_BANNER), text)]
        tops = [_top(text, banner) for banner in banners]
        at, gpus = 0, list[tuple[int, Cells | str]]()
        for top, following in pairwise([*tops, len(text)]):
            closed = _CLOSED.search(text, top, following)
            rows = list(_ROW.finditer(text, top, closed.end() if closed else following))
            if not rows:
                continue
            # After a cut, the next table's time goes on in the same line.
            last = _CTIME.search(rows[-1][0].rstrip())
            end = rows[-1].start() + last.start() if last else rows[-1].end()
            above = list(_LINE.finditer(text, at, top))
            time = {"time": next(filter(None, (_stamp(n[0].strip()) for n in above[::-1])), None)}
            gpus = self._table(rows)
            cells = [gpu for _, gpu in gpus if isinstance(gpu, dict)]
            for gpu in cells:
                gpu |= time
            records = _messages(above, cells, time)
            for row, after in pairwise(rows):
                if after.start() - row.end() > 1:
                    records += _stray(list(_LINE.finditer(text, row.end(), after.start())))
            yield from sorted(records + gpus, key=lambda record: record[0])
            at = end
        below = list(_LINE.finditer(text, at))
        read = [gpu for _, gpu in gpus if isinstance(gpu, dict)]
        failure = next(filter(None, (_failure(line[0], read) for line in reversed(below))), None)
        for place, reason in _stray(below):
            yield place, {"time": read[0]["time"], "fault": failure} if failure and read else reason

    def _table(self, rows: list[re.Match[str]]) -> list[tuple[int, Cells | str]]:
        """Read each GPU of one table, or say what is wrong with the whole table."""
        lines = [row[0].strip() for row in rows]
        top = rows[0].start()
        listing = next((n for n, line in enumerate(lines) if "rocesses:" in line[:24]), len(lines))
        slices = next((n for n, line in enumerate(lines) if "MIG devices:" in line), listing)
        rule = next((n for n in range(listing, len(lines)) if lines[n].startswith("|==")), None)
        if not _BORDER.fullmatch(lines[-1]) or (rule is None and self.lists_processes):
            return [(top, _UNFINISHED)]
        first = next((n for n, line in enumerate(lines[:slices]) if line.startswith("|==")), slices)
        blocks: list[tuple[int, list[list[str]]]] = []
        for n in range(first + 1, slices):
            if lines[n][1:2] not in "-=":
                if lines[n - 1][1:2] in "-=":
                    blocks.append((rows[n].start(), []))
                blocks[-1][1].append(lines[n].split("|")[1:-1])
        gpus = [(place, _gpu(block)) for place, block in blocks]
        if rule is not None:
            counts = _processes(lines[slices:listing], lines[rule + 1 : -1])
            if isinstance(counts, str):
                return [(top, counts)]
            for _, gpu in gpus:
                if isinstance(gpu, dict) and (count := counts[str(gpu["device"])]) >= 0:
                    gpu["processes"] = str(count)
        return gpus or [(top, "a table without any GPU")]


def _top(text: str, banner: int) -> int:
    """Where a table starts: at the border above its banner, if that is there."""
    line = text.rfind("\n", 0, banner) + 1
    above = text.rfind("\n", 0, max(line - 1, 0)) + 1
    return above if text[above:line].lstrip().startswith("+-") else line


def _stamp(line: str) -> str | None:
    """nvidia-smi's own time, or where that was left out, a heading that holds a year."""
    if own := _CTIME.search(line):
        return own[0]
    is_dated = _HEADING.match(line) and not line.startswith("#") and re.search(r"\d{4}", line)
    return line.strip("-=*_ ") if is_dated else None


def _stray(lines: list[re.Match[str]]) -> list[tuple[int, Cells | str]]:
    """Reject one line for a passage that holds more than dates and comments."""
    others = (line for line in lines if not _HEADING.match(line[0].rstrip()))
    reason = _LABELLED if any(line[0].find(_BANNER) > 0 for line in lines) else _STRAY
    return [(line.start(), reason)] if (line := next(others, None)) else []


def _messages(
    above: list[re.Match[str]], gpus: list[Cells], time: dict[str, str | None]
) -> list[tuple[int, Cells | str]]:
    """The GPUs that the lines above a table name as lost, and the rest of those lines."""
    records: list[tuple[int, Cells | str]] = []
    taken, others = {gpu["device"] for gpu in gpus}, []
    for line in above:
        for index, lost in lost_gpus(line[0], _bus_ids(gpus)).items():
            if gpus and str(index) not in taken:
                taken.add(str(index))
                records.append((line.start(), lost.cells(index) | time))
                break
        else:
            others.append(line)
    return records + _stray(others)


def _failure(line: str, gpus: list[Cells]) -> str | None:
    """The line's error, unless it is about a GPU that the last table already lacks."""
    if not (match := _FAILURE.search(line)):
        return None
    named = _BUS_ID.search(line.replace("GPU", " "))
    is_news = not named or short_id(named[0]) in map(short_id, _bus_ids(gpus))
    return match[0].partition(". ")[0].strip()[:200] if is_news else None


def _bus_ids(gpus: list[Cells]) -> list[str]:
    return [str(gpu["hardware_id"]) for gpu in gpus if gpu["hardware_id"]]


def _gpu(block: list[list[str]]) -> Cells | str:
    """Read a GPU from two rows of three cells, and on newer drivers a third with the MIG mode."""
    if len(block) not in (2, 3) or any(len(row) != 3 for row in block):
        return "a GPU's rows are cut or run together"
    (identity, bus, _), (sensors, memory, load) = (
        [" ".join(c.split()) for c in r] for r in block[:2]
    )
    if not (named := _INDEX_AND_NAME.match(identity)):
        return "a GPU's first row has no index"
    temperature = next(iter(sensors.split()[1:]), None)
    load = load.partition(" ")[0]
    bus_id, power, used = _BUS_ID.search(bus), _POWER.search(sensors), _MEMORY.search(memory)
    return {
        "device": named[1],
        "hardware_id": bus_id[0] if bus_id else None,
        "name": known(named[2]),
        "gpu_fault": gpu_fault(named[2], load, temperature),
        "mig": block[2][2].strip(" *") if block[2:] else None,
        "util_pct": load.removesuffix("%"),
        "mem_used_mib": used[1] if used else None,
        "mem_total_mib": used[2] if used else None,
        "power_w": power[1] if power else None,
        "temp_c": temperature and temperature.removesuffix("C"),
    }


def _processes(slices: list[str], rows: list[str]) -> Counter[str] | str:
    """By index, how many processes compute, or -1 where the driver cannot tell."""
    counts: Counter[str] = Counter()
    for row in rows:
        if not (match := _PROCESS.match(row)):
            if "No running" not in row and row.strip("| "):
                return "broken table: a row among the processes is no process"
        elif "Not Supported" in match[4] and not match[2]:
            counts[match[1]] = -1
        elif match[3] != "G" and not is_display_server(match[4].partition("  ")[0].rstrip(" |")):
            counts[match[1]] += 1
    # A container hides its processes, and a split GPU may tell no memory but its slices'.
    for row in slices:
        match, used = _PROCESS.match(row), _MEMORY.search(row)
        if match and used and int(used[1] or 0) > HELD_MIB:
            counts[match[1]] = max(counts[match[1]], 1)
    return counts
