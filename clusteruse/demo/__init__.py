"""A simulated cluster. Its logs are written out and read back like anyone's."""

import atexit
import shutil
import tempfile
import threading
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import polars as pl

from clusteruse.demo.simulation import simulate
from clusteruse.settings import Settings

_lock = threading.Lock()


def demo_settings() -> Settings:
    with _lock:
        return _written()


@cache
def _written() -> Settings:
    folder = Path(tempfile.mkdtemp(prefix="clusteruse-demo-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_logs(simulate(datetime.now(UTC).replace(tzinfo=None)), folder)
    return Settings(logs=(folder,), cluster="Demo cluster", timezone="UTC")


def write_logs(samples: pl.DataFrame, folder: Path) -> None:
    """One file a month."""
    pairs = [
        pl.format(f"{key}={{}}", pl.col(key).cast(pl.String).fill_null(""))
        for key in samples.columns[1:]
    ]
    lines = samples.select(
        month=pl.col("time").dt.truncate("1mo"),
        line=pl.concat_str(pl.col("time").dt.strftime("%Y-%m-%d %H:%M"), *pairs, separator=", "),
    )
    for (month,), part in lines.partition_by("month", as_dict=True, include_key=False).items():
        file = folder / f"synthetic-{month:%Y-%m}.log"
        part.write_csv(file, include_header=False, quote_style="never")
