"""Where the capacity went."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.fields import PARTS
from clusteruse.questions.capacity import (
    by_hour_of_week,
    cheapest_slot,
    load_duration,
    mean_cores,
    months,
    parts_of,
)
from clusteruse.settings import Maintenance, Settings
from clusteruse.windows import period_window
from tests.support.accounting import three_jobs
from tests.support.capacity import START, capacity, story
from tests.support.logs import cli, series, steady, summary, write

NODES = "nodes_running=5, nodes_offline=2, nodes_total=10"


def an_hour(tmp_path, pairs):
    found = capacity(write(tmp_path / "a", *steady("2024-03-01 00:00", 12, 5, pairs)))
    return found, {part: round(hours, 1) for part, hours in found["core_hours"].items() if hours}


@pytest.mark.parametrize(
    ("pairs", "parts"),
    [
        (
            # Lengau's, where running and offline nodes overlap.
            "jobs_queued=665, nodes_running=1308, nodes_offline=645, nodes_total=1368, "
            "cpu_used=15906, cpu_total=33160",
            {"used": 15906, "offline": 1454.4, "stranded": 15799.6},
        ),
        (
            f"cpu_used=44, cpu_total=100, {NODES}, jobs_queued=1",
            {"used": 44, "offline": 20, "stranded": 6, "idle_with_queue": 30},
        ),
        (
            f"cpu_used=44, cpu_total=100, {NODES}, jobs_queued=0",
            {"used": 44, "offline": 20, "stranded": 6, "idle": 30},
        ),
        (
            f"cpu_used=44, cpu_total=100, {NODES}, jobs_queued=9, "
            "cpu_offline=23, cpu_reserved=10, cpu_queued=4",
            {"used": 44, "offline": 23, "reserved": 10, "stranded": 6, "idle_with_queue": 4}
            | {"idle": 13},
        ),
        ("cpu_used=90, cpu_total=100, cpu_offline=30, cpu_reserved=5", {"used": 90, "offline": 10}),
        (f"cpu_used=129, cpu_total=100, {NODES}", {"used": 100, "over_capacity": 29}),
    ],
)
def test_the_split(tmp_path, pairs, parts):
    assert an_hour(tmp_path, pairs)[1] == parts


def test_estimates_and_unknown_parts_are_named(tmp_path):
    found, _ = an_hour(tmp_path, f"cpu_used=44, cpu_total=100, {NODES}, jobs_queued=1")
    assert found["estimated"] == ["offline", "stranded", "idle_with_queue"]
    assert found["not_recorded"] == ["reserved"]
    assert (found["availability_percent"], found["utilization_of_up_percent"]) == pytest.approx(
        (80, 55)
    )
    assert "estimate" in cli("capacity", tmp_path).out

    found, parts = an_hour(tmp_path, "cpu_used=44, cpu_total=100")
    assert parts == {"used": 44, "idle": 56}
    assert found["not_recorded"] == ["offline", "reserved", "stranded", "idle_with_queue"]
    assert found["availability_percent"] is found["utilization_of_up_percent"] is None


def test_time_without_data_is_in_no_part(tmp_path):
    story(tmp_path / "a", "." * 12 + "?" * 12 + " " * 12 + "D" * 12)
    found = capacity(tmp_path)
    assert (found["hours_without_data"], found["availability_percent"]) == pytest.approx((2, 75))
    assert sum(found["core_hours"].values()) == pytest.approx(200)
    empty = capacity(tmp_path, "--from", "2024-03-04 01:00", "--to", "2024-03-04 03:00")
    assert {*empty["core_hours"].values(), empty["availability_percent"]} == {None}


def test_maintenance_parts_planned_from_unplanned(tmp_path):
    story(tmp_path / "a", "D" * 24 + "." * 12 + "D" * 12)
    windows = [("2024-03-04 00:00", "2024-03-04 01:30"), ("2024-03-04 01:00", "2024-03-04 02:00")]
    tables = [f'[[maintenance]]\nfrom = "{start}"\nto = "{end}"' for start, end in windows]
    other = '[[maintenance]]\nfrom = 2024-03-04\nto = 2024-03-04\ncluster = "other"'
    config = write(tmp_path / "c.toml", 'timezone = "Asia/Tokyo"', *tables, other)
    found = capacity(tmp_path / "a", "--config", config)
    # Of 400 core-hours, 100 were offline as planned, and 50 of the other 300 were not.
    keys = ("planned_offline_core_hours", "unplanned_offline_core_hours", "availability_percent")
    assert [found[key] for key in keys] == pytest.approx([100, 50, 62.5])
    assert found["availability_outside_maintenance_percent"] == pytest.approx(100 * 250 / 300)
    assert [event["planned"] for event in found["events"]] == [True, False]


def test_use_of_an_unknown_size_stands_apart(tmp_path):
    write(tmp_path / "a", *steady("2024-03-01 00:00", 12, 60, "cpu_used=60"))
    write(tmp_path / "b", *steady("2024-03-01 12:00", 12, 60, "cpu_used=60, cpu_total=100"))
    found = capacity(tmp_path)
    hours = found["core_hours"]
    assert (hours["used"], hours["idle"], found["unsized_core_hours"]) == (720, 480, 720)
    assert "Another 720 core-hours" in cli("capacity", tmp_path).err
    assert "Its size is on record for 50.0%" in cli("report", tmp_path, "-o", "-").out


def test_availability_says_what_it_rests_on(tmp_path):
    write(tmp_path / "a", *steady("2024-03-01 00:00", 3, 60, "cpu_used=90, cpu_total=100"))
    write(tmp_path / "b", "2024-03-01 03:00, cpu_used=0, cpu_total=100, cpu_offline=50")
    found = capacity(tmp_path)
    assert (found["availability_percent"], found["availability_coverage_percent"]) == (50, 25)
    assert "rest on the 25.0% of the time" in cli("capacity", tmp_path).err
    assert "That rests on the 25.0% of the time" in cli("report", tmp_path, "-o", "-").out


def test_zeros_for_totals_are_no_answer(tmp_path):
    story(tmp_path / "a", "." * 12 + "0" * 36)
    found = capacity(tmp_path)
    assert (found["coverage_percent"], [e["kind"] for e in found["events"]]) == (25, ["no_answer"])
    assert "no_answer=10800s" in cli("status", tmp_path).out
    assert "the scheduler did not answer" in cli("report", tmp_path, "-o", "-").out


def test_an_overrun_is_not_passed_off_as_planned(tmp_path):
    story(tmp_path / "a", "D" * 48)
    window = '[[maintenance]]\nfrom = "2024-03-04 00:00"\nto = "2024-03-04 03:00"'
    flags = tmp_path / "a", "--config", write(tmp_path / "c", window)
    assert capacity(*flags)["events"][0]["planned_percent"] == 75
    assert "outage, 75% of it planned maintenance" in cli("report", *flags, "-o", "-").out
    write(tmp_path / "c", window, 'cluster = "Typo"')
    assert "name a cluster 'Typo', but the logs hold Cluster" in cli("capacity", *flags).err


def test_accounting_alone_says_what_is_missing(tmp_path):
    result = cli("capacity", three_jobs(tmp_path / "a"))
    assert result.code == 2 and "clusteruse collect" in result.err


KEYS = ("cpu_offline", "cpu_reserved", "cpu_queued", "jobs_queued")
KEYS += ("nodes_running", "nodes_offline", "nodes_total")
samples = st.fixed_dictionaries(
    {"cpu_used": st.integers(0, 130), "cpu_total": st.integers(1, 120)},
    optional=dict.fromkeys(KEYS, st.integers(0, 60)),
)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(samples, min_size=1, max_size=12), st.integers(1, 700))
def test_the_parts_always_sum_to_capacity(tmp_path_factory, rows, width):
    lines = [
        f"{START + timedelta(minutes=5 * n)}, " + ", ".join(f"{k}={v}" for k, v in row.items())
        for n, row in enumerate(rows)
    ]
    log = write(tmp_path_factory.mktemp("parts") / "a", *lines)
    own, hours = series(log).snapshots, capacity(log)["core_hours"]
    each = parts_of(own).select(*PARTS).fill_null(0)
    assert each.min_horizontal().min() >= 0
    assert each.sum_horizontal().to_list() == pytest.approx([row["cpu_total"] for row in rows])
    assert sum(hours[part] for part in PARTS) == pytest.approx(
        sum(r["cpu_total"] for r in rows) / 12
    )
    assert hours["used"] + hours["over_capacity"] == pytest.approx(summary(log)["core_hours"])
    step = timedelta(seconds=width)
    edges = pl.datetime_range(own.first - step, own.end + 2 * step, step, eager=True)
    bars = mean_cores(own, edges).drop("no_data").sum() * width / 3600
    assert bars.row(0, named=True) == pytest.approx(hours, abs=1e-6)


def test_bars_spread_a_sample_over_its_time(tmp_path):
    own = series(story(tmp_path / "a", "..D  ...")).snapshots
    edges = pl.Series([START + timedelta(minutes=m) for m in (0, 8, 12, 20, 30)])
    bars = mean_cores(own, edges)
    assert bars["used"].to_list() == pytest.approx([90, 70, 50 * 3 / 8, 45])
    assert bars["no_data"].to_list() == pytest.approx([0, 0, 100 * 5 / 8, 50])


def test_the_week_and_its_cheapest_slot(tmp_path):
    # Quiet from Sunday 22:00 into Monday. The second week has an outage, and maintenance.
    week = "II" + "." * 164 + "II"
    states = week + week[:30] + "DDDDIIII" + week[38:]
    own = series(story(tmp_path / "a", states, 60), timezone="America/Denver")
    planned = Settings(maintenance=(Maintenance("2024-03-12 10:00", "2024-03-12 14:00"),))
    found = by_hour_of_week(own, period_window(own, "all"), planned)
    assert found.tolist() == [40] * 2 + [90] * 164 + [40] * 2
    assert cheapest_slot(found, 4) == (6 * 24 + 22, 4, 40)
    day = by_hour_of_week(own, period_window(own, "1d"), planned)
    assert (np.isfinite(day).sum(), cheapest_slot(day, 4)) == (24, None)


def test_load_duration(tmp_path):
    own = series(story(tmp_path / "a", "I..D.??....."))
    assert load_duration(own, period_window(own, "all")).rows() == [(90, 80), (50, 90), (40, 100)]


def test_months_equal_the_summary_and_meet_the_year_before(tmp_path):
    states = "D" * 31 + "." * 28 + " " * 306 + "." * 31 + "I" * 10
    log = story(tmp_path / "a", states, 1440, datetime(2023, 1, 1))
    own = series(log)
    found = months(own, period_window(own, "1w")).frame
    assert found["month"].to_list()[::11] == ["2024-02", "2023-03"]
    february, january, december = found.head(3).to_dicts()
    assert (february["utilization_percent"], february["utilization_percent_year_before"]) == (
        40,
        90,
    )
    assert (january["utilization_percent"], january["utilization_percent_year_before"]) == (90, 50)
    assert (december["core_hours"], december["coverage_percent"]) == (None, 0)
    same = summary(log, "--from", "2024-02-01", "--to", "2024-02-29")
    assert february["core_hours"] == same["core_hours"] == 40 * 240
    assert february["coverage_percent"] == pytest.approx(100 * 10 / 29)
