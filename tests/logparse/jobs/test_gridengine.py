"""Grid Engine, Univa and Open Cluster Scheduler accounting."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logparse.jobs import gridengine
from tests.support.job_records import (
    GB,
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

JOB = {"user": "ana", "name": "fit", "id": 41, "submit": TEN - HOUR, "start": TEN}
JOB |= {"end": TEN + HOUR, "failed": 0, "exit": 0, "project": "NONE", "slots": 4, "task": 0}
JOB |= {"cpu": 90, "category": "NONE", "part": "NONE", "account": "sge", "vmem": GB}
UNIVA = ":NONE:NONE:536870912:0:login:NONE:qsub x.sh:3600.5"


def line(**changes):
    return (
        "all.q:n1:lab:{user}:{name}:{id}:{account}:0:{submit}:{start}:{end}:{failed}:{exit}:3600:"
        + "0:" * 17
        + "{project}:dept:smp:{slots}:{task}:{cpu}:0:0:{category}:0:{part}:{vmem}:0:0"
    ).format(**JOB | changes)


def json_line(usage="eusage", **changes):
    job = {"job_number": 7, "task_number": 2, "start_time": TEN * 10**6, "owner": "ana"}
    job |= {"end_time": (TEN + HOUR) * 10**6, "qname": "all.q", "slots": 4, "job_name": "fit"}
    job |= {"submission_time": (TEN - HOUR) * 10**6, "failed": 0, "exit_status": 0, **changes}
    job["usage"] = {"rusage": {"ru_maxrss": 1}, usage: {"cpu": 90.5, "maxrss": float(GB)}}
    return json.dumps(job, separators=(",", ":"))


def test_a_job_gives_every_column():
    category = "-u ana -l gpu=2,gpu_type=v100,h_rt=7200,h_vmem=2G -pe smp 4"
    found = read("# Version: 8.1.9", line(task=3, project="P1", category=category))
    assert found.records.drop("file").to_dicts() == [
        {
            "line": 2,
            "cluster": None,
            "id": "41.3",
            "name": "fit",
            "user": "ana",
            "group": "lab",
            "account": "P1",
            "queue": "all.q",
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
            "gpus": 2,
            "gpu_type": "v100",
            "cpu_seconds": 90,
            "memory_requested": 8 * GB,
            "memory_used": GB,
            "exit_code": "0",
            "hosts": "n1",
            "held_cores": None,
            **dict.fromkeys(["qos", "billing", "energy_joules", "reservation", "wckey"]),
        }
    ]


def test_placeholders_are_null():
    found = read(line(slots=1, vmem=0), line(account="grant"))
    assert found("account", "gpus", "nodes", "memory_used") == [
        (None, None, 1, None),
        ("grant", None, None, GB),
    ]


def test_univa_counts_milliseconds_and_has_resident_memory():
    times = {"submit": TEN * 1000, "start": TEN * 1000 + 500, "end": (TEN + 60) * 1000}
    assert read(line(**times) + UNIVA)("start", "end", "memory_used") == [
        (at(10).replace(microsecond=500_000), at(10, 1), GB / 2)
    ]


def test_colons_in_a_name_or_category_shift_nothing():
    found = read(line(name="x:y"), line(name="a:5:6", category="-l h_rt=1:30:00 -binding linear:1"))
    assert found("name", "id", "cores", "time_limit", "memory_used") == [
        ("x:y", "41", 4, None, GB),
        ("a:5:6", "41", 4, 5400, GB),
    ]
    assert [kind for _, kind, _ in found.problems] == ["warning", "warning"]


def test_what_cannot_be_placed_is_rejected():
    found = read(line(), line(), line(), line(project="a:b"), line()[:80], line() + line())
    assert found("line") == [1, 2, 3]
    assert [reason for *_, reason in found.problems] == [
        "text where Grid Engine has a number: the fields may be shifted",
        "too few fields for Grid Engine accounting",
        "two lines run together",
    ]


def test_stray_bytes_are_replaced():
    assert read_files(f"{line()}\n".encode().replace(b"lab", b"lab\xff"))("group") == ["lab\ufffd"]


def test_a_job_that_never_started_has_no_1970_dates():
    found = read(line(), line(start=0, end=0, failed=26), line(submit=0, start=0, end=0, failed=1))
    assert found("submit", "start", "end", "state", "cpu_seconds")[1:] == [
        (at(9), None, None, "FAILED", None),
        (None, None, at(11), "FAILED", None),
    ]


def test_tasks_of_a_parallel_job_add_cpu_time_but_no_runs():
    found = read(line(part="1.n2", submit=0, cpu=10), line(id=42), line(), line(cpu=5))
    assert found("id", "cpu_seconds", "memory_used") == [
        ("42", 90, GB),
        ("41", 100, None),
        ("41", 5, GB),
    ]


def test_states():
    cases = [
        (line(exit=2), "FAILED"),
        (line(failed=100, exit=137), "FAILED"),
        (line(failed=100, exit=137, category="-l h_rt=3600"), "TIMEOUT"),
        (line(failed=37, exit=137), "TIMEOUT"),
        (line(failed=37, exit=137, category="-l h_rt=7200,h_vmem=256M"), "OUT_OF_MEMORY"),
        (line(failed=25, exit=99), "REQUEUED"),
    ]
    assert read(*(text for text, _ in cases))("state") == [state for _, state in cases]


@pytest.mark.parametrize("usage", ["usage", "eusage"])
def test_json_lines(usage):
    name = 'a","slots":9,"é'
    found = read(json_line(usage, job_name=name), json_line()[:-1], json_line(pe_taskid="1.n2"))
    assert found("id", "name", "cores", "start", "end", "cpu_seconds", "memory_used") == [
        ("7.2", name, 4, at(10), at(11), 90.5, GB)
    ]
    assert found.problems == [(2, "rejected", "not a whole JSON accounting record")]


@pytest.mark.parametrize("text", [line(), line() + UNIVA[:-5], json_line()])
def test_a_last_line_without_a_newline_is_read_only_if_whole(text):
    found = read_files(*(f"{text}\n{text[:end]}" for end in range(1, len(text) + 1)))
    assert found("line") == [1] * len(text) + [2]


def test_recognition():
    assert claims(gridengine, f"{line()[50:]}\n{line()}\n")
    assert not claims(gridengine, "root:x:0:0:root:/root:/bin/bash\n")
    assert not claims(gridengine, ":".join(["1"] * 45) + "\n")
    assert not claims(gridengine, f"{TEN}:acct:{line()}\n{TEN}:host:n1:{TEN}:X:cpu=1\n" * 2)
    assert not claims(gridengine, '{"job_number": 5, "customer": "Acme"}\n')


@settings(max_examples=12)
@given(st.lists(runs, min_size=1, max_size=8), st.sampled_from(["", ":", ":7:", " b"]))
def test_jobs_round_trip(jobs, extra):
    found = read(
        *(
            line(
                user=job["user"],
                name=job["name"] + extra,
                submit=TEN - job["wait"],
                end=TEN + job["run"],
                slots=job["each"],
            )
            for job in jobs
        )
    )
    assert found.seconds() == [(job["wait"], job["run"]) for job in jobs]
    assert found("user", "name", "cores") == [
        (job["user"], job["name"] + extra, job["each"]) for job in jobs
    ]


LINES = [line(category="-l gpu=1,h_rt=60,h_vmem=1G") + UNIVA, line(part="1.n"), line(start=0)]


@pytest.mark.slow
@settings(max_examples=10)
@given(mangled(LINES, ":,="), mangled([json_line(job_name='é"')], ["\\", "\\ud800", *'"{},:']))
def test_any_junk_is_accounted_for(colons, objects):
    check_accounted_for(gridengine.GridEngineFormat(), colons)
    check_accounted_for(gridengine.GridEngineFormat(json=True), objects)
