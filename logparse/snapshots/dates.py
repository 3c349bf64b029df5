"""Times that their own line leaves open, settled from the rest of their file."""

import re
from collections.abc import Mapping
from datetime import date

import polars as pl

from logparse.problems import REJECTED, problems, quoted
from logparse.segment import beside
from logparse.snapshots import stamps
from logparse.snapshots.columns import STAMP

_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20|21)\d\d)([-_./ ]?)(\d\d)\2(\d\d)(?!\d)",
)
_DOUBT = (
    "could be day-first or month-first, and the file does not settle which; "
    'set date_order = "day-first" or "month-first", or pass --date-order'
)


def date_in_name(name: str) -> date | None:
    for year, _, month, day in reversed(_DATE_IN_NAME.findall(name)):
        try:
            return date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


def settle_dates(
    rows: pl.DataFrame, names: Mapping[int, str], date_order: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fill `time` in rows that are in file and line order. Returns them, and the rejected."""
    # Only the open rows, and the row before each, which may lend its date.
    is_open = rows["time"].is_null()
    wanted = is_open | is_open.shift(-1, fill_value=False)
    context = pl.DataFrame(
        {name: rows[name].filter(wanted) for name in ("file", "line", "time")}
        | {"text": rows[STAMP].filter(wanted), "row": wanted.arg_true()}
    )
    named = {file: date_in_name(names[file]) for file in context["file"].unique()}
    unsettled = context.filter(pl.col("time").is_null())
    unsettled = unsettled.hstack(stamps.stamp_parts(unsettled["text"])).with_columns(
        named=pl.col("file").replace_strict(named, return_dtype=pl.Date).cast(pl.Datetime("us"))
    )
    if unsettled["open"].any():
        unsettled = _with_order(unsettled, date_order)
    else:
        unsettled = unsettled.with_columns(doubtful=False)
    unsettled = unsettled.select(
        "row", "clock", "named", "doubtful", dated="time", alone=pl.col("year").is_null()
    )
    context = context.join(unsettled, on="row", how="left", maintain_order="left")
    context = _with_borrowed_dates(context.with_columns(pl.coalesce("time", "dated")))

    time = rows["time"].clone().scatter(context["row"], context["time"])
    reason = (
        pl.when("doubtful")
        .then(pl.lit(_DOUBT))
        .when(pl.col("alone") & pl.col("clock").is_not_null())
        .then(pl.lit("has no date, nor has the line before it or the file's name"))
        .otherwise(pl.lit("is no possible date and time"))
    )
    rejected = context.filter(pl.col("time").is_null())
    rows = beside(rows.drop(STAMP, "time"), time)
    return (
        rows.drop_nulls("time") if rejected.height else rows,
        problems(rejected, REJECTED, pl.format("{} {}", quoted(pl.col("text")), reason)),
    )


def _with_order(unsettled: pl.DataFrame, date_order: str | None) -> pl.DataFrame:
    first, second = pl.col("first"), pl.col("second")
    unsettled = unsettled.with_columns(
        month_first=pl.when("open").then(stamps.moment(first, second)),
        day_first=pl.when("open").then(stamps.moment(second, first)),
    )
    if date_order is not None:
        return unsettled.with_columns(time=date_order.replace("-", "_"), doubtful=False)

    def shown(one: pl.Expr, other: pl.Expr) -> pl.Expr:
        # 24/03/01 could be year-first too, so a short year shows nothing by itself.
        only_way = one.is_not_null() & other.is_null() & ~pl.col("short_year")
        as_named = (one.dt.truncate("1d") == pl.col("named")) & one.ne_missing(other)
        return (only_way | as_named).any().over("file")

    days, months = pl.col("day_first"), pl.col("month_first")
    unsettled = unsettled.with_columns(by_day=shown(days, months), by_month=shown(months, days))
    by_day, by_month = pl.col("by_day"), pl.col("by_month")
    named = days.dt.truncate("1d") == pl.col("named")
    return unsettled.with_columns(
        time=pl.when(by_day & ~by_month)
        .then(days)
        .when(by_month & ~by_day)
        .then(months)
        .when((days == months) & (~pl.col("short_year") | named))
        .then(days)
    ).with_columns(doubtful=(by_day == by_month) & pl.coalesce(days, months).is_not_null())


def _with_borrowed_dates(context: pl.DataFrame) -> pl.DataFrame:
    """A time alone takes the date of the line before, or the next day once midnight is passed."""
    time, clock = pl.col("time"), pl.col("clock")
    alone = pl.col("alone").fill_null(False)
    run = ["file", "run"]
    return (
        context.with_columns(run=(~alone).cum_sum(), day=time.dt.truncate("1d"))
        .with_columns(clock=clock.fill_null(time - pl.col("day")))
        .with_columns(
            day=pl.col("day").first().over(run).fill_null(pl.col("named")),
            midnights=(clock.forward_fill().diff() < pl.duration(hours=-12))
            .fill_null(False)
            .cum_sum()
            .over(run),
        )
        .with_columns(
            time=pl.when(alone)
            .then(pl.col("day") + pl.duration(days="midnights") + clock)
            .otherwise(time)
        )
    )
