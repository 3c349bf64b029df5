"""A year's grant for each account, sized so that most will last and two will not."""

from datetime import UTC, datetime, timedelta

import polars as pl

from clusteruse.demo.people import ACCOUNTS
from clusteruse.demo.simulation import History
from clusteruse.demo.units import HOUR, YEAR
from clusteruse.settings import Allocation

# The grant, over what a year at the account's pace so far would take. In the order of ACCOUNTS.
_AMPLENESS = (1.2, 0.75, 1.3, 1.25, 1.6, 0.82, 1.35, 1.5)


def allocations(history: History) -> tuple[Allocation, ...]:
    """The year began seven or eight months ago, so there is a pace to see and time to act."""
    began = datetime.fromtimestamp(history.end, UTC) - timedelta(days=205)
    began = began.replace(day=1, hour=0, minute=0)
    since, last_day = int(began.timestamp()), began.replace(year=began.year + 1) - timedelta(days=1)
    seconds = pl.col("end").fill_null(history.end).clip(since) - pl.col("start").clip(since)
    a_year = (seconds * pl.col("cores")).sum() / HOUR * YEAR / (history.end - since)
    paces = dict(history.jobs.group_by("account").agg(a_year).iter_rows())
    return tuple(
        Allocation(account, float(f"{paces[account] * ample:.2g}"), began.date(), last_day.date())
        for account, ample in zip(ACCOUNTS, _AMPLENESS, strict=True)
    )
