"""A job's records give the same figures in one file as in several."""

import pytest

from tests.logparse.jobs.test_pbs import deleted, ended, queued, started
from tests.support.accounting import by_name, sacct
from tests.support.job_records import HOUR, TEN
from tests.support.logs import cli, jobs, summary, write

# From 09:00 to 15:00 UTC, so that the other jobs lie within the records. It tells the zone too.
FRAME = ended("9.srv", start=TEN - HOUR, end=TEN + 5 * HOUR).replace("04:00:00;", "08:00:00;")
SECOND_TRY = ended(start=TEN + 3 * HOUR, end=TEN + 4 * HOUR, attempt=2).replace(
    "04:00:00;", "07:00:00;"
)


@pytest.fixture(params=["one file", "two files"])
def logged(request, tmp_path):
    def write_both(first, second):
        write(tmp_path / "a", *first)
        write(tmp_path / "b", *second)
        if request.param == "one file":
            write(tmp_path / "a", *first, *second)
            (tmp_path / "b").unlink()
        return tmp_path

    return write_both


def queued_hours(path):
    return summary(path)["mean"]["jobs_queued"] * 6


def test_a_deleted_job_waits_until_then(logged):
    folder = logged([queued()], [deleted(clock="05:01:00"), FRAME])
    assert (queued_hours(folder), jobs(folder)["jobs"]) == (pytest.approx(3), 1)


def test_a_second_attempt_waits_from_the_end_of_the_first(logged):
    folder = logged([ended(type="R")], [SECOND_TRY, FRAME])
    assert queued_hours(folder) == pytest.approx(59 / 60 + 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "later", "state"),
    [
        ("03/01/2024 05:00:00;R;1.srv;", [SECOND_TRY], "REQUEUED"),
        ("03/01/2024 05:00:00;R;1.srv;", [], "REQUEUED"),
        (deleted(type="A", clock="05:00:00"), [], "CANCELLED"),
    ],
)
def test_a_run_with_no_e_line_ends_when_it_is_stopped(logged, line, later, state):
    found = jobs(logged([started()], [line, *later, FRAME]), "--by", "state")
    assert (by_name(found)[state], found["running_core_hours"]) == (8 * 2, 0)


def test_the_first_of_two_deletions_ends_a_run(logged):
    folder = logged([started(), deleted(clock="04:00:00")], [deleted(clock="06:00:00"), FRAME])
    assert by_name(jobs(folder, "--by", "state"))["CANCELLED"] == 8


def test_an_e_line_wins_over_the_deletion_before_it(logged):
    found = jobs(logged([started(), deleted(clock="03:30:00")], [ended(exit=271), FRAME]))
    assert (found["jobs"], found["core_hours"], found["rows"]["conflicts"]) == (2, 8 + 48, 0)


HEADER = "JobID|State|Submit|Start|End|NCPUS"
FIRST_TASK = "5_1|COMPLETED|@09:00|@10:00|@11:00|4"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("earlier", "later", "waiting"),
    [
        ([FIRST_TASK], ["5_[2-100]|PENDING|@09:00|Unknown|Unknown|4"], 99),
        (["5_[1-3]|PENDING|@09:00|Unknown|Unknown|4"], [FIRST_TASK], 0),
        (
            ["5_[2-9]|PENDING|@09:00|Unknown|Unknown|4", FIRST_TASK],
            ["5_[7-9]|PENDING|@09:00|Unknown|Unknown|4"],
            3,
        ),
    ],
)
def test_an_arrays_waiting_tasks(tmp_path, earlier, later, waiting):
    for folder, files in (("apart", [earlier, later]), ("joined", [earlier + later])):
        for number, rows in enumerate(files):
            sacct(tmp_path / folder / str(number), HEADER, *rows)
        assert jobs(tmp_path / folder)["unfinished"]["waiting_jobs"] == waiting


def test_exports_with_other_columns_add_to_each_other(tmp_path):
    sacct(
        tmp_path / "a", "JobID|User|Account|State|Start|End|NCPUS", "1|ana|bio|CD|@10:00|@11:00|8"
    )
    sacct(tmp_path / "b", "JobID|Start|End|AllocTRES", "1|@10:00|@11:00|cpu=8,gres/gpu=2")
    assert by_name(jobs(tmp_path, "--by", "user"), "gpu_hours") == {"ana": 2}


def test_an_export_without_clusters_meets_one_with_several(tmp_path):
    rows = ("1|x|@10:00|@11:00|4", "2|y|@10:00|@11:00|8")
    sacct(tmp_path / "a", "JobID|Cluster|Start|End|NCPUS", *rows)
    sacct(tmp_path / "b", "JobID|User|Account|Start|End|NCPUS", "1|ana|bio|@10:00|@11:00|4")
    assert jobs(tmp_path)["core_hours"] == 12
    assert by_name(jobs(tmp_path, "--cluster", "x", "--by", "user")) == {"ana": 4}
    assert "this adds up x, y;" in cli("jobs", tmp_path).err


def test_an_export_of_means_does_not_displace_the_accounting(tmp_path):
    sacct(tmp_path / "a", "JobID|Start|End|NCPUS", "1|@10:00|@13:30|4")
    assert cli("export", tmp_path, "--every", "1h", "-o", tmp_path / "hourly.csv").code == 0
    assert (summary(tmp_path)["source"], summary(tmp_path)["core_hours"]) == ("accounting", 14)


@pytest.mark.parametrize(("day", "warned"), [("01", True), ("02", False)])
def test_array_tasks_that_come_again_under_their_raw_ids_get_a_warning(tmp_path, day, warned):
    run = "2024-03-{0}T10:00:00|2024-03-{0}T11:00:00|4"
    write(tmp_path / "a", "JobID|Start|End|NCPUS", f"7_1|{run.format('01')}")
    write(tmp_path / "b", "JobIDRaw|Start|End|NCPUS", f"8|{run.format(day)}")
    assert ("such as 7_1, seem to count twice" in cli("jobs", tmp_path).err) == warned
