"""Dates and zones for every reader: the spellings of a time, and wall clocks to UTC."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from logparse.problems import REJECTED, problems, quoted
from logparse.segment import beside

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
# Working columns of snapshots. Keys are lower-cased, so these never meet one.
STAMP, OFFSET = "Stamp", "Offset"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-zA-Z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? +)?"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]{1,9})?)?(?:\s?[AaPp]\.? ?[Mm]\.?)?"
_ZONE = r"(?: ?(?:Z|(?:UTC|GMT)?[+-][0-9]{2}(?::?[0-9]{2})?|UTC|[A-Z]{1,3}T))?"
_DATE = "|".join(
    (
        r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{4}|[0-9]{2})",
        rf"[0-9]{{1,2}}[- ]{_MONTH}[- ](?:[0-9]{{4}}|[0-9]{{2}})",
        rf"{_MONTH} +[0-9]{{1,2}},? [0-9]{{4}}",
        r"[0-9]{8}",
    )
)
_EPOCH = r"[0-9]{13}|[0-9]{9,10}(?:\.[0-9]{1,9})?"
_DATE_COMMAND = rf"({_MONTH}) +([0-9]{{1,2}}) ({_CLOCK}{_ZONE}) ([0-9]{{4}})"
_UNGROUPED = rf"{_MONTH} +[0-9]{{1,2}} {_CLOCK}{_ZONE} [0-9]{{4}}"

DATE_PATTERN = rf"{_WEEKDAY}(?:{_DATE})"
TIME_PATTERN = (
    rf"(?:{DATE_PATTERN}(?:[T_]|[\s,;]+){_CLOCK}{_ZONE}|{_WEEKDAY}{_UNGROUPED}"
    rf"|{_CLOCK}{_ZONE}|{_EPOCH})"
)

# A pattern and its replacement: a spreadsheet shows midnight as a bare date.
BARE_DATE = (f"^({DATE_PATTERN})$", "$1 00:00")
OPEN_DATE = re.compile(r" *([0-9]{1,2})[-/.]([0-9]{1,2})[-/.][0-9]{2}")  # day or month first

_YEARS = (1901, 2199)
_HOUR = pl.duration(hours=1)
_ISO_OFFSET = r"[+-](?:0[0-9]|1[0-3]):[0-5][0-9]"
_ISO = rf"^20[0-9]{{2}}-[01][0-9]-[0-3][0-9] [0-2][0-9](?::[0-5][0-9]){{1,2}}(?:{_ISO_OFFSET})?$"
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20|21)\d\d)([-_./ ]?)(\d\d)\2(\d\d)(?!\d)",
)
_AMBIGUOUS = (
    "could be day-first or month-first, and the file does not settle which; "
    'set date_order = "day-first" or "month-first", or pass --date-order'
)


def since_1970(seconds: pl.Expr) -> pl.Expr:
    """Convert epoch seconds to times. One that is far too large stays far in the future."""
    return (seconds.clip(upper_bound=1e11) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def from_epoch(seconds: pl.Expr) -> pl.Expr:
    """Convert a scheduler's epoch seconds, in which 0 is a time that has not come."""
    return since_1970(pl.when(seconds > 0).then(seconds))


def as_utc(walls: pl.Expr, zone: str | None, ambiguous: str = "earliest") -> pl.Expr:
    """Wall clocks to UTC; null if skipped. `ambiguous` is "earliest", "latest" or "null"."""
    zoned = walls.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
    return zoned.dt.epoch("us").cast(pl.Datetime("us"))


@dataclass(frozen=True)
class Clock:
    """A site's wall clock. With no zone, times are as written and the wall clock is the instant."""

    zone: str | None

    @property
    def label(self) -> str:
        return self.zone or "as logged"

    def wall(self, instant: datetime) -> datetime:
        return self._aware(instant).replace(tzinfo=None)

    def instant(self, time: datetime) -> datetime:
        """Convert to UTC. With no offset it is the wall clock; `fold` picks in a repeated hour."""
        if time.tzinfo is None and self.zone:
            time = time.replace(tzinfo=ZoneInfo(self.zone))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time

    def offset(self, instant: datetime) -> timedelta:
        return self.wall(instant) - instant

    def text(self, instant: datetime) -> str:
        """The shortest ISO spelling that means this instant and no other."""
        time = self._aware(instant)
        shown = time if time.fold else time.replace(tzinfo=None)
        return shown.isoformat(timespec="auto" if time.second or time.microsecond else "minutes")

    def now(self) -> datetime:
        """The present. With no zone, this host is taken to share the logs' wall clock."""
        return datetime.now(UTC).replace(tzinfo=None) if self.zone else datetime.now()

    def zoned(self, instants: pl.Expr) -> pl.Expr:
        if self.zone is None:
            return instants
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)

    def walls(self, instants: pl.Series) -> pl.Series:
        """The wall clock at each of these instants."""
        if self.zone in (None, "UTC") or instants.is_empty():
            return instants
        # The zone is asked once a day, and once a sample only on the days when it changes.
        time = pl.col("time")
        frame = instants.to_frame("time").with_columns(day=time.dt.truncate("1d"))
        days = frame.select(pl.col("day").rle().struct.unnest()).with_columns(
            start=self._offsets(pl.col("value")),
            end=self._offsets(pl.col("value") + timedelta(1)),
        )
        steady = pl.when(pl.col("start") == pl.col("end")).then("start")
        offsets = days.select(steady.repeat_by("len")).to_series().explode()
        changing = offsets.is_null().arg_true()
        exact = frame[changing].select(self._offsets(time)).to_series()
        return instants + offsets.scatter(changing, exact)

    def instants(self, walls: pl.Expr) -> pl.Expr:
        """The first instant at which the wall clock shows each time, or has passed it."""
        if self.zone is None:
            return walls
        return as_utc(walls, self.zone).fill_null(as_utc(walls + timedelta(hours=1), self.zone))

    def _offsets(self, instants: pl.Expr) -> pl.Expr:
        return self.zoned(instants).dt.replace_time_zone(None) - instants

    def _aware(self, instant: datetime) -> datetime:
        return instant.replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone)) if self.zone else instant


# Any spelling of a time, without a look at other lines.


def _stamp_parts(stamps: pl.Series) -> pl.DataFrame:
    """Split stamps that match TIME_PATTERN.

    `first` and `second` are month and day, unless `open` says that they may be day and month.
    A time alone has no `year`. An impossible time has no `clock`.
    """
    text = pl.col("text")
    date, clock = pl.col("date").struct, pl.col("clock").struct
    a, b, c = (date.field(name) for name in "abc")
    return (
        stamps.to_frame("text")
        .lazy()
        .select(
            text.str.replace(f"^{_WEEKDAY}", "").str.replace(f"^{_DATE_COMMAND}", "$1 $2 $4 $3")
        )
        .with_columns(
            date=text.str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})\D", "$1-$2-$3 ")
            .str.to_lowercase()
            .str.extract_groups(
                r"^(?<a>[0-9]+|[a-z]+)[-/. ]+(?<b>[0-9]+|[a-z]+)[-/., ]+(?<c>[0-9]+)"
            ),
            clock=text.str.extract_groups(
                r"(?<h>[0-9]+):(?<m>[0-9]+)(?::(?<s>[0-9]+)(?:[.,](?<f>[0-9]+))?)?"
                r"(?:\s?(?<half>[AaPp])\.? ?[Mm]\.?)?"
                r" ?(?<utc>Z$|UTC|GMT)?(?:(?<sign>[+-])(?<oh>[0-9]{2}):?(?<om>[0-9]{2})?)?"
            ),
            epoch=_epoch(text),
        )
        .with_columns(iso=a.str.contains("^[0-9]{4}$"), named=_month(a).fill_null(_month(b)))
        .select(
            "epoch",
            year=pl.when("iso")
            .then(_number(a))
            .otherwise(_number(c) + (c.str.len_bytes() == 2).cast(pl.Int32) * 2000),
            first=pl.when("iso").then(_number(b)).otherwise(pl.coalesce("named", _number(a))),
            second=pl.when("iso").then(_number(c)).otherwise(_number(b).fill_null(_number(a))),
            open=(~pl.col("iso") & pl.col("named").is_null()).fill_null(False),
            short_year=(~pl.col("iso") & (c.str.len_bytes() == 2)).fill_null(False),
            clock=_clock(*(clock.field(name) for name in ("h", "m", "s", "f", "half"))),
            offset=pl.when(clock.field("sign").is_not_null())
            .then(
                (_number(clock.field("oh")) * 60 + _number(clock.field("om")).fill_null(0))
                * pl.when(clock.field("sign") == "-").then(-1).otherwise(1)
            )
            .when(clock.field("utc").is_not_null() | pl.col("epoch").is_not_null())
            .then(0)
            .cast(pl.Int16),
        )
        .with_columns(pl.when(pl.col("offset").abs().fill_null(0) <= 14 * 60).then("clock"))
        .collect()
    )


def _moment(month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """The time that `_stamp_parts` gives with this month and day; null if there is none such."""
    year = pl.when(pl.col("year").is_between(*_YEARS)).then("year")
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Datetime("us")) + pl.col("clock")


def _in_order(day_first: pl.Expr | bool) -> pl.Expr:
    """The time that `_stamp_parts` gives, with `day_first` deciding the dates that are open."""
    first, second, swapped = pl.col("first"), pl.col("second"), pl.col("open") & day_first
    month = pl.when(swapped).then(second).otherwise(first)
    return _moment(month, pl.when(swapped).then(first).otherwise(second))


def _number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int32, strict=False)


def _month(text: pl.Expr) -> pl.Expr:
    numbers = {name: number for number, name in enumerate(_MONTHS, 1)}
    return text.str.head(3).replace_strict(numbers, default=None, return_dtype=pl.Int32)


def _epoch(text: pl.Expr) -> pl.Expr:
    number = text.cast(pl.Float64, strict=False)
    seconds = pl.when(number >= 1e12).then(number / 1000).otherwise(number)
    return since_1970(pl.when(seconds.is_between(1e8, 7.2e9)).then(seconds))


def _clock(h: pl.Expr, m: pl.Expr, s: pl.Expr, fraction: pl.Expr, half: pl.Expr) -> pl.Expr:
    written, minute, second = _number(h), _number(m), _number(s).fill_null(0)
    afternoon = (half.str.to_lowercase() == "p").cast(pl.Int32)
    hour = (
        pl.when(half.is_null())
        .then(written)
        .when(written.is_between(1, 12))
        .then(written % 12 + 12 * afternoon)
    )
    micro = _number(fraction.str.pad_end(6, "0").str.head(6)).fill_null(0)
    span = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micro)
    # 24:00 is ISO's end of the day, and :60 a leap second.
    return pl.when((minute < 60) & (second <= 60) & (span <= pl.duration(hours=24))).then(span)


# Snapshots: a line's own stamp, and then what the rest of its file adds.


def with_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `time` as written, and OFFSET in minutes if any time has one.

    STAMP stays only on rows whose date it leaves open; their `time` is null.
    """
    stamps = rows[STAMP]
    time = _plain_times(stamps)
    if not time.has_nulls():
        return beside(rows.drop(STAMP), time.alias("time"))
    rest = time.is_null().arg_true()
    parts = _stamp_parts(stamps.gather(rest)).with_columns(
        time=pl.when(~pl.col("open")).then(_moment(pl.col("first"), pl.col("second")))
    )
    time = time.scatter(rest, parts.select(pl.coalesce("epoch", "time")).to_series())
    rows = rows.with_columns(time=time)
    if parts["offset"].count():
        blank = pl.repeat(None, rows.height, dtype=pl.Int16, eager=True)
        rows = rows.with_columns(blank.scatter(rest, parts["offset"]).alias(OFFSET))
    if not time.has_nulls():
        return rows.drop(STAMP)
    return rows.with_columns(pl.when(pl.col("time").is_null()).then(pl.col(STAMP)) + "")


def _plain_times(stamps: pl.Series) -> pl.Series:
    """Read the commonest spellings, which Polars does many times faster than a pattern."""
    sample = str(stamps[len(stamps) // 2]) if len(stamps) else ""
    layout = f"%Y-%m-%d{'T' if 'T' in sample else ' '}%H:%M{':%S' if len(sample) == 19 else ''}"
    times = stamps.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    # The format also takes 01-02-24, as a date in the year 1.
    plausible = times.is_between(datetime(_YEARS[0], 1, 1), datetime(_YEARS[1] + 1, 1, 1), "left")
    return times if plausible.all() else times.zip_with(plausible, times.clear(len(times)))


def _date_in_name(name: str) -> date | None:
    for year, _, month, day in reversed(_DATE_IN_NAME.findall(name)):
        try:
            return date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


def resolve_dates(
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
    named = {file: _date_in_name(names[file]) for file in context["file"].unique()}
    undated = context.filter(pl.col("time").is_null())
    undated = undated.hstack(_stamp_parts(undated["text"])).with_columns(
        named=pl.col("file").replace_strict(named, return_dtype=pl.Date).cast(pl.Datetime("us"))
    )
    if undated["open"].any():
        undated = _with_order(undated, date_order)
    else:
        undated = undated.with_columns(ambiguous=False)
    undated = undated.select(
        "row", "clock", "named", "ambiguous", dated="time", alone=pl.col("year").is_null()
    )
    context = context.join(undated, on="row", how="left", maintain_order="left")
    context = _with_borrowed_dates(context.with_columns(pl.coalesce("time", "dated")))

    time = rows["time"].clone().scatter(context["row"], context["time"])
    reason = (
        pl.when("ambiguous")
        .then(pl.lit(_AMBIGUOUS))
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


def _with_order(undated: pl.DataFrame, date_order: str | None) -> pl.DataFrame:
    first, second = pl.col("first"), pl.col("second")
    undated = undated.with_columns(
        month_first=pl.when("open").then(_moment(first, second)),
        day_first=pl.when("open").then(_moment(second, first)),
    )
    if date_order is not None:
        return undated.with_columns(time=date_order.replace("-", "_"), ambiguous=False)

    def shown(one: pl.Expr, other: pl.Expr) -> pl.Expr:
        # 24/03/01 could be year-first too, so a short year shows nothing by itself.
        only_way = one.is_not_null() & other.is_null() & ~pl.col("short_year")
        as_named = (one.dt.truncate("1d") == pl.col("named")) & one.ne_missing(other)
        return (only_way | as_named).any().over("file")

    days, months = pl.col("day_first"), pl.col("month_first")
    undated = undated.with_columns(by_day=shown(days, months), by_month=shown(months, days))
    by_day, by_month = pl.col("by_day"), pl.col("by_month")
    named = days.dt.truncate("1d") == pl.col("named")
    return undated.with_columns(
        time=pl.when(by_day & ~by_month)
        .then(days)
        .when(by_month & ~by_day)
        .then(months)
        .when((days == months) & (~pl.col("short_year") | named))
        .then(days)
    ).with_columns(ambiguous=(by_day == by_month) & pl.coalesce(days, months).is_not_null())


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


def samples_to_utc(
    rows: pl.DataFrame, zone: str | None, series: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Make `time` UTC, in rows that are in the order written. Returns them, and the rejected.

    Without a zone, a time that has no offset stays as it is.
    """
    written = rows["time"]
    time = written if zone is None else _wall_clock_to_utc(rows, zone, series)
    if OFFSET in rows.columns:
        shifted = rows.select(pl.col("time") - pl.duration(minutes=OFFSET)).to_series()
        time = shifted.fill_null(time)
        rows = rows.drop(OFFSET)
    reason = pl.format(
        f"{{}} does not exist in {zone}, whose clocks skip it",
        pl.col("time").dt.strftime("%Y-%m-%d %H:%M"),
    )
    skipped = rows.filter(time.is_null()).select("file", "line", "time")
    rows = rows.with_columns(time=time)
    return rows.drop_nulls("time") if skipped.height else rows, problems(skipped, REJECTED, reason)


def _series_as_utc(times: pl.Series, zone: str, ambiguous: str) -> pl.Series:
    return times.to_frame().select(as_utc(pl.first(), zone, ambiguous)).to_series()


def _wall_clock_to_utc(rows: pl.DataFrame, zone: str, series: list[str]) -> pl.Series:
    time = _series_as_utc(rows["time"], zone, "null")
    if not time.has_nulls():
        return time
    # Only the days on which the clock changes need a closer look.
    day = pl.col("time").dt.truncate("1d")
    changes = rows.filter(time.is_null()).select(day.unique()).to_series()
    days = pl.concat([changes, changes + timedelta(1), changes - timedelta(1)])
    near = rows.select("file", "time", *series).with_row_index("row")
    near = near.filter(day.is_in(days.implode()))
    near = near.with_columns(
        early=_series_as_utc(near["time"], zone, "earliest"),
        late=_series_as_utc(near["time"], zone, "latest"),
    ).drop_nulls("early")
    repeated = _passes_by_file_order(near, series)
    return time.scatter(repeated["row"], repeated["instant"])


def _passes_by_file_order(near: pl.DataFrame, series: list[str]) -> pl.DataFrame:
    """Give each row of an hour that happens twice to its first or second pass, by file order."""
    time, early, late = pl.col("time"), pl.col("early"), pl.col("late")
    twice = early != late
    near = (
        near.sort([*series, "row"])
        .with_columns(group=pl.struct(pl.lit(0).alias("all"), *series).rle_id())
        .with_columns(
            run=pl.struct("group", twice.alias("twice"), time.dt.date()).rle_id(),
            before=time.shift().over("group"),
            after=time.shift(-1).over("group"),
        )
        .filter(twice)
    )
    # The clock was set back where the written time first falls. Sampled hourly, it only repeats.
    fell = (time < time.shift()).fill_null(False)
    lead, trail = time.first() - pl.col("before").first(), pl.col("after").last() - time.last()
    hourly = (time.n_unique() == 1) & (pl.len() > 1) & (lead >= late.first() - early.first())
    # With one pass only, it is the second if it lies nearer to what follows than to what precedes.
    nearer_after = pl.when(lead >= pl.duration()).then(trail < lead).otherwise(trail < late - early)
    second_pass = (
        pl.when(fell.any())
        .then(fell.cum_sum() > 0)
        .when(hourly.fill_null(False))
        .then(pl.int_range(pl.len()) >= pl.len() / 2)
        .otherwise((nearer_after & (trail > pl.duration())).fill_null(False))
    )
    # A file that shows both passes decides for itself, whatever copies of it lie beside it.
    whole_file = fell.any().over("run", "file")
    second = pl.when(whole_file).then(second_pass.over("run", "file"))
    return near.select(
        "row",
        instant=pl.when(second.otherwise(second_pass.over("run"))).then(late).otherwise(early),
    )


# Jobs: a wall clock's times by default, and others by SLURM_TIME_FORMAT or a spreadsheet.


def read_job_times(texts: pl.Series, date_order: str | None, none: Collection[str]) -> pl.DataFrame:
    """Read times into `value`, `local` and `unreadable`. The texts in `none` mean no time."""
    value = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False)
    # The format also takes a last digit that is missing.
    read = value.is_not_null() & (texts.str.len_bytes() == 19)
    table = pl.DataFrame({"value": value, "read": read}).select(
        pl.when("read").then("value"), local=pl.when("read").then(True), unreadable=False
    )
    rest = (~read & texts.is_not_null()).arg_true()
    rest = rest.filter(~texts.gather(rest).is_in(list(none)))
    if rest.is_empty():
        return table
    others = _other_spellings(texts.gather(rest), date_order)
    others = others.with_columns(unreadable=pl.col("value").is_null())
    return pl.DataFrame([table[name].scatter(rest, others[name]) for name in table.columns])


def _other_spellings(texts: pl.Series, date_order: str | None) -> pl.DataFrame:
    if texts.str.contains("^[0-9]{9,10}$").all():
        epochs = texts.cast(pl.Int64).to_frame("epoch")
        return epochs.select(value=from_epoch(pl.col("epoch")), local=False)
    texts = texts.str.replace(*BARE_DATE)
    parts = _stamp_parts(texts).with_columns(spelled=texts.str.contains(f"^{TIME_PATTERN}$"))
    ordered = ~pl.col("open") | (date_order is not None)
    written = pl.when(ordered).then(_in_order(date_order == DAY_FIRST))
    time = pl.coalesce("epoch", written - pl.duration(minutes=pl.col("offset").fill_null(0)))
    return parts.select(value=pl.when("spelled").then(time), local=pl.col("offset").is_null())


def date_order_of(texts: Iterable[str]) -> str | None:
    """The date order that dates such as 13/01/2024 show, if they agree."""
    dates = [match for text in texts if (match := OPEN_DATE.match(text))]
    day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in (1, 2))
    if day_first == month_first:
        return None
    return DAY_FIRST if day_first else MONTH_FIRST


def runs_to_utc(rows: pl.DataFrame, names: Sequence[str], zone: str | None) -> pl.DataFrame:
    """Make local times UTC. Without a zone they stay as they are."""
    if zone in (None, "UTC") or not rows["local"].any():
        return rows
    local = pl.col("local").fill_null(False)
    times = rows.select(
        pl.when(local).then(_column_as_utc(name, zone, "earliest")).otherwise(name).alias(name)
        for name in names
    )
    # Only the runs that touch a change of the clock need a closer look.
    near = local & pl.any_horizontal(
        pl.col(name).is_not_null() & times[name].ne_missing(_column_as_utc(name, zone, "latest"))
        for name in ("start", "end")
    )
    if (which := rows.select(near.arg_true()).to_series()).len():
        chosen = _passes_by_elapsed(rows.select("start", "end", "elapsed")[which], zone)
        times = times.with_columns(times[c.name].scatter(which, c) for c in chosen)
    return beside(rows.drop(names), *times)


def _column_as_utc(name: str, zone: str | None, ambiguous: str) -> pl.Expr:
    """Convert a column to UTC, reading a skipped time by the clock from before the change."""

    def converted(times: pl.Series) -> pl.Series:
        # Offsets change on a quarter of an hour, and asking the zone is slow.
        quarters = times.dt.truncate("15m")
        known = quarters.unique().drop_nulls().to_frame("time")
        time = pl.col("time")
        before = as_utc(time - _HOUR, zone, ambiguous) + _HOUR
        offsets = known.select(as_utc(time, zone, ambiguous).fill_null(before) - time).to_series()
        return times + quarters.replace_strict(known["time"], offsets, default=None)

    return pl.col(name).map_batches(converted, pl.Datetime("us"))


def _passes_by_elapsed(rows: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Choose the reading of start and end that is nearest to Elapsed, else the earliest."""
    passes = ("earliest", "latest")
    readings = pl.concat(
        rows.with_row_index().with_columns(
            start=_column_as_utc("start", zone, first), end=_column_as_utc("end", zone, last)
        )
        for first in passes
        for last in passes
    )
    length = (pl.col("end") - pl.col("start")).dt.total_seconds()
    ranked = readings.sort(
        "index", length < 0, (length - pl.col("elapsed")).abs(), maintain_order=True
    )
    return ranked.unique("index", keep="first", maintain_order=True).select("start", "end")


# GPUs: those of one poll share a stamp, so each is read only once.


def read_poll_times(written: pl.Series, date_order: str | None) -> pl.DataFrame:
    """For each stamp its `time` and `offset` in minutes, or else the `fault` in words."""
    distinct = written.unique().drop_nulls()
    if (read := _iso_times(distinct)) is None:
        read = _any_times(distinct.str.strip_chars(), date_order)
    places = written.cast(pl.Enum(distinct)).to_physical()
    return pl.DataFrame([column.gather(places) for column in read])


def _iso_times(texts: pl.Series) -> pl.DataFrame | None:
    """Read the collector's spellings, which go by position. None if any stamp has another."""
    if not texts.str.contains(_ISO).all():
        return None
    text = pl.col("text").str
    clock = pl.when(text.slice(16, 1) == ":").then(text.head(19)).otherwise(text.head(16) + ":00")
    sign = text.slice(-6, 1).replace_strict({"+": 1, "-": -1}, default=None)
    hours, minutes = (text.slice(at, 2).cast(pl.Int16, strict=False) for at in (-5, -2))
    read = texts.to_frame("text").select(
        time=clock.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False),
        offset=(sign * (hours * 60 + minutes)).cast(pl.Int16),
        fault=pl.lit(None, pl.String),
    )
    return None if read["time"].has_nulls() else read


def _any_times(text: pl.Series, date_order: str | None) -> pl.DataFrame:
    known = text.str.contains(f"^(?:{TIME_PATTERN})$")
    parts = _stamp_parts(text.zip_with(known, text.clear(len(text))))
    first, second, is_open = pl.col("first"), pl.col("second"), pl.col("open")
    day_first = first > 12 if date_order is None else date_order == DAY_FIRST
    unclear = is_open & (first <= 12) & (second <= 12) & (first != second) & (date_order is None)
    time = pl.coalesce("epoch", _in_order(day_first))
    shown = pl.lit(text.str.head(60))
    return parts.select(
        "offset",
        time=time,
        fault=pl.when(unclear)
        .then(pl.format('"{}" may be day or month first; set --date-order', shown))
        .when(time.is_null())
        .then(pl.format('"{}" is no date and time', shown)),
    )
