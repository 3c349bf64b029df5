"""GPU tables: the status board's CSV or Parquet, and the CSV of `nvidia-smi --query-gpu`."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import polars as pl

from logparse import batch, limits
from logparse.batch import Batch, Content, NotALog, Options, Origin, Pieces, Text
from logparse.files.parquet import named_as_damage
from logparse.files.text import as_windows_1252
from logparse.gpus.cells import UNKNOWN, GpuFormat, typed, with_file_time
from logparse.gpus.documents import whole_documents
from logparse.gpus.faults import FAILED
from logparse.gpus.records import MEASURES, USER_SEPARATOR
from logparse.lines import LineBatch, mostly, opening_lines, sound_lines, whole_lines
from logparse.problems import REJECTED, first_true, problems
from logparse.snapshots.columns import METRICS

_DELIMITERS = ",;\t|"
_TITLE_LINES = 12
_UNIT = re.compile(r"\s*\[[^\]]*\]$")

Wanted = Callable[[set[str]], object]

_POLL = "polling_timestamp"
_BOARD_COLUMNS: dict[str, tuple[str, ...]] = {
    "time": ("timestamp",),
    "poll": (_POLL,),
    "users": ("username",),
    **{name: (name,) for name in ("server", "device", "name", *MEASURES)},
}
_BOARD_SIGN = re.compile(rb"username|Username|USERNAME|UserName")
_NUMBERED = r"(?i)^(?:gpu|cuda)?[ :_-]?[0-9]{1,2}(?:\.0)?$"
_SLICE = 100_000

_QUERY_COLUMNS: dict[str, tuple[str, ...]] = {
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
_READINGS = {column for columns in list(_QUERY_COLUMNS.values())[6:] for column in columns}
_QUERY_SIGN = re.compile(rb"(?i)\.(?:gpu|used|total|draw)")
_PROCESS_MEMORY = {"used_gpu_memory", "used_memory"}
_BARE_ROW = re.compile(r"[^=]*, \d+ MiB(?:, [^=]*)?$")
_POLL_SECONDS = 30  # the longest that the GPUs of one poll take to answer
_PAUSE_SECONDS = 0.5  # between polls, where nothing else tells them apart
_MOST_UNNUMBERED = 16
_NO_INDEX = "nothing tells its GPUs from its polls; add index and timestamp to --query-gpu"


class Header(NamedTuple):
    names: tuple[str, ...]  # in lower case, without units
    delimiter: str

    def split(self, line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error:
            return []


def pieces(content: Content) -> Pieces | None:
    return _board_pieces(content) or _query_pieces(content)


def header_of(line: str, wanted: Wanted) -> Header | None:
    for delimiter in _DELIMITERS:
        cells = Header((), delimiter).split(line.lstrip("\ufeff"))
        names = tuple(_UNIT.sub("", cell.strip().lower()).replace(" ", "_") for cell in cells)
        if wanted(set(names)):
            return Header(names, delimiter)
    return None


def find_header(start: bytes, wanted: Wanted) -> tuple[Header, int] | None:
    """The header, and where it starts: a title may come before it."""
    at = 0
    for line in start.split(b"\n", _TITLE_LINES)[:_TITLE_LINES]:
        if header := header_of(line[:65_536].decode(errors="replace"), wanted):
            return header, at
        at += len(line) + 1
    return None


def sections(
    header: Header, title_end: int, blocks: Iterator[bytes], sign: re.Pattern[bytes], wanted: Wanted
) -> Iterator[tuple[Header, bytes]]:
    """Cut at each header, which holds `sign`, as in files joined with `cat`. Headers go blank."""
    for block in blocks:
        if title_end:
            block, title_end = b"\n" * block.count(b"\n", 0, title_end) + block[title_end:], 0
        taken = end = 0
        while match := sign.search(block, end):
            start, end = block.rfind(b"\n", 0, match.start()) + 1, block.index(b"\n", match.end())
            if following := header_of(block[start:end].decode(errors="replace"), wanted):
                yield header, block[taken:start]
                header, taken = following, end
        yield header, block[taken:]


def cut(text: Text, header: Header, wanted: dict[str, tuple[str, ...]]) -> LineBatch:
    """Cut rows into the wanted cells, each from the first of its columns that the header has."""
    # Comments are told here, since a row may open with a spreadsheet's #N/A or #REF!.
    lines = sound_lines(text, comments="\x1a")
    mark, width = re.escape(header.delimiter), len(header.names)
    line, cells = pl.col("text"), pl.col("cells").list
    is_empty = lines.rows["text"].str.contains(rf'^[\s"{mark}]*$')
    is_error = lines.rows["text"].str.contains(r"^#(?:N/A|[A-Z/0]+[!?])")
    is_empty |= lines.rows["text"].str.starts_with("#") & ~is_error
    lines = lines._replace(blank=pl.concat([lines.blank, lines.rows["line"].filter(is_empty)]))
    field = rf' *(?:"(?:[^"]|"")*"|\[[^\]]*\]) *{mark}|[^{mark}]*{mark}'
    values = {}
    for name, columns in wanted.items():
        if column := next((c for c in columns if c in header.names), None):
            cell = cells.get(header.names.index(column)).str.strip_suffix(header.delimiter)
            cell = cell.str.strip_chars('" \t\xa0')
            values[name] = pl.when(cell != "").then(cell)
    ragged = pl.format(f"{{}} cells, and the header has {width}", cells.len())
    fault = (
        pl.when(line.str.count_matches('"', literal=True) % 2 == 1)
        .then(pl.lit("a quote is not closed"))
        .when(cells.len() != width)
        .then(ragged)
    )
    rows = lines.rows.filter(~is_empty)
    # In slices, since the cells take many times the memory of their lines.
    parts = [
        lines.reject(
            part.with_columns(cells=(line + header.delimiter).str.extract_all(field)), fault
        ).select("line", "piece", **values)
        for part in list(rows.iter_slices(max(1, 1_000_000 // width))) or [rows]
    ]
    return lines._replace(rows=pl.concat(parts))


def _is_board(names: set[str]) -> bool:
    return "username" in names and (_POLL in names or {"server", "device"} <= names)


def _board_pieces(content: Content) -> Pieces | None:
    if not (located := find_header(content.start, _is_board)):
        return None
    # The table is written whole and not appended to, so a last line needs no newline.
    ended = batch.terminated(map(as_windows_1252, content.blocks), lambda line: True)
    return (
        (_board_format(header, content.options, content.origin), block)
        for header, block in sections(*located, ended, _BOARD_SIGN, _is_board)
    )


def parquet_pieces(content: bytes, options: Options, origin: Origin) -> Pieces | None:
    """Take the board's history. Rows are numbered as in its CSV: the first is line 2."""
    try:
        schema = pl.read_parquet_schema(io.BytesIO(content))
    except (pl.exceptions.PolarsError, OSError):
        return None
    known = {name for names in _BOARD_COLUMNS.values() for name in names}
    columns = {name.lower(): name for name in schema if name.lower() in known}
    if not _is_board(set(columns)):
        return None
    format = _board_format(Header(tuple(columns), ","), options, origin)
    cells = [_as_text(pl.col(name), schema[name]) for name in columns.values()]
    return ((format, block) for block in _as_csv(content, cells))


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List):
        column = column.cast(pl.List(pl.String)).list.join(USER_SEPARATOR)
    elif dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.replace_all(r"[\r\n]", " ")


def _as_csv(content: bytes, cells: list[pl.Expr]) -> Iterator[bytes]:
    yield b"\n"
    room = limits.UNPACKED_FLOOR + 10 * limits.UNPACKED_RATIO * len(content)
    with named_as_damage():
        table = pl.scan_parquet(io.BytesIO(content)).select(cells)
        for part in table.collect_batches(chunk_size=_SLICE):
            block = part.write_csv(include_header=False, quote_style="always").encode()
            if (room := room - len(block)) < 0:
                raise limits.Refused("unpacks to far more than its size; save it as CSV")
            yield block


def _board_format(header: Header, options: Options, origin: Origin) -> "_BoardFormat":
    timed = {"timestamp", _POLL} & set(header.names)
    return _BoardFormat(header, options.date_order, None if timed else origin.stamp)


@dataclass(frozen=True)
class _BoardFormat(GpuFormat):
    header: Header
    date_order: str | None
    stamp: str | None  # for a table without times

    def parse(self, text: Text) -> Batch:
        lines = cut(text, self.header, _BOARD_COLUMNS)
        needed = (
            {"poll": _POLL} if _POLL in self.header.names else {n: n for n in ("server", "device")}
        )
        lacking = first_true({f"no {column}": pl.col(n).is_null() for n, column in needed.items()})
        names = pl.col("users").str.extract_all(r"[^,\s](?:[^,]*[^,\s])?").list.join(USER_SEPARATOR)
        unnamed = names.str.contains(r"^(?:N/A|\[.*\])$")
        cells = lines.reject(lines.rows, lacking).with_columns(
            users=pl.when(~names.is_in(["", "FREE"]) & ~unnamed).then(names),
            processes=pl.when(unnamed).then(pl.lit("1")).otherwise(pl.lit("0")),
        )
        cells = _with_labels_apart(cells)
        if self.stamp:
            cells = with_file_time(cells, self.stamp, lines.listed)
        return lines.batch(typed(cells, lines.listed, self.date_order))


def _with_labels_apart(cells: pl.DataFrame) -> pl.DataFrame:
    """Number the GPUs of a server that share a label, which may be just a model's name."""
    if "device" not in cells.columns:
        return cells
    device = pl.col("device")
    reading = pl.struct(pl.col("^(piece|poll|time|server)$")).rle_id()
    nth = pl.int_range(1, pl.len() + 1).over(reading, "device")
    repeated = (nth > 1) & ~device.str.contains(_NUMBERED)
    return cells.with_columns(
        device=pl.when(repeated).then(pl.format("{} #{}", device, nth)).otherwise(device)
    )


def _is_query(names: set[str]) -> bool:
    return len(names) > 1 and bool(names & _READINGS) and not names & METRICS.keys()


def _query_pieces(content: Content) -> Pieces | None:
    start, blocks, options, origin = content
    if find_header(start, lambda names: "pid" in names and names & _PROCESS_MEMORY):
        raise NotALog(
            "a list of processes from --query-compute-apps, which names no users; "
            "`clusteruse collect --gpus` records those"
        )
    opening = opening_lines(start)
    if not (located := find_header(start, _is_query)):
        named = header_of(",".join(options.columns), _is_query)
        if named and mostly(opening, lambda line: len(named.split(line)) == len(named.names)):
            located = named, 0
        elif mostly(opening, _BARE_ROW.match):
            raise NotALog("nvidia-smi's CSV without a header; name its columns with --columns")
        else:
            return None
    ended = whole_lines(blocks, lambda line: _is_whole(line, located[0], opening))
    return _by_header(sections(*located, ended, _QUERY_SIGN, _is_query), options, origin)


def _is_whole(line: str, header: Header, opening: list[str]) -> bool:
    """Whether a last line without a newline ends in a unit, or has an earlier line's digits."""
    last, *earlier = ((header.split(row) or [""])[-1].strip() for row in (line, *opening))
    if not last[-1:].isdigit():
        return bool(last)
    numbers = [cell for cell in earlier if cell[:1].isdigit()]
    return all(n[-1].isdigit() for n in numbers) and len(last) >= min(map(len, numbers), default=0)


def _by_header(
    sections: Iterator[tuple[Header, bytes]], options: Options, origin: Origin
) -> Pieces:
    """Make one piece of all the rows under a header, since a poll's rows belong together."""
    for header, group in groupby(sections, lambda section: section[0]):
        stamp = None if "timestamp" in header.names else origin.stamp
        format = _QueryFormat(header, origin.host, options.date_order, stamp)
        for piece in whole_documents((block for _, block in group), lambda block: 0):
            yield format, piece


@dataclass(frozen=True)
class _QueryFormat(GpuFormat):
    header: Header
    host: str
    date_order: str | None
    stamp: str | None  # for output without times

    def parse(self, text: Text) -> Batch:
        lines = cut(text, self.header, _QUERY_COLUMNS)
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
        rows = typed(cells, lines.listed, self.date_order)
        poll = _polls(rows.with_columns(piece=batch.piece_of(rows["line"], lines.ends)), numbered)
        # nvidia-smi stamps each GPU as it answers, some milliseconds after the one before.
        rows = rows.with_columns(pl.col("time").first().over(poll))
        if not numbered:
            place = pl.int_range(pl.len()).over(poll).cast(pl.String).cast(pl.Categorical)
            too_many = rows.select(pl.len().over(poll) > _MOST_UNNUMBERED).to_series()
            lines.listed.append(problems(rows.filter(too_many), REJECTED, _NO_INDEX))
            rows = rows.with_columns(device=place).filter(~too_many)
        return lines.batch(rows)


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
