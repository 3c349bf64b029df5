"""The list of runs is written a stretch of time at once, and is still whole and in order."""

import csv
import json

import pytest

from clusteruse.questions import job_list
from tests.support.job_records import HOUR, TEN
from tests.support.logs import cli
from tests.support.partitions import DAY, HEADER, append, daily, make_small, row


@pytest.fixture
def log(tmp_path, monkeypatch):
    make_small(monkeypatch)
    monkeypatch.setattr(job_list, "_RUNS_AT_ONCE", 4)
    monkeypatch.setattr(job_list, "_SAMPLED", 2)
    long = row(90, TEN, TEN + HOUR, TEN + 15 * DAY)
    running = row(91, TEN, TEN + 28 * DAY + HOUR, None, state="RUNNING")
    at_once = "".join(row(n, TEN, TEN + 20 * DAY + 1, TEN + 21 * DAY) for n in range(100, 112))
    append(file := tmp_path / "jobs.txt", HEADER + long + running + at_once + daily(range(30)))
    return file


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ([], [0, 90, *range(1, 21), *range(100, 112), *range(21, 29), 91, 29]),
        (["--from", "2024-03-11", "--to", "2024-03-20 09:00"], [90, *range(10, 19)]),
        (["--user", "nobody"], []),
    ],
)
def test_each_run_is_listed_once_in_order(log, flags, ids):
    as_json, as_csv = (cli("jobs", log, "--list", kind, *flags) for kind in ("--json", "--csv"))
    assert [int(run["id"]) for run in json.loads(as_json.out)] == ids
    header, *rows = csv.reader(as_csv.out.splitlines())
    assert [int(run[header.index("id")]) for run in rows] == ids
