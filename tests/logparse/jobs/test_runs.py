"""Which records are one run, and how long it lasted."""

import pytest

from tests.support.accounting import by_name, sacct
from tests.support.logs import cli, jobs, summary, write

HEADER = "JobID|Submit|Start|End|State|NCPUS"


def hours(found):
    return found["jobs"], found["core_hours"], found["running_core_hours"]


@pytest.mark.parametrize("names", ["abc", "cba"])
def test_a_finished_run_outdates_its_earlier_states(tmp_path, names):
    rows = ["1|@08:00|Unknown|Unknown|PENDING|4", "1|@08:00|@09:00|Unknown|RUNNING|4"]
    for name, row in zip(names, [*rows, "1|@08:00|@09:00|@11:00|COMPLETED|4"], strict=True):
        sacct(tmp_path / name, HEADER, row)
    found = jobs(tmp_path)
    assert hours(found) == (1, 8, 0)
    assert set(found["unfinished"].values()) == {0}
    assert found["rows"]["conflicts"] == 0


def test_a_running_job_counts_once_up_to_the_newest_time(tmp_path):
    for name in "ab":
        sacct(tmp_path / name, HEADER, "1|@08:00|@09:00|Unknown|RUNNING|4")
    sacct(tmp_path / "c", HEADER, "2|@08:00|@11:00|@12:00|COMPLETED|1")
    assert hours(jobs(tmp_path)) == (1, 1, 12)
    assert summary(tmp_path)["core_hours"] == 13
    assert jobs(tmp_path, "--period", "1d")["to"] == "2024-03-01T12:00:00"


def test_each_attempt_is_a_run_and_the_next_may_wait(tmp_path):
    attempts = ["1|@08:00|@08:00|@09:00|REQUEUED|2", "1|@09:00|@10:00|@11:00|REQUEUED|2"]
    found = jobs(sacct(tmp_path / "a", HEADER, *attempts, "1|@11:00|Unknown|Unknown|PENDING|2"))
    assert (hours(found), found["unfinished"]["waiting_jobs"]) == ((2, 4, 0), 1)


def test_an_id_that_comes_round_again_is_another_job(tmp_path):
    rows = ["7|@08:00|@08:00|@09:00|COMPLETED|1", "7|@10:00|@11:00|Unknown|RUNNING|2"]
    found = jobs(sacct(tmp_path / "a", HEADER, *rows, "8|@12:00|Unknown|Unknown|PENDING|1"))
    assert hours(found) == (1, 1, 2)


def test_folded_tasks_wait_until_a_later_export_unfolds_them(tmp_path):
    first = ["5_1|@08:00|@08:00|@09:00|COMPLETED|1", "5_[2-4,7-11:2%2]|@08:00|None|None|PENDING|2"]
    sacct(tmp_path / "a", HEADER, *first)
    waiting = jobs(tmp_path)["unfinished"]
    assert (waiting["waiting_jobs"], waiting["waiting_cores"]) == (6, 12)
    assert summary(tmp_path)["mean"]["jobs_queued"] == 6
    sacct(tmp_path / "b", HEADER, "5_2|@08:00|@09:00|@10:00|COMPLETED|2")
    assert jobs(tmp_path)["unfinished"]["waiting_jobs"] == 0


def test_of_two_exports_the_fuller_is_kept(tmp_path):
    sacct(tmp_path / "a", "JobID|Cluster|User|Start|End|NCPUS", "1|x|ana|@10:00|@11:00|4")
    sacct(tmp_path / "b", "JobID|Start|End|NCPUS|NTasks|Priority|QOS", "1|@10:00|@11:00|4|||")
    found = jobs(tmp_path, "--by", "user")
    assert (by_name(found), found["rows"]["duplicates"]) == ({"ana": 4}, 1)


def test_a_conflict_names_both_lines(tmp_path):
    rows = ("1|@08:00|@09:00|@10:00|COMPLETED|4", "1|@08:00|@09:00|@11:00|COMPLETED|4")
    assert jobs(sacct(tmp_path / "a", HEADER, *rows))["core_hours"] == 8
    assert cli("check", tmp_path).out.splitlines() == [
        "a:2: conflict: same run as a:3, which was kept; "
        "end is 2024-03-01 10:00:00 here and 2024-03-01 11:00:00 there",
        "2 lines = 1 kept + 0 duplicates + 1 conflict + 0 rejected",
    ]


def test_clusters_keep_their_own_runs_and_are_not_merged_silently(tmp_path):
    rows = ("1|a|@09:00|Unknown|1", "2|a|@09:00|@10:00|2", "2|b|@09:00|@12:00|4")
    sacct(tmp_path / "x", "JobID|Cluster|Start|End|NCPUS", *rows)
    assert hours(jobs(tmp_path)) == (2, 14, 1)
    assert "this adds up a, b" in cli("jobs", tmp_path).err
    assert hours(jobs(tmp_path, "--cluster", "b")) == (1, 12, 0)
    assert summary(tmp_path, "--cluster", "a")["core_hours"] == 3
    assert "several clusters" in cli("summary", tmp_path).err


@pytest.mark.parametrize(
    ("limit", "newest", "running"),
    [("02:00:00", "@04:00", 4), ("02:00:00", "@04:01", 2), ("00:05:00", "@01:00", 1)],
)
def test_a_runaway_is_long_past_its_limit(tmp_path, limit, newest, running):
    rows = (f"1|@00:00|Unknown|{limit}|1", f"2|@00:00|{newest}|{limit}|1")
    sacct(tmp_path / "a", "JobID|Start|End|Timelimit|NCPUS", *rows)
    assert jobs(tmp_path)["running_core_hours"] == running


def test_a_runaway_with_no_limit_is_capped_at_thirty_days(tmp_path):
    rows = ("1|2020-01-01T00:00:00|Unknown|1", "2|@00:00|@01:00|1")
    assert jobs(sacct(tmp_path / "a", "JobID|Start|End|NCPUS", *rows))["running_core_hours"] == 720


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "end", "elapsed", "seconds"),
    [
        ("2024-10-27T01:00", "2024-10-27T04:00", "", 4 * 3600),
        ("2024-03-31T01:00", "2024-03-31T04:00", "", 2 * 3600),
        ("2024-10-27T02:50", "2024-10-27T02:10", "", 1200),
        ("2024-10-27T01:30", "2024-10-27T02:30", "02:00:00", 7200),
        ("2024-10-27T01:30", "2024-10-27T02:30", "01:00:00", 3600),
        ("2024-10-27T02:30", "2024-10-27T03:30", "01:00:00", 3600),
    ],
)
def test_across_a_change_of_the_clock(tmp_path, start, end, elapsed, seconds):
    write(tmp_path / "a", "JobID|Start|End|Elapsed|NCPUS", f"1|{start}:00|{end}:00|{elapsed}|1")
    found = summary(tmp_path, "--timezone", "Europe/Berlin")
    assert (found["core_hours"] * 3600, found["mean"]["cpu_used"]) == pytest.approx((seconds, 1))


def test_without_a_zone_a_change_of_the_clock_is_pointed_out(tmp_path):
    rows = (
        "1|2024-10-27T02:50:00|2024-10-27T02:10:00|00:20:00|3",
        "2|2024-10-27T02:50:00|2024-10-27T02:10:00||3",
    )
    write(tmp_path / "a", "JobID|Start|End|Elapsed|NCPUS", *rows)
    assert jobs(tmp_path)["core_hours"] == 1
    assert "line 3: the job ends before it starts. If the clocks" in cli("jobs", tmp_path).err


def test_months_follow_the_site_clock_and_both_spellings_meet(tmp_path):
    # 1711922400 is midnight before 1 April in Berlin.
    write(tmp_path / "a", "JobID|Start|End|NCPUS", "1|1711918800|1711929600|1")
    assert by_name(jobs(tmp_path, "--by", "month")) == {"2024-03": 3}
    write(tmp_path / "b", "JobID|Start|End|NCPUS", "1|2024-03-31T23:00:00|2024-04-01T02:00:00|1")
    found = jobs(tmp_path, "--by", "month", "--timezone", "Europe/Berlin")
    assert by_name(found) == {"2024-03": 1, "2024-04": 2}
    assert "Set timezone" in cli("jobs", tmp_path).err


def test_runs_without_cores_are_pointed_out(tmp_path):
    sacct(tmp_path / "a", "JobID|Start|End|NCPUS", "1|@10:00|@11:00|4", "2|@10:00|@11:00|")
    assert jobs(tmp_path)["core_hours"] == 4
    assert "Core-hours leave out 1 of the runs, such as 2" in cli("jobs", tmp_path).err


def test_a_suspended_job_counts_for_its_elapsed(tmp_path):
    rows = ("1|SUSPENDED|@00:00|Unknown|01:00:00|4", "2|COMPLETED|@01:00|@11:00|10:00:00|4")
    sacct(tmp_path / "a", "JobID|State|Start|End|Elapsed|NCPUS", *rows)
    assert jobs(tmp_path)["running_core_hours"] == 4
    assert summary(tmp_path, "--cores", 4)["max"]["cpu_percent"] == 100


def test_without_start_or_end_no_job_waits_for_ever(tmp_path):
    rows = ("1|CANCELLED|@09:00|None|00:00:00", "2|COMPLETED|@09:00|@10:00|01:00:00")
    found = jobs(sacct(tmp_path / "a", "JobID|State|Submit|Start|Elapsed", *rows))
    assert (found["jobs"], found["unfinished"]["waiting_jobs"]) == (2, 0)
    rows = ("1|RUNNING|@09:00|Unknown|05:00:00", "2|COMPLETED|@09:00|@10:00|01:00:00")
    result = cli("jobs", sacct(tmp_path / "a", "JobID|State|Submit|End|Elapsed", *rows))
    assert "line 2: a running job has no start" in result.err


def test_a_clusters_own_capacity_wins_over_the_general_one(tmp_path):
    sacct(tmp_path / "a", "JobID|Cluster|Start|End|NCPUS", "1|b|@10:00|@11:00|8")
    tables = ('[[capacity]]\ncores = 8\ncluster = "b"', "[[capacity]]\ncores = 100")
    config = write(tmp_path / "c", *tables)
    assert summary(tmp_path / "a", "--config", config)["utilization_percent"] == 100


def test_an_swf_job_that_ran_on_unknown_processors_is_pointed_out(tmp_path):
    rows = (
        f"{n} 0 0 3600 {cores} -1 -1 4 -1 -1 1 1 1 -1 1 -1 -1 -1" for n, cores in ((1, 4), (2, -1))
    )
    write(tmp_path / "a", "; UnixStartTime: 1709251200", *rows)
    assert "Core-hours leave out 1 of the runs, such as 2" in cli("jobs", tmp_path).err
