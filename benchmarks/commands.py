"""Whole commands, taking turns so that a busy machine slows them all alike."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

CLUSTERUSE = Path(sys.executable).with_name("clusteruse")
PEER = [sys.executable, Path(__file__).with_name("peer_duckdb.py")]
READ_BYTES = "import pathlib, sys\nfor f in pathlib.Path(sys.argv[1]).iterdir(): f.read_bytes()"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    printed: bytes


def run(*command):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"failed: {command}")
    return Run(seconds, usage.ru_maxrss * 1024 / 1e6, printed)


def spent(done):
    return f"{done.seconds:.2f} s, {done.megabytes:,.0f} MB"


def check(found, expected, what):
    """A quick wrong answer is no result."""
    if not math.isclose(found, expected, rel_tol=1e-9):
        raise SystemExit(f"{what}: {found}, not {expected}")


def summary(path, samples, *flags):
    done = run(CLUSTERUSE, "summary", "--json", path, *flags)
    check(json.loads(done.printed)["samples"], samples, f"{path}, samples")
    return done


def warm(path):
    """Into the system's page cache, so that no figure measures the disk."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("rb") as content:
            while content.read(1 << 20):
                pass


def typical(runs):
    """The median time and the highest peak of memory."""
    return Run(statistics.median(r.seconds for r in runs), max(r.megabytes for r in runs), b"")


@contextmanager
def growing(folder):
    """A function that appends a sample to the newest file and says how many it has added."""
    file = max(folder.iterdir())
    original, added = file.read_bytes(), count(1)
    stamp, pairs = original.splitlines()[-1].decode().split(",", 1)

    def append():
        number = next(added)
        later = datetime.fromisoformat(stamp) + timedelta(minutes=5 * number)
        with file.open("a") as out:
            out.write(f"{later:%Y-%m-%d %H:%M},{pairs}\n")
        return number

    try:
        yield append
    finally:
        file.write_bytes(original)


def on_the_archive(folder, samples, rounds):
    runs = {name: [] for name in ("peer", "uncached", "cached", "appended", "bytes", "polars")}
    for _ in range(rounds):
        warm(folder)
        runs["peer"].append(run(*PEER, folder))
        runs["uncached"].append(summary(folder, samples, "--no-cache"))
        summary(folder, samples)
        runs["cached"].append(summary(folder, samples))
        with growing(folder) as append:
            runs["appended"].append(summary(folder, samples + append()))
        runs["bytes"].append(run(sys.executable, "-c", READ_BYTES, folder))
        runs["polars"].append(run(sys.executable, "-c", "import os, polars; os._exit(0)"))
    return {name: typical(found) for name, found in runs.items()}


def raw_export(folder, samples, target):
    """With nothing cached, which takes the most memory."""
    done = run(CLUSTERUSE, "export", folder, "--no-cache", "-o", target)
    with target.open("rb") as content:
        found = sum(block.count(b"{") for block in iter(lambda: content.read(1 << 20), b""))
    target.unlink()
    check(found, samples, f"{target}, samples")
    return done


def at_ten_times(folder, many, single, samples, rounds):
    runs = {"once": [], "many": [], "single": []}
    for _ in range(rounds):
        for name, path, times in (("once", folder, 1), ("many", many, 10), ("single", single, 10)):
            warm(path)
            runs[name].append(summary(path, times * samples, "--no-cache"))
    return {name: typical(found) for name, found in runs.items()}
