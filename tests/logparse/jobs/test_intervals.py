"""Suspension, released nodes, checkpoints and resizing: what a run held, and when."""

import json
from datetime import UTC, datetime

import pytest
from pytest import approx

from clusteruse.questions.jobs import histogram, waits
from clusteruse.windows import find_window
from tests.logparse.jobs import test_gridengine as gridengine
from tests.logparse.jobs import test_lsf as lsf
from tests.support.accounting import by_name, sacct
from tests.support.job_records import HOUR, TEN
from tests.support.logs import cli, jobs, load, summary, write
from tests.support.needs import case, real_data


def epoch(hour):
    return TEN + round((hour - 10) * HOUR)


def pbs(hour, type, message="", id=1, ahead=-7):
    """A line at that hour of UTC, stamped by a server that is seven hours behind."""
    stamp = datetime.fromtimestamp(epoch(hour + ahead), UTC)
    return f"{stamp:%m/%d/%Y %H:%M:%S};{type};{id}.head;{message}"


def held(start=8, cores=4, gpus=None, limit=10):
    asked = f"Resource_List.ngpus={gpus} " * bool(gpus) + f"Resource_List.walltime={limit}:00:00"
    return (
        f"user=ana project=p jobname=run queue=q ctime={epoch(7)} qtime={epoch(7)} "
        f"start={epoch(start)} exec_host=n1/0*{cores} exec_vnode=(n1:ncpus={cores}) {asked}"
    )


def ended(hour, walltime, type="E", cpu=1, runs=1, **run):
    used = f"resources_used.cput={cpu}:00:00 resources_used.walltime={walltime}:00:00"
    return pbs(hour, type, f"{held(**run)} end={epoch(hour)} Exit_status=0 {used} run_count={runs}")


def cores_by_hour(path):
    rows = cli("export", path, "--every", "1h", "--format", "csv").out.splitlines()
    at = rows[0].split(",").index("cpu_used")
    return [float(row.split(",")[at]) for row in rows[1:]]


def wait_hours(path):
    runs = load(path).runs()
    found = waits(runs, find_window(runs, "all", None, None), "user").frame
    return [
        (count, median / HOUR) for count, median in found.select("waits", "wait_median_s").rows()
    ]


def test_a_suspended_job_holds_nothing():
    found = jobs(case("pbs-suspended"))
    assert (found["jobs"], found["core_hours"], found["cpu_efficiency_percent"]) == (2, 16, 100)
    assert found["time_limit_efficiency_percent"] == approx(100 * 4 / 12)
    assert summary(case("pbs-suspended"))["max"]["cpu_used"] == 4
    assert summary(case("pbs-suspended"))["max"]["jobs_running"] == 1


@pytest.mark.slow
def test_a_run_in_intervals_is_one_row_one_wait_and_one_job():
    listed = jobs(case("pbs-suspended"), "--list")
    assert [(r["id"], r["core_hours"], r["run_seconds"]) for r in listed] == [
        ("1", 8, 7200),
        ("2", 8, 7200),
    ]
    runs = load(case("pbs-suspended")).runs()
    window = find_window(runs, "all", None, None)
    counted = {by: histogram(runs, window, by) for by in ("size", "run_time", "wait")}
    assert [sum(classes.values()) for classes in counted.values()] == [2, 2, 2]
    assert counted["run_time"]["1-4 h"] == 2
    early, late = (
        jobs(case("pbs-suspended"), "--user", "ana", flag, "2024-03-01 10:00")
        for flag in ("--to", "--from")
    )
    assert [(w["jobs"], w["core_hours"]) for w in (early, late)] == [(0, 4), (1, 4)]


def test_released_nodes():
    found = jobs(case("pbs-released-nodes"), "--by", "user")
    assert by_name(found) == {"ana": 24, "ben": 24}
    assert cores_by_hour(case("pbs-released-nodes")) == [12] * 4
    assert jobs(case("pbs-released-nodes"), "--list")[0]["cores"] == 12


def test_a_checkpointed_job_is_one_run():
    found = jobs(case("pbs-checkpoint"))
    assert (found["jobs"], found["core_hours"], found["cpu_efficiency_percent"]) == (1, 96, 100)
    assert found["first_start"] == "2026-09-21T14:13:20"
    assert cli("jobs", case("pbs-checkpoint")).err == ""


START, Z, R = pbs(8, "S", held()), pbs(9, "z", "resources_used.walltime=01:00:00"), pbs(11, "r")
SMALLER = held(cores=1) + " run_count=1"
HISTORIES = {
    "suspended": ([START, Z, R, ended(12, 2)], [4, 0, 0, 4]),
    "twice": ([START, Z, pbs(10, "r"), pbs(11, "z"), pbs(12, "r"), ended(13, 3)], [4, 0, 4, 0, 4]),
    "no S": ([Z, R, ended(12, 2)], [4, 0, 0, 4]),
    "no z": ([START, R, ended(12, 2)], [4, 0, 0, 4]),
    "no r": ([START, Z, ended(12, 2)], [4, 0, 0, 4]),
    "deleted while suspended": ([START, Z, pbs(12, "D"), ended(12, 1)], [4, 0, 0, 0]),
    "rerun while suspended": (
        [START, Z, ended(10, 1, "R"), pbs(10, "S", held(10)), ended(12, 2, start=10, runs=2)],
        [4, 0, 4, 4],
    ),
    "keeps two cores": (
        [START, pbs(9, "z", "resources_released=(n1:ncpus=2)"), R, ended(12, 2)],
        [4, 2, 2, 4],
    ),
    "released": ([START, pbs(9, "u", held()), pbs(9, "c", SMALLER), ended(11, 3)], [4, 1, 1]),
    "no c": ([pbs(11, "e", f"{SMALLER} resources_used.walltime=2:00:00"), ended(11, 3)], [4, 1, 1]),
    "released, then suspended": (
        [START, pbs(9, "c", SMALLER), pbs(10, "z"), R, ended(12, 3)],
        [4, 1, 0, 1],
    ),
    "pruned": ([START, pbs(9, "s", SMALLER), ended(11, 3, cores=1)], [4, 1, 1]),
    "two checkpoints": (
        [START, pbs(9, "C"), pbs(10, "T"), pbs(11, "C"), pbs(12, "T"), ended(13, 3, start=12)],
        [4, 0, 4, 0, 4],
    ),
    "Torque keeps the start": (
        [START, pbs(9, "C", "Checkpointed and held"), pbs(11, "T", "Restart"), ended(12, 2)],
        [4, 0, 0, 4],
    ),
    "Torque goes on": ([START, pbs(9, "C", "Checkpointed"), ended(11, 3)], [4, 4, 4]),
    "checkpointed and moved": (
        [START, pbs(9, "C"), ended(9, 1, "R"), pbs(10, "T"), ended(11, 2, start=10, runs=2)],
        [4, 0, 4],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HISTORIES)
@pytest.mark.parametrize("layout", ["one file", "a file for each line", "copied"])
def test_what_a_pbs_run_held_in_each_hour(tmp_path, name, layout):
    lines, cores = HISTORIES[name]
    if layout == "a file for each line":
        for number, line in enumerate(lines):
            write(tmp_path / str(number), line)
    for file in {"one file": "a", "copied": "ab"}.get(layout, ""):
        write(tmp_path / file, *lines)
    found = jobs(tmp_path)
    assert (found["core_hours"], found["running_core_hours"]) == (sum(cores), 0)
    assert found["jobs"] == sum(";E;" in line or ";R;" in line for line in lines)
    assert cores_by_hour(tmp_path) == cores
    said = cli("jobs", tmp_path).err
    assert "earlier sizes are not in the logs" in said if name == "no c" else said == ""


def test_gpus_that_a_suspended_job_keeps_or_a_smaller_one_gives_up(tmp_path):
    only_cores = pbs(9, "z", "resources_released=(n1:ncpus=4)")
    kept = jobs(write(tmp_path / "a", only_cores, R, ended(12, 2, gpus=2)))
    assert (kept["core_hours"], kept["gpu_hours"]) == (8, 8)
    assert jobs(write(tmp_path / "a", Z, R, ended(12, 2, gpus=2)))["gpu_hours"] == 4
    assert jobs(write(tmp_path / "a", pbs(9, "c", SMALLER), ended(12, 4, gpus=2)))["gpu_hours"] == 2


@pytest.mark.slow
def test_unfinished_pbs_jobs(tmp_path):
    later = pbs(40, "S", held(40), id=2)
    paused = jobs(write(tmp_path / "a", START, Z, later))
    assert (paused["running_core_hours"], paused["runaways"]) == (4, [])
    assert paused["unfinished"]["running_jobs"] == 1  # the later one
    resumed = jobs(write(tmp_path / "a", START, Z, pbs(38, "r"), later))
    assert (resumed["running_core_hours"], resumed["runaways"]) == (12, [])
    smaller = jobs(write(tmp_path / "a", START, pbs(9, "c", SMALLER), pbs(10, "S", held(10), id=2)))
    assert (smaller["running_core_hours"], smaller["unfinished"]["running_cores"]) == (5, 5)
    assert jobs(write(tmp_path / "a", START, later))["runaways"] == ["1"]
    longer = jobs(
        write(tmp_path / "a", START, pbs(9, "a", "Resource_List.walltime=48:00:00"), later)
    )
    assert (longer["running_core_hours"], longer["runaways"]) == (4 * 32, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "core_hours", "warning"),
    [
        ([pbs(10, "T"), ended(11, 6, start=10, runs=2)], 4, "a:2: warning: restarted from a check"),
        ([ended(12, 2)], 16, "a:1: warning: the walltime used is 2.0 h less"),
        ([pbs(9, "X", "new"), pbs(9, "X"), ended(9, 1)], 4, "record type X is not known"),
        ([ended(9, 1).replace("status=0", "status=-77")], 4, "Exit_status -77 is not known"),
    ],
)
def test_what_cannot_be_followed_is_named(tmp_path, lines, core_hours, warning):
    assert jobs(write(tmp_path / "a", *lines))["core_hours"] == core_hours
    assert warning in cli("check", tmp_path).out


@pytest.mark.parametrize("apart", [False, True])
def test_an_attempt_with_no_end_is_named(tmp_path, apart):
    first, *rest = (case("torque-requeue") / "20260921").read_text().splitlines()
    write(tmp_path / "1", first, *([] if apart else rest))
    write(tmp_path / "2", *(rest if apart else []))
    assert "1:1: warning: this attempt of job 1 has no end" in cli("check", tmp_path).out
    [run] = jobs(tmp_path, "--list")
    assert (run["core_hours"], run["wait_seconds"]) == (16, None)


def test_a_live_openpbs():
    found = jobs(real_data("openpbs-live/accounting"))
    assert (found["jobs"], found["core_hours"] * HOUR) == (13, approx(1310))
    assert cli("jobs", real_data("openpbs-live/accounting")).err == ""


def test_a_slurm_job_cancelled_in_the_queue_never_started():
    found = jobs(case("sacct-cancelled-in-queue"))
    assert (found["jobs"], found["time_limit_efficiency_percent"]) == (3, approx(100 / 24))
    assert wait_hours(case("sacct-cancelled-in-queue")) == [(1, 1 / 60)]


def test_a_cancelled_job_may_keep_the_start_that_was_planned(tmp_path):
    header = "JobID|State|Submit|Start|End|Elapsed|NCPUS"
    file = sacct(tmp_path / "a", header, "1|CANCELLED|@08:00|@20:00|@09:00|00:00:00|4")
    assert [(run["start"], run["core_hours"]) for run in jobs(file, "--list")] == [(None, 0)]


def test_a_resized_slurm_job_is_one_run():
    found = jobs(case("sacct-resized"), "--by", "state")
    assert (found["jobs"], by_name(found)) == (1, {"COMPLETED": 24})
    assert found["time_limit_efficiency_percent"] == approx(100 * 2 / 24)
    assert wait_hours(case("sacct-resized")) == [(1, 2)]


def test_sizes_in_several_exports(tmp_path):
    header = "JobID|State|Submit|Start|End|Elapsed|NCPUS|TotalCPU"
    sacct(tmp_path / "a", header, "1|RUNNING|@07:00|@08:00|Unknown|00:30:00|8|00:00:00")
    first = "1|RESIZING|@07:00|@08:00|@09:00|01:00:00|8|04:00:00"
    sacct(tmp_path / "b", header, first, "1|RUNNING|@09:00|@09:00|Unknown|01:00:00|4|00:00:00")
    running = jobs(tmp_path)
    assert (running["jobs"], running["running_core_hours"]) == (0, 12)
    assert running["unfinished"]["running_cores"] == 4
    second = "1|RESIZING|@09:00|@09:00|@11:00|01:00:00|4|02:00:00"  # suspended for half of it
    sacct(
        tmp_path / "c", header, first, second, "1|FAILED|@11:00|@11:00|@12:00|01:00:00|2|01:00:00"
    )
    found = jobs(tmp_path)
    assert (found["jobs"], found["lost_core_hours"], found["cpu_efficiency_percent"]) == (1, 14, 50)
    assert cores_by_hour(tmp_path) == [8, 2, 2, 2]
    assert found["kept_as"] == {"runs": 1, "steps": 0, "merged": 4, "informational": 0}
    assert cli("jobs", tmp_path).err == ""


def test_a_federated_job_counts_where_it_ran(tmp_path):
    rows = ("1|east|REVOKED|@08:00|@09:00|@09:00|4", "1|west|COMPLETED|@08:00|@09:00|@10:00|4")
    found = jobs(sacct(tmp_path / "a", "JobID|Cluster|State|Submit|Start|End|NCPUS", *rows))
    assert (found["jobs"], found["core_hours"], found["kept_as"]["informational"]) == (1, 4, 1)


def test_a_running_job_counts_up_to_its_elapsed(tmp_path):
    header = "JobID|State|Start|End|ElapsedRaw|NCPUS"
    rows = ("1|RUNNING|@08:00|Unknown|10800|2", "2|COMPLETED|@08:00|@09:00|3600|1")
    found = jobs(sacct(tmp_path / "a", header, *rows, "3|RUNNING|@08:00|Unknown|3600|10"))
    assert (found["running_core_hours"], found["to"]) == (2 * 3 + 10, "2024-03-01T11:00:00")
    # A later export that no longer lists them says nothing more of them.
    sacct(tmp_path / "b", header, "4|COMPLETED|@12:00|@13:00|3600|1")
    assert jobs(tmp_path)["running_core_hours"] == 16
    assert jobs(tmp_path, "--from", "2024-03-01 11:00")["running_core_hours"] == 0


def test_a_runaways_elapsed_does_not_stretch_the_data(tmp_path):
    header = "JobID|State|Start|End|Elapsed|Timelimit|NCPUS"
    found = jobs(sacct(tmp_path / "a", header, "1|RUNNING|@08:00|Unknown|400-00:00:00|02:00:00|2"))
    assert (found["running_core_hours"], found["runaways"]) == (4, ["1"])
    assert found["to"] == "2024-03-01T10:00:00"


def test_an_unknown_slurm_state_is_named(tmp_path):
    rows = (f"{n}|MELTED|@08:00|@09:00|4" for n in range(3))
    assert jobs(sacct(tmp_path / "a", "JobID|State|Start|End|NCPUS", *rows))["core_hours"] == 12
    warning = 'a:2: warning: the state "MELTED" is not known; its hours count, and not as lost'
    assert f"{warning} (and 2 more like it)\n" in cli("check", tmp_path).out


def test_a_job_deleted_in_grid_engine_is_cancelled():
    found = jobs(case("ocs-deleted"), "--by", "state")
    assert (by_name(found), found["lost_core_hours"]) == ({"COMPLETED": 8, "CANCELLED": 8}, 0)


@pytest.mark.parametrize(
    ("line", "state"),
    [
        (gridengine.json_line(failed=100, exit_status=137, deleted_by="execd@n1"), "FAILED"),
        (gridengine.json_line(failed=25, exit_status=137, deleted_by="ana@login"), "REQUEUED"),
        (gridengine.line(failed=100, exit=137) + ":NONE:ana@login:0:0", "CANCELLED"),
        (gridengine.line(failed=22), "NODE_FAIL"),
        (lsf.line(status=32, cause=1), "PREEMPTED"),
        (lsf.line(status=32, cause=31), "REQUEUED"),
    ],
)
def test_causes_of_an_end(tmp_path, line, state):
    assert jobs(write(tmp_path / "a", line), "--list")[0]["state"] == state


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([gridengine.line(failed=77)], "failed code 77 is not known"),
        ([lsf.line(status=32, cause=77)], "exit reason 77 is not known"),
        ([lsf.line(), f'"JOB_NEWS" "10.1" {TEN} 41'], "record type JOB_NEWS is not known"),
        (
            ["; UnixStartTime: 1709287200", "1 0 0 60 4 -1 -1 4 60 -1 7 1 1 -1 1 -1 -1 -1"],
            "status 7",
        ),
    ],
)
def test_unknown_codes_are_named(tmp_path, lines, warning):
    assert jobs(write(tmp_path / "a", *lines))["jobs"] == 1
    assert warning in cli("check", tmp_path).out


@pytest.mark.parametrize("times", [f"{TEN}", f"{TEN} {TEN}"])
def test_a_resized_lsf_job(tmp_path, times):
    resize = f'"JOB_RESIZE" "10.1" {TEN + HOUR} 41 0 {TEN} 1001 "ana" 0 {times} 1 "2*n1" 1 "6*n2"'
    finish = lsf.line(end=TEN + 2 * HOUR).replace('"" 3600 "/home"', '"" 7200 "/home"')
    assert cores_by_hour(write(tmp_path / "a", resize, finish)) == [2, 8]


def test_a_suspended_lsf_job_counts_for_its_run_time(tmp_path):
    assert jobs(write(tmp_path / "a", lsf.line(end=TEN + 3 * HOUR)))["core_hours"] == 8


def test_a_suspension_across_a_change_of_the_clocks(tmp_path, monkeypatch):
    """Los Angeles went from -8 to -7 at 10:00 UTC on 10 March 2024."""
    day = (datetime(2024, 3, 10, tzinfo=UTC).timestamp() - epoch(0)) / HOUR
    run = held(start=day + 2, limit=20).replace(str(epoch(7)), str(epoch(day)))
    used = "Exit_status=0 resources_used.walltime=08:00:00 run_count=1"
    path = write(
        tmp_path / "a",
        pbs(day + 2, "S", run, ahead=-8),
        pbs(day + 9, "z", ahead=-8),
        pbs(day + 11, "r"),
        pbs(day + 12, "E", f"{run} end={epoch(day + 12)} {used}"),
    )
    assert "a:2: warning: the clocks changed near this line" in cli("check", path).out
    write(tmp_path / "clusteruse.toml", 'timezone = "America/Los_Angeles"')
    monkeypatch.chdir(tmp_path)
    assert jobs(path)["core_hours"] == 32
    assert "warning" not in cli("check", path).out


def test_a_job_that_is_resized_in_the_second_of_its_start_keeps_its_wait(tmp_path):
    path = sacct(
        tmp_path / "a",
        "JobID|State|Submit|Start|End|ElapsedRaw|NCPUS",
        "1|COMPLETED|@09:00|@09:00|@13:00|14400|8",
        "1|RESIZING|@08:00|@09:00|@09:00|0|32",
    )
    assert [(r["core_hours"], r["wait_seconds"]) for r in jobs(path, "--list")] == [(32, HOUR)]
    assert cli("jobs", path).err == ""


@pytest.mark.parametrize(
    ("header", "ran", "left"),
    [("AllocTRES", "cpu=4", ""), ("State|NodeList", "COMPLETED|n1", "CANCELLED|")],
)
def test_a_job_that_was_given_nothing_has_no_wait(tmp_path, header, ran, left):
    rows = f"1|@08:00|@09:00|@10:00|4|{ran}", f"2|@08:00|@12:00|@12:00|4|{left}"
    path = sacct(tmp_path / "a", f"JobID|Submit|Start|End|NCPUS|{header}", *rows)
    assert {r["id"]: r["wait_seconds"] for r in jobs(path, "--list")} == {"1": HOUR, "2": None}


@pytest.mark.parametrize("times", [{"end": TEN + 9000 * HOUR}, {"start": 300}])
def test_grid_engine_counts_its_wallclock_where_a_time_is_far_off(tmp_path, times):
    path = write(tmp_path / "a", gridengine.line(), gridengine.line(id=42, **times))
    assert jobs(path)["core_hours"] == approx(8)
    assert "a:2: warning" in cli("check", path).out


def test_an_end_a_year_late_and_a_running_job_from_before_its_submission(tmp_path):
    path = sacct(
        tmp_path / "a",
        "JobID|State|Submit|Start|End|ElapsedRaw|NCPUS",
        "1|COMPLETED|@08:00|@09:00|2025-06-01T00:00:00|3600|4",
        "2|RUNNING|@08:00|2020-01-01T00:00:00|Unknown|3600|4",
    )
    found, listed = jobs(path), cli("check", path).out
    assert (found["core_hours"], found["running_core_hours"]) == (approx(4), 0)
    assert "a:2: warning: it ran for over 30 days less" in listed
    assert "a:3: rejected: the job starts days before it was submitted" in listed


LATE = 9000  # hours


@pytest.mark.slow
@pytest.mark.parametrize("copies", ["a", "ab"])
@pytest.mark.parametrize(
    "lines",
    [
        ["JobID|Start|End|ElapsedRaw|NCPUS", f"1|{TEN}|{epoch(LATE)}|3600|4"],
        ["JobID|Start|End|ElapsedRaw|NCPUS|Suspended", f"1|{TEN}|{epoch(LATE)}|3600|4|00:00:00"],
        [gridengine.line(end=epoch(LATE))],
        [ended(LATE, 1, start=10)],
    ],
    ids=["sacct", "never suspended", "gridengine", "pbs"],
)
def test_an_end_far_past_the_recorded_length_is_start_plus_length(tmp_path, lines, copies):
    for file in copies:
        write(tmp_path / file, *lines)
    found = jobs(tmp_path)
    assert (found["core_hours"], found["to"]) == (4, "2024-03-01T11:00:00")
    assert cli("check", tmp_path).out.count("the end is taken as the start and") == 1


@pytest.mark.slow
def test_a_long_suspension_keeps_its_end(tmp_path):
    end, pause = TEN + HOUR + 40 * 86_400, 40 * 86_400
    header, row = "JobID|Start|End|ElapsedRaw|NCPUS", f"1|{TEN}|{end}|3600|4"
    job = {
        "job_id": 1,
        "allocation_nodes": 1,
        "time": {"start": TEN, "end": end, "elapsed": HOUR, "suspended": pause},
        "tres": {"allocated": [{"type": "cpu", "count": 4}]},
    }
    write(tmp_path / "text", f"{header}|Suspended", f"{row}|40-00:00:00")
    write(tmp_path / "json", json.dumps({"jobs": [job]}))
    write(
        tmp_path / "pbs",
        pbs(10, "S", held(10)),
        pbs(10.5, "z"),
        pbs(970.5, "r"),
        ended(971, 1, start=10),
    )
    for name in ("text", "json", "pbs"):
        found = jobs(tmp_path / name)
        assert (found["core_hours"], found["to"]) == (approx(4), "2024-04-10T11:00:00")
        assert cli("jobs", tmp_path / name).err == ""


def test_an_unreadable_suspended_costs_no_run_that_has_its_elapsed(tmp_path):
    path = sacct(
        tmp_path / "a", "JobID|Start|End|ElapsedRaw|Suspended|NCPUS", "1|@09:00|@10:00|3600|x|4"
    )
    assert jobs(path)["core_hours"] == 4


def test_only_the_last_day_of_a_job_that_released_nodes(tmp_path):
    last_day = pbs(11, "e", f"{SMALLER} resources_used.walltime=2:00:00"), ended(11, 3)
    write(tmp_path / "b", *last_day)
    assert "b:2: warning: released nodes, and its earlier sizes" in cli("check", tmp_path).out
    write(tmp_path / "a", START, pbs(9, "u", held()), pbs(9, "c", SMALLER))
    assert "warning" not in cli("check", tmp_path).out
