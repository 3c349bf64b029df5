"""A simulated cluster. Its logs are written out and read back like anyone's."""

import atexit
import shutil
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from clusteruse.demo.gpus import write_gpus
from clusteruse.demo.logs import write_causes, write_jobs, write_snapshots
from clusteruse.demo.machine import HOUR, MAINTENANCE, YEAR
from clusteruse.demo.organization import write_organization
from clusteruse.demo.pilots import write_pilots
from clusteruse.demo.ranks import write_ranks
from clusteruse.demo.simulation import History, simulate
from clusteruse.demo.workload import ACCOUNTS
from clusteruse.memo import Memo
from clusteruse.settings import Allocation, Maintenance, Settings

_memo = Memo()

# Each grant over a year's use at the account's pace, in the order of ACCOUNTS. Two will run out.
_GRANT_FACTORS = (1.2, 0.75, 1.3, 1.25, 1.6, 0.82, 1.35, 1.5)

_ROSTER = """\
# Synthetic: these hosts and models do not exist.
hosts:
  lab1: {room: B12}
  serve1: {rack: 4}
  serve2: {rack: 4}
models:
  chat-large:
    label: Chat, large
    gpu_url: http://serve1.hpc.example:8000/v1
    sidecar_url: http://serve1.hpc.example:9000
    max_concurrent: 8
    context: 131072
    tiers: [pro, enterprise]
  chat-small:
    label: Chat, small
    gpu_url: http://serve1.hpc.example:8001/v1
    max_concurrent: 32
    context: 32768
    tiers: [free, pro, enterprise]
  protein-folding:
    gpu_url: http://lab1:8000
  code:
    label: Code completion
    gpu_url: http://serve2.hpc.example:8000/v1
    max_concurrent: 16
    tiers: [pro, enterprise]
"""


def demo_settings(own: Settings = Settings()) -> Settings:  # noqa: B008, as it is frozen
    """The settings that read the demo's logs, written on first use, with the sign-in of `own`."""
    return replace(_memo("demo", _write_temporary), sign_in=own.sign_in)


def _write_temporary() -> Settings:
    folder = Path(tempfile.mkdtemp(prefix="clusteruse-demo-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return write_demo(folder, int(time.time()))


def write_demo(folder: Path, now: int) -> Settings:
    """Write the logs of one simulation that ends now, and say how to read them."""
    history, logs = simulate(now), folder / "logs"
    logs.mkdir(exist_ok=True)
    write_snapshots(history, logs)
    write_jobs(history, logs)
    write_causes(history, logs)
    write_gpus(history, logs)
    write_pilots(logs, now)
    write_ranks(logs, now)
    planned = history.pools[0].maintenance.tolist()
    return Settings(
        logs=(logs,),
        cluster="Demo cluster",
        timezone="UTC",
        allocations=allocations(history),
        maintenance=tuple(Maintenance(_wall(at), _wall(at + MAINTENANCE)) for at in planned),
        organization=write_organization(folder, history.jobs),
        target_percent=80,
        roster=write_roster(folder),
    )


def _wall(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC).replace(tzinfo=None)


def allocations(history: History) -> tuple[Allocation, ...]:
    """Give each account a year's grant, begun seven or eight months ago so that a pace shows."""
    began = datetime.fromtimestamp(history.end, UTC) - timedelta(days=205)
    began = began.replace(day=1, hour=0, minute=0)
    since, last_day = int(began.timestamp()), began.replace(year=began.year + 1) - timedelta(days=1)
    seconds = pl.col("end").fill_null(history.end).clip(since) - pl.col("start").clip(since)
    a_year = (seconds * pl.col("cores")).sum() / HOUR * YEAR / (history.end - since)
    paces = dict(history.jobs.group_by("account").agg(a_year).iter_rows())
    return tuple(
        Allocation(account, float(f"{paces[account] * factor:.2g}"), began.date(), last_day.date())
        for account, factor in zip(ACCOUNTS, _GRANT_FACTORS, strict=True)
    )


def write_roster(folder: Path) -> Path:
    """Write a roster for the demo's servers. One of them, serve2, has never reported."""
    file = folder / "synthetic-roster.yaml"
    file.write_text(_ROSTER)
    return file
