"""LSF's lsb.acct."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logparse.files import unpack
from logparse.jobs import lsf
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

JOB = {"id": 41, "user": "ana", "name": "fit", "submit": TEN - HOUR, "begin": 0, "start": TEN}
JOB |= {"end": TEN + HOUR, "wanted": "0", "hosts": '2 "4*n1" "4*n2"', "status": 64, "cause": 0}
JOB |= {"command": "run", "cpu": "80.5 9.5", "project": "P1", "index": 0, "memory": 1 << 20}
JOB |= {"limit": 7200, "resources": "select[type == any]", "by_host": "0"}


def line(**changes):
    return (
        '"JOB_FINISH" "10.1" {end} {id} 1001 0 16 {submit} {begin} 0 {start} "{user}" "normal" '
        '"" "" "" "login" "/home" "" "" "" "1.41" {wanted} {hosts} {status} 1.0 "{name}" '
        '"{command}" {cpu}' + " -1" * 17 + ' "" "{project}" 0 16 "" "" {index} {memory} 0 '
        '"" "" "" "" 0 "" {cause} "" -1 "" "" "" "" -1 "" "" 0 "" 0 "" "" 1 1032 "0" {by_host} '
        '{limit} 4194304 0 "{resources}" "" -1 "" -1 0 "" 0 0 "" 3600 "/home" 0 ""'
    ).format(**JOB | changes)


def test_a_job_gives_every_column():
    resources = "rusage[mem=1G/task:ngpus_physical=2.00]"
    found = read(line(index=3, begin=TEN - 60, resources=resources, by_host="1 n1 5 0 9 1 0"))
    assert found.records.drop("file").to_dicts() == [
        {
            "line": 1,
            "cluster": None,
            "id": "41[3]",
            "name": "fit",
            "user": "ana",
            "group": None,
            "account": "P1",
            "queue": "normal",
            "phase": "finished",
            "state": "COMPLETED",
            "submit": at(9),
            "eligible": at(9, 59),
            "start": at(10),
            "end": at(11),
            "local": False,
            "elapsed": None,
            "time_limit": 7200,
            "cores": 8,
            "nodes": 2,
            "gpus": 4,
            "gpu_type": None,
            "cpu_seconds": 90,
            "memory_requested": 8 * GB,
            "memory_used": GB,
            "exit_code": "0",
            "hosts": "n1,n2",
            "held_cores": None,
            **dict.fromkeys(["qos", "billing", "energy_joules", "reservation", "wckey"]),
        }
    ]


def test_what_is_unknown_or_depends_on_the_site_is_null():
    unknown = {"cpu": "-1 -1", "memory": 0, "limit": -1, "project": "default", "name": ""}
    found = read(line(**unknown, resources="rusage[mem=4096.00]"))
    columns = "cpu_seconds", "memory_used", "time_limit", "account", "name", "memory_requested"
    assert found(*columns, "gpus") == [(None,) * 7]


def test_cores_are_the_slots_given_or_else_those_asked():
    found = read(
        line(wanted='2 "a" "b"', hosts='3 "n1" "n1" "n2"'),
        line(hosts="70000" + ' "n1"' * 70_000),
        line(hosts="0", start=0, status=32, cause=14),
    )
    assert found("cores", "nodes", "start", "state") == [
        (3, 2, at(10), "COMPLETED"),
        (70_000, 1, at(10), "COMPLETED"),
        (16, None, None, "CANCELLED"),
    ]


def test_states():
    found = read(*(line(status=32, cause=cause) for cause in (0, 5, 10, 16, 19)))
    assert found("state") == ["FAILED", "TIMEOUT", "REQUEUED", "OUT_OF_MEMORY", "NODE_FAIL"]


def test_quotes_and_spaces_inside_text_shift_nothing():
    command = 'echo "" 5 1 1 ""x"" """" -1 """" -1 0 '
    found = read(line(name='a ""b"" 7', command=command))
    assert found("name", "account", "time_limit") == [('a "b" 7', "P1", 7200)]


def test_a_command_may_span_lines_and_blocks(monkeypatch):
    broken = line(command='echo ""a""\n\n""b""\n# done')
    for size in (unpack.BLOCK_BYTES, 64):
        monkeypatch.setattr(unpack.Stream.read, "__defaults__", (size,))
        found = read(*[broken] * 30, line(id=42))
        assert found("line", "cpu_seconds") == [(number, 90) for number in range(1, 122, 4)]
        assert found.problems == []
    assert read_files(f"{line()}\n{broken}")("cpu_seconds") == [90, 90]


def test_faulty_lines_are_rejected_with_the_cause():
    found = read(
        line()[:75],
        line(id=42),
        line(hosts='3 "n1" "n2"'),
        f"{line()} {line()}",
        "hello",
        f'"JOB_RESIZE" "10.1" {TEN} 41 0',
    )
    assert found("id") == ["42"]
    assert [(number, reason) for number, _, reason in found.problems] == [
        (1, "fields are missing or out of place"),
        (3, "a list of hosts is not as long as its count"),
        (4, "two lines run together"),
        (5, "not an LSF accounting line"),
        (6, "cannot read this JOB_RESIZE, so its job counts at its last size throughout"),
    ]


def test_a_last_line_without_a_newline_is_read_only_if_whole():
    text = line()
    found = read_files(*(f"{text}\n{text[:end]}" for end in range(1, len(text) + 1)))
    assert found("line") == [1] * len(text) + [2]
    assert read_files(text)("id") == ["41"]


def test_recognition():
    assert claims(lsf, f"{line()[90:]}\n{line()}\n")
    assert not claims(lsf, f'#1709287200\n"JOB_NEW" "10.1" {TEN} 41 1001\n')


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(runs, min_size=1, max_size=8), st.text('ab "\n#;1', max_size=20))
def test_jobs_round_trip(jobs, command):
    def written(job):
        hosts = " ".join(f'"{job["each"]}*n{host}"' for host in range(job["nodes"]))
        return line(
            user=job["user"],
            submit=TEN - job["wait"],
            end=TEN + job["run"],
            hosts=f"{job['nodes']} {hosts}",
            command=command.replace('"', '""'),
        )

    found = read(*map(written, jobs))
    assert found.seconds() == [(job["wait"], job["run"]) for job in jobs]
    assert found("user", "nodes", "cores") == [
        (job["user"], job["nodes"], job["nodes"] * job["each"]) for job in jobs
    ]


@pytest.mark.slow
@settings(max_examples=15)
@given(mangled([line(resources="rusage[mem=1G/job:ngpus_physical=1]")], ['"', '""', "*", " 7"]))
def test_any_junk_is_accounted_for(pieces):
    check_accounted_for(lsf.LsfFormat(), pieces)
