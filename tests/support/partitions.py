"""Accounting of a few dozen jobs that falls into several pieces and partitions."""

import time
from datetime import UTC, datetime

from logparse import catalog, read
from logparse.files import unpack
from logparse.jobs import manifest, pieces
from tests.support.job_records import HOUR, TEN

DAY = 24 * HOUR
HEADER = "JobID|Cluster|User|Account|Partition|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n"


def make_small(monkeypatch, piece_bytes=1200, records=12):
    """Pieces of about ten rows, blocks of four job numbers, and partitions of so many records."""
    monkeypatch.setattr(unpack.Stream.read, "__defaults__", (piece_bytes,))
    monkeypatch.setattr(read, "BATCH_BYTES", 4 * piece_bytes)
    monkeypatch.setattr(pieces, "BLOCK", 4)
    monkeypatch.setattr(pieces, "STORED_ROWS", 30)
    monkeypatch.setattr(manifest, "PARTITION_RECORDS", records)
    settle_files(monkeypatch)


def settle_files(monkeypatch):
    """A file changed in the last moments is always read again, which would hide a stale cache."""
    find_files = catalog.find_files

    def after_a_tick(*arguments, **options):
        time.sleep(0.02)
        return find_files(*arguments, **options)

    monkeypatch.setattr(catalog, "find_files", after_a_tick)
    monkeypatch.setattr(catalog, "_just_changed", lambda found, now: False)


def stamp(epoch, form="%Y-%m-%dT%H:%M:%S"):
    return "Unknown" if epoch is None else f"{datetime.fromtimestamp(epoch, UTC):{form}}"


def row(id, submit, start, end, cores=2, state="COMPLETED", user="ana", cluster="c", ran=None):
    ran = ran or (end - start if end and start else 0)
    elapsed = f"{ran // DAY}-{stamp(ran, '%H:%M:%S')}"
    times = "|".join(map(stamp, (submit, start, end)))
    tres = f"cpu={cores},gres/gpu={cores // 4},node=1"
    labels = f"{cluster}|{user}|p{cores}|q{cores % 3}|{state}"
    return f"{id}|{labels}|{times}|{elapsed}|20-00:00:00|{tres}\n"


def daily(numbers):
    """Job n waits an hour on day n, and then has 2 cores for 3 hours: 6 core-hours."""
    starts = ((number, TEN + number * DAY) for number in numbers)
    return "".join(row(n, start - HOUR, start, start + 3 * HOUR) for n, start in starts)


def append(file, text):
    with file.open("a") as out:
        out.write(text)
