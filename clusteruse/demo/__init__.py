"""A simulated cluster. Its logs are written out and read back like anyone's."""

import atexit
import shutil
import tempfile
import threading
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from clusteruse.demo.accounting import write_jobs
from clusteruse.demo.allocations import allocations
from clusteruse.demo.causes import write_causes
from clusteruse.demo.gpus import write_gpus
from clusteruse.demo.machine import MAINTENANCE
from clusteruse.demo.pilots import write_pilots
from clusteruse.demo.ranks import write_ranks
from clusteruse.demo.roster import write_roster
from clusteruse.demo.simulation import simulate
from clusteruse.demo.snapshots import write_snapshots
from clusteruse.settings import Maintenance, Settings

_lock = threading.Lock()


def demo_settings() -> Settings:
    with _lock:
        return _written()


@cache
def _written() -> Settings:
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
        target_percent=80,
        roster=write_roster(folder),
    )


def _wall(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC).replace(tzinfo=None)
