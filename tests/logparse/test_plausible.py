"""Impossible values are listed and kept out of totals, and the count of lines can fail."""

import json
from datetime import datetime

import pytest

from clusteruse.settings import Settings
from clusteruse.site import Site
from logparse import plausible
from logparse.jobs import gridengine, pbs
from logparse.jobs.sacct import runs
from tests.logparse.jobs import test_gridengine, test_lsf
from tests.support.accounting import sacct, three_jobs
from tests.support.job_records import HOUR
from tests.support.logs import cli, jobs, load, steady, summary, write
from tests.support.needs import ROOT, case

HEADER = "JobID|State|Submit|Eligible|Start|End|ElapsedRaw|NCPUS|TotalCPU"
GOOD = "1|COMPLETED|@08:00|@08:00|@09:00|@10:00|3600|4|02:00:00"
RESET, FAR = "1970-01-01T00:05:00", "2099-03-01T09:00:00"


def test_a_pbs_start_in_1970_is_taken_from_the_walltime():
    assert jobs(case("pbs-start-1970"))["core_hours"] == 8
    assert (
        "20250301:2: warning: the start time is impossible"
        in cli("check", case("pbs-start-1970")).out
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "core_hours", "listed"),
    [
        (f"COMPLETED|@08:00||{RESET}|@10:00|3600|4|", 8, "warning: the start time is impossible"),
        (f"COMPLETED|||{RESET}|@10:00|3600|4|", 8, "warning: the start time is impossible"),
        ("COMPLETED|@08:00||2023-03-01T09:00:00|@10:00||4|", 4, "rejected: the job starts days"),
        (f"COMPLETED|||{RESET}|@10:00||4|", 4, "rejected: the job runs for over 3 years"),
        (f"COMPLETED|||{RESET}|1970-01-01T01:05:00|3600|4|", 4, "rejected: 1970-01-01 00:05 is"),
        (f"COMPLETED|@08:00||@09:00|{FAR}|3600|4|", 4, "rejected: 2099-03-01 09:00 is in the fut"),
        (f"RUNNING|@08:00||{FAR}|Unknown||4|", 4, "rejected: 2099"),
        (f"COMPLETED|{RESET}||@09:00|@10:00|3600|4|", 8, "warning: the submit time is impossible"),
        (f"COMPLETED|{FAR}||@09:00|@10:00|3600|4|", 8, "warning: the submit time is impossible"),
        ("COMPLETED|@08:00||@09:00|@10:00|4294967|4|", 8, "warning: Elapsed is longer"),
        ("RUNNING|@08:00||@09:00|Unknown|4294967000|4|", 4, "warning: Elapsed is longer"),
        ("COMPLETED|@08:00||@09:00|@10:00|3600|2000000000|", 4, "rejected: more than 100,000,000"),
        ("COMPLETED|@08:00||@09:00|@10:00|3600|4|41:00:00", 8, "warning: 41.0 h of CPU time is"),
    ],
)
def test_an_impossible_job(tmp_path, row, core_hours, listed):
    found = jobs(sacct(tmp_path / "a", HEADER, GOOD, f"2|{row}"))
    assert (found["core_hours"], found["cpu_efficiency_percent"]) == (core_hours, 50)
    assert (found["from"], found["to"]) == ("2024-03-01T09:00:00", "2024-03-01T10:00:00")
    assert all((run["wait_seconds"] or 0) <= HOUR for run in jobs(tmp_path, "--list"))
    assert f"a:3: {listed}" in cli("check", tmp_path).out


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [
        f"PENDING|@08:00|{FAR}|{FAR}|2099-03-02T09:00:00|0|4|",
        f"|@08:00||{FAR}|Unknown|0|4|",
        "CANCELLED|@08:00|2106-02-07T06:28:15|None|@09:00|0|4|",
        f"RUNNING|@08:00||@09:00|{FAR}|3600|4|",
        "COMPLETED|@08:00||@09:00|@10:00|3600|4|40:00:00",
        "COMPLETED|@08:00||@09:00|@09:00|0|1|00:01:00",
    ],
)
def test_plans_and_overruns_are_no_fault(tmp_path, row):
    result = cli("jobs", sacct(tmp_path / "a", HEADER, GOOD, f"2|{row}"), "--json")
    assert (result.err, json.loads(result.out)["to"]) == ("", "2024-03-01T10:00:00")


@pytest.mark.parametrize("line", [test_gridengine.line, test_lsf.line])
def test_every_format_has_the_same_check(tmp_path, line):
    future = line(id=3, submit=4 * 10**9, start=4 * 10**9, end=4 * 10**9 + HOUR)
    found = jobs(write(tmp_path / "a", line(), line(id=2, start=300), future))
    assert (found["from"], found["to"]) == ("2024-03-01T10:00:00", "2024-03-01T11:00:00")
    assert cli("check", tmp_path).out.count("a:") == 2


@pytest.mark.slow
def test_what_lies_in_the_future_is_listed_and_left_out():
    assert summary(case("future-sample"), "--period", "1d")["samples"] == 12
    assert jobs(case("future-job"), "--period", "1d")["jobs"] == 2
    board = cli("gpus", case("gpu-future"))
    assert "ben" in board.out and "FREE" not in board.out
    for name in ("future-sample", "future-job", "gpu-future"):
        assert cli("check", case(name)).out.count(" is in the future") == 1


def test_a_sample_or_a_cause_at_a_reset_clocks_time(tmp_path):
    write(tmp_path / "1970-01-01.log", *steady("1970-01-01 00:00", 2))
    assert summary(tmp_path)["samples"] == 2  # alone, they may count from an origin of their own
    write(tmp_path / "2024-03-01.log", *steady("2024-03-01 00:00", 3))
    assert (summary(tmp_path)["samples"], summary(tmp_path)["rows"]["rejected"]) == (3, 2)
    causes = (ROOT / "log/sample/synthetic-why.jsonl").read_text().splitlines()[:3]
    causes[0] = json.dumps(json.loads(causes[0]) | {"time": "2099-01-01T00:00:00+00:00"})
    assert load(write(tmp_path / "why", *causes)).causes.counts["rejected"] == 1


def test_the_future_is_judged_after_the_cache_and_again_when_it_comes(own_cache, monkeypatch):
    settings = Settings(logs=(case("future-job"), case("future-sample")), cache=own_cache)
    running = Site(settings)
    assert running.refresh().counts["rejected"] == 2
    monkeypatch.setattr(plausible, "latest", lambda: datetime(2099, 12, 1))
    assert Site(settings).refresh().counts["rejected"] == 0
    assert running.refresh().counts["rejected"] == 0


def test_shared_gpus_are_not_counted_as_none():
    result = cli("jobs", case("slurm-shards") / "jobs.sacct", "--json")
    assert json.loads(result.out)["gpu_hours"] is None
    assert "GPU-hours leave out MPS and shard use, by 2 of the runs" in result.err


def test_gpus_that_accounting_does_not_track(tmp_path):
    result = cli("jobs", case("sacct-gpus-untracked"), "--json")
    assert json.loads(result.out)["gpu_hours"] is None and "AccountingStorageTRES" in result.err
    idle = write(tmp_path / "idle", "2026-09-21 14:15, cpu_used=8, gpu_used=0, gpu_total=4")
    assert jobs(case("sacct-gpus-untracked") / "jobs.sacct", idle)["gpu_hours"] == 0


def test_another_exports_rows_are_no_part_of_a_name(tmp_path):
    assert jobs(case("sacct-joined"))["rows"]["rejected"] == 40
    header, rows = "JobID|Start|End|JobName", [f"{id}|@09:00|@10:00|fit" for id in (1, 2)]
    for strays, rejected in ((["a", "b"], 0), (["junk"] * 6, 6), (steady("2024-03-01", 1), 1)):
        assert jobs(sacct(tmp_path / "a", header, *rows, *strays))["rows"]["rejected"] == rejected


def test_kept_lines_are_counted_by_what_became_of_them(tmp_path):
    none = {"runs": 0, "steps": 0, "merged": 0, "informational": 0}
    assert jobs(three_jobs(tmp_path / "a"))["kept_as"] == none | {"runs": 3, "steps": 3}
    lines = (case("pbs-suspended") / "20240301").read_text().splitlines()
    file = write(tmp_path / "a", *lines, "03/01/2024 12:00:00;L;license;floating license hour:0")
    assert jobs(file)["kept_as"] == none | {"runs": 2, "merged": 4, "informational": 1}
    said = cli("check", file).err
    assert "are 2 runs, 0 steps, 4 merged into a run and 1 informational" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reader", "sample"), [(runs, "sacct"), (pbs, "pbs"), (gridengine, "gridengine")]
)
def test_a_reader_that_drops_a_record_breaks_the_balance(monkeypatch, reader, sample):
    file, whole = ROOT / f"log/sample/jobs/synthetic-{sample}.log", reader._records
    assert cli("check", file, "--no-cache").code == 0
    monkeypatch.setattr(reader, "_records", lambda *given: whole(*given).slice(1))
    result = cli("check", file, "--no-cache")
    assert result.code == 1 and "0 rejected + 1 unaccounted for" in result.out
    assert "The lines do not add up" in cli("jobs", file, "--no-cache").err
