"""The status board's gpus.csv, and its history as CSV or Parquet."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from logparse import limits
from logparse.batch import Batch, Options, Pieces, Text, counted_lines, terminated
from logparse.files.text import as_windows_1252
from logparse.gpus import tables
from logparse.gpus.cells import typed, with_file_time
from logparse.gpus.origin import Origin
from logparse.gpus.records import MEASURES, USER_SEPARATOR
from logparse.gpus.tables import Header
from logparse.jobs.logfile import first_true
from logparse.kinds import GPUS
from logparse.limits import Damaged
from logparse.segment import Member

_POLL = "polling_timestamp"
_COLUMNS: dict[str, tuple[str, ...]] = {
    "time": ("timestamp",),
    "poll": (_POLL,),
    "users": ("username",),
    **{name: (name,) for name in ("server", "device", "name", *MEASURES)},
}
_SIGN = re.compile(rb"username|Username|USERNAME|UserName")
_NUMBERED = r"(?i)^(?:gpu|cuda)?[ :_-]?[0-9]{1,2}(?:\.0)?$"
_SLICE = 100_000


def _is_board(names: set[str]) -> bool:
    return "username" in names and (_POLL in names or {"server", "device"} <= names)


def pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    if not (found := tables.find_header(start, _is_board)):
        return None
    # The table is written whole and not appended to, so a last line needs no newline.
    ended = terminated(map(as_windows_1252, blocks), lambda line: True)
    return (
        (_format(header, options, origin), block)
        for header, block in tables.sections(*found, ended, _SIGN, _is_board)
    )


def parquet_pieces(content: bytes, options: Options, origin: Origin) -> Pieces | None:
    """Rows are numbered as in the same table saved as CSV: the first is line 2."""
    try:
        schema = pl.read_parquet_schema(io.BytesIO(content))
    except (pl.exceptions.PolarsError, OSError):
        return None
    known = {name for names in _COLUMNS.values() for name in names}
    columns = {name.lower(): name for name in schema if name.lower() in known}
    if not _is_board(set(columns)):
        return None
    format = _format(Header(tuple(columns), ","), options, origin)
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
    try:
        table = pl.scan_parquet(io.BytesIO(content)).select(cells)
        for part in table.collect_batches(chunk_size=_SLICE):
            block = part.write_csv(include_header=False, quote_style="always").encode()
            if (room := room - len(block)) < 0:
                raise limits.Refused("unpacks to far more than its size; save it as CSV")
            yield block
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise Damaged(str(error).partition("\n")[0]) from error


def _format(header: Header, options: Options, origin: Origin) -> "_Format":
    timed = {"timestamp", _POLL} & set(header.names)
    return _Format(header, options.date_order, None if timed else origin.stamp)


@dataclass(frozen=True)
class _Format:
    header: Header
    date_order: str | None
    stamp: str | None  # for a table without times

    def describe(self, member: Member) -> None:
        member.kind = GPUS

    def parse(self, text: Text) -> Batch:
        lines = tables.cut(text, self.header, _COLUMNS)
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
        rows, listed = typed(cells, lines.listed, self.date_order)
        return Batch(rows, listed, lines.ends, counted_lines(lines.blank, lines.ends))


def _with_labels_apart(cells: pl.DataFrame) -> pl.DataFrame:
    """A label may be no more than a model's name, and each of a server's rows is still a GPU."""
    if "device" not in cells.columns:
        return cells
    device = pl.col("device")
    reading = pl.struct(pl.col("^(piece|poll|time|server)$")).rle_id()
    nth = pl.int_range(1, pl.len() + 1).over(reading, "device")
    repeated = (nth > 1) & ~device.str.contains(_NUMBERED)
    return cells.with_columns(
        device=pl.when(repeated).then(pl.format("{} #{}", device, nth)).otherwise(device)
    )
