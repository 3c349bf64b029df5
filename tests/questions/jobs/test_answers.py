"""The figures of a few jobs, each of which can be worked out by eye."""

import csv
import gzip
import io
import tarfile
from datetime import date, datetime
from pathlib import Path

import pytest

from clusteruse.query import Query
from clusteruse.questions.allocations import standings
from clusteruse.questions.job_list import matching, page_of
from clusteruse.questions.jobs import histogram, waits
from clusteruse.questions.usage import agreement
from clusteruse.settings import Allocation, Settings
from clusteruse.site import Site
from clusteruse.windows import Window, period_window
from logparse.files.source import source_line
from tests.support.accounting import by_name, sacct, three_jobs
from tests.support.logs import cli, jobs, load, steady, summary, write


@pytest.fixture
def logs(tmp_path):
    return three_jobs(tmp_path / "logs" / "jobs.txt").parent


def all_runs(folder):
    runs = load(folder).runs()
    return runs, period_window(runs, "all")


def test_the_totals(logs):
    found = jobs(logs)
    assert [found[key] for key in ("jobs", "users", "core_hours", "gpu_hours")] == [3, 2, 20, 2]
    assert (found["first_start"], found["last_end"]) == (
        "2024-03-01T08:00:00",
        "2024-03-01T12:00:00",
    )
    assert found["cpu_efficiency_percent"] == pytest.approx(100 * (8 + 2 + 1) / 20)
    assert found["memory_efficiency_percent"] == pytest.approx(100 * (2 * 2 + 1 + 2 * 1) / (4 * 5))
    assert found["time_limit_efficiency_percent"] == pytest.approx(100 * 5 / (4 + 4 + 2))
    assert (found["lost_core_hours"], found["wasted_core_hours"]) == (8 + 4, 0 + 6 + 3)
    assert found["rows"] == {"lines": 6, "kept": 6, "duplicates": 0, "conflicts": 0, "rejected": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by", "right"),
    [
        ("user", [("ana", 12), ("ben", 8)]),
        ("account", [("bio", 16), ("geo", 4)]),
        ("queue", [("cpu", 12), ("gpu", 8)]),
        ("state", [("COMPLETED", 8), ("FAILED", 8), ("TIMEOUT", 4)]),
        ("size", [("2-4 cores", 12), ("5-16 cores", 8)]),
        ("month", [("2024-03", 20)]),
    ],
)
def test_groups_and_their_order(logs, by, right):
    assert list(by_name(jobs(logs, "--by", by)).items()) == right


@pytest.mark.slow
def test_filters(logs):
    assert jobs(logs, "--user", "ana")["core_hours"] == 12
    assert jobs(logs, "--user", "ana", "--account", "bio")["core_hours"] == 8
    assert jobs(logs, "--state", "failed,timeout")["core_hours"] == 12
    assert jobs(logs, "--queue", "cpu", "--queue", "gpu")["core_hours"] == 20
    assert jobs(logs, "--user", "zed")["jobs"] == 0
    assert "no run has the user 'zed'" in cli("jobs", logs, "--user", "zed").err


def test_a_window_takes_its_part_of_each_run(logs):
    found = jobs(logs, "--from", "2024-03-01 09:30", "--to", "2024-03-01 10:30")
    assert (found["jobs"], found["core_hours"]) == (2, 2 + 4 + 1)


def test_tables_and_csv(logs):
    printed = [line.split() for line in cli("jobs", logs, "--by", "user").out.splitlines()]
    assert ["ana", "2", "12", "0", "75.0%", "37.5%"] in [row[:4] + row[-2:] for row in printed]
    assert len(cli("jobs", logs, "--list").out.splitlines()) == 4
    for flags, right in (([], [20]), (["--by", "user"], [12, 8]), (["--list"], [8, 8, 4])):
        rows = csv.DictReader(io.StringIO(cli("jobs", logs, "--csv", *flags).out))
        assert [float(row["core_hours"]) for row in rows] == right


def test_names_stay_text(tmp_path):
    sacct(tmp_path / "a", "JobID|User|Start|End|NCPUS|JobName", "1|=a|@10:00|@11:00|1|+b\x1b[2J")
    assert ",'+b" in cli("jobs", tmp_path, "--list", "--csv").out
    assert "\n'=a," in cli("jobs", tmp_path, "--by", "user", "--csv").out
    assert "+b\\x1b[2J" in cli("jobs", tmp_path, "--list").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jobs", "--json", "--csv"], "cannot be combined"),
        (["jobs", "--list", "--by", "user"], "cannot be combined"),
        (["jobs", "--cluster", "x"], "no cluster 'x'"),
        (["export"], "give a step"),
        (["summary", "--source", "snapshots"], "no snapshots"),
    ],
)
def test_what_cannot_be_done_is_said(logs, arguments, message):
    code, _, err = cli(*arguments, logs)
    assert code == 2 and message in err


def test_jobs_without_accounting(tmp_path):
    code, _, err = cli("jobs", write(tmp_path / "a.log", *steady("2024-03-01", 3)))
    assert code == 2 and "No job accounting found" in err


def test_waits_and_histograms(logs):
    runs, window = all_runs(logs)
    # Job 3 was submitted at 07:00 and eligible at 09:00, so it waited for one hour.
    assert waits(runs, window, "queue").frame.rows() == [
        ("cpu", 2, 1800, 3420),
        ("gpu", 1, 1800, 1800),
    ]
    found = {
        by: {label: n for label, n in histogram(runs, window, by).items() if n}
        for by in ("size", "run_time", "wait")
    }
    assert found == {
        "size": {"2-4 cores": 2, "5-16 cores": 1},
        "run_time": {"1-4 h": 3},
        "wait": {"under 1 min": 1, "10-60 min": 1, "1-4 h": 1},
    }


def test_the_timeline_hour_by_hour(logs):
    out = cli("export", logs, "--every", "1h", "--cores", 16).out
    rows = list(csv.DictReader(io.StringIO(out)))
    for key, right in {
        "cpu_used": [4, 12, 2, 2],
        "cpu_percent": [25, 75, 12.5, 12.5],
        "jobs_running": [1, 2, 1, 1],
        "jobs_queued": [0.5, 1, 0, 0],
        "jobs_queued_min": [0, 1, 0, 0],
        "jobs_queued_max": [1, 1, 0, 0],
        "gpu_used": [0, 2, 0, 0],
    }.items():
        assert [float(row[key]) for row in rows] == right, key


def test_without_capacity_there_are_cores_and_advice(logs):
    found = summary(logs)
    assert (found["utilization_percent"], found["mean"]["cpu_used"]) == (None, 5)
    assert "--cores" in cli("summary", logs).err


def test_dated_capacity(tmp_path):
    write(tmp_path / "a", "JobID|Start|End|NCPUS", "1|2024-02-29T00:00:00|2024-03-03T00:00:00|10")
    sizes = ("from = 2024-03-02\ncores = 80", "from = 2024-03-01\ncores = 20")
    write(Path("clusteruse.toml"), *(f"[[capacity]]\n{size}" for size in sizes))
    found = summary(tmp_path)
    assert found["utilization_percent"] == pytest.approx(100 * 20 / 100)
    assert (found["core_hours"], found["max"]["cpu_percent"]) == (720, 50)
    assert found["coverage_percent"] == pytest.approx(200 / 3)
    assert summary(tmp_path, "--cores", 40)["utilization_percent"] == 25


def test_capacity_from_an_swf_header(tmp_path):
    header = ("; Version: 2.2", "; UnixStartTime: 1709251200", "; MaxProcs: 32")
    write(tmp_path / "a.swf", *header, "1 0 0 3600 8 -1 -1 8 7200 -1 1 1 1 1 1 1 -1 -1")
    assert summary(tmp_path)["utilization_percent"] == 25


def test_with_both_kinds(logs):
    write(logs / "a.log", *steady("2024-03-01 08:00", 4, 60, "cpu_used=4, cpu_total=40"))
    assert (summary(logs)["source"], summary(logs)["core_hours"]) == ("snapshots", 16)
    assert summary(logs, "--source", "accounting")["utilization_percent"] == 12.5
    assert (
        cli("check", logs).out == "10 lines = 10 kept + 0 duplicates + 0 conflicts + 0 rejected\n"
    )
    dataset = load(logs)
    series = dataset.timeline(dataset.choose())
    # Accounting has 4, 12, 2 and 2 cores at these times.
    assert agreement(series, period_window(series, "all")) == (4, 16, 20, 8 + 2 + 2)
    assert agreement(series, Window(datetime(2025, 1, 1), datetime(2025, 1, 2))) is None


@pytest.mark.parametrize(
    ("granted", "last_day", "runs_out"),
    [
        (2760, date(2024, 12, 31), date(2024, 3, 22)),  # 20 days after 2 March, 12:00
        (2760, date(2024, 3, 21), None),
        (250, date(2024, 12, 31), date(2024, 1, 12)),
    ],
)
def test_when_an_allocation_runs_out(tmp_path, granted, last_day, runs_out):
    rows = (
        "1|bio|2023-12-30T00:00:00|2023-12-31T00:00:00|99",
        "2|bio|2024-01-10T00:00:00|2024-01-13T00:00:00|5",
        "3|bio|2024-02-01T12:00:00|2024-03-02T12:00:00|1",
        "4|bio|2024-02-01T12:00:00|Unknown|1",
        "5|geo|2024-02-01T12:00:00|2024-03-02T12:00:00|50",
    )
    log = write(tmp_path / "a", "JobID|Account|Start|End|NCPUS", *rows)
    grant = Allocation("bio", granted, date(2024, 1, 1), last_day)
    (found,) = standings(load(log, allocations=(grant,)))
    assert (found.used, found.daily, found.runs_out) == (360 + 720 + 720, 48, runs_out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[capacity]]\ncores = 8\n\n[[capacity]]\ncores = 0", "line 4: capacity cores: "),
        ("[[capacity]]\ncpus = 8", "line 1: capacity: Object contains unknown field `cpus`"),
        ("capacity = 8", "line 1: setting 'capacity' must be written as [[capacity]] tables"),
        (
            '[[allocations]]\naccount = "a"\ncore_hours = 5\nfrom = 2024-02-01\nto = 2024-01-01',
            "line 1: allocations: `from` must not be after `to`",
        ),
    ],
)
def test_a_bad_setting_is_named(logs, text, message):
    write(Path("clusteruse.toml"), text)
    code, _, err = cli("jobs", logs)
    assert code == 2 and message in err


def test_search_order_and_pages(logs):
    runs, window = all_runs(logs)

    def ids(search, order, start=0, length=9):
        rows = matching(runs, window, search)
        return page_of(runs, rows, order, True, start, length)["id"].to_list()

    assert ids("", "wait") == ["3", "2", "1"]
    assert ids("", "wait", 1, 1) == ["2"]
    assert ids("ANA", "usage") == ["1", "3"]
    assert ids("ana time", "usage") == ["3"]
    assert ids(".*", "usage") == []


def test_a_job_leads_to_its_line_inside_an_archive(logs, tmp_path):
    text = (logs / "jobs.txt").read_text()
    (logs / "jobs.gz").write_bytes(gzip.compress(text.encode()))
    with tarfile.open(archive := tmp_path / "old.tar", "w") as tar:
        tar.add(logs / "jobs.gz", "2024/jobs.gz")
    job = jobs(archive, "--list")[1]
    listings = load(archive).listings
    assert (job["file"], job["line"]) == ("old.tar/2024/jobs.gz", 4)
    assert source_line(listings, job["file"], 4) == text.splitlines()[3]
    archive.write_bytes(b"other")
    assert source_line(listings, job["file"], 4) is None


def test_the_store_and_its_cache_follow_both_kinds(logs, own_cache):
    settings = Settings(logs=(logs,), cache=own_cache)
    store = Site(settings)
    store.refresh()
    write(logs / "a.log", *steady("2024-03-01", 12))
    sacct(logs / "more.txt", "JobID|User|Start|End|NCPUS", "9|cy|@10:00|@11:00|5")
    for dataset in (store.refresh(), Site(settings).refresh()):
        assert (dataset.snapshots.samples.height, dataset.jobs.runs.collect().height) == (12, 4)
    assert by_name(jobs(logs, "--by", "user")) == {"ana": 12, "ben": 8, "cy": 5}
    (logs / "jobs.txt").unlink()
    assert store.refresh().jobs.runs.collect()["id"].to_list() == ["9"]
    (logs / "more.txt").unlink()
    assert store.refresh().jobs is None


def test_other_columns_read_a_cached_file_anew(tmp_path):
    write(tmp_path / "a", "1|2024-03-01T10:00:00|2024-03-01T11:00:00|4|2")
    assert "--columns" in cli("jobs", tmp_path).err
    assert jobs(tmp_path, "--columns", "JobID|Start|End|NCPUS|NNodes")["core_hours"] == 4
    assert jobs(tmp_path, "--columns", "JobID|Start|End|NNodes|NCPUS")["core_hours"] == 2


def test_an_allocation_is_spent_on_every_cluster_unless_it_names_one(tmp_path):
    rows = ("1|a|x|@10:00|@11:00|4", "2|b|x|@10:00|@11:00|8")
    sacct(tmp_path / "a", "JobID|Cluster|Account|Start|End|NCPUS", *rows)
    year = date(2024, 1, 1), date(2024, 12, 31)
    grants = tuple(Allocation("x", 100, *year, cluster) for cluster in (None, "a", "b"))
    found = standings(load(tmp_path, allocations=grants), Query("a"))
    assert [each.used for each in found] == [12, 4]


def test_node_hours(tmp_path):
    rows = ("1|ana|@08:00|@10:00|64|2", "2|ben|@09:00|@10:00|1|1")
    log = sacct(tmp_path / "a", "JobID|User|Start|End|NCPUS|NNodes", *rows)
    assert by_name(jobs(log, "--by", "user"), "node_hours") == {"ana": 2 * 2, "ben": 1}
    assert jobs(log, "--from", "2024-03-01 09:30")["node_hours"] == (2 + 1) / 2
    assert jobs(sacct(log, "JobID|Start|End|NCPUS", "1|@08:00|@10:00|64"))["node_hours"] is None
