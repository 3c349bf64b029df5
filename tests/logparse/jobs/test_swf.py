"""The Standard Workload Format."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logparse.jobs import swf
from tests.support.job_records import (
    HOUR,
    TEN,
    at,
    check_accounted_for,
    claims,
    mangled,
    read,
    read_files,
    runs,
)

HEADER = f"; Version: 2.2\n; UnixStartTime: {TEN - HOUR}\n; MaxProcs: 64\n;"


def line(id=1, submit=0, wait=3600, run=3600, cores=4, status=1):
    return f"{id:5} {submit} {wait} {run} {cores} 90 1024 8 7200 2048 {status} 7 3 -1 2 -1 -1 -1"


def test_a_job_gives_every_column():
    found = read(HEADER, line())
    assert found.records.drop("file").to_dicts() == [
        {
            "line": 5,
            "cluster": None,
            "id": "1",
            "name": None,
            "user": "7",
            "group": "3",
            "account": "3",
            "queue": "2",
            "phase": "finished",
            "state": "COMPLETED",
            "submit": at(9),
            "eligible": None,
            "start": at(10),
            "end": at(11),
            "local": False,
            "elapsed": None,
            "time_limit": 7200,
            "cores": 4,
            "nodes": None,
            "gpus": None,
            "gpu_type": None,
            "cpu_seconds": 360,
            "memory_requested": 8 << 20,
            "memory_used": 4 << 20,
            "exit_code": None,
            "hosts": None,
            "held_cores": None,
            **dict.fromkeys(["qos", "billing", "energy_joules", "reservation", "wckey"]),
        }
    ]
    assert (found.members[0].cores, found.members[0].lines, found.problems) == (64, 1, [])


def test_unknown_values_are_null():
    found = read(HEADER, "1 60 -1 0.5 4" + " -1" * 13)
    assert found("submit", "user", "state", "cpu_seconds", "time_limit") == [(None,) * 5]
    assert found("start", "end") == [(at(9, 1), at(9, 1).replace(microsecond=500_000))]


def test_no_run_time_means_never_started():
    found = read(HEADER, line(run=-1, status=5), line(cores=-1, run=0, wait=-1, status=0))
    assert found("submit", "start", "end", "cores", "state") == [
        (at(9), None, at(10), 8, "CANCELLED"),
        (at(9), None, None, 8, "FAILED"),
    ]


def test_parts_of_a_job_count_only_where_no_line_sums_them():
    parts = line(run=60, status=2), line(submit=900, run=30, status=3)
    assert read(HEADER, line(run=90), *parts).seconds() == [(3600, 90)]
    assert read(HEADER, "; Preemption: Yes", *parts).seconds() == [(3600, 60), (3600, 30)]


def test_submit_times_may_be_epochs():
    assert read(line(submit=TEN))("submit", "cpu_seconds") == [(at(10), 360)]
    assert read(HEADER, line(submit=TEN))("submit") == [at(10)]


def test_a_variant_with_fields_of_its_own_has_no_known_units():
    found = read(line(submit=TEN) + " {1,2} short")
    assert found("cores", "cpu_seconds", "memory_requested") == [(4, None, None)]


def test_a_trace_without_a_date_says_so():
    found = read(line(wait=0), line(2))
    assert found("start")[0] == datetime(1970, 1, 1)
    assert [problem[:2] for problem in found.problems] == [(1, "warning")]


def test_faulty_lines_are_rejected_with_the_cause():
    faulty = line()[:-3], f"{line()} 1", line(run="long"), line(submit=-1)
    assert [reason for *_, reason in read(HEADER, line(), *faulty).problems] == [
        "fewer than 18 fields",
        "more than the 18 fields of the first lines",
        "text where SWF has a number",
        "no submit time",
    ]


def test_a_last_line_without_a_newline_is_read_only_if_whole():
    text = line()
    found = read_files(*(f"{HEADER}\n{text}\n{text[:end]}" for end in range(1, len(text) + 1)))
    assert found("line") == [5] * len(text) + [6]


def test_recognition():
    assert claims(swf, f"{line()[20:]}\n{line(2)}\n{line(3)}\n")
    table = [" ".join(str(row * column) for column in range(1, 19)) for row in range(1, 5)]
    assert not claims(swf, "\n".join(table))
    assert not claims(swf, "0.5 " * 17 + "-1\n")
    assert not claims(swf, "0 " * 18 + "\n")
    assert not claims(swf, "; Version: 2\n[section]\nkey=1\n")


@settings(max_examples=12)
@given(st.lists(runs, min_size=1, max_size=8))
def test_jobs_round_trip(jobs):
    found = read(HEADER, *(line(1, 5, job["wait"], job["run"], job["each"]) for job in jobs))
    assert found.seconds() == [(job["wait"], job["run"]) for job in jobs]
    assert found("cores") == [job["each"] for job in jobs]


@pytest.mark.slow
@settings(max_examples=15)
@given(mangled([line(), line(status=2), line(run=-1)], ";.\t"), st.booleans())
def test_any_junk_is_accounted_for(pieces, flag):
    check_accounted_for(swf.SwfFormat(TEN * flag, None, flag, True, flag), pieces)
