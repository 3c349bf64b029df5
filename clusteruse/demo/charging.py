"""The simulated centre's rates and allocations."""

from datetime import UTC, date, datetime, time, timedelta

import polars as pl

from clusteruse.charging import Allocation, Charging, Rate
from clusteruse.demo.machine import CORES_PER_NODE, HOUR, YEAR
from clusteruse.demo.simulation import History
from clusteruse.demo.workload import ACCOUNTS

CHARGING = Charging("SU", qos_factors={"high": 1.5, "low": 0.7})
_GPU_HOUR = 40
# Each grant over a year's use at the account's pace, in the order of ACCOUNTS. Two will run out.
_GRANT_FACTORS = (1.2, 0.75, 1.3, 1.25, 1.6, 0.82, 1.35, 1.5)
_BIOLOGY = ("genomics", "neuroscience")


def _grant_year(history: History) -> tuple[date, date]:
    """It began seven or eight months ago, so that a pace shows."""
    began = (datetime.fromtimestamp(history.end, UTC) - timedelta(days=205)).date().replace(day=1)
    return began, began.replace(year=began.year + 1) - timedelta(days=1)


def rates(history: History) -> tuple[Rate, ...]:
    """Whole nodes became cheaper with the present grants."""
    began, _ = _grant_year(history)
    return (
        Rate(gpu_type="h100", gpu_hour=_GPU_HOUR + 10),
        Rate(gpu_type="a100", gpu_hour=_GPU_HOUR - 10),
        Rate(queue="shared", core_hour=1, memory_gb_hour=0.05),
        Rate(start=began, node_hour=CORES_PER_NODE),
        Rate(node_hour=1.25 * CORES_PER_NODE),
    )


def allocations(history: History) -> tuple[Allocation, ...]:
    """Core-hours for each account, GPU-hours for one, and a budget for a department."""
    first, last = _grant_year(history)
    since = int(datetime.combine(first, time(), UTC).timestamp())
    seconds = pl.col("end").fill_null(history.end).clip(since) - pl.col("start").clip(since)

    def granted(size: pl.Expr, factor: float, *accounts: str) -> float:
        own = history.jobs.filter(pl.col("account").is_in(accounts))
        a_year = own.select((seconds * size).sum()).item() / HOUR * YEAR / (history.end - since)
        return float(f"{a_year * factor:.2g}")

    cores, gpus = pl.col("cores"), pl.col("gpus")
    price = pl.when(gpus > 0).then(_GPU_HOUR * gpus).otherwise(cores)  # roughly
    return (
        *(
            Allocation(account, granted(cores, factor, account), first, last)
            for account, factor in zip(ACCOUNTS, _GRANT_FACTORS, strict=True)
        ),
        Allocation("engineering", None, first, last, gpu_hours=granted(gpus, 1.15, "engineering")),
        Allocation("biology", None, first, last, charge=granted(price, 1.4, *_BIOLOGY)),
    )
