"""Questions as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusteruse.questions.spelling import read_filter, write_filter
from tests.support.explore import four_jobs
from tests.support.logs import cli, query, write


@pytest.fixture
def log(tmp_path):
    return four_jobs(tmp_path / "jobs.sacct")


@given(st.lists(st.text("a ,\\=!\n%", min_size=1), min_size=1, max_size=4))
def test_any_values_come_back_from_a_written_filter(values):
    assert read_filter(write_filter("name!=", values)) == ("name!=", values)


@pytest.mark.parametrize(
    ("filters", "hours"),
    [
        (["user = ana , ben"], 40),
        (["user=ana", "user=ben"], 40),
        (["user==ben"], 4),
        (["User=ana", "account!=geo"], 32),
        (["state=failed"], 4),
        (["exit_code=1"], 4),
        (["exit-code!=0"], 8),
        (["size=2-4"], 8),
        (["gpu_count=2"], 4),
        (["phase=Running"], 4),
        (["reservation!=course"], 36),
        (["hour=2024-01-31T22:00,2024-02-01 03:00"], 10),
        (["month=2023-01"], None),  # before the records, as with --month
        (["year!=2024"], 0),
    ],
)
def test_filters(log, filters, hours):
    flags = [word for each in filters for word in ("--where", each)]
    assert query(log, *flags)["total"]["core_hours"] == hours


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metric", "corehours"], "unknown metric 'corehours'. Did you mean 'core_hours'?"),
        (["--metric", "cpu_hours"], "Did you mean 'core_hours'?"),
        (["--by", "run"], "unknown dimension 'run'."),
        (["--where", "bar=1"], "unknown dimension 'bar'."),
        (["--by", "user,acount"], "unknown dimension 'acount'. Did you mean 'account'?"),
        (["--by", "partition"], "Did you mean 'queue'?"),
        (["--by", "users"], "That is a metric. Did you mean 'user'?"),
        (["--where", "qoss=high"], "Did you mean 'qos'?"),
        (["--by", "user,qos,day,state"], "at most 3 groupings"),
        (["--where", "ana"], "'ana' is no filter"),
        (["--where", "user="], "lacks a value"),
        (["--where", "size=3"], "is none of: 1 core, 2-4 cores"),
        (["--where", "month=2024-1"], "is no month. Write '2024-03'."),
        (["--where", "week=2024-01-31"], "by its Monday. Write '2024-01-29'."),
        (["--where", "day!=2024-02-30"], "there is no day '2024-02-30'"),
        (["--where", "quarter=2024-Q5"], "there is no quarter"),
        (["--where", "hour=2024-01-31 22:30"], "there is no hour"),
        (["--top", "3"], "needs --by"),
        (["--by", "user", "--top", "0"], "1 or more"),
        (["--month", "2024-01", "--from", "2024-01-05"], "--month cannot be combined"),
        (["--json", "--csv"], "cannot be combined"),
        (["-o", "answer.txt"], "must end in .csv, .json, .parquet, .xlsx"),
        (["-o", "answer.xlsx", "--csv"], "--csv cannot be written to a .xlsx file"),
    ],
)
def test_a_slip_gets_one_line_that_says_what_to_write(log, flags, message):
    result = cli("query", log, *flags)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_value_that_no_run_has_is_named(log):
    answer = query(log, "--where", "account=bioo")
    assert answer["total"]["core_hours"] == 0
    assert answer["notes"] == ["No run has the account 'bioo'. Did you mean 'bio'?"]


def test_so_is_a_job_name(log):
    assert query(log, "--where", "name=fodl")["notes"] == [
        "No run has the name 'fodl'. Did you mean 'fold'?"
    ]


def test_a_user_whose_jobs_all_wait_is_no_slip(log):
    answer = query(log, "--metric", "submitted_jobs", "--where", "user=cy")
    assert (answer["total"], answer["notes"]) == ({"submitted_jobs": 5}, [])


def test_a_mistyped_key_of_a_sites_own_field_is_named(log, tmp_path):
    config = write(tmp_path / "c.toml", "[fields]", 'wckey = "Partition"', 'qos = "Priorty"')
    assert query(log, "--by", "qos", "--config", config)["notes"] == [
        "[fields] takes qos from 'Priorty', for which no job has a value. Is it spelled so?"
    ]
