"""The CSV of `nvidia-smi --query-gpu`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from logparse.batch import Batch, NotALog, Options, Pieces, Text, counted_lines
from logparse.gpus import tables
from logparse.gpus.cells import UNKNOWN, typed, with_file_time
from logparse.gpus.documents import held
from logparse.gpus.faults import FAILED
from logparse.gpus.origin import Origin
from logparse.gpus.tables import Header
from logparse.jobs.logfile import mostly, opening_lines, whole_lines
from logparse.kinds import GPUS
from logparse.problems import REJECTED, problems
from logparse.segment import Member
from logparse.snapshots.columns import METRICS

_COLUMNS: dict[str, tuple[str, ...]] = {
    "time": ("timestamp",),
    "server": ("hostname", "host", "server"),
    "device": ("index", "pci.bus_id", "gpu_bus_id", "uuid", "gpu_uuid"),
    "hardware_id": ("pci.bus_id", "gpu_bus_id", "uuid", "gpu_uuid"),
    "name": ("name", "gpu_name"),
    "mig": ("mig.mode.current",),
    "util_pct": ("utilization.gpu",),
    "mem_used_mib": ("memory.used",),
    "mem_total_mib": ("memory.total",),
    "power_w": ("power.draw", "power.draw.instant", "power.draw.average"),
    "temp_c": ("temperature.gpu",),
}
_READINGS = {column for columns in list(_COLUMNS.values())[6:] for column in columns}
_SIGN = re.compile(rb"(?i)\.(?:gpu|used|total|draw)")
_PROCESS_MEMORY = {"used_gpu_memory", "used_memory"}
_BARE_ROW = re.compile(r"[^=]*, \d+ MiB(?:, [^=]*)?$")
_POLL_SECONDS = 30  # the longest that the GPUs of one poll take to answer
_PAUSE_SECONDS = 0.5  # between polls, where nothing else tells them apart
_MOST_UNNUMBERED = 16
_NO_INDEX = "nothing tells its GPUs from its polls; add index and timestamp to --query-gpu"


def _is_query(names: set[str]) -> bool:
    return len(names) > 1 and bool(names & _READINGS) and not names & METRICS.keys()


def pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    if tables.find_header(start, lambda names: "pid" in names and names & _PROCESS_MEMORY):
        raise NotALog(
            "a list of processes from --query-compute-apps, which names no users; "
            "`clusteruse collect --gpus` records those"
        )
    opening = opening_lines(start)
    if not (found := tables.find_header(start, _is_query)):
        named = tables.header_of(",".join(options.columns), _is_query)
        if named and mostly(opening, lambda line: len(named.split(line)) == len(named.names)):
            found = named, 0
        elif mostly(opening, _BARE_ROW.match):
            raise NotALog("nvidia-smi's CSV without a header; name its columns with --columns")
        else:
            return None
    ended = whole_lines(blocks, lambda line: _is_whole(line, found[0], opening))
    return _pieces(tables.sections(*found, ended, _SIGN, _is_query), options, origin)


def _is_whole(line: str, header: Header, opening: list[str]) -> bool:
    """A last line without a newline must end in a unit, or have the digits of an earlier one."""
    last, *earlier = ((header.split(row) or [""])[-1].strip() for row in (line, *opening))
    if not last[-1:].isdigit():
        return bool(last)
    numbers = [cell for cell in earlier if cell[:1].isdigit()]
    return all(n[-1].isdigit() for n in numbers) and len(last) >= min(map(len, numbers), default=0)


def _pieces(sections: Iterator[tuple[Header, bytes]], options: Options, origin: Origin) -> Pieces:
    """All under one header is one piece, since the rows of a poll belong together."""
    for header, group in groupby(sections, lambda section: section[0]):
        stamp = None if "timestamp" in header.names else origin.stamp
        format = _Format(header, origin.host, options.date_order, stamp)
        for piece in held((block for _, block in group), lambda block: 0):
            yield format, piece


@dataclass(frozen=True)
class _Format:
    header: Header
    host: str
    date_order: str | None
    stamp: str | None  # for output without times

    def describe(self, member: Member) -> None:
        member.kind = GPUS

    def parse(self, text: Text) -> Batch:
        lines = tables.cut(text, self.header, _COLUMNS)
        texts = [pl.col(n) for n in ("server", "device", "hardware_id", "name") if n in lines.rows]
        cells = lines.rows.with_columns(
            *(pl.when(~t.str.contains(UNKNOWN)).then(t) for t in texts),
            gpu_fault=_gpu_fault(lines.rows.columns),
        )
        named = ["server"] if "server" in cells.columns else []
        cells = cells.with_columns(server=pl.coalesce(*named, pl.lit(self.host)))
        if numbered := "device" in cells.columns:
            cells = lines.reject(
                cells, pl.when(pl.col("device").is_null()).then(pl.lit("no index"))
            )
        elif self.stamp:
            cells = lines.reject(cells, pl.when(pl.len().over("piece") > 1).then(pl.lit(_NO_INDEX)))
        if self.stamp:
            cells = with_file_time(cells, self.stamp, lines.listed)
        rows, listed = typed(cells, lines.listed, self.date_order)
        piece = pl.Series(lines.ends, dtype=pl.UInt32).search_sorted(rows["line"], side="right")
        poll = _polls(rows.with_columns(piece=piece), numbered)
        # nvidia-smi stamps each GPU as it answers, some milliseconds after the one before.
        rows = rows.with_columns(pl.col("time").first().over(poll))
        if not numbered:
            place = pl.int_range(pl.len()).over(poll).cast(pl.String).cast(pl.Categorical)
            too_many = rows.select(pl.len().over(poll) > _MOST_UNNUMBERED).to_series()
            listed = pl.concat([listed, problems(rows.filter(too_many), REJECTED, _NO_INDEX)])
            rows = rows.with_columns(device=place).filter(~too_many)
        return Batch(rows, listed.sort("line"), lines.ends, counted_lines(lines.blank, lines.ends))


def _gpu_fault(columns: list[str]) -> pl.Expr:
    """`faults.gpu_fault` for a whole table."""
    told = [pl.col(name) for name in ("name", "util_pct", "temp_c") if name in columns]
    fault = pl.coalesce(*(cell.str.extract(FAILED) for cell in told), pl.lit(None, pl.String))
    if "util_pct" not in columns:
        return fault
    return pl.when(pl.col("util_pct").str.contains("^[0-9]")).then(None).otherwise(fault)


def _polls(rows: pl.DataFrame, numbered: bool) -> pl.Expr:
    """A number for each row's poll, which ends where a GPU comes again or after a pause."""
    pause = pl.col("time").diff().dt.total_milliseconds().abs() / 1000
    moved = (pl.col(name) != pl.col(name).shift() for name in ("piece", "server"))
    apart = pl.any_horizontal(pause >= (_POLL_SECONDS if numbered else _PAUSE_SECONDS), *moved)
    polls, poll = [], 0
    seen: set[str] = set()
    for device, is_apart in rows.select("device", apart.alias("apart")).iter_rows():
        if is_apart or (numbered and device in seen):
            poll, seen = poll + 1, set()
        seen.add(device)
        polls.append(poll)
    return pl.lit(pl.Series("number", polls, pl.UInt32))
