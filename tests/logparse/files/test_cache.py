"""Whatever happens to the logs or the cache, the answer is that of a fresh read."""

import errno
import gzip
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from clusteruse.settings import Settings
from clusteruse.site import Site
from logparse import catalog
from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.files import cache
from logparse.snapshots.reconcile import reconcile
from tests.support.logs import cli, steady, summary, write
from tests.support.needs import ROOT
from tests.support.partitions import settle_files


@pytest.fixture(autouse=True)
def files_have_settled(monkeypatch):
    settle_files(monkeypatch)


@pytest.fixture
def logs(tmp_path):
    """Three days of 50 cores for an hour."""
    for day in (1, 2, 3):
        write(tmp_path / "logs" / f"2024-03-0{day}.log", *steady(f"2024-03-0{day}", 12))
    return tmp_path / "logs"


def updated(logs, folder, date_order=None):
    found = Catalog([logs], Options(date_order), folder)
    found.update()
    return found


def snapshots(found):
    lines, skipped = found.lines()
    return reconcile(lines["samples"]), skipped


def assert_fresh(found, logs):
    (ours, our_skips), (fresh, skips) = snapshots(found), snapshots(updated(logs, None))
    assert (ours.counts, our_skips, list(ours.files)) == (fresh.counts, skips, list(fresh.files))
    assert_frame_equal(ours.samples, fresh.samples)
    assert_frame_equal(ours.problems, fresh.problems)


def append(file, text="2024-03-02 01:00, cpu_used=60, cpu_total=100, power=3\n"):
    with file.open("a") as out:
        out.write(text)


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


def rewrite_in_disguise(file):
    before = file.stat()
    with file.open("r+b") as out:
        out.write(file.read_bytes().replace(b"used=50", b"used=20"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def rotate(file):
    file.with_name(file.name + ".1.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("running", [False, True], ids=["next command", "open page"])
@pytest.mark.parametrize(
    ("change", "parsed", "core_hours"),
    [
        (lambda file: None, 0, 150),
        (append, 1, 155),
        (truncate, 1, 125),
        (rewrite_in_disguise, 1, 120),
        (lambda file: file.unlink(), 0, 100),
        (lambda file: file.rename(file.with_name("z")), 1, 150),
        (rotate, 1, 150),
    ],
)
def test_only_what_changed_is_parsed(logs, own_cache, running, change, parsed, core_hours):
    found = updated(logs, own_cache)
    change(logs / "2024-03-02.log")
    if running:
        found.update()
    else:
        found = updated(logs, own_cache)
    assert found.files_parsed == parsed
    assert snapshots(found)[0].samples["cpu_used"].sum() / 12 == core_hours
    assert_fresh(found, logs)
    assert updated(logs, own_cache).files_parsed == 0


@pytest.mark.slow
@pytest.mark.parametrize("small", [1, 20, 50_000])
def test_a_long_run_of_changes(logs, own_cache, monkeypatch, small):
    monkeypatch.setattr(catalog, "SMALL_SEGMENT", small)
    rng, running = random.Random(small), updated(logs, own_cache)
    for step in range(25):
        file = logs / f"2024-03-0{rng.randint(1, 6)}.log"
        lines = steady(
            f"2024-03-0{rng.randint(1, 6)}", rng.randint(0, 30), pairs=f"cpu_used={step}"
        )
        rng.choice(
            [
                lambda file, lines: write(file, *lines, "junk"),
                lambda file, lines: append(file, f"10:00, cpu_used=1, key{len(lines)}=1\n11:00, c"),
                lambda file, lines: file.exists() and len(os.listdir(logs)) > 1 and file.unlink(),
                lambda file, lines: file.exists() and rotate(file),
            ]
        )(file, lines)
        running.update()
        assert_fresh(running, logs)
        assert_fresh(updated(logs, own_cache), logs)
    assert len(list(own_cache.glob("*/*.samples.parquet"))) <= len(os.listdir(logs)) + 1


def test_a_file_changed_this_instant_is_not_trusted(logs, own_cache, monkeypatch):
    monkeypatch.undo()
    now = max(file.stat().st_ctime_ns for file in logs.iterdir())
    monkeypatch.setattr(catalog.time, "time_ns", lambda: now)
    updated(logs, own_cache)
    assert updated(logs, own_cache).files_parsed >= 1


def test_a_change_of_settings_or_version(tmp_path, own_cache, monkeypatch):
    log = write(tmp_path / "a.log", "01/02/2024 00:00Z, cpu_used=1")
    assert summary(log, "--date-order", "day-first")["first"] == "2024-02-01T00:00:00"
    month_first = (log, "--date-order", "month-first")
    assert summary(*month_first)["first"] == "2024-01-02T00:00:00"
    assert summary(*month_first, "--timezone", "Asia/Tokyo")["first"] == "2024-01-02T09:00:00"
    assert updated(log, own_cache, "month-first").files_parsed == 0
    monkeypatch.setattr(cache, "_code_version", lambda: "another")
    assert updated(log, own_cache, "month-first").files_parsed == 1


@pytest.mark.slow
@pytest.mark.parametrize("part", ["index", "*.samples.parquet", "*.problems.parquet"])
@pytest.mark.parametrize("damage", ["flipped bit", "half written", "emptied", "deleted"])
def test_a_damaged_cache_costs_only_time(logs, own_cache, part, damage):
    updated(logs, own_cache)
    (file,) = own_cache.glob(f"*/{part}")
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content[: {"half written": len(content) // 2, "emptied": 0}.get(damage)])
    if damage == "deleted":
        file.unlink()
    found = updated(logs, own_cache)
    assert found.files_parsed == 3
    assert_fresh(found, logs)
    assert updated(logs, own_cache).files_parsed == 0


def test_an_unwritable_cache(logs, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_CACHE", str(write(tmp_path / "a file") / "cache"))
    assert summary(logs)["core_hours"] == 150


def test_a_full_disk(logs, own_cache, monkeypatch):
    updated(logs, own_cache)
    append(logs / "2024-03-02.log")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(cache.Path, "replace", full)
        assert summary(logs)["core_hours"] == 155
    assert not list(own_cache.glob("*/*.part"))
    assert summary(logs)["core_hours"] == 155


def test_the_cache_is_its_owners_alone(logs, tmp_path):
    folder = tmp_path / "new"
    updated(logs, folder)
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")]} == {0}
    next(folder.iterdir()).chmod(0o777)
    assert updated(logs, folder).files_parsed == 3


def test_a_cache_inside_the_log_folder_is_no_log(logs):
    updated(logs, logs / "cache")
    assert snapshots(updated(logs, logs / "cache"))[1] == []


@pytest.mark.slow
def test_processes_share_a_cache(logs, own_cache):
    script = """
import pathlib, sys
from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.snapshots.reconcile import reconcile
logs, folder, day = map(pathlib.Path, sys.argv[1:])
for n in range(20):
    with (logs / f"{day}.log").open("a") as out:
        out.write(f"2024-04-0{day} 00:{n:02}, jobs_held={day}\\n")
    found = Catalog([logs], Options(), folder)
    found.update()
    samples = reconcile(found.lines()[0]["samples"]).samples
    assert samples["cpu_used"].sum() == 36 * 50
    assert (samples["jobs_held"] == int(day.name)).sum() == n + 1
"""
    both = [subprocess.Popen([sys.executable, "-c", script, logs, own_cache, d]) for d in "12"]
    assert [process.wait(120) for process in both] == [0, 0]
    assert_fresh(updated(logs, own_cache), logs)


def test_no_cache_info_and_clear(logs, own_cache):
    write(own_cache / "not ours.txt")
    summary(logs, "--no-cache")
    assert os.listdir(own_cache) == ["not ours.txt"]
    summary(logs)
    assert f"{logs}: 3 files" in cli("cache", "info").out
    assert cli("cache", "clear").code == 0
    assert os.listdir(own_cache) == ["not ours.txt"]


def test_viewers_share_one_dataset_until_the_logs_change(logs):
    store = Site(Settings(logs=(logs,)))
    first = store.refresh()
    assert store.refresh() is first
    append(logs / "2024-03-02.log")
    assert store.refresh().snapshots.counts["kept"] == 37
    assert first.snapshots.counts["kept"] == 36


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_a_vanished_folder_keeps_its_rows_while_others_go_on(logs, tmp_path, mount_point_stays):
    other = write(tmp_path / "other.log", *steady("2024-03-09", 1))
    store = Site(Settings(logs=(logs, other)))
    store.refresh()
    logs.rename(tmp_path / "away")
    if mount_point_stays:
        logs.mkdir()
    write(other, *steady("2024-03-09", 2))
    dataset = store.refresh()
    assert (dataset.vanished, dataset.snapshots.counts["kept"]) == ([str(logs)], 38)
    (tmp_path / "away" / "2024-03-01.log").unlink()
    (tmp_path / "away").rename(logs)
    dataset = store.refresh()
    assert (dataset.vanished, dataset.snapshots.counts["kept"]) == ([], 26)


def test_a_change_to_any_source_file_outdates_the_cache(tmp_path, monkeypatch):
    copy = tmp_path / "logparse"
    shutil.copytree(ROOT / "logparse", copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(
        cache, "__file__", str(copy / Path(cache.__file__).relative_to(ROOT / "logparse"))
    )
    sources = [file for file in copy.rglob("*") if file.is_file() and file.name != "py.typed"]
    versions = {cache._code_version.__wrapped__()}
    for source in sources:
        source.write_bytes(source.read_bytes() + b"\n")
        versions.add(cache._code_version.__wrapped__())
    assert copy / "jobs/sacct/text.py" in sources
    assert len(versions) == len(sources) + 1
