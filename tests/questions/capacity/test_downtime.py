"""The parts and the outages of time without snapshots, from slurmdbd's events."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.query import Query
from clusteruse.questions.capacity import ask, months
from clusteruse.settings import Settings
from clusteruse.windows import period_window
from tests.support.capacity import capacity
from tests.support.events import down, event, pulled_folder, reserved
from tests.support.logs import cli, series, steady, summary, write
from tests.support.pages import opened, said, tiles

UTC = ("--timezone", "UTC")
BUSY = [(0, 10, 20)]


def hours(folder, *flags):
    parts = capacity(folder, *UTC, *flags)["core_hours"]
    return {part: round(value, 6) for part, value in parts.items() if value}


def outages(document):
    keys = ("start", "end", "core_hours_lost", "planned", "nodes")
    return [tuple(e[key] for key in keys) for e in document["events"] if e["kind"] == "outage"]


def test_an_outage_before_any_snapshot(tmp_path):
    found = capacity(pulled_folder(tmp_path, 10, BUSY, *down(2, 4, 1, 2, 3)), *UTC)
    assert hours(tmp_path) == {"used": 200, "offline": 60, "idle": 740}
    assert (found["availability_percent"], found["hours_from_slurmdbd"]) == pytest.approx((94, 10))
    assert found["not_recorded"] == ["stranded", "idle_with_queue"]
    assert outages(found) == [
        ("2024-03-04T02:00:00", "2024-03-04T04:00:00", pytest.approx(60), False, ["n1", "n2", "n3"])
    ]
    assert hours(tmp_path, "--from", "2024-03-04 03:30")["offline"] == 15


def test_snapshots_win_and_an_outage_across_both_is_one(tmp_path):
    pulled_folder(tmp_path, 10, BUSY, *down(2, 6, 1, 2, 3))
    write(tmp_path / "a.log", *steady("2024-03-04 03:00", 12, pairs=_pairs(20, offline=50)))
    found = capacity(tmp_path, *UTC)
    assert hours(tmp_path) == {"used": 200, "offline": 3 * 30 + 50, "idle": 660}
    assert found["hours_from_slurmdbd"] == pytest.approx(9)
    assert [each[:3] for each in outages(found)] == [
        ("2024-03-04T02:00:00", "2024-03-04T06:00:00", pytest.approx(140))
    ]


def _pairs(used, offline=0):
    return f"cpu_used={used}, cpu_total=100, cpu_offline={offline}"


def test_days_with_neither_jobs_nor_snapshots_are_an_outage_on_every_page(tmp_path):
    pulled_folder(tmp_path, 73, [(0, 1, 50), (49, 73, 50)], *down(1, 49, *range(10)))
    for name, start in (("a.log", "2024-03-04 00:00"), ("b.log", "2024-03-07 00:00")):
        write(tmp_path / name, *steady(start, 12, pairs=_pairs(50)))
    found = capacity(tmp_path, *UTC)
    assert [(e["kind"], e["core_hours_lost"]) for e in found["events"]] == [
        ("outage", pytest.approx(4800))
    ]
    for each in (found, summary(tmp_path, *UTC)):
        assert each["utilization_percent"] == pytest.approx(50 * 25 / 73)


def test_a_node_is_counted_once(tmp_path):
    overlapping = [*down(0, 4, 1), *down(2, 6, 1), reserved(3, 5, 1, 2), reserved(4, 8, 2, 3, True)]
    found = capacity(pulled_folder(tmp_path, 10, BUSY, *overlapping), *UTC)
    # n1 is down for 6 hours, and n2 and n3 in maintenance for 4. Only n2 is free from 3 to 4.
    assert hours(tmp_path) == {"used": 200, "offline": 60 + 80, "reserved": 10, "idle": 650}
    assert found["planned_offline_core_hours"] == pytest.approx(80)


def test_maintenance_is_planned_with_or_without_snapshots(tmp_path):
    pulled_folder(tmp_path, 10, BUSY, reserved(2, 6, 0, 4, True), *down(3, 7, 0))
    write(tmp_path / "a.log", *steady("2024-03-04 05:00", 12, pairs=_pairs(20, offline=50)))
    found = capacity(tmp_path, *UTC)
    assert found["planned_offline_core_hours"] == pytest.approx(200)
    assert found["unplanned_offline_core_hours"] == pytest.approx(10)
    assert outages(found)[0][3:] == (True, ["n0", "n1", "n2", "n3", "n4"])


def test_jobs_in_a_reservation_are_used_and_not_reserved(tmp_path):
    jobs = [*BUSY, (1, 2, 25, "course"), (5, 6, 5, "repair")]
    pulled_folder(tmp_path, 10, jobs, reserved(0, 2, 0, 3), reserved(5, 6, 0, 1, True))
    assert hours(tmp_path) == {"used": 230, "offline": 15, "reserved": 55, "idle": 700}


def test_without_the_controller_all_but_the_running_jobs_is_offline(tmp_path):
    pulled_folder(tmp_path, 10, BUSY, event("controller-down", 1, 3), *down(0, 2, 1))
    assert hours(tmp_path)["offline"] == 10 + 2 * 80


def test_the_size_is_that_of_its_time_without_future_nodes(tmp_path):
    sizes = [event("cluster-size", 0, 4, cores=50), event("cluster-size", 4, 10, cores=110)]
    future = event("node-future", 4, 10, node="n10", cores=10)
    pulled_folder(tmp_path / "logs", 10, BUSY, *sizes, future, size=False)
    today = write(tmp_path / "today.toml", "[[capacity]]", "cores = 100")
    found = capacity(tmp_path / "logs", "--config", today)
    assert (found["installed_core_hours"], found["core_hours"]["offline"]) == pytest.approx(
        (800, 0)
    )
    assert summary(tmp_path / "logs", "--config", today)["utilization_percent"] == pytest.approx(25)
    assert summary(tmp_path / "logs", "--cores", 40)["utilization_percent"] == pytest.approx(50)


@pytest.mark.parametrize(
    "short", [{"pulled": (24, 48)}, {"jobs_reached": "2024-03-05"}], ids=["purged", "arriving"]
)
def test_time_that_was_not_pulled_is_not_time_without_outages(tmp_path, short):
    pulled_folder(tmp_path, 48, [(0, 48, 20)], *down(24, 48, 1), **short)
    found = capacity(tmp_path, *UTC, "--from", "2024-03-04", "--to", "2024-03-05")
    assert (found["availability_percent"], found["coverage_percent"]) == pytest.approx((90, 50))


def test_another_clusters_events_are_not_ours(tmp_path):
    theirs = [line.replace('"c"', '"d"') for line in down(0, 10, 1)]
    assert "offline" not in hours(pulled_folder(tmp_path, 10, BUSY, *theirs))


def test_the_page_the_months_and_the_report_say_the_same(tmp_path):
    pulled_folder(tmp_path, 10, BUSY, *down(2, 4, 1, 2, 3))
    page = opened(tmp_path, page="capacity")
    assert (tiles(page)["Availability"], tiles(page)["Offline"]) == ("94.0%", "60")
    assert "rest on slurmdbd's jobs, outages and reservations" in said(page)
    assert "Outage **1**" in said(page)
    timeline = series(tmp_path)
    (march,) = months(timeline, period_window(timeline, "all")).frame.to_dicts()
    assert march["availability_percent"] == pytest.approx(94)
    report = re.sub(r"\s+", " ", cli("report", tmp_path, "--period", "all", "-o", "-").out)
    assert "Availability was 94.0%. There was one major outage." in report
    assert "data-event" in report and "n[1-3]" not in report


def test_hidden_jobs_and_arriving_history_are_told_on_the_page(tmp_path):
    status = {"hidden": ["jobs", "queue"], "jobs_from": "2024-03-01"}
    text = said(opened(pulled_folder(tmp_path, 24, BUSY, **status)))
    assert "may see only its own user's jobs, so all figures from job records are too low" in text
    assert "History is still arriving (25%): jobs go back to 2024-03-04 so far" in text


_SPAN = st.tuples(st.integers(0, 9), st.integers(1, 10)).filter(lambda span: span[0] < span[1])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(_SPAN, st.integers(1, 9)), max_size=6),
    st.lists(st.tuples(_SPAN, st.integers(1, 7), st.integers(0, 2), st.booleans()), max_size=4),
)
def test_the_parts_equal_a_count_of_each_node_in_each_hour(tmp_path_factory, downs, reservations):
    lines = [line for span, node in downs for line in down(*span, node)]
    lines += [reserved(*span, first, first + more, m) for span, first, more, m in reservations]
    offline, planned, held = set(), set(), set()
    for span, node in downs:
        offline |= {(hour, node) for hour in range(*span)}
    for span, first, more, is_maintenance in reservations:
        cells = {(hour, first + n) for hour in range(*span) for n in range(more + 1)}
        (planned if is_maintenance else held).update(cells)
    timeline = series(pulled_folder(tmp_path_factory.mktemp("c"), 10, [(0, 10, 10)], *lines))
    total = ask(timeline.of_parts, Query(), Settings()).total
    assert [total[key] for key in ("offline", "reserved", "planned_offline_core_hours")] == (
        pytest.approx([10 * len(n) for n in (offline | planned, held - offline - planned, planned)])
    )


@pytest.mark.parametrize("recorded", [True, False])
def test_empty_samples_do_not_hide_that_the_controller_was_down(tmp_path, recorded):
    pulled_folder(
        tmp_path, 10, [(0, 2, 50), (6, 10, 50)], *[event("controller-down", 2, 6)] * recorded
    )
    write(
        tmp_path / "a.log",
        *steady("2024-03-04 00:00", 24, pairs=_pairs(50)),
        *steady("2024-03-04 02:00", 48, pairs="cpu_used=, cpu_total=, cpu_offline="),
        *steady("2024-03-04 06:00", 48, pairs=_pairs(50)),
    )
    found = capacity(tmp_path, *UTC)
    assert [e["kind"] for e in found["events"]] == ["outage" if recorded else "no_answer"]
    assert found["availability_percent"] == pytest.approx(60 if recorded else 100)
    for each in (found, summary(tmp_path, *UTC)):
        figures = each["utilization_percent"], each["coverage_percent"]
        assert figures == pytest.approx((30, 100) if recorded else (50, 60))


@pytest.mark.parametrize("older, percent", [([], 80), ([(0, 12, 60)], 65)])
def test_one_long_job_does_not_stand_for_the_days_before_the_pull(tmp_path, older, percent):
    pulled_folder(tmp_path, 48, [(0, 48, 20), (24, 48, 60), *older], jobs_reached="2024-03-05")
    assert summary(tmp_path, *UTC)["utilization_percent"] == pytest.approx(percent)
    asked = cli("query", tmp_path, *UTC, "--metric", "utilization_percent", "--json")
    assert json.loads(asked.out)["total"]["utilization_percent"] == pytest.approx(percent)


def test_a_length_in_a_terminals_note_is_not_escaped(tmp_path):
    assert "For 10\u00a0hours without" in cli("capacity", pulled_folder(tmp_path, 10, BUSY)).err
