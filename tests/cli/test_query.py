"""What `clusteruse query` prints and writes, and `--month` on every command with a window."""

import json

import openpyxl
import polars as pl
import pytest

from clusteruse.fields import GROUPINGS, METRICS
from tests.support.accounting import sacct
from tests.support.explore import four_jobs
from tests.support.logs import cli, jobs, steady, write
from tests.support.needs import ROOT

ASKED = ("--metric", "core_hours,wait_mean_s", "--by", "month,reservation")
ROWS = [("2024-01", None, 16, 3600), ("2024-02", None, 20, 0), ("2024-02", "course", 4, 10_800)]


@pytest.fixture
def log(tmp_path):
    return four_jobs(tmp_path / "logs" / "jobs.sacct")


def test_the_table(log):
    assert cli("query", log, *ASKED, "--where", "user=ana,ben").out.splitlines() == [
        "Jobs, user=ana,ben: 2024-01-31 22:00 to 2024-02-01 04:00 (as logged)",
        "",
        "Month    Reservation   Core-hours  Mean wait",
        "2024-01  not recorded          16     60 min",
        "2024-02  not recorded          20        0 s",
        "2024-02  course                 4      3.0 h",
        "Total                          40     80 min",
    ]


@pytest.mark.parametrize(
    ("ending", "read"),
    [
        ("csv", lambda file: pl.read_csv(file).rows()),
        ("parquet", lambda file: pl.read_parquet(file).rows()),
        ("json", lambda file: [tuple(r.values()) for r in json.loads(file.read_text())["data"]]),
        ("XLSX", lambda file: list(openpyxl.load_workbook(file)["Answer"].values)[1:]),
    ],
)
def test_each_kind_of_file(log, tmp_path, ending, read):
    assert cli("query", log, *ASKED, "-o", tmp_path / f"answer.{ending}") == (0, "", "")
    assert read(tmp_path / f"answer.{ending}") == ROWS


def test_log_text_stays_text_in_a_workbook(tmp_path):
    names = ["=1+1", "{=SUM(A1)}", "+x", "http://example.org", "007", "<r><t>x</r>", "a&<b>", "1e5"]
    rows = (f"{n}|{20 - n}|@08:00|@09:00|{name}" for n, name in enumerate(names, 1))
    log = sacct(tmp_path / "jobs.sacct", "JobID|NCPUS|Start|End|JobName", *rows)
    cli("query", log, "--by", "name", "--where", "name!=\\=2", "-o", tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    cells = book["Answer"]["A"][1:]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(n, "s", None) for n in names]
    about = {row[0]: row[1] for row in book["About"].values}
    assert (about["Filter"], about["Total jobs"]) == ("name!=\\=2", 8)
    assert "'=1+1," in cli("query", log, "--by", "name", "--csv").out


def test_the_fields_are_listed_without_any_logs():
    listed = json.loads(cli("query", "--fields", "--json").out)
    assert [each["key"] for each in listed["metrics"]] == list(METRICS)
    assert [each["key"] for each in listed["dimensions"]] == list(GROUPINGS)
    assert "billing_hours" in cli("query", "--fields").out


def test_the_list_of_jobs_ends_in_the_fuller_fields(log):
    *_, line, qos, code, hosts, billing, joules, reservation, wckey, held = jobs(log, "--list")[
        1
    ].items()
    assert dict([line, qos, code, hosts, billing, joules, reservation, wckey, held]) == {
        "line": 3,
        "qos": "high",
        "exit_code": "1:0",
        "hosts": None,
        "billing": 40,
        "energy_joules": 3_600_000,
        "reservation": "course",
        "wckey": None,
        "held_cores": None,
    }


@pytest.mark.parametrize("command", ["summary", "capacity", "jobs", "query", "export", "check"])
def test_a_month_is_its_first_day_to_its_last(log, command):
    write(log.with_name("usage.log"), *steady("2024-01-31 23:00", 24))
    flags = [command, log.parent, *["--json"] * (command not in ("export", "check"))]
    month = cli(*flags, "--month", "2024-02")
    assert month.code == 0
    assert month == cli(*flags, "--from", "2024-02-01", "--to", "2024-02-29")
    assert month != cli(*flags) or command == "check"


def test_a_month_of_gpu_readings():
    flags = ("gpus", ROOT / "log" / "sample" / "gpus", "--json")
    assert cli(*flags, "--month", "2001-02") == cli(
        *flags, "--from", "2001-02-01", "--to", "2001-02-28"
    )
    assert "is no month" in cli(*flags, "--month", "May").err
