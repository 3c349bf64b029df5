"""Faults that users of other tools reported. All times are on 1 March 2024, unless given."""

import json

import pytest

from tests.support.accounting import by_name, sacct
from tests.support.logs import cli, jobs, summary, write


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "jobs.txt"


def listed(*arguments):
    return {row["id"]: row for row in jobs("--list", *arguments)}


def test_a_line_break_in_a_job_name(log):
    header = "JobID|User|Start|End|NCPUS|JobName"
    rows = ["11|ana|@10:00|@11:00|4|mesh", "", "12|ben|@10:00|@11:00|2|first half", "second half"]
    found = jobs(sacct(log, header, *rows, "13|ana|@10:00|@11:00|1|post"))
    assert (found["jobs"], found["core_hours"], found["rows"]["lines"]) == (3, 7, 4)
    assert "jobs.txt:5: " in cli("check", log).out


def test_the_delimiter_in_a_job_name(log):
    sacct(log, "JobID|JobName|User|Start|End|NCPUS", "21|sort|uniq|ana|@10:00|@12:00|8")
    job = listed(log)["21"]
    assert (job["name"], job["user"], job["core_hours"]) == ("sort|uniq", "ana", 16)


def test_two_free_text_columns_make_a_stray_delimiter_ambiguous(log):
    header = "JobID|JobName|User|Comment|Start|End|NCPUS"
    sacct(log, header, "21|a|b|c|d|@10:00|@12:00|8", "22|a|ana|c|@10:00|@11:00|1")
    assert jobs(log)["core_hours"] == 1
    assert "jobs.txt:2: rejected" in (said := cli("check", log).out)
    assert "ambiguous" in said


def test_grid_engine_with_shifted_columns_invalid_bytes_and_zero_times(tmp_path):
    rest = b":0" * 17 + b":NONE:dept:smp:4:0:0:0:0:NONE:0:NONE:0:0:0\n"
    ran = b":sge:0:1709283600:1709287200:1709290800:0:0:3600" + rest
    never = b":sge:0:1709283600:0:0:26:0:0" + rest
    starts = (b"lab\xff:ana:fit:41" + ran, b"lab:ben:fit:42" + never, b"lab:ben:x:y:43" + ran)
    (file := tmp_path / "accounting").write_bytes(b"".join(b"all.q:n1:" + s for s in starts))
    found = listed(file)
    assert (found["41"]["core_hours"], found["41"]["group"]) == (4, "lab\ufffd")
    assert (found["42"]["core_hours"], found["42"]["start"], found["42"]["end"]) == (0, None, None)
    assert (found["43"]["core_hours"], found["43"]["name"]) == (4, "x:y")
    assert jobs(file)["first_start"] == "2024-03-01T10:00:00"


def test_words_where_times_and_states_should_be(log):
    header = "JobID|Submit|Start|End|State|NCPUS|NodeList"
    sacct(log, header, "61|@09:00|None|@09:30|CANCELLED by 1001|64|None assigned")
    found, job = jobs(log, "--by", "state"), listed(log)["61"]
    assert (found["core_hours"], by_name(found, "jobs")) == (0, {"CANCELLED": 1})
    assert (job["start"], job["wait_seconds"]) == (None, None)
    assert not job["nodes"]


def test_gpu_counts_with_a_type(log):
    both, typed = "cpu=8,gres/gpu:l40=2,gres/gpu=2,node=1", "cpu=8,gres/gpu:l40=1,node=1"
    sacct(log, "JobID|Start|End|AllocTRES", f"71|@10:00|@11:00|{both}", f"72|@10:00|@11:00|{typed}")
    assert jobs(log)["gpu_hours"] == 3
    assert {job["gpu_type"] for job in listed(log).values()} == {"l40"}


def test_no_gpu_column_is_not_zero_gpu_hours(log):
    sacct(log, "JobID|Start|End|NCPUS", "71|@10:00|@11:00|8")
    found = jobs(log)
    for key in ("gpu_hours", "users", "cpu_efficiency_percent", "memory_efficiency_percent"):
        assert found[key] is None
    assert "GPU" not in cli("jobs", log).out
    assert "not recorded" in cli("query", log, "--metric", "gpu_hours").out


@pytest.mark.parametrize("exports", [["march"], ["march", "april"]])
def test_a_job_that_spans_month_end(tmp_path, exports):
    row = "81|2024-03-31T21:00:00|2024-03-31T22:00:00|2024-04-01T03:00:00|10"
    for name in exports:
        write(tmp_path / name, "JobID|Submit|Start|End|NCPUS", row)
    found = jobs(tmp_path, "--by", "month")
    assert by_name(found) == {"2024-03": 20, "2024-04": 30}
    assert by_name(found, "jobs") == {"2024-03": 0, "2024-04": 1}
    assert found["rows"]["duplicates"] == len(exports) - 1
    assert jobs(tmp_path, "--from", "2024-03-01", "--to", "2024-03-31")["core_hours"] == 20
    assert jobs(tmp_path, "--from", "2024-04-01")["core_hours"] == 30


def test_suspended_time(log):
    header = "JobID|Start|End|Elapsed|NCPUS"
    sacct(log, header, "101|@08:00|@12:00|02:00:00|4", "102|@09:00|@11:00|02:00:00|4")
    assert jobs(log)["core_hours"] == 16
    found = summary(log, "--cores", 4)
    assert (found["core_hours"], found["utilization_percent"]) == (16, 100)
    assert "suspended" in cli("summary", log, "--cores", 4).err


def test_a_job_with_no_end(log):
    lost = "111|2024-01-05T00:00:00|Unknown|RUNNING|02:00:00|4"
    whole = "112|2024-03-01T00:00:00|2024-03-02T00:00:00|COMPLETED|2-00:00:00|4"
    write(log, "JobID|Start|End|State|Timelimit|NCPUS", lost, whole)
    day = ("--from", "2024-03-01", "--to", "2024-03-01")
    found = summary(log, *day, "--cores", 4)
    assert (found["core_hours"], found["utilization_percent"]) == (96, 100)
    assert [jobs(log, *day)[key] for key in ("jobs", "core_hours", "running_core_hours")] == [
        1,
        96,
        0,
    ]
    _, out, err = cli("jobs", log, "--json")
    assert (json.loads(out)["running_core_hours"], json.loads(out)["runaways"]) == (8, ["111"])
    assert "1 likely runaway" in err and "111" in err


def test_excess_is_flagged_and_never_clipped(log):
    sacct(log, "JobID|Start|End|NCPUS", "1|@10:00|@11:00|4", "2|@10:00|@11:00|4")
    _, out, err = cli("summary", log, "--cores", 4, "--json")
    assert json.loads(out)["utilization_percent"] == 200
    assert "200.0% of capacity" in err


def test_pending_cores_are_demand_only(log):
    header = "JobID|Partition|Start|End|State|NCPUS|NodeList"
    pending = "122|short,long|Unknown|Unknown|PENDING|512|None assigned"
    sacct(log, header, "121|short|@10:00|@11:00|COMPLETED|8|n1", pending)
    found = jobs(log, "--by", "queue")
    assert (found["jobs"], found["running_core_hours"], by_name(found)) == (1, 0, {"short": 8})
    assert found["unfinished"]["waiting_cores"] == 512
    assert summary(log)["max"]["cpu_used"] == 8
