"""sacct's times: a wall clock's by default, and others by SLURM_TIME_FORMAT or a spreadsheet."""

import re
from collections.abc import Iterable

import polars as pl

from logparse.jobs.records import from_epoch
from logparse.jobs.sacct.columns import NO_VALUE
from logparse.snapshots import stamps

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
OPEN_DATE = re.compile(r" *([0-9]{1,2})[-/.]([0-9]{1,2})[-/.][0-9]{2}")
_NO_TIME = [*NO_VALUE, "0"]


def read_times(texts: pl.Series, date_order: str | None) -> pl.DataFrame:
    """`value`, whether it is `local`, and whether the text is `unreadable`."""
    value = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False)
    # The format also takes a last digit that is missing.
    read = value.is_not_null() & (texts.str.len_bytes() == 19)
    table = pl.DataFrame({"value": value, "read": read}).select(
        pl.when("read").then("value"), local=pl.when("read").then(True), unreadable=False
    )
    rest = (~read & texts.is_not_null()).arg_true()
    rest = rest.filter(~texts.gather(rest).is_in(_NO_TIME))
    if rest.is_empty():
        return table
    others = _other_spellings(texts.gather(rest), date_order)
    others = others.with_columns(unreadable=pl.col("value").is_null())
    return pl.DataFrame([table[name].scatter(rest, others[name]) for name in table.columns])


def _other_spellings(texts: pl.Series, date_order: str | None) -> pl.DataFrame:
    if texts.str.contains("^[0-9]{9,10}$").all():
        epochs = texts.cast(pl.Int64).to_frame("epoch")
        return epochs.select(value=from_epoch(pl.col("epoch")), local=False)
    # A spreadsheet shows midnight as a bare date.
    texts = texts.str.replace(f"^({stamps.DATE_PATTERN})$", "$1 00:00")
    parts = stamps.stamp_parts(texts).with_columns(
        spelled=texts.str.contains(f"^{stamps.PATTERN}$")
    )
    first, second, is_open = pl.col("first"), pl.col("second"), pl.col("open")
    swapped = is_open & (date_order == DAY_FIRST)
    month = pl.when(swapped).then(second).otherwise(first)
    day = pl.when(swapped).then(first).otherwise(second)
    written = pl.when(~is_open | (date_order is not None)).then(stamps.moment(month, day))
    time = pl.coalesce("epoch", written - pl.duration(minutes=pl.col("offset").fill_null(0)))
    return parts.select(value=pl.when("spelled").then(time), local=pl.col("offset").is_null())


def date_order_of(texts: Iterable[str]) -> str | None:
    """What dates such as 13/01/2024 show, if they agree."""
    dates = [found for text in texts if (found := OPEN_DATE.match(text))]
    day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in (1, 2))
    if day_first == month_first:
        return None
    return DAY_FIRST if day_first else MONTH_FIRST
