"""`sacct --json`, in the shapes of several releases."""

import json

import pytest

from logparse.files import unpack
from tests.logparse.jobs.test_sacct import GB, MB, Read, at

TEN, ELEVEN, NO_VAL = 1709287200, 1709290800, 4294967294
UNSET = {"set": False, "infinite": False, "number": 0}


def wrapped(number):
    return {"set": True, "infinite": False, "number": number}


def tres(**counts):
    return [{"type": kind, "name": None, "count": count} for kind, count in counts.items()]


def job(number=1, time=(), **others):
    times = {"submission": TEN, "eligible": 0, "start": TEN, "end": ELEVEN, "elapsed": 3600}
    gpus = [{"type": "gres", "name": name, "count": 2} for name in ("gpu", "gpu:l40", "gpumem")]
    return {
        "job_id": number,
        "user": "ana",
        "allocation_nodes": 1,
        "state": {"current": "COMPLETED"},
        "time": times | dict(time),
        "tres": {"allocated": [*tres(cpu=4, mem=2048, energy=-2), *gpus]},
    } | others


def export(*jobs, indent=2):
    return json.dumps({"meta": {"command": ["sacct"]}, "jobs": jobs, "errors": []}, indent=indent)


@pytest.fixture
def read(tmp_path):
    def write_and_read(text):
        (tmp_path / "jobs").write_text(text)
        return Read(tmp_path / "jobs")

    return write_and_read


def test_a_job(read):
    found = read(export(job()))
    assert found("line", "id", "user", "phase", "eligible", "start", "end", "local") == [
        (8, "1", "ana", "finished", None, at(10), at(11), False)
    ]
    assert found("cores", "gpus", "gpu_type", "memory_requested", "cpu_seconds") == [
        (4, 2, "l40", 2 * GB, None)
    ]
    assert (found.problems, found.counted) == ([], 1)


def test_ids_are_spelled_as_in_text(read):
    jobs = (
        job(array={"job_id": 0, "task_id": None}, het={"job_id": 0, "job_offset": UNSET}),
        job(array={"job_id": 9, "task_id": 0}),
        job(array={"job_id": 9, "task_id": wrapped(4)}),
        job(array={"job_id": 9, "task_id": NO_VAL, "task": "5-9"}),
        job(array={"job_id": 9, "task_id": UNSET, "task": "0x3E2"}),
        job(het={"job_id": 7, "job_offset": wrapped(0)}),
    )
    assert read(export(*jobs))("id") == ["1", "9_0", "9_4", "9_[5-9]", "9_[1,5-9]", "7+0"]


def test_limits_and_their_absence(read):
    limits = 90, wrapped(90), NO_VAL, NO_VAL + 1, -2, UNSET, UNSET | {"infinite": True}
    found = read(export(*(job(time={"limit": limit}) for limit in limits)))
    assert found("time_limit") == [5400, 5400, None, None, None, None, None]


def test_states(read):
    jobs = (
        job(state={"current": ["PENDING", "REQUEUED"]}),
        job(state={"current": ["RUNNING"]}, time={"end": 0}),
        job(state={"current": "PENDING"}, time={"start": 0, "end": 0}, required={"CPUs": 8}),
    )
    assert read(export(*jobs))("state", "phase", "cores") == [
        ("REQUEUED", "finished", 4),
        ("RUNNING", "running", 4),
        ("PENDING", "waiting", 8),
    ]


def test_steps(read):
    def step(**memory):
        return {
            "time": {"total": {"seconds": 90_000, "microseconds": 250_000}},
            "tasks": {"count": 4},
            "tres": {"requested": {part: tres(mem=size) for part, size in memory.items()}},
        }

    jobs = job(steps=[step(max=2 * MB, total=5 * MB), step(max=MB)]), job(steps=[step(max=MB)])
    found = read(export(*jobs, indent=None))
    assert found("line", "cpu_seconds", "memory_used") == [
        (1, 180_000.5, 5 * MB),
        (1, 90_000.25, 4 * MB),
    ]
    assert found.counted == 2


def test_a_bad_job_costs_only_itself(read):
    found = read(export(job(1), 5, job(2, time={"end": "soon"}), job(3, name="\ud800")))
    assert (found("id"), found.counted) == (["1", "3"], 4)
    assert "time" in found.reasons and "soon" in found.reasons


@pytest.mark.slow
def test_joined_exports_keep_their_line_numbers_across_blocks(read, monkeypatch):
    monkeypatch.setattr(unpack.Stream.read, "__defaults__", (30_001,))
    text = "\n".join(export(*(job(n) for n in range(k, k + 1100))) for k in (1, 2001))
    lines = text.splitlines()
    starts = [number for number, line in enumerate(lines, 1) if line == "    {"]
    assert len(starts) == 2200
    assert read(text)("line") == starts


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        ('{"job_id": 2,\n', "line 3: the JSON ends before it is complete"),
        ('{"job_id": 2,\n"user": ana}]}', "line 4: not valid JSON, expecting value"),
        ("[" * 5000, "line 3: not valid JSON, too deeply nested"),
    ],
    ids=range(3),
)
def test_damage_names_its_line_and_keeps_the_jobs_before(read, tail, cause):
    found = read(f'{{"jobs": [\n{json.dumps(job())},\n{tail}')
    assert found("id") == ["1"]
    assert cause in found.skipped


def test_an_export_on_one_line_is_read_up_to_the_limit_and_then_names_the_remedy(read):
    assert read(export(*map(job, range(1, 501)), indent=None))("line") == [1] * 500
    assert "jq ." in read(export(*[job()] * 20_000, indent=None)).skipped


def test_squeues_json_is_not_accounting(read):
    found = read(json.dumps({"jobs": [{"job_id": 1, "submit_time": TEN}]}))
    assert "no job accounting" in found.skipped
