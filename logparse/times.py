"""The one step from a wall clock to UTC."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl


def as_utc(walls: pl.Expr, zone: str | None, ambiguous: str = "earliest") -> pl.Expr:
    """Null where the clocks skip a time. `ambiguous` is "earliest", "latest" or "null"."""
    zoned = walls.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
    return zoned.dt.epoch("us").cast(pl.Datetime("us"))


@dataclass(frozen=True)
class Clock:
    """With no zone, times are as written and the wall clock is the instant."""

    zone: str | None

    @property
    def label(self) -> str:
        return self.zone or "as logged"

    def wall(self, instant: datetime) -> datetime:
        return self._aware(instant).replace(tzinfo=None)

    def instant(self, time: datetime) -> datetime:
        """A time without an offset is the wall clock; its `fold` picks in a repeated hour."""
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
        """With no zone, the best guess is that this host shares the logs' wall clock."""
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
