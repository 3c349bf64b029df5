"""Windows, figures and buckets, on logs that can be added up by eye."""

from datetime import datetime, timedelta

import pytest

from clusteruse.render.charts import chart_view
from clusteruse.render.files import resampled_table
from clusteruse.timeline.resample import MAX_POINTS, resample, step_for
from clusteruse.windows import Window, period_window
from tests.support.logs import cli, series, steady, summary, write

HOUR = timedelta(hours=1)


def test_utilization_weighs_by_cores_and_by_time(tmp_path):
    write(
        tmp_path / "a.log",
        "2024-03-01 00:00, cpu_used=100, cpu_total=100",  # 60 minutes
        "2024-03-01 01:00, cpu_used=0, cpu_total=300",  # 60
        "2024-03-01 02:00, cpu_used=60, cpu_total=",  # 30; in core-hours only
        "2024-03-01 02:30, cpu_used=, cpu_total=100",  # 60; in neither
    )
    found = summary(tmp_path)
    assert (found["utilization_percent"], found["core_hours"]) == (25, 130)
    assert found["coverage_percent"] == pytest.approx(100 * 2 / 3.5)
    assert (found["mean"]["cpu_percent"], found["max"]["cpu_used"]) == (50, 100)


def test_use_of_no_cores_at_all_is_flagged_and_left_out_of_utilization(tmp_path):
    lines = ("2024-03-01 00:00, cpu_used=80, cpu_total=100", "00:05, cpu_used=80, cpu_total=0")
    found = summary(write(tmp_path / "a.log", *lines))
    assert (found["utilization_percent"], found["samples_above_100_percent"]) == (80, 1)
    assert "a.log:2: warning: cpu_used is above cpu_total" in cli("check", tmp_path).out


def test_a_gap_counts_as_nothing(tmp_path):
    busy = steady("2024-03-01 00:00", 2, pairs="cpu_used=80, cpu_total=100")
    idle = steady("2024-03-01 06:00", 2, pairs="cpu_used=0, cpu_total=100")
    found = summary(write(tmp_path / "a.log", *busy, *idle))
    assert found["mean"]["cpu_percent"] == found["utilization_percent"] == 40
    assert found["coverage_percent"] == pytest.approx(100 * 4 / 74)
    assert found["core_hours"] == pytest.approx(80 / 6)


def test_the_usual_interval_is_each_days_own(tmp_path):
    write(tmp_path / "a.log", *steady("2024-03-01", 24, 60), *steady("2024-03-02", 1440, 1))
    found = summary(tmp_path)
    assert (found["core_hours"], found["coverage_percent"]) == (48 * 50, 100)


def test_a_lone_sample_is_five_minutes_and_unknown_is_null(tmp_path):
    found = summary(write(tmp_path / "a.log", "2024-03-01 00:00, cpu_used=120"))
    assert (found["core_hours"], found["utilization_percent"]) == (10, None)
    found = summary(write(tmp_path / "a.log", "2024-03-01 00:00, jobs_running=1"))
    assert (found["core_hours"], found["mean"]["cpu_used"]) == (None, None)


def test_large_counts_do_not_overflow(tmp_path):
    pairs = "cpu_used=2000000000, cpu_total=2000000000"
    found = summary(write(tmp_path / "a.log", *steady("2024-03-01", 24, 60, pairs)))
    assert (found["core_hours"], found["mean"]["cpu_used"]) == (48e9, 2e9)


@pytest.mark.parametrize(
    ("flags", "first", "last", "coverage"),
    [
        ("--period 1d", "03T00", "03T23", 100),
        ("--period 1w", "01T00", "03T23", 100 * 3 / 7),
        ("--from 2024-03-02 --to 2024-03-02", "02T00", "02T23", 100),
        ("--from 2024-03-02T01:00 --to 2024-03-02T03:00", "02T01", "02T02", 100),
        ("--from 2024-03-03", "03T00", "03T23", 100),
        ("--to 2024-03-01", "01T00", "01T23", 100),
        ("--from 2024-03-02 --period 1d", "02T00", "02T23", 100),
        ("--from 2024-03-03 --to 2024-03-04", "03T00", "03T23", 50),
    ],
)
def test_windows(tmp_path, flags, first, last, coverage):
    found = summary(write(tmp_path / "a.log", *steady("2024-03-01", 72, 60)), *flags.split())
    assert (found["first"][8:13], found["last"][8:13]) == (first, last)
    assert found["coverage_percent"] == pytest.approx(coverage)


def test_buckets_align_to_the_clock_and_empty_ones_are_null(tmp_path):
    values = {"00:20": 10, "00:40": 30, "02:59": 7}
    data = series(
        write(tmp_path / "a", *(f"2024-03-01 {t}, cpu_used={v}" for t, v in values.items()))
    )
    window = Window(datetime(2024, 3, 1, 0, 10), datetime(2024, 3, 1, 3))
    assert resample(data, window, HOUR, ["cpu_used"]).rows.rows() == [
        (datetime(2024, 3, 1, 0), 2, 20, 10, 30),
        (datetime(2024, 3, 1, 1), 0, None, None, None),
        (datetime(2024, 3, 1, 2), 1, 7, 7, 7),
    ]


@pytest.mark.parametrize(
    ("zone", "start", "hours", "expected"),
    [
        ("Europe/Berlin", "2024-10-26T22:00", 24, [("00:00+0200", 300), ("00:00+0100", 12)]),
        ("Europe/Berlin", "2024-03-30T23:00", 24, [("00:00+0100", 276), ("00:00+0200", 36)]),
        ("Europe/Berlin", "2024-10-27T00:00", 1, [("02:00+0200", 12), ("02:00+0100", 12)]),
        ("Europe/Berlin", "2024-03-30T23:00", 2, [("00:00+0100", 24), ("03:00+0200", 12)]),
        ("Asia/Kolkata", "2024-03-01T00:00", 1, [("05:00+0530", 6), ("06:00+0530", 12)]),
    ],
)
def test_buckets_follow_the_sites_clock(tmp_path, zone, start, hours, expected):
    lines = [line.replace(",", "Z,", 1) for line in steady(start, 26 * 12)]
    data = series(write(tmp_path / "a.log", *lines), timezone=zone)
    table = resampled_table(data, resample(data, period_window(data, "all"), hours * HOUR))
    assert (
        list(zip(table["time"].dt.strftime("%H:%M%z"), table["samples"], strict=True))[:2]
        == expected
    )
    assert table["samples"].sum() == 26 * 12


def test_the_line_breaks_where_the_clocks_go_back(tmp_path):
    lines = [*steady("2024-10-27 02:50", 2), *steady("2024-10-27 02:00", 2)]
    data = series(write(tmp_path / "a.log", *lines), timezone="Europe/Berlin")
    window = period_window(data, "all")
    view = chart_view(data, window, resample(data, window, None), ["cpu_percent"])
    assert view["lines"][0]["mean"].to_list() == [50, 50, None, 50, 50]
    assert view["offset"].to_list() == [120, 120, 120, 60, 60]
    assert view["end"] - view["start"] == 55 * 60_000


@pytest.mark.parametrize(
    ("minutes", "count", "period", "step"),
    [
        (5, 3000, "1w", None),
        (1, 11_000, "1w", timedelta(minutes=5)),
        (5, 3000, "1m", HOUR),
        (5, 3000, "1y", 4 * HOUR),
        (5, 3000, "all", 24 * HOUR),
        (5, 100, "all", None),
        (1440, 100, "1m", None),
        (720, 8000, "all", 48 * HOUR),
    ],
)
def test_the_step_of_a_period(tmp_path, minutes, count, period, step):
    data = series(write(tmp_path / "a.log", *steady("2014-03-01", count, minutes)))
    window = period_window(data, period)
    assert step_for(data, window) == step
    assert resample(data, window, step).rows.height <= MAX_POINTS


def test_a_logged_key_is_not_mistaken_for_another_keys_minimum(tmp_path):
    data = series(write(tmp_path / "a.log", "2024-03-01 00:00, cpu_used=1, t=5, t_min=2"))
    rows = resample(data, period_window(data, "all"), HOUR).rows
    assert rows.select("t_min", "t_min_").rows() == [(2, 5)]
