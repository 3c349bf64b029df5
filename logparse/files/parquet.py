"""A Parquet file as CSV, so that one set of rules reads and accounts for both."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import polars.selectors as cs

from logparse import limits
from logparse.limits import Damaged

_MOST_CELLS = 200_000_000
_ROWS = 100_000


def as_csv(content: bytes) -> tuple[list[str], Iterator[bytes]]:
    """The names of the flat columns, and blocks of their rows, which are read when asked for."""
    with named_as_damage():
        table = pl.scan_parquet(io.BytesIO(content)).select(~cs.nested() & ~cs.binary())
        return table.collect_schema().names(), _rows(table, len(content))


def _rows(table: pl.LazyFrame, size: int) -> Iterator[bytes]:
    with named_as_damage():
        height = table.select(pl.len()).collect().item()
        if height * len(table.collect_schema()) > min(_MOST_CELLS, max(size * 30, 10_000_000)):
            raise limits.Refused("unpacks to too many rows for a file of its size")
        texts = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
        clocks = map(_as_clock, table.select(cs.duration()).collect_schema())
        table = table.with_columns(texts.str.replace_all(r"[\r\n]", " "), *clocks)
        for start in range(0, height, _ROWS):
            yield table.slice(start, _ROWS).collect().write_csv(include_header=False).encode()


def _as_clock(name: str) -> pl.Expr:
    seconds = cs.by_name(name).as_expr().dt.total_seconds()
    parts = (seconds // 3600, seconds // 60 % 60, seconds % 60)
    return pl.concat_str((p.cast(pl.String).str.zfill(2) for p in parts), separator=":").alias(name)


@contextmanager
def named_as_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise Damaged(str(error).splitlines()[0]) from error
