"""Accounting as people ordinarily have it: padded, in Slurm's own log, or in a table."""

import polars as pl
import pytest
from pytest import approx

from tests.support.accounting import by_name, sacct
from tests.support.logs import cli, jobs, write
from tests.support.needs import case, real_data

HOUR = "2024-03-01T10:00:00", "2024-03-01T11:00:00"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "core_hours"),
    [
        ("sacct-padded", 2, 20),
        ("slurm-jobcomp", 2, 16),
        ("sacct-float-ids", 2, 1808),
        ("sacct-spreadsheet", 2, 1808),
        ("sacct-json-infinity", 2, 16),
        ("xdmod-older-columns", 1, 16),
    ],
)
def test_cases(name, count, core_hours):
    found = jobs(case(name))
    assert (found["jobs"], found["core_hours"]) == (count, core_hours)
    assert cli("jobs", case(name)).err == ""


def test_earlier_xdmod_columns(tmp_path):
    assert jobs(case("xdmod-older-columns"))["gpu_hours"] == 4
    row = (case("xdmod-older-columns") / "jobs.log").read_text()
    assert jobs(write(tmp_path / "a", row.replace("|gpu:2", "").strip()))["gpu_hours"] == 4


def padded(*rows, widths=(-12, 9, 10, 19, 19, 10, 10)):
    """As sacct prints, counting bytes."""

    def cell(text, width):
        data = text.encode()
        data = data if len(data) <= abs(width) else data[: abs(width) - 1] + b"+"
        return (data.ljust(-width) if width < 0 else data.rjust(width)).decode() + " "

    header = ("JobID", "User", "JobName", "Start", "End", "AllocCPUS", "AllocTRES")
    rule = ["-" * abs(width) for width in widths]
    return ["".join(map(cell, row, widths)) for row in (header, rule, *rows)]


def test_only_a_needed_value_that_is_cut_short_rejects_a_padded_line(tmp_path):
    write(
        tmp_path / "a",
        *padded(
            ("1", "søren", "a|b 日本", *HOUR, "4", "cpu=4"),
            ("2", "alexandrina", "a name that is long", *HOUR, "2", "billing=2,cpu=2,gres/gpu=1"),
            ("123456789_1234", "ana", "fit", *HOUR, "8", "cpu=8"),
        ),
        *padded(("3", "ana", "fit", *HOUR, "1", "cpu=1"), widths=(5, 5, 7, 19, 19, 9, 9)),
    )
    listed = [(r["user"], r["name"], r["cores"], r["gpus"]) for r in jobs(tmp_path, "--list")]
    assert listed == [
        ("søren", "a|b 日本", 4, 0),
        ("alexandr+", "a name th+", 2, None),
        ("ana", "fit", 1, 0),
    ]
    out = cli("check", tmp_path).out
    assert 'a:4: warning: several may share the user "alexandr+", which sacct cut short' in out
    assert 'a:5: rejected: cannot read jobid "123456789_1+", which sacct cut short' in out
    assert "4 lines = 3 kept + 0 duplicates + 0 conflicts + 1 rejected" in out


def test_a_padded_line_that_is_half_written(tmp_path):
    text = "\n".join(padded(*((str(n), "ana", "fit", *HOUR, "128", "") for n in (1, 2))))
    (tmp_path / "a").write_text(text)
    assert jobs(tmp_path)["core_hours"] == 256
    (tmp_path / "a").write_text(text.rstrip()[:-1])
    assert (jobs(tmp_path)["core_hours"], jobs(tmp_path)["rows"]["rejected"]) == (128, 1)


def test_sacct_with_no_options_is_told_all_that_it_lacks(tmp_path):
    names = "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode "
    rule = "------------ ---------- ---------- ---------- ---------- ---------- -------- "
    row = "1                   fit      batch       chem          4  COMPLETED      0:0 "
    said = cli("jobs", write(tmp_path / "a", names, rule, row)).err
    assert "without Start and End. Export it again with: SLURM_TIME_FORMAT=%s sacct -a -D" in said


def test_steps_alone_are_named_as_the_cause(tmp_path):
    file = sacct(tmp_path / "a", "JobID|Start|End|NCPUS", "1.batch|@10:00|@11:00|4")
    assert "the rows are all job steps" in cli("jobs", file).err


def test_float_ids_beside_steps(tmp_path):
    rows = (
        f"{id},{user},{','.join(HOUR)},4" for id, user in (("7.0", "ana"), ("7.0", ""), ("7.1", ""))
    )
    found = jobs(write(tmp_path / "a", "JobID,User,Start,End,NCPUS", *rows))
    assert (found["jobs"], found["core_hours"], found["kept_as"]["steps"]) == (1, 4, 2)


JOBCOMP = (case("slurm-jobcomp") / "jobcomp.log").read_text().splitlines()


def test_every_value_of_a_jobcomp_line(tmp_path):
    line = JOBCOMP[0].replace("mesh two", "a Account=x JobState=b").replace("node=2", "gres/gpu=3")
    line = line.replace(" Derived", " ArrayJobId=9 ArrayTaskId=4 Derived")
    [run] = jobs(write(tmp_path / "a", line.replace("=COMPLETED", "=PENDING")), "--list")
    expected = {"id": "9_4", "name": "a Account=x JobState=b", "user": "ana", "group": "lab"}
    expected |= {"account": "wind", "queue": "work", "state": "REQUEUED", "cluster": None}
    expected |= {"cores": 8, "nodes": 2, "gpus": 3, "wait_seconds": 3600}
    expected |= {"time_limit_seconds": 4 * 3600, "memory_requested_bytes": 8 << 30}
    assert {key: run[key] for key in expected} == expected


def test_jobcomp_of_an_old_release_and_damaged_lines(tmp_path):
    old = JOBCOMP[0].partition(" ReservationName")[0]
    found = jobs(write(tmp_path / "a", old, old.replace("JobId=1", "JobId=2"), old[:90], old + old))
    assert (found["core_hours"], found["gpu_hours"], found["rows"]["rejected"]) == (32, None, 2)


def test_jobcomp_as_csv(tmp_path):
    header = "JobId,UserId,GroupId,Name,JobState,Partition,TimeLimit,StartTime,EndTime,NodeList"
    row = f'1,ana(1001),lab(100),fit,COMPLETED,work,240,{",".join(HOUR)},"n[1,3]",2,8'
    file = write(tmp_path / "a", f"{header},NodeCnt,ProcCnt", row, row)
    found = jobs(file, "--by", "user")
    assert (by_name(found), found["time_limit_efficiency_percent"]) == ({"ana": 8}, 25)
    for saved in ([f'"{x}",,' for x in JOBCOMP], [x.strip().replace(" ", ",") for x in JOBCOMP]):
        assert jobs(write(file, *saved))["core_hours"] == 16


@pytest.mark.slow
def test_eagle_as_csv_as_parquet_and_twice(tmp_path):
    source = real_data("job-tables/eagle.csv")
    table = pl.read_csv(source, try_parse_dates=True)
    table.with_columns(
        pl.col("user").cast(pl.Categorical), run_time=pl.duration(seconds="run_time")
    ).write_parquet(tmp_path / "jobs.parquet")
    for paths in ([source], [tmp_path], [source, tmp_path]):
        found = jobs(*paths)
        assert (found["jobs"], found["users"]) == (1000, 15)
        assert found["core_hours"] == approx(113_557.3, abs=0.05)
        assert (found["rows"]["kept"], found["rows"]["conflicts"]) == (1000, 0)
    assert "#" not in "".join(run["id"] for run in jobs(source, "--list"))


@pytest.mark.parametrize(
    "header",
    [
        "job_id,username,start_time,end_time,num_cores",
        "Job ID;Owner;Started;Finished;CPUs",
        "id\tuser\ttime_start\ttime_end\tprocessors",
        '"JobNumber","User Name","Start Time","End Time","Slots"',
    ],
)
def test_other_names_for_columns(tmp_path, header):
    mark = next(mark for mark in ",;\t" if mark in header)
    rows = [mark.join((id, "ana", *HOUR, "4")) for id in ("12.head", "a-b", "12.4")]
    found = jobs(write(tmp_path / "a", header, *rows[:2], header, rows[2]), "--by", "user")
    assert (found["jobs"], by_name(found), found["rows"]["lines"]) == (3, {"ana": 12}, 3)


def test_a_table_with_a_quoted_line_break_and_a_decimal_comma(tmp_path):
    header = "job_id;user;start_time;end_time;cores;wallclock_req;work_dir;name;note"
    row = f'1;ana;{";".join(HOUR)};4;7200,0;here;"two\nlines";x'
    [run] = jobs(write(tmp_path / "a", header, row), "--list")
    assert (run["name"], run["core_hours"], run["time_limit_seconds"]) == ("two\nlines", 4, 7200)


def test_a_job_table_in_parquet_is_no_gpu_history(tmp_path):
    columns = ("job_id", "username", "start_time", "end_time", "num_cores", "gpus")
    pl.DataFrame([(1, "ana", *HOUR, 4, 2)], columns, orient="row").write_parquet(tmp_path / "a")
    assert [jobs(tmp_path)[key] for key in ("core_hours", "gpu_hours")] == [4, 2]


def test_a_length_with_no_unit_is_not_guessed(tmp_path):
    header = "job_id,user,start_time,end_time,cores,run_time,time_limit"
    found = jobs(write(tmp_path / "a", header, f"1,ana,{','.join(HOUR)},4,60,120"))
    assert (found["core_hours"], found["time_limit_efficiency_percent"]) == (4, None)
    write(tmp_path / "a", "job_id,user,start_time,cores,run_time", f"1,ana,{HOUR[0]},4,60")
    assert "a job table without End" in cli("jobs", tmp_path).err


def test_a_list_of_events_is_no_job_table(tmp_path):
    file = write(tmp_path / "a", "id,start,end,status,cores", f"1,{','.join(HOUR)},done,64")
    assert cli("jobs", file).code == 2


def test_a_list_of_runs_reads_back_and_never_displaces_accounting(tmp_path):
    (tmp_path / "runs.csv").write_text(cli("jobs", case("pbs-suspended"), "--list", "--csv").out)
    assert jobs(tmp_path)["core_hours"] == 16
    both = cli("jobs", tmp_path, case("pbs-suspended"), "--json")
    assert '"lines": 6' in both.out and "an export of runs, passed over" in both.err


def test_an_swf_header_gives_the_zone():
    trace = real_data("traces/kth-sp2.swf.gz")
    found = jobs(trace, "--by", "month")
    assert found["timezone"] == "Europe/Stockholm"
    assert by_name(found)["1997-03"] == approx(56_981, abs=0.5)
    assert jobs(trace, "--timezone", "UTC")["timezone"] == "UTC"


def test_allocated_cores_come_before_those_asked_for(tmp_path):
    header = "job_id,user,start_time,end_time,cpus_req,allocated_cpus"
    assert jobs(write(tmp_path / "a", header, f"1,ana,{','.join(HOUR)},4,8"))["core_hours"] == 8


def test_lengths_as_pandas_writes_them(tmp_path):
    header = "job_id,user,start_time,run_time,cpus,state"
    path = write(tmp_path / "a", header, f"1,ana,{HOUR[0]},1 days 01:00:00,4,node-fail")
    assert jobs(path)["lost_core_hours"] == 100


def test_a_state_that_is_a_number_is_unknown_and_its_hours_count(tmp_path):
    header = "job_id,user,start_time,end_time,cpus,status"
    path = write(tmp_path / "a", header, f"1,ana,{','.join(HOUR)},4,3")
    assert jobs(path)["core_hours"] == 4
    assert 'the state "CODE_3" is not known' in cli("check", path).out


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_epochs_in_microseconds(tmp_path, form):
    start, end = 1_709_287_200_000_000, 1_709_290_800_000_000
    table = pl.DataFrame({"job_id": 1, "start_time": start, "end_time": end, "cpus": 4})
    getattr(table, f"write_{form}")(tmp_path / "a")
    found = jobs(tmp_path)
    assert (found["core_hours"], found["from"], found["to"]) == (4, *HOUR)


@pytest.mark.slow
@pytest.mark.parametrize("none", ["-1", "-1.0", "0", "0.0"])
def test_a_start_that_stands_for_none(tmp_path, none):
    rows = "1,1709287200,1709290800,4", f"2,{none},1709290800,4"
    write(tmp_path / "a", "job_id,start_time,end_time,cpus", *rows)
    starts = {r["id"]: r["start"] for r in jobs(tmp_path, "--list")}
    assert starts == {"1": f"{HOUR[0]}+00:00", "2": None}
    assert cli("jobs", tmp_path).err == ""
