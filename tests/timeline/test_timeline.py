"""A window takes snapshots where there are any and accounting elsewhere, and cuts its edges."""

import csv
import io
from datetime import datetime, timedelta

import pytest
from pytest import approx

from clusteruse.questions import capacity
from clusteruse.settings import Capacity, Settings
from clusteruse.timeline.resample import resample, step_for
from clusteruse.windows import Window, period_window
from tests.support.accounting import sacct
from tests.support.capacity import capacity as parts
from tests.support.logs import cli, series, steady, summary, write
from tests.support.needs import case

HEADER = "JobID|Start|End|NCPUS"


def spans(found):
    return [(each["source"], each["from"][8:16], each["to"][8:16]) for each in found["sources"]]


@pytest.mark.slow
def test_starting_the_collector_hides_no_history():
    logs = case("history-then-snapshots")
    found = summary(logs)
    assert (found["core_hours"], found["source"], found["samples"]) == (49 * 50, "mixed", 12)
    assert spans(found) == [
        ("accounting", "01T00:00", "03T00:00"),
        ("snapshots", "03T00:00", "03T01:00"),
    ]
    assert (found["mean"]["cpu_used"], found["rows"]["lines"]) == (approx(50), 13)
    assert summary(logs, "--period", "1d")["core_hours"] == approx(24 * 50)
    assert summary(logs, "--to", "2024-03-01")["source"] == "accounting"
    assert summary(logs, "--source", "snapshots")["core_hours"] == 50
    assert summary(logs, "--source", "accounting")["source"] == "accounting"
    sized = summary(logs, "--cores", 100)
    assert (sized["utilization_percent"], sized["coverage_percent"]) == (50, 100)
    text = cli("summary", logs)
    assert "Accounting is used from 2024-03-01 00:00 to 2024-03-03 00:00" in text.out
    assert "size is not on record before 2024-03-03 00:00" in text.err
    report = cli("report", logs, "-o", "-").out
    assert "2,450 core-hours of computing" in report and "The logs cover" not in report


@pytest.fixture
def with_gaps(tmp_path):
    """Hourly samples of 10 cores, but for 02:00 to 04:00, when a job ran, and 06:00 to 08:00."""
    for start in ("00:00", "04:00", "08:00"):
        write(
            tmp_path / start[:2], *steady(f"2024-03-01 {start}", 2, 60, "cpu_used=10, cpu_total=40")
        )
    sacct(tmp_path / "jobs", HEADER, "1|@00:00|@03:00|30", "2|@09:00|@12:00|20")
    return tmp_path


def test_a_gap_is_filled_only_where_accounting_shows_a_job(with_gaps):
    found = summary(with_gaps)
    assert spans(found) == [
        ("snapshots", "01T00:00", "01T02:00"),
        ("accounting", "01T02:00", "01T04:00"),
        ("snapshots", "01T04:00", "01T10:00"),
        ("accounting", "01T10:00", "01T12:00"),
    ]
    assert (found["core_hours"], found["max"]["cpu_used"]) == (6 * 10 + 30 + 2 * 20, 30)
    assert found["utilization_percent"] == approx(100 * 130 / 400)
    assert found["coverage_percent"] == approx(100 * 10 / 12)
    assert summary(with_gaps, "--period", "1d")["core_hours"] == 130
    assert parts(with_gaps)["core_hours"]["used"] == 60


def test_means_and_charts_join_both_sources(with_gaps):
    rows = list(csv.DictReader(io.StringIO(cli("export", with_gaps, "--every", "3h").out)))
    columns = ("samples", "cpu_used", "cpu_used_min", "cpu_used_max")
    assert [[float(row[key]) for key in columns] for row in rows] == [
        [2, approx(50 / 3), 10, 30],
        [2, approx(20 / 3), 0, 10],
        [1, 10, 10, 10],
        [1, approx(50 / 3), 10, 20],
    ]
    timeline = series(with_gaps)
    drawn = resample(timeline, period_window(timeline, "all"), None, ["cpu_used"]).rows
    assert drawn["cpu_used"].to_list() == [10, 10, 30, 0, 10, 10, None, 10, 10, 20, 20]


def test_a_custom_window_cuts_its_edge_samples():
    def asked(start, end):
        return case("complete"), "--from", f"2024-03-01 {start}", "--to", f"2024-03-01 {end}"

    found = summary(*asked("08:51", "09:05"))
    assert (found["coverage_percent"], found["core_hours"]) == (100, approx(50 * 14 / 60))
    assert "2 of 2 expected samples" in cli("summary", *asked("08:51", "09:05")).out
    assert parts(*asked("08:51", "09:05"))["core_hours"]["used"] == approx(50 * 14 / 60)
    assert summary(*asked("08:51", "08:54"))["core_hours"] == approx(50 * 3 / 60)
    assert spans(summary(*asked("08:51", "08:54"))) == [("snapshots", "01T08:51", "01T08:54")]
    assert summary(*asked("08:50", "08:57"))["core_hours"] == approx(50 * 7 / 60)


def test_zeros_for_totals_are_no_answer_but_are_exported_as_logged(tmp_path):
    found = summary(case("zero-totals"))
    assert (found["coverage_percent"], found["mean"]["jobs_running"]) == (75, 10)
    assert parts(case("zero-totals"))["coverage_percent"] == 75
    rows = csv.DictReader(io.StringIO(cli("export", case("zero-totals")).out))
    assert [row["cpu_total"] for row in rows].count("0") == 6
    empty = write(
        tmp_path / "a", *steady("2024-03-01", 2, pairs="jobs_running=0, cpu_used=, cpu_total=")
    )
    assert summary(empty)["mean"]["jobs_running"] == 0


def test_a_change_of_interval_weighs_by_time_and_is_no_gap(tmp_path):
    found = summary(case("interval-changes"))
    assert (found["time_mean"]["jobs_running"], found["mean"]["jobs_running"]) == approx(
        (50, 26_400 / 336)
    )
    timeline = series(case("interval-changes"))
    window = period_window(timeline, "all")
    drawn = resample(timeline, window, step_for(timeline, window, 300)).rows
    assert drawn["cpu_used"].null_count() == 0
    assert (
        "without data"
        not in cli("report", case("interval-changes"), "-o", "-").out.split("Definitions")[0]
    )
    at_noon = write(tmp_path / "a", *steady("2024-03-01", 24, 30), *steady("2024-03-01 12:00", 144))
    assert (summary(at_noon)["coverage_percent"], summary(at_noon)["core_hours"]) == (100, 24 * 50)


def test_the_week_the_load_and_the_months_from_accounting_alone(tmp_path):
    # Monday 4 March to Monday 11 March: 10 cores throughout, and 30 more for 90 minutes.
    rows = (
        "1|2024-03-04T00:00:00|2024-03-11T00:00:00|10",
        "2|2024-03-05T08:00:00|2024-03-05T09:30:00|30",
    )
    timeline = series(write(tmp_path / "a", HEADER, *rows), capacity=(Capacity(100),))
    window = period_window(timeline, "all")
    week = capacity.by_hour_of_week(timeline, window, Settings())
    assert week.tolist() == [10] * 32 + [40, 25] + [10] * 134
    assert capacity.load_duration(timeline, window).rows() == [(40, approx(150 / 168)), (10, 100)]
    start = datetime(2024, 3, 5, 9)
    assert capacity.load_duration(timeline, Window(start, start + timedelta(hours=1))).rows() == [
        (40, 50),
        (10, 100),
    ]
    (month,) = capacity.months(timeline, window).frame.to_dicts()
    assert (month["core_hours"], month["availability_percent"]) == (1680 + 45, None)
    assert month["coverage_percent"] == approx(100 * 7 / 31)


def test_weeks_that_both_sources_lack_are_not_idle(tmp_path):
    pairs = "cpu_used=80, cpu_total=100"
    write(
        tmp_path / "a", *steady("2024-01-01", 24, 60, pairs), *steady("2024-01-10", 24, 60, pairs)
    )
    rows = (
        "1|2024-01-01T00:00:00|2024-01-03T00:00:00|80",
        "2|2024-01-10T00:00:00|2024-01-11T00:00:00|80",
    )
    found = summary(write(tmp_path / "b", HEADER, *rows).parent)
    assert (found["utilization_percent"], found["coverage_percent"]) == (80, 30)


def test_history_that_rests_on_one_long_job_is_doubted():
    assert (
        "No job is recorded as ending on 2 days"
        in cli("summary", case("history-then-snapshots")).err
    )


def test_raw_exports_count_back_from_a_sample_and_counts_stay_whole(with_gaps):
    sacct(with_gaps / "more", HEADER, "3|@11:00|2024-03-04T00:00:00|1")
    assert len(cli("export", with_gaps, "--period", "1d").out.splitlines()) == 1 + 6
    row = next(csv.DictReader(io.StringIO(cli("export", with_gaps, "--every", "1d").out)))
    assert (row["cpu_used_min"], row["cpu_used_max"]) == ("0", "30")
