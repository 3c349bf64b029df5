"""PBS Pro and Torque accounting logs. The server's clock is seven hours behind UTC."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logparse import limits
from logparse import read as reading
from logparse.jobs import pbs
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

NINE = TEN - HOUR
WHO = 'user=ana group=lab account="P1" project=_pbs_project_default jobname=fit queue=cpu'
TIMES = f"ctime={NINE} qtime={NINE} etime={NINE + 60}"
WHERE = "exec_host=n1/0*4+n2/0*4 exec_vnode=(n1:ncpus=4)+(n2:ncpus=4)"
ASKED = (
    "Resource_List.mem=2gb Resource_List.ncpus=8 Resource_List.nodect=2 "
    "Resource_List.walltime=30:00:00"
)


def queued(id="1.srv"):
    return f"03/01/2024 02:00:00;Q;{id};{WHO} {TIMES} {ASKED}"


def started(id="1.srv"):
    assigned = "resource_assigned.ncpus=8"
    return f"03/01/2024 03:00:00;S;{id};{WHO} {TIMES} start={TEN} {WHERE} {ASKED} {assigned}"


def ended(id="1.srv", type="E", start=TEN, end=TEN + HOUR, exit=0, attempt=1, **parts):
    part = {"who": WHO, "where": WHERE, "asked": ASKED, "cpu": "06:00:00", "wall": "01:00:00"}
    part |= parts
    return (
        f"03/01/2024 04:00:00;{type};{id};{part['who']} {TIMES} start={start} {part['where']} "
        f"{part['asked']} end={end} Exit_status={exit} resources_used.cput={part['cpu']} "
        f"resources_used.mem=1048576kb resources_used.walltime={part['wall']} run_count={attempt}"
    )


def torque(keys, exit=0, name="fit"):
    return (
        f"03/01/2024 04:00:00;E;1.srv;user=ana group=lab jobname={name} queue=cpu {TIMES} "
        f"start={TEN} owner=ana@login {keys} end={TEN + HOUR} Exit_status={exit} "
        "resources_used.cput=90 resources_used.walltime=01:00:00"
    )


def deleted(id="1.srv", type="D", clock="02:30:00"):
    return f"03/01/2024 {clock};{type};{id};requestor=ana@login"


def test_a_job_gives_one_record_with_every_column():
    gpus = "Resource_List.ngpus=2 Resource_List.select=2:ncpus=4:ngpus=1:gpu_type=a100"
    found = read(queued(), started(), ended(asked=f"{ASKED} {gpus}"))
    assert found.records.drop("file").to_dicts() == [
        {
            "line": 3,
            "cluster": None,
            "id": "1",
            "name": "fit",
            "user": "ana",
            "group": "lab",
            "account": "P1",
            "queue": "cpu",
            "phase": "finished",
            "state": "COMPLETED",
            "submit": at(9),
            "eligible": at(9, 1),
            "start": at(10),
            "end": at(11),
            "local": False,
            "elapsed": None,
            "time_limit": 30 * HOUR,
            "cores": 8,
            "nodes": 2,
            "gpus": 2,
            "gpu_type": "a100",
            "cpu_seconds": 6 * HOUR,
            "memory_requested": 2 * GB,
            "memory_used": GB,
            "exit_code": "0",
            "hosts": "n1,n2",
            "held_cores": 8,
            **dict.fromkeys(["qos", "billing", "energy_joules", "reservation", "wckey"]),
            "walltime": HOUR,
            "stamp_offset": -7 * 60,
        }
    ]
    assert (found.members[0].lines, found.problems) == (3, [])


def test_what_is_not_logged_is_null():
    found = read(f"03/01/2024 04:00:00;E;1;user=ana start={TEN} end={TEN + 5}")
    columns = "cores", "nodes", "gpus", "state", "cpu_seconds", "time_limit", "account", "submit"
    assert found(*columns) == [(None,) * 8]


def test_the_last_word_on_each_job_is_its_record():
    found = read(
        *(queued("1"), queued("1")),
        *(queued("2"), started("2")),
        *(queued("3"), deleted("3")),
        *(started("4"), deleted("4")),
        *(queued("5"), "03/01/2024 02:45:00;A;5;Job deleted as result of dependency on job 3"),
        *(deleted("6", "M"), "03/01/2024 02:45:00;a;1;Priority=5", ended("7", "e")),
    )
    assert found("line", "id", "phase", "state", "cores", "end") == [
        (2, "1", "waiting", "PENDING", 8, None),
        (4, "2", "running", "RUNNING", 8, None),
        (6, "3", "withdrawn", "CANCELLED", 8, at(9, 30)),
        (7, "4", "running", "RUNNING", 8, None),
        (8, "4", "withdrawn", "CANCELLED", None, at(9, 30)),
        (10, "5", "withdrawn", "CANCELLED", 8, at(9, 45)),
        (11, "6", "withdrawn", None, None, at(9, 30)),
        (13, "7", "change", "LAST_SIZE", 8, at(4)),
    ]
    assert found.problems == []


def test_a_deletion_learns_its_zone_only_from_its_own_file():
    found = read_files(f"{queued()}\n{deleted()}\n", f"{deleted('2')}\n")
    assert found("id", "end", "local") == [("1", at(9, 30), False), ("2", None, False)]


def test_a_deletion_takes_the_zone_on_its_side_of_a_clock_change():
    summer = ended("2", end=TEN + 2 * HOUR).replace("04:00:00", "06:00:00", 1)
    found = read(ended(), deleted("3", clock="04:01:00"), deleted("4", clock="05:59:00"), summer)
    assert found("end")[1:3] == [at(11, 1), at(11, 59)]


def test_torque_queues_a_job_at_its_stamp_where_the_zone_shows():
    line = "03/01/2024 04:30:00;Q;2.srv;queue=batch"
    assert read(torque(""), line)("id", "queue", "submit")[1] == ("2", "batch", at(11, 30))
    assert read(line).records.is_empty()


def test_array_parents_are_no_records():
    found = read(queued("9[].srv"), ended("9[1].srv"), ended("9[].srv"), ended("8.[host]"))
    assert found("id") == ["9[1]", "8"]


@pytest.mark.parametrize(
    ("cpu", "wall"), [("02:00:00", "00:30:00"), ("08:00:00", "01:30:00")], ids=["own", "carried"]
)
def test_a_rerun_has_its_own_wait_and_usage(cpu, wall):
    again = ended(start=TEN + 2 * HOUR, end=TEN + 9000, attempt=2, cpu=cpu, wall=wall)
    found = read(ended(type="R", exit=-11), again)
    assert found("state", "submit", "eligible", "cpu_seconds") == [
        ("REQUEUED", at(9), at(9, 1), 6 * HOUR),
        ("COMPLETED", at(11), at(11), 2 * HOUR),
    ]


def test_a_rerun_without_the_attempt_before_has_no_wait_nor_carried_usage():
    found = read(ended(attempt=2, wall="05:00:00"))
    assert found("submit", "eligible", "cpu_seconds", "start") == [(None, None, None, at(10))]


def test_a_rerun_with_no_message_closes_the_start_before_it():
    found = read(started(), "03/01/2024 03:20:00;R;1.srv;", "03/01/2024 03:20:00;R;2.srv;")
    assert found("state", "start", "end", "cores") == [
        ("REQUEUED", at(10), at(10, 20), 8),
        ("REQUEUED", None, at(10, 20), None),
    ]
    assert [problem[:2] for problem in found.problems] == [(3, "warning")]


def test_a_start_of_zero():
    found = read(ended(start=0, wall="00:00:00"), ended("2", start=0, wall="00:10:00"))
    assert found("start", "cpu_seconds") == [(None, None), (at(10, 50), 6 * HOUR)]
    assert [problem[:2] for problem in found.problems] == [(2, "warning")]


def test_cores_nodes_and_gpus_in_each_spelling():
    cases = {
        "exec_host=a/0+a/1+b/0 Resource_List.ncpus=1": (3, 2, None),
        "exec_host=a-1/0-3,7+b/0-7": (13, 2, None),
        "exec_host=a/0*128": (128, 1, None),
        "Resource_List.ncpus=1 exec_host=a/0-1+b/0": (3, 2, None),
        "exec_host=a/0*0 exec_vnode=(a[1]:mem=9kb:ncpus=24+a[0]:ncpus=24)": (48, 1, None),
        "Resource_List.nodect=3 Resource_List.nodes=2:ppn=8:gpus=2+big:ppn=4": (20, 3, 4),
        "Resource_List.procs=7": (7, None, None),
        "exec_host=a/0 exec_gpus=a-gpu/0+a-gpu/1": (1, 1, 2),
    }
    assert read(*map(torque, cases))("cores", "nodes", "gpus") == list(cases.values())


def test_torque_memory_per_process_bare_seconds_and_group_as_account():
    found = read(torque("exec_host=a/0-3 Resource_List.pmem=512MB"))
    assert found("memory_requested", "cpu_seconds", "account") == [(2 * GB, 90, "lab")]


def test_states():
    cases = [
        (ended(exit=1), "FAILED"),
        (ended(exit=271), "CANCELLED"),
        (ended(exit=271, wall="30:00:40"), "TIMEOUT"),
        (ended(exit=-29), "TIMEOUT"),
        (ended(exit=-27), "OUT_OF_MEMORY"),
        (ended(exit=-14), "NODE_FAIL"),
        (ended(exit=-10), "FAILED"),
        (torque("", exit=-10), "OUT_OF_MEMORY"),
        (torque("", exit=-11), "TIMEOUT"),
    ]
    assert read(*(line for line, _ in cases))("state") == [state for _, state in cases]
    assert read(started(), deleted(), ended(exit=143))("state") == ["CANCELLED"]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("end=5", "end=5"),
        ('"a end=5 start=1 queue=x"', "a end=5 start=1 queue=x"),
        ("'a \"b\" end=5'", 'a "b" end=5'),
        ("a end=5 account=x", "a end=5 account=x"),
        ("a queue=x ctime=1 end=5", "a queue=x ctime=1 end=5"),
        ("a;user=root;queue=x", "a;user=root;queue=x"),
    ],
)
def test_a_name_never_passes_for_keys(written, name):
    found = read(torque("", name=written))
    assert found("name", "user", "account", "queue", "submit", "start", "end") == [
        (name, "ana", "lab", "cpu", at(9), at(10), at(11))
    ]


@pytest.mark.parametrize("length", [15, 16, 17, 300])
def test_long_values_are_read_whole(length):
    long = "é" * length
    who = f"user={long} project=x{long} jobname={long} queue=cpu"
    assert read(ended(who=who))("user", "account", "name") == [(long, f"x{long}", long)]


def test_a_quoted_value_never_passes_for_keys():
    who = WHO.replace('"P1"', '"P1 jobname=x end=5"')
    assert read(ended(who=who))("account", "name", "end") == [("P1 jobname=x end=5", "fit", at(11))]


def test_faulty_lines_are_rejected_with_the_cause():
    found = read(
        "Accounting for March",
        "# a comment",
        ended(),
        ended("2")[:300],
        ended("3", start="soon"),
        queued("4")[:90] + ended("5"),
        ended("6")[:-9] + "\0\0",
        ended("7", end=TEN - 1),
    )
    assert found("id") == ["1"]
    assert [(line, reason) for line, _, reason in found.problems] == [
        (1, "not a PBS accounting line"),
        (4, "no end time: the line may be cut short"),
        (5, "start is not a number"),
        (6, "two lines run together"),
        (7, "cut off by zero bytes, as after a crash"),
        (8, "the job ends before it starts"),
    ]


def test_stray_bytes_are_replaced():
    assert read_files(f"{ended()}\n".encode().replace(b"fit", b"f\xfft"))("name") == ["f\ufffdt"]


@pytest.mark.parametrize("line", [ended(), torque("exec_host=a/0")])
def test_a_last_line_without_a_newline_is_read_only_if_whole(line):
    found = read_files(*(f"{started()}\n{line[:end]}" for end in range(1, len(line) + 1)))
    assert found("phase") == ["running"] * (len(line) - 1) + ["finished"]


def test_a_very_wide_job_is_read_across_blocks_but_a_line_past_the_limit_is_not():
    def wide(id, nodes):
        vnodes = "+".join(f"(node{n}:ncpus=64)" for n in range(nodes))
        return ended(id, where=f"exec_vnode={vnodes}")

    found = read(*(wide(id, 80_000) for id in "123"), wide("4", 450_000), ended("5"))
    assert found("cores") == [5_120_000] * 3 + [8]
    assert found.problems == [(4, "rejected", f"longer than {limits.JOB_LINE_BYTES:,} bytes")]


def test_daily_files_share_a_batch(monkeypatch):
    batches = []
    monkeypatch.setattr(reading, "Text", lambda f, real=reading.Text: batches.append(f) or real(f))
    assert read_files(*(f"{ended(id)}\n" for id in range(50))).records.height == 50
    assert len(batches) == 1


def test_recognition():
    assert claims(pbs, f"{ended()[200:]}\n\n{queued()}\n")
    assert not claims(pbs, "03/01/2024 04:00:00;0008;Server@srv;Job;1.srv;Job Queued\n")
    assert not claims(pbs, f"A line looks so:\n{ended()}\nIt has four parts.\nThe first\nis\n")


@settings(max_examples=12)
@given(st.lists(runs, min_size=1, max_size=8), st.booleans())
def test_jobs_round_trip(jobs, by_slots):
    lines = []
    for id, job in enumerate(jobs):
        hosts, each, start = range(job["nodes"]), job["each"], NINE + job["wait"]
        where = "exec_host=" + "+".join(f"n{host}/0-{each - 1}" for host in hosts)
        if not by_slots:
            where += " exec_vnode=" + "+".join(f"(n{host}:ncpus={each})" for host in hosts)
        who = f"user={job['user']} jobname={job['name']} queue=q"
        lines += [queued(id), ended(id, start=start, end=start + job["run"], who=who, where=where)]
    found = read(*lines)
    assert found.seconds() == [(job["wait"], job["run"]) for job in jobs]
    assert found("user", "name", "nodes", "cores") == [
        (job["user"], job["name"], job["nodes"], job["nodes"] * job["each"]) for job in jobs
    ]
    assert found("hosts") == [",".join(f"n{n}" for n in range(job["nodes"])) for job in jobs]


LINES = [
    *(make(id) for make in (queued, started, ended, deleted) for id in "123456"),
    *(ended(type="R"), "03/01/2024 03:20:00;R;2;", "03/01/2024 03:20:00;Q;7;queue=b"),
    torque("exec_host=a/0-3,7+b/0*2 Resource_List.nodes=2:ppn=8:gpus=1 Resource_List.pmem=1gb"),
    torque("exec_host=a/0 Resource_List.qos=high resvID=R1 resources_used.energy_used=900"),
]


@pytest.mark.slow
@settings(max_examples=15)
@given(mangled(LINES, [*";=\"'+:/", " end=", " queue=", " jobname="]))
def test_any_junk_is_accounted_for(pieces):
    check_accounted_for(pbs.PbsFormat(), pieces)
    own = (("gpus", "Resource_List.nodect"), ("hosts", "exec_host"), ("submit", "qtime"))
    check_accounted_for(pbs.PbsFormat((*own, ("cpu_seconds", "user"))), pieces)
