"""A simulated cluster. Its logs are written out and read back like anyone's."""

import atexit
import shutil
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

from clusteruse.demo.accounting import write_jobs
from clusteruse.demo.allocations import allocations
from clusteruse.demo.simulation import simulate
from clusteruse.demo.snapshots import write_snapshots
from clusteruse.settings import Settings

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
    """Write the snapshots and jobs of one simulation that ends now, and say how to read them."""
    history = simulate(now)
    write_snapshots(history, folder)
    write_jobs(history, folder)
    return Settings(
        logs=(folder,), cluster="Demo cluster", timezone="UTC", allocations=allocations(history)
    )
