"""Whatever happens to accounting or its cache, the runs are those of a fresh read."""

import gzip
import os
import random
import shutil
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from clusteruse.query import Query
from clusteruse.questions import job_list
from clusteruse.questions import jobs as questions
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.timeline.run_levels import levels_of_runs
from logparse import plausible
from logparse.files import cache
from logparse.jobs import manifest, totals
from logparse.jobs.sacct.text import SacctFormat
from tests.support.job_records import HOUR, TEN
from tests.support.logs import cli, jobs, load
from tests.support.needs import ROOT
from tests.support.partitions import DAY, HEADER, append, daily, make_small, row, stamp


@pytest.fixture(autouse=True)
def small(monkeypatch):
    make_small(monkeypatch)


@pytest.fixture
def log(tmp_path):
    """60 jobs, and so 360 core-hours."""
    (tmp_path / "logs").mkdir()
    append(file := tmp_path / "logs" / "jobs.txt", HEADER + daily(range(60)))
    return file


@pytest.fixture
def site(log, own_cache):
    return Site(Settings(logs=(log.parent,), cache=own_cache))


@pytest.fixture
def work(monkeypatch):
    """Counts the lines that are parsed, and the partitions that are reconciled."""
    counts, parse, reconciled = {"lines": 0, "partitions": 0}, SacctFormat.parse, totals.reconciled

    def counted_parse(format, text):
        counts["lines"] += text.content.count(b"\n") - 1
        return parse(format, text)

    def counted_reconciled(*arguments):
        counts["partitions"] += 1
        return reconciled(*arguments)

    monkeypatch.setattr(SacctFormat, "parse", counted_parse)
    monkeypatch.setattr(totals, "reconciled", counted_reconciled)
    return counts


def core_hours(dataset):
    return dataset.jobs.runs.select(pl.sum("core_seconds")).collect().item() / 3600


def sacct_lines(rng, number):
    """One of the things that may be said of a job. They need not agree."""
    submit = TEN + number * DAY
    start, id = submit + rng.choice([60, 60, HOUR]), rng.choice([number] * 4 + [f"{number}_1"])
    end = start + rng.choice([HOUR, HOUR, 9 * DAY])
    own = {"cores": rng.choice([4, 4, 8]), "user": f"u{number % 3}"}
    own["cluster"] = rng.choices(["c", "", "d"], [60, 2, 1])[0]
    choices = {
        row(id, submit, start, end, **own): 8,
        row(id, submit, start, end, **own) + row(f"{id}.0", start, start, end, **own): 2,
        row(id, submit, start, None, state="RUNNING", ran=rng.choice([0, DAY]), **own): 2,
        row(id, submit, None, None, state="PENDING", **own): 1,
        row(f"{number}_[1-5]", submit, None, None, state="PENDING", **own): 1,
        row(id, submit, start, end, state=rng.choice(["REQUEUED", "RESIZING", "ODD"]), **own): 2,
        row(id, submit, end, start - DAY, ran=1, **own): 1,
    }
    return rng.choices(list(choices), list(choices.values()))[0]


def pbs_lines(rng, number):
    submit = TEN + number * DAY
    start, cores = submit + HOUR, rng.choice([4, 4, 8])
    end = start + rng.choice([5 * HOUR, 5 * HOUR, 9 * DAY])
    asked = f"user=u{number % 3} queue=q ctime={submit} qtime={submit} Resource_List.ncpus={cores}"
    held = f"{asked} start={start} exec_vnode=(n1:ncpus={cores})"
    ended = f"{held} end={end} Exit_status=0 resources_used.walltime=05:00:00"
    lines = {"Q": (submit, asked), "S": (start, held), "E": (end, ended), "R": (end, ended)}
    lines |= {type: (start + n * HOUR, "requestor=ana") for n, type in enumerate("zrD", 1)}
    ahead = -7 * HOUR if number < 20 else -6 * HOUR
    return "".join(
        f"{stamp(lines[type][0] + ahead, '%m/%d/%Y %H:%M:%S')};{type};{number}.s;{lines[type][1]}\n"
        for type in rng.choice(["QSE", "QSE", "QS", "Q", "E", "E", "SzrE", "z", "r", "D", "SR"])
    )


def change(rng, folder, lines, header):
    file = rng.choice([each for each in sorted(folder.iterdir()) if each.suffix != ".gz"])
    text, fresh = file.read_text(), folder / f"{rng.randrange(100)}.log"
    kept, cut = text.splitlines(keepends=True), rng.randrange(len(text) + 1)
    match rng.choice(
        ["append"] * 4 + ["half", "half", "rewrite", "cut", "delete", "rotate", "copy"]
    ):
        case "append":
            append(file, lines())
        case "half":
            append(file, (added := lines())[: rng.randrange(len(added))])
            yield
            file.write_text(text + added)
        case "rewrite":
            file.write_text("".join(line for line in kept if line == header or rng.random() < 0.9))
        case "cut":
            os.truncate(file, cut)
        case "delete":
            file.unlink()
            fresh.write_text(header + lines())
        case "rotate":
            fresh.with_suffix(".gz").write_bytes(gzip.compress(text.encode()))
            file.write_text(header + lines())
        case "copy":
            fresh.write_text(text)
    yield


def assert_same(ours, fresh):
    told = ("counts", "spans", "recorded", "warnings", "kept_as", "most_gpus", "has_intervals")
    assert [getattr(ours.jobs, key) for key in told] == [getattr(fresh.jobs, key) for key in told]
    assert_frame_equal(ours.problems, fresh.problems)
    assert_frame_equal(*(each.jobs.runs.sort("file", "line", "since") for each in (ours, fresh)))


def assert_same_figures(ours, fresh):
    query = Query(metrics=("core_hours", "jobs"), by=("month", "user"))
    assert_frame_equal(*(questions.ask(each, query).frame for each in (ours, fresh)))
    edges = (TEN + np.arange(-1, 80, 3) * DAY) * 1_000_000
    levels, expected = (levels_of_runs(each.runs()) for each in (ours, fresh))
    assert list(levels) == list(expected)
    for key, level in levels.items():
        assert np.allclose(level.over(edges), expected[key].over(edges))
        assert np.array_equal(level.zeros(), expected[key].zeros())


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("said_of", "header"), [(sacct_lines, HEADER), (pbs_lines, "")], ids=["sacct", "pbs"]
)
def test_random_changes(tmp_path, own_cache, monkeypatch, said_of, header, seed):
    rng, newest = random.Random(seed), 0
    monkeypatch.setattr(manifest, "PARTITION_RECORDS", 25)

    def lines(count=5):
        """Mostly of new jobs, and now and then late or once more."""
        nonlocal newest
        newest += count // 2
        late = (rng.randrange(newest if rng.random() < 0.2 else count) for _ in range(count))
        return "".join(said_of(rng, max(1, newest - by)) for by in late)

    for name in "abc":
        (tmp_path / f"{name}.log").write_text(header + lines(25))
    zone = "America/Denver" if seed % 2 else None
    settings = Settings(logs=(tmp_path,), cache=own_cache, timezone=zone)
    site, reused = Site(settings), 0
    before = site.refresh().jobs.partitions
    assert len(before) > 3
    for _ in range(12 if seed else 6):
        for _ in change(rng, tmp_path, lines, header):
            site = Site(settings) if rng.random() < 0.3 else site
            ours = site.refresh()
            with monkeypatch.context() as patch:
                patch.setattr(manifest, "PARTITION_RECORDS", 10**9)
                fresh = load(tmp_path, timezone=zone, cache=None)
            assert_same(ours, fresh)
            assert_same_figures(ours, fresh)
            reused += len({p.extent for p in before} & {p.extent for p in ours.jobs.partitions})
            before = ours.jobs.partitions
    assert reused


@pytest.mark.parametrize("running", [False, True], ids=["next command", "open page"])
def test_an_append_parses_and_reconciles_only_the_end(log, site, work, running):
    assert core_hours(site.refresh()) == 360
    assert work == {"lines": 61, "partitions": 5}
    append(log, daily([60]))
    assert core_hours((site if running else Site(site.settings)).refresh()) == 366
    assert work["lines"] - 61 <= 12 and work["partitions"] - 5 <= 2
    done = dict(work)
    assert core_hours(Site(site.settings).refresh()) == 366
    assert work == done


def test_a_late_record_replaces_its_run_in_an_old_partition(log, site, work):
    site.refresh()
    start = TEN + 5 * DAY
    append(log.with_name("late.txt"), HEADER + row(5, start - HOUR, start, start + 3 * HOUR, 10))
    dataset = site.refresh()
    assert (core_hours(dataset), dataset.counts["conflicts"]) == (360 - 6 + 30, 1)
    assert work["lines"] == 61 + 2 and work["partitions"] - 5 <= 2


def test_a_week_reads_only_its_partition(site):
    site.refresh()
    dataset = Site(site.settings).refresh()
    query = Query(start="2024-03-03", end="2024-03-09", metrics=("core_hours",))
    assert questions.ask(dataset, query).total["core_hours"] == approx(7 * 6)
    assert [each.stored.is_checked for each in dataset.jobs.partitions[:-1]] == [True] + [False] * 4


@pytest.mark.slow
def test_a_search_finds_a_label_that_only_the_cache_has(log):
    append(log, row(60, TEN, TEN, TEN + HOUR, user="seen-once"))
    script = f"""
from pathlib import Path
from clusteruse.questions.job_list import matching
from clusteruse.windows import find_window
from tests.support.logs import load
runs = load(Path({str(log)!r}), cache=Path("cache")).runs()
assert matching(runs, find_window(runs, "all", None, None), "SEEN").collect().height == 1
"""
    for _ in ("parsed", "cached"):
        subprocess.run(
            [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
        )


def test_a_time_in_the_future_counts_once_it_has_come(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(plausible, "latest", lambda: datetime(2024, 3, 31))
        assert core_hours(site.refresh()) == 30 * 6
    assert core_hours(Site(site.settings).refresh()) == core_hours(site.refresh()) == 360


def test_a_repaired_end_in_the_future_counts_once_it_has_come(log, site, monkeypatch):
    """It ends before it starts, so its end is taken from its Elapsed: 2 cores for 10 days."""
    start = TEN + 70 * DAY
    append(log, row(70, start, start, start - 60, ran=10 * DAY))
    with monkeypatch.context() as patch:
        patch.setattr(plausible, "latest", lambda: datetime(2024, 5, 15))
        assert core_hours(site.refresh()) == 360
    assert core_hours(Site(site.settings).refresh()) == core_hours(site.refresh()) == 360 + 480


def test_another_zone_or_version_reconciles_everything(log, own_cache, work, monkeypatch):
    load(log, cache=own_cache)
    first = load(log, cache=own_cache, timezone="Asia/Tokyo").runs().first
    assert (first, work) == (datetime(2024, 3, 1, 1), {"lines": 61, "partitions": 10})
    monkeypatch.setattr(cache, "_code_version", lambda: "another")
    load(log, cache=own_cache, timezone="Asia/Tokyo")
    assert work == {"lines": 122, "partitions": 15}


def flip_bits(file):
    content = bytearray(file.read_bytes())
    content[4::7] = bytes(byte ^ 1 for byte in content[4::7])
    file.write_bytes(content)


def rot(file):
    """Damage that shows in neither the size nor the time."""
    before = file.stat()
    flip_bits(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "files",
    [
        "*",
        *(
            pytest.param(p, marks=pytest.mark.slow)
            for p in ("runs", "*.partition.*", "*.records.*", "*.totals.*")
        ),
    ],
)
@pytest.mark.parametrize("damage", [flip_bits, rot, os.unlink, lambda file: os.truncate(file, 9)])
def test_a_damaged_cache_costs_only_time(log, site, own_cache, files, damage):
    site.refresh()
    site = Site(site.settings)
    held = site.refresh()
    assert list(map(damage, own_cache.glob(f"*/{files}")))
    assert core_hours(held) == 360
    append(log, daily([60]))
    assert core_hours(Site(site.settings).refresh()) == core_hours(site.refresh()) == 366


def test_a_server_gets_over_rot_in_many_records_that_it_wrote(log, site, own_cache):
    for first in range(60, 120, 10):
        append(log.with_name(f"{first}.txt"), HEADER + daily(range(first, first + 10)))
        site.refresh()
    assert list(map(rot, own_cache.glob("*/*.records.*")))
    append(log.with_name("late.txt"), HEADER + daily(range(121)))
    assert core_hours(site.refresh()) == 121 * 6


def test_rot_in_several_partitions_beside_raw_ids(log, site, own_cache):
    append(raw := log.with_name("raw.txt"), HEADER.replace("JobID", "JobIDRaw") + daily([100]))
    site.refresh()
    site = Site(site.settings)
    site.refresh()
    assert list(map(rot, own_cache.glob("*/*.partition.*")))
    append(raw, daily([101]))
    assert core_hours(site.refresh()) == 62 * 6


def test_a_held_dataset_outlasts_its_logs_and_its_cache(log, site, own_cache):
    site.refresh()
    held = Site(site.settings).refresh()
    log.write_text(HEADER + daily([1]))
    assert core_hours(site.refresh()) == 6
    assert len(list(own_cache.glob("*/*.partition.*"))) <= 1
    shutil.rmtree(own_cache)
    assert core_hours(held) == 360


def test_runs_that_are_lost_with_their_logs_give_no_figure(log, site, own_cache):
    site.refresh()
    held = Site(site.settings).refresh()
    for file in own_cache.glob("*/*.parquet"):
        flip_bits(file)
    log.write_text(HEADER + daily([1]))
    with pytest.raises(OSError, match="try again"):
        core_hours(held)


@pytest.mark.parametrize("held_bytes", [0, 10**9], ids=["in temporary files", "in memory"])
def test_with_no_cache_or_one_that_cannot_be_written(log, own_cache, monkeypatch, held_bytes):
    monkeypatch.setattr(cache, "HELD_BYTES", held_bytes)
    assert jobs(log, "--no-cache")["core_hours"] == 360
    assert not os.listdir(own_cache)
    monkeypatch.setenv("CLUSTERUSE_CACHE", str(log / "cache"))
    assert jobs(log)["core_hours"] == 360


def test_clearing_the_cache_leaves_no_runs(log, own_cache):
    jobs(log)
    assert cli("cache", "clear").code == 0
    assert not os.listdir(own_cache)


def test_a_cache_of_real_names_gives_an_anonymous_reader_none(log, own_cache, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "key")
    append(
        log.with_name("more.txt"),
        "JobID|User|Group|Account|Reservation|WCKey|JobName|Start|End|NCPUS\n"
        + "".join(
            f"{id}|{'|'.join([name] * 6)}|{stamp(TEN)}|{stamp(end)}|1\n"
            for id, name, end in [
                (70, "secret1", TEN + 9),
                (70, "secret2", TEN + 9),
                (71, "secret3", None),
            ]
        ),
    )

    def shown(**settings):
        dataset = load(log.parent, cache=own_cache, **settings)
        runs, window = dataset.runs(), Query().window_in(dataset.runs())
        frames = (dataset.jobs.runs.collect(), dataset.jobs.runaways, dataset.problems)
        found = job_list.matching(runs, window, "secret").collect().height
        return [frame.write_csv().count("secret") for frame in frames], found

    assert shown() == ([12, 6, 2], 2)
    assert shown(anonymize=True) == ([0, 0, 0], 0)


@pytest.mark.slow
def test_processes_share_a_cache(log, own_cache):
    script = """
import pathlib, sys
import polars as pl
from tests.support.logs import load
from tests.support.partitions import HEADER, append, daily
logs, folder, first = *map(pathlib.Path, sys.argv[1:3]), int(sys.argv[3])
for n in range(15):
    append(logs / f"{first}.txt", HEADER + daily([first + n]))
    ids = load(logs, cache=folder).jobs.runs.select(pl.col("id").cast(int)).collect()["id"]
    assert ((ids < 60).sum(), ids.is_between(first, first + 99).sum()) == (60, n + 1)
"""
    command, env = [sys.executable, "-c", script, log.parent, own_cache], {"PYTHONPATH": str(ROOT)}
    both = [subprocess.Popen([*command, first], env=os.environ | env) for first in ("100", "200")]
    assert [process.wait(120) for process in both] == [0, 0]
    assert core_hours(load(log.parent, cache=own_cache)) == 90 * 6
