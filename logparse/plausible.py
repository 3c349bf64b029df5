"""The one check for impossible values, shared by every kind of data.

docs/reference/logs.md states it.
What depends on today's date must be judged after the cache, which outlives the day.
"""

from datetime import UTC, datetime, timedelta

import polars as pl

from logparse.problems import REJECTED, problems

EARLIEST = datetime(1980, 1, 1)  # a clock that was reset starts again in 1970
LONGEST = timedelta(days=3 * 365)  # of a run, a task or a profile
FAR_TOO_SHORT_SECONDS = 30 * 86_400  # by which a run's own length is less than end less start
MOST_CORES = 100_000_000
MOST_BYTES = 1e17
MOST_BILLING = 4_000_000_000  # just below Slurm's "not set"
MOST_NODE_WATTS = 50_000
# A wall clock is up to 14 hours ahead of UTC, and clocks drift.
_AHEAD = timedelta(days=1)
_CPU_FACTOR, _CPU_GRACE_SECONDS = 10, 60
_ENERGY_GRACE_SECONDS = 600  # meters are polled, and run on through prologues


def latest() -> datetime:
    """The last time at which something can be said to have happened, in UTC."""
    return datetime.now(UTC).replace(tzinfo=None) + _AHEAD


def cpu_is_impossible(cpu_seconds: pl.Expr, cores: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """Whether CPU time is far above what the cores allow. Real jobs do overrun them a little."""
    return cpu_seconds > _CPU_FACTOR * cores.cast(pl.Float64) * (seconds + _CPU_GRACE_SECONDS)


def energy_is_impossible(joules: pl.Expr, nodes: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    """Whether energy is negative, or more than the nodes can draw, as when a counter wraps."""
    nodes = nodes.cast(pl.Float64).fill_null(MOST_CORES).clip(lower_bound=1)
    seconds = seconds.fill_null(LONGEST.total_seconds()).clip(lower_bound=0)
    return ~joules.is_between(0, MOST_NODE_WATTS * nodes * (seconds + _ENERGY_GRACE_SECONDS))


def with_possible_times(
    rows: pl.DataFrame, *times: pl.Expr, dated: bool | None = None
) -> tuple[pl.DataFrame, pl.DataFrame, datetime | None]:
    """Reject the rows in which something happened after the present, or at a reset clock's time.

    Returns the other rows, the problems, and the first rejected time that `latest` will come to.
    Logs whose times all count from 1970 are taken as they are. Where `rows` are only a part of
    the logs, `dated` says whether any part has a later time.
    """
    last, first, limit = pl.max_horizontal(times), pl.min_horizontal(times), latest()
    newest, oldest = rows.select(
        newest=pl.max_horizontal(time.max() for time in times),
        oldest=pl.min_horizontal(time.min() for time in times),
    ).row(0)
    if newest is None or (newest <= limit and oldest >= EARLIEST):
        return rows, problems(rows.select("file", "line").clear(), REJECTED, ""), None
    future = last > limit
    has_dates = last.is_between(EARLIEST, limit).any() if dated is None else pl.lit(dated)
    reset = (first < EARLIEST) & has_dates
    too_late = _minute(last) + " is in the future"
    too_early = _minute(first) + " is decades before the other times, as after a clock's reset"
    reason = pl.when(future).then(too_late).when(reset).then(too_early)
    judged = rows.select("file", "line", why=reason, ahead=pl.when(future).then(last))
    rejected = problems(judged.drop_nulls("why"), REJECTED, pl.col("why"))
    recheck: datetime | None = judged.select(pl.col("ahead").min()).item()
    return rows.filter(judged["why"].is_null()), rejected, recheck


def _minute(time: pl.Expr) -> pl.Expr:
    return time.dt.strftime("%Y-%m-%d %H:%M")
